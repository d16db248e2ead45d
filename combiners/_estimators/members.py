"""Fit the base estimators on folds, and read their predictions in one form."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)
from sklearn.utils.parallel import Parallel, delayed

from concordant._table import table_shape, take_rows

STACK_METHODS = ("auto", "predict_proba", "decision_function", "predict")

#: Rows to train on, and rows to predict.
type Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Member:
    """A named base estimator. `classes` is None for regression."""

    name: str
    estimator: Any
    method: str
    classes: np.ndarray | None

    def fitted(self, X: Any, y: np.ndarray) -> "Member":
        estimator = self.estimator
        if (
            self.classes is not None
            and (y == y[0]).all()
            and not isinstance(estimator, FrozenEstimator)
        ):
            # The fold has lost every row of a rare class, so there is nothing to tell apart.
            return Member(self.name, DummyClassifier().fit(X, y), "predict", self.classes)
        with self._named("fit"):
            estimator = clone(estimator)
            estimator.fit(X, y)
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
    members: Sequence[Member], X: Any, y: np.ndarray, splits: Sequence[Split], n_jobs: int | None
) -> tuple[list[Member], list[np.ndarray]]:
    """Return the members fitted on all rows, and for each split their stacked predictions."""
    results = Parallel(n_jobs=n_jobs)(
        delayed(_fit_one)(member, X, y, split) for split in [None, *splits] for member in members
    )
    count = len(members)
    starts = range(count, len(results), count)
    return results[:count], [np.stack(results[at : at + count], axis=1) for at in starts]


def partition(
    cv: Any, X: Any, y: np.ndarray, groups: np.ndarray | None, stratify: bool, seed: int
) -> list[Split]:
    """Return folds that hold out each row exactly once, and train on no row that they hold out."""
    if isinstance(cv, int | np.integer) and cv >= 2:
        counts = np.unique(y, return_counts=True)[1]
        available = len(y) if groups is None else len(np.unique(groups))
        if available < cv:
            unit = "sample(s)" if groups is None else "group(s)"
            raise ValueError(f"cv={cv} needs at least {cv} rows or groups; got {available} {unit}.")
        if stratify and groups is None and counts.min() < cv:
            # StratifiedKFold warns of, or refuses, classes that cannot reach every fold.
            shuffled = np.random.default_rng(seed).permutation(len(y))
            dealt = shuffled[np.argsort(y[shuffled], kind="stable")]
            tests = [np.sort(dealt[fold::cv]) for fold in range(cv)]
            return [(np.setdiff1d(dealt, test), test) for test in tests]
        splitters = (
            (KFold, StratifiedKFold) if groups is None else (GroupKFold, StratifiedGroupKFold)
        )
        cv = splitters[bool(stratify and counts.min() >= cv)](cv, shuffle=True, random_state=seed)
    elif isinstance(cv, int | np.integer) or cv is None:
        raise ValueError(
            f"cv must be at least 2 folds, a splitter or a list of splits; got {cv!r}."
        )
    rows = np.arange(len(y))
    splits = [(rows[train], rows[test]) for train, test in check_cv(cv).split(X, y, groups)]
    splits = [(train, test) for train, test in splits if len(test)]
    if not splits or not np.array_equal(np.sort(np.concatenate([s[1] for s in splits])), rows):
        raise ValueError("cv must hold out each row exactly once, as KFold and GroupKFold do.")
    if any(np.intersect1d(train, test).size for train, test in splits):
        raise ValueError("cv has a split that trains on rows which it also holds out.")
    return splits


def in_row_order(splits: Sequence[Split], parts: Sequence[np.ndarray]) -> np.ndarray:
    """Join what was computed for each split's held-out rows."""
    return np.concatenate(parts)[np.argsort(np.concatenate([test for _, test in splits]))]


def _fit_one(member: Member, X: Any, y: np.ndarray, split: Split | None) -> Member | np.ndarray:
    if split is None:
        # A copy, since an estimator may write to what it is given.
        return member.fitted(take_rows(X, np.arange(len(y))), y.copy())
    train, test = split
    return member.fitted(take_rows(X, train), y[train]).predict(take_rows(X, test))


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
