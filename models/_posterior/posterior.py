"""What a fit leaves behind: enough to score, explain and diagnose without the training table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from concordant._drift import Profile, Tally
from concordant._limits import require_memory
from concordant._table import Schema

from .._design.basis import Basis
from .._design.cells import Pair
from .._outcomes.family import OutcomeFamily
from .._support.checks import check_count
from .dependence import Dependence
from .diagnosis import Diagnosis, Signal, diagnose_run, without_ties
from .draws import Draws, Run
from .leading import N_DOUBTFUL, N_EFFECTS, doubtful, effect_sizes, strongest

# Covariates in each variable of the ArviZ tree, which keeps its plots to one figure.
_SHOWN = 6
# With the risk and the model size these make six quantities, the most that `az.plot_pair` takes.
_PLOTTED = {"row": slice(1), "covariate": slice(N_EFFECTS), "doubtful": slice(N_DOUBTFUL)}
_CELLS_AT_ONCE = 2**19
# A wider model's knots take long to fetch, so it is scored as many rows at a time as this one.
_WIDEST_BLOCK = 512


class PriorInclusion(NamedTuple):
    """What the prior held before the data."""

    probability: np.ndarray  # of each of the table's columns, and then of each pair
    forced: Sequence[str]
    # With pathways, the same given their levels: what a covariate has without evidence of its own.
    learned: np.ndarray | None = None


@dataclass(frozen=True)
class Posterior:
    """Draws and terms of the covariates that were ever included.

    The score is in standard deviations: each draw's score has one on the training rows. It is
    `offset` plus a centred effect for each covariate.
    """

    schema: Schema
    family: OutcomeFamily
    inverse_temperature: float
    basis: Basis
    run: Run
    signal: Signal | None
    pairs: tuple[Pair, ...] = ()  # in `basis.columns` they follow the table's columns
    prior: PriorInclusion | None = None  # unknown for a panel, and for some files of format 1
    dependence: Dependence = field(default_factory=Dependence)
    # For each pathway, a z-score for how far its members, each alone, outdo the other covariates.
    pathway_z: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def draws(self) -> Draws:
        return self.run.draws

    @property
    def offset(self) -> float:
        return self.family.offset

    @cached_property
    def all_names(self) -> tuple[str, ...]:
        """The table's columns, and then the pairs."""
        return *self.schema.names, *(pair.name for pair in self.pairs)

    @cached_property
    def names(self) -> list[str]:
        return [self.all_names[j] for j in self.basis.columns]

    def pair_at(self, column: int) -> Pair | None:
        """The pair at this position of `all_names`, if it is not a column of the table."""
        place = column - len(self.schema.names)
        return self.pairs[place] if place >= 0 else None

    @cached_property
    def mean(self) -> np.ndarray:
        """The posterior mean of every term's coefficient."""
        return self.draws.mean()

    @cached_property
    def curves(self) -> Basis:
        """The basis whose one term for each covariate is its posterior-mean effect."""
        return self.basis.combine(self.mean)

    @cached_property
    def inclusion(self) -> pd.Series:
        """Inclusion probabilities of all the table's columns, and of the pairs."""
        inclusion = np.zeros(len(self.all_names))
        inclusion[self.basis.columns] = self.run.inclusion.mean
        index = pd.Index(self.all_names, name="covariate")
        return pd.Series(inclusion, index=index, name="inclusion")

    @cached_property
    def mean_sizes(self) -> np.ndarray:
        """The standard deviation of each covariate's mean effect over the training rows."""
        curves, first = self.curves, self.basis.level_start[:-1]
        squares = (
            curves.counts * (curves.table - np.repeat(curves.centre, curves.layout[:, 1])) ** 2
        )
        return np.sqrt(np.add.reduceat(squares, first) / np.add.reduceat(curves.counts, first))

    def is_missingness(self, j: int) -> bool:
        """Whether most of the variance of a mean effect is between missing cells and the others."""
        knots, share, curve = self.curves.at_levels(j)
        between = share[-1] * curve[-1, 0] ** 2 / (1 - share[-1])
        return bool(np.isnan(knots[-1]) and between > self.mean_sizes[j] ** 2 / 2)

    @cached_property
    def sources(self) -> np.ndarray:
        """For each covariate, the two columns that it reads: a pair's, or its own twice."""
        sources = self.basis.columns[:, None].repeat(2, axis=1)
        for j, pair in enumerate(self._used_pairs, len(self.basis) - len(self._used_pairs)):
            sources[j] = [margin.column for margin in pair.margins]
        return sources

    @cached_property
    def _used_pairs(self) -> list[Pair]:
        return [pair for j in self.basis.columns.tolist() if (pair := self.pair_at(j))]

    @cached_property
    def needed(self) -> np.ndarray:
        """The table's columns that the score depends on: the included ones, then pairs' others."""
        own = self.basis.columns[: len(self.basis) - len(self._used_pairs)]
        paired = [margin.column for pair in self._used_pairs for margin in pair.margins]
        return np.r_[own, np.setdiff1d(paired, own)].astype(np.intp)

    @cached_property
    def _profile(self) -> Profile:
        """What the `needed` columns held at fit, as far as the basis and the pairs record it."""
        basis, shares = self.basis, self.mean_sizes**2 / (np.sum(self.mean_sizes**2) or 1)
        (first, second), d = self.sources.T, len(self.schema.names)
        importance = np.bincount(first, shares, d) + np.bincount(
            second, shares * (first != second), d
        )
        tallies: dict[int, Tally] = {}
        bounds, highest = basis.level_start.tolist(), basis.knots[basis.extremes[1]].tolist()
        for j, column in enumerate(basis.columns.tolist()):
            own = slice(bounds[j], bounds[j + 1])
            knots, counts = basis.knots[own], basis.counts[own]
            if pair := self.pair_at(column):
                tallies = _margin_tallies(pair, knots, counts) | tallies
            else:
                tallies[column] = Tally(knots, counts, knots[0], highest[j])
        needed = {column: tallies[column] for column in self.needed.tolist()}
        return Profile.of_tallies(needed, self.schema, importance[self.needed])

    def _read_needed(self, X: Any) -> np.ndarray:
        return self.schema.read(X, self.needed)

    def read(self, X: Any, warn: bool = True) -> np.ndarray:
        """Return a column for each covariate of `basis`, reading no more of the table than that."""
        return self.with_cells(self.read_columns(X, warn, stacklevel=4))

    def read_columns(self, X: Any, warn: bool = True, stacklevel: int = 3) -> np.ndarray:
        """Return the values of the `needed` columns."""
        values = self._read_needed(X)
        if warn and len(self.basis):
            self._profile.warn(X, values, stacklevel)
        return values

    def pick(self, values: np.ndarray) -> np.ndarray:
        """Return what `read` does, given the values of the whole table."""
        return self.with_cells(values[:, self.needed])

    def with_cells(self, values: np.ndarray) -> np.ndarray:
        """Turn the values of the `needed` columns into those of the covariates of `basis`."""
        if not (pairs := self._used_pairs):
            return values
        columns = dict(zip(self.needed.tolist(), values.T, strict=True))
        cells = [pair.locate(columns) for pair in pairs]
        return np.column_stack([values[:, : len(self.basis) - len(pairs)], *cells])

    def row_blocks(self, values: np.ndarray, width: int) -> Iterator[np.ndarray]:
        """Split rows so that `width` numbers for each fit in the processor's cache."""
        fitting = _CELLS_AT_ONCE // max(width, 1)
        step = max(1, fitting // 8, min(64, fitting))
        return (values[first : first + step] for first in range(0, len(values), step))

    def contributions(self, values: np.ndarray) -> np.ndarray:
        """Each covariate's posterior-mean effect, a row a case."""
        if self.basis.functions is None or not len(self.basis):
            return self.curves.terms(values, self.schema.names)
        parts = self.basis.terms(values, self.schema.names) * self.mean
        return np.add.reduceat(parts, self.basis.start[:-1], axis=1)

    def score(self, values: np.ndarray) -> np.ndarray:
        return self.weighted_scores(values, [1.0])[0] + self.offset

    def weighted_scores(self, values: np.ndarray, factors: Sequence[Any]) -> np.ndarray:
        """Sum the mean effects, multiplied by each of `factors`; the result has a row for each."""
        # A sum's rounding depends on the layout, which must not differ between one row and many.
        blocks = self.row_blocks(values, min(len(self.basis), _WIDEST_BLOCK))
        parts = (np.ascontiguousarray(self.contributions(block)) for block in blocks)
        return np.hstack([[(part * own).sum(axis=1) for own in factors] for part in parts])

    def score_draws(self, values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The chosen draws' scores, a row a draw and a column a case."""
        coefficients = self.draws.take(chosen).coefficients
        scores, done = np.empty((chosen.size, len(values))), 0
        for block in self.row_blocks(values, self.basis.start[-1]):
            terms = self.basis.terms(block, self.schema.names)
            scores[:, done : done + len(block)] = coefficients @ terms.T + self.offset
            done += len(block)
        return scores

    def sample_scores(self, values: np.ndarray, n_draws: int | None) -> np.ndarray:
        """The scores of at most `n_draws` evenly spaced draws, within the memory limit."""
        if n_draws is not None:
            check_count("n_draws", n_draws)
        chosen = self.draws.spread(n_draws or len(self.draws))
        job = f"Scoring {len(values)} rows under {chosen.size} draws"
        require_memory(8 * len(values) * chosen.size, job)
        return self.score_draws(values, chosen)

    def effect_sizes(self, j: int) -> np.ndarray:
        return effect_sizes(self.basis, self.draws, j)

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose_run(self.run, self.names, self.signal, self.family.cautions)

    def to_tree(self) -> xr.DataTree:
        """The draws as ArviZ reads them, with variables for only the leading covariates."""
        draws, run, sample = self.draws, self.run, ("chain", "draw")
        n_chains, length = run.risk.shape
        coords = {"chain": np.arange(n_chains), "draw": np.arange(length)}
        exact = xr.Dataset(
            {
                "risk": (sample, run.risk),
                "model_size": (sample, draws.by_chain(draws.sizes)),
                "score": ((*sample, "row"), run.scores + self.offset),
            },
            coords={**coords, "row": run.watched},
        )
        chosen = draws, run.inclusion.mean, _SHOWN
        for name, dim, shown, column in (
            ("importance", "covariate", strongest(self.basis, *chosen), self.effect_sizes),
            ("included", "doubtful", doubtful(*chosen), draws.indicators),
        ):
            if shown.size:
                values = np.column_stack([column(j) for j in shown])
                exact[name] = (*sample, dim), draws.by_chain(values)
                exact.coords[dim] = [self.names[j] for j in shown]
        stats = xr.Dataset({name: (sample, x) for name, x in run.stats.items()}, coords=coords)
        few = exact.isel(_PLOTTED, missing_dims="ignore")
        few = few.map(lambda x: x.copy(data=without_ties(x.to_numpy())))
        return xr.DataTree.from_dict({"posterior": few, "exact": exact, "sample_stats": stats})


def part_of(schema: Schema, columns: Any) -> Schema:
    """Return the schema of a table that has only these columns."""
    place = {int(j): i for i, j in enumerate(columns)}
    kinds: dict[str, Any] = {
        kind: frozenset(place[j] for j in getattr(schema, kind) if j in place)
        for kind in ("dates", "durations", "empty", "ordered")
    }
    levels = {i: schema.levels[j] for j, i in place.items() if j in schema.levels}
    return replace(schema, names=tuple(schema.names[j] for j in place), levels=levels, **kinds)


def _margin_tallies(pair: Pair, cells: np.ndarray, counts: np.ndarray) -> dict[int, Tally]:
    """Tally a pair's two columns, given the training rows in each of its cells."""
    tallies, kept = {}, cells >= 0
    bins = np.divmod(cells[kept].astype(np.intp), len(pair.second))
    for margin, own in zip(pair.margins, bins, strict=True):
        single = np.where(margin.lows == margin.highs, margin.lows, -1)
        values = np.r_[single, [-1] * margin.rest, [np.nan] * margin.gaps, np.nan]
        rows = np.r_[np.bincount(own, counts[kept], len(margin)), counts[~kept].sum()]
        tallies[margin.column] = Tally(values, rows, *margin.span)
    return tallies
