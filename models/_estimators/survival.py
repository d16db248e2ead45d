"""The ranker of right-censored times."""

import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from concordant._table import row_index
from concordant._target import read_times

from .._outcomes.survival import Survival, curves_by_risk
from .._support.checks import check_count
from .analysis import plots
from .base import Ranker

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(kw_only=True, repr=False, eq=False)
class SurvivalRanker(Ranker):
    """Rank cases by how early an event comes, and say how surely each covariate matters.

    `y` is a DataFrame with the columns ``time`` and ``event``, or a structured array as
    scikit-survival makes it. Two rows are compared if one has its event before the other's time,
    or at the time of the other's censoring. `score_samples` is high for an early event.

    Parameters
    ----------
    dictionary, prior, inverse_temperature : object, default="auto"
        As in `GibbsRanker`.
    monotone, interactions : object, default=None
        As in `GibbsRanker`. A rising effect brings the event sooner.
    draws, tune, chains, budget, n_jobs, random_state, progressbar : optional
        As in `GibbsRanker`, with the same defaults. It also has that class's attributes, but for
        those about labels.
    pair_weights : {"harrell", "uno"}, default="harrell"
        Harrell's C counts each pair once, and so depends on the pattern of censoring. Uno's
        weights make up for the pairs that censoring hides, up to the end of the follow-up. They
        serve in `fit` and `score`.

    See Also
    --------
    GibbsRanker : The method, and its parameters.

    References
    ----------
    Harrell, Califf, Pryor, Lee and Rosati (1982). Evaluating the yield of medical tests. JAMA 247.

    Uno, Cai, Pencina, D'Agostino and Wei (2011). On the C-statistics for evaluating overall
    adequacy of risk prediction procedures with censored survival data. Statistics in Medicine 30.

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

    pair_weights: Literal["harrell", "uno"] = "harrell"

    _kind = "SurvivalRanker"
    if TYPE_CHECKING:
        _family: Survival = field(init=False)

    def _learn_family(self, y: Any, n_rows: int, wrapped: bool) -> Survival:
        return Survival(self.pair_weights)

    def predict_survival(self, X: Any, times: Any, strata: Any = None) -> pd.DataFrame:
        """Return each row's probability of having no event up to and at each time.

        Hazards are taken to be proportional, by a curve in the score that is calibrated on
        held-out scores of the training rows. If those clearly contradict that, it warns.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The rows to predict.
        times : float or array-like
            In the unit of the training times; durations are read as days. Past the last training
            time nothing is known, so the probability stays at its last value, with a warning.
        strata : array-like of shape (n_rows,), default=None
            As in `predict`.

        Returns
        -------
        DataFrame
            A row a case and a column a time.
        """
        score, names = self._score_and_strata(X, strata)
        labels = pd.Index(np.atleast_1d(times), name="time")
        at = read_times(labels.to_numpy(), "times")
        for caution in self._family.cautions_for(score.size, at, names):
            warnings.warn(caution, UserWarning, stacklevel=2)
        return pd.DataFrame(self._family.survival(score, at, names), row_index(X), labels)

    def kaplan_meier(self, X: Any, y: Any, n_groups: int = 3) -> pd.DataFrame:
        """Split rows into equal groups by their score, and return each group's survival curve.

        Pass rows that the ranker has not seen: on its training rows the curves lie too far apart.

        Parameters
        ----------
        X, y : array-like
            The rows, and their times and events.
        n_groups : int, default=3
            The number of risk groups.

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
        """Plot the survival curves of equal risk groups.

        Parameters
        ----------
        X, y : array-like
            Rows that the ranker has not seen, and their times and events.
        n_groups : int, default=3
            The number of risk groups.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        Axes
            The plot of `kaplan_meier`.
        """
        return plots().kaplan_meier(self.kaplan_meier(X, y, n_groups), self.score(X, y), ax)
