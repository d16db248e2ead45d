"""Warn of input that is valid, but probably a mistake."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from concordant._clusters import row_keys
from concordant._table import Schema
from concordant._text import folded, quote

# A row from the training population is outside the range of n rows with probability 2 / (n + 1).
# In a batch of this size, even at n = 30, a majority is outside with probability under 1e-4.
_FEWEST_VALUES = 20
# Columns matter if they have this share of the variance of the effects, a fifth of their norm.
_IMPORTANT = 0.04
# Rows that were never tallied would have no repeat, where so many are expected, once in 20,000.
_EXPECTED_REPEATS = 10


def warn_if_misaligned(X: Any, *, stacklevel: int = 2, **others: Any) -> None:
    """Warn, once, if pandas objects have the same index labels in different orders.

    Parameters
    ----------
    X : object
        The user's table, as given.
    stacklevel : int
        As the caller would pass to `warnings.warn`.
    **others
        What goes with its rows, as given and under the user's names for them:
        ``y=y, groups=groups``. Whatever is not a pandas Series or DataFrame is passed over.
    """
    indexes = {
        name: given.index
        for name, given in ({"X": X} | others).items()
        if isinstance(given, pd.Series | pd.DataFrame)
    }
    first = next(iter(indexes), "")
    if shuffled := [name for name in indexes if _is_reordered(indexes[first], indexes[name])]:
        warnings.warn(
            f"{first} has the same index labels as {' and '.join(shuffled)}, but in another order. "
            "Rows are matched by position, not by label. To match them by label, pass "
            f"{shuffled[0]}.loc[{first}.index]; if the positions are right, use "
            "reset_index(drop=True) on each.",
            UserWarning,
            stacklevel=stacklevel + 1,
        )


def warn_if_counts(
    values: np.ndarray,
    outcome: np.ndarray,
    weights: np.ndarray | None,
    blocks: np.ndarray | None = None,
    *,
    stacklevel: int = 2,
) -> None:
    """Warn if the rows are the cells of a contingency table, and the weights their counts.

    In such a table no row is repeated, though covariates recur with different outcomes. Rows with
    survey weights repeat as soon as their covariates do.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        The table, from `read_table`.
    outcome : ndarray of shape (n_rows,) or (n_rows, k)
        The outcome as numbers.
    weights : ndarray of shape (n_rows,), or None
        The weights, as given.
    blocks : ndarray of int, shape (n_rows,) or (n_rows, k), optional
        The strata or groups, each of which may have been tallied apart.
    stacklevel : int
        As the caller would pass to `warnings.warn`.
    """
    if weights is None or (weights % 1).any() or not np.ptp(weights) or weights.mean() < 2:
        return
    n = len(values)
    patterns, outcomes, blocks = (
        pd.factorize(np.array(row_keys(np.reshape(x, (n, -1))), dtype=object))[0]
        for x in (values, outcome, np.zeros(n) if blocks is None else blocks)
    )
    sizes, n_outcomes = np.bincount(pd.factorize(patterns * n + blocks)[0]), np.bincount(outcomes)
    # Matched sets have a row for each outcome by design.
    if n_outcomes.size < 2 or n <= n_outcomes.size * (blocks.max() + 1):
        return
    if len(np.unique(np.column_stack([patterns, blocks, outcomes]), axis=0)) < n:
        return
    repeats = sizes @ (sizes - 1) / 2 * (n_outcomes @ (n_outcomes - 1)) / (n * (n - 1))
    mostly_complete = 2 * np.count_nonzero(sizes == n_outcomes.size) > sizes.size
    if mostly_complete or repeats > _EXPECTED_REPEATS:
        warnings.warn(
            f"sample_weight looks like counts: it holds whole numbers, and the {n:,} rows list "
            "each combination of covariates and outcome once. Only the ratios of weights matter, "
            f"so the fit has the evidence of {n:,} rows and not of {weights.sum():,.0f}, and its "
            "results may be far off. Repeat each row by its count, as "
            "table.loc[table.index.repeat(counts)] does, and leave sample_weight out. If the "
            "weights are not counts, divide them by their sum.",
            UserWarning,
            stacklevel=stacklevel + 1,
        )


def warn_if_coded(outcome: np.ndarray, *, stacklevel: int = 2) -> None:
    """Warn of a repeated outcome such as 9999, farther beyond the others than those span."""
    values, counts = np.unique(outcome, return_counts=True)
    for end, others in (0, values[1:]), (-1, values[:-1]):
        nines = set(f"{abs(values[end]):.15g}") == {"9"} and counts[end] > 1 and others.size > 2
        if nines and np.ptp(values) > 2 * np.ptp(others):
            warnings.warn(
                f"y is {values[end]:.15g} in {counts[end]:,} rows, far beyond all other values. If "
                "that is a code for a missing outcome, drop those rows: it distorts the results.",
                UserWarning,
                stacklevel=stacklevel + 1,
            )


def warn_if_levels_split(schema: Schema, *, stacklevel: int = 2) -> None:
    """Warn, once, of a word that is two levels of a column, such as "Male" and "male"."""
    for j, levels in schema.levels.items():
        first: dict[str, str] = {}
        for level in levels:
            other = first.setdefault(word := folded(level), level)
            # In codes, such as the genotypes "AaBb" and "aabb", case has a meaning.
            if other != level and len({x for x in word if x.isalpha()}) > 2:
                warnings.warn(
                    f"Column {schema.names[j]!r} has both {other!r} and {level!r}, which count as "
                    "different levels. If they are one, give them one spelling.",
                    UserWarning,
                    stacklevel=stacklevel + 1,
                )
                return


def warn_if_outside(
    values: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    names: Sequence[str] | np.ndarray,
    *,
    importance: np.ndarray | None = None,
    stacklevel: int = 2,
) -> None:
    """Warn, once, of the columns in which most of a batch is unlike the training rows.

    Missing cells do not count, and a column with few values in the batch is never named.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        The whole batch, from `Schema.read`.
    low, high : ndarray of shape (n_columns,)
        The least and greatest training value of each column to check. For categories these are
        codes, so that the -1 of an unseen level is below `low`.
    names : sequence of str, of length n_columns
        The names of those columns.
    importance : ndarray of shape (n_columns,), optional
        Their shares of the variance of the effects. By default each of them matters.
    stacklevel : int
        As the caller would pass to `warnings.warn`.
    """
    if len(values) < _FEWEST_VALUES:
        return
    outside = np.count_nonzero((values < low) | (values > high), axis=0)
    suspects = np.flatnonzero(2 * outside > _FEWEST_VALUES)
    present = np.count_nonzero(~np.isnan(values[:, suspects]), axis=0)
    strange = suspects[(present >= _FEWEST_VALUES) & (2 * outside[suspects] > present)]
    if importance is not None:
        strange = worth_naming(strange, importance)
    if strange.size:
        warnings.warn(
            f"Most values in column {quote((str(names[j]) for j in strange), most=10)} lie outside "
            "the training range or are unseen levels, so the results may mislead. Check that the "
            "units and the spelling are as they were at fit.",
            UserWarning,
            stacklevel=stacklevel + 1,
        )


def worth_naming(faulty: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Keep the faulty columns that matter alone or, if none does, all if they matter together."""
    faulty = faulty[np.argsort(-importance[faulty], kind="stable")]
    alone = faulty[importance[faulty] > _IMPORTANT]
    return alone if alone.size or importance[faulty].sum() <= _IMPORTANT else faulty


def _is_reordered(first: pd.Index, second: pd.Index) -> bool:
    if len(first) != len(second) or first.equals(second):
        return False
    codes, _ = pd.factorize(np.concatenate([first.to_numpy(object), second.to_numpy(object)]))
    one, other = np.split(codes, 2)
    return not np.array_equal(one, other) and np.array_equal(np.sort(one), np.sort(other))
