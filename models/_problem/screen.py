"""The search behind ``interactions="auto"``: which pairs are worth a place in the sampler.

The prior is spread over every pair that could have been a candidate, so being chosen does not
raise a candidate's prior odds. The search only removes pairs that would hardly ever enter.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.special import logsumexp

from .._design.pairs import Additive, Side
from .._design.score import Design, dense_terms, term_products
from .._risk.outcome import Response, contrast
from .._risk.smoothing import smoothed_derivatives

# These bound the work: the terms of the additive fit, and the factors whose products are tried.
_MOST_TERMS, _MOST_FACTORS, _ROWS_AT_ONCE = 600, 1000, 4096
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


def _rounded(x: np.ndarray) -> np.ndarray:
    """Hide the rounding that another order of the table brings."""
    mantissa, exponent = np.frexp(x)
    return np.ldexp(mantissa.round(6), exponent)


def _ridge_fit(
    design: Design, own: np.ndarray, gradient: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Return the fitted values of a weighted ridge regression of `gradient / weight` on `own`."""
    rows, share = np.arange(gradient.size), weight / weight.sum()
    parts = np.array_split(rows, 1 + rows.size // _ROWS_AT_ONCE)
    centre = term_products(design, own, share)
    gram = np.zeros((centre.size, centre.size))
    for part in parts:
        terms = (dense_terms(design, own, part) - centre[:, None]) * np.sqrt(share[part])
        gram += terms @ terms.T
    # As in the pilot, the prior signal-to-noise ratio is one.
    gram[np.diag_indices(len(gram))] += gram.trace() * (share @ share) + 1e-300
    products = term_products(design, own, gradient - share * gradient.sum())
    theta = solve(gram, products, assume_a="pos")
    score = np.concatenate([theta @ dense_terms(design, own, part) for part in parts])
    return (score - theta @ centre) / weight.sum()


def _unexplained(design: Design, response: Response, own: np.ndarray) -> np.ndarray:
    """Return the risk's gradient at an additive fit, less the part that additive terms explain.

    A regression's residuals would not do. They hold the nonlinearity of the link function, which
    looks like an interaction and changes no ranking.
    """
    score = _ridge_fit(design, own, contrast(response.outcome), response.weight)
    derivatives = smoothed_derivatives(response.outcome, score / (score.std() or 1.0), _BANDWIDTH)
    weight = derivatives.density + 1e-6 * derivatives.density.mean() + 1e-200
    return derivatives.gradient - weight * _ridge_fit(design, own, derivatives.gradient, weight)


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
    # The design effect of the clusters.
    repeats = max(np.sum(np.bincount(cluster, gradient) ** 2) / total, 1.0)
    z_squared = slope**2 / (repeats * noise + 1e-9 * total)
    first = np.cumsum([0, *(side.weights.size for side in sides[:-1])])
    by_size = []
    for size in _SIZES:
        ratio = size * np.outer(weights, weights) ** 2 * noise / total
        by_term = (z_squared * ratio / (1 + ratio) - np.log1p(ratio)) / 2
        by_size.append(np.add.reduceat(np.add.reduceat(by_term, first), first, axis=1))
    return logsumexp(by_size, axis=0) - np.log(_SIZES.size)


def screen(additive: Additive, free: np.ndarray, response: Response, rows: np.ndarray) -> Found:
    """Search the pairs of the covariates marked `free`, looking at these rows' outcomes alone."""
    if (d := np.count_nonzero(free)) < 2:
        return Found([], [])
    design, response = additive.design.take(rows), response.take(rows)
    columns = additive.basis.columns
    # Ties go by name, so that no order of the columns matters.
    names = np.array([additive.names[j] for j in columns], dtype=object).argsort().argsort()
    products = term_products(design, np.arange(free.size), contrast(response.outcome))
    ranked = np.lexsort((names, -_rounded(np.add.reduceat(products**2, design.start[:-1]))))
    widths = np.diff(design.start)
    own = ranked[widths[ranked] <= _MOST_TERMS]
    own = own[np.cumsum(widths[own]) <= _MOST_TERMS]
    gradient = _unexplained(design, response, own)

    sides, n_factors = [], 0
    for j in ranked[free[ranked]]:
        sides.append(additive.side(int(columns[j])))
        if (n_factors := n_factors + sides[-1].weights.size) >= _MOST_FACTORS:
            break
    a, b = np.triu_indices(len(sides), 1)
    evidence = _rounded(_evidence(sides, rows, gradient, response.cluster)[a, b])
    best = np.argsort(-evidence, kind="stable")[:_MOST_CANDIDATES]
    column = np.array([side.margin.column for side in sides])
    found = list(zip(column[a[best]].tolist(), column[b[best]].tolist(), strict=True))
    n_sure = np.count_nonzero(evidence[best] > np.log(d * (d - 1) / 2) + _SURE)
    # The pilot assigns its folds by the cells' codes, so there the stronger column stays first.
    return Found([(min(pair), max(pair)) for pair in found], found[:n_sure])
