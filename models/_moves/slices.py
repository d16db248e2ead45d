"""Moves within a model: slice moves and turns of blocks, and a draw of the length."""

import math

import numpy as np

from .._design.score import Design
from .._support.compile import boxed, helper, kernel
from .chance import draw_scale, draw_slab, pick, sum_of_squares
from .state import Chain, Target, discordance_limit, draw_length, open_chain, rescale, try_block

# For each draw: the fewest and the most turns, and the most slice moves. Many rows make a move
# dear, so their numbers times the rows stay within the last of each.
_TURNS, _SLICES = (2, 4, 3000), (0, 4, 500)


@helper(inline=False)
def slice_blocks(
    target: Target, chain: Chain, other: np.ndarray, moves: int, rng: np.random.Generator
) -> int:
    """Move random included blocks, and count the evaluations of the risk.

    Each is the elliptical slice move of Murray, Adams and MacKay (2010): it needs no tuning and
    is never rejected.
    """
    design, evaluations = target.design, 0
    for _ in range(moves if chain.size[0] else 0):
        j = chain.active[pick(rng, chain.size[0])]
        block = chain.theta[design.start[j] : design.start[j + 1]]
        new = chain.block[: block.size]
        scale = draw_scale(sum_of_squares(block), block.size, target.df, rng)
        for t in range(block.size):
            other[t] = scale * rng.standard_normal()
        limit = discordance_limit(target, chain, 0.0, rng)
        angle = 2 * math.pi * rng.random()
        low, high = angle - 2 * math.pi, angle
        # The bracket closes on the current block, which is within the limit.
        while high - low > 1e-12:
            for t in range(block.size):
                new[t] = block[t] * math.cos(angle) + other[t] * math.sin(angle)
            evaluations += 1
            if try_block(target, chain, j, new, limit):
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = low + (high - low) * rng.random()
    return evaluations


@helper(inline=False)
def turn_block(target: Target, chain: Chain, rng: np.random.Generator) -> None:
    """Try to turn one block, keeping its length, by whose square it is picked.

    When one covariate dominates, only this move changes the shape of its effect quickly.
    """
    start, total, j, square = target.design.start, 0.0, -1, 0.0
    for candidate in chain.active[: chain.size[0]]:
        own = sum_of_squares(chain.theta[start[candidate] : start[candidate + 1]])
        total += own
        if rng.random() * total < own:
            j, square = candidate, own
    if j < 0:
        return
    block = chain.theta[start[j] : start[j + 1]]
    new = chain.block[: block.size]
    # How far a block can go is unknown, so the stride ranges widely.
    stride = math.sqrt(square) * math.exp(-1 - 3 * rng.random())
    for t in range(block.size):
        new[t] = block[t] + stride * rng.standard_normal()
    factor = math.sqrt(square / sum_of_squares(new))
    for t in range(block.size):
        new[t] *= factor
    try_block(target, chain, j, new, discordance_limit(target, chain, 0.0, rng))


@helper
def redraw_excluded(
    design: Design,
    included: np.ndarray,
    theta: np.ndarray,
    df: float,
    count: int,
    rng: np.random.Generator,
) -> None:
    """Draw from the prior the excluded blocks among `count` neighbouring covariates."""
    first = pick(rng, included.size)
    for position in range(first, first + min(count, included.size)):
        j = position - included.size * (position >= included.size)
        if not included[j]:
            draw_slab(theta[design.start[j] : design.start[j + 1]], df, rng)


def move_coefficients(
    target: Target,
    included: np.ndarray,
    theta: np.ndarray,
    effort: float,
    redrawn: int,
    rng: np.random.Generator,
) -> tuple[int, float, float]:
    """Apply all of these in place, as often as `effort` says.

    Returns the evaluations made, and the final score's discordance and standard deviation.
    """
    n = target.outcome.level.size
    turns, slices = (
        effort * max(few, min(most, rows / n)) for few, most, rows in (_TURNS, _SLICES)
    )
    work = math.ceil(turns), float(slices), redrawn
    return _move_coefficients(target, included, theta, work, boxed(rng))


@kernel
def _move_coefficients(
    target: Target,
    included: np.ndarray,
    theta: np.ndarray,
    work: tuple[int, float, int],
    box: list[np.random.Generator],
) -> tuple[int, float, float]:
    (turns, slices, redrawn), rng = work, box[0]
    chain = open_chain(target, included, theta)
    redraw_excluded(target.design, included, theta, target.df, redrawn, rng)
    for _ in range(turns):
        turn_block(target, chain, rng)
    other = np.empty(chain.block.size)
    evaluations = slice_blocks(target, chain, other, int(slices + rng.random()), rng)
    active = chain.active[: chain.size[0]]
    factor = draw_length(target, active, theta, 1.0, rng)
    rescale(target.design, active, theta, factor)
    return evaluations, chain.discordant[0], factor * chain.score.std()
