"""Read vectors with one value per row: weights, strata, and the checks common to all outcomes."""

import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from concordant._columns import label_codes, label_texts
from concordant._containers import as_array, named_columns
from concordant._text import folded, quote


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Read the rows' weights.

    Returns
    -------
    ndarray of shape (n_rows,), or None if `sample_weight` is None
        A new array of finite floats, as given: none negative, and at least one above zero.
    """
    if sample_weight is None:
        return None
    name, values = "sample_weight", as_array(sample_weight)
    if values.ndim != 1:
        raise ValueError(
            f"{name} must be 1D, with a weight for each row of X; got shape {values.shape}."
        )
    check_rows(values, n_rows, name)
    weights = as_numbers(values, name).copy()
    refuse_negative(weights, name)
    if not weights.any():
        raise ValueError(f"{name} is zero in every row. At least one weight must be above zero.")
    return weights


def read_strata(strata: Any, n_rows: int) -> np.ndarray | None:
    """Read the labels of the rows' strata, which may be of any type.

    Labels agree when a table's levels would. With several columns, or tuples, each combination
    is a stratum.

    Returns
    -------
    ndarray of int, shape (n_rows,), or None if `strata` is None
        Codes 0, 1, ..., with none unused. They do not depend on the order of the rows.
    """
    if strata is None:
        return None
    codes = np.column_stack([label_codes(part, "strata") for part in _columns(strata, n_rows)])
    _refuse_missing((codes < 0).any(axis=1), "strata")
    return np.unique(codes, axis=0, return_inverse=True)[1].ravel()


def name_strata(strata: Any, n_rows: int) -> np.ndarray:
    """Return each row's stratum as text, which is the same in any table that has that stratum."""
    parts = [label_texts(part, "strata") for part in _columns(strata, n_rows)]
    if len(parts) > 1 and (names := [str(name) for name, _ in named_columns(strata)]):
        parts = [f"{names[j]}\t" + parts[j] for j in np.argsort(names)]
    return np.add.reduce([part + "\n" for part in parts])


def warn_if_renamed(names: np.ndarray, known: Collection[str], *, stacklevel: int = 2) -> None:
    """Warn if `name_strata` gave names that are not `known`, but seem to mean known strata."""

    def labels(name: str) -> list[str]:
        return [part.rpartition("\t")[2] for part in name.split("\n")[:-1]]

    given = pd.unique(names)
    unseen = [labels(name) for name in given if name not in known]
    spellings = {frozenset(map(folded, labels(name))): labels(name) for name in known}
    # Among several columns, a small stratum may well have a known one's labels in another order.
    for own in (x for x in unseen if len(x) == 1 or len(unseen) == len(given)):
        words = set(map(folded, own))
        if alike := [x for key, x in spellings.items() if key <= words or words <= key]:
            warnings.warn(
                f"The stratum {quote(own)} gets the average baseline, since the fit knew it only "
                f"as {quote(alike[0])}. Give strata the columns, names and spelling of the fit.",
                UserWarning,
                stacklevel=stacklevel + 1,
            )
            return


def _columns(strata: Any, n_rows: int) -> np.ndarray:
    labels = as_array(strata)
    if labels.ndim not in (1, 2) or not labels.size:
        raise ValueError(
            "strata must hold a label for each row of X, such as the column X['site']; "
            f"got shape {labels.shape}."
        )
    _check_length(labels, n_rows, "strata")
    return labels.reshape(n_rows, -1).T


def check_rows(values: np.ndarray, n_rows: int, name: str) -> None:
    """Refuse a vector that has not exactly one value for each row of X."""
    _check_length(values, n_rows, name)
    missing = pd.isna(values)
    if values.dtype.kind in "OUT":
        missing |= [isinstance(value, str) and not value.strip() for value in values]
    _refuse_missing(missing, name)


def as_numbers(values: np.ndarray, name: str) -> np.ndarray:
    """Convert a vector to finite floats. The result may be a view, so never write to it."""
    if values.dtype.kind in "Mm":
        raise ValueError(f"{name} must hold numbers, but holds dates or durations. Convert it.")
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} holds complex numbers.")
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from None
    _refuse_missing(np.isnan(numbers), name)
    refuse_infinite(numbers, name)
    return numbers


def refuse_infinite(values: np.ndarray, name: str) -> None:
    if np.isinf(values).any():
        raise ValueError(
            f"{name} contains infinite values, first at position {np.isinf(values).argmax()}."
        )


def refuse_negative(values: np.ndarray, name: str) -> None:
    if (negative := values < 0).any():
        raise ValueError(
            f"Negative values in data: {name} is negative in {negative.sum()} of {len(values)} "
            f"rows, first at position {negative.argmax()}. Correct or drop those rows."
        )


def _check_length(values: np.ndarray, n_rows: int, name: str) -> None:
    if len(values) != n_rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: X has {n_rows} rows, but {name} "
            f"has {len(values)} values."
        )


def _refuse_missing(missing: np.ndarray, name: str) -> None:
    if missing.any():
        raise ValueError(
            f"{name} is missing (NaN or empty) in {missing.sum()} of {len(missing)} rows, first at "
            f"position {missing.argmax()}. Drop those rows from X and y."
        )
