"""The calibration of a binned score: the exact score's predictions, averaged at each total."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from .._outcomes.amounts import Amounts
from .._outcomes.calibration import Calibration
from .._outcomes.cumulative_link import CumulativeLink
from .._outcomes.curve import Curve
from .._outcomes.family import OutcomeFamily
from .._outcomes.likelihood import LINKS
from .card_rows import Rows

# Rows are pooled in bands of their total: between these normal deviates, and at least this many.
_BANDS, _LEAST_ROWS = np.arange(-2.5, 2.6, 0.25), 15
# An outcome with more thresholds is matched at this many, in this many rounds.
_THRESHOLDS, _ROUNDS = 24, 8
# Beyond the bands, the curve has knots on a grid of this many, which spans the possible totals.
_EVEN_KNOTS = 9


def _bands(total: np.ndarray) -> np.ndarray:
    """Number the rows' bands. Equal totals share one, and of few totals each has its own."""
    _, place, counts = np.unique(total, return_inverse=True, return_counts=True)
    if counts.size > _BANDS.size:
        rank = (np.cumsum(counts) - counts / 2) / total.size
        place = np.searchsorted(_BANDS, ndtri(rank))[place]
    joined, begun, band = [], 0, 0
    for passed in np.cumsum(np.bincount(place)).tolist():
        joined.append(band)
        if min(passed - begun, total.size - passed) >= _LEAST_ROWS:
            begun, band = passed, band + 1
    return np.array(joined)[place]


class Bands:
    """At each of a few totals, the exact scores of the rows that have about that total."""

    def __init__(self, rows: Rows, points: Sequence[np.ndarray]) -> None:
        score, weight, total = rows.score, rows.weight, rows.total(points)
        mass = np.bincount(band := _bands(total), weight)
        centres = np.bincount(band, weight * total) / mass
        # A value that has no bin adds zero.
        low, high = (sum(pick(x, initial=0) for x in points) for pick in (np.min, np.max))
        even = np.linspace(low - 1, high + 1, _EVEN_KNOTS)
        before, after = even[even < centres[0] - 1e-6], even[even > centres[-1] + 1e-6]
        self.knots, ends = np.r_[before, centres, after], (before.size, after.size)
        self.share = np.pad(mass / mass.sum(), ends, constant_values=1e-9)
        # Each row moves to its knot along the regression line, so a band's width adds no spread.
        (score_var, both), (_, total_var) = np.cov(score, total, ddof=0, aweights=weight)
        slope = both / total_var if np.ptp(total) else 0.0
        self.kept = float(slope * both / (score_var or 1.0))  # the share of the score's variance
        self._members = []
        for knot, k in zip(self.knots, np.pad(np.arange(mass.size), ends, "edge"), strict=True):
            own = band == k
            self._members.append((score[own] + slope * (knot - total[own]), weight[own] / mass[k]))

    def _average(self, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return np.array([weight @ predict(score) for score, weight in self._members])

    def _curve(self, heights: np.ndarray) -> Curve:
        return Curve(self.knots, isotonic_regression(heights, weights=self.share).x)

    def model(self, exact: CumulativeLink) -> CumulativeLink:
        """Return the model of the outcome given the total.

        It predicts what the exact one does, on average at each knot and at each threshold. The
        two conditions are met in turn, as in iterative proportional fitting.
        """
        cdf, old = LINKS[exact.link].cdf, _spread(exact.thresholds)
        below = self._average(lambda score: cdf(old - exact.curve(score)[:, None]))

        def at_knots(minus_heights: np.ndarray) -> np.ndarray:
            return cdf(new + minus_heights[:, None]).mean(axis=1)

        def at_thresholds(thresholds: np.ndarray) -> np.ndarray:
            return self.share @ cdf(thresholds - heights[:, None])

        new: np.ndarray = old
        heights: np.ndarray = -_solve(at_knots, below.mean(axis=1))
        for _ in range(_ROUNDS if old.size > 1 else 0):
            new = _solve(at_thresholds, self.share @ below)
            heights = -_solve(at_knots, below.mean(axis=1))
        thresholds = np.interp(exact.thresholds, old, new)
        return replace(exact, curve=self._curve(heights), thresholds=thresholds)

    def slope(self, exact: CumulativeLink) -> float:
        """Return the rise in the log odds, or log hazard, for a unit of the total.

        Knots count by their information, as they would in a logistic regression.
        """
        model = self.model(exact)
        heights = model.curve.heights
        below = LINKS[model.link].cdf(_spread(model.thresholds) - heights[:, None])
        weight = self.share * (below * (1 - below)).mean(axis=1) + 1e-300
        centred = self.knots - np.average(self.knots, weights=weight)
        return max(float((weight * centred) @ heights / (weight @ centred**2)), 0.0)

    def family(self, exact: OutcomeFamily) -> OutcomeFamily:
        """Return the family that predicts from the total."""
        calibration = Calibration(self.model(exact.fitted.pooled))
        if not isinstance(exact, Amounts):
            return replace(exact, calibration=calibration)
        mean = self._curve(self._average(exact.curve))
        return replace(exact, calibration=calibration, mean=mean, mixture=None)


def _spread(thresholds: np.ndarray) -> np.ndarray:
    places = np.linspace(0, thresholds.size - 1, _THRESHOLDS).round().astype(np.intp)
    return np.unique(thresholds[places])


def _solve(rising: Callable[[np.ndarray], np.ndarray], target: np.ndarray) -> np.ndarray:
    """Solve equations on the scale of log odds, each for its own unknown, by bisection."""
    x = np.zeros(target.size)
    for step in 2.0 ** np.arange(5, -36, -1):
        x += np.where(rising(x) < target, step, -step)
    return x
