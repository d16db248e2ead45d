"""`to_datatree`, and what ArviZ makes of it."""

from functools import cache

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from seeds import generator, seed
from small_fits import mixed
from tolerance import Z, assert_agree, chain_mean, sample_mean
from truth import FUNCTIONS, enumerate_posterior, paper_mass, plain_risk, tiny_problem

import concordant
from concordant import GibbsRanker, OrdinalRanker, SurvivalRanker
from concordant.models import GroupedPrior, Horseshoe, SpikeSlab
from concordant.models._inference.log_prior import log_direction
from concordant.models._moves.slab import Slab
from concordant.models._posterior.draws import Draws

X, Y = tiny_problem()
SHORT = {"draws": 60, "tune": 40, "chains": 2, "random_state": seed(), "progressbar": False}
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@cache
def tiny():
    settings = {"dictionary": FUNCTIONS, "prior": SpikeSlab(0.5), "inverse_temperature": 55}
    ranker = GibbsRanker(**settings, draws=2000, random_state=seed()).fit(X, Y)
    return ranker, ranker.to_datatree(X, Y, random_state=seed())


def flat(variable):
    return variable.values.reshape(-1, *variable.shape[2:])


def test_the_draws_are_the_rankers():
    ranker, x, y = mixed()
    tree = ranker.to_datatree(x, y)
    posterior, summary = tree["posterior"], ranker.summary(None)
    assert_allclose(flat(posterior["score"]), ranker.score_draws(x, None), atol=1e-12)
    assert list(posterior["row"]) == list(x.index)
    for name in posterior["covariate"].values:
        own = posterior.to_dataset().sel(covariate=name)
        assert own["importance"].mean() == pytest.approx(summary["importance"][name])
        assert ((own["importance"] > 0) <= own["included"]).all()
        if np.isfinite(at := tree["constant_data"]["value"].sel(covariate=name).values).all():
            expected = ranker.effect(name, at)["effect"]
            assert_allclose(flat(own["effect"]).mean(axis=0, dtype=float), expected, atol=1e-5)


def test_the_prior_and_the_densities_follow_their_formulas():
    _, tree = tiny()
    truth = enumerate_posterior(X, Y, 0.0, paper_mass(0.5), draws=3000)
    prior = tree["prior"].to_dataset().sortby("covariate")
    assert_agree(sample_mean(flat(prior["included"]) > 0), truth.inclusion, within=0.12)
    assert_agree(sample_mean(flat(prior["risk"])), truth.risk, within=0.02)
    assert_allclose(flat(prior["risk"]), plain_risk(flat(prior["score"]).round(9), Y), atol=2e-3)
    mass = list(map(paper_mass(0.5), flat(tree["posterior"]["included"]).tolist()))
    assert_allclose(np.exp(flat(tree["log_prior"]["model"])), np.array(mass) / 1.9375)
    loss = tree["log_likelihood"]["tempered_loss"].sum("part")
    assert_allclose(loss, -55 * tree["posterior"]["risk"], atol=1e-9)


def test_scaling_the_loss_gives_the_posterior_at_another_lambda():
    _, tree = tiny()
    loss = flat(tree["log_likelihood"].to_dataset().to_dataarray().sum(["variable", "part"]))
    weight = np.exp(0.25 * (loss - loss.max()))
    included = flat(tree["posterior"]["included"].sortby("covariate"))
    mean = weight @ included / weight.sum()
    found = chain_mean(weight[:, None] * (included - mean) / weight.mean())._replace(value=mean)
    truth = enumerate_posterior(X, Y, 68.75, paper_mass(0.5), draws=20_000)
    assert_agree(found, truth.inclusion, within=0.06)


@pytest.mark.parametrize(
    "slab", [Slab.student(3), Slab.of_components(np.array([0.01, 1]), np.array([0.7, 0.3]))]
)
def test_a_directions_density_is_the_integral_over_its_length(slab):
    values = np.float32([0.3, -0.1, 2.0, 0.05, 0.4, 1.0])
    draws = Draws(1, np.array([0, 2, 5, 6]), np.array([0, 3]), np.arange(3), values)

    def density(block):
        if not slab.mixture.size:
            return stats.multivariate_t(np.zeros(block.size), df=3).pdf(block)
        return np.prod(stats.norm.pdf(block, scale=[[0.1], [1]]), axis=1) @ [0.7, 0.3]

    def along(law):
        return integrate.quad(lambda r: r**5 * law(r * values), 0, 60, points=[0.1, 1, 5])[0]

    own = along(lambda x: np.prod([density(block) for block in np.split(x, [2, 5])]))
    expected = np.log(own / along(lambda x: stats.norm.pdf(x).prod()))
    assert_allclose(log_direction(slab, draws), [0, expected], atol=0.03)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter.*power-scaled")
def test_arviz_checks_run_and_loo_gives_no_number():
    ranker, tree = tiny()
    table = az.psense_summary(tree, var_names=["risk", "model_size", "importance"])
    assert table["likelihood"]["risk"] > 0.1 and table["prior"]["model_size"] > 0.05
    assert az.plot_prior_posterior(tree, var_names=["risk", "importance"]).viz["figure"].item().axes
    assert az.plot_ppc_pava(tree).viz["figure"].item().axes
    plt.close("all")
    drawn = flat(tree["posterior_predictive"]["y"])
    assert_allclose(drawn.mean(axis=0), ranker.predict_proba(X)[:, 1], atol=(Z + 1) / 2 / 8000**0.5)
    with pytest.raises(TypeError, match="loo_does_not_apply"):
        az.loo(tree)
    with pytest.warns(UserWarning):
        assert np.isnan(az.loo(tree, var_name="tempered_loss").elpd)


def test_simulated_times_and_amounts_follow_the_predictions():
    rng, strata = generator(), np.arange(200) % 2
    x = rng.normal(size=(200, 2))
    amount = x[:, 0] + 2 * strata + rng.normal(size=200)
    times = pd.DataFrame({"time": np.exp(-amount), "event": rng.random(200) < 0.7})
    ranker = SurvivalRanker(**SHORT | {"draws": 500}).fit(x, times, strata=strata)
    tree = ranker.to_datatree(x[:9], times[:9], [0], strata=strata[:9])
    survival = np.asarray(ranker.predict_survival(x[:9], [0.4], strata[:9])).ravel()
    assert_allclose((flat(tree["posterior_predictive"]["time"]) > 0.4).mean(0), survival, atol=0.07)
    assert_allclose(tree["observed_data"]["event"], times["event"][:9])
    ranker = OrdinalRanker(**SHORT | {"draws": 500}).fit(x, amount, strata=strata)
    for own in None, strata[:9]:
        drawn = flat(ranker.to_datatree(x[:9], amount[:9], strata=own)["posterior_predictive"]["y"])
        assert_allclose(drawn.mean(axis=0), ranker.predict(x[:9], own), atol=0.25)


@pytest.mark.parametrize("prior", ["auto", Horseshoe(), GroupedPrior({"a": [0, 1]}, forced=[2])])
def test_a_loaded_ranker_gives_the_same_tree_from_its_own_rows_only(prior, tmp_path):
    weight = 1 + np.arange(36) % 3
    ranker = GibbsRanker(prior=prior, **SHORT).fit(X, Y, sample_weight=weight)
    ranker.save(tmp_path / "fit.nc")
    loaded = GibbsRanker.load(tmp_path / "fit.nc")
    assert loaded.to_datatree(X, Y, sample_weight=weight).equals(ranker.to_datatree(X, Y))
    with pytest.raises(ValueError, match="needs the rows of its fit"):
        loaded.to_datatree(X, Y)


def test_wide_data_show_the_leading_covariates_within_the_memory_limit():
    x = generator().normal(size=(40, 500))
    ranker = GibbsRanker(prior=SpikeSlab(0.5), **SHORT).fit(x, x[:, 77] > 0)
    names = ranker.to_datatree(x, x[:, 77] > 0)["posterior"]["covariate"].values
    assert len(names) == 300 and names[0] == "x77"
    limit = concordant.get_memory_limit()
    try:
        concordant.set_memory_limit(0.01)
        assert ranker.to_datatree(x, x[:, 77] > 0).nbytes < 0.01 * 2**30
    finally:
        concordant.set_memory_limit(limit)
    with pytest.raises(ValueError, match="no column named 'age'"):
        ranker.to_datatree(x, x[:, 77] > 0, ["age"])


def test_the_verdict_tests_what_arviz_does():
    x = generator().normal(size=(100, 12))
    ranker = GibbsRanker(random_state=seed()).fit(
        x, 2 * x[:, 5] + x[:, 2] + x[:, 0] * x[:, 1] / 3 > 0
    )
    posterior, table = ranker.idata_["posterior"], ranker.diagnose().quantities
    assert not az.diagnose(ranker.idata_, show_diagnostics=False)
    assert list(posterior["covariate"]) == ["x5", "x2"]
    gaps = (ranker.inclusion_ - 0.5).abs()
    assert gaps[posterior["doubtful"].item()] == gaps.min()
    tail = az.ess(ranker.idata_, method="tail")["importance"]
    assert_allclose(table["ess_tail"].filter(like="importance"), tail, rtol=0.15)
