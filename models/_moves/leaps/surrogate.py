"""Fitting the Gaussian surrogate that leaps walk on, from draws of the warm-up.

The draws give each row's score a mean and a spread. The surrogate has the slope and the curvature
of the risk averaged over that spread, which is the quadratic that fits the posterior's bulk best.
Nothing here affects what the sampler converges to, only how fast.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from ..._design.score import additive_score, dense_terms, term_products
from ..._risk.smoothing import Forces, forces
from ..._support.arrays import ranges
from ..chance import make_lottery
from ..state import Target
from .walk import Surrogate

# A covariate moves together with the entries of others that it is collinear with. Each pair gives a
# number of entries, and the least canonical correlation, roughly, at which so many are taken.
_NEIGHBOURS = (6, 0.4), (32, 0.8)
# Rows behind a rough curvature, and behind a close one.
_MOST_ROWS = (10_000, 200_000)
_ROWS_AT_ONCE = 4096
# Sums of squares of a user's terms past this height could overflow single precision.
_TALLEST = 1e14


class _Bulk(NamedTuple):
    """Where some draws lie, each scaled onto the plane `gauge @ position = 1`."""

    positions: np.ndarray
    gauge: np.ndarray
    score: np.ndarray  # each row's mean
    forces: Forces


def _locate(
    target: Target, members: np.ndarray, draws: list[tuple[np.ndarray, np.ndarray]]
) -> _Bulk | None:
    design, outcome = target.design, target.outcome
    widths = np.diff(design.start)[members]
    terms = ranges(design.start[members], widths)
    scores, positions = [], []
    for included, theta in draws:
        score = additive_score(design, included, theta)
        if (spread := score.std()) > 0:
            scores.append(((score - score.mean()) / spread).astype(np.float32))
            position = design.fold(theta)[terms] * np.repeat(included[members], widths)
            positions.append(position / spread)
    if not scores:
        return None
    mean = np.mean(scores, axis=0, dtype=float)

    # Only the scale where compared rows meet matters to the risk, so the gauge measures that.
    weight = forces(outcome, mean, 0.2).contact
    if not weight.sum() > 1e-6:
        return None
    weight /= weight.sum()
    gauge = term_products(design, members, weight * (mean - weight @ mean))
    heights = np.array(positions) @ gauge
    if not heights.mean() > 0:
        return None
    gauge, heights = gauge / heights.mean(), heights / heights.mean()
    kept = np.flatnonzero(heights > 0.3)
    level = np.array([(scores[i] - weight @ scores[i]) / heights[i] for i in kept], np.float32)
    mean, variance = level.mean(axis=0, dtype=float), level.var(axis=0, dtype=float)
    # Few draws cover little of the cone, so they are smoothed more.
    floor = mean.size**-0.2 * (0.12 + 0.4 / kept.size)
    blur = np.sqrt(0.8 * variance + 0.2 * (weight @ variance) + floor**2)
    on_plane = np.array(positions)[kept] / heights[kept, None]
    return _Bulk(on_plane, gauge, mean, forces(outcome, mean, blur))


def _curvature(target: Target, members: np.ndarray, bulk: _Bulk, close: bool) -> np.ndarray:
    """The Hessian of lambda * L_n: with the outcome's own noise if `close`, else as expected."""
    design, n = target.design, bulk.score.size
    expected = bulk.forces.expected_bend
    expected += 1e-9 * expected.max() + 1e-300
    bend = bulk.forces.bend if close and n <= _MOST_ROWS[True] else expected
    # Any increasing function of the score ranks alike, so such directions have no curvature.
    rank = (bulk.score.argsort().argsort() + 0.5) / n
    root = np.sqrt(expected)[:, None]
    flat = np.linalg.qr(np.c_[bulk.score, legvander(2 * rank - 1, 3)] * root)[0]
    along = np.column_stack([term_products(design, members, x) for x in (flat * root).T.copy()])
    along, flat = along.astype(np.float32), (flat / root).astype(np.float32)

    # Systematic sampling: rows far from the overlap, or past the most, stand for several.
    chance = np.minimum(1, np.abs(bend) * min(_MOST_ROWS[close], 4 * n) / np.abs(bend).sum())
    chosen = np.diff(np.floor(np.r_[0, np.cumsum(chance)] + 0.5)) > 0
    hessian, size = np.zeros((len(along), len(along))), np.zeros(len(along))
    for sign in (1, -1):
        rows = np.flatnonzero(chosen & (sign * bend > 0))
        for first in range(0, rows.size, _ROWS_AT_ONCE):
            part = rows[first : first + _ROWS_AT_ONCE]
            terms = dense_terms(design, members, part) - along @ flat[part].T
            terms *= np.sqrt(sign * bend[part] / chance[part]).astype(np.float32)
            gram = terms @ terms.T
            hessian += sign * gram
            size += gram.diagonal()
    if bend is not expected:
        scale = np.sqrt(size + 1e-300)
        values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
        vectors = vectors * np.sqrt(np.maximum(values, 0)) * scale[:, None]
        hessian = vectors @ vectors.T
    # The ridge outweighs single precision's rounding, so the result is positive definite.
    return target.pair_cost * (hessian + np.diag(1e-5 * size + 1e-12))


def _affinity(precision: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Roughly the squared correlation of each member with each entry of the others."""
    scale = np.sqrt(precision.diagonal())
    square = (precision / scale / scale[:, None]) ** 2
    affinity = np.add.reduceat(square, np.flatnonzero(np.diff(owner, prepend=-1)))
    affinity[owner, np.arange(owner.size)] = 0
    return affinity


def _neighbours(affinity: np.ndarray) -> np.ndarray:
    (few, loose), (many, tight) = _NEIGHBOURS
    nearest = np.argsort(-affinity, axis=1, kind="stable")[:, :many]
    least = np.where(np.arange(nearest.shape[1]) < few, loose, tight)
    nearest = np.where(np.take_along_axis(affinity, nearest, axis=1) > least**2, nearest, -1)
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
    if np.abs(target.design.table).max() > _TALLEST:
        return None
    bulk = _locate(target, members, draws)
    if bulk is None or not bulk.forces.contact.sum() > 1e-6:
        return None
    if curvature is None:
        curvature = _curvature(target, members, bulk, close)
    gauge, centre = bulk.gauge, bulk.positions.mean(axis=0)
    widths = np.diff(target.design.start)[members]

    # Make both slope and curvature blind to the length of the centre, as the risk is.
    bent = curvature @ centre
    hessian = curvature - np.outer(bent, gauge) - np.outer(gauge, bent - gauge * (bent @ centre))
    slope = target.pair_cost * term_products(target.design, members, bulk.forces.pressure)
    slope -= gauge * (slope @ centre)
    # Off the plane the true energy is that of u / height. To first order it falls by this much
    # for each unit of height, and the narrower the slack, the less the remainder matters.
    offsets = bulk.positions - centre
    free = float(inclusion[members] @ widths) + 1
    fall = ((offsets @ hessian) * offsets).sum() / (len(offsets) - 1) if len(offsets) > 4 else free
    slack = 0.25 / np.sqrt(free)
    linear = gauge * (slack**-2 + min(fall, 2 * free)) - slope
    owner = np.repeat(np.arange(members.size), widths)
    prior_variance = np.mean(bulk.positions[bulk.positions != 0] ** 2)
    affinity = _affinity(curvature + np.eye(owner.size) / prior_variance, owner)
    # Uncertain covariates need the most visits; sure ones need their coefficients moved.
    share = inclusion[members]
    surrogate = Surrogate(
        members=members,
        start=np.r_[0, np.cumsum(widths)],
        precision=hessian + np.outer(gauge, gauge) / slack**2,
        linear=linear,
        gauge=gauge,
        slack=slack,
        owner=owner,
        neighbours=_neighbours(affinity),
        lottery=make_lottery(np.sqrt(share * (1 - share)) + 0.1 * share + 0.07),
    )
    return surrogate, curvature
