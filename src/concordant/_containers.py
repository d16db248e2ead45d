"""Reach the shape, names, rows and columns of a table, whichever library holds it."""

from collections.abc import Iterator, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

type Table = np.ndarray | pd.DataFrame | nw.DataFrame[Any]
type Positions = Sequence[int] | np.ndarray

# Up to these sizes, making an object of every cell costs less than asking for each column.
_FEW_PANDAS_CELLS, _FEW_POLARS_ROWS = 500, 10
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


def narrow(
    table: Table, positions: np.ndarray, names: Sequence[str] | None
) -> tuple[Table, np.ndarray]:
    """Return a table in which some columns are quick to reach, and their positions in it.

    A small frame becomes an object array, which forgets its dtypes. `names` are those of all the
    columns, if known: polars selects fastest by name, but is slow to list them.
    """
    renumbered = np.arange(len(positions))
    if isinstance(table, nw.DataFrame):
        frame = _take_columns(table, positions, names)
        if len(frame) <= _FEW_POLARS_ROWS:
            return np.array([np.fromiter(row, dtype=object) for row in frame.rows()]), renumbered
        return frame, renumbered
    if isinstance(table, pd.DataFrame):
        if len(table) * table.shape[1] <= _FEW_PANDAS_CELLS:
            return table.to_numpy(dtype=object), positions
        if len(table) * len(positions) <= _FEW_PANDAS_CELLS:
            return _take_columns(table, positions).to_numpy(dtype=object), renumbered
    return table, positions


def numeric_block(table: Table, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tell which of some columns plainly hold numbers, and convert those at one stroke."""
    if isinstance(table, pd.DataFrame):
        dtypes = table.dtypes.to_numpy()[positions].tolist()
        numeric = np.array([dtype.kind in "biuf" for dtype in dtypes], dtype=bool)
        if numeric.any():
            return numeric, _take_columns(table, positions[numeric]).to_numpy(dtype=np.float64)
    elif isinstance(table, nw.DataFrame):
        dtypes = table.schema.dtypes()
        numeric = np.array([dtype.is_float() or dtype.is_integer() for dtype in dtypes])[positions]
        if numeric.any():
            block = _take_columns(table, positions[numeric]).to_numpy()
            return numeric, np.asarray(block, dtype=np.float64)
    elif len(positions) and holds_numbers(block := _take_columns(table, positions)):
        return np.ones(len(positions), dtype=bool), np.asarray(block, dtype=np.float64)
    return np.zeros(len(positions), dtype=bool), np.empty((len(table), 0))


def holds_numbers(values: np.ndarray) -> bool:
    """Tell whether a cast to float reads every cell correctly."""
    if values.dtype == object:
        return _PLAIN_NUMBERS.issuperset(map(type, values.flat))
    return values.dtype.kind in "biuf"


def column_values(table: Table, positions: np.ndarray) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield some columns, each with whether its dtype declares it categorical."""
    if isinstance(table, np.ndarray):
        return ((table[:, j], False) for j in positions.tolist())
    if isinstance(table, pd.DataFrame):
        return (_series_values(table.iloc[:, j]) for j in positions.tolist())
    columns = _take_columns(table, positions).iter_columns()
    return ((column.to_numpy(), column.dtype in (nw.Categorical, nw.Enum)) for column in columns)


def _series_values(series: pd.Series) -> tuple[np.ndarray, bool]:
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        series = series.dt.tz_convert(None)
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy(), False
    return series.astype(object).to_numpy(), isinstance(series.dtype, pd.CategoricalDtype)


def _take_columns(table: Any, positions: np.ndarray, names: Sequence[str] | None = None) -> Any:
    if len(positions) == table.shape[1] and (positions == np.arange(len(positions))).all():
        return table
    if isinstance(table, pd.DataFrame):
        return table.take(positions, axis=1)
    if isinstance(table, nw.DataFrame):
        names = names or table.columns
        return table[:, [names[j] for j in positions.tolist()]]
    return table[:, positions]


def consolidated(X: Any) -> Any:
    """Copy a pandas frame, which merges its columns of one dtype into one block.

    `read_csv` gives a block a column, and each selection of rows would pay for every block.
    """
    return X.copy() if isinstance(X, pd.DataFrame) else X
