"""Updates of a prior that learns which pathways are enriched.

Given a base level and a level for each pathway, covariates enter independently. A covariate's odds
are its weight, times the base odds, times 2^level for each pathway that holds it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, softmax

from .._support.compile import Box, boxed, helper, kernel
from .jumps import Proposals, propose_independent
from .state import MOST_CHANGED, Position, Target, discordance_limit, try_blocks

# An update makes this many attempts to shift each enriched pathway.
_SHIFTS = 40
# With more members than this in the model, a shift must change too many at once.
_FEW_MEMBERS = 40


class Pathways(NamedTuple):
    """The prior, on the covariates that are not forced in."""

    start: np.ndarray  # pathway g holds members[start[g]:start[g + 1]]
    members: np.ndarray
    weight: np.ndarray  # by covariate; zero if it is forced
    log_base: np.ndarray  # the log of the base odds, at each base level
    log_base_mass: np.ndarray
    log_level_mass: np.ndarray  # of a pathway; at level 0 it is not enriched

    @property
    def membership(self) -> csr_array:
        """Indicators, a row a pathway and a column a covariate."""
        shape = self.start.size - 1, self.weight.size
        return csr_array((np.ones(self.members.size), self.members, self.start), shape=shape)

    def log_odds(self, levels: np.ndarray) -> np.ndarray:
        """Return each covariate's, given the pathways' levels and last the base level."""
        with np.errstate(divide="ignore"):
            own = np.where(self.weight > 0, np.log(self.weight), np.inf)
        return own + self.log_base[levels[-1]] + np.log(2) * (levels[:-1] @ self.membership)

    def start_level(self, g: int) -> int:
        """Return the highest level of a pathway from which a chain comes down quickly."""
        odds = self.weight[self.members[self.start[g] : self.start[g + 1]]]
        odds = odds * np.exp(self.log_base[self.log_base_mass.argmax()])
        odds = odds * 2.0 ** np.arange(1, self.log_level_mass.size)[:, None]
        return int(np.sum((odds / (1 + odds)).sum(axis=1) <= _FEW_MEMBERS))

    def draw_levels(self, rng: np.random.Generator) -> np.ndarray:
        own, base = softmax(self.log_level_mass), softmax(self.log_base_mass)
        return np.r_[
            rng.choice(own.size, self.start.size - 1, p=own), rng.choice(base.size, p=base)
        ]

    @property
    def inclusion(self) -> np.ndarray:
        """Each covariate's prior probability of being included."""
        inclusion, counts = (
            np.ones(self.weight.size),
            np.bincount(self.members, None, self.weight.size),
        )
        mass = np.ones(1)  # of the sum of the levels of `count` pathways
        for count in range(counts.max() + 1):
            own = np.flatnonzero((counts == count) & (self.weight > 0))
            weights, which = np.unique(self.weight[own], return_inverse=True)
            total = np.zeros(weights.size)
            for level in np.flatnonzero(mass > 1e-12):
                odds = np.log(weights[:, None]) + self.log_base + level * np.log(2)
                total += mass[level] * expit(odds) @ softmax(self.log_base_mass)
            inclusion[own], mass = total[which], np.convolve(mass, softmax(self.log_level_mass))
        return inclusion


class Enrichment:
    """One chain's levels, and the prior on models that they give."""

    def __init__(self, pathways: Pathways) -> None:
        self.pathways, self.membership = pathways, pathways.membership.T
        self.levels = np.zeros(pathways.start.size, np.int64)
        self.odds, self.log_weight = np.empty((2, pathways.weight.size))
        self.place(np.r_[self.levels[:-1], pathways.log_base_mass.argmax()])

    def apply(self, target: Target) -> Target:
        """Return the target with a prior on models that follows these levels."""
        return target.independent(self.log_weight)

    def place(self, levels: np.ndarray) -> None:
        prior, most = self.pathways, levels[:-1].max()
        if (
            levels.min() < 0
            or most >= prior.log_level_mass.size
            or levels[-1] >= prior.log_base.size
        ):
            raise ValueError("The levels of the pathways have zero prior probability.")
        self.levels[:], self.odds[:] = levels, prior.weight * 2 ** (self.membership @ levels[:-1])
        self._write()

    def update(self, position: Position, proposals: Proposals, rng: np.random.Generator) -> None:
        arrays, generator = (self.levels, self.odds), boxed(rng)
        _shift_levels(position.boxed(), proposals, self.pathways, *arrays, _SHIFTS, generator)
        _draw_levels(self.pathways, position.included, *arrays, generator)
        self._write()

    def _write(self) -> None:
        odds = self.odds * math.exp(self.pathways.log_base[self.levels[-1]])
        np.log(odds + (odds == 0), out=self.log_weight)


@helper
def _log_product(odds: np.ndarray, factor: float) -> float:
    """Return the sum of log(1 + factor * odds), with few logarithms."""
    product, total = 1.0, 0.0
    for own in odds:
        product *= 1 + factor * own
        if product > 1e100:
            product, total = 1.0, total + math.log(product)
    return total + math.log(product)


@helper
def _pick(log_mass: np.ndarray, rng: np.random.Generator) -> int:
    best, highest = 0, -np.inf
    for k in range(log_mass.size):
        # The Gumbel-max trick.
        own = log_mass[k] - math.log(rng.standard_exponential())
        if own > highest:
            best, highest = k, own
    return best


@kernel
def _draw_levels(
    prior: Pathways, included: np.ndarray, levels: np.ndarray, odds: np.ndarray, generator: Box
) -> None:
    """Draw the base level, then each pathway's. `odds` are the covariates' at base odds of one."""
    rng, size = generator.value, 0
    for j in range(included.size):
        size += included[j] * (odds[j] > 0)
    log_mass, own = np.empty(prior.log_base.size), np.empty(odds.size)
    for k, log_base in enumerate(prior.log_base):
        log_mass[k] = prior.log_base_mass[k] + size * log_base
        log_mass[k] -= _log_product(odds, math.exp(log_base))
    levels[-1] = _pick(log_mass, rng)
    base, log_mass = math.exp(prior.log_base[levels[-1]]), np.empty(prior.log_level_mass.size)
    for g in range(levels.size - 1):
        members, count, old = prior.members[prior.start[g] : prior.start[g + 1]], 0, levels[g]
        for i in range(members.size):
            own[i] = math.ldexp(odds[members[i]], -old) if old else odds[members[i]]
            count += included[members[i]]
        for k in range(log_mass.size):
            log_mass[k] = prior.log_level_mass[k] + count * k * math.log(2)
            log_mass[k] -= _log_product(own[: members.size], base * (1 << k))
        levels[g] = _pick(log_mass, rng)
        for i in range(members.size):
            odds[members[i]] = own[i] * (1 << levels[g])


@kernel
def _shift_levels(
    position: Box,
    proposals: Proposals,
    prior: Pathways,
    levels: np.ndarray,
    odds: np.ndarray,
    attempts: int,
    generator: Box,
) -> None:
    """Move enriched pathways up or down a level, with as many members as their new odds need.

    Members come or go so that their prior is kept, and so it cancels from the acceptance ratio.
    """
    (target, state), rng = position.value, generator.value
    base = math.exp(prior.log_base[levels[-1]])
    for g in range(levels.size - 1):
        members = prior.members[prior.start[g] : prior.start[g + 1]]
        for _ in range(attempts if levels[g] else 0):
            up, changes = rng.random() < 0.5, np.int64(0)
            level, factor = levels[g] + 2 * up - 1, 2.0 if up else 0.5
            if not 0 < level < prior.log_level_mass.size:
                continue
            for j in members:
                low = base * odds[j] * min(factor, 1.0)
                chance = low / (1 + 2 * low) if up else 1 / (2 + 2 * low)
                if state.included[j] != up and rng.random() < chance:
                    state.changed[min(changes, MOST_CHANGED - 1)] = j
                    changes += 1
            if changes > MOST_CHANGED:
                continue
            leaving = changes * (1 - up)
            log_ratio = prior.log_level_mass[level] - prior.log_level_mass[levels[g]]
            log_ratio += propose_independent(target, state, proposals, leaving, changes, rng)
            limit = discordance_limit(target, state, log_ratio, rng)
            stays = limit >= state.discordant[0]
            if try_blocks(target, state, leaving, changes, limit) if changes else stays:
                levels[g] = level
                for j in members:
                    odds[j] *= factor
