"""Reversible moves on the surrogate, a Gaussian approximation to the posterior.

There the coefficients can be integrated out, and a move's cost does not grow with the rows. A
position u has the prior of tau * theta. A t slab is a scale mixture of Gaussians, so each block's
scale is drawn as an auxiliary variable.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._support.compile import helper, kernel
from ..slab import Slab, draw_scale
from ..state import Target
from ..variates import (
    GOLDEN_STEP,
    Categorical,
    categorical_quantile,
    draw_above,
    draw_index,
    log_twice_above,
    sum_of_squares,
)


class Surrogate(NamedTuple):
    """The energy u' precision u / 2 - linear' u on some covariates, its members.

    It is the quadratic approximation to lambda * L_n, plus (normal @ u - 1)^2 / (2 plane_sd^2),
    which keeps u near the hyperplane.
    """

    members: np.ndarray
    start: np.ndarray  # member a owns entries start[a]:start[a + 1] of u
    precision: np.ndarray
    linear: np.ndarray
    normal: np.ndarray
    plane_sd: float
    owner: np.ndarray  # each entry's member
    neighbours: np.ndarray  # (members, few): others' entries that each is collinear with, or -1
    selection: Categorical  # picks the member to flip


class Walk(NamedTuple):
    """A position on the surrogate, and scratch space."""

    included: np.ndarray
    u: np.ndarray
    residual: np.ndarray  # linear - precision @ u
    variance: np.ndarray  # each member's prior variance in u; 0 until drawn
    entries: np.ndarray
    factor: np.ndarray
    whitened: np.ndarray


@kernel
def new_walk(surrogate: Surrogate, widest: int) -> Walk:
    """Start at the empty model."""
    m, p = surrogate.members.size, surrogate.linear.size
    most = min(widest + surrogate.neighbours.shape[1], p)
    position = np.zeros(m, dtype=np.int8), np.zeros(p), surrogate.linear.copy(), np.zeros(m)
    return Walk(*position, np.empty(most, dtype=np.int64), np.empty((most, most)), np.empty(most))


@helper
def move_entry(walk: Walk, precision: np.ndarray, entry: int, value: float) -> None:
    change, row, residual = value - walk.u[entry], precision[entry], walk.residual
    if change != 0:
        walk.u[entry] = value
        for i in range(residual.size):
            residual[i] -= change * row[i]


@helper
def _factorise(walk: Walk, precision: np.ndarray, owner: np.ndarray, count: int) -> None:
    """Cholesky factor and whitened mean of the first `count` entries, given all the others."""
    entries, factor, whitened = walk.entries, walk.factor, walk.whitened
    for r in range(count):
        row = precision[entries[r]]
        value = walk.residual[entries[r]]
        for c in range(count):
            value += row[entries[c]] * walk.u[entries[c]]
        diagonal = row[entries[r]] + 1 / walk.variance[owner[entries[r]]]
        for c in range(r):
            below = row[entries[c]]
            for i in range(np.uint64(c)):
                below -= factor[r, i] * factor[c, i]
            below *= factor[c, c]
            factor[r, c] = below
            diagonal -= below * below
            value -= below * whitened[c]
        factor[r, r] = 1 / math.sqrt(diagonal)  # the diagonal holds reciprocals
        whitened[r] = value * factor[r, r]


@helper
def _draw_variance(
    walk: Walk, start: np.ndarray, a: int, tau: float, slab: Slab, rng: np.random.Generator
) -> None:
    """Draw member a's scale, at its first use in a transition."""
    if walk.variance[a] == 0:
        block = walk.u[start[a] : start[a + 1]]
        square = sum_of_squares(block) / tau**2
        walk.variance[a] = (tau * draw_scale(square, block.size * walk.included[a], slab, rng)) ** 2


@helper
def _log_bayes_factor(surrogate: Surrogate, walk: Walk, a: int, shared: int) -> float:
    """The log Bayes factor of member a, with the first `shared` entries integrated out too."""
    first, count = surrogate.start[a], shared + surrogate.start[a + 1] - surrogate.start[a]
    for r in range(shared, count):
        walk.entries[r] = first + r - shared
    _factorise(walk, surrogate.precision, surrogate.owner, count)
    log_factor = -(count - shared) * math.log(walk.variance[a]) / 2
    for r in range(shared, count):
        log_factor += walk.whitened[r] ** 2 / 2 + math.log(walk.factor[r, r])
    return log_factor


@helper
def _redraw(
    surrogate: Surrogate, walk: Walk, a: int, shared: int, rng: np.random.Generator
) -> None:
    """Draw the entries that `_log_bayes_factor` integrated out. An excluded member's are 0."""
    factor, whitened = walk.factor, walk.whitened
    count = shared + surrogate.start[a + 1] - surrogate.start[a]
    kept = count if walk.included[a] else shared
    for r in range(count - 1, -1, -1):
        value = 0.0
        if r < kept:
            value = whitened[r] + rng.standard_normal()
            for i in range(r + 1, kept):
                value -= factor[i, r] * whitened[i]
            value *= factor[r, r]
        whitened[r] = value
        move_entry(walk, surrogate.precision, walk.entries[r], value)


@helper
def _flip(
    target: Target,
    surrogate: Surrogate,
    walk: Walk,
    a: int,
    size: int,
    tau: float,
    rng: np.random.Generator,
) -> int:
    """Try to flip member a, moving its included neighbours too; return the new model size."""
    j, shared, others = surrogate.members[a], np.int64(0), size - walk.included[a]
    for entry in surrogate.neighbours[a]:
        if entry >= 0 and walk.included[surrogate.owner[entry]]:
            if target.design.folded[surrogate.members[surrogate.owner[entry]]]:
                continue
            _draw_variance(walk, surrogate.start, surrogate.owner[entry], tau, target.slab, rng)
            walk.entries[shared] = entry
            shared += 1
    log_odds = _log_bayes_factor(surrogate, walk, a, shared)
    if not target.forced[j]:
        log_odds += target.log_weight[j] + target.log_size[others + 1] - target.log_size[others]
        if (-log_odds if walk.included[a] else log_odds) + rng.standard_exponential() > 0:
            walk.included[a] = 1 - walk.included[a]
        elif not walk.included[a]:
            return size
    _redraw(surrogate, walk, a, shared, rng)
    return others + walk.included[a]


@helper(inline=False)
def _orthant_weight(
    walk: Walk, first: int, width: int, folded: int, fresh: bool, rng: np.random.Generator
) -> float:
    """Return the log importance weight of a block whose first `folded` entries must be positive.

    The proposal is that of `_redraw`, but with each of those entries truncated in its turn. The
    block is the walk's own or, if `fresh`, one that is drawn into `walk.whitened`.
    """
    factor, whitened, log_weight = walk.factor, walk.whitened, 0.0
    values = whitened if fresh else walk.u[first:]
    for r in range(width - 1, -1, -1):
        mean = whitened[r]
        for i in range(r + 1, width):
            mean -= factor[i, r] * values[i]
        if r < folded:
            log_weight += log_twice_above(-mean)
        if fresh:
            noise = draw_above(-mean, rng) if r < folded else rng.standard_normal()
            values[r] = (mean + noise) * factor[r, r]
    return log_weight


@helper(inline=False)
def _sweep(surrogate: Surrogate, walk: Walk, a: int, folded: int, rng: np.random.Generator) -> None:
    """Draw entries of member a one at a time, which works however tightly their bounds hold."""
    first, width = surrogate.start[a], surrogate.start[a + 1] - surrogate.start[a]
    for _ in range(2 * width):
        t = draw_index(rng, width)
        own = surrogate.precision[first + t, first + t]
        sd = 1 / math.sqrt(own + 1 / walk.variance[a])
        mean = (walk.residual[first + t] + own * walk.u[first + t]) * sd
        noise = draw_above(-mean, rng) if t < folded else rng.standard_normal()
        move_entry(walk, surrogate.precision, first + t, (mean + noise) * sd)


@helper(inline=False)
def _flip_folded(
    target: Target, surrogate: Surrogate, walk: Walk, a: int, size: int, rng: np.random.Generator
) -> int:
    """Try to flip or move a monotone member, whose position holds absolute values."""
    j, first, included = surrogate.members[a], surrogate.start[a], walk.included[a]
    width, folded, others = surrogate.start[a + 1] - first, target.design.folded[j], size - included
    # One that is out tries to enter. One that is in tries to leave one time in three.
    stays = not included or draw_index(rng, 3) > 0 or target.forced[j]
    if included and stays and rng.random() < 0.5:
        _sweep(surrogate, walk, a, folded, rng)
        return size
    log_odds, log_ratio = _log_bayes_factor(surrogate, walk, a, np.int64(0)), 0.0
    if not (included and stays):
        log_odds += target.log_weight[j] + target.log_size[others + 1] - target.log_size[others]
        log_ratio = (log_odds - math.log(3)) * (1 if stays else -1)
    if included:
        log_ratio -= _orthant_weight(walk, first, width, folded, not included, rng)
    if stays:
        log_ratio += _orthant_weight(walk, first, width, folded, stays, rng)
    if not log_ratio + rng.standard_exponential() > 0:
        return size
    walk.included[a] = stays
    for t in range(width):
        move_entry(walk, surrogate.precision, first + t, walk.whitened[t] if stays else 0.0)
    return others + stays


@helper(inline=False)
def run_walk(
    target: Target,
    surrogate: Surrogate,
    walk: Walk,
    size: int,
    tau: float,
    uniform: float,
    moves: int,
    rng: np.random.Generator,
) -> None:
    """Walk from a model of `size` covariates, picking members by the sequence from `uniform`."""
    # The walk is reversible because it is as likely to make its moves in reverse order.
    backwards = rng.random() < 0.5
    for count in range(moves):
        index = moves - 1 - count if backwards else count
        a = categorical_quantile(surrogate.selection, (uniform + index * GOLDEN_STEP) % 1)
        _draw_variance(walk, surrogate.start, a, tau, target.slab, rng)
        if target.design.folded[surrogate.members[a]]:
            size = _flip_folded(target, surrogate, walk, a, size, rng)
        else:
            size = _flip(target, surrogate, walk, a, size, tau, rng)
