"""Derivatives of the smoothed discordance: its mean when each score has Gaussian noise added.

A sweep down the levels of the outcome keeps a kernel density estimate of the scores passed so far
on a grid, from which each row reads its pairs with those. A sweep up the levels does the others.
"""

import math
from typing import NamedTuple

import numpy as np

from .._support.compile import helper, kernel
from .outcome import Outcome, by_row

# In standard deviations: the range of a standardised score on the grid, and that of a row's kernel.
_SCORE_RANGE, _KERNEL_RANGE = 6.0, 4.5
# Smaller bandwidths than this would need too large a grid.
_LEAST_BANDWIDTH = 1 / 64
# Bounds on half the slope of the log odds in the score.
_SLOPE_BOUNDS = (0.05, 10.0)


class Derivatives(NamedTuple):
    """The smoothed discordance's derivatives with respect to each row's score."""

    gradient: np.ndarray  # the first
    curvature: np.ndarray  # the second
    density: np.ndarray  # at the row's score, of the scores of the rows that it is compared with

    @property
    def expected_curvature(self) -> np.ndarray:
        """The curvature's expectation under a logistic model of the outcome. It is positive."""
        slope = self.curvature.sum() / (self.density.sum() + 1e-300)
        return self.density * np.clip(slope, *_SLOPE_BOUNDS)


@helper
def _normal_density(centre: float, spread: float, heights: np.ndarray) -> tuple[int, int]:
    """Write a normal density at the cells near `centre`; return the first cell and their number."""
    first = math.ceil(centre - _KERNEL_RANGE * spread)
    size = math.floor(centre + _KERNEL_RANGE * spread) - first + 1
    # Neighbouring heights differ by a ratio that itself shrinks by a constant factor.
    height = math.exp(-(((first - centre) / spread) ** 2) / 2) / (spread * math.sqrt(2 * math.pi))
    ratio, shrink = math.exp(-(first - centre + 0.5) / spread**2), math.exp(-1 / spread**2)
    for k in range(size):
        heights[k] = height
        height, ratio = height * ratio, ratio * shrink
    return first, size


@kernel
def _sweep(outcome: Outcome, place: np.ndarray, spread: np.ndarray, cells: int) -> np.ndarray:
    """Return the fields of `Derivatives`, with a cell of the grid as the unit of score."""
    lead, trail = outcome.lead, outcome.trail
    found, density, heights = np.zeros((3, place.size)), np.zeros(cells), np.empty(cells)
    for s in range(outcome.strata.size - 1):
        top, bottom = outcome.strata[s], outcome.strata[s + 1] - 1
        for step in (1, -1):
            passed, reading = (lead, trail) if step > 0 else (trail, lead)
            behind = top if step > 0 else bottom
            density[:] = 0
            for i in range(behind, behind + step * (bottom - top + 1), step):
                while outcome.level[behind] != outcome.level[i]:
                    first, size = _normal_density(place[behind], spread[behind], heights)
                    for k in range(size):
                        density[first + k] += passed[behind] * heights[k]
                    behind += step
                first, size = _normal_density(place[i], spread[i], heights)
                near, slope = 0.0, 0.0
                for k in range(size):
                    near += heights[k] * density[first + k]
                    slope += heights[k] * density[first + k] * (first + k - place[i])
                # A higher score adds discordance with the rows of higher outcome, and removes some
                # with those of lower outcome.
                found[0, i] += step * reading[i] * near
                found[1, i] += step * reading[i] * slope / spread[i] ** 2
                found[2, i] += reading[i] * near
    return found


def smoothed_derivatives(
    outcome: Outcome, score: np.ndarray, bandwidth: np.ndarray | float
) -> Derivatives:
    """`score` has a standard deviation near 1, and `bandwidth` is that of each row's noise."""
    bandwidth = np.broadcast_to(np.maximum(bandwidth, _LEAST_BANDWIDTH), score.shape)
    cell = float(bandwidth.min())
    spread = np.minimum(bandwidth, max(cell, 1.0)) / cell
    # A grid that is symmetric about the mean gives a score and its negative mirrored results.
    middle = math.ceil(_SCORE_RANGE / cell + _KERNEL_RANGE * spread.max()) + 2
    place = middle + np.clip(score - score.mean(), -_SCORE_RANGE, _SCORE_RANGE) / cell
    if outcome.rows.size:
        place, spread = place[outcome.rows], spread[outcome.rows]
    found = _sweep(outcome, place, spread, 2 * middle)
    gradient, curvature, density = (by_row(outcome, x) for x in found)
    return Derivatives(gradient / cell, curvature / cell**2, density / cell)
