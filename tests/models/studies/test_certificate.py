import numpy as np
import pandas as pd
import pytest
from scipy.special import rel_entr
from scipy.stats import binom
from seeds import generator, seed
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score
from tolerance import (
    LEVEL,
)
from truth import sorted_risk

from concordant import GibbsRanker, SurvivalRanker
from concordant.models import certify
from concordant.models._studies.certificate import log_moment_bound

QUICK = GibbsRanker(draws=30, tune=30, chains=2)


def kl(q, p):
    return rel_entr(q, p) + rel_entr(1 - q, 1 - p)


def simulate(rng, n, signal=1.5):
    X = rng.normal(size=(n, 30))
    return X, signal * X[:, 0] + rng.logistic(size=n) > 0


@pytest.mark.parametrize("m", [1, 7, 200])
def test_the_moment_is_the_binomials_and_within_maurers_bound(m):
    k = np.arange(m + 1)
    for p in (0.2, 0.5):
        moment = binom.pmf(k, m, p) @ np.exp(m * kl(k / m, p))
        assert log_moment_bound(m) == pytest.approx(np.log(moment))
    assert log_moment_bound(m) <= np.log(2 * np.sqrt(m)) + 1e-12


def test_the_terms_can_be_recomputed_by_hand():
    X, y = load_breast_cancer(return_X_y=True)
    found = certify(X, y, QUICK, random_state=seed())
    rows, q = found.certifying_rows, found.weights
    scores = found.ranker.score_draws(X[rows], q.size)
    assert found.empirical_auc == pytest.approx(q @ [roc_auc_score(y[rows], s) for s in scores])
    assert found.kl == pytest.approx(rel_entr(q, 1 / q.size).sum())
    assert found.m == np.bincount(y[rows]).min()
    assert found.log_term == pytest.approx(log_moment_bound(found.m) - np.log(0.05))
    allowance = (found.kl + found.log_term) / found.m
    assert kl(found.empirical_auc, found.auc_bound) == pytest.approx(allowance)
    assert kl(found.holdout_auc, found.holdout_bound) == pytest.approx(-np.log(0.05) / found.m)
    assert 0.85 < found.auc_bound < found.empirical_auc
    assert (scores == found.draw_score(X[rows], random_state=seed())).all(axis=1).any()
    assert "randomized score" in repr(found)


def test_the_certifying_rows_do_not_shape_the_scores():
    X, y = simulate(generator(), 80)
    first = certify(X, y, QUICK, random_state=seed(1))
    changed = X.copy()
    changed[first.certifying_rows] *= -1
    second = certify(changed, y, QUICK, random_state=seed(1))
    np.testing.assert_array_equal(first.ranker.score_draws(X), second.ranker.score_draws(X))


@pytest.mark.parametrize("signal", [0.0, 3.0])
def test_the_bound_lies_below_the_population_auc(signal):
    rng = generator(2)
    X, y = simulate(rng, 4000, signal)
    pairs = 2 * y.sum() * (~y).sum() / (4000 * 3999)
    for _ in range(4):
        found = certify(*simulate(rng, 150, signal), QUICK, confidence=1 - LEVEL, random_state=rng)
        risks = sorted_risk(found.ranker.score_draws(X, found.weights.size), y)
        assert found.auc_bound < 1 - found.weights @ risks / pairs
        # By Pinsker's inequality, the bound gives away no more than this.
        cost = np.sqrt((found.kl + found.log_term) / (2 * found.m))
        assert found.auc_bound > found.empirical_auc - cost


@pytest.mark.parametrize("name", ["confidence", "fit_share", "ranker"])
def test_bad_arguments_are_named(name):
    with pytest.raises(ValueError, match=name):
        certify(*simulate(generator(), 20), **{name: 95})


@pytest.mark.parametrize("told", [True, False])
def test_a_group_or_a_copy_certifies_once_and_on_one_side(told):
    rng = generator()
    (X, y), patient = simulate(rng, 80, signal=0), np.tile(np.arange(80), 5)
    X = X[patient] + told * rng.normal(scale=0.01, size=(400, 30))
    groups = patient if told else None
    found = certify(X, y[patient], QUICK, groups=groups, confidence=1 - LEVEL, random_state=seed())
    assert np.unique(patient[found.certifying_rows]).size == found.certifying_rows.size
    assert sum(found.ranker._posterior.family.counts) == 400 - 5 * found.certifying_rows.size
    assert max(found.auc_bound, found.holdout_bound) < 0.5


def test_survival_is_certified_on_independent_pairs():
    rng = generator()
    X = rng.normal(size=(6000, 3))
    time, end = rng.exponential(np.exp(-1.5 * X[:, 0])), rng.exponential(2, 6000)
    y = pd.DataFrame({"time": np.minimum(time, end), "event": time < end})
    found = certify(X[:1600], y[:1600], confidence=1 - LEVEL, random_state=seed())
    assert 200 < found.m < 400
    assert 0.55 < found.auc_bound < found.holdout_bound < found.ranker.score(X[1600:], y[1600:])
    with pytest.raises(ValueError, match="no valid bound"):
        certify(X, y, SurvivalRanker(pair_weights="uno"))


def test_a_rare_text_level_is_read_as_in_the_whole_table():
    rng = generator()
    X = pd.DataFrame({"rooms": ["3+", *rng.choice(["1", "2"], 59)], "age": rng.normal(size=60)})
    for stream in range(4):
        ranker = certify(X, X["age"] > 0, QUICK, random_state=seed(stream)).ranker
        assert ranker.score(X, X["age"] > 0) > 0.9
