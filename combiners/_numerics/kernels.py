"""Radial kernels, and the distances that the rules feed to them."""

from collections.abc import Callable

import numpy as np

KERNELS = ("gaussian", "box", "epanechnikov", "triangular")

# Distances this close count as equal, so that rounding never moves a row across a kernel's edge.
_TOLERANCE = 1e-9
# Below this squared norm, a matrix product gives squared distances to within the tolerance.
_SAFE_NORM = 1e5
_BLOCK_PAIRS = 2**16


def weighted_sums(
    queries: np.ndarray,
    distance: Callable[[np.ndarray], np.ndarray],
    kernel: Callable[[np.ndarray], np.ndarray],
    values: np.ndarray,
    weights: np.ndarray,
    clusters: tuple[np.ndarray, np.ndarray] | None,
) -> np.ndarray:
    """Return each query's weighted sums of `values`, and in a last column its total weight.

    A stored row has its own weight times the kernel of its distance. Given the `clusters` of the
    queries and of the stored rows, the rows of a query's own cluster are left out.
    """
    values = np.column_stack([values * weights[:, None], weights])
    sums = np.empty((len(queries), values.shape[1]))
    step = max(_BLOCK_PAIRS // len(values), 16)
    for start in range(0, len(sums), step):
        block = slice(start, start + step)
        squared = distance(queries[block])
        if clusters is not None:
            squared[clusters[0][block, None] == clusters[1]] = np.inf
        sums[block] = kernel(squared) @ values
    return sums


def gaussian(squared: np.ndarray) -> np.ndarray:
    """Return exp(-squared) itself, not normalised by its maximum; overwrites `squared`."""
    return exp_or_zero(np.negative(squared, out=squared))


def kernel_weights(kernel: str, squared: np.ndarray) -> np.ndarray:
    """Turn squared scaled distances into weights, each row up to a factor; overwrites `squared`.

    In a row where no weight would be positive, the nearest columns get equal weights. That is what
    the Gaussian tends to far from all columns, when it is taken relative to its largest value.
    """
    nearest = squared.min(axis=1, keepdims=True)
    if kernel == "gaussian":
        return exp_or_zero(np.subtract(nearest, squared, out=squared))
    if kernel == "box":
        return (squared <= np.maximum(nearest, 1) * (1 + _TOLERANCE)).astype(np.float64)
    alone = nearest[:, 0] >= 1 - _TOLERANCE
    closest = squared[alone] <= nearest[alone] * (1 + _TOLERANCE)
    np.minimum(squared, 1, out=squared)
    if kernel == "triangular":
        squared *= squared > _TOLERANCE**1.5  # the root would magnify a rounded zero
        np.sqrt(squared, out=squared)
    weights = np.subtract(1, squared, out=squared)
    weights *= weights > _TOLERANCE / 2
    weights[alone] = closest
    return weights


def exp_or_zero(exponents: np.ndarray) -> np.ndarray:
    """Exponentiate in place. Results below 1e-17, usually the majority, are set to 0 directly."""
    flat = exponents.reshape(-1)
    kept = np.flatnonzero(flat > -40)
    if 2 * len(kept) > len(flat):
        np.exp(np.maximum(flat, -41, out=flat), out=flat)
        flat *= flat > np.exp(-40)
    else:
        values = np.exp(flat[kept])
        flat[:] = 0
        flat[kept] = values
    return flat.reshape(exponents.shape)


class Euclidean:
    """Squared distances to stored points, whose columns are first multiplied by `stretch`.

    The points must be centred: the matrix product behind a distance loses digits on a large norm.
    """

    def __init__(self, points: np.ndarray, stretch: np.ndarray) -> None:
        self.stretch = stretch
        # Column i is (z, |z|^2, 1); against (-2q, 1, |q|^2) it gives |q - z|^2.
        self.stored = np.ones((points.shape[1] + 2, len(points)))
        scaled = np.multiply(points.T, stretch[:, None], out=self.stored[:-2])
        self.stored[-2] = np.einsum("ji,ji->i", scaled, scaled)

    def __call__(self, queries: np.ndarray) -> np.ndarray:
        scaled = queries * self.stretch
        norms = np.einsum("ij,ij->i", scaled, scaled)
        squared = np.column_stack([-2 * scaled, np.ones(len(norms)), norms]) @ self.stored
        for row in np.flatnonzero(norms > _SAFE_NORM):
            # Subtract directly, for the stored points that could be near enough to matter.
            reach = max(squared[row].min(), 0) + 50 + 1e-6 * norms[row]
            near = np.flatnonzero(squared[row] <= reach)
            gaps = self.stored[:-2, near] - scaled[row, :, None]
            squared[row, near] = np.einsum("ji,ji->i", gaps, gaps)
        return squared


def quorum_gap(queries: np.ndarray, stored: np.ndarray, quorum: int) -> np.ndarray:
    """Return the least gap within which `quorum` estimators agree on a query and a stored row.

    The shapes are (n_queries, n_estimators, n_outputs) and (n_estimators, n_outputs, n_stored). An
    estimator's gap is its largest over the outputs.
    """
    n_estimators = len(stored)
    widest: list[np.ndarray] = []  # the largest gaps so far, in falling order
    for position in range(n_estimators):
        gaps = queries[:, position].T[:, :, None] - stored[position][:, None, :]
        gap = np.abs(gaps, out=gaps).max(axis=0)
        for rank, wide in enumerate(widest):
            widest[rank], gap = np.maximum(wide, gap), np.minimum(wide, gap)
        if len(widest) <= n_estimators - quorum:
            widest.append(gap)
    return widest[-1]
