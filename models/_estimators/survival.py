"""The ranker of right-censored times."""

import warnings
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from concordant._table import row_index
from concordant._target import read_times

from .._design.dictionaries import DictionaryLike
from .._outcomes.survival import Survival, curves_by_risk
from .._priors import Prior
from .._problem.problem import Auto
from .._problem.shapes import Interactions, Monotone
from .._support.checks import check_count
from .analysis import plots
from .base import Ranker

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SurvivalRanker(Ranker):
    """Rank cases by how early an event comes, and say how surely each covariate matters.

    `y` is a DataFrame with the columns ``time`` and ``event``, or a structured array as
    scikit-survival makes it. Two rows are compared if one has its event before the other's time,
    or at the time of the other's censoring. `score_samples` is high for an early event.

    Parameters
    ----------
    pair_weights : {"harrell", "uno"}
        Harrell's C counts each pair once, and so depends on how long the rows were followed.
        Uno's weights make up for the pairs that censoring hides. They serve in `fit` and `score`.
    dictionary, prior, inverse_temperature, monotone, interactions
        As in `GibbsRanker`. A rising effect brings the event sooner.
    draws, tune, chains, budget, n_jobs, random_state, progressbar
        As in `GibbsRanker`, whose attributes it also has, but for those about labels.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from concordant import SurvivalRanker
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(80, 30))
    >>> time = rng.exponential(np.exp(-2 * X[:, 7]))
    >>> y = pd.DataFrame({"time": np.minimum(time, 3), "event": time < 3})
    >>> SurvivalRanker(random_state=0).fit(X, y).inclusion_.idxmax()
    'x7'
    """

    _kind = "SurvivalRanker"

    def __init__(
        self,
        *,
        dictionary: DictionaryLike = "auto",
        prior: Prior | Auto = "auto",
        inverse_temperature: float | Auto = "auto",
        monotone: Monotone = None,
        interactions: Interactions = None,
        pair_weights: Literal["harrell", "uno"] = "harrell",
        draws: int | Auto = "auto",
        tune: int = 120,
        chains: int = 4,
        budget: float = 200,
        n_jobs: int | None = None,
        random_state: Any = None,
        progressbar: bool = True,
    ) -> None:
        super().__init__(
            dictionary=dictionary,
            prior=prior,
            inverse_temperature=inverse_temperature,
            monotone=monotone,
            interactions=interactions,
            draws=draws,
            tune=tune,
            chains=chains,
            budget=budget,
            n_jobs=n_jobs,
            random_state=random_state,
            progressbar=progressbar,
        )
        self.pair_weights = pair_weights

    def _learn_scale(self, y: Any, n_rows: int) -> Survival:
        return Survival(self.pair_weights)

    def predict(self, X: Any) -> np.ndarray:
        """Return `score_samples`, which is high for an early event, as scikit-survival expects."""
        return self.score_samples(X)

    def predict_survival(self, X: Any, times: Any) -> pd.DataFrame:
        """Return each row's probability of having no event up to and at each time.

        Hazards are taken to be proportional, by a curve in the score that is calibrated on
        held-out scores of the training rows.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
        times : float or array-like
            In the unit of the training times; durations are read as days. Past the last training
            time nothing is known, so the probability stays at its last value, with a warning.

        Returns
        -------
        DataFrame
            A row a case and a column a time.
        """
        scale: Any = self._fitted().scale
        labels = pd.Index(np.atleast_1d(times), name="time")
        at = read_times(labels.to_numpy(), "times")
        if (at > scale.times[-1]).any():
            message = f"No training row was followed past {scale.times[-1]:g}, so the probabilities"
            warnings.warn(f"{message} at later times are too high.", UserWarning, stacklevel=2)
        table = scale.survival(self.score_samples(X), at)
        return pd.DataFrame(table, index=row_index(X), columns=labels)

    def kaplan_meier(self, X: Any, y: Any, n_groups: int = 3) -> pd.DataFrame:
        """Split rows into equal groups by their score, and return each group's survival curve.

        Pass rows that the ranker has not seen: on its training rows the curves lie too far apart.

        Returns
        -------
        DataFrame
            By ``group``, 1 being the lowest risk, and ``time``: Kaplan and Meier's ``survival``,
            and the rows ``at_risk``. Tied scores share a group.
        """
        check_count("n_groups", n_groups)
        return curves_by_risk(*self._scored(X, y, None, None), n_groups)

    def plot_kaplan_meier(
        self, X: Any, y: Any, n_groups: int = 3, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot `kaplan_meier` on `ax`, or on new axes; return them."""
        return plots().kaplan_meier(self.kaplan_meier(X, y, n_groups), self.score(X, y), ax)
