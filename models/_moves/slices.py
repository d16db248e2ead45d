"""Moves within a model: slice moves, stretches and turns of blocks, and a draw of the length."""

import math

import numpy as np

from .._design.score import Design
from .._support.compile import boxed, helper, kernel
from .chance import draw_scale, draw_slab, log_spherical, pick, sum_of_squares
from .state import Chain, Target, discordance_limit, draw_length, open_chain, rescale, try_block

# For each draw: stretches, turns, and slice moves, which many rows make dear and rare.
_STRETCHES, _TURNS, _SLICES, _SLICED_ROWS = 1, 2, 4, 500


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
def reshape_block(target: Target, chain: Chain, turn: bool, rng: np.random.Generator) -> None:
    """Try to rescale one block against all the others, or to `turn` it, keeping its length.

    The block is picked by its squared length. When one covariate dominates, the others follow
    their prior, and only these moves change its shape and their common scale quickly.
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
    new, growth = chain.block[: block.size], 0.0
    # How far a block can go is unknown, so the stride ranges widely.
    stride = math.sqrt(square) * math.exp(-1 - 3 * rng.random()) if turn else 0.0
    for t in range(block.size):
        new[t] = block[t] + stride * rng.standard_normal()
    if not turn:
        growth = 0.6 * rng.random() * rng.standard_normal()
    stretched = square * math.exp(2 * growth)
    factor = math.sqrt(stretched / sum_of_squares(new))
    for t in range(block.size):
        new[t] *= factor
    # The Jacobian, the odds of picking this block again, and the prior.
    log_ratio = (block.size + 2) * growth - math.log((total - square + stretched) / total)
    log_ratio += log_spherical(stretched, block.size, target.df)
    log_ratio -= log_spherical(square, block.size, target.df)
    try_block(target, chain, j, new, discordance_limit(target, chain, log_ratio, rng))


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
    slices = effort * min(_SLICES, _SLICED_ROWS / target.outcome.level.size)
    work = math.ceil(effort * _STRETCHES), math.ceil(effort * _TURNS), float(slices), redrawn
    return _move_coefficients(target, included, theta, work, boxed(rng))


@kernel
def _move_coefficients(
    target: Target,
    included: np.ndarray,
    theta: np.ndarray,
    work: tuple[int, int, float, int],
    box: list[np.random.Generator],
) -> tuple[int, float, float]:
    (stretches, turns, slices, redrawn), rng = work, box[0]
    chain = open_chain(target, included, theta)
    redraw_excluded(target.design, included, theta, target.df, redrawn, rng)
    for attempt in range(stretches + turns):
        reshape_block(target, chain, attempt >= stretches, rng)
    other = np.empty(chain.block.size)
    evaluations = slice_blocks(target, chain, other, int(slices + rng.random()), rng)
    active = chain.active[: chain.size[0]]
    factor = draw_length(target, active, theta, 1.0, rng)
    rescale(target.design, active, theta, factor)
    return evaluations, chain.discordant[0], factor * chain.score.std()
