"""The one model of an outcome given its score: P(Y <= y | s) = F(h(y) - g(s)), with g and h rising.

h is free, so only the order of the outcomes matters. Strata share g, and each has its own h.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from .._risk.outcome import Response
from .curve import Curve, Shapes
from .likelihood import LINKS, Likelihood

# Beyond this many distinct outcomes, neighbours share a level.
_MOST_LEVELS = 1000
# Per standard deviation of the score. Predictions must keep the ranking.
_LEAST_SLOPE = 1e-3
# A share of the mean weight. Lighter rows would leave thresholds too close to tell apart.
_LEAST_WEIGHT = 1e-4


@dataclass(frozen=True, eq=False)
class CumulativeLink:
    link: str
    curve: Curve  # g
    values: np.ndarray  # the outcomes that have a probability, in rising order
    thresholds: np.ndarray  # h at each of those but the last

    def below(self, score: np.ndarray, at: np.ndarray) -> np.ndarray:
        """Return the chance of an outcome below `at`. The two arrays are broadcast."""
        if self.link == "loglog":
            # Past the last time, all that is known is the chance to outlast it.
            at = np.maximum(at, self.last)
        thresholds = np.r_[-np.inf, self.thresholds, np.inf][np.searchsorted(self.values, at)]
        return LINKS[self.link].cdf(thresholds - self.curve(score))

    @property
    def last(self) -> float:
        """For times, minus the end of the follow-up. The lowest value stands for all beyond it."""
        return float(np.nextafter(self.values[0], np.inf))

    def mean(self, score: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
        """Return the mean of the outcome, clipped to `bounds`."""
        values = self.values.clip(*bounds)
        below = LINKS[self.link].cdf(self.thresholds - self.curve(score)[:, None])
        return values[-1] - below @ np.diff(values)

    def shifted(self, offset: float) -> Self:
        return replace(self, curve=self.curve.shifted(offset))


class _Levels(NamedTuple):
    """One stratum's distinct outcomes, and each row's interval among them."""

    values: np.ndarray
    rows: np.ndarray
    weight: np.ndarray
    lower: np.ndarray  # level k lies between the thresholds k and k + 1
    upper: np.ndarray

    @classmethod
    def of(cls, link: str, response: Response, weight: np.ndarray, rows: np.ndarray) -> Self:
        value, censored, weight = response.value[rows], response.censored[rows], weight[rows]
        if link == "loglog" and not censored[last := value == value.min()].any():
            # That no row outlasted the last event does not show that none can. So a part of the
            # last rows, at most half of one, counts as censored then.
            part = weight * last / (2 * np.unique(response.original[rows[last]]).size + 1)
            rows, value = np.r_[rows, rows[last]], np.r_[value, value[last]]
            weight, censored = np.r_[weight - part, part[last]], np.r_[censored, last[last]]
        values, level = np.unique(value[~censored], return_inverse=True)
        if values.size > _MOST_LEVELS:
            mass = np.bincount(level, weight[~censored])
            bins = np.floor(_MOST_LEVELS * (np.cumsum(mass) - mass / 2) / mass.sum())
            bins = np.unique(bins, return_inverse=True)[1]
            values, level = np.bincount(bins, mass * values) / np.bincount(bins, mass), bins[level]
        if censored.any():
            # The lowest level stands for all that lies below the last row.
            values, level = np.r_[np.nextafter(value.min(), -np.inf), values], level + 1
        lower, upper = np.zeros(rows.size, np.intp), np.searchsorted(values, value)
        lower[~censored], upper[~censored] = level, level + 1
        return cls(values, rows, weight, lower, upper)

    @property
    def shares(self) -> np.ndarray:
        """Rough cumulative shares, from 0 to 1."""
        total = np.cumsum(np.bincount(self.upper, self.weight, self.values.size + 1))
        return total / total[-1]


def fit_cumulative_link(
    link: str, score: np.ndarray, response: Response, strata: Sequence[np.ndarray], shrinkage: float
) -> list[CumulativeLink]:
    """Return a model for each of `strata`, which list their rows.

    g is the average of the models of `Shapes`, weighted by their BIC, times `shrinkage`.
    """
    weight = response.effective_weight
    weight = np.maximum(weight, _LEAST_WEIGHT * weight.mean())
    levels = [_Levels.of(link, response, weight, rows) for rows in strata]
    first = np.cumsum([0, *(own.values.size + 1 for own in levels)])
    parts = [
        (x.rows, x.lower + k, x.upper + k, x.weight) for x, k in zip(levels, first, strict=False)
    ]
    rows, lower, upper, weight = map(np.concatenate, zip(*parts, strict=True))
    likelihood = Likelihood(LINKS[link], lower, upper, weight)
    with np.errstate(divide="ignore"):
        thresholds = LINKS[link].quantile(np.concatenate([own.shares for own in levels]))

    shapes = Shapes.of(score[np.concatenate(strata)])
    score, terms = score[rows], shapes.at(score[rows])
    centre, spread = terms.mean(axis=0), np.where(np.ptp(terms, axis=0), terms.std(axis=0), 1.0)
    terms, beta, nothing = (terms - centre) / spread, np.zeros(centre.size), np.zeros(rows.size)
    if shrinkage:
        tried, fits = np.zeros((len(shapes.models), centre.size)), []
        for own, columns in zip(tried, shapes.models, strict=True):
            fits.append(likelihood.maximise(thresholds, terms[:, columns], own[columns], nothing))
            own[columns] = fits[-1].coefficients
        sizes = np.array([len(columns) for columns in shapes.models])
        penalty = sizes * np.log(max(weight.sum(), np.e**2)) / 2
        posterior = softmax([fit.log_posterior for fit in fits] - penalty)
        beta = shrinkage * posterior @ tried
        thresholds = fits[posterior.argmax()].thresholds
    beta[0] += _LEAST_SLOPE
    # The rows that do not have the lowest outcome, and those that do not have the highest.
    inner = np.isfinite(thresholds[lower]), np.isfinite(thresholds[upper])
    curve = shapes.curve((shapes.heights - centre) / spread @ beta, score, weight, inner)
    thresholds = likelihood.maximise(thresholds, terms[:, :0], beta[:0], curve(score)).thresholds
    return [
        CumulativeLink(link, curve, own.values, h[1:-1])
        for own, h in zip(levels, np.split(thresholds, first[1:-1]), strict=True)
    ]
