"""The engine that all rules share: store rows, weigh them for each query, and average.

A rule says only how far a stored row is from a query, and how its bandwidths are tuned.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from concordant._fitting import atomic_fit
from concordant._limits import require_memory

from .._numerics.arrays import TASKS, Coding, read_vector, repeated_rows
from .._numerics.kernels import KERNELS, kernel_weights

#: Maps query points to their squared scaled distances from the stored rows.
Distance = Callable[[np.ndarray], np.ndarray]

_BLOCK_PAIRS = 2**16
# Copies of the inputs and predictions that a fit holds at its peak.
_COPIES = 8
_CHANCE_Z, _CHANCE_DEVIANCE = 3.0, 30.0
_PARAMETER_CHOICES = {"kernel": KERNELS, "task": TASKS, "standardize": (True, False)}


class Cases(NamedTuple):
    """Rows as the engine sees them."""

    #: (n_rows, n_columns): the rule's scaled inputs, then its scaled opinions.
    points: np.ndarray
    #: (n_rows, n_estimators, n_outputs)
    opinions: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Cases":
        return Cases(self.points[rows], self.opinions[rows])


@dataclass(frozen=True)
class Votes:
    """The stored rows behind one prediction, heaviest first.

    Attributes
    ----------
    rows : ndarray of int
        Positions in the training data of the rows with positive weight.
    weights : ndarray
        They add up to 1, except in `StackedCobra`, where the rest stays with the stack.
    contributions : ndarray of shape (n_voters,) or (n_voters, n_classes)
        What each row adds to `baseline`. The total is the prediction, or the class probabilities;
        for classes in `StackedCobra` it is their logarithms, up to a constant.
    baseline : float or ndarray of shape (n_classes,)
        The stack's answer in `StackedCobra`, and 0 in the other rules.
    effective_neighbours : float
        The squared sum of the weights over the sum of their squares.
    """

    rows: np.ndarray
    weights: np.ndarray
    contributions: np.ndarray
    baseline: float | np.ndarray
    effective_neighbours: float


class Combiner(ABC):
    """Base of the consensus rules, which turn base predictions into one.

    Attributes
    ----------
    classes_ : ndarray or None
        The sorted labels; None for regression.
    """

    kernel: str
    task: str
    _distance: Distance

    @atomic_fit
    def fit(self, X: Any, predictions: Any, y: Any, groups: Any = None) -> Self:
        """Store the rows, and tune whatever was left out on held-out error.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_inputs)
            Numbers. A missing value counts as its column's median.
        predictions : array-like of shape (n_rows, n_estimators[, n_classes])
            From estimators that were not trained on the row in question: numbers, labels, or
            probabilities in the order of the sorted labels. With two classes, the probability of
            the second is enough.
        y : array-like of shape (n_rows,)
            Outcomes or class labels.
        groups : array-like of shape (n_rows,), optional
            Rows of one group are held out together. By default repeated rows are.

        Returns
        -------
        self
        """
        self._check_parameters()
        shape: tuple[int, ...] = getattr(X, "shape", ())
        if len(shape) == 2:
            require_memory(
                8.0 * _COPIES * shape[0] * (shape[1] + np.prod(np.shape(predictions)[1:])),
                f"Combining {shape[0]:,} rows of {shape[1]:,} columns",
            )
        self._coding, self._targets = Coding.learn(X, predictions, y, self.task)
        self.classes_ = self._coding.classes
        inputs, opinions = self._coding.read(X, predictions)
        self._folds = _held_out_together(inputs, groups)
        self._learn_scales(inputs, opinions)
        self._stored = self._place(inputs, opinions)
        self._tune()
        return self

    def predict(self, X: Any, predictions: Any) -> np.ndarray:
        """Return the consensus: an outcome or a label for each row. A tie goes to the first class.

        Parameters
        ----------
        X, predictions : array-like
            With the columns that they had at fit.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        combined = self._combine(self._read(X, predictions))
        if self.classes_ is None:
            return combined[:, 0]
        return self.classes_[first_best(combined)]

    def predict_proba(self, X: Any, predictions: Any) -> np.ndarray:
        """Return the probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X, predictions : array-like
            With the columns that they had at fit.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        queries = self._read(X, predictions)
        if self.classes_ is None:
            raise ValueError("This fit is a regression. For labels, set task='classification'.")
        return self._combine(queries)

    def explain(self, X: Any, predictions: Any) -> Votes:
        """Return the stored rows that vote on one query, and their weights.

        Parameters
        ----------
        X, predictions : array-like
            One row of each.

        Returns
        -------
        Votes
        """
        query = self._read(X, predictions)
        if len(query.points) != 1:
            raise ValueError(f"explain takes one row; got {len(query.points)}.")
        weights, contributions, baseline = self._votes(query)
        rows = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        weights, contributions = weights[rows], contributions[rows]
        if self.classes_ is None:
            baseline, contributions = baseline[0], contributions[:, 0]
        effective = weights.sum() ** 2 / (weights @ weights) if len(rows) else 0.0
        return Votes(rows, weights, contributions, baseline, float(effective))

    def held_out_errors(self) -> tuple[float, np.ndarray]:
        """Return the consensus's held-out error, and each base estimator's on the same rows.

        The error is the mean squared error, or for classes the Brier score summed over them. The
        consensus's is a little optimistic, since these rows also tuned it.

        Returns
        -------
        consensus : float
        estimators : ndarray of shape (n_estimators,)
        """
        self._require_fit()
        rows = self._scored_rows(10**8)
        gaps = self._stored.opinions[rows] - self._targets[rows, None]
        return self._error(rows), (gaps**2).sum(axis=2).mean(axis=0)

    def influence(self) -> np.ndarray:
        """Return each base estimator's share in moving the consensus.

        One estimator's predictions are shuffled among the held-out rows. Its influence is the root
        mean square change in their consensus, as a share of the total over the estimators.

        Returns
        -------
        ndarray of shape (n_estimators,)
        """
        self._require_fit()
        rows = self._scored_rows(5 * 10**6)
        cases = self._stored.take(rows)
        usual = self._combine(cases, held_out=rows)
        moves = []
        for position in range(cases.opinions.shape[1]):
            opinions = cases.opinions.copy()
            opinions[:, position] = np.roll(opinions[:, position], 1, axis=0)  # rows are shuffled
            coordinates = self._opinion_points(opinions)
            points = np.column_stack([cases.points[:, : -coordinates.shape[1]], coordinates])
            moved = self._combine(Cases(points, opinions), held_out=rows)
            moves.append(np.sqrt(np.mean((moved - usual) ** 2)))
        return np.array(moves) / (sum(moves) or 1.0)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments, as a scikit-learn estimator does."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Change the constructor's arguments, as a scikit-learn estimator does."""
        if unknown := params.keys() - self.get_params().keys():
            raise ValueError(f"Invalid parameter {min(unknown)!r} for {self!r}.")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name].default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    @abstractmethod
    def _learn_scales(self, inputs: np.ndarray, opinions: np.ndarray) -> None:
        """Learn what `_place` needs."""

    @abstractmethod
    def _opinion_points(self, opinions: np.ndarray) -> np.ndarray:
        """Return the coordinates of opinions, shape (n_rows, n_estimators * n_coordinates)."""

    @abstractmethod
    def _tune(self) -> None:
        """Set the fitted bandwidths, and `_distance`."""

    def _place(self, inputs: np.ndarray, opinions: np.ndarray) -> Cases:
        return Cases(self._opinion_points(opinions), opinions)

    def _weigh(self, squared: np.ndarray) -> np.ndarray:
        return kernel_weights(self.kernel, squared)

    def _votes(self, query: Cases) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return every stored row's weight and contribution for one query, and the baseline."""
        weights = self._weigh(self._distance(query.points))[0]
        weights /= weights.sum()
        return weights, weights[:, None] * self._targets, np.zeros(self._targets.shape[1])

    def _combine(self, queries: Cases, held_out: np.ndarray | None = None) -> np.ndarray:
        sums = self._sums(queries, self._targets, self._distance, held_out)
        return sums[:, :-1] / sums[:, -1:]

    def _sums(
        self, queries: Cases, values: np.ndarray, distance: Distance, held_out: np.ndarray | None
    ) -> np.ndarray:
        """Return each query's weighted sums of `values`, and in a last column its total weight.

        If the queries are the stored rows `held_out`, their own folds get no weight.
        """
        values = np.column_stack([values, np.ones(len(values))])
        sums = np.empty((len(queries.points), values.shape[1]))
        step = max(_BLOCK_PAIRS // len(values), 16)
        for start in range(0, len(sums), step):
            block = slice(start, start + step)
            squared = distance(queries.points[block])
            if held_out is not None:
                squared[self._folds[held_out[block], None] == self._folds] = np.inf
            sums[block] = self._weigh(squared) @ values
        return sums

    def _error(self, rows: np.ndarray) -> float:
        combined = self._combine(self._stored.take(rows), held_out=rows)
        return float(((combined - self._targets[rows]) ** 2).sum(axis=1).mean())

    def _measure(self) -> str:
        return "mean squared error" if self.classes_ is None else "Brier score"

    def _beats_chance(self) -> bool:
        """Tell whether a base classifier, or else the consensus, has skill that noise would lack.

        Both bars are high: out-of-fold statistics vary more than those of independent rows, and the
        consensus was tuned on these rows.
        """
        n_rows, n_classes = self._targets.shape
        truth = self._targets - self._targets.mean(axis=0)
        opinions = self._stored.opinions - self._stored.opinions.mean(axis=0)
        norms = np.linalg.norm(opinions, axis=(0, 2)) * np.linalg.norm(truth) + 1e-12
        correlations = np.einsum("ipk,ik->p", opinions, truth) / norms
        if correlations.max() * np.sqrt(n_rows * (n_classes - 1)) > _CHANCE_Z:
            return True
        rows = self._scored_rows(0, at_least=10_000)
        constant = self._targets[rows].var(axis=0).sum()
        return bool(self._error(rows) < constant * np.exp(-_CHANCE_DEVIANCE / len(rows)))

    def _error_with(self, distance: Distance, rows: np.ndarray) -> float:
        self._distance = distance
        return self._error(rows)

    def _scored_rows(self, pairs: int, at_least: int = 500) -> np.ndarray:
        """Pick, in a fixed random order, the rows to score against all others within a budget."""
        n_rows = len(self._targets)
        return np.random.default_rng(0).permutation(n_rows)[: max(pairs // n_rows, at_least)]

    def _read(self, X: Any, predictions: Any) -> Cases:
        self._require_fit()
        return self._place(*self._coding.read(X, predictions))

    def _require_fit(self) -> None:
        if not hasattr(self, "classes_"):
            raise ValueError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _check_parameters(self) -> None:
        for name, value in self.get_params().items():
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if choices := _PARAMETER_CHOICES.get(name):
                valid, allowed = value in choices, f"one of {choices}"
            elif name == "quorum":
                valid = value is None or (is_number and 0 < value <= 1)
                allowed = "a share in (0, 1], or None"
            else:
                valid, allowed = value is None or (is_number and value > 0), "positive or None"
            if not valid:
                raise ValueError(f"{name} must be {allowed}; got {value!r}.")


def first_best(probabilities: np.ndarray) -> np.ndarray:
    """Return the position of the likeliest class; the first, if they differ only by rounding."""
    return (probabilities >= probabilities.max(axis=-1, keepdims=True) - 1e-12).argmax(axis=-1)


def _held_out_together(inputs: np.ndarray, groups: Any) -> np.ndarray:
    """Number the sets of rows that may not vote on each other during tuning."""
    if groups is None:
        # A copy predicts its twin perfectly, which would drag the bandwidths toward zero.
        return repeated_rows(inputs)
    folds = np.unique(read_vector("groups", groups, len(inputs)), return_inverse=True)[1]
    if not folds.any():
        raise ValueError("groups has only one group, so no row can be held out.")
    return folds
