"""The ranker of right-censored times."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import pandas as pd

from concordant._table import row_index
from concordant._vectors import as_numbers

from .._inference.fit import Fit
from .._inference.training import training_scores
from .._outcomes.life_tables import curves_by_risk, equal_cuts
from .._outcomes.reading import comparable_rows, with_clusters
from .._outcomes.survival import Survival
from .._support.checks import check_count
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

    def _set_fit(self, fit: Fit) -> None:
        score = training_scores(fit.posterior, fit.problem)
        family = cast(Survival, fit.posterior.family).with_cut_points(score)
        super()._set_fit(fit._replace(posterior=replace(fit.posterior, family=family)))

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
        return self._family.survival_table(score, times, names, row_index(X))

    def kaplan_meier(
        self, X: Any, y: Any, n_groups: int = 3, *, cut_points: Any = None
    ) -> pd.DataFrame:
        """Split rows into groups by their score, and return each group's survival curve.

        Pass rows that the ranker has not seen: on its training rows the curves lie too far apart.

        Parameters
        ----------
        X, y : array-like
            The rows, and their times and events.
        n_groups : int, default=3
            The number of risk groups. Tied scores share one, so there may be fewer.
        cut_points : "training" or array-like, default=None
            None makes equal groups of these rows. "training" takes the scores that make equal
            groups of the training rows, as an external validation should. Rising values of
            `score_samples` take the place of `n_groups`; a row at one goes to the lower group.

        Returns
        -------
        DataFrame
            By ``group``, 1 being the lowest risk, and ``time``: Kaplan and Meier's ``survival``,
            the rows ``at_risk``, their ``events``, those ``censored``, and Greenwood's pointwise
            95% limits ``lower`` and ``upper``. ``attrs["cut_points"]`` lists the scores that part
            the groups. A group without rows is absent.
        """
        check_count("n_groups", n_groups)
        response, score = self._scored(X, y, None, None)
        if cut_points is None:
            cuts = equal_cuts(score, n_groups)
        elif isinstance(cut_points, str) and cut_points == "training":
            cuts = self._family.training_cuts(n_groups)
        else:
            cuts = _read_cuts(cut_points)
        table = curves_by_risk(with_clusters(response, comparable_rows(X), None), score, cuts)
        table.attrs["cut_points"] = cuts.tolist()
        return table

    def plot_kaplan_meier(
        self, X: Any, y: Any, n_groups: int = 3, *, cut_points: Any = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot risk groups' survival, with 95% bands, censoring marks and the numbers at risk.

        Parameters
        ----------
        X, y : array-like
            Rows that the ranker has not seen, and their times and events.
        n_groups : int, default=3
            The number of risk groups.
        cut_points : "training" or array-like, default=None
            As in `kaplan_meier`.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        Axes
            The plot of `kaplan_meier`.
        """
        from .._posterior.survival_plot import kaplan_meier  # pyplot is slow to import.

        table = self.kaplan_meier(X, y, n_groups, cut_points=cut_points)
        title = f"Concordance {self.score(X, y):.3f}"
        return kaplan_meier(table, len(table.attrs["cut_points"]) + 1, title, ax)


def _read_cuts(cut_points: Any) -> np.ndarray:
    if not isinstance(cut_points, str) and np.ndim(cut_points) < 2:
        cuts = as_numbers(np.atleast_1d(cut_points), "cut_points")
        if np.isfinite(cuts).all() and (np.diff(cuts) > 0).all():
            return cuts
    raise ValueError(f"cut_points must be None, 'training' or rising scores; got {cut_points!r}.")
