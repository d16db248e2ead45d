"""Credible sets and their list: on draws whose answer is known, and on fits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from seeds import generator, seed
from small_fits import empty, quick
from tolerance import assert_usually

from concordant import GibbsRanker, OrdinalRanker, SurvivalRanker
from concordant.models import BetaBinomial, Dense, SpikeSlab
from concordant.models._posterior.credible_sets import Correlations
from concordant.models._posterior.discoveries import discoveries
from concordant.models._posterior.draws import Draws
from concordant.models._posterior.posterior import PriorInclusion

SHORT = {"draws": 100, "chains": 2, "tune": 30, "random_state": seed(), "progressbar": False}


def from_draws(models, blocks=(), fdr=0.1, prior=0.01, d=70):
    """List the findings of 1,000 draws. `models` maps each covariate to the draws that hold it."""
    X = generator().normal(size=(12, d))
    fitted = quick(prior=Dense(), dictionary="linear", draws=1, tune=0).fit(X, np.arange(12) % 2)
    included, matrix = np.zeros((1000, d), dtype=bool), np.eye(d)
    for j, own in models.items():
        included[own, j] = True
    for members, correlation in blocks:
        matrix[np.ix_(members, members)] = correlation
    covariates = included.nonzero()[1]
    draws = Draws(1, np.arange(d + 1), included.sum(axis=1), covariates, np.ones(covariates.size))
    known = {"signal": None, "prior": PriorInclusion(np.full(d, prior), [])}
    run = fitted._posterior.run._replace(draws=draws, inclusion=draws.estimate_inclusion())
    posterior = replace(fitted._posterior, run=run, **known)
    table = discoveries(posterior, Correlations(np.arange(d), matrix), fdr)
    return table.assign(covariates=[[int(x[1:]) for x in names] for names in table["covariates"]])


def in_turn(*counts):
    ends = np.cumsum(counts)
    return {j: slice(end - counts[j], end) for j, end in enumerate(ends)}


def test_a_set_is_the_smallest_that_reaches_the_level():
    models, block = in_turn(600, 250, 110, 35, 5), [(range(5), 0.75)]
    found = from_draws(models, block).iloc[0]
    assert found.tolist() == [[0, 1, 2], 0.96, pytest.approx(0.04), False, 3, 0.75, False]
    assert from_draws(models, block, fdr=0.02)["covariates"].tolist() == [[0, 1, 2, 3]]
    assert from_draws(models, block, fdr=0.4)["covariates"].tolist() == [[0, 1]]


def test_equal_rivals_are_all_in_the_set_up_to_fifty():
    assert from_draws(in_turn(*[25] * 40), [(range(40), 0.9)])["size"].tolist() == [40]
    assert from_draws(in_turn(*[16] * 62), [(range(62), 0.9)]).empty
    assert from_draws(in_turn(*[16] * 62), [(range(62), 1.0)])["size"].tolist() == [62]


def test_unrelated_covariates_and_those_of_a_large_model_make_no_set():
    assert from_draws(in_turn(500, 500)).empty
    independent = {j: generator(j).random(1000) < 0.3 for j in range(20)}
    assert from_draws(independent, [(range(20), 0.9)]).empty
    # If the prior expects one of two, they must exclude each other.
    pair, apart = [(range(2), 0.9)], {0: slice(600), 1: slice(390, 990)}
    assert from_draws(apart, pair, prior=0.45)["size"].tolist() == [2]
    assert from_draws({0: slice(700), 1: slice(220, 920)}, pair, prior=0.45).empty


def test_sure_findings_make_room_for_less_sure_ones():
    models = {0: slice(1000), 1: slice(990), 2: slice(740), 3: slice(700), 4: slice(450)}
    table = from_draws(models)
    assert table["covariates"].tolist() == [[0], [1], [2]]
    np.testing.assert_allclose(table["fdr"], [0, 0.005, 0.09])
    assert len(from_draws(models, fdr=0.5)) == 4
    # The odds of 0.74 are less than three times the prior's.
    assert len(from_draws(models, prior=0.5)) == 2


def copies(n=120, d=40):
    rng = generator(2)
    X = rng.normal(size=(n, d))
    X[:, 1:3] = -3 * X[:, :1]
    return X, X[:, 0] + X[:, -1] + 0.3 * rng.normal(size=n)


@pytest.mark.parametrize("kind", [GibbsRanker, OrdinalRanker, SurvivalRanker])
def test_copies_are_one_finding_and_a_file_keeps_it(kind, tmp_path):
    X, signal = copies()
    times = pd.DataFrame({"time": np.exp(-signal), "event": np.arange(120) % 5 > 0})
    y = {GibbsRanker: signal > 0, OrdinalRanker: signal, SurvivalRanker: times}[kind]
    ranker = kind(prior=SpikeSlab(0.5), inverse_temperature=200, **SHORT).fit(X, y)
    table = ranker.discoveries()
    assert sorted(map(sorted, table["covariates"].head(2))) == [["x0", "x1", "x2"], ["x39"]]
    ranker.save(tmp_path / "r.nc")
    assert kind.load(tmp_path / "r.nc").discoveries().equals(table)


def test_the_least_correlation_is_spearmans_within_the_strata():
    rng, site = generator(), np.arange(200) % 2
    X = rng.normal(size=(200, 1)) + 0.05 * rng.normal(size=(200, 3))
    y = X.mean(axis=1) + rng.logistic(size=200) > 0
    X[:, 1] = np.exp(-X[:, 1])
    ranker = quick(prior=SpikeSlab(0.1), inverse_temperature=150, draws=300).fit(X, y)
    found = ranker.discoveries(0.02).iloc[0]
    members = X[:, [int(name[1:]) for name in found["covariates"]]]
    expected = pd.DataFrame(members).corr("spearman").abs().min(axis=None)
    assert found["least_correlation"] == pytest.approx(expected, abs=1e-3)
    # These two share only the difference between the sites.
    X = rng.normal(size=(200, 2)) + 9 * site[:, None]
    ranker = quick(prior=Dense(), draws=5).fit(X, y, strata=site)
    assert ranker._correlations().matrix[0, 1] < 4.5 / np.sqrt(200)


def test_thirty_linked_variants_are_one_finding():
    rng = generator()
    variant = rng.binomial(2, 0.4, 300)
    X = np.c_[rng.binomial(2, 0.3, (300, 40)), np.tile(variant[:, None], 30)]
    ranker = GibbsRanker(**SHORT).fit(X, 2.5 * (variant - 0.8) + rng.logistic(size=300) > 0)
    assert set(ranker.discoveries()["covariates"][0]) == {f"x{j}" for j in range(40, 70)}


def test_noise_that_the_prior_favours_is_no_finding():
    def holds(stream):
        rng = generator(stream)
        X = rng.normal(size=(150, 30))
        ranker = GibbsRanker(prior=BetaBinomial(4, 10, weights={"x7": 2000}), **SHORT)
        ranker.fit(X, 2 * X[:, 0] + rng.logistic(size=150) > 0)
        assert ranker.summary(None).loc["x7", "prior"] > 0.9
        return ("x7",) not in ranker.discoveries()["covariates"].tolist()

    assert_usually(holds, rate=0.05, trials=8)


def test_an_effect_of_missing_cells_is_marked():
    rng = generator()
    X = rng.normal(size=(600, 4))
    y = 2 * X[:, 0] + rng.logistic(size=600) > 0
    X[rng.random(600) < np.where(y, 0.05, 0.5), 1] = X[:30, 0] = np.nan
    table = GibbsRanker(**SHORT).fit(X, y).discoveries().head(2)
    marked = dict(zip(table["covariates"], table["by_missingness"], strict=True))
    assert marked == {("x0",): False, ("x1",): True}


def test_forced_covariates_come_last_and_are_no_findings(tmp_path):
    X, signal = copies(d=12)
    X = X[:, 2:]
    forced = quick(prior=SpikeSlab(0.5, forced=[0, 4]), inverse_temperature=150).fit(X, signal > 0)
    forced.save(tmp_path / "r.nc")
    table = GibbsRanker.load(tmp_path / "r.nc").discoveries()
    assert table["covariates"][0] == ("x9",)
    assert table["covariates"].tail(2).tolist() == [("x0",), ("x4",)]
    assert table["forced"].equals(table["probability"].isna())
    dense = quick(prior=Dense()).fit(X, signal > 0).discoveries()
    assert dense["forced"].all() and "forces every covariate" in repr(dense)


def test_an_empty_table_says_why():
    rng = generator()
    X = rng.normal(size=(100, 600)) + 1.5 * (factor := rng.normal(size=100))[:, None]
    table = quick(prior=BetaBinomial(100, 100), inverse_temperature=200).fit(X, factor > 0)
    table = table.discoveries()
    assert table.empty and list(table)[:4] == ["covariates", "probability", "fdr", "forced"]
    for text in (repr(table), table._repr_html_(), table.attrs["note"]):
        assert "expected about 100 covariates" in text and "discover" in text
    assert empty()[0].discoveries().empty
    with pytest.raises(ValueError, match="fdr"):
        empty()[0].discoveries(10)


def test_a_fit_without_a_signal_has_no_finding_however_sure_its_chain_is():
    def holds(stream):
        X = generator(stream).normal(size=(60, 200))
        # One chain at a lambda that is far too high stays with some noise.
        ranker = quick(inverse_temperature=3000, chains=1).fit(X, np.arange(60) % 2)
        return "no signal" in repr(ranker.discoveries())

    assert_usually(holds, rate=0.07, trials=9)
