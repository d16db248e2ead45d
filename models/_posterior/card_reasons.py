"""The covariates that count most against each case."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from concordant._text import quote

from .._outcomes.classes import Classes
from .._outcomes.family import OutcomeFamily
from .._outcomes.survival import Survival


def direction(family: OutcomeFamily, adverse: Any) -> tuple[int, str]:
    """Return 1 if a high score is adverse and -1 if a low one is, and that outcome in words."""
    if isinstance(family, Classes):
        ends = family.labels.tolist()[:: family.sign]
        words = [f"class {label}" for label in ends]
    else:
        ends = ["low", "high"]
        words = ["a late event" if isinstance(family, Survival) else "a lower outcome", family.high]
    if adverse is None:
        adverse = ends[isinstance(family, Survival)]
    if np.ndim(adverse) or adverse not in ends:
        raise ValueError(f"adverse must be one of {quote(ends)}; got {adverse!r}.")
    high = ends.index(adverse)
    return 2 * high - 1, words[high]


def largest(costs: Iterable[np.ndarray], names: Sequence[str], top: int) -> pd.DataFrame:
    """List each row's `top` positive costs, given blocks of rows with a column for each name."""
    places, sizes = [], []
    for block in costs:
        block = np.pad(block, [(0, 0), (0, max(top - len(names), 0))])
        places.append(np.argsort(-block, axis=1, kind="stable")[:, :top].copy())
        sizes.append(np.take_along_axis(block, places[-1], axis=1).clip(0))
    cost = np.vstack(sizes)
    reason = np.array([*names, np.nan], dtype=object)[np.where(cost > 0, np.vstack(places), -1)]
    table: dict[str, np.ndarray] = {}
    for k in range(top):
        table |= {f"reason_{k + 1}": reason[:, k], f"cost_{k + 1}": cost[:, k]}
    return pd.DataFrame(table)
