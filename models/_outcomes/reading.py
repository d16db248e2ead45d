"""From a user's y, weights, strata and groups to a `Response`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from concordant._clusters import find_copies
from concordant._containers import as_array
from concordant._target import is_survival
from concordant._vectors import name_strata, read_strata, read_weights

from .._risk.outcome import Response
from .amounts import Amounts
from .classes import Classes
from .family import OutcomeFamily
from .survival import Survival

# The rows of a sparse matrix are told apart by this many random projections.
_PROJECTIONS = 8


def infer_family(y: Any, n_rows: int, pos_label: Any = None) -> OutcomeFamily:
    """Tell from `y` alone what kind of outcome it is."""
    if not is_survival(y) and (y is None or pd.Series(as_array(y).ravel()).nunique() <= 2):
        declared = getattr(getattr(y, "dtype", None), "ordered", False)
        if pos_label is not None or not (declared or _has_fractions(y)):
            return Classes.learn(y, n_rows, pos_label)
    if pos_label is not None:
        raise ValueError(f"pos_label={pos_label!r} needs a y of two classes. Leave it out.")
    return Survival() if is_survival(y) else Amounts.learn(y, n_rows)


def _has_fractions(y: Any) -> bool:
    values = as_array(y)
    return values.dtype.kind == "f" and bool((values != np.round(values)).any())


def read_response(
    family: OutcomeFamily, y: Any, n_rows: int, sample_weight: Any = None, strata: Any = None
) -> tuple[Response, np.ndarray]:
    """Return the response of the rows that have some weight, and the positions of those rows."""
    response = family.read(y, n_rows)
    if (weight := read_weights(sample_weight, n_rows)) is not None:
        response = replace(response, weight=weight)
    if (stratum := read_strata(strata, n_rows)) is not None:
        response = replace(response, stratum=stratum, stratum_name=name_strata(strata, n_rows))
    rows = np.flatnonzero(response.weight)
    response = family.refine(response.take(rows))
    if not response.outcome.n_pairs > 0:
        where = " within a stratum" * (strata is not None)
        among = " of some weight" * (rows.size < n_rows)
        raise ValueError(
            f"y has no comparable pair: among the rows{among}, none is known to outrank another"
            f"{where}, as if there were only one class."
        )
    return response, rows


def comparable_rows(X: Any) -> np.ndarray:
    """Turn whatever a pipeline takes into a table of numbers whose rows are equal if its are."""
    if issparse(X):
        return X @ np.random.default_rng(0).normal(size=(X.shape[1], _PROJECTIONS))
    cells = as_array(X)
    cells = cells.reshape(len(cells), -1)
    if cells.dtype.kind in "biuf":
        return cells.astype(float, copy=False)
    codes = np.column_stack([pd.factorize(column)[0] for column in cells.T])
    return np.where(codes < 0, np.nan, codes)


def with_clusters(response: Response, values: np.ndarray, groups: np.ndarray | None) -> Response:
    """Mark the copies of each row. The clusters are the groups or, without any, the copies."""
    copies = find_copies(values, np.column_stack([response.value, response.censored]), groups)
    if groups is not None and not np.ptp(groups):
        raise ValueError(
            "groups has the same label in every row, so no two rows would be independent. If they "
            "are, as patients of one hospital are, leave groups out."
        )
    cluster = copies if groups is None else np.unique(groups, return_inverse=True)[1]
    return replace(response, cluster=cluster, original=copies)
