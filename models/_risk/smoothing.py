"""The discordance and its derivatives, when each row's score is blurred by Gaussian noise.

A sweep down the levels keeps the blurred density of the rows passed so far on a grid, and each
row reads off it what its pairs with those add up to. A sweep up the levels does the other side.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._support.compile import helper, kernel
from .outcome import Outcome, Response

# In standard deviations: how far out a standardised score is followed, and a row's blur.
_FARTHEST, _REACH = 6.0, 4.5
# Finer blurs than this would need too large a grid.
_FINEST = 1 / 64
# Bounds on half the slope of the log odds in the score.
_STEEPNESS = (0.05, 10.0)


class Forces(NamedTuple):
    """The blurred discordance's derivatives in each row's score."""

    pressure: np.ndarray  # the first
    bend: np.ndarray  # the second
    contact: np.ndarray  # the density of the row's partners at its score

    @property
    def expected_bend(self) -> np.ndarray:
        """The bend without the outcome's noise, as a logistic model has it. It is positive."""
        return self.contact * np.clip(self.bend.sum() / (self.contact.sum() + 1e-300), *_STEEPNESS)


@helper
def _bell(centre: float, spread: float, heights: np.ndarray) -> tuple[int, int]:
    """Write a normal density at the cells near `centre`; return the first cell and their number."""
    first = math.ceil(centre - _REACH * spread)
    size = math.floor(centre + _REACH * spread) - first + 1
    # Neighbouring heights differ by a ratio that itself shrinks by a constant factor.
    height = math.exp(-(((first - centre) / spread) ** 2) / 2) / (spread * math.sqrt(2 * math.pi))
    ratio, shrink = math.exp(-(first - centre + 0.5) / spread**2), math.exp(-1 / spread**2)
    for k in range(size):
        heights[k] = height
        height, ratio = height * ratio, ratio * shrink
    return first, size


@kernel
def _sweep(outcome: Outcome, place: np.ndarray, spread: np.ndarray, cells: int) -> np.ndarray:
    """Return the pressure, bend and contact, with a cell of the grid as the unit of score."""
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
                    first, size = _bell(place[behind], spread[behind], heights)
                    for k in range(size):
                        density[first + k] += passed[behind] * heights[k]
                    behind += step
                first, size = _bell(place[i], spread[i], heights)
                near, slope = 0.0, 0.0
                for k in range(size):
                    near += heights[k] * density[first + k]
                    slope += heights[k] * density[first + k] * (first + k - place[i])
                # Raising a row spoils its pairs with those above it, and mends the others.
                found[0, i] += step * reading[i] * near
                found[1, i] += step * reading[i] * slope / spread[i] ** 2
                found[2, i] += reading[i] * near
    return found


def forces(outcome: Outcome, score: np.ndarray, blur: np.ndarray | float) -> Forces:
    """`score` has a standard deviation near 1, and `blur` is each row's own about its score."""
    blur = np.broadcast_to(np.maximum(blur, _FINEST), score.shape)
    cell = float(blur.min())
    spread = np.minimum(blur, max(cell, 1.0)) / cell
    # A grid that is symmetric about the mean gives a score and its negative the same forces.
    middle = math.ceil(_FARTHEST / cell + _REACH * spread.max()) + 2
    place = middle + np.clip(score - score.mean(), -_FARTHEST, _FARTHEST) / cell
    pressure, bend, contact = _sweep(outcome, place, spread, 2 * middle)
    return Forces(pressure / cell, bend / cell**2, contact / cell)


def contrast(outcome: Outcome) -> np.ndarray:
    """For each row, the pairs that it should win less those that it should lose.

    It is the direction in which a constant score mends pairs fastest, and has length one.
    """
    net = -forces(outcome, np.zeros(outcome.level.size), 1.0).pressure
    return net / (np.linalg.norm(net) or 1.0)


def chance_error(response: Response, score: np.ndarray) -> float:
    """Return the standard error of a score's concordance, if it has nothing to do with y."""
    rows, outcome = response.take(response.order), response.outcome
    net = -2 * math.sqrt(math.pi) * forces(outcome, np.zeros(len(rows)), 1.0).pressure
    rank = pd.Series(score[response.order]).groupby(rows.stratum).rank(pct=True)
    rank -= rank.groupby(rows.stratum).transform("mean")
    return float(np.linalg.norm(np.bincount(rows.unit, net * rank))) / outcome.n_pairs
