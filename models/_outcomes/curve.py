"""A rising curve from held-out scores to an outcome's own scale.

Ranks do not fix the spacing of a score, so the curve can bend. Its stretches' slopes are shrunk
toward one common slope, and with few rows it stays nearly straight.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

# Maps each row's height on the curve to a negative log likelihood and its gradient.
type Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]

_STRETCHES = 8
# The prior standard deviation of the log of a stretch's slope over the common one.
_BENDING = 1.0
# For each standard deviation of the score. Predictions must keep the ranking, and stay finite.
_LEAST_SLOPE, _MOST_SLOPE = 1e-3, 30.0


@dataclass(frozen=True, eq=False)
class Curve:
    """Straight lines between knots, continued beyond the first and the last."""

    knots: np.ndarray
    heights: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        stretch = np.searchsorted(self.knots[1:-1], x, side="right")
        slopes = np.diff(self.heights) / np.diff(self.knots)
        # Measuring from the nearer knot keeps the sign right beside a knot of height zero.
        near = stretch + (2 * x > self.knots[stretch] + self.knots[stretch + 1])
        return self.heights[near] + slopes[stretch] * (x - self.knots[near])

    def inverse(self) -> "Curve":
        return Curve(self.heights, self.knots)


def fit_curve(score: np.ndarray, loss: Loss, trust: float) -> Curve:
    """Fit the curve, and keep the share `trust` of its departure from a flat one."""
    spread = score.std() if np.ptp(score) > 1e-9 else 1.0
    knots = np.quantile(score, np.linspace(0, 1, _STRETCHES + 1))
    knots = knots[np.r_[True, np.diff(knots) > 1e-3 * spread]]
    if knots.size < 2:
        knots = knots[0] + np.array([0.0, spread])
    ramps = (np.clip(score[:, None], knots[:-1], knots[1:]) - knots[:-1]) / spread
    centre = ramps.mean(axis=0)
    ramps -= centre

    def penalised(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        level, slope, bends = parameters[0], parameters[1], parameters[2:]
        value, gradient = loss(level + ramps @ (slope * np.exp(bends)))
        pull = np.exp(bends) * (gradient @ ramps)
        whole = np.r_[gradient.sum(), pull.sum(), slope * pull + bends / _BENDING**2]
        return value + bends @ bends / (2 * _BENDING**2), whole

    def solve(steepest: float) -> tuple[np.ndarray, np.ndarray]:
        limits = [(None, None), (_LEAST_SLOPE, steepest), *[(-8, 8)] * centre.size]
        guess = np.r_[0.0, min(0.5, steepest), np.zeros(centre.size)]
        found = minimize(penalised, guess, jac=True, bounds=limits, tol=1e-10).x
        slopes = found[1] * np.exp(found[2:])
        return found[0] - slopes @ centre, np.r_[0, np.cumsum(slopes * np.diff(knots) / spread)]

    flat, bent = (np.add(*solve(steepest)) for steepest in (_LEAST_SLOPE, _MOST_SLOPE))
    return Curve(knots, flat + trust * (bent - flat))
