"""How well a whole procedure ranks new rows, with an interval."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import Pipeline

from concordant._cautions import warn_if_misaligned
from concordant._clusters import read_groups
from concordant._table import ReadTable, consolidated, row_index

from .._estimators.base import Ranker, read_as
from .._inference.folds import Fold, cross_validate, make_folds, read_partitions, with_seeds
from .._inference.held_out import FoldPairs, HeldOut
from .._inference.settings import Settings
from .._inference.training import training_scores
from .._outcomes.reading import comparable_rows, with_clusters
from .._problem.sample import Sample
from .._support.checks import as_generator, check_count
from .._support.parallel import Jobs, run_jobs
from . import calibration
from .evaluation import Evaluation
from .metrics import Predictions
from .panel import Panel, checked_ranker
from .permutation import Permutations
from .procedure import Preprocessing, Procedure
from .uncertainty import check_enough_rows, interval

# A fit to nine tenths of the rows is nearly as good as one to all.
_FOLDS = 10
# A fold with more than this share of the rows has too much say in the other folds' models for their
# scores to calibrate its own. It is calibrated by so many folds of its training rows.
_LARGE_FOLD, _INNER_FOLDS = 1 / 8, 5
_REFITS = (
    "validate refits the model in each fold and ignores the fit that it was given, so this is no "
    "external validation. To test that fit on new rows, use evaluate."
)


@dataclass(frozen=True, repr=False, eq=False)
class Validation(Evaluation):
    """The result of `validate`: an `Evaluation` of held-out predictions.

    Its parameters are also its attributes.

    Parameters
    ----------
    score : float
        The concordance (for two classes, the AUC) of held-out scores, averaged over the repeats.
    interval : tuple of float
        A 95% interval for the concordance, on new rows, of the same procedure fitted to all rows.
    predictions : DataFrame
        For each row that has weight, its mean held-out ``score``, and what that predicts when
        calibrated on other rows: the ``probability`` of the class that ranks high, the ``mean``
        outcome (for grades, their position from 0), or the ``survival`` past `horizon`.
    horizon : float or None
        For survival, the time at which the predictions are judged.
    p_value : float or None
        Of "no signal", if `permutations` were asked for.
    _rows, _fold_names, _was_fitted : object
        Private: the outcomes and the held-out scores.
    """

    p_value: float | None
    _fold_names: pd.Index = field(kw_only=True)
    _was_fitted: bool = field(kw_only=True)

    _frozen: ClassVar[bool] = False

    def __repr__(self) -> str:
        text = self._headline()
        text += "" if self.p_value is None else f"; no signal: p = {self.p_value:.3g}"
        return f"{text}\n{_REFITS}" if self._was_fitted else text

    @cached_property
    def fold_metrics(self) -> pd.DataFrame:
        """The `metrics` of each fold of the first repeat, by fold and metric.

        If every fold is one group, they are named by it. Each interval is for that fold's model in
        that fold's population, so the rows of a single group count as independent.
        """
        tables = [self._rows.fold(k).table() for k in range(len(self._fold_names))]
        return pd.concat(tables, keys=self._fold_names, names=[self._fold_names.name, "metric"])

    @property
    def folds(self) -> pd.DataFrame:
        """Each fold's number of ``rows``, and its concordance as in `fold_metrics`.

        The concordance is the ``score``, with 95% limits ``lower`` and ``upper``. It is NaN for a
        fold that has no pair to compare.
        """
        table = self.fold_metrics.xs("concordance", level="metric")
        table = table.rename(columns={"estimate": "score"})
        table.insert(0, "rows", np.bincount(self._rows.repeats[0].fold))
        return table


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
    response = with_clusters(sample.response, comparable_rows(X)[sample.rows], groups)
    steps = Preprocessing(estimator[:-1], consolidated(X), y)
    return Procedure(
        sample._replace(response=response), Settings.of(ranker), sizes=sizes, preprocessing=steps
    )


def _was_trained_on(ranker: Any, sample: Sample) -> bool:
    """Whether a fitted ranker gives these rows the scores of its training rows, if it has those."""
    if not hasattr(ranker := getattr(ranker, "ranker_", ranker), "_problem"):
        return False
    posterior, problem = ranker._posterior, ranker._problem
    same_columns = list(posterior.schema.names) == list(sample.table.schema.names)
    if not (same_columns and np.array_equal(np.sort(problem.rows), sample.rows)):
        return False
    values = posterior.pick(sample.table.values)[np.searchsorted(sample.rows, problem.rows)]
    score = posterior.score(values)
    return np.allclose(score - score.mean(), training_scores(posterior, problem), atol=1e-3)


def _name_folds(sample: Sample, folds: list[Fold], groups: Any, cv: Any) -> pd.Index:
    """Name each fold by the user's code for it, by its group if each is one, or by its number."""
    first = [sample.rows[x.test[0]] for x in folds]
    if isinstance(cv, PredefinedSplit):
        return pd.Index(cv.test_fold[first], name="fold")
    if groups is None or any(np.ptp(sample.response.cluster[x.test]) for x in folds):
        return pd.RangeIndex(len(folds), name="fold")
    cells = np.asarray(groups, dtype=object).reshape(sample.n_given, -1)
    labels = cells[first]
    return pd.Index([", ".join(map(str, x)) if x.size > 1 else x[0] for x in labels], name="group")


def _repeated_folds(
    sample: Sample, cv: Any, groups: Any, repeats: int, rng: np.random.Generator
) -> list[list[Fold]]:
    check_enough_rows(sample.response)
    if not isinstance(cv, Integral | float | str):
        # A splitter takes one column of labels, which it sorts.
        if groups is not None and np.ndim(groups) > 1:
            groups = read_groups(groups, sample.n_given)
        return read_partitions(sample, cv, None if groups is None else np.asarray(groups))
    check_count("cv", cv, least=2)
    folds = [make_folds(sample.family, sample.response, int(cv), rng) for _ in range(repeats)]
    if not all(folds):
        raise ValueError(
            "Too few rows or groups have the rarer outcome: they cannot be split into some to "
            "learn from and some to test, each with outcomes to compare."
        )
    return folds


def _hold_out_within(
    procedure: Procedure, rows: np.ndarray, rng: np.random.Generator, run: Callable[[Jobs], Any]
) -> HeldOut | None:
    """Cross-validate these rows alone, unless they cannot be split."""
    part = procedure.sample.take(rows)
    if not (folds := make_folds(part.family, part.response, _INNER_FOLDS, rng)):
        return None
    own = [Fold(rows[x.train], rows[x.test], rng.integers(2**31)) for x in folds]
    return HeldOut.of(folds, cross_validate([(procedure.score_fold, own)], run)[0][0][:, rows])


def validate(
    ranker: Any,
    X: Any,
    y: Any,
    groups: Any = None,
    random_state: Any = None,
    *,
    sample_weight: Any = None,
    strata: Any = None,
    horizon: Any = None,
    cv: Any = None,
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
        It is cloned, so any fit that it holds is ignored, with a warning unless these are known to
        be its training rows. A pipeline's earlier steps are given only X and y.
    X, y : array-like
        As in `GibbsRanker.fit`.
    groups : array-like of shape (n_rows,), default=None
        As in `GibbsRanker.fit`. No group is on both sides of a fold.
    random_state : int, RandomState or Generator, default=None
        Fixes the folds and the draws.
    sample_weight, strata : array-like of shape (n_rows,), default=None
        As in `GibbsRanker.fit`.
    horizon : float or duration, default=None
        For survival, the time at which to judge the predictions. None takes the median of the
        rows' times.
    cv : int, splitter or iterable of splits, default=None
        The most folds to make; None is ten. Or the folds themselves, which must test every row in
        turn and keep groups whole. ``LeaveOneGroupOut()`` leaves out one centre at a time, if
        `groups` holds the centres.
    repeats : int, default=2
        How often to cross-validate, each time with new folds. More make the score a little
        steadier. It does not apply if `cv` gives the folds themselves.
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
        With ``score``, ``interval``, ``metrics``, ``folds``, ``predictions``, ``compare`` and
        ``plot``.

    See Also
    --------
    evaluate : Test a fitted model on new rows, without refitting.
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
    folds = _repeated_folds(sample, _FOLDS if cv is None else cv, groups, repeats, splitting)
    family, response, repeats = sample.family, sample.response, len(folds)
    horizon = family.read_horizon(response, horizon)
    last = ranker[-1] if isinstance(ranker, Pipeline) else ranker
    if (was_fitted := hasattr(last, "_posterior")) and not _was_trained_on(last, sample):
        warnings.warn(_REFITS, UserWarning, stacklevel=2)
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
    nested = {
        k: _hold_out_within(procedure, fold.train, seeding, run)
        for k, fold in enumerate(folds[0])
        if fold.test.size > _LARGE_FOLD * len(response)
    }

    forecast = calibration.predict(family, response, held[:repeats], nested, horizon)
    predictions = Predictions(family, response, held[:repeats], forecast, horizon)
    pairs, found = FoldPairs(response, held[0].fold), predictions.concordance()
    as_good = sum(pairs.concordance(x.score) >= found.values[0] - 1e-12 for x in held[repeats:])
    return Validation(
        float(found.values.mean()),
        interval(response, found),
        predictions.frame(row_index(X)[sample.rows]),
        horizon,
        float((1 + as_good) / (1 + permutations)) if permutations else None,
        _rows=predictions,
        _fold_names=_name_folds(sample, folds[0], groups, cv),
        _was_fitted=was_fitted,
    )
