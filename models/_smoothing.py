"""Derivatives of the count of discordant pairs, when each row's score is blurred by a Gaussian."""

from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, rfft, rfftfreq

# Standardised scores are binned on a circular grid, and kept away from where its ends meet.
_GRID, _SPAN, _REACH = 1024, 16.0, 6.0
_CELL = _SPAN / _GRID
_FREQUENCY = 2 * np.pi * rfftfreq(_GRID, _CELL)
# Bounds on half the slope of the log odds in the score.
_STEEPNESS = (0.05, 10.0)


class Forces(NamedTuple):
    """The count's derivatives in each row's score."""

    pressure: np.ndarray  # the first
    bend: np.ndarray  # the second

    @property
    def expected_bend(self) -> np.ndarray:
        """The bend without the labels' noise, as a logistic model has it. It is positive."""
        weight = np.abs(self.pressure)
        return weight * np.clip(self.bend.sum() / (weight.sum() + 1e-300), *_STEEPNESS)


def forces(score: np.ndarray, blur: np.ndarray | float, n_positive: int) -> Forces:
    """`score` has a standard deviation near 1, and `blur` is each row's own about its score."""
    cell = ((np.clip(score - score.mean(), -_REACH, _REACH) + _SPAN / 2) / _CELL).astype(np.intp)
    # Rows whose blurs are within half an octave share one filter.
    least = max(float(np.min(blur)), _CELL)
    kind = np.rint(2 * np.log2(np.clip(blur, least, max(least, 1.0)) / least)).astype(np.intp)
    widths = least * 2 ** (np.arange(kind.max() + 1) / 2)
    filters = np.exp(-((widths[:, None] * _FREQUENCY) ** 2) / 2)

    negative = np.arange(score.size) >= n_positive
    place = (negative * widths.size + kind) * _GRID + cell
    counts = np.bincount(place, minlength=2 * widths.size * _GRID).reshape(2, -1, _GRID)
    density = (rfft(counts) * filters).sum(axis=1) / _CELL
    # Raising a positive row mends pairs, at the rate of the negatives' density there.
    felt = np.array([-density[1], density[0]])[:, None] * filters
    return Forces(irfft(felt).ravel()[place], irfft(1j * _FREQUENCY * felt).ravel()[place])
