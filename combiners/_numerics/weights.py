"""How much weighted and dependent rows are worth, counted in independent rows."""

import numpy as np


def as_row_counts(weights: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Scale weights to add up to Kish's effective number of rows, copies of a row counting as one.

    Neither the units of the weights nor entering a table twice can then make a fit surer.
    """
    weights = weights / weights.max()
    merged = np.bincount(copies, weights)
    return weights * (merged.sum() / (merged @ merged))


def effective_rows(values: np.ndarray, weights: np.ndarray, units: np.ndarray) -> float:
    """Return how many independent rows would give the mean of `values` as precisely."""
    terms = weights * (values - np.average(values, weights=weights))
    by_unit = np.bincount(units, terms)
    design_effect = (by_unit @ by_unit) / (terms @ terms or 1.0)
    return float(weights.sum() ** 2 / (weights @ weights) / max(design_effect, 1.0))
