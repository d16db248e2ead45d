"""A fitted dictionary: the terms of each covariate at any value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from concordant.models._compile import hot, kernel, lean
from concordant.models._dictionaries import Functions, apply_functions


def ranges(first: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Join the ranges that begin at `first` and have the given lengths."""
    ends = np.cumsum(lengths)
    return np.repeat(first - ends + lengths, lengths) + np.arange(ends[-1] if ends.size else 0)


@dataclass(frozen=True)
class Basis:
    """The terms of some covariates, each centred on the training rows.

    Between training values a term is interpolated, and beyond them it keeps its last value; only
    a user's own functions are applied afresh. An unseen category, and a gap in a column that had
    none, get zero: the training average.
    """

    columns: np.ndarray  # each covariate's position in the user's table
    categorical: np.ndarray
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
        return _means(self.level_start, self.counts, self.table, self.layout, self.start)

    def at_levels(self, j: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return covariate j's levels, their shares of the rows, and its terms, a row a level."""
        levels, terms = slice(*self.level_start[j : j + 2]), slice(*self.start[j : j + 2])
        offset, n_levels = self.layout[j]
        table = self.table[offset : offset + n_levels * (terms.stop - terms.start)]
        share = self.counts[levels] / self.counts[levels].sum()
        return self.knots[levels], share, table.reshape(-1, n_levels).T - self.centre[terms]

    def terms(self, values: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Return the terms, a row a case, given one column of `values` for each covariate."""
        terms = self._interpolated(values, self.start[-1]).T
        if self.functions is not None:
            for j in np.flatnonzero(~self.categorical).tolist():
                seen, name = ~np.isnan(values[:, j]), names[self.columns[j]]
                fresh = apply_functions(self.functions, values[seen, j], name)
                own = slice(self.start[j], self.start[j] + len(fresh))
                fresh -= apply_functions(self.functions, self._origin(j), name)
                terms[seen, own] = fresh.T - self.centre[own]
        return terms

    def total(self, values: np.ndarray) -> np.ndarray:
        """Return each case's sum of `terms`, for a basis without a user's functions."""
        return self._interpolated(values, 1)[0]

    def _interpolated(self, values: np.ndarray, n_sums: int) -> np.ndarray:
        n = len(values)
        sums, scratch = np.zeros((n_sums, n)), (np.empty(n, np.uint64), np.empty(n), np.empty(n))
        tables = self.level_start, self.knots, self.table, self.layout, self.start, self.centre
        # A fresh copy has one type, so one compiled version serves every layout of the input.
        columns = np.array(values.T, order="C")
        _interpolate(columns, self.categorical, *tables, scratch, sums)
        return sums

    def _origin(self, j: int) -> np.ndarray:
        """The middle level, from which `table` measures covariate j's terms."""
        knots = self.knots[self.level_start[j] : self.level_start[j + 1]]
        return knots[[(~np.isnan(knots)).sum() // 2]]

    def combine(self, theta: np.ndarray) -> "Basis":
        """Return the basis whose one term for each covariate is its effect under `theta`."""
        curves = _combine(self.level_start, self.table, self.layout, self.start, theta)
        layout = np.column_stack([self.level_start[:-1], self.layout[:, 1]])
        return replace(self, table=curves, layout=layout, start=np.arange(len(self) + 1))


@kernel
def _means(
    level_start: np.ndarray,
    counts: np.ndarray,
    table: np.ndarray,
    layout: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    means = np.zeros(start[-1])
    for j, (offset, n_levels) in enumerate(layout):
        own = counts[level_start[j] : level_start[j + 1]]
        for t in range(start[j + 1] - start[j]):
            total = 0.0
            for level in range(n_levels):
                total += own[level] * np.float64(table[offset + t * n_levels + level])
            means[start[j] + t] = total / own.sum()
    return means


@kernel
def _combine(
    level_start: np.ndarray,
    table: np.ndarray,
    layout: np.ndarray,
    start: np.ndarray,
    theta: np.ndarray,
) -> np.ndarray:
    curves = np.zeros(level_start[-1])
    for j, (offset, n_levels) in enumerate(layout):
        for t in range(start[j + 1] - start[j]):
            for level in range(n_levels):
                term = table[offset + t * n_levels + level]
                curves[level_start[j] + level] += theta[start[j] + t] * term
    return curves


@hot
def _bisect(knots: np.ndarray, count: np.uint64, values: np.ndarray, level: np.ndarray) -> None:
    """Find the last of the first `count` knots that is not above each value, or else the first."""
    if values.size == 1:
        # A plain count reads memory in order, which for one row is quicker than any search.
        below = 0
        for knot in range(np.uint64(1), count):
            below += knots[knot] <= values[0]
        level[0] = below
        return
    # All rows bisect in step, which leaves the processor no branch to mispredict.
    level[:] = 0
    while count > 1:
        half = count >> np.uint64(1)
        for i in range(values.size):
            level[i] += half * np.uint64(knots[level[i] + half] <= values[i])
        count -= half


@lean
def _interpolate(
    values: np.ndarray,
    categorical: np.ndarray,
    level_start: np.ndarray,
    knots: np.ndarray,
    table: np.ndarray,
    layout: np.ndarray,
    start: np.ndarray,
    centre: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    sums: np.ndarray,
) -> None:
    """Add each term to its row of `sums`, or all to its only row; `values` is transposed too."""
    n, one, (level, share, known) = values.shape[1], np.uint64(1), scratch
    for j in range(len(layout)):
        offset, n_levels = layout[j, 0], layout[j, 1]
        own, column = knots[level_start[j] : level_start[j + 1]], values[j]
        seen = np.uint64(n_levels - np.isnan(own[-1]))
        _bisect(own, seen, column, level)
        for i in range(n):
            x, below, share[i] = column[i], own[level[i]], 0.0
            if np.isnan(x):
                known[i], level[i] = seen < n_levels, n_levels - 1
            elif categorical[j]:
                known[i] = x == below
            else:
                known[i] = 1.0
                if level[i] + one < seen:
                    share[i] = max(x - below, 0.0) / (own[level[i] + one] - below)
        for t in range(start[j], start[j + 1]):
            term, total = table[offset + (t - start[j]) * n_levels :], sums[min(t, len(sums) - 1)]
            for i in range(n):
                low, high = np.float64(term[level[i]]), term[level[i] + np.uint64(share[i] > 0)]
                total[i] += known[i] * (low + share[i] * (high - low) - centre[t])
