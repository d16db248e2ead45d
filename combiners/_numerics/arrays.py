"""Check the arrays that a combiner is given, and put predictions and outcomes in one form.

Whatever the task, base predictions get the shape (n_rows, n_estimators, n_outputs), and outcomes
become targets of shape (n_rows, n_outputs). Regression has one output. Classification
has one per class: a probability, or 0 and 1 for a label.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from concordant._containers import as_array
from concordant._target import read_labels, read_outcome, read_vector

TASKS = ("auto", "regression", "classification")


@dataclass(frozen=True)
class Columns:
    """The columns of an array or frame at fit, which later ones must match."""

    argument: str
    shape: tuple[int, ...]
    labels: tuple[str, ...] | None

    @classmethod
    def of(cls, argument: str, given: Any, array: np.ndarray) -> Self:
        labels = tuple(map(str, given.columns)) if hasattr(given, "columns") else None
        if labels is not None and len(set(labels)) < len(labels):
            repeated = next(label for label in labels if labels.count(label) > 1)
            raise ValueError(f"{argument} has the repeated column name {repeated!r}.")
        return cls(argument, array.shape[1:], labels)

    def name(self, position: int) -> str:
        return repr(self.labels[position]) if self.labels else str(position)

    def require(self, other: Self) -> None:
        if other.shape != self.shape:
            raise ValueError(
                f"Each row of {self.argument} had shape {self.shape} at fit, but now has shape "
                f"{other.shape}."
            )
        if self.labels and other.labels and self.labels != other.labels:
            was, now = next(
                pair for pair in zip(self.labels, other.labels, strict=True) if pair[0] != pair[1]
            )
            raise ValueError(
                f"{self.argument} must have the columns that it had at fit, in the same order: "
                f"{now!r} stands where {was!r} was."
            )

    def refuse(self, faulty: np.ndarray, fault: str) -> None:
        """Raise if any cell is marked in `faulty`, naming the first such column."""
        if faulty.any():
            row, position = np.argwhere(faulty)[0][:2]
            raise ValueError(
                f"Column {self.name(position)} of {self.argument} has {fault}, first in row {row}."
            )

    def numbers(self, array: np.ndarray) -> np.ndarray:
        """Convert to floats, with NaN for missing cells."""
        if array.dtype.kind in "biuf":
            return array.astype(np.float64, copy=False)
        values = np.full(array.shape, np.nan)
        for position in range(array.shape[1]):
            cells = array[:, position]
            present = ~pd.isna(cells)
            try:
                values[:, position][present] = cells[present].astype(object)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"Column {self.name(position)} of {self.argument} must hold numbers: {error}. "
                    "ConsensusRegressor and ConsensusClassifier take tables with categories and "
                    "dates."
                ) from None
        return values


@dataclass(frozen=True)
class Encoding:
    """How one fit reads inputs and predictions. `classes` is None for regression."""

    inputs: Columns
    predictions: Columns
    classes: np.ndarray | None
    from_labels: bool

    @classmethod
    def learn(cls, X: Any, predictions: Any, y: Any, task: str) -> tuple[Self, np.ndarray]:
        """Return the encoding of a training set, and its targets."""
        table, given = _matrix("X", X), _matrix("predictions", predictions, ndim=(2, 3))
        outcomes = read_vector(y, len(table))
        columns = Columns.of("X", X, table), Columns.of("predictions", predictions, given)

        kind = (np.array(outcomes.tolist()) if outcomes.dtype == object else outcomes).dtype.kind
        if task == "auto" and kind in "iuf" and given.ndim == 2:
            labelled = {kind, given.dtype.kind} <= set("iub")
            task = "auto" if labelled and np.isin(given, outcomes).all() else "regression"
        if task == "regression":
            if kind not in "biuf" or given.ndim == 3:
                raise ValueError("Regression needs numbers in y, and 2D predictions.")
            return cls(*columns, None, False), read_outcome(outcomes, len(table))[:, None]

        classes, codes = read_labels(outcomes, len(table))
        # For the classes 0 and 1, a label is also the probability of the second class.
        from_labels = given.ndim == 2 and classes.tolist() != [0, 1]
        if from_labels and len(classes) == 2 and given.dtype.kind == "f":
            from_labels = not ((given >= 0) & (given <= 1)).all()
        return cls(*columns, classes, from_labels), np.eye(len(classes))[codes]

    def read(self, X: Any, predictions: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the inputs and the base predictions as floats. Either may be a view."""
        table, given = _matrix("X", X), _matrix("predictions", predictions, ndim=(2, 3))
        if len(table) != len(given):
            raise ValueError(f"X has {len(table)} rows, but predictions has {len(given)}.")
        self.inputs.require(Columns.of("X", X, table))
        self.predictions.require(Columns.of("predictions", predictions, given))
        inputs = self.inputs.numbers(table)
        self.inputs.refuse(np.isinf(inputs), "an infinite value")
        return inputs, self._encode_predictions(given)

    def _encode_predictions(self, given: np.ndarray) -> np.ndarray:
        columns = self.predictions
        if self.classes is not None and self.from_labels:
            columns.refuse(pd.isna(given), "a missing label")
            matches = np.stack([given == label for label in self.classes], axis=-1)
            columns.refuse(~matches.any(axis=-1), "a label that is not in y")
            return matches.astype(np.float64)
        values = columns.numbers(given)
        columns.refuse(~np.isfinite(values), "NaN or an infinite value")
        if self.classes is None:
            return values[..., None]
        columns.refuse((values < -1e-6) | (values > 1 + 1e-6), "a probability outside [0, 1]")
        if values.ndim == 2:
            values = np.stack([1 - values, values], axis=-1)
        if values.shape[-1] != len(self.classes):
            raise ValueError(
                f"y has {len(self.classes)} classes, but predictions has probabilities for "
                f"{values.shape[-1]}. Its shape must be (n_rows, n_estimators, n_classes)."
            )
        return np.clip(values, 0, 1)


def _matrix(argument: str, given: Any, ndim: tuple[int, ...] = (2,)) -> np.ndarray:
    if hasattr(given, "toarray"):
        raise TypeError(f"{argument} is sparse, but must be dense. Use {argument}.toarray().")
    array = as_array(given)
    if array.dtype.kind in "cmM":
        raise ValueError(f"{argument} must hold real numbers, but has dtype {array.dtype}.")
    if array.ndim not in ndim or not array.size:
        raise ValueError(
            f"{argument} must have a row for each case and at least one row and one column, but "
            f"has shape {array.shape}."
        )
    return array
