"""The distribution of an amount whose stratum is unknown, with its mean and its quantiles.

A pooled model would move probability between strata whose amounts lie far apart as the score rises.
So the large strata's own models are mixed, by the chance that a row with this score is from each.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from .._risk.outcome import Response
from .calibration import Calibration, rows_by_name
from .cumulative_link import CumulativeLink
from .curve import Curve

# The pooled model stands for the strata that have a smaller share of the rows than this.
_LEAST_SHARE = 0.04
# The mean is tabulated at this many scores from each knot of the curve to the next.
_POINTS = 4


@dataclass(frozen=True, eq=False)
class Mixture:
    models: tuple[CumulativeLink, ...]
    log_weights: np.ndarray  # an intercept and a slope in the score, a column for each model

    @classmethod
    def of(cls, model: CumulativeLink) -> Self:
        return cls((model,), np.zeros((2, 1)))

    @classmethod
    def fit(
        cls, calibration: Calibration, score: np.ndarray, response: Response, shrinkage: float
    ) -> Self:
        """The weights are those of a linear discriminant analysis of the strata."""
        weight, part = response.weight / response.weight.sum(), np.zeros(score.size, np.intp)
        models = [calibration.pooled]
        for name, rows in rows_by_name(response.stratum_name).items():
            if name in calibration.own and weight[rows].sum() >= _LEAST_SHARE:
                part[rows] = len(models)
                models.append(calibration.own[name])
        used, part = np.unique(part, return_inverse=True)
        share, centre = np.bincount(part, weight), weight @ score
        apart = shrinkage * (np.bincount(part, weight * score) / share - centre)
        slope = apart / (weight @ (score - centre - apart[part]) ** 2 + 1e-12)
        intercept = np.log(share) - slope * (centre + apart / 2)
        return cls(tuple(models[k] for k in used), np.array([intercept, slope]))

    def _weighted(self, score: np.ndarray) -> zip:
        log_weights = np.stack([a + b * score for a, b in self.log_weights.T])
        return zip(softmax(log_weights, axis=0), self.models, strict=True)

    def below(self, score: np.ndarray, at: np.ndarray) -> np.ndarray:
        return np.sum([w * model.below(score, at) for w, model in self._weighted(score)], axis=0)

    def mean(self, bounds: tuple[float, float]) -> Curve:
        """Tabulate the mean of the outcome, clipped to `bounds`. The curve ends level."""
        knots = np.unique(np.concatenate([model.curve.knots for model in self.models]))
        # The outermost knots lie far beyond the data, so the ends need more points.
        ends = [np.linspace(a, b, _POINTS**2 + 1) for a, b in (knots[:2], knots[-2:])]
        grid = np.unique(np.r_[np.linspace(knots[:-1], knots[1:], _POINTS, False).ravel(), *ends])
        grid = grid[np.r_[True, np.diff(grid) > 1e-9 * np.ptp(grid)]]
        mean = np.sum([w * model.mean(grid, bounds) for w, model in self._weighted(grid)], axis=0)
        return Curve.level_beyond(grid, mean)

    def quantiles(self, score: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Return the least outcomes that have these cumulative probabilities, by bisection."""
        values = np.unique(np.concatenate([model.values for model in self.models]))
        low = np.zeros((score.size, levels.size), np.intp)
        high = low + values.size
        for _ in range(values.size.bit_length()):
            middle = (low + high) // 2
            short = self.below(score[:, None], values[middle]) < levels
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return values[low]
