"""The search behind ``interactions="auto"``: which pairs are worth a place in the sampler.

The prior is spread over every pair that could have been a candidate, so being chosen does not
raise a candidate's prior odds. The search only removes pairs that would hardly ever enter.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from .._design.pairs import Additive, Side
from .._risk.outcome import Response
from .residuals import design_effect, leading, rounded, unexplained

# These bound the work: the factors whose products are tried, and the rows held at one time.
_MOST_FACTORS, _ROWS_AT_ONCE = 1000, 4096
_MOST_CANDIDATES = 100
# All the pairs together have this share of the prior weight of all the covariates. Among
# few covariates that would let a pair in on slight evidence, so one pair's weight has a bound too.
_SHARE, _MOST_WEIGHT = 0.5, 0.05
# The risk is smoothed with this bandwidth, for a score of unit variance.
_BANDWIDTH = 0.5
# An interaction's variance may be any of these multiples of its estimate's.
_SIZES = np.array([2.0, 10.0, 100.0])
# Without interactions, the largest log Bayes factor exceeds the log of the number of pairs by this
# much in under 1% of tables.
_SURE = 5.0


class Found(NamedTuple):
    candidates: list[tuple[int, int]]  # positions in the table, the strongest pair first
    sure: list[tuple[int, int]]  # those that are beyond what the search could turn up by chance


def pair_weight(d: int) -> float:
    """Return the prior odds of a pair of `d` covariates, against those of one covariate."""
    return min(_SHARE * 2 / max(d - 1, 1), _MOST_WEIGHT)


def _evidence(
    sides: list[Side], rows: np.ndarray, gradient: np.ndarray, cluster: np.ndarray
) -> np.ndarray:
    """Return rough log Bayes factors for the pairs of `sides`, as a matrix."""
    weights = np.concatenate([side.weights for side in sides])
    slope, noise = np.zeros((2, weights.size, weights.size))
    for part in np.array_split(np.arange(rows.size), 1 + rows.size // _ROWS_AT_ONCE):
        factors = np.hstack([side.factors[side.bins[rows[part]]] for side in sides])
        slope += factors.T * gradient[part] @ factors
        squares = factors**2 * np.abs(gradient[part, None])
        noise += squares.T @ squares
    total = gradient @ gradient + 1e-300
    z_squared = slope**2 / (design_effect(gradient, cluster) * noise + 1e-9 * total)
    first = np.cumsum([0, *(side.weights.size for side in sides[:-1])])
    by_size = []
    for size in _SIZES:
        ratio = size * np.outer(weights, weights) ** 2 * noise / total
        by_term = (z_squared * ratio / (1 + ratio) - np.log1p(ratio)) / 2
        by_size.append(np.add.reduceat(np.add.reduceat(by_term, first), first, axis=1))
    return logsumexp(by_size, axis=0) - np.log(_SIZES.size)


def screen(additive: Additive, response: Response, rows: np.ndarray) -> Found:
    """Search the pairs of the covariates that are not monotone, on these rows' outcomes alone."""
    free = additive.basis.direction == 0
    if (d := np.count_nonzero(free)) < 2:
        return Found([], [])
    design, response = additive.design.take(rows), response.take(rows)
    columns = additive.basis.columns
    ranked, own = leading(design, response, additive.covariates)
    gradient = unexplained(design, response, own, _BANDWIDTH, 1)[0]

    sides, n_factors = [], 0
    for j in ranked[free[ranked]]:
        if (side := additive.side(int(columns[j]))).weights.size:
            sides.append(side)
        if (n_factors := n_factors + side.weights.size) >= _MOST_FACTORS:
            break
    if not sides:
        return Found([], [])
    a, b = np.triu_indices(len(sides), 1)
    evidence = rounded(_evidence(sides, rows, gradient, response.cluster)[a, b])
    best = np.argsort(-evidence, kind="stable")[:_MOST_CANDIDATES]
    column = np.array([side.margin.column for side in sides])
    found = list(zip(column[a[best]].tolist(), column[b[best]].tolist(), strict=True))
    n_sure = np.count_nonzero(evidence[best] > np.log(d * (d - 1) / 2) + _SURE)
    # The pilot assigns its folds by the cells' codes, so there the stronger column stays first.
    return Found([(min(pair), max(pair)) for pair in found], found[:n_sure])
