"""Each covariate's prior inclusion, and the scale of the forced ones."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from seeds import generator, seed
from shaped import enumerate_blocks, terms_of
from small_fits import estimates, problem_of, quick
from tolerance import assert_agree, quick_and_full
from truth import paper_mass, plain_risk, tiny_problem

from concordant import GibbsRanker, SurvivalRanker
from concordant.models import AutoPrior, BetaBinomial, SpikeSlab
from concordant.models._priors.law import model_law


@pytest.mark.parametrize("spread", [0, 1, 8])
def test_the_summary_has_the_prior_inclusion_that_enumeration_gives(spread):
    rng, d = generator(), 9
    X, weights = rng.normal(size=(20, d + 2)), np.exp(spread * rng.normal(size=d + 2))
    X[:, -1] = 1
    prior = SpikeSlab(0.8, weights=weights, forced=[d])
    ranker = quick(prior=prior, draws=2, tune=0).fit(X, np.arange(20) % 2)
    models = np.array(list(itertools.product((0, 1), repeat=d)))
    size, mass = models.sum(axis=1), np.prod(weights[:d] ** models, axis=1)
    mass *= 0.8**size / np.bincount(size, mass)[size]
    table = ranker.summary(None).loc[ranker.inclusion_.index]
    assert_allclose(table["prior"], [*(mass @ models / mass.sum()), 1, 0], rtol=1e-8)
    assert table.index[table["forced"]].tolist() == ["x9"]
    ax = ranker.plot_inclusion(None)
    assert "x9 (forced)" in [label.get_text() for label in ax.get_yticklabels()]
    assert_allclose(ax.lines[-1].get_xdata(), ranker.summary(None)["prior"])


def test_prior_inclusions_add_up_to_the_expected_size_among_many_uneven_weights():
    weights, names = np.exp(4 * generator().normal(size=1500)), [f"x{j}" for j in range(1500)]
    law = model_law(BetaBinomial(400, weights=weights), names, np.arange(1500), False)
    assert law.inclusion.sum() == pytest.approx(400)
    assert (np.diff(law.inclusion[weights.argsort()]) >= -1e-12).all()


@quick_and_full
def test_a_forced_scale_matches_enumeration(effort):
    X, y = tiny_problem()
    settings = {"dictionary": "legendre", "inverse_temperature": 40}
    prior = SpikeSlab(0.5, forced=[2], forced_scale=4)
    terms = terms_of(problem_of(X, y, prior=prior, **settings))
    terms[2] *= 4

    def mass(m):
        return m[2] * paper_mass(0.5)((*m[:2], m[3]))

    truth = enumerate_blocks(terms, [0] * 4, y, 40, mass, draws=effort.draws(200_000))
    ranker = GibbsRanker(prior=prior, draws=effort.draws(8000), random_state=seed(), **settings)
    inclusion, risk = estimates(ranker.fit(X, y))
    assert_agree(inclusion, truth[0], within=0.025 * effort.slack)
    assert_agree(risk, truth[1], within=0.003 * effort.slack)
    # The kept draws, and the PyMC model, give the scores that the chains saw.
    risks = ranker.idata_["exact"]["risk"].values.ravel()
    assert np.mean(np.isclose(plain_risk(ranker.score_draws(X, None)[:500], y), risks[:500])) > 0.95
    model, theta = ranker.model_, generator().normal(size=sum(x.shape[1] for x in terms))
    found = model["risk"].eval(
        {model["included"]: np.ones(4, np.int8), model["coefficient"]: theta}
    )
    assert found == pytest.approx(plain_risk(np.hstack(terms) @ theta, y))


def test_forced_covariates_are_not_shrunk_like_one_gene_among_hundreds():
    rng, n = generator(), 1200
    factor, X = rng.normal(size=n), rng.normal(size=(n, 404))
    X[:, 4:] += 0.3 * factor[:, None]
    time = rng.exponential(np.exp(-factor - 0.7 * X[:, :4].sum(axis=1)))
    y = pd.DataFrame({"time": np.minimum(time, 2), "event": time < 2})
    options = {"draws": 40, "chains": 2, "tune": 30, "random_state": seed(), "progressbar": False}
    own, shared = (
        SurvivalRanker(prior=AutoPrior(150, forced=range(4), forced_scale=scale), **options)
        for scale in (None, 1)
    )
    for ranker in (own, shared):
        ranker.fit(X[:200], y[:200])
    assert own.prior_.forced_scale > 2 * shared.prior_.forced_scale
    assert own.score(X[200:], y[200:]) > shared.score(X[200:], y[200:])
