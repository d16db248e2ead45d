"""Fitting the Gaussian surrogate that leaps walk on, from draws of the warm-up.

Its slope is the draws' mean gradient of a smoothed risk. Its curvature is the risk's expected
Hessian, a weighted covariance of the terms that, unlike the observed one, is never indefinite.
Nothing here affects what the sampler converges to, only how fast.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.ndimage import gaussian_filter1d

from concordant.models._basis import ranges
from concordant.models._chain import Design, Target, additive_score, make_lottery
from concordant.models._compile import kernel
from concordant.models._leaps import Surrogate

# Scores, in standard deviations about their mean, are binned on this grid.
_GRID, _REACH = 1024, 6.0
_CELL = 2 * _REACH / _GRID
_NEIGHBOURS = 3
# The least canonical correlation, roughly, at which two covariates move together.
_COLLINEAR = 0.45
_ROWS_AT_ONCE = 4096


class Curvature(NamedTuple):
    members: np.ndarray
    hessian: np.ndarray
    neighbours: np.ndarray


@kernel
def term_products(design: Design, covariates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each term of these covariates, its sum over the rows with the given weights."""
    codes, table, layout, start = design
    products = np.zeros((start[covariates + 1] - start[covariates]).sum())
    by_level, at = np.empty(weights.size), 0
    for j in covariates:
        offset, n_levels = layout[j, 0], layout[j, 1]
        by_level[:n_levels] = 0
        for i in range(weights.size):
            by_level[codes[j, i]] += weights[i]
        for t in range(start[j + 1] - start[j]):
            total = 0.0
            for level in range(n_levels):
                total += by_level[level] * table[np.uint64(offset + t * n_levels + level)]
            products[at] = total
            at += 1
    return products


@kernel
def dense_terms(design: Design, covariates: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Spell out these covariates' terms on these rows, one row of the result a term."""
    codes, table, layout, start = design
    terms = np.empty(((start[covariates + 1] - start[covariates]).sum(), rows.size), np.float32)
    at = 0
    for j in covariates:
        own = codes[j][rows]
        for t in range(start[j + 1] - start[j]):
            levels = table[layout[j, 0] + t * layout[j, 1] :]
            for i in range(rows.size):
                terms[at, i] = levels[own[i]]
            at += 1
    return terms


def _class_histograms(score: np.ndarray, n_positive: int) -> tuple[np.ndarray, np.ndarray]:
    cell = np.clip((score - score.mean() + _REACH) / _CELL, 0, _GRID - 1).astype(np.intp)
    counts = [np.bincount(part, minlength=_GRID) for part in np.split(cell, [n_positive])]
    return cell, np.array(counts, dtype=float)


def pressure_on_rows(score: np.ndarray, n_positive: int, bandwidth: float) -> np.ndarray:
    """How fast the smoothed count of discordant pairs grows with each row's score."""
    cell, counts = _class_histograms(score, n_positive)
    density = gaussian_filter1d(counts, bandwidth / _CELL, mode="constant") / _CELL
    return np.r_[-density[1, cell[:n_positive]], density[0, cell[n_positive:]]]


def log_odds_slope(score: np.ndarray, n_positive: int) -> float:
    """The slope of the log odds in the score, where the classes overlap."""
    counts = _class_histograms(score, n_positive)[1]
    width = 0.1 / _CELL
    level = gaussian_filter1d(counts[1], width, mode="constant") @ counts[0]
    slope = gaussian_filter1d(counts[1], width, order=1, mode="constant") @ counts[0] / _CELL
    return float(np.clip(-2 * slope / (level + 1e-12), 0.1, 20))


def fit_curvature(
    target: Target, members: np.ndarray, score: np.ndarray, weights: np.ndarray, most_rows: int
) -> Curvature:
    """Estimate the Hessian at a score, from each row's mean absolute pressure."""
    n = score.size
    # Systematic sampling: rows far from the overlap, or past `most_rows`, stand for several.
    chance = np.minimum(1, weights * min(most_rows, 2 * n) / weights.sum())
    rows = np.flatnonzero(np.diff(np.floor(np.r_[0, np.cumsum(chance)] + 0.5)))
    root = np.sqrt(weights[rows] / chance[rows])
    # Any increasing function of the score ranks alike, so such directions have no curvature.
    rank = (score[rows].argsort().argsort() + 0.5) / rows.size
    flat = np.linalg.qr(np.c_[score[rows], legvander(2 * rank - 1, 3)] * root[:, None])[0]
    widths = np.diff(target.design.start)[members]
    gram, along = np.zeros((widths.sum(), widths.sum())), np.zeros((widths.sum(), flat.shape[1]))
    for first in range(0, rows.size, _ROWS_AT_ONCE):
        part = slice(first, first + _ROWS_AT_ONCE)
        terms = dense_terms(target.design, members, rows[part])
        terms *= root[part].astype(np.float32)
        gram += terms @ terms.T
        along += terms @ flat[part].astype(np.float32)
    # The ridge outweighs single precision's rounding, so the result is positive definite.
    hessian = gram - along @ along.T + np.diag(1e-5 * gram.diagonal() + 1e-12)
    hessian *= target.pair_cost * log_odds_slope(score, target.n_positive) / 2

    scale = np.sqrt(hessian.diagonal() + 1e-300)
    bounds = np.cumsum(widths) - widths
    square = (hessian / scale / scale[:, None]) ** 2
    affinity = np.maximum.reduceat(np.maximum.reduceat(square, bounds), bounds, axis=1)
    np.fill_diagonal(affinity, 0)
    nearest = np.argsort(-affinity, axis=1, kind="stable")[:, :_NEIGHBOURS]
    close = np.take_along_axis(affinity, nearest, axis=1) > _COLLINEAR**2
    return Curvature(members, hessian, np.where(close, nearest, -1))


def fit_surrogate(
    target: Target,
    members: np.ndarray,
    draws: list[tuple[np.ndarray, np.ndarray]],
    inclusion: np.ndarray,
    curvature: Curvature | None,
    most_rows: int,
) -> tuple[Surrogate, Curvature] | None:
    """Fit to draws of (indicators, coefficients); `curvature` is computed unless given.

    Returns None when the draws say nothing: their scores are constant, or have no overlap.
    """
    design, n_positive = target.design, target.n_positive
    n = design.codes.shape[1]
    widths = np.diff(design.start)[members]
    terms = ranges(design.start[members], widths)
    # Few draws cover little of the cone, so they are smoothed more.
    bandwidth = n**-0.2 * (0.3 + 0.5 / len(draws))
    positions, score, pressure, weights = [], np.zeros(n), np.zeros(n), np.zeros(n)
    for included, theta in draws:
        own = additive_score(design, included, theta)
        if (spread := own.std()) > 0:
            positions.append(theta[terms] * np.repeat(included[members], widths) / spread)
            push = pressure_on_rows(own / spread, n_positive, bandwidth)
            score, pressure, weights = score + own / spread, pressure + push, weights + abs(push)
    if not (weights.sum() > 1e-6 and score.std() > 0):
        return None
    score, pressure, weights = (total / len(positions) for total in (score, pressure, weights))
    centre = np.mean(positions, axis=0)
    gauge = term_products(design, members, score - score.mean())
    if not gauge @ centre > 0:
        return None
    gauge /= gauge @ centre
    if curvature is None:
        curvature = fit_curvature(target, members, score, weights + 1e-9 * weights.max(), most_rows)

    # Make both slope and curvature blind to the length of the centre, as the risk is.
    bent = curvature.hessian @ centre
    hessian = (
        curvature.hessian - np.outer(bent, gauge) - np.outer(gauge, bent - gauge * (bent @ centre))
    )
    slope = target.pair_cost * term_products(design, members, pressure)
    slope -= gauge * (slope @ centre)
    # Off the plane the true energy is that of u / height. To first order it falls by this much
    # for each unit of height, and the narrower the slack, the less the remainder matters.
    offsets = np.array(positions) - centre
    free = float(inclusion[members] @ widths) + 1
    fall = ((offsets @ hessian) * offsets).sum() / (len(offsets) - 1) if len(offsets) > 4 else free
    slack = 0.25 / np.sqrt(free)
    linear = gauge * (slack**-2 + min(fall, 2 * free)) - slope
    # Uncertain covariates need the most visits; sure ones need their coefficients moved.
    p = inclusion[members]
    surrogate = Surrogate(
        members,
        np.r_[0, np.cumsum(widths)],
        hessian + np.outer(gauge, gauge) / slack**2,
        linear,
        gauge,
        slack,
        curvature.neighbours,
        make_lottery(np.sqrt(p * (1 - p)) + 0.1 * p + 0.07),
    )
    return surrogate, curvature
