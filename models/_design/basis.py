"""A fitted dictionary: the terms of each covariate at any value.

This is plain NumPy, so that a saved ranker scores without compiling anything.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from .._support.arrays import ranges
from .dictionaries import Functions, apply_functions

_CELLS_AT_ONCE = 2**18
# The cells that are interpolated at one time, so that they and their knots stay in the cache.
_TILE_CELLS = 2**15


@dataclass(frozen=True)
class Basis:
    """The terms of some covariates, each centred on the training rows.

    Between training values a term is interpolated, and beyond them it keeps its last value; only
    a user's own functions are applied afresh. An unseen category, and a gap in a column that had
    none, get zero: the training average.
    """

    columns: np.ndarray  # each covariate's position in the user's table
    categorical: np.ndarray  # whether it has levels in no order
    graded: np.ndarray  # whether its values are positions among levels in a declared order
    direction: np.ndarray  # 1 if its effect can only rise, -1 if it can only fall, else 0
    level_start: np.ndarray  # covariate j owns levels level_start[j]:level_start[j + 1]
    knots: np.ndarray  # each level's value; NaN, last, for "missing"
    counts: np.ndarray  # each level's number of training rows
    table: np.ndarray  # as in `Design`, like the next two
    layout: np.ndarray
    start: np.ndarray
    functions: Functions | None = None

    def __len__(self) -> int:
        return self.columns.size

    def select(self, covariates: np.ndarray) -> "Basis":
        """Keep these covariates, in this order."""
        offsets, n_levels = self.layout[covariates].T
        widths = self.start[covariates + 1] - self.start[covariates]
        levels = ranges(self.level_start[covariates], n_levels)
        shared, first, source = np.unique(offsets, return_index=True, return_inverse=True)
        sizes = (widths * n_levels)[first]
        return Basis(
            self.columns[covariates],
            self.categorical[covariates],
            self.graded[covariates],
            self.direction[covariates],
            np.r_[0, np.cumsum(n_levels)],
            self.knots[levels],
            self.counts[levels],
            self.table[ranges(shared, sizes)],
            np.column_stack([(np.cumsum(sizes) - sizes)[source], n_levels]),
            np.r_[0, np.cumsum(widths)],
            self.functions,
        )

    @cached_property
    def centre(self) -> np.ndarray:
        """The training mean of each term's row in `table`."""
        means = np.empty(self.start[-1])
        for terms, levels, tables in self._stacks():
            counts = self.counts[levels].astype(np.float64)
            means[terms] = (tables * counts[:, None]).sum(axis=2) / counts.sum(axis=1)[:, None]
        return means

    def _stacks(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield covariates whose tables have one shape: their terms, levels and tables."""
        shapes = pd.DataFrame({"width": np.diff(self.start), "levels": self.layout[:, 1]})
        for (width, n_levels), alike in shapes.groupby(["width", "levels"]).indices.items():
            windows = sliding_window_view(self.table, width * n_levels)
            for part in np.array_split(alike, 1 + alike.size * width * n_levels // _CELLS_AT_ONCE):
                yield (
                    self.start[part, None] + np.arange(width),
                    self.level_start[part, None] + np.arange(n_levels),
                    windows[self.layout[part, 0]].reshape(part.size, width, n_levels),
                )

    def at_levels(self, j: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return covariate j's levels, their shares of the rows, and its terms, a row a level."""
        levels, terms = slice(*self.level_start[j : j + 2]), slice(*self.start[j : j + 2])
        offset, n_levels = self.layout[j]
        table = self.table[offset : offset + n_levels * (terms.stop - terms.start)]
        share = self.counts[levels] / self.counts[levels].sum()
        return self.knots[levels], share, table.reshape(-1, n_levels).T - self.centre[terms]

    def terms(self, values: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Return the terms, a row a case, given one column of `values` for each covariate."""
        terms = np.empty((len(values), self.start[-1]))
        step = max(_TILE_CELLS // max(len(values), 1), 64)
        for first in range(0, len(self), step):
            part = slice(first, min(first + step, len(self)))
            own = slice(self.start[part.start], self.start[part.stop])
            level, share, known = self._locate(values[:, part], part)
            if ((widths := np.diff(self.start[first : part.stop + 1])) != 1).any():
                owner = np.repeat(np.arange(widths.size), widths)
                level, share, known = (x.take(owner, axis=1) for x in (level, share, known))
            level += self._table_start[own]
            low = self.table.take(level).astype(np.float64, copy=False)
            share *= self.table[1:].take(level, mode="clip") - low
            share += low
            share -= self.centre[own]
            np.multiply(share, known, out=terms[:, own])
        if self.functions is not None:
            for j in self.computed.tolist():
                seen, name = ~np.isnan(values[:, j]), names[self.columns[j]]
                fresh = apply_functions(self.functions, values[seen, j], name)
                own = slice(self.start[j], self.start[j] + len(fresh))
                fresh -= apply_functions(self.functions, self._origin(j), name)
                terms[seen, own] = fresh.T - self.centre[own]
        return terms

    @property
    def computed(self) -> np.ndarray:
        """The covariates to which a user's functions apply."""
        return np.flatnonzero(~(self.categorical | self.graded) & (self.direction == 0))

    @property
    def folded(self) -> np.ndarray:
        """As in `Design`: all of a monotone covariate's terms but the one for "missing"."""
        gaps = np.isnan(self.knots[self.level_start[1:] - 1])
        return (np.diff(self.start) - gaps) * (self.direction != 0)

    @cached_property
    def _table_start(self) -> np.ndarray:
        """Where each term's row begins in `table`."""
        widths = np.diff(self.start)
        offset, n_levels = np.repeat(self.layout, widths, axis=0).T
        return offset + n_levels * ranges(np.zeros_like(widths), widths)

    @property
    def degrees(self) -> np.ndarray:
        """Each term's place in its dictionary, from 1; an indicator counts as the first."""
        widths = np.diff(self.start)
        degrees = ranges(np.ones_like(widths), widths)
        degrees[np.repeat(self.categorical, widths)] = 1
        degrees[self.start[1:][np.isnan(self.knots[self.level_start[1:] - 1])] - 1] = 1
        return degrees

    @cached_property
    def extremes(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions in `knots` of each covariate's lowest and highest value."""
        last = self.level_start[1:] - 1
        return self.level_start[:-1], last - np.isnan(self.knots[last])

    @cached_property
    def _spacing(self) -> np.ndarray:
        """The distance from each knot to the next of its covariate, or else infinity."""
        spacing = np.diff(self.knots, append=np.inf)
        spacing[self.extremes[1]] = np.inf
        return spacing

    def _locate(self, values: np.ndarray, part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each value's level, its share of the way to the next, and whether it is known.

        `values` has a column for each of the covariates in `part`.
        """
        values, (first, last) = np.ascontiguousarray(values), (x[part] for x in self.extremes)
        # Every cell bisects in step, for the last knot that is not above it.
        place, count = np.tile(first, (len(values), 1)), last - first + 1
        while (half := count >> 1).any():
            place += half * (self.knots.take(place + half, mode="clip") <= values)
            count -= half
        below, gap = self.knots.take(place), np.isnan(values)
        with np.errstate(over="ignore", invalid="ignore"):
            share = np.fmax((values - below) / self._spacing.take(place), 0)
        place -= first
        known = np.ones((1, first.size), dtype=bool)
        if self.categorical[part].any():
            known = ~self.categorical[part] | (values == below)
        if self.graded[part].any():
            known = known & ~(self.graded[part] & (values < 0))
        if gap.any():
            n_levels = self.layout[part, 1]
            known = np.where(gap, n_levels > last - first + 1, known)
            place = np.where(gap, n_levels - 1, place)
        return place, share, known

    def _origin(self, j: int) -> np.ndarray:
        """The middle level, from which `table` measures covariate j's terms."""
        knots = self.knots[self.level_start[j] : self.level_start[j + 1]]
        return knots[[(~np.isnan(knots)).sum() // 2]]

    def combine(self, theta: np.ndarray) -> "Basis":
        """Return the basis whose one term for each covariate is its effect under `theta`."""
        curves = np.empty(self.knots.size)
        for terms, levels, tables in self._stacks():
            curves[levels] = np.einsum("jt,jtl->jl", theta[terms], tables)
        layout = np.column_stack([self.level_start[:-1], self.layout[:, 1]])
        return replace(self, table=curves, layout=layout, start=np.arange(len(self) + 1))
