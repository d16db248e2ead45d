"""What a user can ask of any rule."""

import inspect
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from concordant._clusters import read_groups
from concordant._fitting import atomic_fit
from concordant._limits import require_memory

from .._numerics.arrays import TASKS, Coding, read_row_weights
from .._numerics.kernels import KERNELS
from .engine import Cases, Engine, first_best
from .intervals import Intervals, Rows, interval_levels, read_levels

# Copies of the inputs and predictions that a fit holds at its peak.
_COPIES = 8
# This many rows pin a coverage of 90% to within 0.7%, and keep an interval cheap.
_CALIBRATION_ROWS = 2000
_PARAMETER_CHOICES = {"kernel": KERNELS, "task": TASKS, "standardize": (True, False)}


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
        0, except in `StackedCobra`: the stack's answer, raised if the total would otherwise be
        negative for an outcome that never is.
    effective_neighbours : float
        The squared sum of the weights over the sum of their squares.
    """

    rows: np.ndarray
    weights: np.ndarray
    contributions: np.ndarray
    baseline: float | np.ndarray
    effective_neighbours: float


class Combiner(Engine):
    """Base of the consensus rules, which turn base predictions into one.

    Attributes
    ----------
    classes_ : ndarray or None
        The sorted labels; None for regression.
    """

    task: str

    @atomic_fit
    def fit(
        self, X: Any, predictions: Any, y: Any, *, groups: Any = None, sample_weight: Any = None
    ) -> Self:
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
            Rows of one group are held out together, as the copies of a row always are.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts, as a voter and in every error. Only the ratios matter.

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
        self._coding, targets = Coding.learn(X, predictions, y, self.task)
        self.classes_ = self._coding.classes
        inputs, opinions = self._coding.read(X, predictions)
        weights = read_row_weights(sample_weight, len(targets))
        self._positions = kept = np.flatnonzero(weights)
        groups = None if groups is None else read_groups(groups, len(targets))[kept]
        inputs = inputs[kept]
        self._store(inputs, opinions[kept], targets[kept], weights[kept], groups)
        if self.classes_ is None:
            self._calibrate(inputs)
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

    def predict_interval(self, X: Any, predictions: Any, coverage: float = 0.9) -> np.ndarray:
        """Return an interval for each row's outcome: wide where rows like it were hard to predict.

        Parameters
        ----------
        X, predictions : array-like
            With the columns that they had at fit.
        coverage : float, default=0.9
            The share of new outcomes that the intervals should hold, missing equally on each side.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper ends.
        """
        return self.predict_quantiles(X, predictions, interval_levels(coverage))

    def predict_quantiles(
        self, X: Any, predictions: Any, quantiles: Any = (0.05, 0.5, 0.95)
    ) -> np.ndarray:
        """Return quantiles of each row's outcome. They never cross.

        Parameters
        ----------
        X, predictions : array-like
            With the columns that they had at fit.
        quantiles : float or sequence of float, default=(0.05, 0.5, 0.95)
            Levels between 0 and 1. A tail of 1 / k needs k - 1 training rows, and k up to 2,000.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
        """
        self._require_fit()
        if self.classes_ is not None:
            raise ValueError("This fit is a classification, so use predict_proba.")
        levels = read_levels(quantiles)
        inputs, opinions = self._coding.read(X, predictions)
        consensus = self._combine(self._place(inputs, opinions))
        return self._intervals.quantiles(Rows(inputs, opinions[..., 0], consensus[:, 0]), levels)

    def explain(self, X: Any, predictions: Any) -> Votes:
        """Return the stored rows that vote on one query, and their weights.

        Parameters
        ----------
        X, predictions : array-like
            One row of each, as a table or a vector.

        Returns
        -------
        Votes
        """
        query = self._read(_as_rows(X), _as_rows(predictions))
        if len(query.points) != 1:
            raise ValueError(f"explain takes one row; got {len(query.points)}.")
        weights, contributions, baseline = self._votes(query)
        rows = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        weights, contributions = weights[rows], contributions[rows]
        if self.classes_ is None:
            baseline, contributions = baseline[0], contributions[:, 0]
        effective = weights.sum() ** 2 / (weights @ weights) if len(rows) else 0.0
        return Votes(self._positions[rows], weights, contributions, baseline, float(effective))

    def held_out_errors(self) -> tuple[float, np.ndarray]:
        """Return the consensus's held-out error, and each base estimator's on the same rows.

        The error is the mean squared error, or for classes the Brier score summed over them. Each
        row is predicted by a rule that other rows tuned.

        Returns
        -------
        consensus : float
        estimators : ndarray of shape (n_estimators,)
        """
        self._require_fit()
        rows = self._scored_rows(10**8)
        errors = [
            self._mean_square(one, rows) for one in self._stored.opinions[rows].swapaxes(0, 1)
        ]
        return self._mean_square(self._unseen(rows), rows), np.array(errors)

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
            moves.append(np.sqrt(self._weights[rows] @ ((moved - usual) ** 2).sum(axis=1)))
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

    def _calibrate(self, inputs: np.ndarray) -> None:
        rows = self._scored_rows(0, _CALIBRATION_ROWS)
        self._intervals = Intervals(
            Rows(inputs[rows], self._stored.opinions[rows, :, 0], self._unseen(rows)[:, 0]),
            self._targets[rows, 0],
            self._weights[rows],
            self._units[rows],
            self._halves[rows],
            self._floor,
        )

    def _measure(self) -> str:
        return "mean squared error" if self.classes_ is None else "Brier score"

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


def _as_rows(given: Any) -> Any:
    """Make a table of a vector. A Series keeps its labels, to be checked against the columns."""
    if np.ndim(given) != 1:
        return given
    return given.to_frame().T if hasattr(given, "iloc") else np.asarray(given)[None]
