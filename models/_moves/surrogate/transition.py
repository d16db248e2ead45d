"""The surrogate transition method (Liu, 2001), called "leap" in the sampler statistics.

With many rows the posterior is a narrow cone, and each evaluation of the risk is slow. So a
transition makes many moves on a surrogate, in which lambda * L_n is replaced by a quadratic. Those
moves are reversible for the surrogate. Accepting their end point with the ratio of the true density
to the surrogate's therefore leaves the posterior exactly invariant, however poor the surrogate is.

The risk ignores the coefficients' scale, and a quadratic cannot. So a transition first draws an
auxiliary scale tau, such that u = tau * theta lies near the hyperplane `normal @ u = 1` on which
the quadratic was fitted, and holds it fixed. `normal @ u` is called the height.
"""

import math

import numpy as np

from ..._design.score import dot, flush, queue_change, terms_of
from ..._risk.count import count
from ..._support.compile import Box, helper, kernel
from ..state import (
    State,
    Target,
    accept,
    copy_into,
    discordance_limit,
    draw_length,
    list_active,
    rescale,
)
from ..variates import GOLDEN_STEP
from .walk import Surrogate, Walk, move_entry, new_walk, run_walk


@helper
def _surrogate_energy(surrogate: Surrogate, walk: Walk) -> float:
    """The surrogate's value for lambda * L_n, up to a constant."""
    energy = -(dot(walk.u, walk.residual) + dot(walk.u, surrogate.linear)) / 2
    return energy - ((dot(surrogate.normal, walk.u) - 1) / surrogate.plane_sd) ** 2 / 2


@kernel
def surrogate_transition(
    position: Box, surrogate: Surrogate, length: float, attempts: int, greedy: bool, generator: Box
) -> int:
    """Attempt transitions of `length` surrogate moves on average, and count those accepted.

    `greedy`, for early warm-up only, also accepts any transition that lowers the risk. The chain's
    score is left stale.
    """
    (target, state), rng = position.value, generator.value
    members, start, precision, linear, normal, plane_sd = surrogate[:6]
    first_term, theta = target.design.start, state.theta
    walk = new_walk(surrogate, state.proposed.shape[1])
    included, u, residual = walk.included, walk.u, walk.residual
    for a, j in enumerate(members):
        included[a] = state.included[j]
        for t in range((start[a + 1] - start[a]) * included[a]):
            value = theta[first_term[j] + t]
            value = abs(value) if t < target.design.folded[j] else value
            move_entry(walk, precision, start[a] + t, value)
    old_u, old_residual = u.copy(), residual.copy()

    # Until the end, the true coefficients are `factor` times the chain's.
    accepted, tau, factor, uniform = 0, 1.0, 1.0, rng.random()
    if not dot(normal, u) > 0:
        return 0
    for _ in range(attempts):
        factor = draw_length(target, state, factor, rng)
        height = 0.0
        while height <= 0:
            height = 1 + plane_sd * rng.standard_normal()
        stretch = height / dot(normal, u)
        tau *= stretch
        for i in range(u.size):
            u[i] = old_u[i] = u[i] * stretch
            residual[i] = old_residual[i] = linear[i] - (linear[i] - residual[i]) * stretch
        walk.variance[:] = 0
        before = _surrogate_energy(surrogate, walk)
        moves = 1 + int(length * (0.5 + rng.random()))
        run_walk(target, surrogate, walk, state.size[0], tau / factor, uniform, moves, rng)
        uniform = (uniform + moves * GOLDEN_STEP) % 1

        new_height, moved = dot(normal, u), False
        if new_height > 0:
            # The auxiliary scale's density has the height as a factor.
            log_ratio = _surrogate_energy(surrogate, walk) - before + math.log(new_height / height)
            limit = discordance_limit(target, state, log_ratio, rng)
            if greedy:
                limit = max(limit, state.discordant[0])
            stayed = not _score_end(target, state, surrogate, walk, old_u, tau)
            moved = stayed or accept(
                state, count(target.outcome, state.trial, limit, state.scratch), limit
            )
        if moved:
            accepted += 1
            _commit(target, state, surrogate, walk, old_u, tau, rng)
        else:
            copy_into(u, old_u)
            copy_into(residual, old_residual)
            for a, j in enumerate(members):
                included[a] = state.included[j]
    rescale(target, state, factor)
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
    target: Target, state: State, surrogate: Surrogate, walk: Walk, old_u: np.ndarray, tau: float
) -> bool:
    """Write the score of the walk's end into the chain's `trial`; tell whether it has moved."""
    design, waiting, moved = target.design, np.int64(0), False
    copy_into(state.trial, state.score)
    for a, j in enumerate(surrogate.members):
        if _has_moved(surrogate, walk, old_u, a):
            block = state.theta[terms_of(target.design.start, j)]
            old = block[: block.size * state.included[j]]
            new = state.proposed[0, : block.size * walk.included[a]]
            _read_block(surrogate, walk, a, tau, new)
            waiting = queue_change(state.trial, design, j, old, new, state.pending, waiting)
            moved = True
    flush(state.trial, design, state.pending, waiting)
    return moved


@helper(inline=False)
def _commit(
    target: Target,
    state: State,
    surrogate: Surrogate,
    walk: Walk,
    old_u: np.ndarray,
    tau: float,
    rng: np.random.Generator,
) -> None:
    """Give the chain the indicators and coefficients of the walk's end."""
    for a, j in enumerate(surrogate.members):
        if _has_moved(surrogate, walk, old_u, a):
            block = state.theta[terms_of(target.design.start, j)]
            state.included[j] = walk.included[a]
            if walk.included[a]:
                new = state.proposed[0, : block.size]
                _read_block(surrogate, walk, a, tau, new)
                # A walk moves the absolute values of folded coefficients, whose signs are random.
                for t in range(target.design.folded[j]):
                    new[t] = new[t] if rng.random() < 0.5 else -new[t]
                copy_into(block, new)
    list_active(state)
