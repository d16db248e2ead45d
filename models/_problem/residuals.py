"""What a quick additive fit leaves unexplained, in which pairs and further terms are sought."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve

from .._design.score import Design, dense_terms, term_products
from .._risk.outcome import Response, contrast
from .._risk.smoothing import smoothed_derivatives

# These bound the work.
_MOST_TERMS, _ROWS_AT_ONCE = 600, 4096


def rounded(x: np.ndarray) -> np.ndarray:
    """Hide the rounding that another order of the table brings."""
    mantissa, exponent = np.frexp(x)
    return np.ldexp(mantissa.round(6), exponent)


def ridge_fit(
    design: Design, own: np.ndarray, gradient: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the fitted values and coefficients of a weighted ridge of `gradient / weight`."""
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
    return (score - theta @ centre) / weight.sum(), theta / weight.sum()


def unexplained(
    design: Design, response: Response, own: np.ndarray, bandwidth: float, newton_steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the smoothed risk's gradient that an additive fit leaves, and each row's weight.

    A regression's residuals would not do. They hold the nonlinearity of the link function, which
    looks like an interaction and changes no ranking. `bandwidth` is for a score of unit variance.
    """
    score = ridge_fit(design, own, contrast(response.outcome), response.weight)[0]
    for _ in range(newton_steps):
        score /= score.std() or 1.0
        derivatives = smoothed_derivatives(response.outcome, score, bandwidth)
        curvature = derivatives.expected_curvature
        weight = curvature + 1e-6 * curvature.mean() + 1e-200
        change = ridge_fit(design, own, derivatives.gradient, weight)[0]
        score -= change
    return derivatives.gradient - weight * change, weight


def leading(
    design: Design, response: Response, names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return all the covariates, the strongest first; and as many as the additive fit can hold."""
    # Ties go by name, so that no order of the columns matters.
    by_name = np.array(names, dtype=object).argsort().argsort()
    products = term_products(design, np.arange(len(names)), contrast(response.outcome))
    ranked = np.lexsort((by_name, -rounded(np.add.reduceat(products**2, design.start[:-1]))))
    widths = np.diff(design.start)
    own = ranked[widths[ranked] <= _MOST_TERMS]
    return ranked, own[np.cumsum(widths[own]) <= _MOST_TERMS]


def design_effect(residual: np.ndarray, cluster: np.ndarray) -> float:
    """Return the factor, at least one, by which clusters raise the variance of a sum."""
    return max(np.sum(np.bincount(cluster, residual) ** 2) / (residual @ residual + 1e-300), 1.0)
