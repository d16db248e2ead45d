"""The terms of a pair: products of a few functions of each covariate, less all that is additive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from .basis import Basis
from .build import INDICATOR, LARGEST_TERM, design_of
from .cells import Margin, Pair, name_pairs
from .extend import extend
from .score import Design

# Steps this fine keep all but half a percent of a straight line's variance.
_BINS = 16
# The weights of a covariate's first polynomials, and of its "missing". A product has the product
# of two weights, and is left out below the least.
_POLYNOMIALS, _GAP, _LEAST_WEIGHT = np.array([1.0, 0.5, 0.3]), 0.5, 0.25
# The scale of a pair's terms relative to a main effect's: interactions tend to be the smaller.
_HEIGHT = 0.5
# Terms are rounded to this many binary places.
_BITS = 22
# A cut lies below the middle of two values by this share, which shows in its 13th digit or so.
_CLEARANCE = 1e-13


class Side(NamedTuple):
    """One covariate's part in any pair. The matrices have a row a bin, and are centred."""

    margin: Margin
    bins: np.ndarray  # of the training rows
    factors: np.ndarray
    weights: np.ndarray  # of the factors


def _as_in_a_spreadsheet(values: np.ndarray) -> np.ndarray:
    return np.array([float(f"{value:.15g}") for value in values])


def _bounds(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """Return cuts between these values that a spreadsheet keeps; NaN where there is no room.

    The middle is often a round number, to which a case just under it would be rounded. So a cut
    lies a little lower, by far more than that rounding.
    """
    middle = below / 2 + above / 2
    cuts = _as_in_a_spreadsheet(middle - _CLEARANCE * np.abs(middle))
    return np.where(np.maximum(below, _as_in_a_spreadsheet(below)) < cuts, cuts, np.nan)


def _cut(basis: Basis, j: int, unordered: bool) -> Margin:
    levels = slice(*basis.level_start[j : j + 2])
    knots, counts = basis.knots[levels], basis.counts[levels]
    seen, column = ~np.isnan(knots), int(basis.columns[j])
    knots, counts, gaps = knots[seen], counts[seen], not seen.all()
    if basis.categorical[j] or unordered:
        rest = knots.size > _BINS
        own = np.sort(knots[np.argsort(-counts, kind="stable")[: _BINS - rest]])
        return Margin(column, own, own, categorical=True, rest=rest, gaps=gaps)
    bins = (2 * np.cumsum(counts, dtype=np.int64) - counts) * _BINS // (2 * counts.sum())
    first = np.flatnonzero(np.diff(bins, prepend=-1) | (knots.size <= _BINS))
    bounds = _bounds(knots[first[1:] - 1], knots[first[1:]])
    first, bounds = first[np.r_[True, ~np.isnan(bounds)]], bounds[~np.isnan(bounds)]
    highs, graded = knots[np.r_[first[1:], knots.size] - 1], bool(basis.graded[j])
    return Margin(column, knots[first], highs, graded=graded, gaps=gaps, bounds=bounds)


def _factors(margin: Margin, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    indicators = INDICATOR * (np.eye(share.size) - share)
    if margin.categorical and share.size > 2:
        return indicators, np.ones(share.size)
    seen = share.size if margin.categorical else margin.lows.size
    own, degree = share[:seen] / share[:seen].sum(), min(seen - 1, _POLYNOMIALS.size)
    root = np.sqrt(own)[:, None]
    smooth = np.linalg.qr(root * legvander(2 * np.cumsum(own) - own - 1, degree))[0][:, 1:] / root
    smooth *= np.minimum(1, LARGEST_TERM / np.abs(smooth).max(axis=0))
    if seen == share.size:
        return smooth, _POLYNOMIALS[:degree]
    factors = np.column_stack([np.pad(smooth, [(0, 1), (0, 0)]), indicators[:, -1]])
    return factors, np.r_[_POLYNOMIALS[:degree], _GAP if degree else 1.0]


def _side(design: Design, basis: Basis, j: int, unordered: bool) -> Side:
    margin, (knots, by_level, _) = _cut(basis, j, unordered), basis.at_levels(j)
    bins = margin.locate(knots)
    factors, weights = _factors(margin, np.bincount(bins, by_level))
    return Side(margin, bins.astype(np.uint16)[design.codes[j]], factors, weights)


def _pair_terms(a: Side, b: Side, counts: np.ndarray) -> np.ndarray:
    """Return the terms, a row each, at every cell; `counts` are the cells' training rows."""
    row, column = np.divmod(np.arange(counts.size), len(b.margin))
    weights, share = np.outer(a.weights, b.weights), counts / counts.sum()
    k, m = np.nonzero(weights >= _LEAST_WEIGHT)
    terms = a.factors[:, k][row] * b.factors[:, m][column]
    main = np.hstack([np.eye(len(a.margin))[row], np.eye(len(b.margin))[column]])
    root = np.sqrt(share)[:, None]
    terms -= main @ np.linalg.lstsq(root * main, root * terms, rcond=1e-8)[0]
    terms *= _HEIGHT * weights[k, m] / np.maximum(np.abs(terms).max(axis=0) / LARGEST_TERM**2, 1)
    # A rounding error in place of zero would leave a trace in the sampler's sums, and break ties.
    terms = np.ldexp(np.round(np.ldexp(terms, _BITS)), -_BITS)
    return terms[:, share @ terms**2 > 1e-8].T


@dataclass(frozen=True)
class Additive:
    """A design without pairs, to which some can be added."""

    design: Design
    basis: Basis
    names: Sequence[str]  # of all the table's columns
    added: Mapping[int, np.ndarray] = field(default_factory=dict)  # terms beyond the dictionary's
    unordered: Sequence[int] = ()  # the covariates whose declared order the data refute
    _sides: dict[int, Side] = field(default_factory=dict)

    @property
    def covariates(self) -> list[str]:
        return [self.names[j] for j in self.basis.columns]

    def extended(
        self, terms: Mapping[int, np.ndarray], unordered: Sequence[int] = ()
    ) -> "Additive":
        """Give some covariates more terms, a row each."""
        if not terms:
            return self
        basis, added = extend(self.basis, terms), dict(self.added)
        added |= {j: np.vstack([*added.get(j, ()), new]) for j, new in terms.items()}
        design = design_of(self.design.codes, basis)
        return Additive(design, basis, self.names, added, (*self.unordered, *unordered))

    def side(self, column: int) -> Side:
        if column not in self._sides:
            if (found := np.flatnonzero(self.basis.columns == column)).size:
                unordered = found[0] in self.unordered
                self._sides[column] = _side(self.design, self.basis, found[0], unordered)
            else:  # A constant column has one bin, and no factor.
                bins, none = np.zeros(self.design.codes.shape[1], np.uint16), np.empty((1, 0))
                margin = Margin(column, np.zeros(1), np.zeros(1))
                self._sides[column] = Side(margin, bins, none, none[0])
        return self._sides[column]

    def widen(self, columns: Sequence[tuple[int, int]]) -> tuple[Design, Basis, tuple[Pair, ...]]:
        """Add a block for each pair of columns, unless the main effects span it on these rows."""
        sides, basis = [(self.side(a), self.side(b)) for a, b in columns], self.basis
        pairs, blocks = name_pairs([(a.margin, b.margin) for a, b in sides], self.names), []
        for column, (a, b) in enumerate(sides, len(self.names)):
            cells = a.bins * len(b.margin) + b.bins
            counts = np.bincount(cells, minlength=len(a.margin) * len(b.margin))
            if (table := _pair_terms(a, b, counts)).size:
                blocks.append((column, cells, counts, table))
        if not blocks:
            return self.design, basis, pairs
        added, codes, counted, tables = zip(*blocks, strict=True)
        widths, n_levels = np.array([table.shape for table in tables]).T
        offsets = basis.table.size + np.cumsum(widths * n_levels) - widths * n_levels
        basis = replace(
            basis,
            columns=np.r_[basis.columns, added],
            categorical=np.pad(basis.categorical, (0, len(added)), constant_values=True),
            graded=np.pad(basis.graded, (0, len(added))),
            direction=np.pad(basis.direction, (0, len(added))),
            level_start=np.r_[basis.level_start, basis.level_start[-1] + np.cumsum(n_levels)],
            knots=np.concatenate([basis.knots, *map(np.arange, n_levels)]),
            counts=np.concatenate([basis.counts, *counted], dtype=basis.counts.dtype),
            table=np.concatenate([basis.table, *map(np.ravel, tables)], dtype=np.float32),
            layout=np.r_[basis.layout, np.column_stack([offsets, n_levels])],
            start=np.r_[basis.start, basis.start[-1] + np.cumsum(widths)],
        )
        return design_of(np.vstack([self.design.codes, *codes]), basis), basis, pairs
