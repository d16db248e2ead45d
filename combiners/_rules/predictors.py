"""What a tuned rule predicts with, and the kernel average that all the published rules are."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._numerics.kernels import kernel_weights, weighted_sums
from .embedding import Rows
from .training import TrainingSet

#: Maps query points to their squared distances from the training rows, in bandwidths.
Distance = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Predictor(ABC):
    """A rule with all its parameters fixed."""

    data: TrainingSet

    @abstractmethod
    def predict(self, queries: Rows, held_out: np.ndarray | None = None) -> np.ndarray:
        """Return predictions or class probabilities, of shape (n_queries, n_outputs).

        If the queries are the training rows `held_out`, each one's own cluster is left out.
        """

    @abstractmethod
    def votes(self, query: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each training row's weight and contribution for one query, and the baseline."""

    def error(self, rows: np.ndarray) -> float:
        """Return the leave-one-cluster-out squared error on some training rows."""
        return self.data.mean_squared_error(self.predict(self.data.take(rows), rows), rows)


@dataclass(frozen=True)
class KernelAverage(Predictor):
    """The Nadaraya-Watson estimator: sum(w_i y_i) / sum(w_i), where w_i = K(distance to row i)."""

    kernel: str
    distance: Distance

    def predict(self, queries: Rows, held_out: np.ndarray | None = None) -> np.ndarray:
        data, kernel = self.data, partial(kernel_weights, self.kernel)
        excluded = data.exclusions(held_out)
        sums = weighted_sums(
            queries.points, self.distance, kernel, data.targets, data.weights, excluded
        )
        return sums[:, :-1] / sums[:, -1:]

    def votes(self, query: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weights = kernel_weights(self.kernel, self.distance(query.points))[0] * self.data.weights
        weights /= weights.sum()
        return weights, weights[:, None] * self.data.targets, np.zeros(self.data.targets.shape[1])
