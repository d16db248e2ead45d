"""Moves within a model: slice moves and turns of blocks, and a draw of the length."""

import math

import numpy as np

from .._support.compile import Box, boxed, helper, kernel
from .chance import draw_scale, draw_slab, pick, sum_of_squares
from .state import (
    Chain,
    Position,
    Target,
    discordance_limit,
    draw_length,
    list_active,
    rescale,
    terms_of,
    try_drafts,
)

# For each draw: the most turns and slice moves. Many rows make a move dear, so their numbers times
# the rows also stay within the second of each. A part of a turn counts as one.
_TURNS, _SLICES = (4, 6000), (4, 500)


def move_coefficients(
    position: Position, effort: float, rng: np.random.Generator
) -> tuple[int, float, float]:
    """Apply all of these, as often as `effort` says.

    Returns the slice moves' evaluations, and the final score's discordance and standard deviation.
    """
    n, dice = position.chain.score.size, boxed(rng)
    turns, slices = (effort * min(most, rows / n) for most, rows in (_TURNS, _SLICES))
    _stretch(position.boxed(fresh=False), dice)
    position.stale = True
    return turn_and_slice(position.boxed(), math.ceil(turns), float(slices), dice)


@kernel
def _stretch(position: Box, dice: Box) -> None:
    target, chain = position.value
    list_active(chain)
    rescale(target, chain, draw_length(target, chain, 1.0, dice.value))


@helper
def _draft_turn(target: Target, chain: Chain, rng: np.random.Generator) -> int:
    """Turn one block, keeping its length, by whose square it is picked; return its covariate.

    When one covariate dominates, only this move changes the shape of its effect quickly.
    """
    total, j, square = 0.0, chain.active[0], 0.0
    for candidate in chain.active[: chain.size[0]]:
        own = sum_of_squares(chain.theta[terms_of(target.design.start, candidate)])
        total += own
        if rng.random() * total < own:
            j, square = candidate, own
    block = chain.theta[terms_of(target.design.start, j)]
    draft = chain.drafts[0, : block.size]
    # How far a block can go is unknown, so the stride ranges widely.
    stride = math.sqrt(square) * math.exp(-1 - 3 * rng.random())
    for t in range(block.size):
        draft[t] = block[t] + stride * rng.standard_normal()
    factor = math.sqrt(square / sum_of_squares(draft)) if square else 0.0
    for t in range(block.size):
        draft[t] *= factor
    return j


@helper
def _spread(score: np.ndarray) -> float:
    total, square = 0.0, 0.0
    for i in range(score.size):
        total += score[i] - score[0]
        square += (score[i] - score[0]) ** 2
    return math.sqrt(max(square - total**2 / score.size, 0.0) / score.size)


@kernel
def turn_and_slice(position: Box, turns: int, slices: float, dice: Box) -> tuple[int, float, float]:
    """A slice move is that of Murray, Adams and MacKay (2010), on a random included block.

    It needs no tuning and is never rejected.
    """
    (target, chain), rng = position.value, dice.value
    drafts, evaluations = chain.drafts, 0
    for _ in range(turns if chain.size[0] else 0):
        chain.changed[0] = _draft_turn(target, chain, rng)
        try_drafts(target, chain, 0, 1, discordance_limit(target, chain, 0.0, rng))
    for _ in range(int(slices + rng.random()) if chain.size[0] else 0):
        j = chain.changed[0] = chain.active[pick(rng, chain.size[0])]
        block = chain.theta[terms_of(target.design.start, j)]
        scale = draw_scale(sum_of_squares(block), block.size, target.df, rng)
        for t in range(block.size):
            drafts[1, t] = scale * rng.standard_normal()
        limit = discordance_limit(target, chain, 0.0, rng)
        angle = 2 * math.pi * rng.random()
        low, high = angle - 2 * math.pi, angle
        # The bracket closes on the current block, which is within the limit.
        while high - low > 1e-12:
            for t in range(block.size):
                drafts[0, t] = block[t] * math.cos(angle) + drafts[1, t] * math.sin(angle)
            evaluations += 1
            if try_drafts(target, chain, 0, 1, limit):
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = low + (high - low) * rng.random()
    return evaluations, chain.discordant[0], _spread(chain.score)


@kernel
def redraw_excluded(position: Box, count: int, dice: Box) -> None:
    """Draw from the prior the excluded blocks among `count` neighbouring covariates."""
    (target, chain), rng = position.value, dice.value
    d = chain.included.size
    first = pick(rng, d)
    for place in range(first, first + min(count, d)):
        j = place - d * (place >= d)
        if not chain.included[j]:
            draw_slab(chain.theta[terms_of(target.design.start, j)], target.df, rng)
