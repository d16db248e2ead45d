"""Fitting the Gaussian surrogate to draws of the warm-up.

The draws give each row's score a mean and a variance. The surrogate has the gradient and the
Hessian of the risk averaged over that variation, as a Gaussian variational approximation does.
Nothing here affects what the sampler converges to, only how fast.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from ..._design.score import dense_terms, term_products
from ..._risk.smoothing import Derivatives, smoothed_derivatives
from ..state import Target
from ..variates import make_categorical
from .walk import Surrogate

# When a covariate enters or leaves, the coefficients that are collinear with it are integrated out
# too. Each pair is a number of those, and the least correlation at which so many are taken.
_NEIGHBOURS = (6, 0.4), (32, 0.8)
# The most rows from which a rough Hessian is computed, and a close one.
_MOST_ROWS = (10_000, 200_000)
_ROWS_AT_ONCE = 4096
# Sums of squares of a user's terms past this height could overflow single precision.
_LARGEST_TERM = 1e14


class _Summary(NamedTuple):
    """Some draws, each scaled onto the hyperplane `normal @ position = 1`, and their mean score."""

    positions: np.ndarray
    normal: np.ndarray
    score: np.ndarray  # each row's mean
    derivatives: Derivatives


def _summarise(
    target: Target, members: np.ndarray, draws: list[tuple[np.ndarray, np.ndarray]]
) -> _Summary | None:
    design, outcome = target.design, target.outcome
    widths = np.diff(design.start)[members]
    terms = design.terms(members)
    scores, positions = [], []
    for included, theta in draws:
        score = target.score(included, theta)
        if (spread := score.std()) > 0:
            scores.append(((score - score.mean()) / spread).astype(np.float32))
            position = design.fold(theta)[terms] * np.repeat(included[members], widths)
            positions.append(position / spread)
    if not scores:
        return None
    mean = np.mean(scores, axis=0, dtype=float)

    # The risk depends on the scores where compared rows overlap, so the hyperplane fixes the
    # score's scale on those rows.
    weight = smoothed_derivatives(outcome, mean, 0.2).density
    if not weight.sum() > 1e-6:
        return None
    weight /= weight.sum()
    normal = term_products(design, members, weight * (mean - weight @ mean))
    heights = np.array(positions) @ normal
    if not heights.mean() > 0:
        return None
    normal, heights = normal / heights.mean(), heights / heights.mean()
    kept = np.flatnonzero(heights > 0.3)
    level = np.array([(scores[i] - weight @ scores[i]) / heights[i] for i in kept], np.float32)
    mean, variance = level.mean(axis=0, dtype=float), level.var(axis=0, dtype=float)
    # Few draws cover little of the cone, so they are smoothed more.
    floor = mean.size**-0.2 * (0.12 + 0.4 / kept.size)
    bandwidth = np.sqrt(0.8 * variance + 0.2 * (weight @ variance) + floor**2)
    on_plane = np.array(positions)[kept] / heights[kept, None]
    return _Summary(on_plane, normal, mean, smoothed_derivatives(outcome, mean, bandwidth))


def _curvature(target: Target, members: np.ndarray, summary: _Summary, close: bool) -> np.ndarray:
    """The Hessian of lambda * L_n: the observed one if `close`, and otherwise the expected."""
    design, n = target.design, summary.score.size
    expected = summary.derivatives.expected_curvature
    expected += 1e-9 * expected.max() + 1e-300
    row_curvature = summary.derivatives.curvature if close and n <= _MOST_ROWS[True] else expected
    # Any increasing function of the score ranks alike, so such directions have no curvature.
    rank = (summary.score.argsort().argsort() + 0.5) / n
    root = np.sqrt(expected)[:, None]
    flat = np.linalg.qr(np.c_[summary.score, legvander(2 * rank - 1, 3)] * root)[0]
    along = np.column_stack([term_products(design, members, x) for x in (flat * root).T.copy()])
    along, flat = along.astype(np.float32), (flat / root).astype(np.float32)

    # Systematic sampling: rows far from the overlap, or past the most, stand for several.
    magnitude = np.abs(row_curvature)
    probability = np.minimum(1, magnitude * min(_MOST_ROWS[close], 4 * n) / magnitude.sum())
    chosen = np.diff(np.floor(np.r_[0, np.cumsum(probability)] + 0.5)) > 0
    hessian, size = np.zeros((len(along), len(along))), np.zeros(len(along))
    for sign in (1, -1):
        rows = np.flatnonzero(chosen & (sign * row_curvature > 0))
        for first in range(0, rows.size, _ROWS_AT_ONCE):
            part = rows[first : first + _ROWS_AT_ONCE]
            terms = dense_terms(design, members, part) - along @ flat[part].T
            terms *= np.sqrt(sign * row_curvature[part] / probability[part]).astype(np.float32)
            gram = terms @ terms.T
            hessian += sign * gram
            size += gram.diagonal()
    if row_curvature is not expected:
        scale = np.sqrt(size + 1e-300)
        values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
        vectors = vectors * np.sqrt(np.maximum(values, 0)) * scale[:, None]
        hessian = vectors @ vectors.T
    # The ridge outweighs single precision's rounding, so the result is positive definite.
    return target.pair_cost * (hessian + np.diag(1e-5 * size + 1e-12))


def _squared_correlations(precision: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Roughly the squared correlation of each member with each entry of the others."""
    scale = np.sqrt(precision.diagonal())
    square = (precision / scale / scale[:, None]) ** 2
    correlations = np.add.reduceat(square, np.flatnonzero(np.diff(owner, prepend=-1)))
    correlations[owner, np.arange(owner.size)] = 0
    return correlations


def _neighbours(correlations: np.ndarray) -> np.ndarray:
    (few, loose), (many, tight) = _NEIGHBOURS
    nearest = np.argsort(-correlations, axis=1, kind="stable")[:, :many]
    least = np.where(np.arange(nearest.shape[1]) < few, loose, tight)
    nearest = np.where(np.take_along_axis(correlations, nearest, axis=1) > least**2, nearest, -1)
    return np.ascontiguousarray(nearest[:, (nearest >= 0).any(axis=0)])


def fit_surrogate(
    target: Target,
    members: np.ndarray,
    draws: list[tuple[np.ndarray, np.ndarray]],
    inclusion: np.ndarray,
    curvature: np.ndarray | None,
    close: bool,
) -> tuple[Surrogate, np.ndarray] | None:
    """Fit to draws of (indicators, coefficients); `curvature` is computed unless given.

    A `close` fit suits draws that have reached the posterior; a rough one leads there more safely.
    Returns None when the draws say nothing: their scores are constant, or have no overlap;
    and when the terms are too large to square.
    """
    if np.abs(target.design.table).max() > _LARGEST_TERM:
        return None
    summary = _summarise(target, members, draws)
    if summary is None or not summary.derivatives.density.sum() > 1e-6:
        return None
    if curvature is None:
        curvature = _curvature(target, members, summary, close)
    normal, centre = summary.normal, summary.positions.mean(axis=0)
    widths = np.diff(target.design.start)[members]

    # Project the gradient and the Hessian so that scaling the centre changes nothing, as for L_n.
    curved = curvature @ centre
    hessian = curvature - np.outer(curved, normal)
    hessian -= np.outer(normal, curved - normal * (curved @ centre))
    slope = target.pair_cost * term_products(target.design, members, summary.derivatives.gradient)
    slope -= normal * (slope @ centre)
    # Off the plane the true energy is that of u / height. To first order it falls by this much
    # for each unit of height, and the smaller `plane_sd` is, the less the remainder matters.
    offsets = summary.positions - centre
    free = float(inclusion[members] @ widths) + 1
    fall = ((offsets @ hessian) * offsets).sum() / (len(offsets) - 1) if len(offsets) > 4 else free
    plane_sd = 0.25 / np.sqrt(free)
    linear = normal * (plane_sd**-2 + min(fall, 2 * free)) - slope
    owner = np.repeat(np.arange(members.size), widths)
    prior_variance = np.mean(summary.positions[summary.positions != 0] ** 2)
    correlations = _squared_correlations(curvature + np.eye(owner.size) / prior_variance, owner)
    # Covariates with an inclusion near one half are picked most. Those near one are picked more
    # than those near zero, since their coefficients must move.
    share = inclusion[members]
    surrogate = Surrogate(
        members=members,
        start=np.r_[0, np.cumsum(widths)],
        precision=hessian + np.outer(normal, normal) / plane_sd**2,
        linear=linear,
        normal=normal,
        plane_sd=plane_sd,
        owner=owner,
        neighbours=_neighbours(correlations),
        selection=make_categorical(np.sqrt(share * (1 - share)) + 0.1 * share + 0.07),
    )
    return surrogate, curvature
