"""Metropolis-Hastings moves between models, on the exact risk.

- A birth adds covariates with coefficients from an informed proposal, and a death drops some. In a
  large model each covariate matters little, so several go in one move.
- An exchange trades two covariates' indicators and coefficients, so that a correlated covariate can
  replace one with a large effect in a single move.
- An update, called "nudge" in the sampler statistics, is a random-walk or independence proposal for
  one included block. So is a joint update of the blocks that are nearly always included.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._design.score import terms_of
from .._support.compile import Box, helper, kernel
from .differences import Archive, propose_difference
from .exchanges import Exchanges
from .slab import Slab, draw_slab, log_slab_ratio
from .state import MOST_CHANGED, State, Target, discordance_limit, try_blocks
from .variates import (
    Categorical,
    categorical_quantile,
    draw_categorical,
    draw_index,
    make_categorical,
    sum_of_squares,
)

MOVES = ("birth", "death", "exchange", "nudge")
_BIRTH, _DEATH, _EXCHANGE, _UPDATE, _NOTHING = range(5)
# The ways to choose a move and its covariates.
ATTEMPTS = ("birth or death", "nudge", "exchange", "joint update")
_RESIZE, _UPDATE_ANY, _EXCHANGE_ANY, _UPDATE_JOINTLY = range(4)
# The share of updates that are random-walk steps; the others are independence proposals. The second
# is for a slab that is a mixture, under which most blocks are far shorter than a step.
_RANDOM_WALK_SHARE = 0.6, 0.1


class Proposals(NamedTuple):
    """The proposal distributions of the moves."""

    attempt: Categorical  # picks one of ATTEMPTS
    birth: Categorical  # picks a covariate to add
    log_birth: np.ndarray  # the logs of those probabilities
    mean: np.ndarray  # by term; a new block is mean + sd * a draw from the slab
    sd: np.ndarray
    log_sd: np.ndarray
    batch: int  # the most covariates that come, or go, at once
    exchanges: Exchanges
    archive: Archive
    components: np.ndarray  # for a slab that is a mixture: see `_component_table`


def _component_table(target: Target, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """For each covariate, the cumulative probabilities of proposing each component of the slab.

    `mean` and `sd` are read as a Gaussian likelihood times a standard normal prior. A proposal is
    that likelihood times the slab.
    """
    if not (mixture := target.slab.mixture).size:
        return np.zeros((0, 0))
    variance = 1 / (np.maximum(sd**-2 - 1, 0)[:, None] + 1 / mixture[0])
    by_term = (np.log(variance) - mixture[1] + variance * (mean / sd**2)[:, None] ** 2) / 2
    log_mass = mixture[2] + np.add.reduceat(by_term, target.design.start[:-1])
    return softmax(log_mass, axis=1).cumsum(axis=1)


def make_proposals(
    target: Target,
    shares: np.ndarray,
    batch: int,
    exchanges: Exchanges,
    archive: Archive,
    birth: np.ndarray,
    mean: np.ndarray,
    sd: np.ndarray,
) -> Proposals:
    picks = make_categorical(shares), make_categorical(birth), np.log(birth / birth.sum())
    batch = min(batch, MOST_CHANGED)
    components = _component_table(target, mean, sd)
    return Proposals(*picks, mean, sd, np.log(sd), batch, exchanges, archive, components)


@helper
def _log_importance(block: np.ndarray, first: int, proposals: Proposals, slab: Slab) -> float:
    """Log of the slab's density over the proposal's, at one block."""
    own, square, log_volume = 0.0, 0.0, 0.0
    for t in range(block.size):
        own += block[t] ** 2
        square += ((block[t] - proposals.mean[first + t]) / proposals.sd[first + t]) ** 2
        log_volume += proposals.log_sd[first + t]
    return log_slab_ratio(own, square, block.size, slab) + log_volume


@helper
def _propose_random_walk(
    target: Target, state: State, proposals: Proposals, j: int, rng: np.random.Generator
) -> float:
    """Perturb a block, and return the log ratio of the slab's densities."""
    block, first = state.theta[terms_of(target.design.start, j)], target.design.start[j]
    proposal, step_size = state.proposed[0, : block.size], 0.2 + 1.2 * rng.random()
    for t in range(block.size):
        proposal[t] = block[t] + step_size * proposals.sd[first + t] * rng.standard_normal()
    return log_slab_ratio(sum_of_squares(proposal), sum_of_squares(block), block.size, target.slab)


@helper(inline=False)
def _propose_from_mixture(
    target: Target, state: State, proposals: Proposals, j: int, rng: np.random.Generator
) -> float:
    """Draw an included block afresh, as `_component_table` says, and return the log ratio."""
    first, k, uniform, log_ratio = target.design.start[j], 0, rng.random(), 0.0
    while k < proposals.components.shape[1] - 1 and proposals.components[j, k] < uniform:
        k += 1
    for t in range(target.design.start[j + 1] - first):
        inverse, old = proposals.sd[first + t] ** -2, state.theta[first + t]
        linear, precision = proposals.mean[first + t] * inverse, max(inverse - 1, 0.0)
        variance = 1 / (precision + 1 / target.slab.mixture[0, k])
        new = state.proposed[0, t] = variance * linear + math.sqrt(variance) * rng.standard_normal()
        log_ratio += (old - new) * (linear - precision * (old + new) / 2)
    return log_ratio


@helper
def _propose_exchange(target: Target, state: State, exchanges: Exchanges) -> None:
    """Trade two blocks of equal width, changing the signs of terms that act in opposite ways."""
    start, a, b = target.design.start, state.changed[0], state.changed[1]
    signs = exchanges.sign[exchanges.slot[a], exchanges.slot[b]]
    for t in range(start[a + 1] - start[a]):
        sign = signs[t] if t < signs.size else 1
        state.proposed[0, t] = sign * state.theta[start[b] + t]
        state.proposed[1, t] = sign * state.theta[start[a] + t]


@helper
def propose_independent(
    target: Target,
    state: State,
    proposals: Proposals,
    leaving: int,
    changes: int,
    rng: np.random.Generator,
) -> float:
    """Drop the present blocks, and draw the new ones from their proposals; return the log ratio."""
    start, slab, log_ratio = target.design.start, target.slab, 0.0
    for i in range(changes):
        j = state.changed[i]
        block, first = state.theta[terms_of(start, j)], start[j]
        if state.included[j]:
            log_ratio -= _log_importance(block, first, proposals, slab)
        if i >= leaving:
            proposal = state.proposed[i, : block.size]
            draw_slab(proposal, slab, rng)
            for t in range(proposal.size):
                proposal[t] = proposals.mean[first + t] + proposals.sd[first + t] * proposal[t]
            log_ratio += _log_importance(proposal, first, proposals, slab)
    return log_ratio


@helper
def _choose_batch(
    state: State, proposals: Proposals, rng: np.random.Generator
) -> tuple[int, int, int, float]:
    """As `_choose`, for a birth or a death. The picks are independent, and a repeat fails."""
    k, changed, is_birth = state.size[0], state.changed, rng.random() < 0.5
    batch = 1 + int(proposals.batch * rng.random() ** 2)
    if batch > k and not is_birth:
        return _NOTHING, 0, 0, 0.0
    # The log ratio for the death that goes from the larger model to the smaller.
    log_ratio = batch * math.log(k + batch * is_birth)
    for i in range(batch):
        j = draw_categorical(proposals.birth, rng) if is_birth else state.active[draw_index(rng, k)]
        fails = is_birth and state.included[j] > 0
        for earlier in range(i):
            fails |= changed[earlier] == j
        if fails:
            return _NOTHING, 0, 0, 0.0
        changed[i] = j
        log_ratio += proposals.log_birth[j]
    return (_BIRTH, 0, batch, -log_ratio) if is_birth else (_DEATH, batch, batch, log_ratio)


@helper
def _choose_exchange(
    target: Target, state: State, exchanges: Exchanges, rng: np.random.Generator
) -> tuple[int, int, int, float]:
    """As `_choose`: an included candidate, by its block's squared length, and then its partner.

    The reverse move picks the same block in its new place, and is as likely to.
    """
    candidates, a, total, ceiling, m = exchanges.candidates, -1, 0.0, 0.0, exchanges.candidates.size
    for j in state.active[: state.size[0]]:
        if exchanges.slot[j] >= 0:
            total += sum_of_squares(state.theta[terms_of(target.design.start, j)])
            if total >= ceiling:
                a, ceiling = exchanges.slot[j], total / rng.random()
    b = categorical_quantile(exchanges.partner, (max(a, 0) + rng.random()) / m) - a * m
    if a < 0 or b == a or not 0 <= b < m:
        return _NOTHING, 0, 0, 0.0
    state.changed[0], state.changed[1] = candidates[a], candidates[b]
    leaving = 1 - state.included[candidates[b]]
    return _EXCHANGE, leaving, 2, exchanges.log_total[a] - exchanges.log_total[b]


@helper
def _choose(
    target: Target, state: State, proposals: Proposals, attempt: int, rng: np.random.Generator
) -> tuple[int, int, int, float]:
    """Pick a move, and list its covariates in `state.changed`.

    Returns the move, how many covariates leave, how many change, and the log ratio of the
    probabilities of picking the reverse move and this one.
    """
    if attempt == _RESIZE:
        return _choose_batch(state, proposals, rng)
    if attempt == _UPDATE_JOINTLY:
        return _UPDATE, 0, 0, 0.0
    if attempt == _UPDATE_ANY:
        state.changed[0] = state.active[draw_index(rng, state.size[0])]
        return (_UPDATE if state.size[0] else _NOTHING), 0, 1, 0.0
    return _choose_exchange(target, state, proposals.exchanges, rng)


@helper
def log_prior_ratio(target: Target, state: State, leaving: int, changes: int) -> float:
    """The log ratio of the prior probabilities of the proposed model and the present one."""
    size, log_ratio = state.size[0] - leaving, 0.0
    for i in range(changes):
        j = state.changed[i]
        if i < leaving:
            log_ratio -= np.inf if target.forced[j] else target.log_weight[j]
        elif not state.included[j]:
            size, log_ratio = size + 1, log_ratio + target.log_weight[j]
    return log_ratio + target.log_size[size] - target.log_size[state.size[0]]


@kernel
def jump(
    position: Box, proposals: Proposals, attempts: int, counts: np.ndarray, generator: Box
) -> None:
    """Attempt moves, counting in a row of `counts` for each of MOVES those tried and accepted."""
    (target, state), rng = position.value, generator.value
    random_walks = _RANDOM_WALK_SHARE[1 if proposals.components.size else 0]
    for _ in range(attempts):
        attempt = draw_categorical(proposals.attempt, rng)
        move, leaving, changes, log_ratio = _choose(target, state, proposals, attempt, rng)
        if move == _NOTHING:
            continue
        log_ratio += log_prior_ratio(target, state, leaving, changes)
        if log_ratio == -np.inf:
            continue
        if attempt == _UPDATE_JOINTLY:
            changes, log_ratio = propose_difference(target, state, proposals.archive, rng)
        elif move == _EXCHANGE:
            _propose_exchange(target, state, proposals.exchanges)
        elif move == _UPDATE and rng.random() < random_walks:
            log_ratio += _propose_random_walk(target, state, proposals, state.changed[0], rng)
        elif move == _UPDATE and proposals.components.size:
            log_ratio += _propose_from_mixture(target, state, proposals, state.changed[0], rng)
        else:
            log_ratio += propose_independent(target, state, proposals, leaving, changes, rng)
        limit = discordance_limit(target, state, log_ratio, rng)
        moved = changes > 0 and limit >= 0 and try_blocks(target, state, leaving, changes, limit)
        counts[move, 0] += 1
        counts[move, 1] += moved
