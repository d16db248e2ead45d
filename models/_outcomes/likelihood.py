"""The likelihood of a cumulative link model, and its maximum by Newton's method.

Row i is known to lie between two thresholds, and has the probability F(upper - g) - F(lower - g)
for its linear predictor g. That covers classes, grades, amounts, ties and censoring alike. The
Hessian of the thresholds is tridiagonal, so a step takes linear time (Liu, Shepherd, Li and
Harrell, 2017, Statistics in Medicine 36).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_banded
from scipy.optimize import nnls
from scipy.special import expit, log_expit, logit

# Each coefficient has an exponential prior of this rate, which keeps it finite where the score
# separates the outcomes. A term's unit is its standard deviation.
_PRIOR_RATE = 0.5
_MOST_STEPS, _MOST_HALVINGS, _TOLERANCE = 100, 30, 1e-6


class Link(NamedTuple):
    """A distribution F with a log-concave density f."""

    cdf: Callable[[np.ndarray], np.ndarray]
    quantile: Callable[[np.ndarray], np.ndarray]
    log_between: Callable[[np.ndarray, np.ndarray], np.ndarray]  # log(F(upper) - F(lower))
    log_density: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]  # of the log density


def _log1mexp(x: np.ndarray) -> np.ndarray:
    return np.log(-np.expm1(x))


def _exp(x: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(x, 500))


LINKS = {
    # Proportional odds.
    "logit": Link(
        expit,
        logit,
        lambda lower, upper: log_expit(upper) + log_expit(-lower) + _log1mexp(lower - upper),
        lambda x: log_expit(x) + log_expit(-x),
        lambda x: -np.tanh(x / 2),
    ),
    # Proportional hazards, for an outcome that is minus the time.
    "loglog": Link(
        lambda x: np.exp(-_exp(-x)),
        lambda p: -np.log(-np.log(p)),
        lambda lower, upper: _log1mexp(_exp(-upper) - _exp(-lower)) - _exp(-upper),
        lambda x: -x - _exp(-x),
        lambda x: _exp(-x) - 1,
    ),
}


class Estimate(NamedTuple):
    thresholds: np.ndarray
    coefficients: np.ndarray
    log_posterior: float


class Likelihood(NamedTuple):
    """The rows' intervals, as positions among thresholds of which the outermost are infinite."""

    link: Link
    lower: np.ndarray
    upper: np.ndarray
    weight: np.ndarray

    def _log_posterior(self, thresholds: np.ndarray, g: np.ndarray, beta: np.ndarray) -> float:
        each = self.link.log_between(thresholds[self.lower] - g, thresholds[self.upper] - g)
        return float(self.weight @ each - _PRIOR_RATE * beta.sum())

    def _direction(
        self, thresholds: np.ndarray, g: np.ndarray, terms: np.ndarray, beta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return Newton's step, among those that leave no coefficient negative."""
        link, weight, size = self.link, self.weight, thresholds.size
        ends = thresholds[self.lower] - g, thresholds[self.upper] - g
        log_p = link.log_between(*ends)
        low, high = (np.where(np.isinf(x), 0, np.exp(link.log_density(x) - log_p)) for x in ends)
        # Minus the second derivatives: in the lower end, in the upper, and in the two.
        by_low = weight * low * (low + link.slope(ends[0]))
        by_high = weight * high * (high - link.slope(ends[1]))
        by_both = -weight * low * high

        def gather(at_lower: np.ndarray, at_upper: np.ndarray) -> np.ndarray:
            return np.bincount(self.lower, at_lower, size) + np.bincount(self.upper, at_upper, size)

        # A row whose ends are both finite lies between neighbouring thresholds.
        beside = np.bincount(self.upper, by_both, size)
        bands = np.array([beside, gather(by_low, by_high) + 1e-12, np.roll(beside, -1)])
        gradient = gather(-weight * low, weight * high)
        by_low, by_high = by_low + by_both, by_high + by_both
        sides = np.transpose([gradient, *(-gather(by_low * x, by_high * x) for x in terms.T)])
        solved = solve_banded((1, 1), bands, sides, check_finite=False)
        if not beta.size:
            return solved[:, 0], beta
        # With the thresholds eliminated, what is left is a small problem in least squares.
        schur = sides[:, 1:].T @ solved
        slope = (weight * (low - high)) @ terms - _PRIOR_RATE - schur[:, 0]
        values, axes = np.linalg.eigh((terms.T * (by_low + by_high)) @ terms - schur[:, 1:])
        root = np.sqrt(values.clip(1e-8 * abs(values[-1]) + 1e-10))
        target = root * (beta @ axes) + slope @ axes / root
        step = nnls(root[:, None] * axes.T, target, maxiter=1000)[0] - beta
        return solved[:, 0] - solved[:, 1:] @ step, step

    @np.errstate(all="ignore")
    def maximise(
        self, thresholds: np.ndarray, terms: np.ndarray, beta: np.ndarray, offset: np.ndarray
    ) -> Estimate:
        """Climb from these thresholds and coefficients; g is `offset` plus the weighted terms."""
        best = Estimate(
            thresholds, beta, self._log_posterior(thresholds, offset + terms @ beta, beta)
        )
        for _ in range(_MOST_STEPS):
            thresholds, beta, before = best
            step = self._direction(thresholds, offset + terms @ beta, terms, beta)
            # Thresholds that cross give NaN, so such a step is halved too.
            for length in 0.5 ** np.arange(_MOST_HALVINGS):
                moved = thresholds + length * step[0], beta + length * step[1]
                value = self._log_posterior(moved[0], offset + terms @ moved[1], moved[1])
                if value >= before:
                    best = Estimate(*moved, value)
                    break
            if best.log_posterior - before <= _TOLERANCE * length:
                break
        return best
