"""Outcomes simulated from the calibrated model."""

import numpy as np

from .._outcomes.amounts import Amounts
from .._outcomes.calibration import Strata
from .._outcomes.family import OutcomeFamily

_ROWS_AT_ONCE = 500


def outcome_draws(
    family: OutcomeFamily, score: np.ndarray, strata: Strata, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return values as a `Response` holds them, a row a draw and a column a score."""
    calibration = family.fitted
    values, drawn = calibration.pooled.values, np.empty((count, score.size))
    for first in range(0, score.size, _ROWS_AT_ONCE):
        rows, average = slice(first, first + _ROWS_AT_ONCE), None
        if isinstance(family, Amounts) and family.mixture:
            average = family.mixture.below(score[rows, None], values[1:])
        own = None if strata is None else strata[rows]
        for i, below in enumerate(calibration.below(score[rows], values[1:], own, average), first):
            drawn[:, i] = values[np.searchsorted(below, rng.random(count))]
    return drawn
