"""The calibration of a binned score: the exact score's predictions, averaged at each total.

A posterior holds no training rows. It does hold each effect's distribution over them, and the
variance of the effects' sum. So rows are simulated that have both.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.optimize import brentq, isotonic_regression
from scipy.special import ndtri

from .._outcomes.amounts import Amounts
from .._outcomes.calibration import Calibration
from .._outcomes.cumulative_link import CumulativeLink
from .._outcomes.curve import Curve
from .._outcomes.family import OutcomeFamily
from .._outcomes.likelihood import LINKS
from .card_bins import Term
from .posterior import Posterior

# The simulation has this many cells, within these bounds on its rows.
_CELLS, _ROWS = 2**21, (2**11, 2**15)
# Rows are pooled in bands of their total, between these normal deviates.
_BANDS = np.arange(-2.5, 2.6, 0.25)
# An outcome with more thresholds is matched at this many.
_THRESHOLDS = 24
# The curve also has this many even knots, from the lowest possible total to the highest.
_EVEN_KNOTS = 9


class Population:
    """Simulated rows: their exact score, and each covariate's fine cell.

    The effects are joined by a Gaussian copula. Independent normal variables are stretched, or
    squeezed, along the direction of the score until the score has its variance in training.
    """

    def __init__(self, posterior: Posterior, terms: Sequence[Term]) -> None:
        self.terms, n = terms, int(np.clip(_CELLS // max(len(terms), 1), *_ROWS))
        # The seed is fixed, so that one fit always gives one card.
        rng, grid = np.random.default_rng(0), ndtri((np.arange(n) + 0.5) / n)
        self._noise = rng.permuted(np.tile(grid, (len(terms), 1)), axis=1)
        sizes = np.sqrt([np.sum(x.fine.share * x.fine.effect**2) for x in terms])
        self._loadings = sizes / (np.linalg.norm(sizes) or 1.0)
        self._common, stretch = self._loadings @ self._noise, 0.0
        self._orders = [np.argsort(x.fine.effect.ravel(), kind="stable") for x in terms]
        self._bounds = [
            ndtri(np.cumsum(x.fine.share.ravel()[order])[:-1].clip(0, 1))
            for x, order in zip(terms, self._orders, strict=True)
        ]
        effects = [x.fine.effect for x in terms]
        if np.count_nonzero(sizes) > 1:
            # Each draw's score has a variance of one: that of the mean, and that about the mean.
            scores = posterior.run.scores
            wanted = 1 - (scores.var(axis=(0, 1)).mean() if scores.size else 0)
            stretch = _root(lambda x: self._sum(self._draw(x), effects).var() - wanted, -2, 4)
        self._cells = list(self._draw(stretch))
        self.score = self._sum(self._cells, effects) + posterior.offset

    def _draw(self, log_stretch: float) -> Iterator[np.ndarray]:
        parts = zip(self._noise, self._loadings, self._orders, self._bounds, strict=True)
        for noise, loading, order, bounds in parts:
            normal = noise + np.expm1(log_stretch) * loading * self._common
            yield order[np.searchsorted(bounds, normal / normal.std())]

    def _sum(
        self, cells: Iterator[np.ndarray] | list[np.ndarray], values: Sequence[np.ndarray]
    ) -> np.ndarray:
        parts = (x.ravel()[own] for x, own in zip(values, cells, strict=True))
        return sum(parts, np.zeros(self._common.size))

    def total(self, points: Sequence[np.ndarray]) -> np.ndarray:
        """Return each row's sum, given a value for each bin of each term."""
        fine = [x[np.ix_(*term.places)] for x, term in zip(points, self.terms, strict=True)]
        return self._sum(self._cells, fine)


def _root(rising: Callable[[float], float], low: float, high: float) -> float:
    """Return where a function crosses zero, or else the nearer end."""
    if rising(low) >= 0:
        return low
    return high if rising(high) <= 0 else brentq(rising, low, high, xtol=0.01)


class Bands:
    """At each of a few totals, the exact scores of the rows that have about that total."""

    def __init__(self, score: np.ndarray, total: np.ndarray, ends: Sequence[float]) -> None:
        _, place, counts = np.unique(total, return_inverse=True, return_counts=True)
        if counts.size > _BANDS.size:
            rank = (np.cumsum(counts) - counts / 2) / total.size
            place = np.unique(np.searchsorted(_BANDS, ndtri(rank)), return_inverse=True)[1][place]
        rows = [np.flatnonzero(place == k) for k in range(place.max() + 1)]
        centres = np.array([total[own].mean() for own in rows])
        even = np.linspace(ends[0], ends[1], _EVEN_KNOTS)
        self.knots = np.r_[even[even < centres[0] - 1e-6], centres, even[even > centres[-1] + 1e-6]]
        nearest = np.searchsorted(centres, self.knots).clip(max=centres.size - 1)
        self.share = np.where(np.isin(self.knots, centres), np.bincount(place)[nearest], 1e-3)
        self.share /= self.share.sum()
        # Each row moves to its knot along the regression line, so a band's width adds no spread.
        slope = np.cov(score, total, ddof=0)[0, 1] / (total.var() or 1.0)
        self.scores = [
            score[rows[k]] + slope * (knot - total[rows[k]])
            for knot, k in zip(self.knots, nearest, strict=True)
        ]

    @classmethod
    def of(cls, rows: Population, points: Sequence[np.ndarray]) -> Self:
        # A value that has no bin adds zero.
        ends = [sum(pick(x, initial=0) for x in points) for pick in (np.min, np.max)]
        return cls(rows.score, rows.total(points), (ends[0] - 1, ends[1] + 1))

    def _curve(self, heights: np.ndarray) -> Curve:
        return Curve(self.knots, isotonic_regression(heights, weights=self.share).x)

    def model(self, exact: CumulativeLink) -> CumulativeLink:
        """Return the model of the outcome given the total.

        It predicts what the exact one does, on average at each knot and at each threshold. The
        two conditions are met in turn, as in iterative proportional fitting.
        """
        cdf, old = LINKS[exact.link].cdf, _spread(exact.thresholds)
        below = np.array([cdf(old - exact.curve(x)[:, None]).mean(axis=0) for x in self.scores])
        heights, new = np.zeros(self.knots.size), old
        for _ in range(8 if old.size > 1 else 1):
            heights = -_solve(lambda x, h=new: cdf(h + x[:, None]).mean(axis=1), below.mean(axis=1))
            if old.size > 1:
                overall = self.share @ below
                new = _solve(lambda x, g=heights: self.share @ cdf(x - g[:, None]), overall)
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
        mean = self._curve(np.array([exact.curve(x).mean() for x in self.scores]))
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
