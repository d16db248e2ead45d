"""The automatic choices keep noise out and signal in, whatever the table's order."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from seeds import generator, seed
from shaped import run_chain
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_validate
from small_fits import assert_same_choices, problem_of
from tolerance import (
    assert_agree,
    assert_usually,
    margin,
    most_events,
    sample_mean,
)

from concordant import GibbsRanker
from concordant.models import AutoPrior, SpikeSlab
from concordant.models._problem.automatic import _LARGEST_Z, choose_temperature, largest_sensitivity
from concordant.models._problem.pilot import Pilot, _ridge
from concordant.models._risk.count import discordance

SHORT = {"draws": 50, "tune": 30, "chains": 2, "random_state": seed()}


def sparse_truth(n, d, stream=0):
    rng = generator(stream)
    X = rng.normal(size=(n, d))
    return X, rng.random(n) < expit(3 * X[:, 3] + 3 * (np.abs(X[:, 7]) - 0.8) * 1.7)


def diffuse_truth(n=60, d=800, stream=0):
    rng, y = generator(stream), np.arange(n) % 2 == 0
    return rng.normal(size=(n, d)) + 0.2 * np.outer(y, rng.choice([-1, 1], d)), y


def discrete_truth(n, d, stream=0):
    rng = generator(stream)
    X = rng.integers(2, size=(n, d))
    return X, rng.random(n) < expit(2 * X[:, 0] - 1)


def count_truth(n=80, d=1500):
    rng, y = generator(), np.arange(n) % 2 == 0
    return rng.poisson(0.03 + 0.3 * np.outer(y, np.arange(d) < 10)), y


def temperature(*data, **rows):
    return problem_of(*data, **rows).inverse_temperature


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
    (X, y), rng = table, generator(100)
    rows, columns = rng.permutation(len(X)), rng.permutation(X.shape[1])
    expected = problem_of(X, y)
    for other in ((X[rows], y[rows]), (X[:, columns], y), (X, ~y)):
        assert_same_choices(problem_of(*other), expected)


def test_dropping_a_noise_column_barely_moves_lambda_or_the_prior():
    def holds(stream):
        X, y = sparse_truth(100, 300, stream)
        whole, less = problem_of(X, y), problem_of(X[:, :-1], y)
        return less.inverse_temperature == pytest.approx(
            whole.inverse_temperature, rel=0.03
        ) and less.prior.expected_size == pytest.approx(whole.prior.expected_size, rel=0.1)

    # In some samples the column is among the few strongest, which decide the pilot's folds.
    assert_usually(holds, rate=0.15, trials=9)


def test_lambda_follows_the_signal():
    def holds(stream):
        X, y = sparse_truth(300, 10, stream)
        return temperature(X, y) > 5 * temperature(X, generator(100 + stream).permutation(y))

    assert_usually(holds, rate=0.15, trials=12)


@pytest.mark.parametrize(
    ("excess", "allowance"), [(0, 0.1), (0.5, 1), (1.4, 0.5), (2.9, 2), (0, 9)]
)
def test_the_sensitivity_uses_up_the_allowance(excess, allowance):
    z = np.linspace(0, _LARGEST_Z, 100_001)
    gain = largest_sensitivity(excess, allowance) * (z - excess) - z**2 / 2
    assert gain.max() == pytest.approx(allowance, abs=1e-6)


@pytest.mark.parametrize("visits", [1, 4])
def test_real_noise_covariates_beside_a_tied_score_gain_what_is_allowed(visits):
    rng, patient = generator(1), np.arange(4000) // visits
    X, y = (x[patient] for x in discrete_truth(4000, 2))
    problem = problem_of(X, y, "legendre", SpikeSlab(1.0), 1.0, groups=patient)
    outcome, score = problem.response.outcome, 2.0 * X[problem.rows, 0]
    # With one of two covariates expected and a shrinkage factor of zero, the allowance is 0.1.
    found = choose_temperature(
        Pilot(score, 1, 0, None, None), problem.response, len(problem.basis), problem.typical_size
    )
    noise = 0.2 * rng.normal(size=(2000, 4000))[:, problem.response.cluster]
    change = [discordance(outcome, score + z) - discordance(outcome, score) for z in noise]
    factors = np.exp(-found * outcome.risk_per_pair * np.array(change))
    assert_agree(sample_mean(factors), np.exp(0.1), within=0.06)


@pytest.mark.parametrize("shape", [(8, 50), (50, 8)])
def test_a_pilot_model_is_ridge_regression(shape):
    rng = generator()
    terms, target = rng.normal(size=shape).astype("f4"), rng.normal(size=shape[1]).astype("f4")
    ridge = Ridge((terms**2).sum() / shape[1], fit_intercept=False).fit(terms.T, target)
    np.testing.assert_allclose(_ridge(terms, target), ridge.coef_, atol=1e-5)


def test_a_diffuse_signal_gets_a_large_model_and_ranks_better_for_it():
    def holds(stream):
        X, y = diffuse_truth(1060, stream=stream)
        auto, sparse = (
            GibbsRanker(prior=p, **SHORT).fit(X[:60], y[:60]) for p in ("auto", SpikeSlab())
        )
        return (
            auto.prior_.expected_size > 60
            and auto.inverse_temperature_ > sparse.inverse_temperature_
            and auto.score(X[60:], y[60:]) > sparse.score(X[60:], y[60:]) + 0.03
        )

    assert_usually(holds, rate=0.15, trials=6)


def test_a_sparse_signal_gets_a_small_model():
    def holds(stream):
        return problem_of(*sparse_truth(120, 800, stream)).prior.expected_size <= 20

    assert_usually(holds, rate=0.2, trials=9)


def inclusion(X, y, **rows):
    """Return the inclusion probabilities under the automatic choices, without a fit's folds."""
    return run_chain(problem_of(X, y, **rows), 150)[0].value


def assert_noise_stays_out(largest, trials):
    """`largest(stream)` is the highest inclusion of any noise covariate in one sample."""
    largest = cache(largest)
    # The rates are those of the `noise` suite in docs/benchmarks.md, rounded up.
    assert_usually(lambda stream: largest(stream) < 0.5, rate=0.1, trials=trials)
    assert_usually(lambda stream: largest(stream) < 0.9, rate=0.02, trials=trials)


FEW_AND_MANY = pytest.mark.parametrize("trials", [6, pytest.param(40, marks=pytest.mark.slow)])


@FEW_AND_MANY
@pytest.mark.parametrize("n", [300, 5000])
def test_noise_stays_out_beside_a_binary_signal(n, trials):
    def largest(stream):
        rng = generator(stream)
        X = np.c_[rng.random(n) < 0.5, rng.normal(size=(n, 10))]
        return inclusion(X, rng.random(n) < expit(3 * X[:, 0] - 1.5))[1:].max()

    assert_noise_stays_out(largest, trials)


def test_a_weak_covariate_beside_a_binary_one_stays_in():
    def holds(stream):
        rng = generator(stream)
        X = np.c_[rng.random(5000) < 0.5, rng.normal(size=(5000, 11))]
        found = inclusion(X, rng.random(5000) < expit(3 * X[:, 0] - 1.5 + 0.28 * X[:, 1]))
        return found[:2].min() > 0.9 > 0.5 > found[2:].max()

    assert_usually(holds, rate=0.25, trials=10)


@FEW_AND_MANY
@pytest.mark.parametrize("told", [False, True], ids=["copies", "groups"])
def test_noise_stays_out_of_repeated_rows(told, trials):
    patient = np.tile(np.arange(80), 3)

    def largest(stream):
        rng = generator(stream)
        X = rng.normal(size=(80, 30))[patient] + told * rng.normal(scale=0.1, size=(240, 30))
        return inclusion(X, patient % 2, groups=patient if told else None).max()

    assert_noise_stays_out(largest, trials)


def test_a_router_passes_groups_on_unasked():
    (X, y), patient = sparse_truth(60, 8), np.tile(np.arange(60), 2)
    X, y = X[patient] + np.arange(120)[:, None] / 1e4, y[patient]
    options = {"cv": GroupKFold(2), "return_estimator": True, "return_indices": True}
    with config_context(enable_metadata_routing=True):
        found = cross_validate(GibbsRanker(**SHORT), X, y, params={"groups": patient}, **options)
    train, chosen = found["indices"]["train"][0], found["estimator"][0].inverse_temperature_
    assert chosen == temperature(X[train], y[train], groups=patient[train])
    assert chosen < temperature(X[train], y[train])


@pytest.mark.slow
def test_noise_beside_many_weak_effects_is_seldom_likely_and_hardly_ever_sure():
    found = []
    for stream in range(80):
        rng = generator(stream)
        X = rng.normal(size=(500, 16))
        found.append(inclusion(X, rng.random(500) < expit(0.45 * X[:, :8].sum(axis=1) - 0.6)))
    signal, noise = np.hsplit(np.array(found), 2)
    assert signal.mean() > 0.8
    likely = sample_mean(np.mean(noise > 0.5, axis=1))
    assert likely.value - 0.15 < margin(likely) < 0.08
    assert np.sum(noise > 0.9) <= most_events(noise.size, 0.01)


def test_forced_and_weights_work_with_the_automatic_prior():
    X, y = sparse_truth(200, 30)
    X = pd.DataFrame(np.c_[X, X[:, 3]]).add_prefix("v")
    prior = AutoPrior(forced=["v0"], weights={"v30": 20})
    ranker = GibbsRanker(prior=prior, **SHORT).fit(X, y)
    assert ranker.inclusion_["v0"] == 1
    assert ranker.inclusion_["v30"] > ranker.inclusion_["v3"] + 0.3
    assert (ranker.prior_.forced, ranker.prior_.weights) == (["v0"], {"v30": 20})
    assert problem_of(X, y, prior=AutoPrior(7)).prior.expected_size == 7


@pytest.mark.parametrize("stratified", [False, True])
def test_groups_never_raise_lambda_much(stratified):
    """Only the pilot's folds differ, which moves lambda by about a tenth."""
    for stream in range(4):
        rng, site = generator(stream), np.arange(300) % 5
        X, strata = rng.normal(size=(300, 6)), site if stratified else None
        y = 1.5 * X[:, 0] + rng.normal(size=300)
        plain, grouped = (problem_of(X, y, groups=x, strata=strata) for x in (None, site))
        assert 0 < grouped.inverse_temperature < 1.5 * plain.inverse_temperature
