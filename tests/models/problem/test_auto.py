"""The automatic choices, and the pilot behind them."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm
from sklearn.linear_model import Ridge

from concordant import GibbsRanker
from concordant.models import Dense, SpikeSlab, _trials, compare_priors
from concordant.models._auto import _TERMS_AN_EFFECT, _true_auc, matched_temperature
from concordant.models._pilot import _PENALTIES, _kernel, _kernel_scores, run_pilot
from concordant.models._problem import build_problem
from concordant.models._terms import dense_terms


def sparse_truth(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, rng.random(n) < expit(3 * X[:, 3] + 3 * (np.abs(X[:, 7]) - 0.8) * 1.7)


def diffuse_truth(n=60, d=800):
    rng, y = np.random.default_rng(0), np.arange(n) % 2 == 0
    return rng.normal(size=(n, d)) + 0.2 * np.outer(y, rng.choice([-1, 1], d)), y


def test_lambda_follows_the_signal_and_not_the_order_of_the_rows():
    X, y = sparse_truth(100, 200)
    shuffled = np.random.default_rng(1).permutation(100)
    signal, same, noise = (
        build_problem(*data) for data in ((X, y), (X[shuffled], y[shuffled]), (X, y[shuffled]))
    )
    assert (signal.inverse_temperature, signal.prior) == (same.inverse_temperature, same.prior)
    assert signal.inverse_temperature > 1.5 * noise.inverse_temperature


@pytest.mark.parametrize(("gap", "prevalence"), [(1.0, 0.5), (2.0, 0.2)])
def test_the_matched_lambda_equates_the_two_curvatures(gap, prevalence):
    rng, n, tilt = np.random.default_rng(0), 400_000, 1e-3
    y = rng.random(n) < prevalence
    p = expit(
        gap * (rng.normal(size=n) + gap * y - gap / 2) + np.log(prevalence / (1 - prevalence))
    )
    auc = norm.cdf(gap / np.sqrt(2 * (1 + np.array([0, tilt]) ** 2)))
    bend = 2 * prevalence * (1 - prevalence) * (auc[0] - auc[1]) * 2 / tilt**2
    expected = gap**2 * np.mean(p * (1 - p)) / bend
    assert matched_temperature(auc[0], prevalence) == pytest.approx(expected, rel=0.01)


def test_the_true_auc_undoes_a_discriminants_estimation_error():
    rng, n, k, gap = np.random.default_rng(0), 200, 40, 1.5
    # The difference of the class means estimates the direction (gap, 0, 0, ...).
    fitted = rng.normal(0, 2 / np.sqrt(n), (2000, k)) + gap * np.eye(k)[0]
    held_out = norm.cdf(gap * fitted[:, 0] / np.linalg.norm(fitted, axis=1) / np.sqrt(2)).mean()
    truth = norm.cdf(gap / np.sqrt(2))
    assert held_out < truth - 0.03
    assert _true_auc(held_out, k / _TERMS_AN_EFFECT / (n / 4)) == pytest.approx(truth, abs=0.004)


def test_the_stand_in_on_all_covariates_is_ridge_regression():
    design = build_problem(*diffuse_truth(30, 500), "legendre", Dense(), 1.0).design
    terms = dense_terms(design, np.arange(500), np.arange(30)).T.astype(float)
    held, target = np.arange(30) % 5 == 0, np.repeat([0.5, -0.5], 12)
    found = _kernel_scores(_kernel(design), held, target)
    for penalty, scores in zip(_PENALTIES, found, strict=True):
        ridge = Ridge(penalty * terms[~held].var(axis=0).sum()).fit(terms[~held], target)
        expected = ridge.predict(terms[held])
        np.testing.assert_allclose(scores - scores.mean(), expected - expected.mean(), atol=1e-5)


def test_a_diffuse_signal_gets_a_large_model_and_ranks_better_for_it():
    X, y = diffuse_truth(1060)
    settings = {"draws": 100, "tune": 40, "random_state": 0}
    auto = GibbsRanker(**settings).fit(X[:60], y[:60])
    sparse = GibbsRanker(prior=SpikeSlab(), **settings).fit(X[:60], y[:60])
    assert auto.prior_.expected_size == 60
    assert auto.inverse_temperature_ > sparse.inverse_temperature_
    assert auto.score(X[60:], y[60:]) > sparse.score(X[60:], y[60:]) + 0.03
    assert build_problem(*sparse_truth(120, 800)).prior.expected_size <= 20


def test_bare_priors_share_the_lambda_that_the_automatic_one_raises(monkeypatch):
    fitted, fit = [], GibbsRanker.fit

    def quick(ranker, X, y):
        fitted.append(fit(ranker.set_params(draws=20, tune=10), X, y))
        return ranker

    monkeypatch.setattr(GibbsRanker, "fit", quick)
    monkeypatch.setattr(_trials, "log_evidence", lambda problem, rng: (0.0, 0.0))
    X, y = diffuse_truth(120)
    with pytest.warns(UserWarning, match="budget"):
        compare_priors(X, y, {"auto": "auto", "paper": SpikeSlab()}, cv=2, random_state=0)
    auto, paper = np.reshape([ranker.inverse_temperature_ for ranker in fitted], (3, 2)).T
    np.testing.assert_array_equal(auto, paper)
    assert paper[0] > build_problem(X, y, prior=SpikeSlab()).inverse_temperature


def test_noise_beside_many_weak_effects_is_seldom_likely_and_never_sure():
    noise = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(500, 16))
        y = rng.random(500) < expit(0.45 * X[:, :8].sum(axis=1) - 0.6)
        ranker = GibbsRanker(draws=100, tune=40, chains=2, random_state=0).fit(X, y)
        assert ranker.inclusion_[:8].mean() > 0.8
        noise += ranker.inclusion_[8:].tolist()
    assert np.mean(np.array(noise) > 0.5) < 0.15
    assert np.sum(np.array(noise) > 0.9) <= 1


@pytest.mark.parametrize(("n", "prevalence", "d"), [(12_000, 0.04, 4), (3000, 0.5, 7)])
def test_the_pilot_finds_no_signal_in_a_few_binary_columns_of_noise(n, prevalence, d):
    signals = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X, y = rng.integers(2, size=(n, d)), rng.random(n) < prevalence
        problem = build_problem(X, y, "legendre", Dense(), 1.0)
        pilot = run_pilot(problem.design, problem.n_positive)
        signals.append((pilot.auc[-1] - 0.5) / pilot.noise)
    assert abs(np.mean(signals)) < 1


def test_the_pilot_sees_a_binary_signal_in_many_rows_and_in_any_order():
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((10_000, 70)) < 0.001, rng.integers(2, size=10_000)]
    y = rng.random(10_000) < 0.2 + 0.6 * X[:, -1]
    found = []
    for rows in (np.arange(10_000), rng.permutation(10_000)):
        problem = build_problem(X[rows], y[rows], "legendre", Dense(), 1.0)
        found.append(run_pilot(problem.design, problem.n_positive).auc)
    np.testing.assert_allclose(found[0], found[1], atol=1e-4)
    assert found[0][0] == pytest.approx(0.8, abs=0.03)
