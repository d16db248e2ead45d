"""Moving a hyperparameter of the inclusion rates together with the indicators.

The two pin each other, so updating them in turn changes the model's size very slowly. A
hyperparameter that adds the same to the log odds of some covariates is like the level of a pathway.
It gets that move, on a random grid and under a flat prior. Its own prior then accepts or rejects
the result.
"""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from .._moves.chain import Chain
from .._moves.enrichment import Enrichment
from .._moves.hierarchy import WIDEST_GAP, Pathways
from .parts import Point, Surroundings, parts_of

_LEVELS, _MOST_ENTRIES = 32, 100
# The stock steps beside ours take most of a draw's time, so a longer walk costs little.
_EFFORT = 4
# Log odds that differ by less than this are taken to be equal.
_ROUNDING = 1e-6


class _Entry(NamedTuple):
    """One number among the model's variables, on the scale on which it is sampled."""

    name: str
    place: tuple[int, ...]
    spacing: float  # of its grid
    shift: np.ndarray  # what that much adds to each covariate's log odds
    enrichment: Enrichment


def _shifted(point: Point, name: str, index: tuple[int, ...], change: float) -> Point:
    value = np.array(point[name])
    value[index] += change
    return point | {name: value}


class HyperpriorMove:
    """It does nothing if the model has no such hyperparameter."""

    def __init__(self, model: pm.Model, around: Surroundings) -> None:
        self._entries: list[_Entry] | None = None
        self._around, ours = around, parts_of(model)
        assert ours.ranking is not None
        skipped = {*ours.variables, ours.ranking.potential}
        others = [x for x in (*model.basic_RVs, *model.potentials) if x not in skipped]
        logp = model.logp(others)
        needed = set(ancestors([logp]))
        inputs = [x for x in model.value_vars if x in needed]
        self._inputs, self._logp = [str(x.name) for x in inputs], pm.compile(inputs, logp)

    def _find_entries(self, point: Point) -> Iterator[_Entry]:
        """Probe the rates at two fixed points, so that every chain finds the same."""
        log_odds = self._around.log_odds
        bases = [
            {name: np.full_like(point[name], value) for name in self._around.names}
            for value in (0, 0.5)
        ]
        names = [x for x in self._around.rate_names if point[x].dtype == np.float64]
        places = ((name, index) for name in names for index in np.ndindex(point[name].shape))
        for name, index in islice(places, _MOST_ENTRIES):
            slope, other = (log_odds(_shifted(x, name, index, 1)) - log_odds(x) for x in bases)
            members = np.flatnonzero(np.abs(slope) > _ROUNDING)
            equal = members.size > 1 and np.ptp(slope[members]) < _ROUNDING
            if equal and np.abs(slope - other).max() < _ROUNDING:
                # The number of included members has a variance of at most a quarter of them.
                step = min(math.log(2), WIDEST_GAP / math.sqrt(members.size / 4))
                start, flat = np.array([0, members.size]), np.zeros(1)
                arrays = np.array([step]), np.ones(slope.size), flat, flat, np.zeros(_LEVELS)
                spacing = step / slope[members[0]]
                enrichment = Enrichment(Pathways(start, members, *arrays))
                yield _Entry(name, index, spacing, spacing * slope, enrichment)

    def __call__(self, chain: Chain, point: Point) -> Point:
        """Move the chain, whose target must be that of `point`, and return the new point."""
        if self._entries is None:
            self._entries = list(self._find_entries(point))
        if not self._entries:
            return point
        rng, before = chain.rng, chain.target.log_weight
        name, index, spacing, shift, enrichment = self._entries[rng.integers(len(self._entries))]
        level, start = rng.integers(_LEVELS), (chain.included.copy(), chain.theta.copy())
        enrichment.pathways.weight[:] = np.exp(before - level * shift) * ~chain.target.forced
        enrichment.place(np.array([level, 0]))
        chain.update_levels(enrichment, _EFFORT)
        change = enrichment.levels[0] - level
        new = _shifted(point, name, index, change * spacing)
        as_assumed = np.abs(self._around.log_odds(new) - before - change * shift).max() < _ROUNDING
        old_logp, new_logp = (self._logp(*(x[k] for k in self._inputs)) for x in (point, new))
        if as_assumed and new_logp - old_logp > -rng.standard_exponential():
            return new
        chain.place(*start)
        return point
