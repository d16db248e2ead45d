"""Check the arrays that a combiner is given, and put predictions and outcomes in one form.

Whatever the task, predictions become *opinions* of shape (n_rows, n_estimators, n_outputs) and
outcomes become *targets* of shape (n_rows, n_outputs). Regression has one output. Classification
has one per class: a probability, or 0 and 1 for a label.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

TASKS = ("auto", "regression", "classification")


@dataclass(frozen=True)
class Columns:
    """The columns of an array or frame at fit, to which later ones are held."""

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
            present = ~_missing(cells)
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
class Coding:
    """How one fit reads inputs and predictions. `classes` is None for regression."""

    inputs: Columns
    predictions: Columns
    classes: np.ndarray | None
    from_labels: bool

    @classmethod
    def learn(cls, X: Any, predictions: Any, y: Any, task: str) -> tuple[Self, np.ndarray]:
        """Return the coding of a training set, and its targets."""
        table, given = _matrix("X", X), _matrix("predictions", predictions, ndim=(2, 3))
        outcomes = read_vector("y", y, len(table))
        if len(outcomes) < 2:
            raise ValueError("A combiner needs at least 2 rows, but X has 1 sample.")
        columns = Columns.of("X", X, table), Columns.of("predictions", predictions, given)

        numeric = outcomes.dtype.kind in "iuf"
        if task == "auto" and numeric and given.ndim == 2:
            labelled = {outcomes.dtype.kind, given.dtype.kind} <= set("iub")
            task = "auto" if labelled and np.isin(given, outcomes).all() else "regression"
        if task == "regression":
            if outcomes.dtype.kind not in "biuf" or given.ndim == 3:
                raise ValueError("Regression needs numbers in y, and 2D predictions.")
            return cls(*columns, None, False), outcomes.astype(np.float64)[:, None]

        if numeric and (outcomes != np.round(outcomes)).any():
            raise ValueError("Classification needs labels in y, but y has fractional values.")
        classes, codes = np.unique(outcomes, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}.")
        # For the classes 0 and 1, a label is also the probability of the second class.
        from_labels = given.ndim == 2 and classes.tolist() != [0, 1]
        if from_labels and len(classes) == 2 and given.dtype.kind == "f":
            from_labels = not ((given >= 0) & (given <= 1)).all()
        targets = codes[:, None] == np.arange(len(classes))
        return cls(*columns, classes, from_labels), targets.astype(np.float64)

    def read(self, X: Any, predictions: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the inputs as floats, and the opinions."""
        table, given = _matrix("X", X), _matrix("predictions", predictions, ndim=(2, 3))
        if len(table) != len(given):
            raise ValueError(f"X has {len(table)} rows, but predictions has {len(given)}.")
        self.inputs.require(Columns.of("X", X, table))
        self.predictions.require(Columns.of("predictions", predictions, given))
        inputs = self.inputs.numbers(table)
        self.inputs.refuse(np.isinf(inputs), "an infinite value")
        return inputs, self._opinions(given)

    def _opinions(self, given: np.ndarray) -> np.ndarray:
        columns = self.predictions
        if self.classes is not None and self.from_labels:
            columns.refuse(_missing(given), "a missing label")
            matches = np.stack([given == label for label in self.classes], axis=-1)
            columns.refuse(~matches.any(axis=-1), "a label that is not in y")
            return matches.astype(np.float64)
        values = columns.numbers(given)
        columns.refuse(~np.isfinite(values), "NaN or an infinite value")
        if self.classes is None:
            return values[..., None].copy()
        columns.refuse((values < -1e-6) | (values > 1 + 1e-6), "a probability outside [0, 1]")
        if values.ndim == 2:
            values = np.stack([1 - values, values], axis=-1)
        if values.shape[-1] != len(self.classes):
            raise ValueError(
                f"y has {len(self.classes)} classes, but predictions has probabilities for "
                f"{values.shape[-1]}. Its shape must be (n_rows, n_estimators, n_classes)."
            )
        return np.clip(values, 0, 1)


def read_vector(argument: str, given: Any, n_rows: int) -> np.ndarray:
    """Read one finite value of one type for each row."""
    values = np.asarray(given)
    if values.dtype.kind in "US" and not isinstance(given, np.ndarray):
        values = np.array(given, dtype=object)  # or a NaN among labels would become "nan"
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"X has {n_rows} rows, but {argument} has shape {values.shape}.")
    values = values.ravel()
    if (missing := _missing(values)).any():
        raise ValueError(f"{argument} has a missing value, first in row {missing.argmax()}.")
    if values.dtype == object:
        is_text = {isinstance(value, str) for value in values}
        if len(is_text) > 1:
            raise ValueError(f"{argument} mixes text and other values. Convert it to one type.")
        values = values if is_text == {True} else np.array(values.tolist())
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise ValueError(
            f"{argument} has an infinite value, first in row {np.isinf(values).argmax()}."
        )
    return values


def read_row_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Read the rows' weights; by default all are 1."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = read_vector("sample_weight", sample_weight, n_rows)
    if weights.dtype.kind not in "biuf" or (weights < 0).any():
        raise ValueError("sample_weight must hold numbers, none of them negative.")
    if np.count_nonzero(weights) < 2:
        raise ValueError("sample_weight must be above zero in at least 2 rows.")
    return weights.astype(np.float64)


def _matrix(argument: str, given: Any, ndim: tuple[int, ...] = (2,)) -> np.ndarray:
    if hasattr(given, "toarray"):
        raise TypeError(f"{argument} is sparse, but must be dense. Use {argument}.toarray().")
    array = np.asarray(given)
    if isinstance(given, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(given), np.array(None), array)
    if array.dtype.kind in "cmM":
        raise ValueError(f"{argument} must hold real numbers, but has dtype {array.dtype}.")
    if array.ndim not in ndim or not array.size:
        raise ValueError(
            f"{argument} must have a row for each case and at least one row and one column, but "
            f"has shape {array.shape}."
        )
    return array


def _missing(values: np.ndarray) -> np.ndarray:
    if values.dtype != object:
        return values != values
    # NaN and NaT differ from themselves; pandas.NA answers neither True nor False.
    flags = [cell is None or str(cell == cell) != "True" for cell in values.flat]
    return np.reshape(flags, values.shape)
