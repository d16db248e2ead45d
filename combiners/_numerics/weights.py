"""The effective sample size of weighted, clustered rows."""

import numpy as np


def effective_sample_size(values: np.ndarray, weights: np.ndarray, clusters: np.ndarray) -> float:
    """Return how many independent rows would give the mean of `values` as precisely.

    That is Kish's sum(w)^2 / sum(w^2) over the design effect of clustering, which is the ratio of
    the cluster-robust variance of the mean to its variance for independent rows, and at least 1.
    """
    terms = weights * (values - np.average(values, weights=weights))
    by_cluster = np.bincount(clusters, terms)
    design_effect = (by_cluster @ by_cluster) / (terms @ terms or 1.0)
    return float(weights.sum() ** 2 / (weights @ weights) / max(design_effect, 1.0))
