"""`GroupedPrior` and `Horseshoe`, against enumeration and on known truths."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit
from seeds import generator, seed
from small_fits import estimates, problem_of
from tolerance import Estimate, assert_agree, assert_usually, chain_mean, quick_and_full
from truth import FUNCTIONS, enumerate_posterior, rounded_risk, tiny_problem, weighted_mean

from concordant import GibbsRanker, OrdinalRanker, Panel, SurvivalRanker
from concordant.models import (
    GroupedPrior,
    Horseshoe,
    compare_priors,
    discover,
    ranking_model,
    read_trace,
)
from concordant.models._inference.evidence import log_evidence

X, Y = tiny_problem()
GROUPED = GroupedPrior({"a": [0, 1], "b": [1, 2]}, 0.5, weights={3: 2.0}, slab_df=3)
SHORT = {"draws": 100, "tune": 60, "chains": 2, "random_state": seed(), "progressbar": False}
QUIET = {"random_seed": seed(), "quiet": True, "compute_convergence_checks": False, "cores": 1}


def grouped_mass(only_if_enriched=None):
    """Sum the manual's formula over the levels."""
    shape, weight = 1.0, np.array([1, 1, 1, 2]) / 1.25
    bases = np.geomspace(*stats.gamma.ppf([1e-3, 1 - 1e-8], shape), 24)
    level = np.r_[0.5**0.5, np.full(5, (1 - 0.5**0.5) / 5)]

    def mass(m):
        total = 0.0
        for base, a, b in itertools.product(bases, range(6), range(6)):
            odds = weight * base * 0.5 / 3.5 * 2.0 ** np.array([a, a + b, b, 0])
            chance = base * np.exp(-base) * level[a] * level[b] * np.prod(odds**m / (1 + odds))
            total += chance * (only_if_enriched is None or (a, b)[only_if_enriched] > 0)
        return total

    return mass


def grouped_truth(effort):
    masses = [grouped_mass(k) for k in (None, 0, 1)]
    found = [enumerate_posterior(X, Y, 55.0, x, 3, draws=effort.draws(200_000)) for x in masses]
    enriched = [(1 - 0.5**0.5) * np.exp(x.log_z.value - found[0].log_z.value) for x in found[1:]]
    return found[0], Estimate(np.array(enriched), found[0].log_z.error)


@quick_and_full
def test_the_grouped_prior_matches_enumeration(effort):
    settings = {"dictionary": FUNCTIONS, "prior": GROUPED, "inverse_temperature": 55.0}
    ranker = GibbsRanker(**settings, draws=effort.draws(8_000), random_state=seed()).fit(X, Y)
    (inclusion, risk), (truth, enriched) = estimates(ranker), grouped_truth(effort)
    assert_agree(inclusion, truth.inclusion, within=0.02 * effort.slack)
    assert_agree(risk, truth.risk, within=0.002 * effort.slack)
    table = ranker.pathways().sort_index()
    found = Estimate(table["enriched"].to_numpy(), table["mcse"].to_numpy(), 47)
    assert_agree(found, enriched, within=0.04 * effort.slack)
    assert table["rate"]["a"] == pytest.approx(ranker.inclusion_[:2].mean())

    models = np.array(list(itertools.product((0, 1), repeat=4)))
    mass = np.array(list(map(grouped_mass(), models)))
    before = ranker.summary().sort_index()["prior"]
    np.testing.assert_allclose(before, mass @ models / mass.sum())
    log_z, error = log_evidence(ranker._problem, generator())
    assert abs(log_z - truth.log_z.value) < 0.2 + 4 * error


@quick_and_full
def test_the_grouped_model_in_pymc_matches_enumeration(effort):
    model = ranking_model(X, Y, dictionary=FUNCTIONS, prior=GROUPED, inverse_temperature=55.0)
    idata = pm.sample(effort.draws(10_000), tune=200, chains=2, model=model, **QUIET)
    truth, enriched = grouped_truth(effort)
    included = chain_mean(idata.posterior["included"].values.reshape(-1, 4) > 0)
    assert_agree(included, truth.inclusion, within=0.025 * effort.slack)
    found = chain_mean(idata.posterior["enrichment"].values.reshape(-1, 2) > 0)
    assert_agree(found, enriched, within=0.04 * effort.slack)
    table = read_trace(idata, model).pathways().sort_index()
    np.testing.assert_allclose(table["enriched"], found.value, atol=1e-3)

    logp, m = model.compile_logp(vars=model.free_RVs[:3]), np.array([1, 0, 0, 1])
    fixed = {"included": m, "coefficient": np.ones(8)}
    total = sum(
        np.exp(logp(fixed | {"enrichment": np.array([a, b]), "base_level": np.array(base)}))
        for a, b, base in itertools.product(range(6), range(6), range(24))
    )
    mass = grouped_mass()
    assert total == pytest.approx(mass(m) / sum(map(mass, itertools.product((0, 1), repeat=4))))


def horseshoe_blocks(rng, shape, tau):
    local = tau * np.abs(rng.standard_cauchy((*shape, 1)))
    return local / np.sqrt(1 + local**2) * rng.normal(size=(*shape, 2))


@quick_and_full
@pytest.mark.parametrize("n", [36, 300], ids=["exact moves", "with a surrogate"])
def test_the_horseshoe_matches_weighted_prior_draws(n, effort):
    (x, y), rng, totals = tiny_problem(n), generator(3), []
    terms = np.stack([f(x) for f in FUNCTIONS], axis=2)
    for _ in range(50):
        theta = horseshoe_blocks(rng, (effort.draws(200_000 // n), 4), 0.5 / 3.5)
        effects = np.einsum("sjt,ijt->sji", theta, terms)
        score = effects.sum(axis=1)
        risk, sizes = rounded_risk(score, y), effects.std(axis=2) / score.std(axis=1)[:, None]
        totals.append(np.exp(-55 * risk) @ np.c_[np.ones(risk.size), sizes, 10 * risk])
    truth = weighted_mean(np.array(totals)[:, 1:], np.array(totals)[:, 0])
    settings = {"dictionary": FUNCTIONS, "prior": Horseshoe(0.5), "inverse_temperature": 55}
    ranker = GibbsRanker(**settings, draws=effort.draws(6_000), random_state=seed()).fit(x, y)
    exact = ranker.idata_["exact"].to_dataset().sortby("covariate")
    found = np.c_[exact["importance"].values.reshape(-1, 4), 10 * exact["risk"].values.ravel()]
    assert_agree(chain_mean(found), truth, within=0.03 * effort.slack)


def test_the_horseshoes_density_in_pymc_is_the_integral_over_its_scale():
    model = ranking_model(X, Y, dictionary=FUNCTIONS, prior=Horseshoe(0.5), inverse_temperature=1)
    local = stats.halfcauchy.ppf((np.arange(200_000) + 0.5) / 200_000, scale=0.5 / 3.5)
    variance, logp = local**2 / (1 + local**2), model.compile_logp(vars=[model["coefficient"]])
    theta = np.array([[0.03, -0.02], [0.1, 0.2], [-0.6, 0.4], [1.5, 1.0]])
    density = np.exp(-(theta**2).sum(axis=1)[:, None] / variance / 2) / (2 * np.pi * variance)
    found = logp({"included": np.ones(4, np.int8), "coefficient": theta.ravel()})
    assert found == pytest.approx(np.log(density.mean(axis=1)).sum(), abs=0.08)
    drawn = pm.draw(model["coefficient"], 3000, random_seed=seed()).reshape(-1, 4, 2)
    expected = horseshoe_blocks(generator(), (20_000,), 0.5 / 3.5)
    assert stats.ks_2samp(drawn[:, 0, 0], expected[:, 0]).pvalue > 1e-4


def pathway_sample(stream, n=150):
    rng = generator(stream)
    x = pd.DataFrame(rng.normal(size=(n, 200))).add_prefix("g")
    signal = x.iloc[:, :10] @ rng.choice([-1.2, 1.2], 10) + rng.logistic(size=n)
    return x, signal, {f"p{k}": list(x.columns[20 * k : 20 * k + 20]) for k in range(10)}


def test_a_true_pathway_is_named_and_random_ones_are_not():
    def holds(stream):
        x, signal, pathways = pathway_sample(stream)
        shuffled = generator(stream).permutation(x.columns).reshape(10, 20)
        found = [
            GibbsRanker(prior=GroupedPrior(own), **SHORT).fit(x, signal > 0).pathways()["found"]
            for own in (pathways, dict(enumerate(shuffled)))
        ]
        return list(found[0].index[found[0]]) == ["p0"] and not found[1].any()

    assert_usually(holds, rate=0.15, trials=7)


def test_a_signal_in_every_column_names_no_block():
    def holds(stream):
        x = generator(stream).normal(size=(200, 100))
        prior = GroupedPrior({"most": range(85), "rest": range(85, 100)}, expected_size=2)
        return (
            not GibbsRanker(prior=prior, **SHORT).fit(x, x.sum(axis=1) > 0).pathways().found.any()
        )

    assert_usually(holds, rate=0.1, trials=7)


def test_a_block_of_most_columns_leaves_the_expected_size_near_the_defaults():
    x = generator().normal(size=(300, 100))
    priors = GroupedPrior({"most": range(95), "rest": range(95, 100)}), "auto"
    grouped, usual = (problem_of(x, x.sum(axis=1) > 0, "linear", own, 1.0).prior for own in priors)
    assert grouped.expected_size > usual.expected_size / 2


def test_belonging_to_an_enriched_pathway_is_no_finding():
    def holds(stream):
        x, signal, pathways = pathway_sample(stream, n=250)
        ranker = GibbsRanker(prior=GroupedPrior(pathways), **SHORT)
        sets = discover(ranker, x, signal > 0).sets["covariates"]
        true = np.array([not set(names).isdisjoint(x.columns[:10]) for names in sets])
        return true.sum() >= 6 and np.sum(~true) <= 1

    assert_usually(holds, rate=0.15, trials=7)


@pytest.mark.parametrize("kind", [GibbsRanker, OrdinalRanker, SurvivalRanker])
@pytest.mark.parametrize("grouped", [True, False], ids=["grouped", "horseshoe"])
def test_every_ranker_learns_saves_and_loads(kind, grouped, tmp_path):
    x, signal, pathways = pathway_sample(0, n=450)
    times = pd.DataFrame({"time": np.exp(-signal), "event": np.arange(450) % 4 > 0})
    y = {GibbsRanker: signal > 0, OrdinalRanker: signal, SurvivalRanker: times}[kind]
    prior = GroupedPrior(pathways, forced=["g25"]) if grouped else Horseshoe()
    ranker = kind(prior=prior, **SHORT | {"draws": 30}).fit(x[:150], y[:150])
    assert ranker.score(x[150:], y[150:]) > 0.65
    ranker.save(tmp_path / "fit.nc")
    loaded = kind.load(tmp_path / "fit.nc")
    assert (loaded.prior, loaded.prior_) == (prior, ranker.prior_)
    pd.testing.assert_frame_equal(loaded.diagnose().quantities, ranker.diagnose().quantities)
    if grouped:
        pd.testing.assert_frame_equal(loaded.pathways(), ranker.pathways())
        assert loaded.pathways()["size"]["p1"] == 19


def test_the_studies_take_the_new_priors():
    x, signal, pathways = pathway_sample(1, n=200)
    x, pathways = x.iloc[:, :60], dict(list(pathways.items())[:3])
    grouped = GibbsRanker(prior=GroupedPrior(pathways), **SHORT)
    assert "Enriched pathways: p0 (" in repr(discover(grouped, x, signal > 0))
    assert set(Panel(grouped, 3).fit(x, signal > 0).covariates_) <= set(pathways["p0"])
    priors = {"grouped": GroupedPrior({"a": [0], "b": [2, 3]}), "horseshoe": Horseshoe()}
    table = compare_priors(X, Y, priors, cv=2, random_state=seed(), progressbar=False).table
    assert table["converged"].all() and (table["log_z"] < 0).all() and table["auc"].min() > 0.6


def test_overlapping_pathways_have_the_prior_inclusion_of_their_draws():
    x = generator().normal(size=(30, 12))
    x[:, 5] = 1
    prior = GroupedPrior({k: range(k, 7) for k in range(6)} | {"flat": [5]}, 2, forced=[0])
    problem, rng = problem_of(x, expit(x[:, 0]) > 0.5, "linear", prior, 1.0), generator(1)
    drawn = np.array([problem.draw_prior(rng)[0] > 0 for _ in range(3000)])
    assert_agree(chain_mean(drawn), problem.pathways.inclusion, within=0.07)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GroupedPrior(["a"]), "must be a dict"),
        (lambda: GroupedPrior({"a": "x1"}), r"pathways\['a'\] must be a list"),
        (lambda: GroupedPrior({"a": []}), "one or more"),
        (lambda: GibbsRanker(prior=GroupedPrior({"a": ["x1", "z"]})).fit(X, Y), "'a' names.*'z'"),
        (lambda: Horseshoe(forced=[1]), "takes no weights"),
        (lambda: GibbsRanker(prior=Horseshoe(4)).fit(X, Y), "less than the number"),
        (lambda: GibbsRanker(**SHORT).fit(X, Y).pathways(), "needs a fit with a GroupedPrior"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def large_blocks(inverse_temperature):
    x = generator().normal(size=(20, 700))
    blocks = {"large": range(500), "small": range(500, 530), "across": range(480, 600)}
    prior = GroupedPrior(blocks, 8, weights={0: 30.0}, forced=[1])
    return problem_of(x, x[:, 0] > np.median(x[:, 0]), "linear", prior, inverse_temperature)


def test_large_blocks_have_the_prior_inclusion_of_their_draws():
    pathways, rng = large_blocks(1.0).pathways, generator(1)
    assert pathways.step[0] < pathways.step[2] < pathways.step[1] == pytest.approx(np.log(2))
    some = [0, 1, 2, 490, 510, 550, 650]
    rates = [expit(pathways.log_odds(pathways.draw_levels(rng))[some]) for _ in range(10_000)]
    assert_agree(chain_mean(np.array(rates)), pathways.inclusion[some], within=0.02)


@quick_and_full
def test_a_chain_on_large_blocks_visits_every_level_as_the_prior_does(effort):
    problem = large_blocks(0.0)
    chain, found = problem.chain(generator(2)), []
    chain.warm_up(100)
    for _ in range(effort.draws(12_000)):
        chain.draw()
        found.append([*(chain.enrichment.levels[:3] > 0), chain.included.sum() / 50])
    truth = np.r_[[problem.prior.enriched] * 3, problem.pathways.inclusion.sum() / 50]
    assert_agree(chain_mean(np.array(found)), truth, within=0.08 * effort.slack)
