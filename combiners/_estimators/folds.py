"""The folds on which base estimators predict rows that they have not seen."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from concordant._clusters import assign_folds

from .._rules.training import Dependence

#: Rows to train on, and rows to predict.
type Split = tuple[np.ndarray, np.ndarray]


def partition(
    cv: Any,
    X: Any,
    y: np.ndarray,
    groups: Any,
    clusters: np.ndarray,
    strata: np.ndarray | None,
    seed: int,
) -> list[Split]:
    """Return folds that keep clusters whole, and hold out each exactly once."""
    if isinstance(cv, int | np.integer) and cv >= 2:
        n_folds = cv if groups is None else np.clip(clusters.max() + 1, 2, cv)
        return shuffled_splits(np.arange(len(y)), clusters, strata, int(n_folds), seed)
    if isinstance(cv, int | np.integer) or cv is None:
        raise ValueError(
            f"cv must be at least 2 folds, a splitter or a list of splits; got {cv!r}."
        )
    rows = np.arange(len(y))
    splits = [(rows[train], rows[test]) for train, test in check_cv(cv).split(X, y, groups)]
    if not splits or not np.array_equal(np.sort(np.concatenate([s[1] for s in splits])), rows):
        raise ValueError("cv must hold out each row exactly once, as KFold and GroupKFold do.")
    if any(np.intersect1d(train, test).size for train, test in splits):
        raise ValueError("cv has a split that trains on rows which it also holds out.")

    # If the splitter divided a cluster, move all its rows to the fold of one random row of it.
    shuffled = np.random.default_rng(0).permutation(rows)
    leaders = shuffled[np.unique(clusters[shuffled], return_index=True)[1]][clusters]
    splits = [
        (rows[np.isin(leaders, train)], rows[np.isin(leaders, test)]) for train, test in splits
    ]
    splits = [(train, test) for train, test in splits if len(test)]
    if not all(len(train) for train, _ in splits):
        raise ValueError("cv leaves no rows to train on once groups and copies are kept whole.")
    return splits


def shuffled_splits(
    rows: np.ndarray, clusters: np.ndarray, strata: np.ndarray | None, n_folds: int, seed: int
) -> list[Split]:
    """Return shuffled folds of `rows`, whose clusters and strata are given."""
    folds = assign_folds(clusters, strata, n_folds, np.random.default_rng(seed))
    return [(rows[folds != fold], rows[folds == fold]) for fold in range(n_folds)]


def inner_splits(
    splits: list[Split], dependence: Dependence
) -> tuple[list[Split], list[list[int]]]:
    """Return the splits of a nested cross-validation, and which of them each fold uses.

    Inside fold a's training rows, the inner folds are the other outer folds. A fit that leaves out
    both a and b serves a (predicting b) and b (predicting a), which halves the number of fits.
    """
    if len(splits) == 2:
        first, second = (
            shuffled_splits(train, dependence.within(train).clusters, None, 2, 0)
            for train, _ in splits
        )
        return first + second, [[0, 1], [2, 3]]
    pairs = list(combinations(range(len(splits)), 2))
    inner = [
        (np.intersect1d(splits[a][0], splits[b][0]), np.union1d(splits[a][1], splits[b][1]))
        for a, b in pairs
    ]
    uses = [[at for at, pair in enumerate(pairs) if a in pair] for a in range(len(splits))]
    return inner, uses


def fold_numbers(splits: Sequence[Split]) -> np.ndarray:
    """Return the number of the split that holds out each row."""
    return in_row_order(splits, [np.full(len(test), at) for at, (_, test) in enumerate(splits)])


def in_row_order(splits: Sequence[Split], parts: Sequence[np.ndarray]) -> np.ndarray:
    """Join what was computed for each split's held-out rows."""
    return np.concatenate(parts)[np.argsort(np.concatenate([test for _, test in splits]))]
