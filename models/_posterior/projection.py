"""Projection predictive selection: a few rescaled mean effects that reproduce the whole score."""

from bisect import bisect_right
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from concordant._containers import as_table, column_labels
from concordant._table import ReadTable
from concordant._text import quote

from .._risk.blocks import thin
from .._risk.outcome import Response
from .._support.arrays import ranges
from .draws import Draws, Run
from .posterior import Posterior, part_of

_MOST_ROWS = 5000
# Effects correlate by chance over few rows, so the correlations are shrunk as if this many more
# rows had shown none.
_UNCORRELATED_ROWS = 100
# An effect's ridge is this over the rows that it rests on, which are few if it is mostly constant.
_RIDGE_ROWS = 10
# A covariate must add this share of the largest effect's variance, and so be more than rounding.
_LEAST_GAIN = 1e-9


class PanelPosterior(Posterior):
    """One score of a few columns, which finds them in any table that has them."""

    def _read_needed(self, X: Any) -> np.ndarray:
        part = part_of(self.schema, columns := np.sort(self.needed))
        if isinstance(X, ReadTable) or not columns.size:
            return super()._read_needed(X) if columns.size else np.empty((len(X), 0))
        table = as_table(X)
        labels = column_labels(table)
        if labels == list(range(table.shape[1])) and not part.numbered:
            labels = None
        if labels is not None and part.named:
            names = pd.Index(map(str, labels))
            if lacking := [name for name in part.names if name not in names]:
                raise ValueError(f"X lacks the panel's column {quote(lacking, most=10)}.")
            places = names.get_indexer_for(list(part.names)).tolist()
            table = table.iloc[:, places] if isinstance(table, pd.DataFrame) else table[:, places]
        elif table.shape[1] != columns.size:
            return super()._read_needed(table)
        return part.read(table, np.searchsorted(columns, self.needed))


class Projection:
    """The order in which covariates join a panel: the forced ones, then each that helps most."""

    def __init__(
        self, posterior: Posterior, values: np.ndarray, response: Response, forced: set, most: int
    ) -> None:
        rows = thin(response, _MOST_ROWS)
        self.posterior, response = posterior, response.take(rows)
        blocks = posterior.row_blocks(posterior.pick(values[rows]), len(posterior.basis))
        self.effects = np.vstack([posterior.contributions(block) for block in blocks])
        weight = response.effective_weight
        self.shrinkage = _UNCORRELATED_ROWS / (_UNCORRELATED_ROWS + weight.sum())
        # Only differences within a stratum rank anything.
        centred = response.centre(self.effects) * np.sqrt(weight / weight.sum())[:, None]
        self.sizes = np.linalg.norm(centred, axis=0)
        self.sizes[self.sizes < 1e-12] = 0
        self.standard = centred / np.where(self.sizes > 0, self.sizes, np.inf)
        # The sum is the kurtosis over the rows.
        self.ridge = _RIDGE_ROWS * (1 / weight) @ self.standard**4
        with_score = self.standard.T @ centred.sum(axis=1)
        self.target = (1 - self.shrinkage) * with_score + self.shrinkage * self.sizes
        self.forced = [j for j, name in enumerate(posterior.names) if name in forced]
        self.least, self.most = np.unique(posterior.sources[self.forced]).size, most
        if self.least > most:
            raise ValueError(f"size={most} has no room for {self.least} forced covariates.")
        self.order: list[int] = []
        self.columns: list[int] = []  # how many the panel needs, once each covariate has joined
        self._choose()

    def _correlations(self, chosen: list[int]) -> np.ndarray:
        """Those of every covariate with the chosen ones, shrunk, and with the ridge."""
        found = (1 - self.shrinkage) * self.standard.T @ self.standard[:, chosen]
        found[chosen, np.arange(len(chosen))] = 1 + self.ridge[chosen]
        return found

    def _choose(self) -> None:
        # Forward selection, by a Cholesky factorisation that pivots on the variance explained.
        (first, second), forced = self.posterior.sources.T, iter(self.forced)
        left, factor = self.target.copy(), np.zeros((0, self.sizes.size))
        variance = 1 + self.ridge
        new = np.ones(len(self.posterior.schema.names), dtype=np.intp)
        while len(self.order) < left.size:
            needs = np.sum(new == 0) + new[first] + new[second] * (first != second)
            gain = (needs <= self.most) * np.maximum(left, 0) ** 2 / variance
            j = next(forced, int(gain.argmax()))
            if (
                len(self.order) >= len(self.forced)
                and gain[j] <= _LEAST_GAIN * self.sizes.max() ** 2
            ):
                break
            row = (self._correlations([j])[:, 0] - factor[:, j] @ factor) / np.sqrt(variance[j])
            left, variance = left - row * left[j] / row[j], variance - row**2
            factor, variance[j], new[[first[j], second[j]]] = np.vstack([factor, row]), np.inf, 0
            self.order.append(j)
            self.columns.append(int(needs[j]))

    def factors(self, size: int) -> np.ndarray:
        """What to multiply each covariate's mean effect by, for a score of unit variance.

        No factor is negative, so every effect keeps the direction that the posterior gave it.
        """
        chosen, factors = self.order[: bisect_right(self.columns, size)], np.zeros(self.sizes.size)
        if chosen := [j for j in chosen if self.sizes[j]]:
            root = cholesky(self._correlations(chosen)[chosen])
            wanted = solve_triangular(root, self.target[chosen], trans="T")
            factors[chosen] = nnls(root, wanted)[0] / self.sizes[chosen]
        return factors / ((self.effects @ factors).std() or 1.0)

    def panel(self) -> PanelPosterior:
        """Return the largest panel's score, as a posterior of one draw."""
        whole, factors = self.posterior, self.factors(self.most)
        kept = np.union1d(np.flatnonzero(factors), self.forced).astype(np.intp)
        basis, widths = whole.basis.select(kept), np.diff(whole.basis.start)[kept]
        values = whole.mean[ranges(whole.basis.start[kept], widths)] * factors[kept].repeat(widths)
        draws = Draws(1, basis.start, np.array([kept.size]), np.arange(kept.size), values)
        run = Run(
            draws,
            np.full((1, 1), np.nan),
            np.zeros((1, 1, 0)),
            np.zeros(0, np.intp),
            {},
            draws.estimate_inclusion(),
        )
        reduced = replace(whole, basis=basis, run=run, signal=None, prior=None)
        return PanelPosterior(**reduced.__getstate__())
