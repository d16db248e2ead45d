"""A pair's cells, in the user's own units."""

from typing import Any

import numpy as np
import pandas as pd

from concordant._table import Schema

from .._design.cells import Margin, Pair
from .units import own_units, read_values


def _texts(values: pd.Index) -> list[str]:
    """Write values as briefly as still tells them apart."""
    if values.dtype.kind != "f":
        return [str(value).removesuffix(" 00:00:00") for value in values]
    # From here on, no digit before the point is lost.
    fewest = max(3, len(f"{np.abs(values).max():.0f}"))
    for digits in range(min(fewest, 17), 18):
        texts = [f"{value:.{digits}g}" for value in values]
        if len(set(texts)) == values.nunique():
            break
    return texts


def _bin_labels(schema: Schema, margin: Margin) -> list[Any]:
    ends = _texts(own_units(schema, margin.column, np.r_[margin.lows, margin.highs]))
    lows, highs = ends[: margin.lows.size], ends[margin.lows.size :]
    labels = [a if a == b else f"{a} to {b}" for a, b in zip(lows, highs, strict=True)]
    return labels + ["(other levels)"] * margin.rest + [np.nan] * margin.gaps


def _names(schema: Schema, pair: Pair) -> list[str]:
    return [schema.names[margin.column] for margin in pair.margins]


def cell_index(schema: Schema, pair: Pair, cells: np.ndarray) -> pd.MultiIndex:
    """Label cells by the levels, or the ranges of training values, that they hold."""
    bins = np.divmod(cells.astype(np.intp), len(pair.second))
    labels = (np.array(_bin_labels(schema, margin), dtype=object) for margin in pair.margins)
    columns = [own[places] for own, places in zip(labels, bins, strict=True)]
    return pd.MultiIndex.from_arrays(columns, names=_names(schema, pair))


def read_cells(schema: Schema, pair: Pair, at: Any) -> tuple[np.ndarray, pd.MultiIndex]:
    """Return the cells of a user's points, and those points as an index."""
    names = _names(schema, pair)
    if isinstance(at, pd.DataFrame):
        at = at.rename(columns=str)
    if not isinstance(at, pd.DataFrame) or not set(names) <= set(at.columns):
        raise ValueError(f"For a pair, at must be a DataFrame with the columns {names}.")
    values = {
        margin.column: read_values(schema, margin.column, at[name])
        for margin, name in zip(pair.margins, names, strict=True)
    }
    index = pd.MultiIndex.from_arrays([own_units(schema, *column) for column in values.items()])
    return pair.locate(values).astype(np.float64), index
