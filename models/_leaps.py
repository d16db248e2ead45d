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

from concordant.models._chain import (
    STRIDE,
    Chain,
    Target,
    accept,
    copy_into,
    discordance_limit,
    draw_length,
    draw_slab,
    flush,
    list_active,
    queue_change,
    rescale,
)
from concordant.models._compile import called, hot, kernel, reordering
from concordant.models._walk import Surrogate, Walk, move_entry, new_walk, stroll


@reordering
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@hot
def _stand_in(surrogate: Surrogate, walk: Walk) -> float:
    """The surrogate's value for lambda * L_n, up to a constant."""
    energy = -(_dot(walk.u, walk.pull) + _dot(walk.u, surrogate.linear)) / 2
    return energy - ((_dot(surrogate.gauge, walk.u) - 1) / surrogate.slack) ** 2 / 2


@kernel
def leap(
    target: Target,
    chain: Chain,
    surrogate: Surrogate,
    length: float,
    attempts: int,
    greedy: bool,
    rng: np.random.Generator,
) -> int:
    """Attempt leaps of `length` surrogate moves on average, and count those accepted.

    `greedy`, for early warm-up only, also accepts any leap that lowers the risk. The chain's
    score is left stale.
    """
    members, start, precision, linear, gauge, slack = surrogate[:6]
    first_term, theta, walk = (
        target.design.start,
        chain.theta,
        new_walk(surrogate, chain.block.size),
    )
    inside, u, pull = walk.inside, walk.u, walk.pull
    for a, j in enumerate(members):
        inside[a] = chain.included[j]
        for t in range((start[a + 1] - start[a]) * inside[a]):
            move_entry(walk, precision, start[a] + t, theta[first_term[j] + t])
    old_u, old_pull = u.copy(), pull.copy()

    # Until the end, the true coefficients are `factor` times the chain's.
    accepted, tau, factor, ticket = 0, 1.0, 1.0, rng.random()
    if not _dot(gauge, u) > 0:
        return 0
    for _ in range(attempts):
        factor = draw_length(target, chain.active[: chain.size[0]], theta, factor, rng)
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
        # The walk is reversible because it is as likely to make its moves in reverse order.
        moves = 1 + int(length * (0.5 + rng.random()))
        last = ticket + (moves - 1) * STRIDE
        tickets = (ticket, STRIDE, moves) if rng.random() < 0.5 else (last, -STRIDE, moves)
        stroll(target, surrogate, walk, chain.size[0], tau / factor, tickets, rng)
        ticket = (last + STRIDE) % 1

        new_height, moved = _dot(gauge, u), False
        if new_height > 0:
            # The auxiliary scale's density has the height as a factor.
            log_ratio = _stand_in(surrogate, walk) - before + math.log(new_height / height)
            limit = discordance_limit(target.pair_cost, chain.discordant[0], log_ratio, rng)
            if greedy:
                limit = max(limit, chain.discordant[0])
            moved = _try(target, chain, surrogate, walk, old_u, tau, limit, rng)
        if moved:
            accepted += 1
            chain.size[0] = list_active(chain.included, chain.active)
        else:
            copy_into(u, old_u)
            copy_into(pull, old_pull)
            for a, j in enumerate(members):
                inside[a] = chain.included[j]
    rescale(target.design, chain.active[: chain.size[0]], theta, factor)
    return accepted


@called
def _try(
    target: Target,
    chain: Chain,
    surrogate: Surrogate,
    walk: Walk,
    old_u: np.ndarray,
    tau: float,
    limit: float,
    rng: np.random.Generator,
) -> bool:
    """Score the walk's end exactly, and move the chain there if it is within the limit."""
    design, start, waiting, changed = target.design, surrogate.start, 0, False
    copy_into(chain.trial, chain.score)
    for writing in (False, True):
        for a, j in enumerate(surrogate.members):
            same = True
            for entry in range(start[a], start[a + 1]):
                same &= walk.u[entry] == old_u[entry]
            if same:
                continue
            block = chain.theta[design.start[j] : design.start[j + 1]]
            new = chain.block[: block.size * walk.inside[a]]
            for t in range(new.size):
                new[t] = walk.u[start[a] + t] / tau
            if not writing:
                old = block[: block.size * chain.included[j]]
                waiting = queue_change(chain.trial, design, j, old, new, chain.pending, waiting)
                changed = True
            elif walk.inside[a]:
                chain.included[j] = 1
                copy_into(block, new)
            else:
                chain.included[j] = 0
                draw_slab(block, target.df, rng)
        if changed and not writing:
            flush(chain.trial, design, chain.pending, waiting)
            if not accept(chain, target.n_positive, limit):
                return False
    return True
