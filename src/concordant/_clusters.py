"""Find clusters of dependent rows (groups and copies), and assign whole clusters to folds."""

from hashlib import blake2b
from typing import Any

import numpy as np

# Repeated rows count as copies if chance would produce less than this share of the repeats.
_CHANCE = 0.1
# A row is a common value if fewer than `_FEW` distinct rows come within a factor of `_SPREAD` of
# its count. The counts of a bootstrap sample spread that far.
_FEW, _SPREAD = 10, 5
# A class was resampled if this share of its distinct rows have copies. A bootstrap gives 0.42.
_RESAMPLED = 0.2
# A value is a column's default if more than this share of the distinct rows have it.
_DEFAULT_SHARE = 0.75


def find_clusters(values: np.ndarray, outcome: np.ndarray, groups: Any = None) -> np.ndarray:
    """Return each row's cluster: its group or, if there are no groups, the copies of that row.

    The parameters and the result are those of `find_copies`.
    """
    return find_copies(values, outcome) if groups is None else read_groups(groups, len(values))


def find_copies(values: np.ndarray, outcome: np.ndarray, groups: Any = None) -> np.ndarray:
    """Return codes that only the copies of a row share.

    Equal rows are not copies if they hold common values, as blank rows and those of a very discrete
    table do. The partition depends on the order of neither rows nor columns.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        The covariates as floats, with NaN where missing.
    outcome : ndarray of shape (n_rows,) or (n_rows, k)
        The outcome as numbers.
    groups : array-like of shape (n_rows,), optional
        Labels of any type. Rows of different groups are never copies.

    Returns
    -------
    ndarray of int, shape (n_rows,)
        Codes 0, 1, ... in order of first appearance.
    """
    copies = _find_copies(values, np.reshape(outcome, (len(values), -1)))
    if groups is None:
        return copies
    return _codes(zip(copies.tolist(), read_groups(groups, len(values)).tolist(), strict=True))


def read_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Return group labels as codes 0, 1, ...; several columns together make one label."""
    cells = np.asarray(groups, dtype=object)
    if cells.ndim not in (1, 2) or len(cells) != n_rows:
        raise ValueError(
            f"groups must hold one label for each of the {n_rows} rows; got shape {cells.shape}."
        )
    cells = cells.reshape(n_rows, -1)
    missing = np.array([any(map(_is_missing, row)) for row in cells], dtype=bool)
    if missing.any():
        raise ValueError(
            f"groups is missing (NaN or empty) in {missing.sum()} of {n_rows} rows, first at "
            f"position {missing.argmax()}. Give each such row a label of its own."
        )
    return _codes(map(tuple, cells.tolist()))


def assign_folds(
    clusters: np.ndarray, strata: np.ndarray | None, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each row's fold, keeping clusters whole and spreading each stratum over the folds.

    Parameters
    ----------
    clusters : ndarray of int, shape (n_rows,)
        Each row's cluster. The codes need not be consecutive.
    strata : ndarray of int, shape (n_rows,), or None
        Each row's stratum, such as its class. A cluster counts towards the rarest that it holds.
    n_folds : int
        The number of folds. None is left empty.
    rng : Generator
        Shuffles the clusters.
    """
    _, clusters, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    if len(sizes) < n_folds:
        raise ValueError(
            f"{n_folds} folds need at least {n_folds} independent rows or groups; got "
            f"{len(sizes)} among {len(clusters)} sample(s). Copies of a row count once."
        )
    rarest = np.zeros(len(sizes), dtype=np.intp)
    if strata is not None:
        _, strata, counts = np.unique(strata, return_inverse=True, return_counts=True)
        rarity = np.argsort(np.argsort(-counts, kind="stable"))
        np.maximum.at(rarest, clusters, rarity[strata])
    # Round-robin assignment in order of size balances the folds in rows as well as in clusters.
    order = np.lexsort((rng.permutation(len(sizes)), -sizes, rarest))
    return (np.argsort(order) % n_folds)[clusters]


def effective_weights(weights: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Rescale weights to add up to Kish's effective sample size, a cluster counting as one row.

    That size is (sum of W)^2 / (sum of W^2), where W is each cluster's total weight. So neither
    the scale of the weights nor entering a table twice changes how precise a fit seems.
    """
    weights = weights / weights.max()
    return weights * weights.sum() / np.sum(np.bincount(clusters, weights) ** 2)


def row_keys(table: np.ndarray) -> list[bytes]:
    """Return a short key for each row, equal only for equal rows, without copying the table."""
    keys: list[bytes] = []
    step = 1 + 2**20 // max(table.shape[1], 1)
    for start in range(0, len(table), step):
        # Adding zero turns -0.0 into 0.0. NaN, too, has several bit patterns.
        block = np.add(table[start : start + step], 0.0, dtype=np.float64, order="C")
        block[np.isnan(block)] = np.nan
        keys += [blake2b(row, digest_size=16).digest() for row in block]
    return keys


def _find_copies(values: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """Return codes that only the copies of a row share.

    A *pattern* is a set of rows with equal covariates and outcomes. The other patterns tell whether
    its rows are copies. Copying repeats many rows, and exactly. Chance repeats a few common values,
    or else gives near-duplicates as well as duplicates.
    """
    rows = np.arange(len(values))
    cells = _codes(row_keys(values))
    if cells.max(initial=-1) + 1 == len(rows):
        return rows
    outcomes = _codes(row_keys(outcome))
    _, first, patterns, counts = np.unique(
        cells * len(rows) + outcomes, return_index=True, return_inverse=True, return_counts=True
    )
    if not _FEW <= len(counts) < len(rows):
        return rows
    copied = _expected_by_chance(values, cells, outcomes, first, counts) < _CHANCE * (counts - 1)

    # A whole class may be oversampled, so a count is measured against the median of its class.
    classes = _classes(outcome[first])
    sizes = np.bincount(classes)
    medians = counts[np.lexsort((counts, classes))][np.cumsum(sizes) - 1 - sizes // 2]
    relative = counts / np.where(sizes > 1, medians, 1)[classes]
    copied &= relative <= _SPREAD * max(np.sort(relative)[-_FEW], 1)
    # In a class that was resampled, a usual count needs no evidence of its own.
    copied |= (np.bincount(classes, copied) > _RESAMPLED * sizes)[classes] & (relative <= 2)
    return _codes(np.where(copied[patterns], first[patterns], rows).tolist())


def _classes(outcome: np.ndarray) -> np.ndarray:
    """Code the outcome's coarsest column, with one code for all the values that few rows have."""
    column = min(outcome.T, key=lambda column: len(np.unique(column)))
    _, value, sizes = np.unique(column, return_inverse=True, return_counts=True)
    return np.unique(np.where(sizes[value] < _FEW, -1, value), return_inverse=True)[1]


def _expected_by_chance(
    values: np.ndarray,
    cells: np.ndarray,
    outcomes: np.ndarray,
    first: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """Return how many independent rows should equal each pattern, whose `first` row is given."""
    expected = _from_near_duplicates([*values.T, outcomes], first, counts)
    # Covariates that determine each other, as a dose and its square do, have no near-duplicates.
    # Such rows coincide by chance as often as they are seen to differ in the outcome alone.
    if _recurring(cells[first]):
        _, leaders, sizes = np.unique(cells, return_index=True, return_counts=True)
        isolated = _from_near_duplicates([*values.T], leaders, sizes) < _CHANCE
        mixed = _recurring(cells[first][isolated[cells[first]]])
        expected += mixed * counts * _odds(outcomes[first], counts)
    return expected


def _from_near_duplicates(
    columns: list[np.ndarray], rows: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Estimate the chance count of each of some distinct `rows` from the `counts` of the others.

    That is the number of rows that differ from it in one column, times the odds of its own value,
    for the column that gives most. It holds however the other columns depend on each other. A
    column's default counts as no value, so a one-hot encoded category counts as one column.
    """
    # Near-duplicates agree in one of any three blocks of columns. In a wide table few rows do.
    near = np.zeros(len(rows), dtype=bool)
    for start in range(3):
        block = np.array([column[rows] for column in columns[start::3]]).reshape(-1, len(rows))
        codes = _codes(row_keys(block.T))
        near |= np.bincount(codes)[codes] > 1
    expected = np.zeros(len(rows))
    if not near.any():
        return expected

    # A row's hash is the sum of its values' hashes, so a subtraction leaves one value out.
    rng, hashes = np.random.default_rng(0), np.zeros(len(rows), dtype=np.uint64)
    entries = [(np.flatnonzero(near), hashes[near], np.ones(near.sum()))]
    for column in columns:
        _, value, sizes = np.unique(column[rows], return_inverse=True, return_counts=True)
        terms = rng.integers(2**64, size=len(sizes), dtype=np.uint64)
        terms[sizes > _DEFAULT_SHARE * len(rows)] = 0
        hashes += terms[value]
        held = np.flatnonzero(near & (terms[value] > 0))
        entries.append((held, terms[value[held]], _odds(value, counts)[held]))
    owners, left_out, odds = map(np.concatenate, zip(*entries, strict=True))
    rest = np.unique(hashes[owners] - left_out, return_inverse=True)[1]
    others = np.bincount(rest, counts[owners])[rest] - counts[owners]
    np.maximum.at(expected, owners, others * odds)
    return expected


def _odds(value: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the odds, up to 1, that an independent row has each pattern's value.

    The pattern's own rows may be copies. They count as far as the column's values recur in other
    patterns: fully for a category, and not at all for a continuous measurement.
    """
    rows = np.bincount(value, counts)[value] - (1 - _recurring(value)) * counts
    return rows / np.maximum(counts.sum() - rows, rows)


def _recurring(column: np.ndarray) -> float:
    """Return the share of the distinct values that occur more than once."""
    sizes = np.unique(column, return_counts=True)[1]
    return np.count_nonzero(sizes > 1) / max(len(sizes), 1)


def join_clusters(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the finest partition that keeps the parts of both whole, by union-find."""
    leaders = np.unique(second, return_index=True)[1][second]
    ends = np.stack([first, first[leaders]])
    root = np.arange(len(first))
    while (root[ends[0]] != root[ends[1]]).any():
        np.minimum.at(root, root[ends].max(axis=0), root[ends].min(axis=0))
        while (root != root[root]).any():
            root = root[root]
    return _codes(root[first].tolist())


def _codes(labels: Any) -> np.ndarray:
    seen: dict[Any, int] = {}
    return np.array([seen.setdefault(label, len(seen)) for label in labels], dtype=np.intp)


def _is_missing(label: Any) -> bool:
    if isinstance(label, str):
        return not label.strip()
    # NaN and NaT differ from themselves, and comparing pandas' NA gives NA.
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)
