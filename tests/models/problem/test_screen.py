"""The search for pairs."""

import numpy as np
import pandas as pd
import pytest
from shaped import enumerate_blocks, terms_of, walk
from small_fits import quick
from truth import tiny_problem

from concordant.models import Dense, SpikeSlab
from concordant.models._inference.holdout import _score_fold
from concordant.models._outcomes.reading import infer_scale
from concordant.models._problem.problem import Choices, build_problem, read_sample


def problem_of(X, y, groups=None, **choices):
    sample = read_sample(X, y, infer_scale, groups=groups)
    return build_problem(sample, Choices(**{"interactions": "auto"} | choices))


def table(truth, n=1000, d=30, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, truth(X) + rng.logistic(size=n) > 0


@pytest.mark.parametrize("shape", [np.positive, np.sign])
def test_a_planted_pair_without_main_effects_is_found(shape):
    X, y = table(lambda X: shape(X[:, 3] * X[:, 17]))
    ranker = quick(interactions="auto", prior="auto", inverse_temperature="auto").fit(X, y)
    assert ranker.inclusion_.index[ranker.inclusion_ > 0.9].tolist() == ["x3:x17"]


def test_the_prior_pays_for_every_pair_that_was_tried():
    X, y = table(lambda X: X[:, 0], n=100, d=101)
    problem = problem_of(X, y)
    weight = np.exp(problem.law.log_weight)
    assert len(problem.pairs) == 100
    np.testing.assert_allclose(weight[101:] * 5050, weight[:101].sum() / 2)


def test_sampling_matches_enumeration():
    X, _ = tiny_problem(d=4)
    X, y = X[:, [0, 2, 3]], X[:, 0] * X[:, 2] + 0.2 * X[:, 1] > 0
    problem = problem_of(X, y, prior=SpikeSlab(0.8), inverse_temperature=25)
    # The coefficients of this polynomial add up the weights of the models of each size.
    totals = np.poly([-1] * 3 + [-0.05] * 3)

    def mass(m):
        return 0.8 ** sum(m) * 0.05 ** sum(m[3:]) / totals[sum(m)]

    exact, _ = enumerate_blocks(terms_of(problem), [0] * 6, y, 25, mass, draws=12_000)
    np.testing.assert_allclose(walk(problem, 20_000)[0], exact, atol=0.015)


def test_no_order_of_the_table_or_the_labels_matters():
    X, y = table(lambda X: X[:, 0] + 2 * X[:, 1] * X[:, 2], n=300, d=20)
    X = pd.DataFrame(X.round(1)).add_prefix("c")
    X["copy"], X["site"] = X["c5"], np.where(X["c6"] > 0, "p", np.where(X["c7"] > 0, "q", "r"))
    rows = np.random.default_rng(0).permutation(300)
    found = [
        (p.inverse_temperature, p.prior, {frozenset(x.name.split(":")) for x in p.pairs})
        for p in map(problem_of, (X, X.iloc[rows], X.iloc[:, ::-1], X), (y, y[rows], y, ~y))
    ]
    assert found[1:] == found[:1] * 3


@pytest.mark.parametrize("copies", [1, 5])
def test_lucky_pairs_do_not_reach_the_pilot(copies):
    for seed in range(3):
        X, y = table(lambda X: 0, n=120, seed=seed)
        groups = np.arange(120).repeat(copies)
        X, y = X[groups] + np.random.default_rng(0).normal(0, 0.01, (groups.size, 30)), y[groups]
        searched, plain = (problem_of(X, y, groups, interactions=x) for x in ("auto", None))
        assert searched.inverse_temperature == plain.inverse_temperature
        assert searched.prior == plain.prior


def test_held_out_scores_owe_nothing_to_the_held_out_outcomes():
    X, y = table(lambda X: X[:, 0], n=150)
    fixed = {"dictionary": "legendre", "prior": SpikeSlab(), "inverse_temperature": 500}
    held, scores, candidates = np.arange(150) < 40, [], []
    for labels in (y, y ^ held):
        problem = problem_of(X, labels, **fixed)
        own, rng = held[problem.rows], np.random.default_rng(0)
        score = _score_fold(problem, own, 20, rng, lambda: None)
        scores.append(score[problem.rows[own].argsort()])
        candidates.append({pair.name for pair in problem.pairs})
    assert candidates[0] != candidates[1]
    np.testing.assert_allclose(*scores, atol=1e-9)


def test_monotone_covariates_are_in_no_pair():
    X, y = table(lambda X: X[:, 0] * X[:, 1], n=100, d=3)
    assert [pair.name for pair in problem_of(X, y, monotone={0: 1}).pairs] == ["x1:x2"]
    assert not problem_of(X, y, monotone={0: 1, 1: -1}).pairs


def test_a_prior_that_cannot_pay_is_refused():
    with pytest.raises(ValueError, match="Dense cannot"):
        Choices(prior=Dense(), interactions="auto")
