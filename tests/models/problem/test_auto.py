"""The automatic choices keep noise out and signal in, whatever the table's order."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_validate
from small_fits import problem_of

from concordant import GibbsRanker
from concordant.models import AutoPrior, SpikeSlab
from concordant.models._problem.automatic import _LUCKIEST, choose_temperature, most_sensitivity
from concordant.models._problem.pilot import Pilot, _ridge
from concordant.models._risk.count import discordance

SHORT = {"draws": 100, "tune": 40, "chains": 2, "random_state": 0}


def sparse_truth(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, rng.random(n) < expit(3 * X[:, 3] + 3 * (np.abs(X[:, 7]) - 0.8) * 1.7)


def diffuse_truth(n=60, d=800):
    rng, y = np.random.default_rng(0), np.arange(n) % 2 == 0
    return rng.normal(size=(n, d)) + 0.2 * np.outer(y, rng.choice([-1, 1], d)), y


def discrete_truth(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(n, d))
    return X, rng.random(n) < expit(2 * X[:, 0] - 1)


def count_truth(n=80, d=1500):
    rng, y = np.random.default_rng(0), np.arange(n) % 2 == 0
    return rng.poisson(0.03 + 0.3 * np.outer(y, np.arange(d) < 10)), y


def choices(*data, **rows):
    problem = problem_of(*data, **rows)
    return problem.inverse_temperature, problem.prior, problem.dictionary


@pytest.mark.parametrize(
    "table",
    [
        sparse_truth(100, 300),
        diffuse_truth(),
        discrete_truth(600, 4),
        discrete_truth(6000, 25),
        count_truth(),
    ],
    ids=["sparse", "diffuse", "few cells", "tall", "counts"],
)
def test_order_means_nothing(table):
    (X, y), rng = table, np.random.default_rng(1)
    rows, columns = rng.permutation(len(X)), rng.permutation(X.shape[1])
    expected = choices(X, y)
    assert choices(X[rows], y[rows]) == choices(X[:, columns], y) == choices(X, ~y) == expected


def test_dropping_a_noise_column_barely_moves_lambda_or_the_prior():
    X, y = sparse_truth(100, 300)
    whole, less = problem_of(X, y), problem_of(X[:, :-1], y)
    assert less.inverse_temperature == pytest.approx(whole.inverse_temperature, rel=0.03)
    assert less.prior.expected_size == pytest.approx(whole.prior.expected_size, rel=0.1)


def test_lambda_follows_the_signal():
    X, y = sparse_truth(300, 10)
    shuffled = np.random.default_rng(1).permutation(y)
    assert choices(X, y)[0] > 5 * choices(X, shuffled)[0]


@pytest.mark.parametrize(("harm", "allowance"), [(0, 0.1), (0.5, 1), (1.4, 0.5), (2.9, 2), (0, 9)])
def test_the_sensitivity_uses_up_the_allowance(harm, allowance):
    z = np.linspace(0, _LUCKIEST, 100_001)
    gain = most_sensitivity(harm, allowance) * (z - harm) - z**2 / 2
    assert gain.max() == pytest.approx(allowance, abs=1e-6)


@pytest.mark.parametrize("visits", [1, 4])
def test_real_decoys_beside_a_tied_score_gain_what_is_allowed(visits):
    rng, patient = np.random.default_rng(0), np.arange(4000) // visits
    X, y = (x[patient] for x in discrete_truth(4000, 2))
    problem = problem_of(X, y, "legendre", SpikeSlab(1.0), 1.0, groups=patient)
    outcome, score = problem.response.outcome, 2.0 * X[problem.rows, 0]
    # With one of two covariates expected and no trust, the allowance is 0.1.
    found = choose_temperature(Pilot(score, 1, 0, None), problem.response, problem.law)
    decoys = 0.2 * rng.normal(size=(2000, 4000))[:, problem.response.unit]
    change = [discordance(outcome, score + z) - discordance(outcome, score) for z in decoys]
    factors = np.exp(-found * outcome.risk_per_pair * np.array(change))
    assert 0.03 < np.log(factors.mean()) < 0.13


@pytest.mark.parametrize("shape", [(8, 50), (50, 8)])
def test_a_stand_in_is_ridge_regression(shape):
    rng = np.random.default_rng(0)
    terms, target = rng.normal(size=shape).astype("f4"), rng.normal(size=shape[1]).astype("f4")
    ridge = Ridge((terms**2).sum() / shape[1], fit_intercept=False).fit(terms.T, target)
    np.testing.assert_allclose(_ridge(terms, target), ridge.coef_, atol=1e-5)


def test_a_diffuse_signal_gets_a_large_model_and_ranks_better_for_it():
    X, y = diffuse_truth(1060)
    auto, sparse = (
        GibbsRanker(prior=p, **SHORT).fit(X[:60], y[:60]) for p in ("auto", SpikeSlab())
    )
    assert auto.prior_.expected_size > 60
    assert auto.inverse_temperature_ > sparse.inverse_temperature_
    assert auto.score(X[60:], y[60:]) > sparse.score(X[60:], y[60:]) + 0.03
    assert problem_of(*sparse_truth(120, 800)).prior.expected_size <= 20


def largest_noise(X, y, first, **rows):
    return GibbsRanker(**SHORT).fit(X, y, **rows).inclusion_[first:].max()


@pytest.mark.parametrize("n", [300, 5000])
def test_noise_stays_out_beside_a_binary_signal(n):
    found = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = np.c_[rng.random(n) < 0.5, rng.normal(size=(n, 10))]
        found.append(largest_noise(X, rng.random(n) < expit(3 * X[:, 0] - 1.5), 1))
    assert np.sum(np.array(found) > 0.5) <= 1
    assert max(found) < 0.9


def test_a_weak_covariate_beside_a_binary_one_stays_in():
    rng = np.random.default_rng(0)
    X = np.c_[rng.random(5000) < 0.5, rng.normal(size=(5000, 11))]
    y = rng.random(5000) < expit(3 * X[:, 0] - 1.5 + 0.2 * X[:, 1])
    inclusion = GibbsRanker(**SHORT).fit(X, y).inclusion_
    assert inclusion[:2].min() > 0.9 > 0.5 > inclusion[2:].max()


@pytest.mark.parametrize("told", [False, True], ids=["copies", "groups"])
def test_noise_stays_out_of_repeated_rows(told):
    found, patient = [], np.tile(np.arange(80), 3)
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(80, 30))[patient] + told * rng.normal(scale=0.1, size=(240, 30))
        found.append(largest_noise(X, patient % 2, 0, groups=patient if told else None))
    assert np.sum(np.array(found) > 0.5) <= 1
    assert max(found) < 0.9


def test_a_router_passes_groups_on_unasked():
    (X, y), patient = sparse_truth(60, 8), np.tile(np.arange(60), 2)
    X, y = X[patient] + np.arange(120)[:, None] / 1e4, y[patient]
    options = {"cv": GroupKFold(2), "return_estimator": True, "return_indices": True}
    with config_context(enable_metadata_routing=True):
        found = cross_validate(GibbsRanker(**SHORT), X, y, params={"groups": patient}, **options)
    train, chosen = found["indices"]["train"][0], found["estimator"][0].inverse_temperature_
    assert chosen == choices(X[train], y[train], groups=patient[train])[0]
    assert chosen < choices(X[train], y[train])[0]


def test_noise_beside_many_weak_effects_is_seldom_likely_and_never_sure():
    noise = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(500, 16))
        y = rng.random(500) < expit(0.45 * X[:, :8].sum(axis=1) - 0.6)
        ranker = GibbsRanker(**SHORT).fit(X, y)
        assert ranker.inclusion_[:8].mean() > 0.8
        noise += ranker.inclusion_[8:].tolist()
    assert np.mean(np.array(noise) > 0.5) < 0.15
    assert np.sum(np.array(noise) > 0.9) <= 1


def test_forced_and_weights_work_with_the_automatic_prior():
    X, y = sparse_truth(100, 30)
    X = pd.DataFrame(np.c_[X, X[:, 3]]).add_prefix("v")
    prior = AutoPrior(forced=["v0"], weights={"v30": 20})
    ranker = GibbsRanker(prior=prior, **SHORT).fit(X, y)
    assert ranker.inclusion_["v0"] == 1
    assert ranker.inclusion_["v30"] > ranker.inclusion_["v3"] + 0.3
    assert (ranker.prior_.forced, ranker.prior_.weights) == (["v0"], {"v30": 20})
    assert problem_of(X, y, prior=AutoPrior(7)).prior.expected_size == 7
