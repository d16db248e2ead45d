"""The smoothed discordance's derivatives, against the sum over pairs."""

import numpy as np
import pytest
from scipy.stats import norm
from seeds import generator
from truth import pair_weights

from concordant.models._risk.count import discordance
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


@pytest.mark.parametrize("stream", range(3))
def test_pairs_within_clusters_count_extra_in_the_risk_and_its_gradient(stream):
    rng, n = generator(stream), 120
    cluster, weight, stratum = np.arange(n) % 3, rng.uniform(0.5, 1, n), rng.integers(2, size=n)
    known = {"cluster": cluster, "weight": weight, "stratum": stratum}
    response = Response.of(rng.normal(size=n) + 2 * cluster, **known)
    rows, score = response.take(response.order).balanced(), rng.normal(size=n)
    assert rows.extra[0] > 0
    factor = (1 + rows.extra[0] * (rows.cluster == rows.cluster[:, None])) * (
        np.outer(rows.weight, rows.weight) * (rows.stratum == rows.stratum[:, None])
    )
    pairs = 2 * factor * (rows.value[:, None] > rows.value) / (factor.sum() - factor.trace())
    gap, outcome = score - score[:, None], rows.outcome
    assert discordance(outcome, score) * outcome.risk_per_pair == pytest.approx(
        pairs[gap > 0].sum()
    )
    slopes = pairs * norm.pdf(gap, scale=0.3 * 2**0.5) / outcome.risk_per_pair
    expected = slopes.sum(axis=0) - slopes.sum(axis=1)
    found = smoothed_derivatives(outcome, score, 0.3).gradient
    np.testing.assert_allclose(found, expected, atol=0.002 * np.abs(expected).max())


def test_small_clusters_and_those_of_one_outcome_get_no_extra_weight():
    rng, patient = generator(), np.arange(400) // 20
    visits = Response.of(
        rng.normal(size=400) + rng.normal(size=400).repeat(2)[:400], cluster=np.arange(400) // 2
    )
    mislabelled = Response.of((patient % 2) ^ (np.arange(400) == 0), cluster=patient)
    assert not visits.balanced().extra.any() and not mislabelled.balanced().extra.any()
