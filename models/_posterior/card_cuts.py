"""Where to cut an effect into steps: least squares, at values that are short to write."""

from collections.abc import Iterator

import numpy as np

# A cut must remove this share of the effect's variance, times its price. A price is at least one.
_TOLL = 0.0015
_MOST_CANDIDATES = 512
# A value within this share of a cut may be that very number, in single precision.
_SINGLE = float(np.finfo(np.float32).eps)
_SECOND = 1_000_000
_DAY = 86_400 * _SECOND
_MONTH, _EPOCH = 365.2425 / 12, 1970 * 12  # in days, and in months
_MONTHS = (1200, 120, 60, 12, 6, 3, 1)
_CLOCK = [_SECOND * x for x in (86_400, 43_200, 21_600, 3600, 900, 300, 60, 15, 5)]

# A unit, and for each gap a multiple of it that lies next to the gap's middle.
type Rungs = Iterator[tuple[float, np.ndarray]]


def _multiples(x: np.ndarray, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the multiples on either side of each value, the nearer first."""
    with np.errstate(over="ignore"):
        near = np.round(x / unit)
        return near * unit, (near + np.where(near * unit > x, -1, 1)) * unit


def _decimals(middle: np.ndarray, least: int) -> Rungs:
    """Go down through the units ..., 50, 10, 5, 1, 0.5, ... as far as 10 to the power `least`."""
    first = int(np.log10(max(np.abs(middle).max(), 1e-290))) + 1
    for power in range(min(first, 307), least - 1, -1):
        for unit in (5 * 10.0**power, 10.0**power):
            yield from ((unit, x) for x in _multiples(middle, unit))


def _rungs(middle: np.ndarray, kind: str) -> Rungs:
    """Go from the largest unit to the smallest. Dates and durations are in days."""
    if kind == "date":
        for step in _MONTHS:
            # Months are counted from the year 0, so that centuries begin at 1900 and 2000.
            for months in _multiples(middle / _MONTH + _EPOCH, step):
                days = (months - _EPOCH).astype(np.int64).astype("M8[M]").astype("M8[D]")
                yield _MONTH * step, days.astype(float)
    else:
        yield from _decimals(middle, 0 if kind == "duration" else -300)
    if kind != "number":
        # A spreadsheet holds a date to about a millisecond.
        for ticks in _CLOCK + [10**power for power in range(6, 2 if kind == "date" else -1, -1)]:
            yield from ((ticks / _DAY, x / _DAY) for x in _multiples(middle * _DAY, float(ticks)))


def round_cuts(values: np.ndarray, share: np.ndarray, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the roundest cut between each two of these rising values, and its price.

    The price is one, less the log of the share of the rows that lie within one unit of the cut.
    So it grows as the cut's length in digits does, whatever the column's scale and skew. It is
    infinite where no cut fits.
    """
    below, above = values[:-1], values[1:]
    middle, price = below / 2 + above / 2, np.full(below.size, np.inf)
    floor = np.minimum(below + _SINGLE * np.abs(below), middle) if kind == "number" else below
    cuts, total = middle.copy(), np.r_[0, np.cumsum(share / share.sum())]
    for unit, nearest in _rungs(middle, kind) if below.size else ():
        slack = 1e-15 * np.abs(above)
        new = np.flatnonzero(np.isinf(price) & (floor < nearest) & (nearest <= above + slack))
        found = nearest[new] + 0.0
        if kind == "number":
            found = np.array([float(f"{x:.15g}") for x in found])
        fits = (below[new] < found) & (found <= above[new])
        new, found = new[fits], found[fits]
        first = np.minimum(np.searchsorted(values, found - unit), new)
        last = np.maximum(np.searchsorted(values, found + unit), new + 2)
        cuts[new], price[new] = found, 1 - np.log(np.maximum(total[last] - total[first], 1e-12))
        if not (np.isinf(price) & (unit > 1e-15 * np.abs(middle))).any():
            break
    return cuts, price


def segment(weight: np.ndarray, effect: np.ndarray, price: np.ndarray, most: int) -> np.ndarray:
    """Split the rows of `effect` into at most `most` runs, and return the gaps that are cut.

    Each run takes the weighted mean of each column. The split has the least sum of squared error
    and tolls, found by dynamic programming (Fisher, 1958, JASA 53).
    """
    mass = weight.sum(axis=0)
    effect = effect - (weight * effect).sum(axis=0) / mass
    if (variance := float((weight * effect**2).sum())) <= 1e-20:
        return np.zeros(0, np.intp)
    gaps = _candidates(weight.sum(axis=1), price)
    edges = np.r_[0, gaps + 1, len(weight)]
    # Entry (i, k) is the cost of a run from edge i to edge k, but for a constant.
    cost = np.zeros((edges.size, edges.size))
    for w, f in zip(weight.T, effect.T, strict=True):
        rows, sums = (np.r_[0, np.cumsum(x)][edges] for x in (w, w * f))
        cost -= (sums - sums[:, None]) ** 2 / np.maximum(rows - rows[:, None], 1e-14)
    cost += _TOLL * variance * np.r_[0, price[gaps], 0]
    cost[np.tril_indices(edges.size)] = np.inf
    cost[0, 0] = 0
    best, steps = cost[0], []
    for _ in range(most - 1):
        total = best[:, None] + cost
        if ((better := total.min(axis=0)) >= best).all():
            break
        best = better
        steps.append(total.argmin(axis=0))
    chosen = [edges.size - 1]
    for step in reversed(steps):
        chosen.append(step[chosen[-1]])
    return gaps[[k - 1 for k in chosen[:0:-1] if k]]


def _candidates(weight: np.ndarray, price: np.ndarray) -> np.ndarray:
    """Return the gaps that can be cut; of very many, the cheapest in each stretch of the rows."""
    gaps = np.flatnonzero(np.isfinite(price))
    if gaps.size <= _MOST_CANDIDATES:
        return gaps
    gaps = gaps[np.argsort(price[gaps], kind="stable")]
    stretch = np.floor(_MOST_CANDIDATES * np.cumsum(weight) / weight.sum())[gaps]
    return gaps[np.unique(stretch, return_index=True)[1]]
