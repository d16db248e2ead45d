"""Moves within a model: slice moves, stretches and turns of blocks, and a draw of the length."""

import math

import numpy as np

from concordant.models._chain import (
    Chain,
    Design,
    Target,
    accept,
    change_block,
    copy_into,
    discordance_limit,
    draw_length,
    draw_scale,
    draw_slab,
    list_active,
    log_spherical,
    open_chain,
    pick,
    rescale,
    sum_of_squares,
)
from concordant.models._compile import boxed, hot, inner, kernel


@inner
def slice_blocks(target: Target, chain: Chain, moves: int, rng: np.random.Generator) -> int:
    """Move random included blocks, and count the evaluations of the risk.

    Each is the elliptical slice move of Murray, Adams and MacKay (2010): it needs no tuning and
    is never rejected.
    """
    design, evaluations = target.design, 0
    other = np.empty(chain.block.size)
    for _ in range(moves if chain.size[0] else 0):
        j = chain.active[pick(rng, chain.size[0])]
        block = chain.theta[design.start[j] : design.start[j + 1]]
        new = chain.block[: block.size]
        scale = draw_scale(sum_of_squares(block), block.size, target.df, rng)
        for t in range(block.size):
            other[t] = scale * rng.standard_normal()
        limit = discordance_limit(target.pair_cost, chain.discordant[0], 0.0, rng)
        angle = 2 * math.pi * rng.random()
        low, high = angle - 2 * math.pi, angle
        # The bracket closes on the current block, which is within the limit.
        while high - low > 1e-12:
            for t in range(block.size):
                new[t] = block[t] * math.cos(angle) + other[t] * math.sin(angle)
            change_block(chain.trial, chain.score, design, j, block, new, chain.pending)
            evaluations += 1
            if accept(chain, target.n_positive, limit):
                copy_into(block, new)
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = low + (high - low) * rng.random()
    return evaluations


@kernel
def reshape_block(target: Target, chain: Chain, turn: bool, rng: np.random.Generator) -> None:
    """Try to rescale one block against all the others, or to `turn` it, keeping its length.

    The block is picked by its squared length. When one covariate dominates, the others follow
    their prior, and only these moves change its shape and their common scale quickly.
    """
    design, start, total, j, square = target.design, target.design.start, 0.0, -1, 0.0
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
    limit = discordance_limit(target.pair_cost, chain.discordant[0], log_ratio, rng)
    change_block(chain.trial, chain.score, design, j, block, new, chain.pending)
    if accept(chain, target.n_positive, limit):
        copy_into(block, new)


@hot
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

    Returns the evaluations made, and the final score's discordant pairs and standard deviation.
    """
    return _move_coefficients(target, included, theta, effort, redrawn, boxed(rng))


@kernel
def _move_coefficients(
    target: Target,
    included: np.ndarray,
    theta: np.ndarray,
    effort: float,
    redrawn: int,
    box: list[np.random.Generator],
) -> tuple[int, float, float]:
    rng = box[0]
    redraw_excluded(target.design, included, theta, target.df, redrawn, rng)
    active = np.empty(included.size, dtype=np.int64)
    active = active[: list_active(included, active)]
    rescale(target.design, active, theta, draw_length(target, active, theta, 1.0, rng))
    chain = open_chain(target, included, theta)
    for attempt in range(math.ceil(3 * effort)):
        reshape_block(target, chain, attempt % 3 > 0, rng)
    moves = effort * min(4.0, 500 / chain.score.size)
    evaluations = slice_blocks(target, chain, int(moves + rng.random()), rng)
    return evaluations, chain.discordant[0], chain.score.std()
