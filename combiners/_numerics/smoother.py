"""Held-out loss of a Gaussian smoother, with its gradient in every column's log precision.

Each row is predicted from the rows outside its cluster. One evaluation takes time in proportion to
(scored rows) x (stored rows). It works in cache-sized blocks, and never holds that whole matrix.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

#: Maps rows and their weighted sums (last column: total weight) to a loss and its gradient.
#: The loss may be an array, whose other entries are then added up over the rows as well.
Loss = Callable[[np.ndarray, np.ndarray], tuple[Any, np.ndarray]]

_BLOCK_PAIRS = 2**17
# Smaller weights change no sum, and their products would be slow subnormal numbers.
_LOG_FLOOR = -36.0
# Single precision holds a squared distance to about 1e-3 while squared norms stay below this.
_SINGLE_NORM = 1e4


class GaussianSmoother:
    """Weighted sums of `values` with weights exp(-sum of precision * difference ** 2).

    Parameters
    ----------
    points : ndarray of shape (n_rows, n_columns)
        Centred columns with standard deviations near 1.
    values : ndarray of shape (n_rows, n_values)
    weights : ndarray of shape (n_rows,)
        Each row's own weight, which multiplies the kernel's.
    clusters : ndarray of shape (n_rows,)
        Rows with the same number give each other no weight.
    relative : bool
        Divide each row's weights by their largest, for losses that depend only on their ratios.
    """

    def __init__(
        self,
        points: np.ndarray,
        values: np.ndarray,
        weights: np.ndarray,
        clusters: np.ndarray,
        *,
        relative: bool,
    ) -> None:
        order = np.argsort(clusters, kind="stable")
        self.position = np.argsort(order)
        # The stored rows are sorted by cluster, so a row's cluster is one slice of them.
        self.cluster_spans = np.searchsorted(clusters[order], clusters[:, None] + [0, 1])
        self.points = np.clip(points[order], -50, 50).astype(np.float32)
        self.mean_squares = np.einsum("ij,ij->j", self.points, self.points) / len(order)
        self.values = np.column_stack([values * weights[:, None], weights])[order].astype(
            np.float32
        )
        self.relative = relative

    def evaluate(
        self, precision: np.ndarray, rows: np.ndarray, loss: Loss, gradient: bool = True
    ) -> tuple[Any, np.ndarray]:
        """Return the loss summed over `rows`, and its gradient in log(precision)."""
        n_rows, n_columns = self.points.shape
        dtype = np.float32 if precision @ self.mean_squares < _SINGLE_NORM else np.float64
        # Row i of `stored` is (z, |z|^2, 1); against (2q, -1, -|q|^2) it gives -|q - z|^2.
        stored = np.ones((n_rows, n_columns + 2), dtype)
        scaled = np.multiply(self.points, np.sqrt(precision).astype(dtype), out=stored[:, :-2])
        stored[:, -2] = np.einsum("ij,ij->i", scaled, scaled)
        own = stored[self.position[rows]]
        queries = np.column_stack([2 * own[:, :-2], -own[:, -1], -own[:, -2]])
        across = np.ascontiguousarray(stored.T)
        values = self.values.astype(dtype, copy=False)
        values_across = np.ascontiguousarray(values.T)

        step = max(_BLOCK_PAIRS // n_rows, 32)
        buffers = np.empty((2, step, n_rows), dtype)
        moments, column_sums = np.zeros_like(own), np.zeros(n_rows, dtype)
        total = 0.0
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            weights, d_log_weights = buffers[:, : len(rows[block])]
            np.matmul(queries[block], across, out=weights)
            self._exponentiate(weights, rows[block])
            part, derivative = loss(rows[block], (weights @ values).astype(np.float64))
            total += part
            if gradient:
                np.matmul(derivative.astype(dtype), values_across, out=d_log_weights)
                d_log_weights *= weights  # the loss's derivative in each log weight
                np.matmul(d_log_weights, stored, out=moments[block])
                column_sums += d_log_weights.sum(axis=0)

        # Sum of derivative * (q - z)^2 over all pairs, with the square expanded.
        own = own[:, :-2].astype(np.float64)
        squares = np.einsum("ij,ij->j", own, own * moments[:, -1:] - 2 * moments[:, :-2])
        return total, -(squares + column_sums @ scaled**2)

    def sums(self, precision: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the weighted sums for `rows`, with the total weight in a last column."""
        blocks = []

        def record(_: np.ndarray, sums: np.ndarray) -> tuple[float, np.ndarray]:
            blocks.append(sums)
            return 0.0, sums

        self.evaluate(precision, rows, record, gradient=False)
        return np.concatenate(blocks)

    def _exponentiate(self, log_weights: np.ndarray, rows: np.ndarray) -> None:
        for line, (start, stop) in enumerate(self.cluster_spans[rows].tolist()):
            log_weights[line, start:stop] = -np.inf
        if self.relative:
            log_weights -= log_weights.max(axis=1, keepdims=True)
        np.maximum(log_weights, _LOG_FLOOR, out=log_weights)
        np.exp(log_weights, out=log_weights)
