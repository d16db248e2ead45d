"""Informed proposals: which covariates to propose for a birth, and with what coefficients.

A warm-up visits few of many thousand covariates. But the gradient of the smoothed risk at one draw
gives every covariate a Laplace approximation to its Bayes factor and posterior, and averaging those
over a few draws makes good proposals for all of them.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._design.score import Design, term_products
from .._risk.outcome import contrast
from .._risk.smoothing import smoothed_derivatives
from .state import Target

# Beside the draws' own moments, a proposal counts as this many draws.
_PROPOSAL_WEIGHT = 4.0


class InformedProposal(NamedTuple):
    weight: np.ndarray  # by covariate: the probability of proposing it, up to a common factor
    mean: np.ndarray  # by term, given that the covariate enters
    variance: np.ndarray


def pathway_strength(pathways: csr_array, strength: np.ndarray) -> np.ndarray:
    """Return z-scores for how far each pathway's covariates are stronger than the others."""
    excess, size = (strength - strength.mean()) / (strength.std() or 1.0), pathways.sum(axis=1)
    return pathways @ excess / np.sqrt(np.maximum(size * (1 - size / strength.size), 0.5))


def marginal_strength(design: Design, weights: np.ndarray) -> np.ndarray:
    """Return the sum of the squared products of each covariate's terms with these row weights."""
    products = term_products(design, np.arange(design.codes.shape[0]), weights)
    return np.add.reduceat(products**2, design.start[:-1])


def marginal_proposal(target: Target, pathways: csr_array | None) -> InformedProposal:
    """Before any draw: go by each covariate's own association with the outcome."""
    start = target.design.start
    z = term_products(target.design, np.arange(start.size - 1), contrast(target.outcome))
    strength = np.add.reduceat(z * z, start[:-1]) / 2
    weight = 1 / ((-strength - target.log_weight).argsort(kind="stable").argsort() + 5.0)
    if pathways is not None:
        rank = (-pathway_strength(pathways, strength)).argsort(kind="stable").argsort()
        share = weight.sum() / (rank + 1.0) ** 2 / np.maximum(pathways.sum(axis=1), 1)
        weight = np.minimum(weight + share @ pathways, 0.5)
    return InformedProposal(weight, np.clip(z / 4, -1, 1), np.ones(z.size))


def with_moments(
    proposal: InformedProposal, target: Target, draws: list[tuple[np.ndarray, np.ndarray]]
) -> InformedProposal:
    """Move each block's mean and variance toward those of the draws that include it."""
    weight, mean, variance = proposal
    count = np.full(mean.size, _PROPOSAL_WEIGHT)
    first, second = count * mean, count * (mean**2 + variance)
    for included, theta in draws:
        terms = target.design.terms(np.flatnonzero(included))
        count[terms] += 1
        first[terms] += theta[terms]
        second[terms] += theta[terms] ** 2
    mean = first / count
    return InformedProposal(weight, mean, np.maximum(second / count - mean**2, 1e-12))


def conditional_proposal(
    target: Target, draws: list[tuple[np.ndarray, np.ndarray]]
) -> InformedProposal | None:
    """Average over draws of (indicators, coefficients); None if all their scores are constant."""
    design = target.design
    (d, n), widths = design.codes.shape, np.diff(design.start)
    covariates, even = np.arange(d), np.full(n, 1 / n)
    squares = term_products(
        design._replace(table=np.square(design.table.clip(-1e18, 1e18))), covariates, even
    )
    spread = np.maximum(squares - term_products(design, covariates, even) ** 2, 0)
    weight, first, second = np.zeros(d), np.zeros(spread.size), np.zeros(spread.size)
    for included, theta in draws:
        score, size = target.score(included, theta), np.count_nonzero(included)
        if not (scale := score.std()) > 0:
            continue
        derivatives = smoothed_derivatives(target.outcome, score / scale, 0.35 * n**-0.2)
        gradient = target.pair_cost * derivatives.gradient
        curvature = target.pair_cost * derivatives.expected_curvature.sum()
        variance = 1 / (1 + curvature / scale**2 * spread)
        mean = -variance * term_products(design, covariates, gradient - gradient.mean()) / scale
        if target.slab.mixture.size:
            # Every block is in the draw, so the gradient is only what it has left.
            mean += (1 - variance) * theta
        log_odds = np.add.reduceat(mean**2 / variance + np.log(variance), design.start[:-1]) / 2
        log_odds += target.log_weight + target.log_size[min(size + 1, d)] - target.log_size[size]
        own = np.exp(log_odds.clip(-50, 0))
        weight += own
        first += np.repeat(own, widths) * mean
        second += np.repeat(own, widths) * (mean**2 + variance)
    if not weight.any():
        return None
    first, second = (total / np.repeat(weight, widths) for total in (first, second))
    # Too wide a proposal costs far less than too narrow a one.
    return InformedProposal(weight, first, 1.3 * np.maximum(second - first**2, 1e-12))
