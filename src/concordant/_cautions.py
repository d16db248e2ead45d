"""Warn of input that is valid, but probably a mistake."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from concordant._text import quote

# A row from the training population is outside the range of n rows with probability 2 / (n + 1).
# In a batch of this size, even at n = 30, a majority is outside with probability under 1e-4.
_FEWEST_VALUES = 20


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


def warn_if_outside(
    values: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    names: Sequence[str] | np.ndarray,
    *,
    columns: np.ndarray | None = None,
    stacklevel: int = 2,
) -> None:
    """Warn, once, of the columns in which most of a batch is unlike the training rows.

    Missing cells do not count, and a column with few values in the batch is never named.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        The whole batch, from `Schema.read`.
    low, high : ndarray of shape (n_checked,)
        The least and greatest training value of each column to check. For categories these are
        codes, so that the -1 of an unseen level is below `low`.
    names : sequence of str, of length n_checked
        The names of those columns.
    columns : ndarray of int, shape (n_checked,), optional
        Their positions in `values`. By default all its columns are checked.
    stacklevel : int
        As the caller would pass to `warnings.warn`.
    """
    if len(values) < _FEWEST_VALUES:
        return
    checked = values if columns is None else values[:, columns]
    outside = np.count_nonzero((checked < low) | (checked > high), axis=0)
    suspects = np.flatnonzero(2 * outside > _FEWEST_VALUES)
    present = np.count_nonzero(~np.isnan(checked[:, suspects]), axis=0)
    strange = suspects[(present >= _FEWEST_VALUES) & (2 * outside[suspects] > present)]
    if strange.size:
        warnings.warn(
            f"Most values in column {quote((str(names[j]) for j in strange), most=10)} lie outside "
            "the training range or are unseen levels, so the results may mislead. Check that the "
            "units and the spelling are as they were at fit.",
            UserWarning,
            stacklevel=stacklevel + 1,
        )


def _is_reordered(first: pd.Index, second: pd.Index) -> bool:
    if len(first) != len(second) or first.equals(second):
        return False
    codes, _ = pd.factorize(np.concatenate([first.to_numpy(object), second.to_numpy(object)]))
    one, other = np.split(codes, 2)
    return not np.array_equal(one, other) and np.array_equal(np.sort(one), np.sort(other))
