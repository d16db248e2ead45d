"""The blurred discordance's derivatives, against the sum over pairs."""

import numpy as np
import pytest
from scipy.stats import norm
from truth import pair_weights

from concordant.models._risk.count import concordance
from concordant.models._risk.outcome import Response
from concordant.models._risk.smoothing import chance_error, forces


@pytest.mark.parametrize("seed", range(6))
def test_forces_are_the_derivatives_of_the_blurred_count(seed):
    rng, n = np.random.default_rng(seed), 90
    known = {
        "censored": rng.random(n) < 0.3,
        "weight": rng.random(n),
        "stratum": rng.integers(2, size=n),
    }
    response = Response.of(rng.integers((2, 30)[seed % 2], size=n), **(known if seed > 1 else {}))
    rows = response.take(response.order)
    score = rng.normal(size=n) + rows.value / rows.value.max()
    blur = 0.15 * rng.choice([1, 2**0.5, 4], n) if seed else np.full(n, 0.2)
    pairs = pair_weights(rows.value, rows.censored, rows.weight, rows.stratum)
    gap, spread = score - score[:, None], np.hypot(blur, blur[:, None])
    first = pairs / rows.outcome.risk_per_pair * norm.pdf(gap, scale=spread)
    second = -gap / spread**2 * first

    found = forces(rows.outcome, score, blur)
    for own, expected in (
        (found.pressure, first.sum(axis=0) - first.sum(axis=1)),
        (found.bend, second.sum(axis=0) + second.sum(axis=1)),
        (found.contact, first.sum(axis=0) + first.sum(axis=1)),
    ):
        np.testing.assert_allclose(own, expected, atol=0.002 * np.abs(expected).max())


@pytest.mark.parametrize("visits", [1, 3])
def test_the_chance_error_is_the_spread_of_a_random_scores_concordance(visits):
    rng, unit = np.random.default_rng(0), np.arange(240) // visits
    response = Response.of(
        rng.normal(size=240)[unit], censored=(rng.random(240) < 0.4)[unit], unit=unit
    )
    scores = rng.normal(size=(600, 240))[:, unit]
    spread = np.std([concordance(response, score) for score in scores])
    assert np.mean([chance_error(response, s) for s in scores[:20]]) == pytest.approx(
        spread, rel=0.1
    )
