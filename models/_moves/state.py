"""The posterior as plain arrays, a chain's position, and the one way in which it moves.

A move builds a `trial` score by changing blocks of the chain's score, and calls `accept`.
"""

import math
from typing import NamedTuple

import numpy as np

from .._design.score import Design, Pending, additive_score, change_block, new_pending
from .._risk.count import Scratch, count, new_scratch
from .._risk.outcome import Outcome
from .._support.compile import helper, kernel
from .chance import draw_scale, sum_of_squares


class Target(NamedTuple):
    """A Gibbs posterior over sparse additive scores. The design's rows are the outcome's."""

    design: Design
    outcome: Outcome
    pair_cost: float  # what a discordance of one adds to lambda * L_n
    log_size: np.ndarray  # log P(m) = log_size[size of m] + sum of log_weight over m
    log_weight: np.ndarray
    forced: np.ndarray
    df: float  # of the slab; infinite for a Gaussian


class Chain(NamedTuple):
    """One chain's position. Scalars are arrays of length one, so that moves can update them."""

    included: np.ndarray
    theta: np.ndarray
    active: np.ndarray  # the first size[0] entries are the included covariates
    size: np.ndarray
    score: np.ndarray
    discordant: np.ndarray
    trial: np.ndarray
    pending: Pending
    block: np.ndarray
    scratch: Scratch


@helper
def list_active(included: np.ndarray, active: np.ndarray) -> int:
    """Write the included covariates into `active`, and count them."""
    size = 0
    for j in range(included.size):
        if included[j]:
            active[size] = j
            size += 1
    return size


@kernel
def open_chain(target: Target, included: np.ndarray, theta: np.ndarray) -> Chain:
    """Start from a point, which is checked. Moves then write into `included` and `theta`."""
    score, start = additive_score(target.design, included, theta), target.design.start
    active, size = np.empty(included.size, dtype=np.int64), np.zeros(1, dtype=np.int64)
    size[0] = list_active(included, active)
    possible, widest = target.log_size[size[0]] > -np.inf, 0
    for j in range(included.size):
        possible &= (target.forced[j] <= included[j]) & (included[j] <= 1)
        widest = max(widest, start[j + 1] - start[j])
    for values in (theta, score):
        for i in range(values.size):
            possible &= abs(values[i]) < np.inf
    if not possible:
        raise ValueError("The indicators and coefficients have zero prior density.")
    n, discordant, scratch = score.size, np.zeros(1), new_scratch(score.size)
    discordant[0] = count(target.outcome, score, np.inf, scratch)
    trial, pending, block = np.empty(n), new_pending(target.design), np.empty(widest)
    return Chain(included, theta, active, size, score, discordant, trial, pending, block, scratch)


@helper
def copy_into(destination: np.ndarray, source: np.ndarray) -> None:
    for i in range(source.size):
        destination[i] = source[i]


@helper
def discordance_limit(
    target: Target, chain: Chain, log_ratio: float, rng: np.random.Generator
) -> float:
    """Draw the largest discordance with which a Metropolis-Hastings proposal is accepted.

    `log_ratio` holds every term of the acceptance ratio but the risk.
    """
    slack = log_ratio + rng.standard_exponential()
    if target.pair_cost > 0:
        return chain.discordant[0] + slack / target.pair_cost
    return np.inf if slack > 0 else -np.inf


@helper
def accept(target: Target, chain: Chain, limit: float) -> bool:
    """Make `trial` the chain's score if its discordance is at most `limit`."""
    found = count(target.outcome, chain.trial, limit, chain.scratch)
    if not found <= limit:
        return False
    copy_into(chain.score, chain.trial)
    chain.discordant[0] = found
    return True


@helper
def try_block(target: Target, chain: Chain, j: int, new: np.ndarray, limit: float) -> bool:
    """Give included covariate j the coefficients `new`, if that keeps within `limit`."""
    block = chain.theta[target.design.start[j] : target.design.start[j + 1]]
    change_block(chain.trial, chain.score, target.design, j, block, new, chain.pending)
    moved = accept(target, chain, limit)
    if moved:
        copy_into(block, new)
    return moved


@helper(inline=False)
def draw_length(
    target: Target, active: np.ndarray, theta: np.ndarray, factor: float, rng: np.random.Generator
) -> float:
    """Draw a new `factor`, given included coefficients `factor * theta`; the risk ignores it."""
    start, square, terms = target.design.start, 0.0, 0
    for j in active:
        own, width = sum_of_squares(theta[start[j] : start[j + 1]]), start[j + 1] - start[j]
        square += own / draw_scale(own * factor**2, width, target.df, rng) ** 2
        terms += width
    return math.sqrt(2 * rng.standard_gamma(terms / 2) / square) if square > 0 else factor


@helper
def rescale(design: Design, active: np.ndarray, theta: np.ndarray, factor: float) -> None:
    """Multiply the included coefficients, which leaves a chain's score stale."""
    for j in active:
        for t in range(design.start[j], design.start[j + 1]):
            theta[t] *= factor
