"""Jumps between models.

A birth adds covariates with coefficients from their own proposals, a death drops some, and a swap
does both. In a large model each covariate matters little, so these move a bundle at a time. An
exchange trades two covariates' indicators and coefficients, so that a rival can take over a leading
part at once. A nudge perturbs or redraws a block. Each is a Metropolis-Hastings move on the exact
risk, whatever the proposals are.

Most included covariates come and go quickly, and the Monte Carlo error lies with a few that do
not. So some moves range over all covariates, and the others keep to those few: the focus.
"""

import math
from typing import NamedTuple

import numpy as np

from .._support.compile import Box, helper, kernel
from .chance import (
    STRIDE,
    Lottery,
    draw_slab,
    log_spherical_ratio,
    make_lottery,
    pick,
    pick_weighted,
    sum_of_squares,
    winner,
)
from .state import MOST_CHANGED, Chain, Target, discordance_limit, terms_of, try_drafts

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
    log_sd: np.ndarray
    bundle: int  # the most covariates that come, or go, at once


def make_proposals(
    shares: np.ndarray,
    bundle: int,
    appeal: np.ndarray,
    focus: np.ndarray,
    mean: np.ndarray,
    sd: np.ndarray,
) -> Proposals:
    picks = make_lottery(shares), make_lottery(appeal), np.log(appeal / appeal.sum())
    bundle = min(bundle, MOST_CHANGED // 2)
    return Proposals(*picks, make_lottery(focus), mean, sd, np.log(sd), bundle)


@helper
def _log_importance(block: np.ndarray, first: int, proposals: Proposals, df: float) -> float:
    """Log of the slab's density over the proposal's, at one block."""
    own, square, log_volume = 0.0, 0.0, 0.0
    for t in range(block.size):
        own += block[t] ** 2
        square += ((block[t] - proposals.mean[first + t]) / proposals.sd[first + t]) ** 2
        log_volume += proposals.log_sd[first + t]
    return log_spherical_ratio(own, square, block.size, df) + log_volume


@helper
def _draft_step(
    target: Target, chain: Chain, proposals: Proposals, j: int, rng: np.random.Generator
) -> float:
    """Perturb a block, and return the log ratio of the slab's densities."""
    block, first = chain.theta[terms_of(target.design.start, j)], target.design.start[j]
    draft, stride = chain.drafts[0, : block.size], 0.2 + 1.2 * rng.random()
    for t in range(block.size):
        draft[t] = block[t] + stride * proposals.sd[first + t] * rng.standard_normal()
    return log_spherical_ratio(sum_of_squares(draft), sum_of_squares(block), block.size, target.df)


@helper
def _draft_exchange(target: Target, chain: Chain, mean: np.ndarray) -> None:
    """Trade two blocks, turning round the terms that tend to act in opposite directions."""
    start, a, b = target.design.start, chain.changed[0], chain.changed[1]
    for t in range(start[a + 1] - start[a]):
        i, j = start[a] + t, start[b] + t
        sign = -1.0 if (mean[i] < 0) != (mean[j] < 0) else 1.0
        chain.drafts[0, t], chain.drafts[1, t] = sign * chain.theta[j], sign * chain.theta[i]


@helper
def _draft_afresh(
    target: Target,
    chain: Chain,
    proposals: Proposals,
    leaving: int,
    changes: int,
    rng: np.random.Generator,
) -> float:
    """Drop the present blocks, and draw the new ones from their proposals; return the log ratio."""
    start, df, log_ratio = target.design.start, target.df, 0.0
    for i in range(changes):
        j = chain.changed[i]
        block, first = chain.theta[terms_of(start, j)], start[j]
        if chain.included[j]:
            log_ratio -= _log_importance(block, first, proposals, df)
        if i >= leaving:
            draft = chain.drafts[i, : block.size]
            draw_slab(draft, df, rng)
            for t in range(draft.size):
                draft[t] = proposals.mean[first + t] + proposals.sd[first + t] * draft[t]
            log_ratio += _log_importance(draft, first, proposals, df)
    return log_ratio


@helper
def _choose_bundle(
    chain: Chain, proposals: Proposals, attempt: int, rng: np.random.Generator
) -> tuple[int, int, int, float]:
    """As `_choose`, for a birth, death or swap. The picks are independent, and a repeat fails."""
    k, changed, log_ratio = chain.size[0], chain.changed, 0.0
    move = _SWAP if attempt == _REPLACE else _BIRTH if rng.random() < 0.5 else _DEATH
    bundle = 1 + int(proposals.bundle * rng.random() ** 2)
    leaving, coming = bundle * (move != _BIRTH), bundle * (move != _DEATH)
    if leaving > k:
        return _NOTHING, 0, 0, 0.0
    for i in range(leaving + coming):
        j = chain.active[pick(rng, k)] if i < leaving else pick_weighted(proposals.appeal, rng)
        fails = i >= leaving and chain.included[j] > 0
        for earlier in range(i):
            fails |= changed[earlier] == j
        if fails:
            return _NOTHING, 0, 0, 0.0
        changed[i] = j
        log_ratio += proposals.log_appeal[j] if i < leaving else -proposals.log_appeal[j]
    if move != _SWAP:
        log_ratio += (leaving - coming) * math.log(k + coming)
    return move, leaving, leaving + coming, log_ratio


@helper
def _choose(
    chain: Chain, proposals: Proposals, attempt: int, ticket: float, rng: np.random.Generator
) -> tuple[int, int, int, float]:
    """Pick a move, and list its covariates in `chain.changed`.

    Returns the move, how many leave, how many change, and the log odds of picking the way back.
    """
    included, changed = chain.included, chain.changed
    if attempt in (_RESIZE, _REPLACE):
        return _choose_bundle(chain, proposals, attempt, rng)
    if attempt == _NUDGE_ANY:
        changed[0] = chain.active[pick(rng, chain.size[0])]
        return (_NUDGE if chain.size[0] else _NOTHING), 0, 1, 0.0
    if attempt == _TOGGLE:
        j = changed[0] = winner(proposals.focus, ticket)
        return (_DEATH, 1, 1, 0.0) if included[j] else (_BIRTH, 0, 1, 0.0)
    a, b = pick_weighted(proposals.focus, rng), pick_weighted(proposals.focus, rng)
    a, b = changed[0], changed[1] = (a, b) if included[a] else (b, a)
    return (_EXCHANGE if included[a] and a != b else _NOTHING), 1 - included[b], 2, 0.0


@helper
def _log_prior_ratio(target: Target, chain: Chain, leaving: int, changes: int) -> float:
    """For the model alone."""
    size, log_ratio = chain.size[0] - leaving, 0.0
    for i in range(changes):
        j = chain.changed[i]
        if i < leaving:
            log_ratio -= np.inf if target.forced[j] else target.log_weight[j]
        elif not chain.included[j]:
            size, log_ratio = size + 1, log_ratio + target.log_weight[j]
    return log_ratio + target.log_size[size] - target.log_size[chain.size[0]]


@helper
def _redraw_departed(target: Target, chain: Chain, count: int, rng: np.random.Generator) -> None:
    for j in chain.changed[:count]:
        draw_slab(chain.theta[terms_of(target.design.start, j)], target.df, rng)


@kernel
def jump(position: Box, proposals: Proposals, attempts: int, tally: np.ndarray, dice: Box) -> None:
    """Attempt moves, counting in a row of `tally` for each of MOVES those tried and accepted."""
    (target, chain), rng = position.value, dice.value
    start, changed, ticket = target.design.start, chain.changed, rng.random()
    for _ in range(attempts):
        attempt = pick_weighted(proposals.attempt, rng)
        if attempt == _TOGGLE:
            ticket += STRIDE - (ticket >= 1 - STRIDE)
        move, leaving, changes, log_ratio = _choose(chain, proposals, attempt, ticket, rng)
        if move == _NOTHING:
            continue
        log_ratio += _log_prior_ratio(target, chain, leaving, changes)
        if log_ratio == -np.inf:
            continue
        if move == _EXCHANGE:
            a, b = changed[0], changed[1]
            if start[a + 1] - start[a] != start[b + 1] - start[b]:
                continue
            _draft_exchange(target, chain, proposals.mean)
        elif move == _NUDGE and rng.random() < _STEPPING:
            log_ratio += _draft_step(target, chain, proposals, changed[0], rng)
        else:
            log_ratio += _draft_afresh(target, chain, proposals, leaving, changes, rng)
        limit = discordance_limit(target, chain, log_ratio, rng)
        moved = limit >= 0 and try_drafts(target, chain, leaving, changes, limit)
        _redraw_departed(target, chain, leaving * moved, rng)
        tally[move, 0] += 1
        tally[move, 1] += moved
