"""Outcomes simulated from the calibrated model."""

import numpy as np

from .._outcomes.calibration import Strata
from .._outcomes.family import OutcomeFamily

_ROWS_AT_ONCE = 500


def outcome_draws(
    family: OutcomeFamily, score: np.ndarray, strata: Strata, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return values as a `Response` holds them, a row a draw and a column a score."""
    values, drawn = family.fitted.pooled.values, np.empty((count, score.size))
    for first in range(0, score.size, _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        own = None if strata is None else strata[rows]
        for i, below in enumerate(family.below(score[rows], values[1:], own), first):
            drawn[:, i] = values[np.searchsorted(below, rng.random(count))]
    return drawn
