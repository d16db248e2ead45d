"""Labelled explanations of a consensus fit and of its predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from concordant._containers import as_row
from concordant._table import table_shape

from .._rules.surface import MixedRule
from .ensemble import Ensemble

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Explanation:
    """Why one row got its consensus.

    Parameters
    ----------
    prediction : float or label
        The consensus.
    base_predictions : Series or DataFrame
        Each base estimator's prediction, or class probabilities.
    voters : DataFrame
        The training rows that voted, by their index, in decreasing order of weight: their `weight`,
        `outcome` and `contribution` (one column per class for classes).
    baseline : float or Series
        What the contributions are added to.
    effective_neighbours : float
        Kish's effective sample size of the weights, ``sum(w)**2 / sum(w**2)``.

    See Also
    --------
    Votes : The same for a rule on arrays.
    """

    prediction: Any
    base_predictions: pd.Series | pd.DataFrame
    voters: pd.DataFrame
    baseline: float | pd.Series
    effective_neighbours: float


class ExplainedEnsemble(Ensemble):
    """Tables and plots for a fitted consensus."""

    def explain(self, X: Any) -> Explanation:
        """Return the training rows that vote on one row, and their weights.

        Parameters
        ----------
        X : Series, dict, 1D array or table of one row
            The query, with the columns that the table had at fit.

        Returns
        -------
        Explanation
            The prediction, the base predictions, and each training row's contribution.
        """
        check_is_fitted(self)
        X = self._as_row(X)
        if (n_rows := table_shape(X)[0]) != 1:
            raise ValueError(f"explain takes one row, such as X.iloc[0]; got {n_rows}.")
        inputs, predictions = self._queries(X)
        votes, classes = self.combiner_.explain(inputs, predictions), self.combiner_.classes_
        columns = {"weight": votes.weights, "outcome": self._y[votes.rows]}
        if classes is None:
            base = pd.Series(predictions[0], self._estimator_index(), name="prediction")
            baseline = float(votes.baseline)
            columns["contribution"] = votes.contributions
        else:
            base = pd.DataFrame(predictions[0], self._estimator_index(), classes)
            baseline = pd.Series(votes.baseline, classes)
            for label, column in zip(classes, votes.contributions.T, strict=True):
                columns[f"contribution_{label}"] = column
        return Explanation(
            self.combiner_.predict(inputs, predictions).tolist()[0],
            base,
            pd.DataFrame(columns, self._index[votes.rows]),
            baseline,
            votes.effective_neighbours,
        )

    def summary(self) -> pd.DataFrame:
        """Return each base estimator's held-out error and influence, then the consensus's error.

        Returns
        -------
        DataFrame
            The column `error` is the mean squared error, or for classes the Brier score summed over
            them. Each row is predicted by a rule that other rows tuned. The column `influence` is
            the estimator's permutation importance for the consensus, as a share of the total.
        """
        check_is_fitted(self)
        consensus, errors = self.combiner_.held_out_errors()
        return pd.DataFrame(
            {"error": [*errors, consensus], "influence": [*self.combiner_.influence(), np.nan]},
            index=self._estimator_index().insert(len(errors), "(consensus)"),
        )

    def error_surface(self, n_steps: int = 11) -> pd.DataFrame:
        """Return the held-out error over the bandwidths of the inputs and of the predictions.

        Parameters
        ----------
        n_steps : int, default=11
            The number of values of each, from 1/16 to 16 times the fitted one.

        Returns
        -------
        DataFrame
            A row for each alpha, and a column for each beta.
        """
        alphas, betas, errors = self._mixed_rule().error_surface(n_steps)
        return pd.DataFrame(errors, pd.Index(alphas, name="alpha"), pd.Index(betas, name="beta"))

    def plot_estimators(self, ax: "Axes | None" = None) -> "Axes":
        """Draw `summary`: a bar for each base estimator's error, labelled with its influence.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from .._plots import draw_estimators

        return draw_estimators(self.summary(), self.combiner_._error_name(), ax)

    def plot_error_surface(self, ax: "Axes | None" = None, n_steps: int = 11) -> "Axes":
        """Draw `error_surface`, and mark the fitted bandwidths.

        If the error stays low as alpha grows, the inputs add nothing; likewise for beta and the
        base predictions.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        n_steps : int, default=11
            The number of values of each bandwidth.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        return self._mixed_rule().plot_error_surface(ax, n_steps)

    def _as_row(self, case: Any) -> Any:
        """Make a table of a vector, with the dtypes that the base estimators were fitted on."""
        if not isinstance(case, Mapping | pd.Series):
            return as_row(case)
        row = as_row(case).infer_objects()
        return row.astype({label: "category" for label in self._categorical if label in row})

    def _estimator_index(self) -> pd.Index:
        return pd.Index([member.name for member in self._members], name="estimator")

    def _mixed_rule(self) -> MixedRule:
        check_is_fitted(self)
        if not isinstance(self.combiner_, MixedRule):
            raise ValueError(
                f"{type(self.combiner_).__name__} ignores the inputs, so it has no alpha. The "
                "error surface needs combiner='mixcobra' or 'stacked'."
            )
        return self.combiner_
