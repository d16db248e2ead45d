"""What a user says about the score's shape, checked against the table."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from concordant._table import Schema
from concordant._text import quote

from .._priors import find_columns

type Monotone = Mapping[Any, int] | pd.Series | None


def check_monotone(monotone: Any) -> None:
    if monotone is None:
        return
    if not isinstance(monotone, Mapping | pd.Series):
        raise ValueError(
            f"monotone must map columns to 1 or -1, as in {{'age': 1}}; got {monotone!r}."
        )
    for name, sign in monotone.items():
        if isinstance(sign, bool) or not isinstance(sign, Real) or sign not in (1, -1, 0):
            raise ValueError(
                f"monotone must be 1 (rising), -1 (falling) or 0 (free); got {sign!r} for {name!r}."
            )


def read_directions(monotone: Monotone, schema: Schema) -> np.ndarray:
    """Return 1, -1 or 0 for each column of the table."""
    given = {} if monotone is None else dict(monotone)
    direction = np.zeros(len(schema.names), dtype=np.int8)
    direction[find_columns("monotone", given, schema.names, schema.named)] = list(given.values())
    if bad := [schema.names[j] for j in schema.levels.keys() - schema.ordered if direction[j]]:
        raise ValueError(
            f"monotone needs an order, and the levels of {quote(sorted(bad))} have none. Declare "
            "one, with pandas.Categorical(..., categories=[...], ordered=True) or a polars Enum."
        )
    return direction
