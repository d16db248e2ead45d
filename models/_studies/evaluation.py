"""How well a fitted model, left as it is, ranks and predicts new rows."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from concordant._cautions import warn_if_coded, warn_if_misaligned
from concordant._clusters import join_clusters, read_groups
from concordant._table import row_index
from concordant._text import quote
from concordant._vectors import warn_if_renamed

from .._estimators.scorer import Scorer
from .._inference.held_out import HeldOut
from .._outcomes.family import OutcomeFamily
from .._outcomes.reading import comparable_rows, read_response, with_clusters
from .._posterior.overlap import count_training_rows
from .._risk.outcome import Response
from . import calibration
from .metrics import Predictions
from .uncertainty import FEWEST_ROWS, check_enough_rows, interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NOT_NEW = "If they are those rows, the model looks too good on them. See also validate."


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """The result of `evaluate`. Its parameters are also its attributes.

    Parameters
    ----------
    score : float
        The concordance (for two classes, the AUC), as the model's ``score`` method gives it.
    interval : tuple of float
        A 95% interval for the concordance in the population that these rows come from.
    predictions : DataFrame
        For each row that has weight, its ``score`` and what that predicts: the ``probability`` of
        the class that ranks high, the ``mean`` outcome (for grades, their position from 0), or the
        ``survival`` past `horizon`.
    horizon : float or None
        For survival, the time at which the predictions are judged.
    _rows : object
        Private: the outcomes and the predictions.
    """

    score: float
    interval: tuple[float, float]
    predictions: pd.DataFrame
    horizon: float | None
    _rows: Predictions = field(kw_only=True)

    _frozen: ClassVar[bool] = True

    def _headline(self) -> str:
        name = self._rows.family.metric
        name = name[0].upper() + name[1:] if self._frozen else f"Held-out {name}"
        lower, upper = self.interval
        return f"{name} {self.score:.3f}, 95% interval {lower:.3f} to {upper:.3f}"

    def __repr__(self) -> str:
        rows = f"{len(self.predictions):,} rows"
        rows += "" if self.horizon is None else f", with a horizon of {self.horizon:g}"
        table = self.metrics.rename_axis(None).to_string(float_format="{:.3f}".format)
        return f"{self._headline()}, on {rows}\n{table}"

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """Each metric's ``estimate``, with its 95% limits ``lower`` and ``upper``.

        Every outcome has ``concordance`` and ``calibration_slope``. Two classes add
        ``calibration_intercept``, ``observed_expected`` and ``brier``. Times add the last two and
        ``auc``, all at `horizon`, and the ``hazard_ratio`` for a standard deviation of the score.
        Grades and amounts add ``calibration_intercept`` and ``rmse``; ``observed_expected``, if
        none is negative; and for grades, ``brier``. What the rows do not determine is NaN.
        """
        rows = self._rows
        for caution in rows.family.cautions_on_metrics(rows.response, rows.forecast):
            warnings.warn(caution, UserWarning, stacklevel=3)
        return rows.table()

    @property
    def calibration(self) -> pd.DataFrame:
        """Predicted against observed outcomes, in bins of rows with like predictions.

        The columns are the mean ``predicted``, the ``observed`` outcome with its 95% limits
        ``lower`` and ``upper``, and the number of ``rows``.
        """
        rows = self._rows
        return calibration.table(rows.family, rows.response, rows.forecast.expected, self.horizon)

    @property
    def net_benefit(self) -> pd.DataFrame:
        """The decision curve, for two classes or for an event by `horizon`.

        By ``threshold`` of risk, it has the net benefit of treating the rows that the ``model``
        puts at or above it, of treating ``all``, and of treating ``none``.
        """
        rows = self._rows
        if not rows.family.has_risk:
            raise AttributeError("Grades and amounts have no decision curve, which needs an event.")
        outcome = rows.family.as_binary(rows.response, self.horizon)
        return calibration.net_benefit(outcome, rows.family.risk(rows.forecast.expected))

    def compare(self, other: "Evaluation", metric: str = "concordance") -> pd.Series:
        """Estimate the difference between this result and another, pairing them row by row.

        Parameters
        ----------
        other : Evaluation or Validation
            Of the same rows, in the same order. Two validations compare most precisely if they
            have the same `random_state`.
        metric : str, default="concordance"
            A row of `metrics`.

        Returns
        -------
        Series
            This one minus the other, as ``difference``, with 95% ``lower`` and ``upper`` limits.
        """
        mine, parts = self._rows.response, ("value", "censored", "weight", "emphasis", "stratum")
        if not isinstance(other, Evaluation) or not all(
            np.array_equal(getattr(mine, x), getattr(other._rows.response, x)) for x in parts
        ):
            raise ValueError(
                "other must be an Evaluation or a Validation of the same rows, with the same y, "
                "pos_label, pair_weights, weights and strata."
            )
        index, theirs = self.predictions.index, other.predictions.index
        if not index.equals(theirs) and set(index) == set(theirs):
            raise ValueError("The two results have their rows in different orders. Use the same.")
        both = replace(mine, cluster=join_clusters(mine.cluster, other._rows.response.cluster))
        fine = self._rows.fine and other._rows.fine
        pair = [x._rows._replace(response=both, fine=fine) for x in (self, other)]
        if metric == "concordance":
            first, second = (x.concordance() for x in pair)
        elif self.horizon != other.horizon and metric != "hazard_ratio":
            raise ValueError(
                f"The horizons differ: {self.horizon:g} and {other.horizon:g}. Pass both the same."
            )
        else:
            found = [x.measure() for x in pair]
            if metric not in (names := [name for name in found[0] if name in found[1]]):
                raise ValueError(f"metric must be one of {quote(names, most=10)}; got {metric!r}.")
            first, second = (x[metric][0] for x in found)
        gain = first.minus(second)
        difference, half = gain.values[0], gain.quantile * np.sqrt(gain.variance)
        ends = {"lower": difference - half, "upper": difference + half}
        return pd.Series({"difference": difference, **ends})

    def plot(
        self, ax: "Sequence[Axes] | None" = None, *, decision_curve: bool | None = None
    ) -> "Sequence[Axes]":
        """Plot the ranking, the calibration and the decision curve.

        The ranking is the ROC curve, the survival curves of three equal risk groups, or the
        outcome against the score. Grades and amounts have no decision curve.

        Parameters
        ----------
        ax : sequence of two or three Axes, default=None
            Where to draw. None makes a new figure.
        decision_curve : bool, default=None
            Whether to draw it. By default it is drawn if `ax` has a place for it or, without `ax`,
            for a result of `evaluate`.

        Returns
        -------
        sequence of Axes
            The two or three plots.
        """
        from .figures import evaluation  # pyplot is slow to import.

        return evaluation(self, ax, decision_curve)


def _last_step(fitted: Any, X: Any) -> tuple[Scorer, Any]:
    """Return the ranker or panel that a model ends in, and X as that receives it."""
    steps, last = [], fitted
    while isinstance(last, Pipeline):
        *earlier, last = (step for _, step in last.steps)
        steps += [step for step in earlier if step not in (None, "passthrough")]
    if not isinstance(last, Scorer):
        raise ValueError(
            "fitted must be one of concordant's rankers, a Panel, or a pipeline that ends in "
            f"one; got {fitted!r}."
        )
    last._fitted()
    for step in steps:
        X = step.transform(X)
    return last, X


def _cautions(family: OutcomeFamily, response: Response, horizon: float | None) -> list[str]:
    found = []
    if family.calibration and family.calibration.n_strata > 1 and not response.stratum_name[0]:
        found.append(
            "These figures ignore the strata: the fit compared rows only within them, but evaluate "
            "got none. Pass strata; one label for all rows compares them all."
        )
    if family.has_risk:
        known = family.as_binary(response, horizon)
        sides = ((known.value == value) & (known.weight > 0) for value in (1, 0))
        cases, others = (np.unique(known.original[side]).size for side in sides)
        if min(cases, others) < FEWEST_ROWS:
            found.append(
                f"Only {cases:,} distinct rows have the event{' by the horizon' * bool(horizon)}, "
                f"and {others:,} are known not to. With fewer than {FEWEST_ROWS} of either, the "
                "intervals can be too narrow."
            )
    return found


def evaluate(
    fitted: Any,
    X: Any,
    y: Any,
    *,
    horizon: Any = None,
    groups: Any = None,
    strata: Any = None,
    sample_weight: Any = None,
) -> Evaluation:
    """Measure a fitted model's discrimination and calibration on new rows, with intervals.

    Nothing is fitted or recalibrated, so on a second cohort this is an external validation. The
    rows must have had no part in the fit: on its training rows a model looks too good. It
    warns if it can recognise those.

    Parameters
    ----------
    fitted : ranker, Panel, or Pipeline that ends in one
        It must be fitted, or loaded from a file. It is not changed.
    X : DataFrame or array-like of shape (n_rows, n_columns)
        The new rows.
    y : array-like of shape (n_rows,)
        Their outcomes, of the kind that the model was fitted on, and in the same unit.
    horizon : float or duration, default=None
        For survival, the time at which to judge the predictions. It must lie within the follow-up
        of both these rows and the training rows. None takes the median of these rows' times, or
        the end of the training follow-up if that is earlier.
    groups : array-like of shape (n_rows,), default=None
        Labels of rows that are not independent. They affect only the intervals. Without them, the
        copies of a row are a group.
    strata : array-like of shape (n_rows,), default=None
        Rows are ranked only within one. A stratum that has a baseline in the fit is predicted
        from it, and any other from the average.
    sample_weight : array-like of shape (n_rows,), default=None
        Sampling weights. Only their ratios matter, and a weight of zero is the same as no row.

    Returns
    -------
    Evaluation
        With ``score``, ``interval``, ``metrics``, ``predictions``, ``compare`` and ``plot``.

    Raises
    ------
    ValueError
        If the rows have no events, or none by `horizon`, or if that is past the follow-up.

    See Also
    --------
    validate : Cross-validation, for when there are no new rows.

    Examples
    --------
    >>> import numpy as np
    >>> from concordant.models import GibbsRanker, evaluate
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 5))
    >>> y = 2 * X[:, 0] + rng.logistic(size=400) > 0
    >>> ranker = GibbsRanker(random_state=0).fit(X[:200], y[:200])
    >>> result = evaluate(ranker, X[200:], y[200:])
    >>> result.interval[0] > 0.7
    True
    >>> list(result.metrics.columns)
    ['estimate', 'lower', 'upper']
    """
    model, table = _last_step(fitted, X)
    family, score = model._family, model.score_samples(table)
    response, rows = read_response(family, y, score.size, sample_weight, strata)
    labels = None if groups is None else read_groups(groups, score.size)[rows]
    warn_if_misaligned(X, y=y, groups=groups, sample_weight=sample_weight, strata=strata)
    warn_if_coded(family.as_given(response)[0])
    score, response = score[rows], with_clusters(response, comparable_rows(X)[rows], labels)
    check_enough_rows(response)
    horizon, names = family.read_horizon(response, horizon), None
    if strata is not None and family.calibration is not None:
        warn_if_renamed(names := response.stratum_name, family.calibration.own)
    for caution in _cautions(family, response, horizon):
        warnings.warn(caution, UserWarning, stacklevel=2)

    if seen := count_training_rows(model._posterior, table, rows):
        message = f"About {seen:,} of these {rows.size:,} rows repeat the values of training rows"
        warnings.warn(f"{message}. {_NOT_NEW}", stacklevel=2)

    forecast = family.forecast(score, response, horizon, names, family.cuts(response))
    held = [HeldOut(np.zeros(rows.size, np.intp), score[None])]
    found = Predictions(family, response, held, forecast, horizon, fine=True)
    concordance = found.concordance()
    return Evaluation(
        float(concordance.values[0]),
        interval(response, concordance),
        found.frame(row_index(X)[rows]),
        horizon,
        _rows=found,
    )
