"""The markers' rank test, against SciPy's tests, the plain concordance and its own null."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from seeds import generator
from small_fits import quick
from tolerance import most_events
from truth import pair_risk, pair_weights

from concordant.models import discover
from concordant.models._risk.association import RankTest
from concordant.models._risk.outcome import Response


def rank_test(X, value, unordered=(), **known):
    response = Response.of(value, **known)
    return RankTest(response.take(response.order)).test(X[response.order], unordered)


def test_two_classes_get_scipys_mann_whitney_test_and_q_values():
    rng, y = generator(), np.arange(70) < 25
    X = rng.normal(size=(70, 40)) + np.outer(y, np.linspace(-1, 1, 40))
    X[:, :10], X[:, 10] = X[:, :10].round(), 3.0
    X[:, 20:][rng.random((70, 20)) < 0.2] = np.nan
    markers = discover(quick(draws=5, tune=0), X, y).markers
    assert markers["p_value"].is_monotonic_increasing
    markers = markers.loc[[f"x{j}" for j in range(40)]]
    u, p = stats.mannwhitneyu(X[y], X[~y], method="asymptotic", nan_policy="omit")
    p[10] = 1
    assert_allclose(markers["p_value"], p, rtol=1e-6)
    assert_allclose(markers["q_value"], stats.false_discovery_control(p), rtol=1e-6)
    pairs = np.isfinite(X[y]).sum(axis=0) * np.isfinite(X[~y]).sum(axis=0)
    assert_allclose(markers["concordance"], u / pairs)


def test_amounts_get_spearmans_test_and_levels_kruskal_and_walliss():
    rng = generator()
    X = np.c_[rng.normal(size=90).round(1), rng.integers(4, size=90)]
    y = (0.4 * X[:, 0] + (X[:, 1] == 2) + rng.normal(size=90)).round(1)
    z = stats.spearmanr(X[:, 0], y).statistic * np.sqrt(89)
    by_level = stats.kruskal(*(y[X[:, 1] == level] for level in range(4)))
    expected = 2 * stats.norm.sf(abs(z)), by_level.pvalue
    assert_allclose(rank_test(X, y, unordered=[1])[1], expected, rtol=1e-6)


def test_the_concordance_is_the_plain_one_on_the_rows_that_have_a_value():
    rng, n = generator(), 60
    X, value = rng.integers(6, size=(n, 5)).astype(float), rng.integers(8, size=n)
    X[:, 2:][rng.random((n, 3)) < 0.3] = np.nan
    censored, weight, stratum = rng.random(n) < 0.3, rng.uniform(0.2, 3, n), np.arange(n) % 2
    found, _ = rank_test(X, value, censored=censored, weight=weight, stratum=stratum)
    for x, own in zip(X.T, found, strict=True):
        seen = ~np.isnan(x)
        pairs = pair_weights(value[seen], censored[seen], weight[seen], stratum[seen])
        assert own == pytest.approx(1 - pair_risk(x[seen], pairs) / pairs.sum())


def null_design(name, rng, n=180, d=3000):
    """Columns that have no effect, in a design that would fool a plain rank test."""
    X, latent, known = rng.normal(size=(n, d)), rng.logistic(size=n), {}
    labels = {
        "visits": np.arange(n) // 3,
        "uneven groups": np.minimum(rng.geometric(0.04, n), 60),
        "five hospitals": np.arange(n) % 5,
        "batches": np.arange(n) % 4,
        "matched sets": np.arange(n) // 3,
        "groups across batches": np.arange(n) // 6,
    }.get(name)
    if labels is not None:
        X += 2 * rng.normal(size=(n, d))[labels]
        latent += 2 * rng.normal(size=n)[labels]
        known["stratum" if name in ("batches", "matched sets") else "cluster"] = labels
    if name == "groups across batches":
        known["stratum"] = np.arange(n) % 6
    if name == "weights":
        # Cases with a high x, and controls with a low one, were sampled more often.
        X = np.where(rng.random((n, 1)) < 0.8, 1, -1) * np.sign(latent)[:, None] * np.abs(X)
        known["weight"] = np.where(X[:, 0] * latent > 0, 1.0, 4.0)
    if name == "censoring":
        X += 2 * (shared := rng.normal(size=n))[:, None] * (np.arange(d) < 5)
        time, end = rng.exponential(size=n), rng.exponential(np.exp(shared))
        return X, -np.minimum(time, end), {"censored": end < time}
    return X, latent > 0, known


@pytest.mark.parametrize("levels", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "visits",
        "uneven groups",
        "five hospitals",
        "batches",
        "matched sets",
        "groups across batches",
    ],
)
def test_p_values_hold_their_level_in_clusters_and_strata(name, levels):
    X, y, known = null_design(name, generator(), d=150 if levels else 3000)
    X = np.digitize(X, [-1.5, 0, 1.5]).astype(float) if levels else X
    p = rank_test(X, y, range(X.shape[1] * levels), **known)[1]
    # The columns are independent given the outcome, so the counts are binomial.
    for level in (0.05, 0.005):
        assert np.sum(p < level) <= most_events(p.size, level)


@pytest.mark.parametrize("name", ["weights", "censoring"])
def test_p_values_hold_their_level_when_the_sampling_depends_on_the_column(name):
    designs = (null_design(name, generator(k), d=1) for k in range(300))
    p = np.array([rank_test(X, y, **known)[1][0] for X, y, known in designs])
    assert np.sum(p < 0.05) <= most_events(300, 0.05)
    assert np.sum(p < 0.5) > 90


def test_pairs_remove_the_differences_between_patients():
    rng, y, patient = generator(), np.tile([1, 0], 40), np.arange(80) // 2
    X = (10 * rng.normal(size=40)[patient] + 2 * y + 0.5 * rng.normal(size=80))[:, None]
    assert rank_test(X, y, cluster=patient)[1] < 1e-3 < 0.05 < rank_test(X, y)[1]


def test_a_column_that_varies_only_between_strata_has_no_association():
    site = np.arange(60) % 3
    X = pd.DataFrame({"site": site * 0.1, "name": np.array(list("abc"))[site]})
    X["x"] = generator().normal(size=60)
    markers = discover(quick(draws=5, tune=0), X, X["x"] + site > 1, strata=site).markers
    assert markers.loc[["site", "name"], "p_value"].tolist() == [1, 1]
    assert markers.loc[["site", "name"], "concordance"].tolist() == [0.5, 0.5]
