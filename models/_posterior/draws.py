"""Posterior draws, stored sparsely: their size follows the models' size, not the table's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from .._support.arrays import ranges
from .inclusion import Inclusion, Records

_VALUES_AT_ONCE = 2**18


@dataclass(frozen=True)
class Draws:
    """Draws of equally long chains, one chain after another.

    Each draw is scaled so that its score has a standard deviation of one on the training rows.
    """

    n_chains: int
    start: np.ndarray  # covariate j owns terms start[j]:start[j + 1]
    sizes: np.ndarray  # each draw's number of covariates
    covariates: np.ndarray  # their positions, ascending within a draw, draw after draw
    values: np.ndarray  # their coefficients, in the same order

    @classmethod
    def of(
        cls,
        n_chains: int,
        start: np.ndarray,
        covariates: list[np.ndarray],
        values: list[np.ndarray],
    ) -> "Draws":
        """Join a list of each draw's covariates, and one of their coefficients."""
        sizes = np.fromiter(map(len, covariates), dtype=np.int64)
        return cls(n_chains, start, sizes, np.concatenate(covariates), np.concatenate(values))

    def __len__(self) -> int:
        return self.sizes.size

    @cached_property
    def included(self) -> csr_array:
        """Indicators, a row a draw and a column a covariate."""
        ones, bounds = np.ones(self.covariates.size), np.r_[0, np.cumsum(self.sizes)]
        return csr_array((ones, self.covariates, bounds), shape=(len(self), self.start.size - 1))

    @cached_property
    def coefficients(self) -> csr_array:
        """Coefficients, a row a draw and a column a term."""
        terms = ranges(self.start[self.covariates], np.diff(self.start)[self.covariates])
        shape = len(self), self.start[-1]
        return csr_array((self.values.astype(np.float64), terms, self._first[1]), shape=shape)

    @cached_property
    def frequency(self) -> np.ndarray:
        """The share of the draws that include each covariate."""
        return np.bincount(self.covariates, minlength=self.start.size - 1) / len(self)

    @cached_property
    def _block_starts(self) -> csc_array:
        """Where each draw's coefficients of each covariate begin in `values`."""
        widths = np.diff(self.start)[self.covariates]
        entries = np.cumsum(widths) - widths, self.covariates, self._first[0]
        return csr_array(entries, shape=(len(self), self.start.size - 1)).tocsc()

    def block(self, j: int) -> tuple[np.ndarray, np.ndarray]:
        """The draws that include covariate j, and its coefficients in them, a row a draw."""
        starts, width = self._block_starts, self.start[j + 1] - self.start[j]
        own = slice(*starts.indptr[j : j + 2])
        coefficients = self.values[starts.data[own, None] + np.arange(width)]
        return starts.indices[own], coefficients.astype(np.float64)

    def indicators(self, j: int) -> np.ndarray:
        return np.bincount(self.block(j)[0], minlength=len(self)).astype(np.int8)

    def estimate_inclusion(self, conditional: Records | None = None) -> Inclusion:
        included = Records(self.sizes, self.covariates)
        return Inclusion.estimate(self.start.size - 1, self.n_chains, included, conditional)

    def by_chain(self, values: np.ndarray) -> np.ndarray:
        """Split an array's first axis, which runs over all draws, into chain and draw."""
        return values.reshape(self.n_chains, len(self) // self.n_chains, *values.shape[1:])

    def spread(self, count: int) -> np.ndarray:
        """Return the positions of at most `count` evenly spaced draws."""
        return np.linspace(0, len(self), min(count, len(self)), endpoint=False).astype(np.intp)

    @cached_property
    def _first(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each draw begins in `covariates`, and in `values`. The end is last."""
        first, widths = np.r_[0, np.cumsum(self.sizes)], np.diff(self.start).astype(np.int32)
        return first, np.r_[0, np.cumsum(widths[self.covariates])][first]

    def take(self, draws: np.ndarray) -> "Draws":
        """Return these draws, as one chain."""
        covariates, values = (ranges(x[draws], x[draws + 1] - x[draws]) for x in self._first)
        parts = self.sizes[draws], self.covariates[covariates], self.values[values]
        return Draws(1, self.start, *parts)

    def mean(self) -> np.ndarray:
        """Return each term's mean coefficient, without the memory that `coefficients` takes."""
        parts = np.array_split(np.arange(len(self)), 1 + self.values.size // _VALUES_AT_ONCE)
        sums = [self.take(part).coefficients.sum(axis=0) for part in parts]
        return np.sum(sums, axis=0) / len(self)

    def points(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each draw's indicators and coefficients, in full."""
        included = self.included.astype(np.int8).toarray()
        return list(zip(included, self.coefficients.toarray(), strict=True))

    def scaled(self, factors: np.ndarray) -> "Draws":
        """Multiply each covariate's coefficients by its factor."""
        if (factors == 1).all():
            return self
        own = factors.astype(np.float32)[self.covariates].repeat(
            np.diff(self.start)[self.covariates]
        )
        return replace(self, values=self.values * own)

    def compact(self) -> tuple["Draws", np.ndarray]:
        """Drop the covariates that no draw includes; also return the positions of the others."""
        kept = np.flatnonzero(self.frequency)
        start = np.r_[0, np.cumsum(np.diff(self.start)[kept])]
        covariates = (np.cumsum(self.frequency > 0, dtype=np.int32) - 1)[self.covariates]
        return Draws(self.n_chains, start, self.sizes, covariates, self.values), kept


class Run(NamedTuple):
    """The draws, and what was watched beside them. Arrays have a chain axis and a draw axis."""

    draws: Draws
    risk: np.ndarray
    scores: np.ndarray  # of the training rows `watched`, along a last axis
    watched: np.ndarray
    stats: dict[str, np.ndarray]
    inclusion: Inclusion
    levels: np.ndarray | None = None  # of each pathway along a last axis, and then the base level
    leading: dict[str, np.ndarray] | None = None  # see `leading_traces`; None before format 5
