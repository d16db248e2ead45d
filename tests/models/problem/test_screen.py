"""The search for pairs."""

import numpy as np
import pandas as pd
import pytest
from seeds import generator
from shaped import enumerate_blocks, run_chain, terms_of
from small_fits import assert_same_choices, quick
from tolerance import (
    assert_agree,
    assert_usually,
    quick_and_full,
)
from truth import tiny_problem

from concordant.models import Dense, SpikeSlab
from concordant.models._inference.fit import _score_fold
from concordant.models._inference.folds import Fold
from concordant.models._outcomes.reading import infer_family
from concordant.models._problem.problem import Choices, build_problem
from concordant.models._problem.sample import read_sample


def problem_of(X, y, groups=None, **choices):
    sample = read_sample(X, y, infer_family, groups=groups)
    return build_problem(sample, Choices(**{"interactions": "auto"} | choices))


def table(truth, n=1000, d=30, stream=0):
    rng = generator(stream)
    X = rng.normal(size=(n, d))
    return X, truth(X) + rng.logistic(size=n) > 0


@pytest.mark.parametrize("shape", [np.positive, pytest.param(np.sign, marks=pytest.mark.slow)])
def test_a_planted_pair_without_main_effects_is_found(shape):
    def holds(stream):
        X, y = table(lambda X: 1.5 * shape(X[:, 3] * X[:, 17]), n=600, d=20, stream=stream)
        ranker = quick(interactions="auto", prior="auto", inverse_temperature="auto", draws=20)
        inclusion = ranker.fit(X, y).inclusion_
        assert inclusion["x3:x17"] > 0.9
        return inclusion.drop("x3:x17").max() < 0.9

    assert_usually(holds, rate=0.04, trials=3)


def test_the_prior_pays_for_every_pair_that_was_tried():
    X, y = table(lambda X: X[:, 0], n=100, d=101)
    problem = problem_of(X, y)
    weight = np.exp(problem.law.log_weight)
    assert len(problem.pairs) == 100
    np.testing.assert_allclose(weight[101:] * 5050, weight[:101].sum() / 2)


@quick_and_full
def test_sampling_matches_enumeration(effort):
    X, _ = tiny_problem(d=4)
    X, y = X[:, [0, 2, 3]], X[:, 0] * X[:, 2] + 0.2 * X[:, 1] > 0
    problem = problem_of(X, y, prior=SpikeSlab(0.8), inverse_temperature=25)
    # The coefficients of this polynomial add up the weights of the models of each size.
    totals = np.poly([-1] * 3 + [-0.05] * 3)

    def mass(m):
        return 0.8 ** sum(m) * 0.05 ** sum(m[3:]) / totals[sum(m)]

    exact, _ = enumerate_blocks(terms_of(problem), [0] * 6, y, 25, mass, draws=effort.draws(60_000))
    assert_agree(run_chain(problem, effort.draws(50_000))[0], exact, within=0.015 * effort.slack)


def test_no_order_of_the_table_or_the_labels_matters():
    X, y = table(lambda X: X[:, 0] + 2 * X[:, 1] * X[:, 2], n=300, d=20)
    X = pd.DataFrame(X.round(1)).add_prefix("c")
    X["copy"], X["site"] = X["c5"], np.where(X["c6"] > 0, "p", np.where(X["c7"] > 0, "q", "r"))
    rows = generator(1).permutation(300)
    first, *others = map(problem_of, (X, X.iloc[rows], X.iloc[:, ::-1], X), (y, y[rows], y, ~y))
    for other in others:
        assert_same_choices(other, first)
        found, expected = ({frozenset(x.name.split(":")) for x in p.pairs} for p in (other, first))
        assert found == expected


@pytest.mark.parametrize("copies", [1, 5])
def test_pairs_that_fit_by_chance_do_not_reach_the_pilot(copies):
    def holds(stream):
        X, y = table(lambda X: 0, n=120, stream=stream)
        groups = np.arange(120).repeat(copies)
        X, y = X[groups] + generator(100).normal(0, 0.01, (groups.size, 30)), y[groups]
        searched, plain = (problem_of(X, y, groups, interactions=x) for x in ("auto", None))
        return (searched.inverse_temperature, searched.prior) == (
            plain.inverse_temperature,
            plain.prior,
        )

    assert_usually(holds, rate=0.05, trials=5)


def test_held_out_scores_owe_nothing_to_the_held_out_outcomes():
    X, y = table(lambda X: X[:, 0], n=150)
    fixed = {"dictionary": "legendre", "prior": SpikeSlab(), "inverse_temperature": 500}
    held, scores, candidates = np.arange(150) < 40, [], []
    for labels in (y, y ^ held):
        problem = problem_of(X, labels, **fixed)
        own = held[problem.rows]
        fold = Fold(np.flatnonzero(~own), np.flatnonzero(own), generator())
        score = _score_fold(problem, 20, lambda: None, fold)
        scores.append(score[own][problem.rows[own].argsort()])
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
