"""Cross-validation: assigning rows to folds, and scoring each fold from a fit to the other rows."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from concordant._clusters import assign_folds

from .._outcomes.family import OutcomeFamily
from .._problem.sample import Sample
from .._risk.blocks import join_small_strata
from .._risk.outcome import Response, net_pairs
from .._support.checks import check_count
from .._support.parallel import Jobs


class Fold(NamedTuple):
    """Positions of the rows to fit and to score, in rising order, and the seed of the fit."""

    train: np.ndarray
    test: np.ndarray
    seed: Any = None


# Returns the scores of all rows, along the last axis, from a fit to the fold's training rows.
type FoldScorer = Callable[[Fold], np.ndarray]

# With this many clusters, each fold gets at least two, so that it can compare one with another.
MANY_CLUSTERS = 10
# Of `variance_inflation`. Two equal folds have 2.
MOST_INFLATION = 2.5


def make_folds(
    family: OutcomeFamily, response: Response, most: int, rng: np.random.Generator
) -> list[Fold]:
    """Return shuffled, stratified folds that keep clusters whole, and matched sets if they can.

    Only rows of one fold are compared. So there are fewer than `most` folds if more would lose too
    many pairs, and none if no split has pairs both to learn from and to test.
    """
    count, labels = np.unique(response.cluster).size, family.fold_labels(response)
    cluster = rng.permutation(response.cluster.max() + 1)[response.cluster]
    best, least = np.zeros(0, np.intp), np.inf
    for n_folds in range(min(most, count // 2 if count >= MANY_CLUSTERS else count), 1, -1):
        blocks = join_small_strata(cluster, response.stratum, n_folds)
        if blocks.max() + 1 < n_folds:
            continue
        fold = assign_folds(blocks, labels, n_folds, rng)
        if (inflation := variance_inflation(response, fold)) < least:
            best, least = fold, inflation
        if least <= MOST_INFLATION:
            break
    return [Fold(np.flatnonzero(best != k), np.flatnonzero(best == k)) for k in np.unique(best)]


def variance_inflation(response: Response, fold: np.ndarray) -> float:
    """How much less precise than all pairs are those that these folds test, or learn from."""
    training = [null_variance(response.take(np.flatnonzero(fold != k))) for k in np.unique(fold)]
    return max(null_variance(response.within(fold)), np.mean(training)) / null_variance(response)


def null_variance(response: Response) -> float:
    """About the variance of a random score's concordance, if all rows are independent."""
    outcome = response.outcome
    if not outcome.n_pairs > 0:
        return np.inf
    return float(np.sum(net_pairs(outcome) ** 2) / (12 * outcome.n_pairs**2))


def _splits(sample: Sample, cv: Any, groups: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a splitter's training and test rows, as positions in the user's table."""
    codes, rows = np.zeros(sample.n_given, np.intp), np.arange(sample.n_given)
    codes[sample.rows] = sample.family.fold_labels(sample.response)
    with warnings.catch_warnings():
        # The groups count whether or not the splitter reads them.
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        splits = check_cv(cv, codes, classifier=True).split(codes[:, None], codes, groups)
    return ((rows[train], rows[test]) for train, test in splits)


def read_folds(sample: Sample, cv: Any, groups: Any, rng: np.random.Generator) -> list[Fold]:
    """Read a user's `cv`. No cluster is on both sides of a fold, whatever it says."""
    family, response = sample.family, sample.response
    if isinstance(cv, int | np.integer):
        check_count("cv", cv, least=2)
        classes = family.fixed_labels(response)
        if classes is not None and (fewest := np.bincount(classes).min()) < cv:
            raise ValueError(f"cv={cv} needs as many rows of each class, but one has {fewest}.")
        folds = make_folds(family, response, int(cv), rng)
    else:
        folds = []
        for parts in _splits(sample, cv, groups):
            train, test = (np.isin(sample.rows, part) for part in parts)
            train &= ~np.isin(response.cluster, response.cluster[test])
            folds.append(Fold(np.flatnonzero(train), np.flatnonzero(test)))
    if len(folds) < 2 or not all(response.has_pairs(part) for x in folds for part in x[:2]):
        raise ValueError(
            "cv must give at least two folds, with a comparable pair of rows (for labels, both "
            "classes) on both sides of each, once each group's rows are kept together."
        )
    return folds


def read_partitions(sample: Sample, cv: Any, groups: Any) -> list[list[Fold]]:
    """Read a splitter whose test sets take every row in turn, once or several times over."""
    response, n = sample.response, sample.n_given
    labels = np.full(n, -1)
    partitions: list[np.ndarray] = []
    for k, (train, test) in enumerate(_splits(sample, cv, groups)):
        if (labels[test] >= 0).any() or not np.array_equal(np.sort(np.r_[train, test]), range(n)):
            partitions = []
            break
        labels[test] = k
        if (labels >= 0).all():
            partitions.append(labels[sample.rows])
            labels = np.full(n, -1)
    if not partitions or (labels >= 0).any():
        raise ValueError(
            "cv must test every row in turn, and train on all the others, as KFold and "
            "LeaveOneGroupOut do. For a single split, fit one part and evaluate the other."
        )
    return [_whole_folds(response, fold, groups is not None) for fold in partitions]


def _whole_folds(response: Response, fold: np.ndarray, grouped: bool) -> list[Fold]:
    """Move the copies of a row to one fold, and refuse folds that split a group or lack pairs."""
    _, first, cluster = np.unique(response.cluster, return_index=True, return_inverse=True)
    if grouped and (fold != fold[first][cluster]).any():
        raise ValueError(
            "cv puts rows of one group on both sides of a fold. Pass a number of folds, or a "
            "splitter that keeps groups whole, such as GroupKFold or LeaveOneGroupOut."
        )
    fold = fold[first][cluster]
    folds = [Fold(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]
    tested = response.within(fold).outcome.n_pairs > 0
    if not (tested and all(response.has_pairs(x.train) for x in folds)):
        raise ValueError(
            "cv must leave a comparable pair of rows (for labels, both classes) in every training "
            "set and in some test set, since only rows of one fold are compared."
        )
    return folds


def with_seeds(folds: Sequence[Fold], seeds: Iterable[Any]) -> list[Fold]:
    return [fold._replace(seed=seed) for fold, seed in zip(folds, seeds, strict=True)]


def cross_validate(
    tasks: Sequence[tuple[FoldScorer, Sequence[Fold]]], run: Callable[[Jobs], list[Any]]
) -> list[np.ndarray]:
    """Apply each scorer to each of its folds, and stack its scores along the second last axis.

    `run` runs all of those jobs in one batch.
    """
    scores = iter(run([partial(scorer, fold) for scorer, folds in tasks for fold in folds]))
    return [np.stack([next(scores) for _ in folds], axis=-2) for _, folds in tasks]
