"""The prior of one block of coefficients: a scale mixture of spherical Gaussians."""

import math
from typing import NamedTuple

import numpy as np

from .._support.compile import helper


class Slab(NamedTuple):
    """A finite mixture or, if that is empty, a standard multivariate t."""

    df: float  # infinite for a Gaussian
    mixture: np.ndarray  # a column a component: its variance, the log of that, and its log weight

    @classmethod
    def student(cls, df: float | None) -> "Slab":
        return cls(float(df or np.inf), np.zeros((3, 0)))

    @classmethod
    def of_components(cls, variance: np.ndarray, weight: np.ndarray) -> "Slab":
        return cls(np.inf, np.array([variance, np.log(variance), np.log(weight)]))


@helper
def _log_component(square: float, width: int, mixture: np.ndarray, k: int) -> float:
    return mixture[2, k] - (width * mixture[1, k] + square / mixture[0, k]) / 2


@helper(inline=False)
def log_mixture(square: float, width: int, mixture: np.ndarray) -> float:
    """Log of a mixture's density at a block of this squared length, up to a constant."""
    highest, total = -np.inf, 0.0
    for k in range(mixture.shape[1]):
        highest = max(highest, _log_component(square, width, mixture, k))
    for k in range(mixture.shape[1]):
        total += math.exp(_log_component(square, width, mixture, k) - highest)
    return highest + math.log(total)


@helper
def log_slab_ratio(square: float, other: float, width: int, slab: Slab) -> float:
    """Log of the density at one squared length, over that at the other."""
    if slab.mixture.size:
        return log_mixture(square, width, slab.mixture) - log_mixture(other, width, slab.mixture)
    if slab.df == np.inf:
        return (other - square) / 2
    return (slab.df + width) / 2 * math.log((slab.df + other) / (slab.df + square))


@helper(inline=False)
def draw_scale(square: float, width: int, slab: Slab, rng: np.random.Generator) -> float:
    """Draw the scale that makes a block Gaussian, given `width` values' sum of squares."""
    if slab.mixture.size:
        total, left, k = log_mixture(square, width, slab.mixture), rng.random(), 0
        while k < slab.mixture.shape[1] - 1:
            left -= math.exp(_log_component(square, width, slab.mixture, k) - total)
            if left < 0:
                break
            k += 1
        return math.sqrt(slab.mixture[0, k])
    if slab.df == np.inf:
        return 1.0
    return math.sqrt((slab.df + square) / (2 * rng.standard_gamma((slab.df + width) / 2)))


@helper
def draw_slab(block: np.ndarray, slab: Slab, rng: np.random.Generator) -> None:
    """Fill a block from the prior, which is also an excluded block's posterior."""
    scale = draw_scale(0.0, np.int64(0), slab, rng)
    for t in range(block.size):
        block[t] = scale * rng.standard_normal()
