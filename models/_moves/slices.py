"""Moves within a model: elliptical slices, rotations and stretches of a block, and a new scale."""

import math

import numpy as np

from .._design.score import terms_of
from .._risk.count import count
from .._support.compile import Box, boxed, helper, kernel
from .slab import draw_scale, log_slab_ratio
from .state import (
    Position,
    State,
    Target,
    discordance_limit,
    draw_length,
    list_active,
    refresh,
    rescale,
    try_blocks,
)
from .variates import draw_index, sum_of_squares

# A draw makes min(a, b / n) moves of each kind, for these (a, b), since a move's cost grows with n.
_ROTATIONS, _STRETCHES, _SLICES = (4, 6000), (16, 1500), (4, 500)
# The standard deviation of the log of a stretch.
_STRETCH = 0.4
# Beside an offset, a draw also makes this many stretches of all blocks at once.
_COMMON_STRETCHES = 4


def move_coefficients(
    position: Position, effort: float, rng: np.random.Generator
) -> tuple[int, float, float]:
    """Apply all of these, as often as `effort` says.

    Returns the slice moves' evaluations, and the final score's discordance and standard deviation.
    """
    n = position.state.score.size
    plan = [effort * min(most, rows / n) for most, rows in (_ROTATIONS, _STRETCHES, _SLICES)]
    if position.target.offset.size:
        _stretch_together(position.boxed(), math.ceil(effort * _COMMON_STRETCHES), boxed(rng))
    found = move_blocks(position.boxed(fresh=False), math.ceil(plan[0]), *plan[1:], boxed(rng))
    position.stale = False
    return found


@kernel
def _stretch_together(position: Box, attempts: int, generator: Box) -> None:
    """Change the scale of the coefficients relative to the offset. The score is left stale."""
    (target, state), rng = position.value, generator.value
    scale, discordant = 1.0, state.discordant[0]
    for _ in range(attempts):
        factor, log_ratio = math.exp(rng.standard_normal() * math.exp(-3.5 * rng.random())), 0.0
        for j in state.active[: state.size[0]]:
            block = state.theta[terms_of(target.design.start, j)]
            square = scale**2 * sum_of_squares(block)
            log_ratio += log_slab_ratio(factor**2 * square, square, block.size, target.slab)
            log_ratio += block.size * math.log(factor)
        for i in range(state.score.size):
            state.trial[i] = target.offset[i] + scale * factor * (state.score[i] - target.offset[i])
        found = count(target.outcome, state.trial, np.inf, state.scratch)
        if log_ratio + rng.standard_exponential() > target.pair_cost * (found - discordant):
            scale, discordant = scale * factor, found
    rescale(target, state, scale)


@helper(inline=False)
def _pick_block(target: Target, state: State, rng: np.random.Generator) -> tuple[float, float]:
    """Put in `changed` a block that is picked in proportion to the sixth power of its length.

    Returns its squared length, and the sum of those powers.
    """
    total, square, ceiling = 0.0, 0.0, 0.0
    for j in state.active[: state.size[0]]:
        own = sum_of_squares(state.theta[terms_of(target.design.start, j)])
        total += own**3
        # Reservoir sampling, with a random number only when the pick changes.
        if total >= ceiling:
            state.changed[0], square, ceiling = j, own, total / rng.random()
    return square, total


@helper
def _propose_stretch(target: Target, state: State, rng: np.random.Generator) -> float:
    """Change the length of one block, and return the log ratio of all but the risk.

    A strong covariate can leave the model only after its effect has shrunk.
    """
    square, total = _pick_block(target, state, rng)
    block = state.theta[terms_of(target.design.start, state.changed[0])]
    factor = math.exp(_STRETCH * rng.standard_normal())
    for t in range(block.size):
        state.proposed[0, t] = factor * block[t]
    new = square * factor**2
    log_ratio = (block.size + 6) * math.log(factor) - math.log(1 + (new**3 - square**3) / total)
    return log_ratio + log_slab_ratio(new, square, block.size, target.slab)


@helper
def _propose_rotation(target: Target, state: State, rng: np.random.Generator) -> None:
    """Rotate one block, which leaves its prior density as it is.

    When one covariate dominates, only this move changes the shape of its effect quickly.
    """
    square, j = _pick_block(target, state, rng)[0], state.changed[0]
    block = state.theta[terms_of(target.design.start, j)]
    proposal = state.proposed[0, : block.size]
    # The best step size is unknown, so it is drawn from a log-uniform range.
    step_size = math.sqrt(square) * math.exp(-1 - 3 * rng.random())
    for t in range(block.size):
        proposal[t] = block[t] + step_size * rng.standard_normal()
    factor = math.sqrt(square / sum_of_squares(proposal)) if square else 0.0
    for t in range(block.size):
        proposal[t] *= factor


@helper
def _standard_deviation(score: np.ndarray) -> float:
    total, square = 0.0, 0.0
    for i in range(score.size):
        total += score[i] - score[0]
        square += (score[i] - score[0]) ** 2
    return math.sqrt(max(square - total**2 / score.size, 0.0) / score.size)


@kernel
def move_blocks(
    position: Box, rotations: int, stretches: float, slices: float, generator: Box
) -> tuple[int, float, float]:
    """Redraw the scale; rotate, stretch, and make elliptical slice moves (Murray et al., 2010).

    A slice move updates a random included block. It needs no tuning and is never rejected.
    """
    (target, state), rng = position.value, generator.value
    list_active(state)
    rescale(target, state, draw_length(target, state, 1.0, rng))
    refresh(position)
    # A literal argument would have Numba compile its function once more.
    proposed, evaluations, none, one = state.proposed, 0, np.int64(0), np.int64(1)
    for k in range(rotations + int(stretches + rng.random()) if state.size[0] else 0):
        log_ratio = 0.0
        if k < rotations:
            _propose_rotation(target, state, rng)
        else:
            log_ratio = _propose_stretch(target, state, rng)
        try_blocks(target, state, none, one, discordance_limit(target, state, log_ratio, rng))
    for _ in range(int(slices + rng.random()) if state.size[0] else 0):
        j = state.changed[0] = state.active[draw_index(rng, state.size[0])]
        block = state.theta[terms_of(target.design.start, j)]
        scale = draw_scale(sum_of_squares(block), block.size, target.slab, rng)
        for t in range(block.size):
            proposed[1, t] = scale * rng.standard_normal()
        limit = discordance_limit(target, state, 0.0, rng)
        angle = 2 * math.pi * rng.random()
        low, high = angle - 2 * math.pi, angle
        # The bracket closes on the current block, which is within the limit.
        while high - low > 1e-12:
            for t in range(block.size):
                proposed[0, t] = block[t] * math.cos(angle) + proposed[1, t] * math.sin(angle)
            evaluations += 1
            if try_blocks(target, state, none, one, limit):
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = low + (high - low) * rng.random()
    return evaluations, state.discordant[0], _standard_deviation(state.score)
