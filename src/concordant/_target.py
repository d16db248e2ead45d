"""Read class labels and numeric outcomes."""

import unicodedata
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from concordant._columns import quote
from concordant._containers import as_array


def read_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Read the labels of two or more classes.

    Returns
    -------
    classes : ndarray of shape (n_classes,)
        The labels as given, sorted.
    codes : ndarray of int, shape (n_rows,)
        Each row's position in `classes`.
    """
    labels = _read_vector(y, n_rows)
    if labels.dtype == object:
        is_text = {isinstance(label, str) for label in labels}
        if len(is_text) > 1:
            raise ValueError(
                f"Unknown label type: y mixes text and other values ({quote(pd.unique(labels))}). "
                "Convert the labels to one type."
            )
        if is_text == {False}:
            labels = np.array(labels.tolist())
    if labels.dtype.kind == "f":
        _refuse_infinite(labels)
        if (labels != np.round(labels)).any():
            raise ValueError(
                "Unknown label type: continuous. y must hold class labels, but has values such as "
                f"{labels[labels != np.round(labels)][0]}."
            )
    classes, codes = np.unique(labels, return_inverse=True)
    given = classes.tolist()
    if len(given) == 1:
        raise ValueError(f"y has only one class, {given[0]!r}; at least two are needed.")
    spellings = [unicodedata.normalize("NFC", str(label).strip()) for label in given]
    counts = Counter(spellings)
    if alike := [label for label, text in zip(given, spellings, strict=True) if counts[text] > 1]:
        raise ValueError(
            "y has labels that differ only in spaces or in how an accent is encoded: "
            f"{quote(alike)}. Strip them, and use Series.str.normalize('NFC')."
        )
    return classes, codes


def read_binary(y: Any, n_rows: int, pos_label: Any = None) -> tuple[np.ndarray, np.ndarray, int]:
    """Read the labels of exactly two classes.

    Returns
    -------
    classes : ndarray of shape (2,)
        The labels as given, sorted.
    positive : ndarray of bool, shape (n_rows,)
        Which rows have the label `pos_label`; by default that is the last of `classes`.
    positive_index : int
        The position of that label in `classes`.
    """
    classes, codes = read_labels(y, n_rows)
    given = classes.tolist()
    if len(given) > 2:
        raise ValueError(
            f"Only binary classification is supported. y has {len(given)} classes: "
            f"{quote(given)}. Merge them into two, or set one against the rest."
        )
    if pos_label is not None and pos_label not in given:
        raise ValueError(f"pos_label={pos_label!r} is not one of the labels in y: {quote(given)}.")
    index = 1 if pos_label is None else given.index(pos_label)
    return classes, codes == index, index


def read_outcome(y: Any, n_rows: int) -> np.ndarray:
    """Read a numeric outcome as finite floats. It may be a view of `y`, so never write to it."""
    values = _read_vector(y, n_rows)
    if values.dtype.kind in "Mm":
        raise ValueError("y must hold numbers, but holds dates or durations. Convert it.")
    try:
        outcome = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers: {error}.") from None
    _refuse_missing(np.isnan(outcome))
    _refuse_infinite(outcome)
    return outcome


def _read_vector(y: Any, n_rows: int) -> np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    values = column_or_1d(as_array(y), warn=True)
    if len(values) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {n_rows} rows, but y has "
            f"{len(values)} values."
        )
    missing = pd.isna(values)
    if values.dtype.kind in "OUT":
        missing |= [isinstance(value, str) and not value.strip() for value in values]
    _refuse_missing(missing)
    return values


def _refuse_missing(missing: np.ndarray) -> None:
    if missing.any():
        raise ValueError(
            f"y is missing (NaN or empty) in {missing.sum()} of {len(missing)} rows, first at "
            f"position {missing.argmax()}. Drop those rows from X and y."
        )


def _refuse_infinite(values: np.ndarray) -> None:
    if np.isinf(values).any():
        raise ValueError(
            f"y contains infinite values, first at position {np.isinf(values).argmax()}."
        )
