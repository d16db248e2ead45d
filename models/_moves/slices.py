"""Moves within a model: elliptical slice sampling, rotations of a block, and a change of scale."""

import math

import numpy as np

from .._design.score import terms_of
from .._support.compile import Box, boxed, helper, kernel
from .state import (
    Position,
    State,
    Target,
    discordance_limit,
    draw_length,
    list_active,
    rescale,
    try_blocks,
)
from .variates import draw_index, draw_scale, draw_slab, sum_of_squares

# A draw makes min(a, b / n) moves of each kind, for these (a, b), since a move's cost grows with n.
_ROTATIONS, _SLICES = (4, 6000), (4, 500)
# Excluded blocks are independent of all else, so only this many are redrawn for each draw.
_MOST_REDRAWN = 200


def move_coefficients(
    position: Position, effort: float, rng: np.random.Generator
) -> tuple[int, float, float]:
    """Apply all of these, as often as `effort` says.

    Returns the slice moves' evaluations, and the final score's discordance and standard deviation.
    """
    n, generator = position.state.score.size, boxed(rng)
    rotations, slices = (effort * min(most, rows / n) for most, rows in (_ROTATIONS, _SLICES))
    _redraw_length(position.boxed(fresh=False), generator)
    position.stale = True
    return rotate_and_slice(position.boxed(), math.ceil(rotations), float(slices), generator)


@kernel
def _redraw_length(position: Box, generator: Box) -> None:
    target, state = position.value
    list_active(state)
    rescale(target, state, draw_length(target, state, 1.0, generator.value))


@helper
def _propose_rotation(target: Target, state: State, rng: np.random.Generator) -> int:
    """Rotate one block, picked in proportion to its squared length; return its covariate.

    When one covariate dominates, only this move changes the shape of its effect quickly.
    """
    total, j, square = 0.0, state.active[0], 0.0
    for candidate in state.active[: state.size[0]]:
        own = sum_of_squares(state.theta[terms_of(target.design.start, candidate)])
        total += own
        if rng.random() * total < own:
            j, square = candidate, own
    block = state.theta[terms_of(target.design.start, j)]
    proposal = state.proposed[0, : block.size]
    # The best step size is unknown, so it is drawn from a log-uniform range.
    step_size = math.sqrt(square) * math.exp(-1 - 3 * rng.random())
    for t in range(block.size):
        proposal[t] = block[t] + step_size * rng.standard_normal()
    factor = math.sqrt(square / sum_of_squares(proposal)) if square else 0.0
    for t in range(block.size):
        proposal[t] *= factor
    return j


@helper
def _standard_deviation(score: np.ndarray) -> float:
    total, square = 0.0, 0.0
    for i in range(score.size):
        total += score[i] - score[0]
        square += (score[i] - score[0]) ** 2
    return math.sqrt(max(square - total**2 / score.size, 0.0) / score.size)


@kernel
def rotate_and_slice(
    position: Box, rotations: int, slices: float, generator: Box
) -> tuple[int, float, float]:
    """Make rotations, and then elliptical slice moves (Murray, Adams and MacKay, 2010).

    A slice move updates a random included block. It needs no tuning and is never rejected.
    """
    (target, state), rng = position.value, generator.value
    proposed, evaluations = state.proposed, 0
    for _ in range(rotations if state.size[0] else 0):
        state.changed[0] = _propose_rotation(target, state, rng)
        try_blocks(target, state, 0, 1, discordance_limit(target, state, 0.0, rng))
    for _ in range(int(slices + rng.random()) if state.size[0] else 0):
        j = state.changed[0] = state.active[draw_index(rng, state.size[0])]
        block = state.theta[terms_of(target.design.start, j)]
        scale = draw_scale(sum_of_squares(block), block.size, target.df, rng)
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
            if try_blocks(target, state, 0, 1, limit):
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = low + (high - low) * rng.random()
    return evaluations, state.discordant[0], _standard_deviation(state.score)


@kernel
def redraw_excluded(position: Box, generator: Box) -> None:
    """Draw from the prior the excluded blocks in a random run of covariates."""
    (target, state), rng = position.value, generator.value
    d = state.included.size
    first = draw_index(rng, d)
    for place in range(first, first + min(_MOST_REDRAWN, d)):
        j = place - d * (place >= d)
        if not state.included[j]:
            draw_slab(state.theta[terms_of(target.design.start, j)], target.df, rng)
