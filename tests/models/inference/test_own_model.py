"""A sparse score inside a user's model, against enumeration."""

import itertools
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.sampling.mcmc import assign_step_methods
from scipy import stats
from scipy.special import expit
from seeds import generator, seed
from tolerance import Estimate, assert_agree, chain_mean, quick_and_full
from truth import FUNCTIONS, rounded_risk, tiny_problem, weighted_mean

from concordant import GibbsRanker
from concordant.models import (
    AutoPrior,
    CoefficientSlice,
    ModelJump,
    SpikeSlab,
    ranking_model,
    ranking_potential,
    read_trace,
    sparse_score,
)
from concordant.models._pymc.parts import parts_of

X, Y = tiny_problem()
CENTRE = (Y ^ (np.arange(36) % 3 == 0)).astype(int)
QUIET = {"random_seed": seed(), "quiet": True, "compute_convergence_checks": False, "cores": 1}


def tiny_score(**options):
    return sparse_score("f", X, Y, dictionary=FUNCTIONS, **{"prior": SpikeSlab(0.5)} | options)


def weighted_prior_draws(unit, draws):
    """Return the posterior means of the indicators, the rate, the centre's effect and the risk."""
    rng, terms, totals = generator(7), np.stack([f(X) for f in FUNCTIONS], axis=2), []
    for _ in range(50):
        rate, centre = rng.beta(2, 3, draws // 50), rng.normal(size=draws // 50)
        m = rng.random((rate.size, 4)) < rate[:, None]
        theta = rng.normal(size=(*m.shape, 2)) / np.sqrt(rng.chisquare(5, (*m.shape, 1)) / 5)
        score = unit * np.einsum("sj,sjt,ijt->si", m, theta, terms)
        risk = rounded_risk(score / 2 + centre[:, None] * CENTRE + 0.2 * X[:, 2], Y)
        totals.append(np.exp(-30 * risk) @ np.c_[np.ones(rate.size), m, rate, centre, risk])
    return weighted_mean(np.array(totals)[:, 1:], np.array(totals)[:, 0])


@quick_and_full
def test_a_hyperprior_and_added_terms_match_weighted_prior_draws(effort):
    with pm.Model() as model:
        score = tiny_score(rate=pm.Beta("rate", 2, 3), prior=AutoPrior(slab_df=5))
        total = score / 2 + pm.Normal("centre") * CENTRE + 0.2 * X[:, 2]
        ranking_potential("ranking", pm.Deterministic("total", total), inverse_temperature=30)
        idata = pm.sample(effort.draws(12_000), tune=300, chains=2, **QUIET)
    chosen = {step: [v.name for v in own] for step, own in assign_step_methods(model)[1].items()}
    assert chosen[ModelJump] == ["f_included"] and chosen[CoefficientSlice] == ["f_coefficient"]

    draws = idata.posterior.to_dataset().stack(sample=("chain", "draw")).transpose("sample", ...)
    risk = rounded_risk(draws["total"].values, Y)
    found = chain_mean(np.c_[draws["f_included"], draws["rate"], draws["centre"] / 2, 5 * risk])
    truth = weighted_prior_draws(parts_of(model).unit, effort.draws(2_000_000))
    scale = np.array([1, 1, 1, 1, 1, 0.5, 5])
    truth = Estimate(truth.value * scale, truth.error * scale, truth.df)
    assert_agree(found, truth, within=0.03 * effort.slack)

    result = read_trace(idata, model)
    np.testing.assert_allclose(result.inclusion_, draws["f_included"].mean("sample"))
    np.testing.assert_allclose(result._posterior.run.risk.ravel(), risk, atol=2e-3)
    np.testing.assert_allclose(result.summary()["prior"], 0.4, atol=0.03)
    assert {"rate", "centre"} <= set(result.diagnose().quantities.index)
    own = draws["f_coefficient"].values[:, :2] * draws["f_included"].values[:, :1]
    effect = own @ [f(X[:, 0]) - f(X[:, 0]).mean() for f in FUNCTIONS] * parts_of(model).unit / 2
    expected = (effect / draws["total"].values.std(axis=1)[:, None]).mean(axis=0)
    np.testing.assert_allclose(result.effect("x0", X[:, 0])["effect"], expected, atol=1e-5)


@quick_and_full
def test_rates_on_a_wide_table_move_freely_under_their_prior(effort):
    x, block = generator().normal(size=(20, 300)), np.arange(300) // 100
    with pm.Model() as model:
        # Two add to the log odds, and so move with the indicators. The other does not.
        own, other = pm.Beta("own", 2, 18, shape=2), pm.Normal("other", -1.5, 0.05)
        rate = pm.math.stack([own[0], 0.5 - pm.math.erf(-other) / 2, own[1]])[block]
        score = sparse_score("f", x, x[:, 0] > np.median(x[:, 0]), rate=rate, dictionary="linear")
        ranking_potential("ranking", score, inverse_temperature=0)
        idata = pm.sample(effort.draws(4_000), tune=100, chains=2, **QUIET)
    drawn = stats.beta.cdf(idata.posterior["own"].values.reshape(-1, 2), 2, 18)
    found = chain_mean(np.c_[drawn, drawn > 0.8])
    assert_agree(found, np.array([0.5, 0.5, 0.2, 0.2]), within=0.08 * effort.slack)
    assert read_trace(idata, model).inclusion_[:100].mean() == pytest.approx(0.1, abs=0.02)


@quick_and_full
def test_an_offset_beside_a_surrogate_matches_weighted_prior_draws(effort):
    rng = np.random.default_rng(1)
    x, offset = rng.uniform(-1, 1, (300, 2)), rng.normal(size=300)
    y = rng.random(300) < expit(2 * x[:, 0] + 0.3 * x[:, 1] + offset)
    with pm.Model() as model:
        score = sparse_score("f", x, y, dictionary=FUNCTIONS[:1], prior=SpikeSlab(1.0))
        ranking_potential("ranking", score + offset, y, 400)
        idata = pm.sample(effort.draws(8_000), tune=200, chains=2, **QUIET)
    assert idata.sample_stats["leap_accepted"].sum() > 0

    grid, totals = stats.norm.ppf((np.arange(150) + 0.5) / 150), np.zeros(4)
    for m, mass in ((0, 0), 2), ((1, 0), 1), ((0, 1), 1), ((1, 1), 2):
        theta = np.array(list(itertools.product(*(grid if own else [0.0] for own in m))))
        weight = np.exp(-400 * rounded_risk(parts_of(model).unit * theta @ x.T + offset, y))
        totals += mass * weight @ np.c_[np.ones(len(theta)), theta != 0, theta[:, 0]] / len(theta)
    included = idata.posterior["f_included"].values.reshape(-1, 2)
    slope = idata.posterior["f_coefficient"].values[..., 0].ravel() * included[:, 0]
    truth = Estimate(totals[1:] / totals[0], 0.002)
    assert_agree(chain_mean(np.c_[included, slope]), truth, within=0.03 * effort.slack)


def test_the_pieces_make_the_model_of_ranking_model():
    whole = ranking_model(X, Y)
    with pm.Model() as own:
        ranking_potential("ranking", sparse_score("", X, Y))
    point = {"included": np.int8([1, 0, 1, 1])}
    point["coefficient"] = generator().normal(size=len(whole.coords["term"]))
    assert own.compile_logp()(point) == whole.compile_logp()(point)


def test_a_trace_gives_the_tables_of_a_fit():
    settings = {"prior": SpikeSlab(0.5, forced=[2], forced_scale=3), "monotone": {0: 1}}
    with ranking_model(X, Y, **settings):
        result = read_trace(pm.sample(1500, tune=200, chains=2, **QUIET))
    ranker = GibbsRanker(**settings, random_state=seed()).fit(X, Y)
    assert result.inverse_temperature_ == ranker.inverse_temperature_
    columns = ["inclusion", "prior", "importance"]
    found, expected = (x.summary().sort_index()[columns] for x in (result, ranker))
    pd.testing.assert_frame_equal(found, expected, atol=0.08)


def test_lambda_falls_when_a_discrete_offset_explains_the_covariates():
    rng = generator()
    offset = rng.integers(2, size=1000)
    x, y = rng.normal(size=(1000, 5)), rng.random(1000) < expit(4 * offset - 2)
    x[:, 0] += 2 * offset
    with pm.Model() as model:
        ranking_potential("ranking", sparse_score("f", x, y) + offset)
    parts = parts_of(model)
    assert parts.ranking.inverse_temperature < parts.problem.inverse_temperature / 2


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ranking_potential("r", tiny_score(), Y, pm.HalfNormal("t")), "normalising"),
        (lambda: ranking_potential("r", tiny_score(), ~Y), "y differs"),
        (lambda: ranking_potential("r", tiny_score(), strata=CENTRE), "strata to sparse_score"),
        (lambda: ranking_potential("r", pm.Normal("s", shape=36), Y), "needs y and a number"),
        (lambda: ranking_potential("r", tiny_score() ** 2), "give a number"),
        (lambda: ranking_potential("r", tiny_score() ** 2, Y, 9), "factor . sparse_score"),
        (lambda: ranking_potential("r", -1 * tiny_score(), Y, 9), "positive factor"),
        (lambda: ranking_potential("r", tiny_score() * (1 + CENTRE), Y, 9), "in every row"),
        (lambda: pm.Normal("y", tiny_score(), observed=X[:, 0]), "'y' depends"),
        (tiny_score, "no ranking_potential"),
        (lambda: tiny_score() + sparse_score("g", X, Y), "already has"),
        (lambda: tiny_score(rate=pm.Normal("rate"), prior="auto"), "between 0 and 1"),
        (lambda: tiny_score(rate=[0.1, 0.2], prior="auto"), "each of 4 columns"),
        (lambda: tiny_score(rate=0.1), "must be 'auto'"),
        (lambda: SpikeSlab(pm.Beta("alpha", 1, 1)), "see sparse_score"),
    ],
)
def test_what_the_steps_cannot_follow_is_refused(build, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        build()
        pm.sample(5, tune=0, chains=1, **QUIET)


def test_labelled_rates_are_matched_by_name():
    rate = pd.Series([0.4, 0.1, 0.3, 0.2], ["x3", "x0", "x2", "x1"])
    with pm.Model() as model:
        tiny_score(rate=rate, prior="auto")
    np.testing.assert_allclose(parts_of(model).rate.eval(), [0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize("temperature", ["auto", 20])
def test_changed_data_are_never_used_with_an_old_lambda_or_old_draws(temperature):
    with pm.Model():
        ranking_potential("r", tiny_score() + pm.Data("offset", X[:, 1]), Y, temperature)
        idata = pm.sample(5, tune=0, chains=1, **QUIET)
        pm.set_data({"offset": 0 * X[:, 1]})
        with pytest.raises(ValueError, match="'offset' have changed"):
            read_trace(idata)
        with pytest.raises(ValueError) if temperature == "auto" else nullcontext():
            pm.sample(5, tune=0, chains=1, **QUIET)


def test_a_trace_without_the_coefficients_is_refused():
    with ranking_model(X, Y):
        idata = pm.sample(5, tune=0, chains=1, var_names=["included"], **QUIET)
        with pytest.raises(ValueError, match="lacks 'coefficient'"):
            read_trace(idata)
