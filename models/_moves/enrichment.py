"""Updates of a prior that learns which pathways are enriched.

A pathway's level and its number of included members pin each other, so Gibbs updates alone would
move both slowly. The levels of disjoint pathways are therefore summed out during a run of births
and deaths, and drawn afresh after it: a partially collapsed Gibbs sampler.
"""

import math
from typing import NamedTuple

import numpy as np

from .._support.compile import Box, boxed, helper, kernel
from .hierarchy import Pathways
from .jumps import Proposals, propose_independent
from .state import MOST_CHANGED, Position, State, Target, discordance_limit, try_blocks
from .variates import draw_index


class _Collapsed(NamedTuple):
    """Disjoint pathways whose levels are summed out."""

    owner: np.ndarray  # by covariate: the one of these pathways that holds it, or -1
    size: np.ndarray  # by pathway: its included members, or -1 if it is not one of these
    log_mass: np.ndarray  # by pathway and level: the log prior of the level and of no member
    log_count: np.ndarray  # a cache for `_log_count`; NaN until it is needed


class Enrichment:
    """One chain's levels, and the prior on models that they give."""

    def __init__(self, pathways: Pathways) -> None:
        self.pathways, self.membership = pathways, pathways.membership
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
        self.levels[:] = levels
        self.odds[:] = prior.weight * np.exp((levels[:-1] * prior.step) @ self.membership)
        log_odds = np.log(self.odds + (self.odds == 0)) + prior.log_base[levels[-1]]
        self.log_weight[:] = log_odds * (self.odds > 0)

    def update(
        self, position: Position, proposals: Proposals, attempts: int, rng: np.random.Generator
    ) -> None:
        """Draw every level, with so many attempts at a birth or a death."""
        prior, n_pathways, generator = self.pathways, self.levels.size - 1, boxed(rng)
        # Where pathways overlap, the one with the likelier members is more often collapsed.
        weight = self.membership @ np.exp(proposals.log_birth)
        order = np.argsort(-weight / rng.standard_exponential(n_pathways))
        collapsed = _Collapsed(
            owner=np.full(self.odds.size, -1),
            size=np.full(n_pathways, -1),
            log_mass=np.empty((n_pathways, prior.log_level_mass.size)),
            log_count=np.full(prior.members.size + n_pathways, np.nan),
        )
        arrays = self.levels, self.odds, collapsed
        _update(position.boxed(), proposals, prior, *arrays, order, attempts, generator)
        self.place(self.levels)


@helper
def _log_product(odds: np.ndarray, factor: float) -> float:
    """Return the sum of log(1 + factor * odds), with few logarithms."""
    product, total = 1.0, 0.0
    for own in odds:
        product *= 1 + factor * own
        if product > 1e100:
            product, total = 1.0, total + math.log(product)
    return total + math.log(product)


@helper(inline=False)
def _pick(log_mass: np.ndarray, slope: float, rng: np.random.Generator) -> int:
    """Draw k with the log probability log_mass[k] + slope * k, by the Gumbel-max trick."""
    best, highest = 0, -np.inf
    for k in range(log_mass.size):
        own = log_mass[k] + slope * k - math.log(rng.standard_exponential())
        if own > highest:
            best, highest = k, own
    return best


@helper(inline=False)
def _set_level(prior: Pathways, levels: np.ndarray, odds: np.ndarray, g: int, level: int) -> None:
    if level != levels[g]:
        factor, levels[g] = math.exp((level - levels[g]) * prior.step[g]), level
        for j in prior.members[prior.start[g] : prior.start[g + 1]]:
            odds[j] *= factor


@helper(inline=False)
def _log_count(prior: Pathways, collapsed: _Collapsed, g: int, count: int) -> float:
    """Return the log prior of any `count` members of a pathway, over their odds at level zero."""
    place, slope = prior.start[g] + g + count, count * prior.step[g]
    if math.isnan(collapsed.log_count[place]):
        log_mass, highest, total = collapsed.log_mass[g], -np.inf, 0.0
        for k in range(log_mass.size):
            highest = max(highest, log_mass[k] + slope * k)
        for k in range(log_mass.size):
            total += math.exp(log_mass[k] + slope * k - highest)
        collapsed.log_count[place] = highest + math.log(total)
    return collapsed.log_count[place]


@helper(inline=False)
def _choose_members(
    state: State, prior: Pathways, collapsed: _Collapsed, rng: np.random.Generator
) -> tuple[int, int, int, float]:
    """Pick the pathway of an included covariate, and some of its members to come or to go.

    The usual births seldom reach a pathway that the warm-up did not favour, and so its members
    would seldom be let go. Returns the pathway, how many members leave, how many change, and
    the log ratio of the probabilities of picking the reverse move and this one.
    """
    size, is_birth = state.size[0], rng.random() < 0.5
    batch = 1 + int(MOST_CHANGED * rng.random() ** 2)
    g = collapsed.owner[state.active[draw_index(rng, size)]] if size else -1
    if g < 0:
        return g, 0, 0, 0.0
    members = prior.members[prior.start[g] : prior.start[g + 1]]
    # The smaller model's count, and the ratio for the birth that leaves that model.
    count, size = collapsed.size[g] - batch * (1 - is_birth), size - batch * (1 - is_birth)
    if not 0 < count <= members.size - batch:
        return g, 0, 0, 0.0
    ratio, picked = (count + batch) / (size + batch) * size / count, 0
    among = members if is_birth else state.active[: state.size[0]]
    while picked < batch:
        j = state.changed[picked] = among[draw_index(rng, among.size)]
        fits = collapsed.owner[j] == g and state.included[j] != is_birth
        for earlier in state.changed[:picked]:
            fits &= earlier != j
        if fits:
            ratio *= (members.size - count - picked) / (count + batch - picked)
            picked += 1
    return (g, 0, batch, math.log(ratio)) if is_birth else (g, batch, batch, -math.log(ratio))


@kernel
def _update(
    position: Box,
    proposals: Proposals,
    prior: Pathways,
    levels: np.ndarray,
    odds: np.ndarray,
    collapsed: _Collapsed,
    order: np.ndarray,
    attempts: int,
    generator: Box,
) -> None:
    """`odds` are the covariates' at base odds of one. `order` must not depend on the state."""
    (target, state), rng, size = position.value, generator.value, 0
    for j in range(odds.size):
        size += state.included[j] * (odds[j] > 0)
    log_mass, own = np.empty(prior.log_base.size), np.empty(odds.size)
    for k, log_base in enumerate(prior.log_base):
        log_mass[k] = prior.log_base_mass[k] + size * log_base
        log_mass[k] -= _log_product(odds, math.exp(log_base))
    levels[-1] = _pick(log_mass, 0.0, rng)
    base = math.exp(prior.log_base[levels[-1]])

    for g in order:
        members, free = prior.members[prior.start[g] : prior.start[g + 1]], True
        for j in members:
            free &= collapsed.owner[j] < 0
        collapsed.size[g] = 0 if free else -1
        for j in members[: members.size * free]:
            collapsed.owner[j] = g
    # The other pathways get their Gibbs updates first, since those need every level.
    for collapse in (False, True):
        for g in order:
            if collapse != (collapsed.size[g] >= 0):
                continue
            members, count = prior.members[prior.start[g] : prior.start[g + 1]], 0
            _set_level(prior, levels, odds, g, np.int64(0))
            for i, j in enumerate(members):
                own[i], count = base * odds[j], count + state.included[j]
            for k, log_level in enumerate(prior.log_level_mass):
                factor = math.exp(k * prior.step[g])
                collapsed.log_mass[g, k] = log_level - _log_product(own[: members.size], factor)
            if collapse:
                collapsed.size[g] = count
            else:
                level = _pick(collapsed.log_mass[g], count * prior.step[g], rng)
                _set_level(prior, levels, odds, g, level)

    for _ in range(attempts):
        g, leaving, changes, log_ratio = _choose_members(state, prior, collapsed, rng)
        if not changes:
            continue
        count, sign = collapsed.size[g], -1 if leaving else 1
        for j in state.changed[:changes]:
            log_ratio += sign * math.log(base * odds[j])
        log_ratio += _log_count(prior, collapsed, g, count + sign * changes)
        log_ratio -= _log_count(prior, collapsed, g, count)
        log_ratio += propose_independent(target, state, proposals, leaving, changes, rng)
        limit = discordance_limit(target, state, log_ratio, rng)
        if limit >= 0 and try_blocks(target, state, leaving, changes, limit):
            collapsed.size[g] += sign * changes

    for g in order:
        if collapsed.size[g] >= 0:
            levels[g] = _pick(collapsed.log_mass[g], collapsed.size[g] * prior.step[g], rng)
