"""Fit the base estimators on folds, and read their predictions in one form."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator

from concordant._table import table_shape, take_rows

from .defaults import TableModel
from .folds import Split
from .jobs import run_jobs
from .metadata import fit_with

STACK_METHODS = ("auto", "predict_proba", "decision_function", "predict")


class Sample(NamedTuple):
    """Rows for a base estimator to fit on."""

    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None
    #: Only the copies of a row share a code.
    copies: np.ndarray

    def take(self, rows: np.ndarray) -> "Sample":
        """Return a copy, which an estimator may write to, of those `rows` that have weight."""
        if self.weights is not None:
            rows = rows[self.weights[rows] > 0]
        weights, groups = (None if part is None else part[rows] for part in self[2:4])
        return Sample(take_rows(self.X, rows), self.y[rows], weights, groups, self.copies[rows])


@dataclass(frozen=True)
class Member:
    """A named base estimator. `classes` is None for regression."""

    name: str
    estimator: Any
    method: str
    classes: np.ndarray | None

    @property
    def frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    def fitted(self, sample: Sample) -> "Member":
        X, y = sample[:2]
        if self.frozen:
            return self
        if self.classes is not None and len(np.unique(y)) == 1:
            # The fold has lost every row of a rare class, so there is nothing to tell apart.
            return Member(self.name, DummyClassifier().fit(X, y), "predict", self.classes)
        with self._named("fit"):
            estimator = clone(self.estimator)
            if type(estimator) is TableModel:
                estimator._fit(*sample)
            else:
                fit_with(estimator, X, y, sample.weights, sample.groups)
        return Member(self.name, estimator, self.method, self.classes)

    def predict(self, X: Any) -> np.ndarray:
        """Return a number for each row, or a probability for each row and class."""
        n_rows = table_shape(X)[0]
        with self._named("predict"):
            method = self.method
            if method == "auto":
                method = next(m for m in STACK_METHODS[1:] if hasattr(self.estimator, m))
            output = np.asarray(getattr(self.estimator, method)(X))
            if self.classes is None:
                return _finite(output).reshape(n_rows)
            if method == "predict":
                return _match(output.reshape(n_rows), self.classes)
            output = _finite(output).reshape(n_rows, -1)
            if method == "decision_function":
                scores = output if output.shape[1] > 1 else np.hstack([0 * output, output])
                output = softmax(scores, axis=1)
            elif ((output < -1e-6) | (output > 1 + 1e-6)).any():
                raise ValueError("it returned probabilities outside [0, 1]")
            # A fold may lack a class, and a frozen estimator may order them differently.
            return output @ _match(np.asarray(self.estimator.classes_), self.classes)

    @contextmanager
    def _named(self, action: str) -> Iterator[None]:
        try:
            yield
        except MemoryError as error:
            raise MemoryError(f"Base estimator {self.name!r}: {error}") from error
        except Exception as error:
            raise ValueError(
                f"Base estimator {self.name!r} failed to {action}: {type(error).__name__}: {error}"
            ) from error


def fit_members(
    members: Sequence[Member], sample: Sample, splits: Sequence[Split], n_jobs: int | None
) -> tuple[list[Member], list[np.ndarray]]:
    """Return the members fitted on all rows, and for each split their stacked predictions."""
    results = run_jobs(
        n_jobs, ((_fit_one, one, sample, split) for split in [None, *splits] for one in members)
    )
    count = len(members)
    starts = range(count, len(results), count)
    return results[:count], [np.stack(results[at : at + count], axis=1) for at in starts]


def _fit_one(member: Member, sample: Sample, split: Split | None) -> Member | np.ndarray:
    if split is None:
        return member.fitted(sample.take(np.arange(len(sample.y))))
    train, test = split
    return member.fitted(sample.take(train)).predict(take_rows(sample.X, test))


def _finite(output: np.ndarray) -> np.ndarray:
    output = output.astype(np.float64)
    if not np.isfinite(output).all():
        raise ValueError("it returned NaN or infinite values")
    return output


def _match(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    matches = np.stack([labels == label for label in classes], axis=1)
    if not (known := matches.any(axis=1)).all():
        raise ValueError(f"it has the label {labels[~known].tolist()[0]!r}, which is not in y")
    return matches.astype(np.float64)
