"""Which covariates would enter the model, and with what coefficients, judged without trying them.

A warm-up visits few of many thousand covariates. But the smoothed gradient of the risk at one
draw gives every covariate an approximate Bayes factor and posterior at once, and averaging those
over a few draws makes good proposals for all of them.
"""

from typing import NamedTuple

import numpy as np

from .._design.score import additive_score, term_products
from .._risk.smoothing import contrast, forces
from .state import Target


class Prospects(NamedTuple):
    chance: np.ndarray  # of entering, by covariate, up to a common factor
    mean: np.ndarray  # on entering, by term
    variance: np.ndarray


def marginal_prospects(target: Target) -> Prospects:
    """Before any draw: go by each covariate's own association with the outcome."""
    start = target.design.start
    z = term_products(target.design, np.arange(start.size - 1), contrast(target.outcome))
    strength = np.add.reduceat(z * z, start[:-1]) / 2 + target.log_weight
    rank = (-strength).argsort(kind="stable").argsort()
    return Prospects(1 / (rank + 5.0), np.clip(z / 4, -1, 1), np.ones(z.size))


def conditional_prospects(
    target: Target, draws: list[tuple[np.ndarray, np.ndarray]]
) -> Prospects | None:
    """Average over draws of (indicators, coefficients); None if all their scores are constant."""
    design = target.design
    (d, n), widths = design.codes.shape, np.diff(design.start)
    everyone, even = np.arange(d), np.full(n, 1 / n)
    squares = term_products(
        design._replace(table=np.square(design.table.clip(-1e18, 1e18))), everyone, even
    )
    spread = np.maximum(squares - term_products(design, everyone, even) ** 2, 0)
    chance, first, second = np.zeros(d), np.zeros(spread.size), np.zeros(spread.size)
    for included, theta in draws:
        score, size = additive_score(design, included, theta), np.count_nonzero(included)
        if not (scale := score.std()) > 0:
            continue
        felt = forces(target.outcome, score / scale, 0.35 * n**-0.2)
        pressure = target.pair_cost * felt.pressure
        curvature = target.pair_cost * felt.expected_bend.sum()
        variance = 1 / (1 + curvature / scale**2 * spread)
        mean = -variance * term_products(design, everyone, pressure - pressure.mean()) / scale
        log_odds = np.add.reduceat(mean**2 / variance + np.log(variance), design.start[:-1]) / 2
        log_odds += target.log_weight + target.log_size[min(size + 1, d)] - target.log_size[size]
        own = np.exp(log_odds.clip(-50, 0))
        chance += own
        first += np.repeat(own, widths) * mean
        second += np.repeat(own, widths) * (mean**2 + variance)
    if not chance.any():
        return None
    first, second = (total / np.repeat(chance, widths) for total in (first, second))
    # Too wide a proposal costs far less than too narrow a one.
    return Prospects(chance, first, 1.3 * np.maximum(second - first**2, 1e-12))
