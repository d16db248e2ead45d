"""Choose one or two bandwidths by held-out error."""

from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np
from scipy.optimize import minimize

from .smoother import GaussianSmoother

# Bandwidths are sought between these powers of two times the typical distance between rows.
_NARROWEST, _WIDEST = -12, 6


def search_bandwidths(error: Callable[..., float], typical: np.ndarray) -> np.ndarray:
    """Minimise `error(*bandwidths)`, which may be a step function, by a grid and compass search."""

    @cache
    def error_at(powers: tuple[float, ...]) -> float:
        return error(*typical * np.exp2(powers))

    def best_of(candidates: list[tuple[float, ...]]) -> tuple[float, ...]:
        # Break near-ties by order, so that rounding from a rescaled y cannot change the path.
        least = min(map(error_at, candidates))
        return next(powers for powers in candidates if error_at(powers) <= least * (1 + 1e-9))

    grid = (3, 1, -1, -3) if len(typical) > 1 else (3, 2, 1, 0, -1, -2, -3, -4, -6)
    best = best_of(list(product(grid, repeat=len(typical))))
    moves = np.vstack([np.eye(len(typical)), -np.eye(len(typical))])
    for step in (1, 0.5, 0.25):
        start = None
        while best != start:
            start = best
            around = np.clip(start + step * moves, _NARROWEST, _WIDEST)
            best = best_of([start, *map(tuple, around)])
    return typical * np.exp2(best)


def descend_bandwidths(
    points: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    clusters: np.ndarray,
    rows: np.ndarray,
    blocks: np.ndarray,
    typical: np.ndarray,
) -> np.ndarray:
    """Minimise the squared error of a Gaussian kernel on `rows`, along its gradient.

    Column j of `points` has the bandwidth numbered `blocks[j]`, whose scale is in `typical`.
    """
    # Rounded to single precision, so that rescaling y cannot change the optimiser's path.
    centred = targets - targets.mean(axis=0)
    centred = (centred / (np.abs(centred).max() or 1.0)).astype(np.float32)
    smoother = GaussianSmoother(points / typical[blocks], centred, weights, clusters, relative=True)

    def squared_error(rows: np.ndarray, sums: np.ndarray) -> tuple[float, np.ndarray]:
        means = sums[:, :-1] / sums[:, -1:]
        gaps = means - centred[rows]
        weighted = weights[rows, None] * gaps
        derivative = 2 * np.column_stack([weighted, -(weighted * means).sum(axis=1)]) / sums[:, -1:]
        return float(np.vdot(weighted, gaps)), derivative

    def log_error(powers: np.ndarray, gradient: bool = True) -> tuple[float, np.ndarray]:
        total, derivative = smoother.evaluate(4.0 ** -powers[blocks], rows, squared_error, gradient)
        total += 1e-12  # a perfect fit has no logarithm
        # In percent, so that the optimiser's first step and tolerances have a known size.
        return 100 * np.log(total), -100 * np.log(4) * np.bincount(blocks, derivative) / total

    starts = [(0, -2), (-2, 0), (-2, -2), (1, -4)] if len(typical) > 1 else [(-1,), (-3,)]
    start = min(np.array(starts, dtype=float), key=lambda powers: log_error(powers, False)[0])
    found = minimize(
        log_error,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[(_NARROWEST, _WIDEST)] * len(typical),
        options={"maxfun": 20, "ftol": 1e-6, "gtol": 0.05},
    )
    return typical * np.exp2(found.x)
