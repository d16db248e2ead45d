"""Weighted, clustered rows: their effective sample size, and their deviations within folds."""

import numpy as np
from scipy.special import chdtri


def effective_sample_size(values: np.ndarray, weights: np.ndarray, clusters: np.ndarray) -> float:
    """Return how many independent rows would give the mean of `values` as precisely.

    That is Kish's sum(w)^2 / sum(w^2) over the design effect of clustering, which is the ratio of
    the cluster-robust variance of the mean to its variance for independent rows, and at least 1.
    """
    terms = weights * (values - np.average(values, weights=weights))
    by_cluster = np.bincount(clusters, terms)
    design_effect = (by_cluster @ by_cluster) / (terms @ terms or 1.0)
    return _kish(weights) / max(float(design_effect), 1.0)


def least_sample_size(values: np.ndarray, weights: np.ndarray, clusters: np.ndarray) -> float:
    """Return a lower 80% confidence limit of `effective_sample_size`.

    Few clusters estimate the design effect roughly, and may look alike by chance. At worst a
    cluster counts as one row. A stricter limit would mostly refuse intervals that do cover.
    """
    totals = np.bincount(clusters, weights)
    degrees = max(int(np.count_nonzero(totals)) - 1, 1)
    size = effective_sample_size(values, weights, clusters) * chdtri(degrees, 0.8) / (degrees + 1)
    # A cluster that holds much of the weight sets the mean, and so always looks typical.
    correlation = _intraclass_correlation(values, weights, clusters)
    size = min(size, 1 / ((1 - correlation) / _kish(weights) + correlation / _kish(totals)))
    return max(float(size), _kish(totals))


def _intraclass_correlation(values: np.ndarray, weights: np.ndarray, clusters: np.ndarray) -> float:
    """Estimate it by the analysis of unweighted means, in which each cluster counts once."""
    values, clusters = values[weights > 0], clusters[weights > 0]
    _, clusters, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    if not 1 < sizes.size < values.size:
        return 0.0
    means = np.bincount(clusters, values) / sizes
    within = np.sum((values - means[clusters]) ** 2) / (values.size - sizes.size)
    between = max(means.var(ddof=1) - within * np.mean(1 / sizes), 0.0)
    return float(between / (between + within or 1.0))


def centre_within(values: np.ndarray, weights: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Subtract from each row the weighted mean of its fold."""
    centred = np.empty_like(values)
    for fold in np.unique(folds):
        rows = folds == fold
        centred[rows] = values[rows] - np.average(values[rows], 0, weights[rows])
    return centred


def _kish(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))
