"""The smoothed discordance's derivatives, against the sum over pairs."""

import numpy as np
import pytest
from scipy.stats import norm
from seeds import generator
from truth import pair_weights

from concordant.models._risk.outcome import Response
from concordant.models._risk.smoothing import smoothed_derivatives


@pytest.mark.parametrize("stream", range(6))
def test_the_derivatives_are_those_of_the_smoothed_count(stream):
    rng, n = generator(stream), 90
    known = {
        "censored": rng.random(n) < 0.3,
        "weight": rng.random(n),
        "stratum": rng.integers(2, size=n),
    }
    response = Response.of(
        rng.integers((2, 30)[stream % 2], size=n), **(known if stream > 1 else {})
    )
    rows = response.take(response.order)
    score = rng.normal(size=n) + rows.value / rows.value.max()
    bandwidth = 0.15 * rng.choice([1, 2**0.5, 4], n) if stream else np.full(n, 0.2)
    pairs = pair_weights(rows.value, rows.censored, rows.weight, rows.stratum)
    gap, spread = score - score[:, None], np.hypot(bandwidth, bandwidth[:, None])
    first = pairs / rows.outcome.risk_per_pair * norm.pdf(gap, scale=spread)
    second = -gap / spread**2 * first

    found = smoothed_derivatives(rows.outcome, score, bandwidth)
    for own, expected in (
        (found.gradient, first.sum(axis=0) - first.sum(axis=1)),
        (found.curvature, second.sum(axis=0) + second.sum(axis=1)),
        (found.density, first.sum(axis=0) + first.sum(axis=1)),
    ):
        np.testing.assert_allclose(own, expected, atol=0.002 * np.abs(expected).max())
