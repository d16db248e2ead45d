"""The smoothed count's derivatives, against the sum over pairs."""

import numpy as np
import pytest
from scipy.stats import norm

from concordant.models._smoothing import forces


@pytest.mark.parametrize("seed", range(4))
def test_forces_are_the_derivatives_of_the_blurred_count(seed):
    rng, n_positive = np.random.default_rng(seed), 30 + 20 * seed
    score = rng.normal(size=150) + (np.arange(150) < n_positive)
    blur = 0.15 * rng.choice([1, 2**0.5, 4], 150) if seed else np.full(150, 0.2)
    gap = score[n_positive:] - score[:n_positive, None]
    spread = np.hypot(blur[n_positive:], blur[:n_positive, None])
    first = norm.pdf(gap, scale=spread)
    second = -gap / spread**2 * first

    found = forces(score, blur if seed else 0.2, n_positive)
    pressure = np.r_[-first.sum(axis=1), first.sum(axis=0)]
    bend = np.r_[second.sum(axis=1), second.sum(axis=0)]
    # Binning moves a score by up to a twentieth of the least blur.
    np.testing.assert_allclose(found.pressure, pressure, atol=0.02 * np.abs(pressure).max())
    np.testing.assert_allclose(found.bend, bend, atol=0.08 * np.abs(bend).max())
