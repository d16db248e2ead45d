"""A posterior's mean effects, each reduced to a few bins."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from concordant._table import Schema

from .._design.cells import Margin
from .card_cuts import round_cuts, segment
from .posterior import Posterior

# A pair knows its columns only by ranges. Each range's rows are spread over this many values.
_SPREAD = 8
# A pair's effect steps between those ranges, which would draw cuts away from round numbers.
_PAIR_PRICE = 3


def kind_of(schema: Schema, column: int) -> str:
    """Return "level", "date", "duration" or "number"."""
    if column in schema.levels:
        return "level"
    kind = "duration" if column in schema.durations else "number"
    return "date" if column in schema.dates else kind


@dataclass(frozen=True, eq=False)
class Axis:
    """One column's bins: by `cuts` or, if it has levels, by `groups`. "Missing" comes last."""

    column: int
    gaps: bool  # whether "missing" has a bin
    cuts: np.ndarray  # the values at which the bins after the first begin
    groups: np.ndarray | None = None  # each level's bin, or -1
    ordered: bool = True  # whether only neighbours can share a bin

    @classmethod
    def of(cls, schema: Schema, margin: Margin) -> Self:
        if not (levels := schema.levels.get(margin.column)):
            return cls(margin.column, margin.gaps, margin.cuts)
        groups = margin.locate(np.arange(len(levels), dtype=float))
        return cls(margin.column, margin.gaps, np.zeros(0), groups, not margin.categorical)

    @property
    def size(self) -> int:
        """The number of bins, without "missing"."""
        return self.cuts.size + 1 if self.groups is None else int(self.groups.max()) + 1

    def locate(self, values: np.ndarray) -> np.ndarray:
        """Return each value's bin: -1 for an unseen level, and for a gap if there were none."""
        if self.groups is None:
            bins = np.searchsorted(self.cuts, values, side="right")
        else:
            bins = np.r_[self.groups, -1][np.nan_to_num(values, nan=-1).astype(np.intp)]
        return np.where(np.isnan(values), self.size if self.gaps else -1, bins)

    def joined(self, to: np.ndarray) -> Self:
        """Put each bin k into bin to[k]."""
        if self.groups is None:
            return replace(self, cuts=self.cuts[np.diff(to) > 0])
        return replace(self, groups=np.r_[to, -1][self.groups])


class Grid(NamedTuple):
    """A covariate's effect in fine cells. The arrays have a dimension for each axis."""

    axes: tuple[Axis, ...]
    share: np.ndarray
    effect: np.ndarray
    prices: tuple[np.ndarray, ...]  # of the cut between each two cells


@dataclass(frozen=True, eq=False)
class Term:
    """A covariate's bins, and the fine cells that they hold. A pair has two axes."""

    name: str
    axes: tuple[Axis, ...]
    fine: Grid
    places: tuple[np.ndarray, ...]  # for each axis, the bin of each fine cell

    def _sum(self, values: np.ndarray) -> np.ndarray:
        sums = np.zeros([axis.size + axis.gaps for axis in self.axes])
        np.add.at(sums, np.ix_(*self.places), values)
        return sums

    @property
    def share(self) -> np.ndarray:
        """Each bin's share of the training rows."""
        return self._sum(self.fine.share)

    @property
    def effect(self) -> np.ndarray:
        """Each bin's mean effect."""
        weight = _weight(self.fine.share)
        return self._sum(weight * self.fine.effect) / self._sum(weight)

    def joined(self, dimension: int, to: np.ndarray) -> Self:
        """Put each bin k of one axis into bin to[k]."""
        axes, places = list(self.axes), list(self.places)
        axes[dimension] = axes[dimension].joined(to)
        places[dimension] = np.r_[to, to.max() + 1][places[dimension]]
        return replace(self, axes=tuple(axes), places=tuple(places))

    def along(self, dimension: int, values: np.ndarray) -> np.ndarray:
        """Give an array of the bins a row for each of one axis's, without "missing"."""
        rows = np.moveaxis(values, dimension, 0)[: self.axes[dimension].size]
        return rows.reshape(len(rows), -1)

    def look_up(self, points: np.ndarray, columns: Mapping[int, np.ndarray]) -> np.ndarray:
        """Return the points of each row's bin, or zero if it has none."""
        bins = tuple(axis.locate(columns[axis.column]) for axis in self.axes)
        return np.pad(points, (0, 1))[bins]


def _weight(share: np.ndarray) -> np.ndarray:
    """A pair's cells may have no rows. A bin of only such cells takes their plain mean."""
    return share + 1e-12


def bin_effect(posterior: Posterior, j: int, most: int) -> Term:
    """Cut each column of covariate j into at most `most` bins, and "missing"."""
    is_pair = posterior.pair_at(posterior.basis.columns[j])
    fine = _pair_grid(posterior, j) if is_pair else _grid(posterior, j)
    term = Term(posterior.names[j], fine.axes, fine, tuple(map(np.arange, fine.share.shape)))
    for k, (axis, price) in enumerate(zip(fine.axes, fine.prices, strict=True)):
        weight, effect = term.along(k, _weight(term.share)), term.along(k, term.effect)
        order = np.arange(axis.size) if axis.ordered else _by_effect(weight, effect)
        cut = segment(weight[order], effect[order], price, most)
        term = term.joined(k, np.searchsorted(cut, order.argsort()))
    return term


def _by_effect(weight: np.ndarray, effect: np.ndarray) -> np.ndarray:
    """Sort levels by their effect; those of a pair by its first principal component."""
    scaled, share = effect * np.sqrt(weight.sum(axis=0)), weight.sum(axis=1)
    direction = np.linalg.svd(np.sqrt(share)[:, None] * scaled, full_matrices=False)[2][0]
    return np.argsort(scaled @ direction * np.copysign(1, direction.sum()), kind="stable")


def _grid(posterior: Posterior, j: int) -> Grid:
    """Give each training value a cell."""
    schema, basis, column = posterior.schema, posterior.basis, int(posterior.basis.columns[j])
    knots, share, effects = posterior.curves.at_levels(j)
    gaps = bool(np.isnan(knots[-1]))
    seen = knots[: knots.size - gaps]
    if column not in schema.levels:
        cuts, price = round_cuts(seen, share[: seen.size], kind_of(schema, column))
        return Grid((Axis(column, gaps, cuts),), share, effects[:, 0], (price,))
    # Where the data refuted a declared order, each level got a term besides the dictionary's.
    refuted = basis.start[j + 1] - basis.start[j] > knots.size and not basis.direction[j]
    codes, ordered = np.arange(len(schema.levels[column])), bool(basis.graded[j] and not refuted)
    groups = np.searchsorted((seen[:-1] + seen[1:]) / 2, codes, side="right")
    if not basis.graded[j]:
        groups[seen[groups] != codes] = -1
    axis = Axis(column, gaps, np.zeros(0), groups, ordered)
    return Grid((axis,), share, effects[:, 0], (np.ones(seen.size - 1),))


def _pair_grid(posterior: Posterior, j: int) -> Grid:
    pair = posterior.pair_at(posterior.basis.columns[j])
    assert pair is not None
    _, share, effects = posterior.curves.at_levels(j)
    share, effect = (x.reshape(len(pair.first), -1) for x in (share, effects))
    axes, prices = [], []
    for k, margin in enumerate(pair.margins):
        axis = Axis.of(posterior.schema, margin)
        price = np.ones(axis.size - 1)
        if axis.groups is None:
            values = np.unique(np.linspace(margin.lows, margin.highs, _SPREAD))
            source = margin.locate(np.r_[values, [np.nan] * margin.gaps])
            part = np.expand_dims(1 / np.bincount(source)[source], 1 - k)
            share, effect = share.take(source, k) * part, effect.take(source, k)
            own = share.sum(axis=1 - k)[: values.size]
            cuts, price = round_cuts(values, own, kind_of(posterior.schema, margin.column))
            axis, price = replace(axis, cuts=cuts), 1 + _PAIR_PRICE * (price - 1)
        axes.append(axis)
        prices.append(price)
    return Grid(tuple(axes), share, effect, tuple(prices))
