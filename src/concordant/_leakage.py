"""Refuse a table that still holds its outcome, under any name or coding."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import gammaln

from concordant._containers import named_columns
from concordant._text import folded, quote

# A column is a copy only if an unrelated table would hold so close a match less often than this.
# A strong covariate matches far more often than an unrelated one, hence the wide margin.
_CHANCE = 1e-9
# An outcome with fewer values than this is copied by giving it other labels; one with more, by
# changing its unit.
_FEWEST_AMOUNTS = 10
# The error of a change of unit, in standard deviations. No two measurements agree so well.
_PRECISION = 1e-3
_FEWEST_STEPS = 4
_CELLS_AT_ONCE = 2**20


def refuse_leakage(
    values: np.ndarray,
    names: Sequence[str],
    y: Any,
    parts: Sequence[np.ndarray],
    clusters: np.ndarray,
    *,
    nominal: bool = False,
) -> None:
    """Refuse the columns that are copies of the outcome.

    A covariate that only separates the classes, or only orders the rows as the outcome does, is
    no copy.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        The table, from `read_table`.
    names : sequence of str
        Its columns' names.
    y : object
        The user's outcome, as given. A match that also has its name is never put down to chance.
    parts : sequence of ndarray of shape (n_rows,)
        The outcome as numbers; for survival, the time and the event.
    clusters : ndarray of int, shape (n_rows,)
        Rows of different clusters are independent.
    nominal : bool
        Whether the numbers are codes of classes, however many.
    """
    given = [name for name, _ in named_columns(y)] or [getattr(y, "name", None)]
    own_names = {folded(name) for name in given if isinstance(name, str)}
    chances: dict[int, float] = {}
    for part in parts:
        chances |= _matches(values, np.asarray(part, dtype=np.float64), clusters, nominal)
    limit = np.log(_CHANCE / values.shape[1])
    copies = [
        names[j] for j in sorted(chances) if chances[j] < limit or folded(names[j]) in own_names
    ]
    if copies:
        raise ValueError(
            f"X holds the outcome: column {quote(copies, most=10)} is a copy of y, or of a part of "
            "it, apart from labels or units. Drop it from X: a model would only read the answer "
            "from it. If it is a covariate that agrees with y because subjects have several rows, "
            "pass groups."
        )


def _matches(
    values: np.ndarray, outcome: np.ndarray, clusters: np.ndarray, nominal: bool
) -> Mapping[int, float]:
    """Return the columns that match the outcome, each with the log of the chance of that."""
    n_values = np.unique(outcome).size
    if n_values < 2:
        return {}
    labels = nominal or n_values < _FEWEST_AMOUNTS
    found = {}
    for j in _candidates(values, outcome, labels).tolist():
        column = values[:, j]
        if np.nanmin(column) == np.nanmax(column):  # A tick box: the blank is its other label.
            column = np.isnan(column).astype(np.float64)
        seen = ~np.isnan(column)
        x, y = column[seen], outcome[seen]
        if _is_relabelled(x, y) if labels else _is_rescaled(x, y):
            units = _independent_rows(y, clusters[seen])
            n_matches = gammaln(n_values + 1) if labels else np.log(2)
            found[j] = n_matches + _log_probability(x[units], y[units])
    return found


def _candidates(values: np.ndarray, outcome: np.ndarray, labels: bool) -> np.ndarray:
    """Find the columns that vary, and are constant within each label or monotone in the amount."""
    order = np.argsort(outcome)
    starts = np.unique(outcome[order], return_index=True)[1]
    step, passed = 1 + _CELLS_AT_ONCE // len(order), []
    for first in range(0, values.shape[1], step):
        block = values[order, first : first + step]
        low, high = np.fmin.reduceat(block, starts), np.fmax.reduceat(block, starts)
        varies = np.fmin.reduce(low) < np.fmax.reduce(high)
        if labels:
            blank = np.isnan(low)
            varies |= blank.any(axis=0) & ~blank.all(axis=0)
            passed.append(varies & ~(low < high).any(axis=0))
        else:
            falls = (low[1:] < np.fmax.accumulate(high)[:-1]).any(axis=0)
            rises = (high[1:] > np.fmin.accumulate(low)[:-1]).any(axis=0)
            passed.append(varies & ~(falls & rises))
    return np.flatnonzero(np.concatenate(passed))


def _is_relabelled(x: np.ndarray, y: np.ndarray) -> bool:
    return np.unique(x).size == np.unique(y).size == np.unique(x + 1j * y).size


def _is_rescaled(x: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether two columns in the same order are linear in each other, or in a logarithm."""
    if np.unique(y).size < _FEWEST_AMOUNTS:
        return False
    scales = [(x, y)]
    with np.errstate(divide="ignore", invalid="ignore"):
        for log in (np.log, np.log1p):
            scales += [(log(x), y), (x, log(y))]
    return any(_is_linear(*pair) for pair in scales if np.isfinite(pair).all())


def _is_linear(x: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether the columns lie on a line, exactly or but for the rounding of one."""
    if not (np.ptp(x) and np.ptp(y)):
        return False
    coarse, fine = sorted(map(_standardised, (x, y)), key=lambda z: np.unique(z).size)
    slope, steps = np.mean(coarse * fine), np.diff(np.unique(coarse))
    residuals = fine - slope * coarse
    if residuals.std() < _PRECISION:
        return True
    # Rounding makes ties, and leaves residuals that fill one step evenly. A few doses with a large
    # effect come near that, but their residuals are bell-shaped.
    step = abs(slope * steps.min())
    has_ties = _FEWEST_STEPS <= steps.size < np.unique(fine).size - 1
    return bool(has_ties and step / 4 < residuals.std() and np.ptp(residuals) < 1.5 * step)


def _standardised(x: np.ndarray) -> np.ndarray:
    x = (x - x.min()) / np.ptp(x)
    return (x - x.mean()) / x.std()


def _independent_rows(y: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Mark the rows that count as evidence: a cluster with a single outcome counts once."""
    _, first, own = np.unique(clusters, return_index=True, return_inverse=True)
    counted = np.bincount(own, y != y[first][own])[own] > 0
    counted[first] = True
    return counted


def _log_probability(x: np.ndarray, y: np.ndarray) -> float:
    """Return the log probability of the contingency table, given its margins."""
    rows, columns, cells = (
        gammaln(np.unique(z, return_counts=True)[1] + 1).sum() for z in (x, y, x + 1j * y)
    )
    return float(rows + columns - cells - gammaln(x.size + 1))
