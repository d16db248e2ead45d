"""Pairs of covariates that the user names."""

import pickle

import numpy as np
import pandas as pd
import pytest
from seeds import generator, seed
from shaped import enumerate_blocks, paired, run_chain, terms_of
from small_fits import quick
from tolerance import assert_agree, quick_and_full
from truth import paper_mass, plain_risk, tiny_problem

from concordant import GibbsRanker, OrdinalRanker, SurvivalRanker
from concordant.models import SpikeSlab, ranking_model
from concordant.models._pymc.parts import parts_of

FIXED = {"dictionary": "legendre", "prior": SpikeSlab(0.8), "inverse_temperature": 25}


def problem_of(X, y, **choices):
    return parts_of(ranking_model(X, y, **FIXED | choices)).problem


@quick_and_full
def test_sampling_matches_enumeration(effort):
    X, _ = tiny_problem(d=4)
    X, y = X[:, [0, 2, 3]], X[:, 0] * X[:, 2] + 0.2 * X[:, 1] > 0
    problem = problem_of(X, y, interactions=[(0, 1), (2, 0)])
    assert problem.names == ["x0", "x1", "x2", "x0:x1", "x2:x0"]
    exact = enumerate_blocks(
        terms_of(problem), [0] * 5, y, 25, paper_mass(0.8), draws=effort.draws(100_000)
    )
    inclusion, risk = run_chain(problem, effort.draws(40_000))
    assert_agree(inclusion, exact[0], within=0.015 * effort.slack)
    assert_agree(risk, exact[1], within=0.002 * effort.slack)


def test_a_pair_holds_nothing_that_the_main_effects_could():
    rng = generator()
    a = rng.integers(0, 9, 400)
    X = pd.DataFrame({"a": a, "b": a // 2 + rng.integers(0, 3, 400)}, dtype=float)
    X["c"] = np.where(rng.random(400) < a / 9, "p", rng.choice(["q", "r", None], 400))
    X.loc[::9, "a"] = np.nan
    terms = terms_of(problem_of(X, a > 4, interactions=[("a", "b"), ("c", "a")]))
    for pair, (first, second) in zip(terms[3:], [(0, 1), (2, 0)], strict=True):
        assert pair.std(axis=0).max() > 0.05
        np.testing.assert_allclose(pair.T @ np.c_[terms[first], terms[second]] / 400, 0, atol=1e-6)


def test_a_pair_is_orthogonal_to_every_function_of_one_columns_bins():
    X = generator().normal(size=(500, 2)) @ [[1, 0.9], [0, 0.4]]
    problem = problem_of(X, X[:, 0] > 0, interactions=[(0, 1)])
    for margin in problem.pairs[0].margins:
        bins = margin.locate(X[:, margin.column])
        np.testing.assert_allclose(np.eye(16)[bins].T @ terms_of(problem)[2] / 500, 0, atol=1e-6)


def in_a_spreadsheet(values):
    return np.array([float(f"{value:.15g}") for value in values])


@pytest.mark.parametrize("unit", [1, -1, 1 / 3, 1e-9, 1e12])
def test_rounding_to_15_digits_moves_no_case_across_a_cut(unit):
    rng = generator()
    # Sums of tenths differ from each other in their last bits.
    X = unit * (rng.integers(4, size=(300, 2, 3)) * 0.1).sum(axis=2)
    cases = unit * np.add.outer(np.arange(20) * 0.05, np.arange(5) * 0.1).ravel()
    for margin in problem_of(X, rng.random(300) < 0.5, interactions=[(0, 1)]).pairs[0].margins:
        values = np.r_[X[:, margin.column], cases]
        np.testing.assert_array_equal(in_a_spreadsheet(margin.cuts), margin.cuts)
        np.testing.assert_array_equal(
            margin.locate(in_a_spreadsheet(values)), margin.locate(values)
        )
        np.testing.assert_array_equal(margin.locate(margin.highs), np.arange(len(margin)))
        assert len(margin) >= 6


def test_a_column_that_varies_only_by_rounding_is_in_no_pair():
    X = generator().normal(size=(100, 3))
    X[:, 2] = np.where(X[:, 2] > 0, 0.3, 0.1 + 0.2)
    assert problem_of(X, X[:, 0] > 0, interactions="auto").names[3:] == ["x0:x1"]
    assert problem_of(X, X[:, 0] > 0, interactions=[(0, 2)]).names[3:] == []


def test_new_rows_are_scored_as_the_chain_scored_the_training_rows():
    ranker, X, y = paired()
    risk = plain_risk(ranker.score_draws(X, 20), y)
    np.testing.assert_allclose(risk, ranker._posterior.run.risk.ravel()[::6], atol=1e-4)
    assert ranker.inclusion_[["dose:age", "site:grade"]].min() > 0.9
    assert ranker.inclusion_["noise:dose"] < 0.5
    assert ranker.n_features_in_ == X.shape[1]


def test_a_pair_adds_nothing_where_either_value_is_unknown():
    ranker, X, _ = paired()
    cases = X.iloc[[20] * 4].astype({"site": object, "grade": object})
    cases.iloc[1, 2], cases.iloc[2, 3], cases.iloc[3, 3] = "new", "new", None
    parts = ranker.contributions(cases, None)["site:grade"].to_numpy()
    assert parts[0] != 0
    assert not parts[1:].any()


def test_a_pairs_columns_are_checked_for_their_range():
    ranker, X, _ = paired()
    with pytest.warns(UserWarning, match="'dose'"):
        ranker.score_samples(X.assign(dose=X["dose"] + 1000))


def test_saving_and_pickling_keep_the_pairs(tmp_path):
    ranker, X, _ = paired()
    ranker.save(tmp_path / "r.nc")
    for copy in (GibbsRanker.load(tmp_path / "r.nc"), pickle.loads(pickle.dumps(ranker))):
        np.testing.assert_array_equal(copy.predict_proba(X), ranker.predict_proba(X))
        pd.testing.assert_series_equal(copy.inclusion_, ranker.inclusion_)
        assert copy.interactions == ranker.interactions


def test_every_outcome_finds_a_product():
    X = generator().normal(size=(150, 3))
    amount = X[:, 0] * X[:, 1]
    times = pd.DataFrame({"time": np.exp(-amount), "event": np.arange(150) % 4 > 0})
    short = {"draws": 30, "tune": 30, "chains": 2, "random_state": seed(), "progressbar": False}
    for kind, y in ((OrdinalRanker, amount), (SurvivalRanker, times)):
        assert kind(interactions=[(0, 1)], **short).fit(X, y).score(X, y) > 0.8


def test_awkward_pairs():
    X, y = tiny_problem()
    X = pd.DataFrame({"a": X[:, 0], "b": X[:, 2], "a:b": X[:, 3], "copy": X[:, 3], "constant": 1})
    X["id"] = [f"r{i % 20}" for i in range(len(X))]
    pairs = [("a", "b"), ("b", "a"), ("a:b", "copy"), ("a", "constant"), ("id", "a")]
    prior = SpikeSlab(forced=["(a:b)"], weights=[1, 2, 3, 4, 5, 6])
    ranker = quick(interactions=pairs, prior=prior, dictionary=[np.sin]).fit(X, y)
    found = ranker.inclusion_[6:]
    assert found[:3].to_dict() == {"(a:b)": 1, "a:b:copy": 0, "a:constant": 0}
    assert np.isfinite(ranker.score_samples(X)).all()


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"interactions": [("dose", "nope")]}, "interactions names columns that X lacks: 'nope'"),
        ({"interactions": [("dose", "dose")]}, "pairs 'dose' with itself"),
        ({"interactions": ("dose", "age")}, "list of pairs"),
        ({"interactions": 3}, "list of pairs"),
        ({"interactions": [("dose", "age")], "monotone": {"age": 1}}, "asked of 'age'"),
    ],
)
def test_bad_pairs_are_named(choices, message):
    with pytest.raises(ValueError, match=message):
        quick(**choices).fit(*paired()[1:])
