"""Get the shape, names, rows and columns of a table, whichever library holds it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Declared:
    """A categorical dtype. `order` holds all its levels, if it declares them ordered."""

    order: np.ndarray | None = None


def as_array(values: Any) -> np.ndarray:
    """Convert to an array, keeping masks as missing and numbers beside text as numbers."""
    if _is_arrow(values, "Array", "ChunkedArray"):
        return _arrow_values(values)
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), np.asarray(values))
    array = np.asarray(values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.array(values, dtype=object)
    return array


def as_row(case: Any) -> Any:
    """Make a table of one row from a dict, a Series or a vector. A table stays as it is."""
    if isinstance(case, Mapping):
        case = pd.Series(case, dtype=object)
    if isinstance(case, pd.Series):
        return case.to_frame().T
    return as_array(case)[None] if np.ndim(case) == 1 else case


def named_columns(y: Any) -> list[tuple[Any, Any]]:
    """Return the labels and columns of a frame or a structured array. Anything else has none."""
    if isinstance(y, np.ndarray):
        return [(field, y[field]) for field in y.dtype.names or ()] if y.ndim == 1 else []
    if isinstance(y, pd.DataFrame):
        return list(y.items())
    if not nw.dependencies.is_into_dataframe(y):
        return []
    return [(x.name, x.to_native()) for x in nw.from_native(y, eager_only=True).iter_columns()]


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
    elif _is_arrow(X, "RecordBatch"):
        table = nw.from_native(nw.dependencies.get_pyarrow().table(X), eager_only=True)
    elif nw.dependencies.is_into_dataframe(X):
        table = nw.from_native(X, eager_only=True)
    else:
        table = as_array(X)
        if table.ndim == 0:
            raise TypeError(f"X must be a DataFrame or a 2D array; got {type(X).__name__}.")
        if table.dtype.names:
            table = pd.DataFrame(table)
    check_shape(table.shape)
    return table


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse a shape that is not that of a table with some rows and some columns."""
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
    """Tell which of some columns plainly hold numbers, and convert those together."""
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


def text_in(cells: np.ndarray) -> list[str | bytes]:
    """Return the distinct cells that are text."""
    if cells.dtype.kind not in "OSUT":
        return []
    return list(dict.fromkeys(cell for cell in cells.tolist() if isinstance(cell, str | bytes)))


def column_values(table: Table, positions: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the cells of some columns."""
    return map(_cells, _columns(table, positions))


def declared_columns(
    table: Table, positions: np.ndarray
) -> Iterator[tuple[np.ndarray, Declared | None]]:
    """Yield the cells of some columns, each with its `declaration`."""
    return ((_cells(column), declaration(column)) for column in _columns(table, positions))


def declaration(column: Any) -> Declared | None:
    """Return what a vector's dtype says of its categories, or None if it is not categorical."""
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, pd.CategoricalDtype):
        return Declared(dtype.categories.to_numpy(dtype=object) if dtype.ordered else None)
    if isinstance(dtype, pd.ArrowDtype) or _is_arrow(column, "Array"):
        arrow = nw.dependencies.get_pyarrow()
        column = arrow.chunked_array(arrow.array(column))
    series = nw.from_native(column, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series) or series.dtype not in (nw.Categorical, nw.Enum):
        return None
    if isinstance(series.dtype, nw.Enum):
        return Declared(np.array(series.dtype.categories, dtype=object))
    native = series.to_native()
    if _is_arrow(native, "ChunkedArray") and native.type.ordered:
        return Declared(_arrow_values(native.combine_chunks().dictionary))
    return Declared()


def _columns(table: Table, positions: np.ndarray) -> Iterator[Any]:
    if isinstance(table, np.ndarray):
        return (table[:, j] for j in positions.tolist())
    if isinstance(table, pd.DataFrame):
        return (table.iloc[:, j] for j in positions.tolist())
    return _take_columns(table, positions).iter_columns()


def _cells(column: Any) -> np.ndarray:
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column, nw.Series):
        is_arrow = column.implementation.is_pyarrow()
        return _arrow_values(column.to_native()) if is_arrow else column.to_numpy()
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    if isinstance(column.dtype, pd.CategoricalDtype):
        # A missing cell has code -1. Left to pandas, it would turn whole levels into floats.
        levels = column.dtype.categories.to_numpy(dtype=object)
        return np.append(levels, np.array(None))[column.array.codes]
    if isinstance(column.dtype, pd.ArrowDtype):
        return _arrow_values(nw.dependencies.get_pyarrow().array(column))
    return column.astype(object).to_numpy()


def _is_arrow(value: Any, *classes: str) -> bool:
    arrow = nw.dependencies.get_pyarrow()  # None unless the user has imported it.
    return arrow is not None and isinstance(value, tuple(getattr(arrow, name) for name in classes))


def _arrow_values(array: Any) -> np.ndarray:
    # Arrow's own conversion of a dictionary can put a level in the place of a null.
    if nw.dependencies.get_pyarrow().types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    return array.to_numpy(zero_copy_only=False)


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
