"""How well a whole procedure ranks new rows, with an interval."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from concordant._cautions import warn_if_misaligned
from concordant._clusters import join_clusters
from concordant._containers import as_array
from concordant._table import ReadTable, consolidated, row_index

from .._estimators.base import Ranker, read_as
from .._inference.folds import Fold, cross_validate, make_folds, with_seeds
from .._inference.held_out import FoldPairs, HeldOut
from .._inference.settings import Settings
from .._outcomes.family import OutcomeFamily
from .._outcomes.reading import with_clusters
from .._problem.sample import Sample
from .._risk.outcome import Response
from .._support.checks import as_generator, check_count
from .._support.parallel import run_jobs
from . import calibration
from .panel import Panel, checked_ranker
from .permutation import Permutations
from .procedure import Preprocessing, Procedure
from .uncertainty import Jackknife, interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A fit to nine tenths of the rows is nearly as good as one to all.
_FOLDS = 10
# The rows of a sparse matrix are told apart by this many random projections.
_PROJECTIONS = 8


@dataclass(frozen=True, repr=False, eq=False)
class Validation:
    """The result of `validate`. Its parameters are also its attributes.

    Parameters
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
    _family, _response, _repeats : object
        Private: the outcomes and the held-out scores.
    """

    score: float
    interval: tuple[float, float]
    p_value: float | None
    predictions: pd.DataFrame
    horizon: float | None
    _family: OutcomeFamily = field(kw_only=True)
    _response: Response = field(kw_only=True)
    _repeats: list[HeldOut] = field(kw_only=True)

    def __repr__(self) -> str:
        text = f"Held-out {self._family.metric} {self.score:.3f}, 95% interval "
        text += f"{self.interval[0]:.3f} to {self.interval[1]:.3f}"
        return text if self.p_value is None else f"{text}; no signal: p = {self.p_value:.3g}"

    @property
    def calibration(self) -> pd.DataFrame:
        """Predicted against observed outcomes, in bins of rows with like predictions.

        The columns are the mean ``predicted``, the ``observed`` outcome with its 95% limits
        ``lower`` and ``upper``, and the number of ``rows``.
        """
        predicted = self.predictions.iloc[:, 1].to_numpy()
        return calibration.table(self._family, self._response, predicted, self.horizon)

    def compare(self, other: "Validation") -> pd.Series:
        """Estimate the difference between this score and another, pairing them row by row.

        Parameters
        ----------
        other : Validation
            Of the same rows, in the same order. The same `random_state` gives the most precision.

        Returns
        -------
        Series
            This score minus the other, as ``difference``, with 95% ``lower`` and ``upper`` limits.
        """
        mine, theirs = self._response, getattr(other, "_response", None)
        parts = "value", "censored", "weight", "emphasis", "stratum"
        if not all(np.array_equal(getattr(mine, x), getattr(theirs, x, ())) for x in parts):
            raise ValueError(
                "other must be a Validation of the same rows, with the same y, pos_label, "
                "weights and strata."
            )
        both = replace(mine, cluster=join_clusters(mine.cluster, other._response.cluster))
        gain = Jackknife.of(both, self._repeats).minus(Jackknife.of(both, other._repeats))
        difference, half = self.score - other.score, gain.quantile * np.sqrt(gain.variance)
        ends = {"lower": difference - half, "upper": difference + half}
        return pd.Series({"difference": difference, **ends})

    def plot(self, ax: "Sequence[Axes] | None" = None) -> "Sequence[Axes]":
        """Plot the held-out ranking, and the calibration.

        The ranking is the ROC curve, the survival curves of three risk groups, or the outcome
        against the score.

        Parameters
        ----------
        ax : sequence of two Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        sequence of Axes
            The two plots.
        """
        from .figures import validation  # pyplot is slow to import.

        return validation(self, ax)


def _read_procedure(estimator: Any, X: Any, y: Any, **rows: Any) -> Procedure:
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    if not isinstance(last, Ranker | Panel):
        raise ValueError(
            "ranker must be one of concordant's rankers, a Panel, or a pipeline that ends in "
            f"one; got {estimator!r}."
        )
    ranker, sizes = (checked_ranker(last), (last.size,)) if isinstance(last, Panel) else (last, ())
    if last is estimator or len(estimator) == 1:
        return Procedure(read_as(ranker, X, y, **rows), Settings.of(ranker), sizes=sizes)
    warn_if_misaligned(X, y=y, **rows, stacklevel=3)
    # This fit to all rows serves only to check that the ranker can read what the steps give.
    sample = read_as(ranker, ReadTable.of(clone(estimator[:-1]).fit(X, y).transform(X)), y, **rows)
    groups = None if rows["groups"] is None else sample.response.cluster
    response = with_clusters(sample.response, _as_numbers(X)[sample.rows], groups)
    steps = Preprocessing(estimator[:-1], consolidated(X), y)
    return Procedure(
        sample._replace(response=response), Settings.of(ranker), sizes=sizes, preprocessing=steps
    )


def _as_numbers(X: Any) -> np.ndarray:
    """Turn whatever a pipeline takes into a table of numbers whose rows are equal if its are."""
    if issparse(X):
        return X @ np.random.default_rng(0).normal(size=(X.shape[1], _PROJECTIONS))
    cells = as_array(X)
    cells = cells.reshape(len(cells), -1)
    if cells.dtype.kind in "biuf":
        return cells.astype(float, copy=False)
    codes = np.column_stack([pd.factorize(column)[0] for column in cells.T])
    return np.where(codes < 0, np.nan, codes)


def _repeated_folds(sample: Sample, repeats: int, rng: np.random.Generator) -> list[list[Fold]]:
    if (count := np.unique(sample.response.original).size) < _FOLDS:
        raise ValueError(f"An interval needs at least {_FOLDS} distinct rows; got {count}.")
    folds = [make_folds(sample.family, sample.response, _FOLDS, rng) for _ in range(repeats)]
    if not all(folds):
        raise ValueError(
            "Too few rows or groups have the rarer outcome: they cannot be split into some to "
            "learn from and some to test, each with outcomes to compare."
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
    X, y : array-like
        As in `GibbsRanker.fit`.
    groups : array-like of shape (n_rows,), default=None
        As in `GibbsRanker.fit`. No group is on both sides of a fold.
    random_state : int, RandomState or Generator, default=None
        Fixes the folds and the draws.
    sample_weight, strata : array-like of shape (n_rows,), default=None
        As in `GibbsRanker.fit`.
    repeats : int, default=2
        How often to cross-validate, each time with new folds. More make the score a little
        steadier.
    permutations : int, default=0
        How often to repeat one cross-validation with the covariates shuffled among the rows, for
        `p_value`, which is at least 1 / (permutations + 1). Each costs as much as a repeat. Rows
        move only within a stratum. Groups change places, and their rows are shuffled. A design
        that allows too few permutations is refused.
    n_jobs : int, default=None
        Fits to run at once through joblib. It never changes the result.
    progressbar : bool, default=True
        Whether to show a progress bar.

    Returns
    -------
    Validation
        With ``score``, ``interval``, ``predictions``, ``compare`` and ``plot``.

    See Also
    --------
    certify : A bound that holds for any distribution.

    Examples
    --------
    >>> import numpy as np
    >>> from concordant.models import GibbsRanker, validate
    >>> X = np.random.default_rng(0).normal(size=(60, 20))
    >>> validate(GibbsRanker(), X, X[:, 0] > X[:, 1], random_state=0).interval[0] > 0.5
    True
    """
    check_count("repeats", repeats)
    check_count("permutations", permutations, least=0)
    rows = {"groups": groups, "sample_weight": sample_weight, "strata": strata}
    procedure = _read_procedure(ranker, X, y, **rows)
    sample, (splitting, seeding, shuffling) = procedure.sample, as_generator(random_state).spawn(3)
    response, folds = sample.response, _repeated_folds(sample, repeats, splitting)
    runs = [(procedure, own) for own in folds]
    if permutations:
        draw = Permutations(response).draw
        runs += [
            (procedure._replace(source=draw(shuffling)), folds[0]) for _ in range(permutations)
        ]
    tasks = [
        (own.score_fold, with_seeds(split, [seeding.integers(2**31) for _ in split]))
        for own, split in runs
    ]
    run = partial(run_jobs, n_jobs=n_jobs, progressbar=progressbar, description="Validating")
    scores = cross_validate(tasks, run)
    held = [HeldOut.of(split, x[0]) for (_, split), x in zip(runs, scores, strict=True)]

    pairs, found = FoldPairs(response, held[0].fold), Jackknife.of(response, held[:repeats])
    as_good = sum(pairs.concordance(x.score) >= found.values[0] - 1e-12 for x in held[repeats:])
    predictions, horizon = calibration.predict(sample.family, response, held[:repeats])
    return Validation(
        float(found.values.mean()),
        interval(response, found),
        float((1 + as_good) / (1 + permutations)) if permutations else None,
        predictions.set_axis(row_index(X)[sample.rows]),
        horizon,
        _family=sample.family,
        _response=response,
        _repeats=held[:repeats],
    )
