"""Read outcomes: class labels, numbers, grades and survival times."""

import unicodedata
from collections import Counter
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from concordant._columns import read_quantities
from concordant._containers import as_array, column_values, declaration
from concordant._text import quote
from concordant._vectors import as_numbers, check_rows, refuse_infinite, refuse_negative

_USE_ORDINAL = " To rank by a grade or an amount, use OrdinalRanker."
_CODE_EVENTS = "Pass True or 1 where the event happened, and False or 0 where the time is censored"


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
        Which rows have the label `pos_label`; by default that is the last of `classes`.
    positive_index : int
        The position of that label in `classes`.
    """
    _refuse_survival(y)
    classes, codes = _read_classes(read_vector(y, n_rows), _USE_ORDINAL)
    given = classes.tolist()
    if len(given) > 2:
        raise ValueError(
            f"Only binary classification is supported. y has {len(given)} classes: "
            f"{quote(given)}. Merge them into two, or set one against the rest.{_USE_ORDINAL}"
        )
    recoded = recodable and isinstance(y, np.ndarray) and y.dtype.kind == "i" and given == [0, 1]
    if sign_in_doubt(classes, pos_label) and not recoded:
        raise ValueError(f"pos_label={pos_label!r} is not one of the labels in y: {quote(given)}.")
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
    if (frame := _as_frame(y)) is not None:
        y = frame.iloc[:, 0] if isinstance(frame, pd.DataFrame) else frame[:, 0]
    declared, grades = declaration(y), None
    if declared and declared.order is not None:
        grades = np.array(pd.Series(declared.order).infer_objects())
        values = pd.Index(grades).get_indexer(cells).astype(np.float64)
    elif text := _text_in(cells):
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


def read_survival(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Read right-censored times, with at least one event.

    `y` is a DataFrame or structured array with the columns ``time`` and ``event``, or a structured
    array of two fields, whatever their names and order, of which the event alone is boolean.

    Returns
    -------
    time : ndarray of float, shape (n_rows,)
        Finite and not negative; days, if given as durations. Never write to it.
    event : ndarray of bool, shape (n_rows,)
        True where the event happened at that time, False where follow-up ended without it.
    """
    _refuse_none(y)
    if (columns := _survival_columns(y)) is None:
        raise ValueError(
            "y must be a DataFrame with the columns 'time' and 'event', or a structured array of "
            "a boolean event and a time. Use pandas.DataFrame({'time': ..., 'event': ...})."
        )
    check_rows(columns[0], n_rows, "y's time")
    return read_times(columns[0], "y's time"), _read_events(columns[1], n_rows)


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


def read_times(cells: np.ndarray, name: str) -> np.ndarray:
    """Read lengths of time, which are finite and not negative; durations become days."""
    kind = pd.api.types.infer_dtype(cells)
    if kind.startswith(("date", "period")):
        raise ValueError(f"{name} holds dates. Subtract the date at which follow-up began.")
    if kind == "boolean":
        raise ValueError(f"{name} holds booleans. Have the time and the event changed places?")
    if kind.startswith("timedelta"):
        cells = read_quantities(cells, "time", "durations")
    time = as_numbers(cells, name)
    refuse_negative(time, name)
    return time


def _read_events(cells: np.ndarray, n_rows: int) -> np.ndarray:
    name = "y's event"
    check_rows(cells, n_rows, name)
    if text := _text_in(cells):
        raise ValueError(f"{name} holds text, {quote(text)}, which is ambiguous. {_CODE_EVENTS}.")
    codes = as_numbers(cells, name)
    if not np.isin(codes, (0, 1)).all():
        seen = [int(code) if code.is_integer() else code for code in np.unique(codes).tolist()]
        raise ValueError(
            f"{name} is coded {quote(seen)}, which is ambiguous. {_CODE_EVENTS}: for example, "
            f"status == {seen[-1]}."
        )
    if not codes.any():
        raise ValueError(f"y has no events: every time is censored. {_CODE_EVENTS}.")
    return codes == 1


def _survival_columns(y: Any) -> list[np.ndarray] | None:
    """Return the cells of the time and the event, or None if `y` is not laid out as those two."""
    if isinstance(y, np.ndarray) and y.dtype.names and y.ndim == 1:
        fields = y.dtype.names
        flags = [field for field in fields if y.dtype[field].kind == "b"]
        if {"time", "event"} <= set(fields):
            return [as_array(y["time"]), as_array(y["event"])]
        if len(fields) == 2 and len(flags) == 1:
            return [as_array(y[field]) for field in sorted(fields, key=flags.count)]
    elif (frame := _as_frame(y)) is not None:
        labels = list(frame.columns)
        if labels.count("time") == labels.count("event") == 1:
            positions = np.array([labels.index("time"), labels.index("event")])
            return list(column_values(frame, positions))
    return None


def is_survival(y: Any) -> bool:
    """Tell whether `y` is laid out as times with their events."""
    has_fields = isinstance(y, np.ndarray) and len(y.dtype.names or ()) > 1
    return has_fields or _survival_columns(y) is not None


def _refuse_survival(y: Any) -> None:
    if is_survival(y):
        raise ValueError("y looks like survival times with their events. Use SurvivalRanker.")


def _as_frame(y: Any) -> pd.DataFrame | nw.DataFrame[Any] | None:
    if isinstance(y, pd.DataFrame):
        return y
    return nw.from_native(y, eager_only=True) if nw.dependencies.is_into_dataframe(y) else None


def _text_in(cells: np.ndarray) -> list[str | bytes]:
    if cells.dtype.kind not in "OSUT":
        return []
    return list(dict.fromkeys(cell for cell in cells.tolist() if isinstance(cell, str | bytes)))


def read_vector(y: Any, n_rows: int) -> np.ndarray:
    """Read `y` as a vector of any type, with one value for each row and none missing."""
    _refuse_none(y)
    values = column_or_1d(as_array(y), warn=True)
    check_rows(values, n_rows, "y")
    return values


def _refuse_none(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
