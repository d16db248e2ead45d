"""The sampler, each of its moves and every prior, against exact enumeration."""

import itertools
from functools import cache

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from small_fits import problem_of
from truth import FUNCTIONS, enumerate_posterior, paper_mass, sorted_risk, tiny_problem

from concordant import GibbsRanker
from concordant.models import BetaBinomial, Dense, SpikeSlab, ranking_model
from concordant.models._design.score import additive_score
from concordant.models._inference.evidence import log_evidence
from concordant.models._moves.adaptation import Adaptation
from concordant.models._moves.chance import make_lottery
from concordant.models._moves.jumps import ATTEMPTS, jump, make_proposals
from concordant.models._moves.leaps.leap import leap
from concordant.models._moves.leaps.surrogate import fit_surrogate
from concordant.models._moves.slices import move_coefficients, turn_and_slice
from concordant.models._moves.state import Position
from concordant.models._posterior import diagnosis
from concordant.models._support.compile import boxed

X, Y = tiny_problem()
TEMPERATURE = 55.0
WEIGHTS = np.array([0.3, 4.0, 1.0, 2.0])


def weighted_mass(m):
    k = sum(m)
    rivals = sum(WEIGHTS[list(c)].prod() for c in itertools.combinations(range(4), k))
    return 0.7**k * WEIGHTS[np.array(m, dtype=bool)].prod() / rivals


def beta_binomial_mass(m):
    return stats.betabinom.pmf(sum(m), 4, 2, 2 * (4 / 1.5 - 1)) * paper_mass(1)(m)


PRIORS = {
    "paper": (SpikeSlab(0.5), paper_mass(0.5)),
    "beta-binomial": (BetaBinomial(1.5, 2), beta_binomial_mass),
    "weights": (SpikeSlab(0.7, weights=WEIGHTS), weighted_mass),
    "forced": (SpikeSlab(0.5, forced=[2]), lambda m: m[2] * paper_mass(0.5)((*m[:2], m[3]))),
    "heavy tails": (SpikeSlab(1.5, slab_df=1.5), paper_mass(1.5)),
    "dense": (Dense(), lambda m: float(all(m))),
}


@cache
def exact(name, temperature=TEMPERATURE):
    prior, mass = PRIORS[name]
    return enumerate_posterior(X, Y, temperature, mass, prior.slab_df)


def settings(name, temperature=TEMPERATURE):
    return {"dictionary": FUNCTIONS, "prior": PRIORS[name][0], "inverse_temperature": temperature}


@pytest.mark.parametrize("name", PRIORS)
def test_the_ranker_matches_enumeration(name):
    ranker = GibbsRanker(**settings(name), draws=3500, random_state=0).fit(X, Y)
    np.testing.assert_allclose(ranker.inclusion_, exact(name).inclusion, atol=0.015)
    assert float(ranker.idata_.posterior["risk"].mean()) == pytest.approx(
        exact(name).risk, abs=0.002
    )


@pytest.mark.parametrize("name", PRIORS)
def test_log_z_matches_enumeration(name):
    log_z, error = log_evidence(problem_of(X, Y, **settings(name)), np.random.default_rng(0))
    assert log_z == pytest.approx(exact(name).log_z, abs=0.1)
    assert 0 < error < 0.07


def sample(model, draws, **options):
    options |= {"chains": 2, "cores": 1, "quiet": True, "compute_convergence_checks": False}
    idata = pm.sample(draws, model=model, random_seed=0, **options)
    return idata.posterior.to_dataset().stack(sample=("chain", "draw")).transpose("sample", ...)


def test_coefficients_map_onto_the_papers_ball():
    draws = sample(ranking_model(X, Y, **settings("paper")), 6000)
    included = draws["included"].to_numpy()
    theta = draws["coefficient"].to_numpy().reshape(-1, 4, 2) * included[..., None]
    p, length = 2.0 * included.sum(axis=1), np.sqrt((theta**2).sum(axis=(1, 2)))
    on_ball = theta * (p / (p + 1) / np.maximum(length, 1e-300))[:, None, None]
    np.testing.assert_allclose(on_ball.mean(axis=0), exact("paper").theta, atol=0.015)
    sizes = np.bincount(draws["model_size"], minlength=5) / len(included)
    np.testing.assert_allclose(sizes, exact("paper").size, atol=0.015)
    # The length is free of the risk, and an excluded block of everything.
    assert stats.kstest(stats.chi2.cdf(length[p > 0] ** 2, p[p > 0]), "uniform").pvalue > 1e-3
    assert stats.kstest(draws["coefficient"][included[:, 2] == 0, 4], "norm").pvalue > 1e-3


@pytest.mark.parametrize("name", ["weights", "heavy tails"])
def test_zero_temperature_and_prior_predictive_give_the_prior(name):
    model, truth = ranking_model(X, Y, **settings(name, 0)), exact(name, 0)
    with pytest.warns(UserWarning, match="Potentials"):
        forward = pm.sample_prior_predictive(8000, model=model, random_seed=0).prior.sel(chain=0)
    slab = stats.t(df) if (df := PRIORS[name][0].slab_df) else stats.norm
    for draws in (sample(model, 4000), forward):
        np.testing.assert_allclose(np.mean(draws["included"].values, 0), truth.inclusion, atol=0.02)
        assert float(draws["risk"].mean()) == pytest.approx(truth.risk, abs=0.004)
        assert stats.kstest(draws["coefficient"].values[:, 0], slab.cdf).pvalue > 1e-3


def test_stock_steps_agree():
    model = ranking_model(X, Y, **settings("paper"))
    with model:
        step = [
            pm.BinaryGibbsMetropolis([model["included"]]),
            pm.Metropolis([model["coefficient"]]),
        ]
    draws = sample(model, 12_000, tune=1000, step=step)
    np.testing.assert_allclose(
        draws["included"].mean("sample"), exact("paper").inclusion, atol=0.04
    )
    assert float(draws["risk"].mean()) == pytest.approx(exact("paper").risk, abs=0.004)


def run_move(problem, move, included, steps=12_000):
    """Apply one move over and over; return the mean indicators and the mean risk."""
    rng, position = np.random.default_rng(1), Position(problem.target)
    position.place(included, np.full(8, 0.5))
    indicators, pairs = [], []
    for _ in range(steps):
        move(position, rng)
        # The risk is counted afresh, so that it owes nothing to the move's own sums.
        position.stale = True
        position.boxed()
        indicators.append(position.included.copy())
        pairs.append(position.chain.discordant[0])
    return np.mean(indicators, axis=0), np.mean(pairs) * problem.target.outcome.risk_per_pair


def jumps(*attempts):
    # Lopsided on purpose: exactness must not depend on the proposals.
    shares, appeal = np.isin(ATTEMPTS, attempts).astype(float), np.array([1.0, 5, 2, 3])
    shape = np.linspace(-0.5, 0.6, 8), np.linspace(1.4, 0.8, 8)
    proposals, tally = make_proposals(shares, 2, appeal, 6 - appeal, *shape), np.zeros((5, 2), int)
    return lambda position, rng: jump(position.boxed(), proposals, 150, tally, boxed(rng))


def slices(position, rng):
    move_coefficients(position, 3.0, rng)


@pytest.mark.parametrize("df", [None, 2.0])
@pytest.mark.parametrize(
    ("move", "start", "reaches"),
    [
        (jumps("birth or death"), (0, 0, 0, 0), lambda m: True),
        (jumps("toggle"), (0, 0, 0, 0), lambda m: True),
        (jumps("swap"), (1, 0, 1, 0), lambda m: sum(m) == 2),
        # An exchange only rearranges coefficients, so a nudge has to supply new ones.
        (jumps("exchange", "nudge"), (1, 0, 1, 0), lambda m: sum(m) == 2),
        (jumps("nudge"), (1, 0, 1, 1), lambda m: m == (1, 0, 1, 1)),
        (slices, (1, 1, 0, 1), lambda m: m == (1, 1, 0, 1)),
    ],
    ids=["birth or death", "toggle", "swap", "exchange", "nudge", "slice"],
)
def test_each_move_alone_is_exact_on_the_models_it_reaches(move, start, reaches, df):
    problem = problem_of(X, Y, FUNCTIONS, SpikeSlab(0.7, weights=WEIGHTS, slab_df=df), 40.0)
    truth = enumerate_posterior(X, Y, 40.0, lambda m: reaches(m) * weighted_mass(m), df)
    inclusion, risk = run_move(problem, move, start)
    np.testing.assert_allclose(inclusion, truth.inclusion, atol=0.02)
    assert risk == pytest.approx(truth.risk, abs=0.002)


@pytest.mark.parametrize("df", [None, 2.0])
def test_leaps_alone_are_exact(df):
    # Leaps keep to the side of the plane where the surrogate lies. With the signal forced in and
    # this many rows, the other side has no mass to speak of.
    X, y = tiny_problem(n=90, seed=2, signal=4)
    prior = SpikeSlab(0.8, weights=WEIGHTS, forced=[0], slab_df=df)
    problem = problem_of(X, y, FUNCTIONS, prior, 90.0)

    def mass(m):
        k, weights = sum(m[1:]), WEIGHTS[1:]
        rivals = sum(weights[list(c)].prod() for c in itertools.combinations(range(3), k))
        return m[0] * 0.8**k * weights[np.array(m[1:], dtype=bool)].prod() / rivals

    truth = enumerate_posterior(X, y, 90.0, mass, df)
    near = np.array([1.0, 0.1, 0.3, 0, 0, 0, 0.2, 0])
    draws = [(np.ones(4, dtype=np.int8), near)]
    surrogate, _ = fit_surrogate(problem.target, np.arange(4), draws, np.full(4, 0.5), None, False)
    # Lopsided on purpose.
    surrogate = surrogate._replace(
        neighbours=np.array([[2, 3], [0, -1], [6, 1], [-1, -1]]),
        lottery=make_lottery(np.array([2.0, 1, 3, 4])),
    )
    accepted = []

    def leaps(position, rng):
        accepted.append(leap(position.boxed(), surrogate, 2.0, 25, False, boxed(rng)))

    inclusion, risk = run_move(problem, leaps, (1, 0, 0, 0), steps=20_000)
    assert np.mean(accepted) > 3
    np.testing.assert_allclose(inclusion, truth.inclusion, atol=0.02)
    assert risk == pytest.approx(truth.risk, abs=0.001)


def test_turns_alone_keep_the_law_of_a_blocks_direction():
    problem = problem_of(X, Y, FUNCTIONS, SpikeSlab(), 30.0)
    dice, position = boxed(np.random.default_rng(0)), Position(problem.target)
    position.place([1, 0, 0, 0], np.full(8, 0.5**0.5))
    found = np.empty((15_000, 2))
    for block in found:
        turn_and_slice(position.boxed(), 10, 0.0, dice)
        block[:] = position.theta[:2]
    angles = np.linspace(0, 2 * np.pi, 5000, endpoint=False)
    circle = np.c_[np.cos(angles), np.sin(angles)]
    weight = np.exp(-30 * sorted_risk(circle @ [f(X[:, 0]) for f in FUNCTIONS], Y))
    np.testing.assert_allclose(np.mean(found, axis=0), weight @ circle / weight.sum(), atol=0.04)


def test_tuned_leaps_match_enumeration_on_many_rows():
    X, y = tiny_problem(n=340, d=3, seed=3, signal=1.2)
    ranker = GibbsRanker(**settings("paper", 340.0), draws=3000, random_state=0).fit(X, y)
    truth = enumerate_posterior(X, y, 340.0, paper_mass(0.5))
    assert ranker.diagnose().acceptance["leap"] > 0.2
    np.testing.assert_allclose(ranker.inclusion_, truth.inclusion, atol=0.025)
    assert float(ranker.idata_.posterior["risk"].mean()) == pytest.approx(truth.risk, abs=0.0005)


@pytest.mark.parametrize("n", [30, 340])
def test_rounds_that_pool_their_proposals_match_enumeration(n, monkeypatch):
    X, y = tiny_problem(n=n, d=3, seed=3, signal=1.2)
    rounds, pooled = [], Adaptation.pooled
    monkeypatch.setattr(Adaptation, "pooled", lambda *args: rounds.append(1) or pooled(*args))
    monkeypatch.setattr(diagnosis, "MOST_ERROR", 0.005)
    ranker = GibbsRanker(**settings("paper", n), random_state=0).fit(X, y)
    assert len(rounds) > 1
    truth = enumerate_posterior(X, y, n, paper_mass(0.5))
    np.testing.assert_allclose(ranker.inclusion_, truth.inclusion, atol=0.025)


def test_large_bundles_keep_the_prior_on_many_covariates():
    rng, d = np.random.default_rng(0), 120
    X, prior = rng.normal(size=(9, d)), BetaBinomial(20, 10, slab_df=3)
    position = Position(problem_of(X, np.arange(9), FUNCTIONS, prior, 0).target)
    shares, appeal = np.isin(ATTEMPTS, ["birth or death", "swap"]) * 1.0, np.linspace(1, 2, d)
    proposals = make_proposals(shares, 8, appeal, appeal, np.full(2 * d, 0.2), np.ones(2 * d))
    draws, tally = np.empty((6000, d)), np.zeros((5, 2), int)
    for draw in draws:
        jump(position.boxed(), proposals, 300, tally, boxed(rng))
        draw[:] = position.included
    size = stats.betabinom(d, 10, 10 * (d / 20 - 1))
    assert draws.sum(axis=1).mean() == pytest.approx(size.mean(), abs=0.5)
    assert draws.sum(axis=1).std() == pytest.approx(size.std(), rel=0.06)
    np.testing.assert_allclose(draws.reshape(-1, 4, 30).mean(axis=(0, 2)), 20 / d, atol=0.006)


def test_updates_do_not_drift_or_break_ties():
    rng = np.random.default_rng(4)
    X = np.c_[rng.integers(2, size=(50, 3)), rng.normal(size=50)]
    target = problem_of(X, rng.random(50) < 0.5, FUNCTIONS, SpikeSlab(0.5), 20.0).target
    position, move = Position(target), jumps(*ATTEMPTS)
    position.place(np.zeros(4), rng.normal(size=8))
    for _ in range(300):
        move(position, rng)
        fresh = additive_score(target.design, position.included, position.theta)
        np.testing.assert_array_equal(position.chain.score, fresh)
