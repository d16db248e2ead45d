"""Jumps between models, one or two covariates at a time.

A birth adds a covariate with coefficients from its own proposal, a death drops one, and a swap
does both. An exchange trades two covariates' indicators and coefficients, so that a rival can take
over a leading part at once. A nudge perturbs or redraws a block. Each is a Metropolis-Hastings
move on the exact risk, whatever the proposals are.

Most included covariates come and go quickly, and the Monte Carlo error lies with a few that do
not. So some moves range over all covariates, and the others keep to those few: the focus.
"""

import math
from typing import NamedTuple

import numpy as np

from .._design.score import change_block
from .._support.compile import helper
from .chance import (
    STRIDE,
    Lottery,
    draw_slab,
    log_spherical,
    make_lottery,
    pick,
    pick_weighted,
    sum_of_squares,
    winner,
)
from .state import Chain, Target, accept, copy_into, discordance_limit, try_block

MOVES = ("birth", "death", "swap", "exchange", "nudge")
_BIRTH, _DEATH, _SWAP, _EXCHANGE, _NUDGE, _NOTHING = range(6)
# The ways to attempt them. The last two pick from the focus.
ATTEMPTS = ("birth or death", "swap", "nudge", "toggle", "exchange")
_RESIZE, _REPLACE, _NUDGE_ANY, _TOGGLE, _TRADE = range(5)
# The share of nudges that take a step, where the others redraw the block.
_STEPPING = 0.6


class Proposals(NamedTuple):
    """Where the moves aim."""

    attempt: Lottery  # picks one of ATTEMPTS
    appeal: Lottery  # picks a newcomer
    log_appeal: np.ndarray
    focus: Lottery
    mean: np.ndarray  # by term; a new block is mean + sd * a draw from the slab
    sd: np.ndarray


def make_proposals(
    shares: np.ndarray, appeal: np.ndarray, focus: np.ndarray, mean: np.ndarray, sd: np.ndarray
) -> Proposals:
    newcomers = make_lottery(appeal), np.log(appeal / appeal.sum())
    return Proposals(make_lottery(shares), *newcomers, make_lottery(focus), mean, sd)


@helper
def _log_importance(block: np.ndarray, first: int, proposals: Proposals, df: float) -> float:
    """Log of the slab's density over the proposal's, at one block."""
    square, volume, log_volume = 0.0, 1.0, 0.0
    for t in range(block.size):
        square += ((block[t] - proposals.mean[first + t]) / proposals.sd[first + t]) ** 2
        volume *= proposals.sd[first + t]
        if t % 16 == 15:  # often enough to stay in range, and logs are dear
            log_volume += math.log(volume)
            volume = 1.0
    slab = log_spherical(sum_of_squares(block), block.size, df)
    return slab - log_spherical(square, block.size, df) + log_volume + math.log(volume)


@helper
def _propose(
    block: np.ndarray, first: int, proposals: Proposals, df: float, rng: np.random.Generator
) -> float:
    """Fill a block from its proposal, and return its `_log_importance`."""
    draw_slab(block, df, rng)
    for t in range(block.size):
        block[t] = proposals.mean[first + t] + proposals.sd[first + t] * block[t]
    return _log_importance(block, first, proposals, df)


@helper
def _jump_once(
    target: Target,
    chain: Chain,
    proposals: Proposals,
    move: int,
    old: int,
    new: int,
    log_ratio: float,
    rng: np.random.Generator,
) -> bool:
    """Try a birth of `new`, a death of `old` or a swap; `log_ratio` is for how they were picked."""
    design, start, df, k = target.design, target.design.start, target.df, chain.size[0]
    leaves, arrives = move != _BIRTH, move != _DEATH
    leaving = chain.theta[start[old] : start[old + 1]]
    arriving, absent = chain.block[: start[new + 1] - start[new]], chain.block[:0]
    if arrives:
        log_ratio += _propose(arriving, start[new], proposals, df, rng) + target.log_weight[new]
    if leaves:
        log_ratio -= _log_importance(leaving, start[old], proposals, df) + target.log_weight[old]
    log_ratio += target.log_size[k + arrives - leaves] - target.log_size[k]
    limit = discordance_limit(target, chain, log_ratio, rng)
    if not limit >= 0:
        return False
    if leaves:
        change_block(chain.trial, chain.score, design, old, leaving, absent, chain.pending)
    if arrives:
        score = chain.trial if leaves else chain.score
        change_block(chain.trial, score, design, new, absent, arriving, chain.pending)
    if not accept(target, chain, limit):
        return False
    if leaves:
        _dismiss(chain, old)
        draw_slab(leaving, df, rng)
    if arrives:
        _enrol(chain, new)
        copy_into(chain.theta[start[new] :], arriving)
    return True


@helper
def _dismiss(chain: Chain, j: int) -> None:
    slot = 0
    while chain.active[slot] != j:
        slot += 1
    chain.size[0] -= 1
    chain.active[slot], chain.included[j] = chain.active[chain.size[0]], 0


@helper
def _enrol(chain: Chain, j: int) -> None:
    chain.active[chain.size[0]], chain.included[j] = j, 1
    chain.size[0] += 1


@helper
def _nudge(
    target: Target, chain: Chain, proposals: Proposals, j: int, rng: np.random.Generator
) -> bool:
    """Try other coefficients for included covariate j."""
    first, df = target.design.start[j], target.df
    block = chain.theta[first : target.design.start[j + 1]]
    new = chain.block[: block.size]
    if rng.random() < _STEPPING:
        stride = 0.2 + 1.2 * rng.random()
        for t in range(new.size):
            new[t] = block[t] + stride * proposals.sd[first + t] * rng.standard_normal()
        log_ratio = log_spherical(sum_of_squares(new), new.size, df)
        log_ratio -= log_spherical(sum_of_squares(block), block.size, df)
    else:
        log_ratio = _propose(new, first, proposals, df, rng)
        log_ratio -= _log_importance(block, first, proposals, df)
    return try_block(target, chain, j, new, discordance_limit(target, chain, log_ratio, rng))


@helper
def _sign(mean: np.ndarray, i: int, j: int) -> float:
    """Whether terms i and j tend to act in the same direction."""
    return -1.0 if (mean[i] < 0) != (mean[j] < 0) else 1.0


@helper
def _exchange(
    target: Target, chain: Chain, mean: np.ndarray, a: int, b: int, rng: np.random.Generator
) -> bool:
    """Try to trade the places of included covariate `a` and any covariate `b` of its width."""
    design, start, both = target.design, target.design.start, chain.included[b]
    log_ratio = 0.0 if both else target.log_weight[b] - target.log_weight[a]
    limit = discordance_limit(target, chain, log_ratio, rng)
    score, theta, width = chain.score, chain.theta, start[a + 1] - start[a]
    for j, other in ((a, b), (b, a)):
        old = theta[start[j] : start[j] + width * chain.included[j]]
        new = chain.block[: width * chain.included[other]]
        for t in range(new.size):
            new[t] = _sign(mean, start[a] + t, start[b] + t) * theta[start[other] + t]
        change_block(chain.trial, score, design, j, old, new, chain.pending)
        score = chain.trial
    if not accept(target, chain, limit):
        return False
    for t in range(width):
        i, j = start[a] + t, start[b] + t
        theta[i], theta[j] = _sign(mean, i, j) * theta[j], _sign(mean, i, j) * theta[i]
    if not both:
        _dismiss(chain, a)
        _enrol(chain, b)
    return True


@helper
def _choose(
    chain: Chain, proposals: Proposals, attempt: int, ticket: float, rng: np.random.Generator
) -> tuple[int, int, int, float]:
    """Pick a move, who leaves and who comes; also return the log odds of picking the way back."""
    k, included, log_appeal = chain.size[0], chain.included, proposals.log_appeal
    if attempt == _TOGGLE:
        j = winner(proposals.focus, ticket)
        return (_DEATH if included[j] else _BIRTH), j, j, 0.0
    if attempt == _TRADE:
        a, b = pick_weighted(proposals.focus, rng), pick_weighted(proposals.focus, rng)
        a, b = (a, b) if included[a] else (b, a)
        return (_EXCHANGE if included[a] and a != b else _NOTHING), a, b, 0.0
    new = pick_weighted(proposals.appeal, rng)
    if attempt == _RESIZE and rng.random() < 0.5:
        return (_NOTHING if included[new] else _BIRTH), new, new, -log_appeal[new] - math.log(k + 1)
    if k == 0:
        return _NOTHING, new, new, 0.0
    old = chain.active[pick(rng, k)]
    if attempt == _RESIZE:
        return _DEATH, old, old, log_appeal[old] + math.log(k)
    if attempt == _REPLACE:
        return (_NOTHING if included[new] else _SWAP), old, new, log_appeal[old] - log_appeal[new]
    return _NUDGE, old, old, 0.0


@helper(inline=False)
def jump(
    target: Target,
    chain: Chain,
    proposals: Proposals,
    attempts: int,
    tally: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Attempt moves, counting in a row of `tally` for each of MOVES those tried and accepted."""
    start, ticket = target.design.start, rng.random()
    for _ in range(attempts):
        attempt = pick_weighted(proposals.attempt, rng)
        if attempt == _TOGGLE:
            ticket = (ticket + STRIDE) % 1
        move, old, new, log_ratio = _choose(chain, proposals, attempt, ticket, rng)
        drops = move in (_DEATH, _SWAP) or (move == _EXCHANGE and not chain.included[new])
        if move == _NOTHING or (drops and target.forced[old]):
            continue
        if move == _NUDGE:
            moved = _nudge(target, chain, proposals, old, rng)
        elif move != _EXCHANGE:
            moved = _jump_once(target, chain, proposals, move, old, new, log_ratio, rng)
        elif start[old + 1] - start[old] == start[new + 1] - start[new]:
            moved = _exchange(target, chain, proposals.mean, old, new, rng)
        else:
            continue
        tally[move, 0] += 1
        tally[move, 1] += moved
