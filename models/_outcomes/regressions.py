"""Regressions of an outcome on one column, as functions of the rows' weights.

Each is fitted once. For other weights it takes one step of Newton's method from that fit, which is
all that a jackknife needs. A coefficient that the rows do not determine is NaN: that of a constant
column, or of one that separates the outcomes.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.sparse import csr_array
from scipy.special import expit

from .._risk.outcome import Response

# From weights, with a row for each row of the data, to a figure for each of their columns.
type Statistic = Callable[[np.ndarray], np.ndarray]

_MOST_STEPS, _TOLERANCE = 60, 1e-8


def undefined(weights: np.ndarray) -> np.ndarray:
    return np.full(weights.shape[1], np.nan)


def mean(values: np.ndarray) -> Statistic:
    return lambda weights: values @ weights / weights.sum(axis=0)


def _standardised(x: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """Centre x within each label, and scale it. The scale is zero if only rounding is left."""
    centred = x - (np.bincount(labels, x) / np.bincount(labels))[labels]
    scale = float(centred.std())
    return (centred / scale, scale) if scale > 1e-10 * np.abs(x).max() else (centred, 0.0)


def slope(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, labels: np.ndarray, logistic: bool
) -> Statistic:
    """The slope of a logistic or a linear regression with an intercept for each label."""
    labels = np.unique(labels, return_inverse=True)[1]
    x, scale = _standardised(x, labels)
    if not scale:
        return undefined
    summer = csr_array((np.ones(x.size), (labels, np.arange(x.size))))
    intercepts, beta = np.zeros(labels.max() + 1), 0.0

    def step(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        fitted = intercepts[labels] + beta * x
        variance = expit(fitted) * expit(-fitted) if logistic else np.ones(x.size)
        residual = y - (expit(fitted) if logistic else fitted)
        total, moment, excess = ((summer * z) @ weights for z in (variance, variance * x, residual))
        centre, shift = (z / np.where(total > 0, total, 1) for z in (moment, excess))
        information = (variance * x**2) @ weights - np.sum(centre * moment, axis=0)
        change = ((residual * x) @ weights - np.sum(centre * excess, axis=0)) / information
        return change, shift - centre * change, information

    for _ in range(_MOST_STEPS):
        change, shift, information = step(weight[:, None])
        if not information[0] > _TOLERANCE * weight.sum():
            break
        intercepts, beta = intercepts + shift[:, 0], beta + change[0]
        if abs(change[0]) <= _TOLERANCE * max(abs(beta), 1):
            return lambda weights: (beta + step(weights)[0]) / scale
    return undefined


def logistic_intercept(offset: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Statistic:
    """What must be added to these log odds for the expected events to equal those seen."""
    if not np.ptp(y):
        return undefined
    shift = brentq(lambda a: weight @ (y - expit(offset + a)), -100, 100)
    p = expit(offset + shift)
    return lambda weights: shift + (y - p) @ weights / ((p * (1 - p)) @ weights)


def cox_slope(x: np.ndarray, response: Response) -> Statistic:
    """Cox's coefficient, with a baseline for each stratum and Efron's rule for ties."""
    order = response.order
    rows = response.take(order)
    stratum = np.unique(rows.stratum, return_inverse=True)[1]
    x, scale = _standardised(x[order], stratum)
    events = np.flatnonzero(~rows.censored)
    if not (scale and events.size):
        return undefined
    # Each event ties with the rows first:last, and those at risk are first:end.
    changes = (np.diff(key) != 0 for key in (stratum, rows.value, rows.censored))
    run = np.r_[0, np.cumsum(np.any([*changes], axis=0))]
    first, last = (np.searchsorted(run, run[events], side) for side in ("left", "right"))
    end = np.searchsorted(stratum, stratum[events], "right")

    def onwards(values: np.ndarray, *starts: np.ndarray) -> list[np.ndarray]:
        """Sum the values from each of these rows on."""
        sums = np.zeros((len(values) + 1, values.shape[1]))
        np.cumsum(values[::-1], axis=0, out=sums[-2::-1])
        return [sums.take(start, axis=0) for start in starts]

    def derivatives(beta: float, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = weights.take(order, axis=0)
        own = weights.take(events, axis=0)
        before, here, after = onwards(weights > 0, first, events, last)
        tied = np.maximum(before - after, 1)
        # Each tied event has their mean weight, and finds a further share of them gone.
        share = (own > 0) * np.subtract(*onwards(weights, first, last)) / tied
        gone = (before - here) / tied
        term, moments = weights * np.exp(beta * x - np.max(beta * x))[:, None], []
        for _ in range(3):
            (before, after, beyond), term = onwards(term, first, last, end), term * x[:, None]
            moments.append(before - beyond - gone * (before - after))
        centre, square = (z / np.where(moments[0] > 0, moments[0], np.inf) for z in moments[1:])
        gradient = x[events] @ own - np.sum(share * centre, axis=0)
        return gradient, np.sum(share * (square - centre**2), axis=0)

    def estimate(weights: np.ndarray) -> np.ndarray:
        return (beta + np.divide(*derivatives(beta, weights))) / scale

    beta, low, high = 0.0, -np.inf, np.inf
    for _ in range(_MOST_STEPS):
        gradient, information = (z[0] for z in derivatives(beta, response.weight[:, None]))
        if not information > _TOLERANCE * rows.weight[events].sum():
            break
        if abs(change := gradient / information) < _TOLERANCE**0.5:
            return estimate
        # Newton's step can overshoot, so it is kept short, and between the points already tried.
        low, high = (beta, high) if change > 0 else (low, beta)
        beta += np.clip(change, -1 - abs(beta), 1 + abs(beta))
        beta = beta if low < beta < high else (low + high) / 2
    return undefined
