"""A pair of covariates as one more categorical column, whose levels are the cells of a grid.

The table's columns are followed by one such column for each pair, and from there on a pair is a
covariate like any other. Like `Basis`, this is plain NumPy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Margin:
    """One column, cut into a few bins. After those in `lows` come the `rest`, and then the gaps."""

    column: int
    lows: np.ndarray  # each bin's least training value, or its level's code
    highs: np.ndarray
    categorical: bool = False
    graded: bool = False
    rest: bool = False  # whether the rarer levels share a bin
    gaps: bool = False  # whether "missing" has one
    bounds: np.ndarray | None = None  # the `cuts`; by default they lie midway between the bins

    def __len__(self) -> int:
        return self.lows.size + self.rest + self.gaps

    @property
    def cuts(self) -> np.ndarray:
        """The values at which the bins after the first begin."""
        if self.bounds is not None:
            return self.bounds
        below = self.highs[:-1]
        return np.maximum(below / 2 + self.lows[1:] / 2, np.nextafter(below, np.inf))

    @property
    def span(self) -> tuple[float, float]:
        """The range of the training values. An unseen level, with code -1, lies outside it."""
        return (0, np.inf) if self.categorical else (self.lows[0], self.highs[-1])

    def locate(self, values: np.ndarray) -> np.ndarray:
        """Return each value's bin: -1 for an unseen level, and for a gap if there were none."""
        bins = np.searchsorted(self.cuts, values, side="right")
        if self.categorical:
            bins[self.lows[bins] != values] = self.lows.size if self.rest else -1
        if self.categorical or self.graded:
            bins[values < 0] = -1
        bins[np.isnan(values)] = len(self) - 1 if self.gaps else -1
        return bins


@dataclass(frozen=True, eq=False)
class Pair:
    name: str
    first: Margin
    second: Margin

    @property
    def margins(self) -> tuple[Margin, Margin]:
        return self.first, self.second

    def locate(self, columns: Mapping[int, np.ndarray]) -> np.ndarray:
        """Return each row's cell, or -1, given the values of the table's columns by position."""
        row, column = (margin.locate(columns[margin.column]) for margin in self.margins)
        return np.where((row < 0) | (column < 0), -1, row * len(self.second) + column)


def name_pairs(margins: Sequence[tuple[Margin, Margin]], names: Sequence[str]) -> tuple[Pair, ...]:
    """Name each pair "a:b", in brackets if that name is taken."""
    taken, pairs = set(names), []
    for first, second in margins:
        name = f"{names[first.column]}:{names[second.column]}"
        while name in taken:
            name = f"({name})"
        taken.add(name)
        pairs.append(Pair(name, first, second))
    return tuple(pairs)
