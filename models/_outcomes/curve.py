"""A piecewise linear function of the score, and the rising shapes that a calibration may take."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

# The knots lie at the score's quantiles for normal deviates this far apart.
_STEP = 0.25
# The freest shape has a slope of its own between each two of these deviates.
_CUTS = np.array([-1.0, -0.5, 0.0, 0.5, 1.0])


@dataclass(frozen=True, eq=False)
class Curve:
    """Straight lines between knots, continued beyond the first and the last."""

    knots: np.ndarray
    heights: np.ndarray

    @classmethod
    def level_beyond(cls, knots: np.ndarray, heights: np.ndarray) -> Self:
        return cls(np.r_[knots[0] - 1, knots, knots[-1] + 1], np.pad(heights, 1, "edge"))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        segment = np.searchsorted(self.knots[1:-1], x, side="right")
        slopes = np.diff(self.heights) / np.diff(self.knots)
        # Measuring from the nearer knot keeps the sign right beside a knot of height zero.
        near = segment + (2 * x > self.knots[segment] + self.knots[segment + 1])
        return self.heights[near] + slopes[segment] * (x - self.knots[near])

    def inverse(self) -> "Curve":
        return Curve(self.heights, self.knots)

    def shifted(self, offset: float) -> "Curve":
        """Return the same function of the score plus `offset`."""
        return Curve(self.knots + offset, self.heights)


class Shapes(NamedTuple):
    """Rising functions of a score, as their heights at common knots, a column each.

    Ranks do not fix the spacing of a score, so its effect need not be straight. Column 0 is the
    straight line. Columns 1 and 2 are the lower and the upper half of the normal scores, which
    restore the tails that a score made of ranks has lost. The others are ramps.
    """

    knots: np.ndarray
    heights: np.ndarray

    @classmethod
    def of(cls, score: np.ndarray) -> Self:
        last = -ndtri(0.5 / max(score.size, 2))
        steps = int(last / _STEP + 0.5)
        deviates = np.r_[-last, _STEP * np.arange(1 - steps, steps), last]
        knots = np.quantile(score, np.r_[0, ndtr(deviates[1:-1]), 1], method="inverted_cdf")
        kept = np.diff(knots) > 1e-6 * np.ptp(knots) + 1e-9
        if not kept.any():
            return cls(knots[0] + np.arange(2.0), np.outer(np.arange(2.0), np.ones(3)))
        middle, knots = (deviates[:-1] + deviates[1:])[kept] / 2, knots[np.r_[True, kept]]
        # Tied scores share the normal score of their mid-rank.
        below, up_to = (np.searchsorted(np.sort(score), knots, side) for side in ("left", "right"))
        rises = np.diff(ndtri((below + up_to) / (2 * score.size)))
        ramp, widths = np.searchsorted(_CUTS, middle), np.diff(knots)
        columns = [widths, rises * (middle < 0), rises * (middle > 0)]
        columns += [widths * (ramp == k) for k in np.unique(ramp)]
        return cls(knots, np.cumsum(np.pad(np.transpose(columns), ((1, 0), (0, 0))), axis=0))

    @property
    def models(self) -> list[list[int]]:
        """The columns of each model that is tried: straight, with tails, and free."""
        return [[0], [0, 1, 2], list(range(1, self.heights.shape[1]))]

    def at(self, score: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(score, self.knots, x) for x in self.heights.T])

    def curve(
        self,
        heights: np.ndarray,
        score: np.ndarray,
        weight: np.ndarray,
        inner: tuple[np.ndarray, np.ndarray],
    ) -> Curve:
        """Join heights at the knots, with tails that are no bolder than these rows support.

        `inner` marks the rows without the lowest outcome, and those without the highest.
        """
        heights = _limit_upper_tail(self.knots, heights, score, weight, inner[1])
        mirrored = _limit_upper_tail(-self.knots[::-1], -heights[::-1], -score, weight, inner[0])
        heights, span = -mirrored[::-1], np.ptp(self.knots)
        # Beyond the data, the slope is no more than the last one, nor than the mean one.
        first, last = np.minimum(
            (np.diff(heights) / np.diff(self.knots))[[0, -1]] * span, np.ptp(heights)
        )
        knots = np.r_[self.knots[0] - span, self.knots, self.knots[-1] + span]
        return Curve(knots, np.r_[heights[0] - first, heights, heights[-1] + last])


def _limit_upper_tail(
    knots: np.ndarray, heights: np.ndarray, score: np.ndarray, weight: np.ndarray, inner: np.ndarray
) -> np.ndarray:
    """Limit the rise past the last `inner` row, where the outcome no longer varies.

    No row there can contradict a steeper curve, so it is no steeper than the rest on average. And
    as in the rule of succession, k such rows make an exception at most k + 1 times less likely.
    """
    edge = int(np.searchsorted(knots[:-1], score[inner].max(initial=knots[0])))
    if not edge:
        return heights
    slope = (heights[edge] - heights[0]) / (knots[edge] - knots[0])
    rises = np.minimum(np.diff(heights[edge:]), slope * np.diff(knots[edge:]))
    passed = np.bincount(np.searchsorted(knots[:-1], score), weight, knots.size)[edge + 1 :]
    return np.r_[
        heights[: edge + 1], heights[edge] + np.minimum(rises.cumsum(), np.log1p(passed.cumsum()))
    ]
