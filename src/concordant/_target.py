"""Read outcomes: class labels, numbers, grades and survival times."""

import unicodedata
from collections import Counter
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from concordant._containers import Declared, as_array, declaration, named_columns, text_in
from concordant._disguises import means_unknown
from concordant._survival import is_survival, read_survival, read_times
from concordant._text import folded, quote
from concordant._vectors import as_numbers, check_rows, refuse_infinite

__all__ = [
    "is_survival",
    "read_binary",
    "read_labels",
    "read_ordered",
    "read_outcome",
    "read_survival",
    "read_times",
    "read_vector",
    "sign_in_doubt",
]

_USE_ORDINAL = " To rank by a grade or an amount, use OrdinalRanker."
# Comparing spellings takes quadratic time, and y may be an identifier.
_LABELS_COMPARED = 20


def read_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Read the labels of two or more classes.

    Returns
    -------
    classes : ndarray of shape (n_classes,)
        The labels as given, sorted.
    codes : ndarray of int, shape (n_rows,)
        Each row's position in `classes`.
    """
    return _read_classes(read_vector(y, n_rows))


def read_binary(
    y: Any, n_rows: int, pos_label: Any = None, *, recodable: bool = True
) -> tuple[np.ndarray, np.ndarray, int]:
    """Read the labels of exactly two classes.

    scikit-learn's wrappers recode y as a NumPy array of the integers 0 and 1. For just such a y,
    a `pos_label` that is not among the labels is no error: class 1 ranks high, and
    `sign_in_doubt` tells that this happened. Where no wrapper can be the caller, as in a plain
    function, pass ``recodable=False`` to keep the error.

    Returns
    -------
    classes : ndarray of shape (2,)
        The labels as given, sorted.
    positive : ndarray of bool, shape (n_rows,)
        Which rows have the label `pos_label`. By default that is the higher in the order that the
        dtype of `y` declares or, without one, the last of `classes`.
    positive_index : int
        The position of that label in `classes`.
    """
    _refuse_survival(y)
    classes, codes = _read_classes(read_vector(y, n_rows), _USE_ORDINAL)
    given = classes.tolist()
    if len(given) > 2:
        raise ValueError(
            f"Only binary classification is supported. y has {len(given)} classes: "
            f"{quote(given)}.{_misspellings(given)} Drop any rows whose outcome is unknown. Merge "
            f"real classes into two, or set one against the rest.{_USE_ORDINAL}"
        )
    recoded = recodable and isinstance(y, np.ndarray) and y.dtype.kind == "i" and given == [0, 1]
    if sign_in_doubt(classes, pos_label) and not recoded:
        raise ValueError(f"pos_label={pos_label!r} is not one of the labels in y: {quote(given)}.")
    if pos_label is None and (declared := _declaration(y)) and declared.order is not None:
        index = int(pd.Index(declared.order.tolist()).get_indexer(classes).argmax())
    else:
        index = given.index(pos_label) if pos_label in given else 1
    return classes, codes == index, index


def sign_in_doubt(classes: np.ndarray, pos_label: Any) -> bool:
    """Tell whether `read_binary`, which gave `classes`, could not find `pos_label` among them.

    The class that ranks high may then be the other one than the user meant. That changes the sign
    of scores and effects, but not `predict`, `predict_proba` or `decision_function`.
    """
    return pos_label is not None and pos_label not in classes.tolist()


def read_outcome(y: Any, n_rows: int) -> np.ndarray:
    """Read a numeric outcome as finite floats. It may be a view of `y`, so never write to it."""
    return as_numbers(read_vector(y, n_rows), "y")


def read_ordered(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Read grades or amounts, which must not all be equal.

    Returns
    -------
    values : ndarray of float, shape (n_rows,)
        Positions in `grades` or, without those, the numbers themselves. Booleans are 0 and 1.
        It may be a view of `y`, so never write to it.
    grades : ndarray or None
        If the dtype of `y` declares an order, its levels in that order, unused ones included.
    """
    _refuse_survival(y)
    cells = read_vector(y, n_rows)
    declared, grades = _declaration(y), None
    if declared and declared.order is not None:
        grades = np.array(pd.Series(declared.order).infer_objects())
        values = pd.Index(grades).get_indexer(cells).astype(np.float64)
        _refuse_unknown(grades[np.unique(values).astype(np.intp)].tolist())
    elif text := text_in(cells):
        raise ValueError(
            f"y holds text with no order, such as {quote(text)}. Declare the grades from lowest to "
            "highest, with pandas.Categorical(y, categories=[...], ordered=True) or a polars Enum, "
            "or convert y to numbers."
        )
    else:
        values = as_numbers(cells, "y")
    if (values == values[0]).all():
        raise ValueError(
            f"y is constant: it is {cells[:1].tolist()[0]!r} in every row (n_samples={n_rows}), "
            "so there is nothing to rank."
        )
    return values, grades


def _read_classes(labels: np.ndarray, if_continuous: str = "") -> tuple[np.ndarray, np.ndarray]:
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
        refuse_infinite(labels, "y")
        if (labels != np.round(labels)).any():
            raise ValueError(
                "Unknown label type: continuous. y must hold class labels, but has values such as "
                f"{labels[labels != np.round(labels)][0]}.{if_continuous}"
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


def _refuse_survival(y: Any) -> None:
    if is_survival(y):
        raise ValueError("y looks like survival times with their events. Use SurvivalRanker.")


def read_vector(y: Any, n_rows: int) -> np.ndarray:
    """Read `y` as a vector of any type, with one value for each row and none missing."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if len(names := [name for name, _ in named_columns(y)]) > 1:
        raise ValueError(
            f"y should be a 1d array, but has the columns {quote(names, most=10)}. Pass one of "
            "them. Survival times need SurvivalRanker, and the columns 'time' and 'event'."
        )
    values = column_or_1d(as_array(y), warn=True)
    if len(values) == n_rows and (declared := _declaration(y)):
        _refuse_undeclared(values, declared)
    check_rows(values, n_rows, "y")
    return values


def _declaration(y: Any) -> Declared | None:
    """Return what the dtype of a vector, or of a frame's only column, says of its categories."""
    columns = named_columns(y)
    return declaration(columns[0][1] if columns else y)


def _refuse_undeclared(values: np.ndarray, declared: Declared) -> None:
    """Refuse the gaps in a categorical y, which is all that is left of a misspelt value."""
    if not (missing := pd.isna(values)).any():
        return
    seen = set(values[~missing].tolist())
    unused = [] if declared.order is None else [x for x in declared.order if x not in seen]
    raise ValueError(
        f"y is missing in {missing.sum()} of {len(values)} rows, first at position "
        f"{missing.argmax()}. A value that is not among the declared categories becomes missing, "
        "so check the spelling of those rows' original values, and of the categories"
        + (f": no row has {quote(unused)}. " if unused else ". ")
        + "Leave out only the rows whose outcome is unknown."
    )


def _refuse_unknown(grades: list[Any]) -> None:
    """Refuse a lowest or highest grade that means "unknown". Between others it is deliberate."""
    if unknown := [x for x in (grades[0], grades[-1]) if means_unknown(str(x))]:
        raise ValueError(
            f"y has the grade {unknown[0]!r}, which seems to stand for a missing outcome and so "
            "has no rank. Drop those rows from X and y, or rename it if it is a real grade."
        )


def _misspellings(labels: list[Any]) -> str:
    """Suggest that two labels which are nearly the same are one."""
    texts = [label for label in labels[:_LABELS_COMPARED] if isinstance(label, str)]
    for i, label in enumerate(texts):
        earlier = {folded(text): text for text in texts[:i]}
        if close := get_close_matches(folded(label), earlier, n=1, cutoff=0.8):
            return f" If {earlier[close[0]]!r} and {label!r} are one label, correct the spelling."
    return ""
