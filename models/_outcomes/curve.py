"""A rising, piecewise linear curve from held-out scores to an outcome's linear predictor.

Ranks do not fix the spacing of a score, so the curve need not be straight. The slopes of its
segments are shrunk toward one common slope, and with few rows it stays nearly straight.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

# Maps each row's height on the curve to a negative log likelihood and its gradient.
type Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]

_SEGMENTS = 8
# The prior standard deviation of the log of a segment's slope over the common one.
_SLOPE_SD = 1.0
# Slopes per standard deviation of the score. Predictions must keep the ranking, and stay finite.
_LEAST_SLOPE, _MOST_SLOPE = 1e-3, 30.0


@dataclass(frozen=True, eq=False)
class Curve:
    """Straight lines between knots, continued beyond the first and the last."""

    knots: np.ndarray
    heights: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        segment = np.searchsorted(self.knots[1:-1], x, side="right")
        slopes = np.diff(self.heights) / np.diff(self.knots)
        # Measuring from the nearer knot keeps the sign right beside a knot of height zero.
        near = segment + (2 * x > self.knots[segment] + self.knots[segment + 1])
        return self.heights[near] + slopes[segment] * (x - self.knots[near])

    def inverse(self) -> "Curve":
        return Curve(self.heights, self.knots)


def fit_curve(score: np.ndarray, loss: Loss, shrinkage: float) -> Curve:
    """Fit the curve, and multiply its departure from a flat one by the factor `shrinkage`."""
    spread = score.std() if np.ptp(score) > 1e-9 else 1.0
    knots = np.quantile(score, np.linspace(0, 1, _SEGMENTS + 1))
    knots = knots[np.r_[True, np.diff(knots) > 1e-3 * spread]]
    if knots.size < 2:
        knots = knots[0] + np.array([0.0, spread])
    ramps = (np.clip(score[:, None], knots[:-1], knots[1:]) - knots[:-1]) / spread
    centre = ramps.mean(axis=0)
    ramps -= centre

    def penalised(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        level, slope, log_ratios = parameters[0], parameters[1], parameters[2:]
        value, gradient = loss(level + ramps @ (slope * np.exp(log_ratios)))
        by_slope = np.exp(log_ratios) * (gradient @ ramps)
        whole = np.r_[gradient.sum(), by_slope.sum(), slope * by_slope + log_ratios / _SLOPE_SD**2]
        return value + log_ratios @ log_ratios / (2 * _SLOPE_SD**2), whole

    def solve(steepest: float) -> tuple[np.ndarray, np.ndarray]:
        limits = [(None, None), (_LEAST_SLOPE, steepest), *[(-8, 8)] * centre.size]
        guess = np.r_[0.0, min(0.5, steepest), np.zeros(centre.size)]
        found = minimize(penalised, guess, jac=True, bounds=limits, tol=1e-10).x
        slopes = found[1] * np.exp(found[2:])
        return found[0] - slopes @ centre, np.r_[0, np.cumsum(slopes * np.diff(knots) / spread)]

    flat, fitted = (np.add(*solve(steepest)) for steepest in (_LEAST_SLOPE, _MOST_SLOPE))
    return Curve(knots, flat + shrinkage * (fitted - flat))
