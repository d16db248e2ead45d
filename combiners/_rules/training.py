"""The engine that all rules share: store rows, weigh them for each query, and average.

A rule says only how far a stored row is from a query, and how its bandwidths are tuned.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from concordant._clusters import assign_folds, find_clusters

from .._numerics.kernels import kernel_weights, weighted_sums
from .._numerics.weights import as_row_counts, effective_rows

#: Maps query points to their squared scaled distances from the stored rows.
Distance = Callable[[np.ndarray], np.ndarray]

# The rows of one half that choose a rule's one or two bandwidths, for the other half to try.
_TRIAL_ROWS = 300
_CHANCE_Z, _CHANCE_DEVIANCE = 3.0, 30.0


class Cases(NamedTuple):
    """Rows as the engine sees them."""

    #: (n_rows, n_columns): the rule's scaled inputs, then its scaled opinions.
    points: np.ndarray
    #: (n_rows, n_estimators, n_outputs)
    opinions: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Cases":
        return Cases(self.points[rows], self.opinions[rows])


class Engine(ABC):
    """The stored rows of a rule, and what can be computed from them."""

    kernel: str
    _distance: Distance
    # Pairs of rows in one evaluation of the held-out error, and the fewest rows scored in it.
    _tuning_pairs, _tuning_rows = 5 * 10**6, 500

    @abstractmethod
    def _learn_scales(self, inputs: np.ndarray, opinions: np.ndarray) -> None:
        """Learn what `_place` needs."""

    @abstractmethod
    def _opinion_points(self, opinions: np.ndarray) -> np.ndarray:
        """Return the coordinates of opinions, shape (n_rows, n_estimators * n_coordinates)."""

    @abstractmethod
    def _tune(self, rows: np.ndarray) -> None:
        """Set the fitted bandwidths and `_distance`, by the held-out error on `rows`."""

    def _store(
        self,
        inputs: np.ndarray,
        opinions: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        groups: Any,
    ) -> None:
        self._targets = targets
        self._floor = 0.0 if targets.min() >= 0 else -np.inf
        # A copy predicts its twin perfectly, which would drag the bandwidths toward zero.
        copies = find_clusters(inputs, targets)
        self._units = copies if groups is None else find_clusters(inputs, targets, groups)
        if not self._units.any():
            raise ValueError("The rows form only one group, so none can be held out.")
        self._weights = as_row_counts(weights, copies)
        self._halves = assign_folds(self._units, None, 2, np.random.default_rng(0))
        self._learn_scales(inputs, opinions)
        self._stored = self._place(inputs, opinions)
        self._tune(self._scored_rows(self._tuning_pairs, self._tuning_rows))

    def _place(self, inputs: np.ndarray, opinions: np.ndarray) -> Cases:
        return Cases(self._opinion_points(opinions), opinions)

    def _weigh(self, squared: np.ndarray) -> np.ndarray:
        return kernel_weights(self.kernel, squared)

    def _votes(self, query: Cases) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return every stored row's weight and contribution for one query, and the baseline."""
        weights = self._weigh(self._distance(query.points))[0] * self._weights
        weights /= weights.sum()
        return weights, weights[:, None] * self._targets, np.zeros(self._targets.shape[1])

    def _combine(self, queries: Cases, held_out: np.ndarray | None = None) -> np.ndarray:
        """Return the consensus. For the stored rows `held_out`, their own units abstain."""
        sums = self._sums(queries, self._targets, self._distance, held_out)
        return sums[:, :-1] / sums[:, -1:]

    def _sums(
        self, queries: Cases, values: np.ndarray, distance: Distance, held_out: np.ndarray | None
    ) -> np.ndarray:
        units = None if held_out is None else (self._units[held_out], self._units)
        return weighted_sums(queries.points, distance, self._weigh, values, self._weights, units)

    def _unseen(self, rows: np.ndarray) -> np.ndarray:
        """Return the consensus for stored rows, each from a rule that the other half tuned."""
        combined = np.empty_like(self._targets)
        tuning = self._split(self._scored_rows(0, 2 * _TRIAL_ROWS))
        for tuned_on, scored in zip(tuning, self._split(rows)[::-1], strict=True):
            trial = copy(self)
            trial._tune(tuned_on)
            combined[scored] = trial._combine(self._stored.take(scored), held_out=scored)
        return combined[rows]

    def _error(self, rows: np.ndarray) -> float:
        return self._mean_square(self._combine(self._stored.take(rows), held_out=rows), rows)

    def _error_with(self, distance: Distance, rows: np.ndarray) -> float:
        self._distance = distance
        return self._error(rows)

    def _mean_square(self, predictions: np.ndarray, rows: np.ndarray) -> float:
        squares = ((predictions - self._targets[rows]) ** 2).sum(axis=1)
        return float(np.average(squares, weights=self._weights[rows]))

    def _beats_chance(self) -> bool:
        """Tell whether a base estimator, or else the consensus, has skill that noise would lack.

        Both bars are high: out-of-fold statistics vary more than those of independent rows, and the
        consensus was tuned on these rows.
        """
        weights, centre = self._weights, np.average(self._targets, 0, self._weights)
        truth = self._targets - centre
        opinions = self._stored.opinions - np.average(self._stored.opinions, 0, weights)
        products = np.einsum("ipk,ik->ip", opinions, truth)
        norms = np.sqrt(weights @ (opinions**2).sum(axis=2) * (weights @ truth**2).sum())
        correlations = weights @ products / np.where(norms > 0, norms, np.inf)
        n_rows = effective_rows(products[:, correlations.argmax()], weights, self._units)
        if correlations.max() * np.sqrt(n_rows * max(truth.shape[1] - 1, 1)) > _CHANCE_Z:
            return True
        rows = self._scored_rows(0, at_least=10_000)
        bar = np.exp(-_CHANCE_DEVIANCE / (n_rows * len(rows) / len(truth)))
        return bool(self._error(rows) < bar * self._mean_square(centre, rows))

    def _scored_rows(self, pairs: int, at_least: int = 500) -> np.ndarray:
        """Pick the rows to score against all others within a budget, from both halves in turn."""
        n_rows = len(self._targets)
        halves = self._split(np.random.default_rng(0).permutation(n_rows))
        turns = np.concatenate([np.arange(len(half)) / len(half) for half in halves])
        rows = np.concatenate(halves)[np.argsort(turns, kind="stable")]
        return rows[: max(pairs // n_rows, at_least)]

    def _split(self, rows: np.ndarray) -> list[np.ndarray]:
        return [rows[self._halves[rows] == half] for half in (0, 1)]


def first_best(probabilities: np.ndarray) -> np.ndarray:
    """Return the position of the likeliest class; the first, if they differ only by rounding."""
    return (probabilities >= probabilities.max(axis=-1, keepdims=True) - 1e-12).argmax(axis=-1)
