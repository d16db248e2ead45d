"""Leaps: many moves on a Gaussian surrogate of the posterior, then one exact correction.

With many rows the posterior is a narrow cone, and each look at the risk is dear. A leap walks on
a quadratic stand-in for lambda * L_n, where coefficients integrate out and a move costs nothing in
n. The walk is reversible for the surrogate, so accepting its end with the ratio of the true density
to the surrogate's leaves the posterior exactly invariant, however poor the surrogate is.

The risk ignores the coefficients' length, and a quadratic cannot. So a leap first draws an
auxiliary scale tau, such that the position u = tau * theta lies near the plane `gauge @ u = 1`
on which the quadratic was fitted, and holds it fixed. Likewise a t slab is made Gaussian by
drawing each block's scale.
"""

import math
from typing import NamedTuple

import numpy as np

from concordant.models._chain import (
    Chain,
    Lottery,
    Target,
    accept,
    change_block,
    copy_into,
    discordance_limit,
    draw_scale,
    draw_slab,
    list_active,
    pick,
    pick_weighted,
    sum_of_squares,
)
from concordant.models._compile import called, hot, kernel, reordering


class Surrogate(NamedTuple):
    """The energy u' precision u / 2 - linear' u on some covariates, its members.

    It is the sum of the stand-in for the risk and the gauge's own term,
    (gauge @ u - 1)^2 / (2 slack^2).
    """

    members: np.ndarray
    start: np.ndarray  # member a owns entries start[a]:start[a + 1] of u
    precision: np.ndarray
    linear: np.ndarray
    gauge: np.ndarray
    slack: float
    neighbours: np.ndarray  # (members, few): those that each is most collinear with, or -1
    lottery: Lottery  # picks the member to move


class _Walk(NamedTuple):
    """A position on the surrogate, and scratch space."""

    inside: np.ndarray
    u: np.ndarray
    pull: np.ndarray  # linear - precision @ u
    variance: np.ndarray  # each member's prior variance in u; 0 until drawn
    entries: np.ndarray
    owner: np.ndarray
    factor: np.ndarray
    whitened: np.ndarray


@reordering
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@hot
def _move_entry(walk: _Walk, precision: np.ndarray, entry: int, value: float) -> None:
    change, row, pull = value - walk.u[entry], precision[entry], walk.pull
    if change != 0:
        walk.u[entry] = value
        for i in range(pull.size):
            pull[i] -= change * row[i]


@hot
def _factorise(walk: _Walk, precision: np.ndarray, count: int) -> None:
    """Cholesky factor and whitened mean of the first `count` entries, given all the others."""
    entries, factor, whitened = walk.entries, walk.factor, walk.whitened
    for r in range(count):
        row = precision[entries[r]]
        value = walk.pull[entries[r]]
        for c in range(count):
            value += row[entries[c]] * walk.u[entries[c]]
        diagonal = row[entries[r]] + 1 / walk.variance[walk.owner[r]]
        for c in range(r):
            below = row[entries[c]]
            for i in range(c):
                below -= factor[r, i] * factor[c, i]
            below *= factor[c, c]
            factor[r, c] = below
            diagonal -= below * below
            value -= below * whitened[c]
        factor[r, r] = 1 / math.sqrt(diagonal)  # the diagonal holds reciprocals
        whitened[r] = value * factor[r, r]


@hot
def _enlist(
    walk: _Walk,
    start: np.ndarray,
    a: int,
    count: int,
    tau: float,
    df: float,
    rng: np.random.Generator,
) -> int:
    """Append member a's entries to the first `count`, drawing its scale at first use."""
    if walk.variance[a] == 0:
        block = walk.u[start[a] : start[a + 1]]
        square = sum_of_squares(block) / tau**2
        walk.variance[a] = (tau * draw_scale(square, block.size * walk.inside[a], df, rng)) ** 2
    for entry in range(start[a], start[a + 1]):
        walk.entries[count], walk.owner[count] = entry, a
        count += 1
    return count


@called
def _stroll(
    target: Target,
    surrogate: Surrogate,
    walk: _Walk,
    size: int,
    tau: float,
    length: int,
    rng: np.random.Generator,
) -> int:
    """Walk on the surrogate, and return the new model size.

    Each move tries to flip one member, with its coefficients and its included neighbours'
    integrated out, and then draws those coefficients afresh.
    """
    start, precision = surrogate.start, surrogate.precision
    factor, whitened = walk.factor, walk.whitened
    for _ in range(length):
        a = pick_weighted(surrogate.lottery, rng)
        j, shared = surrogate.members[a], 0
        for b in surrogate.neighbours[a]:
            if b >= 0 and walk.inside[b]:
                shared = _enlist(walk, start, b, shared, tau, target.df, rng)
        count = _enlist(walk, start, a, shared, tau, target.df, rng)
        _factorise(walk, precision, count)

        if not target.forced[j]:
            others = size - walk.inside[a]
            log_odds = target.log_weight[j] + target.log_size[others + 1] - target.log_size[others]
            log_odds -= (count - shared) * math.log(walk.variance[a]) / 2
            for r in range(shared, count):
                log_odds += whitened[r] ** 2 / 2 + math.log(factor[r, r])
            if (-log_odds if walk.inside[a] else log_odds) + rng.standard_exponential() > 0:
                walk.inside[a] = 1 - walk.inside[a]
                size = others + walk.inside[a]
            elif not walk.inside[a]:
                continue

        kept = count if walk.inside[a] else shared
        for r in range(count - 1, -1, -1):
            value = 0.0
            if r < kept:
                value = whitened[r] + rng.standard_normal()
                for i in range(r + 1, kept):
                    value -= factor[i, r] * whitened[i]
                value *= factor[r, r]
            whitened[r] = value
            _move_entry(walk, precision, walk.entries[r], value)
    return size


@hot
def _stand_in(surrogate: Surrogate, walk: _Walk) -> float:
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

    `greedy`, for early warm-up only, also accepts any leap that lowers the risk.
    """
    members, start, precision, linear, gauge, slack, neighbours, _ = surrogate
    first_term, theta = target.design.start, chain.theta
    most = min(chain.block.size * (neighbours.shape[1] + 1), linear.size)
    walk = _Walk(
        np.zeros(members.size, dtype=np.int8),
        np.zeros(linear.size),
        linear.copy(),
        np.zeros(members.size),
        np.empty(most, dtype=np.int64),
        np.empty(most, dtype=np.int64),
        np.empty((most, most)),
        np.empty(most),
    )
    inside, u, pull = walk.inside, walk.u, walk.pull
    for a, j in enumerate(members):
        inside[a] = chain.included[j]
        for t in range((start[a + 1] - start[a]) * inside[a]):
            _move_entry(walk, precision, start[a] + t, theta[first_term[j] + t])
    old_u, old_pull = u.copy(), pull.copy()

    accepted, tau = 0, 1.0
    if not _dot(gauge, u) > 0:
        return 0
    for _ in range(attempts):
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
        size = _stroll(
            target, surrogate, walk, chain.size[0], tau, 1 + pick(rng, 2 * length - 1), rng
        )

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
            chain.size[0] = size
        else:
            copy_into(u, old_u)
            copy_into(pull, old_pull)
            for a, j in enumerate(members):
                inside[a] = chain.included[j]
    list_active(chain.included, chain.active)
    return accepted


@called
def _try(
    target: Target,
    chain: Chain,
    surrogate: Surrogate,
    walk: _Walk,
    old_u: np.ndarray,
    tau: float,
    limit: float,
    rng: np.random.Generator,
) -> bool:
    """Score the walk's end exactly, and move the chain there if it is within the limit."""
    design, start, source, changed = target.design, surrogate.start, chain.score, False
    for writing in (False, True):
        for a, j in enumerate(surrogate.members):
            if walk.u[start[a]] == old_u[start[a]]:
                continue
            block = chain.theta[design.start[j] : design.start[j + 1]]
            new = chain.block[: block.size * walk.inside[a]]
            for t in range(new.size):
                new[t] = walk.u[start[a] + t] / tau
            if not writing:
                old = block[: block.size * chain.included[j]]
                change_block(chain.trial, source, design, j, old, new, chain.shift)
                source, changed = chain.trial, True
            elif walk.inside[a]:
                chain.included[j] = 1
                copy_into(block, new)
            else:
                chain.included[j] = 0
                draw_slab(block, target.df, rng)
        if not writing and changed and not accept(chain, target.n_positive, limit):
            return False
    return True
