"""How well a whole procedure ranks new rows, with an interval."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from concordant._clusters import join_clusters
from concordant._progress import progress_bar
from concordant._table import row_index

from .._outcomes.classes import Classes
from .._outcomes.reading import split_rows, whole_sets
from .._outcomes.scale import Scale
from .._risk.count import concordance
from .._risk.outcome import Response
from .._support.checks import as_generator, check_count
from . import calibration
from .repeats import Procedure, shuffle_units
from .uncertainty import Jackknife, Z, interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A fit to nine tenths of the rows is nearly as good as one to all.
_FOLDS = 10
# With fewer independent rows or groups, the jackknife says too little.
_FEWEST_UNITS = 10


@dataclass(frozen=True, repr=False, eq=False)
class Validation:
    """The result of `validate`.

    Attributes
    ----------
    score : float
        The concordance (for two classes, the AUC) of held-out scores, averaged over the repeats.
    interval : tuple of float
        A 95% interval for the concordance, on new rows, of the same procedure fitted to all rows.
    p_value : float or None
        Of "no signal", if `permutations` were asked for.
    predictions : DataFrame
        For each row that has weight, its mean held-out ``score``, and what that predicts when
        calibrated on other rows: the ``probability`` of the class that ranks high, the ``mean``
        outcome (for grades, their position from 0), or the ``survival`` past `horizon`.
    horizon : float or None
        For survival, the median of the rows' times.
    """

    score: float
    interval: tuple[float, float]
    p_value: float | None
    predictions: pd.DataFrame
    horizon: float | None
    _scale: Scale = field(kw_only=True)
    _response: Response = field(kw_only=True)
    _scores: np.ndarray = field(kw_only=True)  # a row a repeat

    def __repr__(self) -> str:
        name = "AUC" if isinstance(self._scale, Classes) else "concordance"
        text = f"Held-out {name} {self.score:.3f}, 95% interval "
        text += f"{self.interval[0]:.3f} to {self.interval[1]:.3f}"
        return text if self.p_value is None else f"{text}; no signal: p = {self.p_value:.3g}"

    @property
    def calibration(self) -> pd.DataFrame:
        """For rows with like predictions: the mean ``predicted``, the ``observed`` outcome with
        its 95% limits ``lower`` and ``upper``, and the number of ``rows``."""
        predicted = self.predictions.iloc[:, 1].to_numpy()
        return calibration.table(self._scale, self._response, predicted, self.horizon)

    def compare(self, other: "Validation") -> pd.Series:
        """Return this score's ``difference`` from another's, with 95% ``lower`` and ``upper``.

        Both must be of the same rows, in the same order. They are paired row by row, and most
        precisely if they had the same `random_state`.
        """
        mine, theirs = self._response, getattr(other, "_response", None)
        parts = "value", "censored", "weight", "emphasis", "stratum"
        if not all(np.array_equal(getattr(mine, x), getattr(theirs, x, ())) for x in parts):
            raise ValueError(
                "other must be a Validation of the same rows, with the same y, weights and strata."
            )
        both = replace(mine, unit=join_clusters(mine.unit, other._response.unit))
        gain = Jackknife.of(both, self._scores).minus(Jackknife.of(both, other._scores))
        difference, half = self.score - other.score, Z * np.sqrt(gain.variance(_FOLDS))
        ends = {"lower": difference - half, "upper": difference + half}
        return pd.Series({"difference": difference, **ends})

    def plot(self, ax: "Sequence[Axes] | None" = None) -> "Sequence[Axes]":
        """Draw the held-out ranking and the calibration on two axes; return them.

        The ranking is the ROC curve, the survival curves of three risk groups, or the outcome
        against the score.
        """
        from .figures import validation  # pyplot is slow to import.

        return validation(self, ax)


def _deal(procedure: Procedure, repeats: int, rng: np.random.Generator) -> np.ndarray:
    """Return each row's fold, a row a repeat."""
    scale, response = procedure.sample.scale, procedure.sample.response
    if (count := np.unique(whole_sets(response, _FOLDS)).size) < _FEWEST_UNITS:
        raise ValueError(
            f"An interval needs at least {_FEWEST_UNITS} independent rows, groups or matched sets; "
            f"got {count}."
        )
    folds = np.array([split_rows(scale, response, _FOLDS, rng) for _ in range(repeats)])
    trains = (np.flatnonzero(fold != k) for fold in folds for k in range(_FOLDS))
    if not all(response.take(train).outcome.n_pairs > 0 for train in trains):
        raise ValueError(
            "Too few rows or groups have the rarer outcome: without one fold, no pair is left to "
            "learn from."
        )
    return folds


def validate(
    ranker: Any,
    X: Any,
    y: Any,
    groups: Any = None,
    random_state: Any = None,
    *,
    sample_weight: Any = None,
    strata: Any = None,
    repeats: int = 2,
    permutations: int = 0,
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> Validation:
    """Estimate how well a ranker will rank new rows, by repeated ten-fold cross-validation.

    Everything is fitted afresh in each fold, the automatic choices and any selection included, on
    chains just long enough for the score. It costs a few default fits.

    Parameters
    ----------
    ranker : ranker, Panel, or Pipeline that ends in one
        It is cloned. A pipeline's earlier steps are given only X and y.
    X, y, groups, sample_weight, strata
        As in `GibbsRanker.fit`. No group, and no copy of a row, is on both sides of a fold.
    random_state : int, RandomState or Generator, optional
        Fixes the folds and the draws.
    repeats : int
        At least 2, since the interval needs to see how the scores vary between them.
    permutations : int
        How often to repeat one cross-validation with the covariates shuffled among the rows, for
        `p_value`, which is at least 1 / (permutations + 1). Each costs as much as a repeat. Rows
        move only within a stratum, and a group changes places with one of its own size.
    n_jobs : int, optional
        Fits to run at once through joblib. It never changes the result.
    progressbar : bool

    Returns
    -------
    Validation
        With ``score``, ``interval``, ``predictions``, ``compare`` and ``plot``.

    Examples
    --------
    >>> import numpy as np
    >>> from concordant.models import GibbsRanker, validate
    >>> X = np.random.default_rng(0).normal(size=(60, 20))
    >>> validate(GibbsRanker(), X, X[:, 0] > X[:, 1], random_state=0).interval[0] > 0.5
    True
    """
    check_count("repeats", repeats, least=2)
    check_count("permutations", permutations, least=0)
    rows = {"groups": groups, "sample_weight": sample_weight, "strata": strata}
    procedure = Procedure.of(ranker, X, y, **rows)
    sample, (dealing, seeding, shuffling) = procedure.sample, as_generator(random_state).spawn(3)
    response, folds = sample.response, _deal(procedure, repeats, dealing)
    runs = [(fold, np.arange(len(response))) for fold in folds]
    runs += [(folds[0], shuffle_units(response, shuffling)) for _ in range(permutations)]

    places = [(run, k) for run in range(len(runs)) for k in range(_FOLDS)]
    jobs = (
        delayed(procedure.score_fold)(runs[run][0] == k, runs[run][1], seeding.integers(2**31))
        for run, k in places
    )
    running, scores = (
        Parallel(n_jobs, return_as="generator")(jobs),
        np.empty((len(runs), folds.shape[1])),
    )
    bar = progress_bar(progressbar, "Validating", iterable=running, total=len(places), unit="fit")
    for own, (run, k) in zip(bar, places, strict=True):
        scores[run, runs[run][0] == k] = own

    scores, shuffled = scores[:repeats], [concordance(response, x) for x in scores[repeats:]]
    found = Jackknife.of(response, scores)
    as_good = np.count_nonzero(np.array(shuffled) >= found.values[0] - 1e-12)
    predictions, horizon = calibration.predict(sample.scale, response, scores.mean(0), folds[0])
    return Validation(
        float(found.values.mean()),
        interval(response, found, _FOLDS),
        float((1 + as_good) / (1 + permutations)) if permutations else None,
        predictions.set_axis(row_index(X)[sample.rows]),
        horizon,
        _scale=sample.scale,
        _response=response,
        _scores=scores,
    )
