"""Leaps: many moves on a Gaussian surrogate of the posterior, then one exact correction.

With many rows the posterior is a narrow cone, and each look at the risk is dear. A leap walks on
a quadratic stand-in for lambda * L_n instead. The walk is reversible for the surrogate, so
accepting its end with the ratio of the true density to the surrogate's leaves the posterior
exactly invariant, however poor the surrogate is.

The risk ignores the coefficients' length, and a quadratic cannot. So a leap first draws an
auxiliary scale tau, such that the position u = tau * theta lies near the plane `gauge @ u = 1`
on which the quadratic was fitted, and holds it fixed.
"""

import math

import numpy as np

from ..._design.score import flush, queue_change
from ..._support.compile import Box, helper, kernel
from ..chance import STRIDE, draw_slab
from ..state import (
    Chain,
    Target,
    accept,
    copy_into,
    discordance_limit,
    draw_length,
    list_active,
    rescale,
    terms_of,
)
from .walk import Surrogate, Walk, move_entry, new_walk, stroll


@helper(reorder=True)
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@helper
def _stand_in(surrogate: Surrogate, walk: Walk) -> float:
    """The surrogate's value for lambda * L_n, up to a constant."""
    energy = -(_dot(walk.u, walk.pull) + _dot(walk.u, surrogate.linear)) / 2
    return energy - ((_dot(surrogate.gauge, walk.u) - 1) / surrogate.slack) ** 2 / 2


@kernel
def leap(
    position: Box, surrogate: Surrogate, length: float, attempts: int, greedy: bool, dice: Box
) -> int:
    """Attempt leaps of `length` surrogate moves on average, and count those accepted.

    `greedy`, for early warm-up only, also accepts any leap that lowers the risk. The chain's
    score is left stale.
    """
    (target, chain), rng = position.value, dice.value
    members, start, precision, linear, gauge, slack = surrogate[:6]
    first_term, theta = target.design.start, chain.theta
    walk = new_walk(surrogate, chain.drafts.shape[1])
    inside, u, pull = walk.inside, walk.u, walk.pull
    for a, j in enumerate(members):
        inside[a] = chain.included[j]
        for t in range((start[a + 1] - start[a]) * inside[a]):
            value = theta[first_term[j] + t]
            value = abs(value) if t < target.design.folded[j] else value
            move_entry(walk, precision, start[a] + t, value)
    old_u, old_pull = u.copy(), pull.copy()

    # Until the end, the true coefficients are `factor` times the chain's.
    accepted, tau, factor, ticket = 0, 1.0, 1.0, rng.random()
    if not _dot(gauge, u) > 0:
        return 0
    for _ in range(attempts):
        factor = draw_length(target, chain, factor, rng)
        height = 0.0
        while height <= 0:
            height = 1 + slack * rng.standard_normal()
        stretch = height / _dot(gauge, u)
        tau *= stretch
        for i in range(u.size):
            u[i] = old_u[i] = u[i] * stretch
            pull[i] = old_pull[i] = linear[i] - (linear[i] - pull[i]) * stretch
        walk.variance[:] = 0
        before = _stand_in(surrogate, walk)
        moves = 1 + int(length * (0.5 + rng.random()))
        stroll(target, surrogate, walk, chain.size[0], tau / factor, ticket, moves, rng)
        ticket = (ticket + moves * STRIDE) % 1

        new_height, moved = _dot(gauge, u), False
        if new_height > 0:
            # The auxiliary scale's density has the height as a factor.
            log_ratio = _stand_in(surrogate, walk) - before + math.log(new_height / height)
            limit = discordance_limit(target, chain, log_ratio, rng)
            if greedy:
                limit = max(limit, chain.discordant[0])
            stayed = not _score_end(target, chain, surrogate, walk, old_u, tau)
            moved = stayed or accept(target, chain, limit)
        if moved:
            accepted += 1
            _land(target, chain, surrogate, walk, old_u, tau, rng)
        else:
            copy_into(u, old_u)
            copy_into(pull, old_pull)
            for a, j in enumerate(members):
                inside[a] = chain.included[j]
    rescale(target, chain, factor)
    return accepted


@helper
def _has_moved(surrogate: Surrogate, walk: Walk, old_u: np.ndarray, a: int) -> bool:
    moved = False
    for entry in range(surrogate.start[a], surrogate.start[a + 1]):
        moved |= walk.u[entry] != old_u[entry]
    return moved


@helper
def _read_block(surrogate: Surrogate, walk: Walk, a: int, tau: float, block: np.ndarray) -> None:
    for t in range(block.size):
        block[t] = walk.u[surrogate.start[a] + t] / tau


@helper(inline=False)
def _score_end(
    target: Target, chain: Chain, surrogate: Surrogate, walk: Walk, old_u: np.ndarray, tau: float
) -> bool:
    """Write the score of the walk's end into the chain's `trial`; tell whether it has moved."""
    design, waiting, moved = target.design, np.int64(0), False
    copy_into(chain.trial, chain.score)
    for a, j in enumerate(surrogate.members):
        if _has_moved(surrogate, walk, old_u, a):
            block = chain.theta[terms_of(target.design.start, j)]
            old = block[: block.size * chain.included[j]]
            new = chain.drafts[0, : block.size * walk.inside[a]]
            _read_block(surrogate, walk, a, tau, new)
            waiting = queue_change(chain.trial, design, j, old, new, chain.pending, waiting)
            moved = True
    flush(chain.trial, design, chain.pending, waiting)
    return moved


@helper(inline=False)
def _land(
    target: Target,
    chain: Chain,
    surrogate: Surrogate,
    walk: Walk,
    old_u: np.ndarray,
    tau: float,
    rng: np.random.Generator,
) -> None:
    """Give the chain the indicators and coefficients of the walk's end."""
    for a, j in enumerate(surrogate.members):
        if _has_moved(surrogate, walk, old_u, a):
            block = chain.theta[terms_of(target.design.start, j)]
            chain.included[j] = walk.inside[a]
            if walk.inside[a]:
                new = chain.drafts[0, : block.size]
                _read_block(surrogate, walk, a, tau, new)
                # A walk moves the absolute values of folded coefficients, and leaves their signs.
                for t in range(target.design.folded[j]):
                    new[t] = new[t] if block[t] >= 0 else -new[t]
                copy_into(block, new)
            else:
                draw_slab(block, target.df, rng)
    list_active(chain)
