"""Reach the shape, names, rows and columns of a table, whichever library holds it."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

type Table = np.ndarray | pd.DataFrame | nw.DataFrame[Any]
type Positions = Sequence[int] | np.ndarray

# Up to this many cells, converting a frame whole costs less than asking for its columns.
_FEW_CELLS = 500
_PLAIN_NUMBERS = {float, int, bool, type(None), np.float64, np.float32, np.int64}


def as_array(values: Any) -> np.ndarray:
    """Convert to an array, keeping masks as missing and numbers beside text as numbers."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), np.asarray(values))
    array = np.asarray(values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.array(values, dtype=object)
    return array


def as_table(X: Any) -> Table:
    """Return `X` as an array, a pandas frame or a narwhals frame, refusing what is no table."""
    table: Table
    if isinstance(X, pd.DataFrame | nw.DataFrame):
        table = X
    elif sparse.issparse(X):
        raise TypeError(
            "Sparse data was passed for X, but dense data is required. Use X.toarray()."
        )
    elif nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame. Use X.collect().")
    elif nw.dependencies.is_into_dataframe(X):
        table = nw.from_native(X, eager_only=True)
    else:
        table = as_array(X)
        if table.ndim == 0:
            raise TypeError(f"X must be a DataFrame or a 2D array; got {type(X).__name__}.")
        if table.dtype.names:
            table = pd.DataFrame(table)
    _check_shape(table.shape)
    return table


def _check_shape(shape: tuple[int, ...]) -> None:
    if shape[0] == 0:
        raise ValueError(f"X has no rows: 0 sample(s) (shape={shape}).")
    if len(shape) != 2:
        raise ValueError(
            f"Expected 2D array, got {len(shape)}D array instead (shape={shape}). Reshape your "
            "data to a row per case and a column per covariate: X.reshape(-1, 1) for one column, "
            "X.reshape(1, -1) or X.iloc[[i]] for one row."
        )
    if shape[1] == 0:
        raise ValueError(
            f"X has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def table_shape(X: Any) -> tuple[int, int]:
    """Return the numbers of rows and columns of `X` without converting its values."""
    if isinstance(X, list | tuple) and X and isinstance(X[0], list | tuple | np.ndarray):
        shape = (len(X), len(X[0]))
    elif isinstance(X, np.ndarray) and X.ndim == 2:
        shape = X.shape
    else:
        shape = as_table(X).shape
    _check_shape(shape)
    return shape[0], shape[1]


def take_rows(X: Any, rows: Any) -> Any:
    """Select rows by positions, boolean mask or slice. A frame stays a frame of its library."""
    table = as_table(X)
    if isinstance(table, pd.DataFrame):
        return table.iloc[rows if isinstance(rows, slice) else np.asarray(rows)]
    if isinstance(table, nw.DataFrame):
        return table[np.arange(len(table))[rows]].to_native()
    return table[rows]


def row_index(X: Any) -> pd.Index:
    """Return the labels for results on the rows of `X`: its pandas index, or 0, 1, 2, ..."""
    return X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(table_shape(X)[0])


def column_labels(table: Table) -> list[Any] | None:
    """Return a frame's column labels as they are, or None for an array."""
    if isinstance(table, np.ndarray):
        return None
    if isinstance(table, pd.DataFrame):
        return np.asarray(table.columns).tolist()
    return table.columns


def take_columns(table: Table, positions: np.ndarray) -> Table:
    """Select columns by position."""
    if isinstance(table, pd.DataFrame):
        return table.take(positions, axis=1)
    return table[:, positions]


def unframe_if_small(table: Table) -> Table:
    """Turn a small frame into an object array, which forgets its dtypes but is quick to index."""
    if isinstance(table, np.ndarray) or table.shape[0] * table.shape[1] > _FEW_CELLS:
        return table
    if isinstance(table, pd.DataFrame):
        return table.to_numpy(dtype=object)
    return np.array([np.fromiter(row, dtype=object) for row in table.rows()])


def numeric_block(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Convert at one stroke the columns that plainly hold numbers; return positions and values."""
    n_rows, n_columns = table.shape
    if isinstance(table, pd.DataFrame):
        dtypes = table.dtypes.tolist()
        # One dtype throughout is the usual wide table; this test is quicker than select_dtypes.
        if dtypes[0].kind in "biuf" and dtypes == dtypes[:1] * n_columns:
            return np.arange(n_columns), table.to_numpy(dtype=np.float64)
        numbered = table.set_axis(pd.RangeIndex(n_columns), axis=1)
        block = numbered.select_dtypes([np.number, bool], [np.timedelta64, np.complexfloating])
        return block.columns.to_numpy(), block.to_numpy(dtype=np.float64)
    if isinstance(table, nw.DataFrame):
        kinds = table.schema.dtypes()
        positions = np.flatnonzero([kind.is_float() or kind.is_integer() for kind in kinds])
        if len(positions):
            block = table if len(positions) == n_columns else table[:, positions]
            return positions, np.asarray(block.to_numpy(), dtype=np.float64)
    elif holds_numbers(table):
        return np.arange(n_columns), np.asarray(table, dtype=np.float64)
    return np.arange(0), np.empty((n_rows, 0))


def holds_numbers(values: np.ndarray) -> bool:
    """Tell whether a cast to float reads every cell correctly."""
    if values.dtype == object:
        return _PLAIN_NUMBERS.issuperset(map(type, values.flat))
    return values.dtype.kind in "biuf"


def column_values(table: Table, position: int) -> tuple[np.ndarray, bool]:
    """Return one column, and whether its dtype declares it categorical."""
    if isinstance(table, np.ndarray):
        return table[:, position], False
    if isinstance(table, nw.DataFrame):
        column = table[:, position]
        return column.to_numpy(), column.dtype in (nw.Categorical, nw.Enum)
    series = table.iloc[:, position]
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_convert(None)
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy(), False
    return series.astype(object).to_numpy(), isinstance(series.dtype, pd.CategoricalDtype)
