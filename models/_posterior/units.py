"""Between a column's numbers and the levels, dates or durations that the user knows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from concordant._table import Schema

from .posterior import part_of

_MICROSECONDS_A_DAY = 86_400_000_000


def own_units(schema: Schema, column: int, values: np.ndarray) -> pd.Index:
    """Turn a column's numbers back into the levels, dates or durations that they stand for."""
    name = schema.names[column]
    if column in schema.levels:
        labels = np.array([*schema.levels[column], np.nan, "(unseen)"], dtype=object)
        return pd.Index(labels[np.nan_to_num(values, nan=-2).astype(np.intp)], name=name)
    if column in schema.dates | schema.durations:
        kind = "M8[us]" if column in schema.dates else "m8[us]"
        return pd.Index(np.round(values * _MICROSECONDS_A_DAY).astype(kind), name=name)
    return pd.Index(values, name=name)


def read_values(schema: Schema, column: int, at: Any) -> np.ndarray:
    """Read values of one column by the rules that its table would be read by."""
    alone = replace(part_of(schema, [column]), named=True, numbered=False)
    return alone.read(pd.DataFrame({alone.names[0]: at if np.ndim(at) else [at]}))[:, 0]
