"""What a user says about the score's shape, checked against the table."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from concordant._table import Schema
from concordant._text import quote

from .._priors.law import find_columns
from .._support.checks import is_auto

type Monotone = Mapping[Any, int] | pd.Series | None
type Interactions = Sequence[tuple[Any, Any]] | Literal["auto"] | None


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


def check_interactions(interactions: Any) -> None:
    if interactions is None or is_auto(interactions):
        return
    if not isinstance(interactions, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in interactions
    ):
        raise ValueError(
            "interactions must be None, 'auto' or a list of pairs of columns, as in "
            f"[('age', 'dose')]; got {interactions!r}."
        )


def read_pairs(
    interactions: Interactions, schema: Schema, direction: np.ndarray
) -> list[tuple[int, int]]:
    """Return the positions of the pairs that are named; a repeated one counts once."""
    if interactions is None or isinstance(interactions, str):
        return []
    keys = [key for pair in interactions for key in pair]
    pairs: dict[frozenset[int], tuple[int, int]] = {}
    found = find_columns("interactions", keys, schema.names, schema.named)
    if bad := [schema.names[j] for j in np.unique(found) if direction[j]]:
        raise ValueError(
            f"A pair could undo a monotone effect, and both are asked of {quote(bad)}. Drop the "
            "constraint, or the pair."
        )
    for a, b in found.reshape(-1, 2).tolist():
        if a == b:
            raise ValueError(
                f"interactions pairs {schema.names[a]!r} with itself. Its own effect can bend."
            )
        pairs.setdefault(frozenset((a, b)), (a, b))
    return list(pairs.values())
