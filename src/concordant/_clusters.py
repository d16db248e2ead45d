"""Find clusters of dependent rows (groups and copies), and assign whole clusters to folds."""

from hashlib import blake2b
from typing import Any

import numpy as np

# Repeated rows count as copies if chance would produce less than this share of the repeats.
# Independent rows that are joined by mistake then cost a table about 5% of its rows at most.
_CHANCE = 0.1
# With fewer distinct rows than this, repeats are taken for the counts of a contingency table.
_FEWEST_DISTINCT = 20


def find_clusters(values: np.ndarray, outcome: np.ndarray, groups: Any = None) -> np.ndarray:
    """Return each row's cluster: its group or, if there are no groups, the copies of that row.

    The parameters and the result are those of `find_copies`.
    """
    return find_copies(values, outcome) if groups is None else read_groups(groups, len(values))


def find_copies(values: np.ndarray, outcome: np.ndarray, groups: Any = None) -> np.ndarray:
    """Return codes that only the copies of a row share.

    Equal rows are not copies where the table is so discrete that independent rows coincide. The
    partition depends on the order of neither rows nor columns.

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
            f"{len(sizes)} among {len(clusters)} sample(s). Copies of a row count once, and join "
            "the groups that they lie in."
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

    A *cell* is a set of rows with equal covariates, as in a contingency table. A *pattern* is a set
    with equal outcomes too. Its rows are copies if it has far more of them than expected by chance.
    """
    rows = np.arange(len(values))
    cells = _codes(row_keys(values))
    if cells.max(initial=-1) + 1 == len(rows):
        return rows
    outcomes = _codes(row_keys(outcome))
    _, first, patterns, counts = np.unique(
        cells * len(rows) + outcomes, return_index=True, return_inverse=True, return_counts=True
    )
    if not _FEWEST_DISTINCT <= len(counts) < len(rows):
        return rows

    # Each pattern's expected count under independence: n times the product of the marginal shares.
    outcome_share = _value_shares(outcomes[first], counts)
    expected, allowed = len(rows) * outcome_share, _CHANCE * (counts - 1)
    for column in values.T:
        if (expected < allowed)[counts > 1].all():
            break
        expected *= _value_shares(column[first], counts)
    copied = expected < allowed

    # Correlated columns make more rows coincide than that. But copies share their outcome, so cells
    # with several outcomes are evidence of coincidence. In such a cell, or in all cells if such
    # cells are common, a repeat counts as a copy only if its outcome is rare.
    sizes, mixed = np.bincount(cells), np.bincount(cells[first]) > 1
    coincide = mixed | (mixed.sum() > _CHANCE * _mixed_by_chance(sizes, outcomes))
    rare = sizes[cells[first]] * outcome_share < _CHANCE
    copied &= rare | ~coincide[cells[first]]
    return _codes(np.where(copied[patterns], first[patterns], rows).tolist())


def _value_shares(column: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the chance that an independent row takes each pattern's value in this column.

    That is the value's frequency, less a part of the pattern's own rows, which may be copies. The
    part is the share of patterns whose value no other pattern has: near 0 for a categorical column,
    and near 1 for a continuous one.
    """
    _, value, n_patterns = np.unique(column, return_inverse=True, return_counts=True)
    unshared = np.mean(n_patterns[value] == 1)
    return (np.bincount(value, counts)[value] - unshared * counts) / counts.sum()


def _mixed_by_chance(sizes: np.ndarray, outcomes: np.ndarray) -> float:
    """Return the expected number of cells with several outcomes, if y were independent of X."""
    shares = np.bincount(outcomes) / len(outcomes)
    sizes, n_cells = np.unique(sizes, return_counts=True)
    return sum(n * (1 - np.sum(shares**size)) for size, n in zip(sizes, n_cells, strict=True))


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
