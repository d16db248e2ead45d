"""Exact draws from the prior, of a model and of coefficients."""

import numpy as np

from .._support.compile import kernel
from .slab import Slab, draw_slab


@kernel
def draw_model(
    rng: np.random.Generator,
    size_probability: np.ndarray,
    log_weight: np.ndarray,
    forced: np.ndarray,
) -> np.ndarray:
    """Draw a size, then a model of that size with mass proportional to its weights' product."""
    if not size_probability.size - 1 == log_weight.size == forced.size:
        raise ValueError("The parts of the prior on models differ in length.")
    cumulative = np.cumsum(size_probability)
    size = np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right")
    if size == forced.size or size == forced.sum():
        return (forced | (size == forced.size)).astype(np.int8)
    # Rejection sampling: independent Bernoulli draws, given that their sum is that size, have this
    # law whatever their common shift in log odds. Bisection finds the shift with that mean sum.
    low, high = -60.0 - log_weight.max(), 60.0 - log_weight.min()
    probability = np.empty(forced.size)
    for _ in range(20):
        shift = (low + high) / 2
        probability = np.where(forced, 1.0, 1 / (1 + np.exp(-shift - log_weight)))
        low, high = (shift, high) if probability.sum() < size else (low, shift)
    while True:
        included = rng.random(forced.size) < probability
        if included.sum() == size:
            return included.astype(np.int8)


@kernel
def draw_blocks(rng: np.random.Generator, owner: np.ndarray, slab: Slab) -> np.ndarray:
    """Draw every block from the slab; `owner` gives each term's covariate, in order."""
    theta = np.empty(owner.size)
    first = 0
    for last in range(1, owner.size + 1):
        if last == owner.size or owner[last] != owner[first]:
            draw_slab(theta[first:last], slab, rng)
            first = last
    return theta
