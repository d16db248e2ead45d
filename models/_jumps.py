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

from concordant.models._chain import (
    STRIDE,
    Chain,
    Lottery,
    Target,
    accept,
    change_block,
    copy_into,
    discordance_limit,
    draw_slab,
    log_spherical,
    make_lottery,
    pick,
    pick_weighted,
    sum_of_squares,
    winner,
)
from concordant.models._compile import hot, lean

MOVES = ("birth", "death", "swap", "exchange", "nudge")
_BIRTH, _DEATH, _SWAP, _EXCHANGE, _NUDGE = range(5)
# The ways to attempt them. The last three pick from the focus.
ATTEMPTS = ("birth or death", "swap", "nudge", "toggle", "exchange", "focused nudge")
_RESIZE, _REPLACE, _NUDGE_ANY, _TOGGLE, _TRADE = range(5)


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


@hot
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


@hot
def _enrol(chain: Chain, old: int, new: int) -> None:
    """Record that covariate `old` has left and `new` has come; -1 is none."""
    active, size = chain.active, chain.size
    if old >= 0:
        slot = 0
        while active[slot] != old:
            slot += 1
        size[0] -= 1
        active[slot], chain.included[old] = active[size[0]], 0
    if new >= 0:
        active[size[0]], chain.included[new] = new, 1
        size[0] += 1


@hot
def _replace(
    target: Target,
    chain: Chain,
    proposals: Proposals,
    old: int,
    new: int,
    log_ratio: float,
    rng: np.random.Generator,
) -> bool:
    """Try block `new` in place of block `old`; `log_ratio` is for how they were picked."""
    design, df, k = target.design, target.df, chain.size[0]
    source, first = design.start[max(old, 0)], design.start[max(new, 0)]
    leaving = chain.theta[source : design.start[old + 1]]
    arriving = chain.block[: design.start[new + 1] - first]

    if old == new and rng.random() < 0.6:
        stride = 0.2 + 1.2 * rng.random()
        for t in range(arriving.size):
            arriving[t] = leaving[t] + stride * proposals.sd[first + t] * rng.standard_normal()
        log_ratio += log_spherical(sum_of_squares(arriving), arriving.size, df)
        log_ratio -= log_spherical(sum_of_squares(leaving), leaving.size, df)
    else:
        if new >= 0:
            draw_slab(arriving, df, rng)
            for t in range(arriving.size):
                arriving[t] = proposals.mean[first + t] + proposals.sd[first + t] * arriving[t]
            log_ratio += _log_importance(arriving, first, proposals, df) + target.log_weight[new]
        if old >= 0:
            log_ratio -= _log_importance(leaving, source, proposals, df) + target.log_weight[old]
        log_ratio += target.log_size[k + (new >= 0) - (old >= 0)] - target.log_size[k]

    limit = discordance_limit(target.pair_cost, chain.discordant[0], log_ratio, rng)
    if not limit >= 0:
        return False
    score, gone = chain.score, leaving
    if old != new and min(old, new) >= 0:
        change_block(chain.trial, score, design, old, leaving, arriving[:0], chain.pending)
        score, gone = chain.trial, leaving[:0]
    change_block(
        chain.trial, score, design, new if new >= 0 else old, gone, arriving, chain.pending
    )
    if not accept(chain, target.n_positive, limit):
        return False
    if old != new:
        _enrol(chain, old, new)
        draw_slab(leaving, df, rng)
    copy_into(chain.theta[first:], arriving)
    return True


@hot
def _sign(mean: np.ndarray, i: int, j: int) -> float:
    """Whether terms i and j tend to act in the same direction."""
    return -1.0 if (mean[i] < 0) != (mean[j] < 0) else 1.0


@hot
def _exchange(
    target: Target, chain: Chain, mean: np.ndarray, a: int, b: int, rng: np.random.Generator
) -> bool:
    """Try to trade the places of included covariate `a` and any covariate `b` of its width."""
    design, start, both = target.design, target.design.start, chain.included[b]
    log_ratio = 0.0 if both else target.log_weight[b] - target.log_weight[a]
    limit = discordance_limit(target.pair_cost, chain.discordant[0], log_ratio, rng)
    score, theta, width = chain.score, chain.theta, start[a + 1] - start[a]
    for j, other in ((a, b), (b, a)):
        old = theta[start[j] : start[j] + width * chain.included[j]]
        new = chain.block[: width * chain.included[other]]
        for t in range(new.size):
            new[t] = _sign(mean, start[a] + t, start[b] + t) * theta[start[other] + t]
        change_block(chain.trial, score, design, j, old, new, chain.pending)
        score = chain.trial
    if not accept(chain, target.n_positive, limit):
        return False
    for t in range(width):
        i, j = start[a] + t, start[b] + t
        theta[i], theta[j] = _sign(mean, i, j) * theta[j], _sign(mean, i, j) * theta[i]
    if not both:
        _enrol(chain, a, b)
    return True


@hot
def _choose(
    chain: Chain, proposals: Proposals, attempt: int, ticket: float, rng: np.random.Generator
) -> tuple[int, int, float]:
    """Pick who leaves and who comes, or (-1, -1); and the log odds of picking the way back."""
    k, old, new, log_ratio = chain.size[0], -1, -1, 0.0
    if attempt >= _TOGGLE:
        j = (
            winner(proposals.focus, ticket)
            if attempt == _TOGGLE
            else pick_weighted(proposals.focus, rng)
        )
        if chain.included[j]:
            return j, (-1 if attempt == _TOGGLE else j), 0.0
        return -1, (j if attempt == _TOGGLE else -1), 0.0
    birth = attempt == _RESIZE and rng.random() < 0.5
    if not birth:
        if k == 0:
            return -1, -1, 0.0
        old = chain.active[pick(rng, k)]
        if attempt == _NUDGE_ANY:
            return old, old, 0.0
        log_ratio += proposals.log_appeal[old]
    if birth or attempt == _REPLACE:
        new = pick_weighted(proposals.appeal, rng)
        if chain.included[new]:
            return -1, -1, 0.0
        log_ratio -= proposals.log_appeal[new]
    if attempt == _RESIZE:
        log_ratio += -math.log(k + 1) if birth else math.log(k)
    return old, new, log_ratio


@lean
def jump(
    target: Target,
    chain: Chain,
    proposals: Proposals,
    attempts: int,
    tally: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Attempt moves, counting in a row of `tally` for each of MOVES those tried and accepted."""
    start, included, forced = target.design.start, chain.included, target.forced
    ticket = rng.random()
    for _ in range(attempts):
        attempt = pick_weighted(proposals.attempt, rng)
        if attempt == _TOGGLE:
            ticket = (ticket + STRIDE) % 1
        if attempt == _TRADE:
            a, b = pick_weighted(proposals.focus, rng), pick_weighted(proposals.focus, rng)
            a, b = (a, b) if included[a] else (b, a)
            unlike = start[a + 1] - start[a] != start[b + 1] - start[b]
            if a == b or unlike or not included[a] or (forced[a] and not included[b]):
                continue
            move, moved = _EXCHANGE, _exchange(target, chain, proposals.mean, a, b, rng)
        else:
            old, new, log_ratio = _choose(chain, proposals, attempt, ticket, rng)
            if max(old, new) < 0 or (old >= 0 and old != new and forced[old]):
                continue
            move = _NUDGE if old == new else _BIRTH if old < 0 else _DEATH if new < 0 else _SWAP
            moved = _replace(target, chain, proposals, old, new, log_ratio, rng)
        tally[move, 0] += 1
        tally[move, 1] += moved
