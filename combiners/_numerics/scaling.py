"""Centres and scales of columns, so that a distance depends on neither units nor outliers."""

import numpy as np


def centre_and_scale(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's median and winsorised standard deviation, ignoring NaN.

    Values are clipped to [q05 - span, q95 + span], where span = q95 - q05; for normal data that is
    five standard deviations. A two-valued column's scale is half the difference between its values,
    so that a rare indicator does not outweigh the other columns. A constant or empty column gets
    an infinite scale: dividing by it removes the column.
    """
    ordered = np.sort(values, axis=0)  # NaN sorts last
    present = ~np.isnan(ordered)
    count = np.maximum(present.sum(axis=0), 1)
    tail = np.where(count >= 10, np.maximum(count // 20, 1), 0)
    ranks = np.stack([0 * count, tail, count // 2, count - 1 - tail, count - 1])
    least, low, median, high, most = np.nan_to_num(np.take_along_axis(ordered, ranks, axis=0))
    two_valued = ((ordered == least) | (ordered == most) | ~present).all(axis=0)

    span = np.where(high > low, high - low, most - least)
    span[span == 0] = 1.0
    # In units of the span, squares neither overflow nor vanish.
    clipped = (np.clip(ordered, low - span, high + span) - median) / span
    clipped -= np.nansum(clipped, axis=0) / count
    spread = span * np.sqrt(np.nansum(clipped**2, axis=0) / count)
    spread = np.where(two_valued, (most - least) / 2, spread)
    return median, np.where(most > least, spread, np.inf)


def rescale(values: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Centre and scale the columns. A missing value lands on the centre."""
    with np.errstate(over="ignore"):
        scaled = (values - centre) / scale
    scaled[np.isnan(scaled)] = 0.0
    return np.clip(scaled, -1e100, 1e100, out=scaled)  # their squares must stay finite


def log_tails(scaled: np.ndarray) -> np.ndarray:
    """Return z where |z| <= 5, and sign(z) (5 + log(1 + |z| - 5)) beyond."""
    inner = np.clip(scaled, -5.0, 5.0)
    excess = scaled - inner
    return inner + np.copysign(np.log1p(np.abs(excess)), excess)


def median_norm(points: np.ndarray) -> float:
    """Return the median of the rows' nonzero norms, which sets the scale of a bandwidth search."""
    norms = np.sqrt(np.einsum("ij,ij->i", points, points))
    return float(np.median(norms[norms > 0])) if norms.any() else 1.0


def to_single(values: np.ndarray) -> np.ndarray:
    """Round to single precision, so that rounding errors from rescaling cannot affect a search."""
    return values.astype(np.float32).astype(np.float64)


def most_correlated(
    columns: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, count: int | None
) -> np.ndarray:
    """Return the positions of the `count` columns most correlated with the targets, in order."""
    if count is None or count >= columns.shape[1]:
        return np.arange(columns.shape[1])
    centred = (targets - np.average(targets, axis=0, weights=weights)).T
    covariances = np.linalg.norm(
        (centred if weights is None else centred * weights) @ columns, axis=0
    )
    strength = to_single(covariances / (columns.std(axis=0) + 1e-12))
    return np.sort(np.argsort(-strength, kind="stable")[:count])
