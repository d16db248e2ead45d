"""The sampler, each of its moves and every prior, against exact enumeration."""

import itertools

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from seeds import generator, seed
from sklearn.exceptions import ConvergenceWarning
from small_fits import estimates, problem_of
from tolerance import (
    FULL,
    QUICK,
    Estimate,
    assert_agree,
    assert_uniform,
    chain_mean,
    quick_and_full,
    sample_mean,
)
from truth import FUNCTIONS, enumerate_posterior, paper_mass, sorted_risk, tiny_problem

from concordant import GibbsRanker
from concordant.models import BetaBinomial, Dense, SpikeSlab, ranking_model
from concordant.models._design.score import additive_score
from concordant.models._inference import rounds
from concordant.models._inference.evidence import log_evidence
from concordant.models._moves.conditional import conditional_inclusion
from concordant.models._moves.differences import Archive
from concordant.models._moves.exchanges import make_exchanges
from concordant.models._moves.jumps import ATTEMPTS, jump, make_proposals
from concordant.models._moves.slices import move_blocks, move_coefficients
from concordant.models._moves.state import Position
from concordant.models._moves.surrogate.fit import fit_surrogate
from concordant.models._moves.surrogate.transition import surrogate_transition
from concordant.models._moves.variates import make_categorical
from concordant.models._posterior import diagnosis
from concordant.models._support.compile import boxed

X, Y = tiny_problem()
TEMPERATURE = 55.0
BURN_IN = 50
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


def exact(name, effort, temperature=TEMPERATURE):
    prior, mass = PRIORS[name]
    draws = effort.draws(200_000 if temperature else 30_000)
    return enumerate_posterior(X, Y, temperature, mass, prior.slab_df, draws=draws)


def settings(name, temperature=TEMPERATURE):
    return {"dictionary": FUNCTIONS, "prior": PRIORS[name][0], "inverse_temperature": temperature}


@quick_and_full
@pytest.mark.parametrize("name", PRIORS)
def test_the_ranker_matches_enumeration(name, effort):
    ranker = GibbsRanker(**settings(name), draws=effort.draws(11_000), random_state=seed())
    (inclusion, risk), truth = estimates(ranker.fit(X, Y)), exact(name, effort)
    assert_agree(inclusion, truth.inclusion, within=0.015 * effort.slack)
    assert_agree(risk, truth.risk, within=0.002 * effort.slack)


def assert_log_z(name, repeats, effort):
    problem = problem_of(X, Y, **settings(name))
    log_z, errors = np.transpose([log_evidence(problem, generator(k)) for k in range(repeats)])
    error = np.sqrt(np.mean(errors**2))
    assert 0 < error < 0.07 * effort.slack
    # Each reported error comes from four independent runs, so it has three degrees of freedom.
    found = Estimate(log_z.mean(), error / np.sqrt(repeats), 3 * repeats)
    assert_agree(found, exact(name, effort).log_z, within=0.1 * effort.slack)


def test_log_z_matches_enumeration():
    assert_log_z("paper", 3, QUICK)


@pytest.mark.slow
@pytest.mark.parametrize("name", PRIORS)
def test_log_z_matches_enumeration_under_every_prior(name):
    assert_log_z(name, 12, FULL)


def sample(model, draws, **options):
    options |= {"chains": 2, "cores": 1, "quiet": True, "compute_convergence_checks": False}
    idata = pm.sample(draws, model=model, random_seed=seed(), **options)
    return idata.posterior.to_dataset().stack(sample=("chain", "draw")).transpose("sample", ...)


@quick_and_full
def test_coefficients_map_onto_the_papers_ball(effort):
    draws = sample(ranking_model(X, Y, **settings("paper")), effort.draws(22_000), tune=200)
    included, truth = draws["included"].to_numpy(), exact("paper", effort)
    theta = draws["coefficient"].to_numpy() * included.repeat(2, axis=1)
    p, length = 2.0 * included.sum(axis=1), np.linalg.norm(theta, axis=1)
    on_ball = theta * (p / (p + 1) / np.maximum(length, 1e-300))[:, None]
    assert_agree(chain_mean(on_ball), truth.theta, within=0.015 * effort.slack)
    sizes = np.equal.outer(draws["model_size"].to_numpy(), np.arange(5))
    assert_agree(chain_mean(sizes), truth.size, within=0.015 * effort.slack)
    # The length is independent of the risk, and an excluded block of everything.
    assert_uniform(stats.chi2.cdf(length[p > 0] ** 2, p[p > 0]), within=0.018 * effort.slack)
    excluded = draws["coefficient"].to_numpy()[included[:, 2] == 0, 4]
    assert_uniform(stats.norm.cdf(excluded), within=0.02 * effort.slack)


@quick_and_full
@pytest.mark.parametrize("name", ["weights", "heavy tails"])
def test_zero_temperature_and_prior_predictive_give_the_prior(name, effort):
    model, truth = ranking_model(X, Y, **settings(name, 0)), exact(name, effort, 0)
    with pytest.warns(UserWarning, match="Potentials"):
        forward = pm.sample_prior_predictive(effort.draws(20_000), model=model, random_seed=seed())
    slab = stats.t(df) if (df := PRIORS[name][0].slab_df) else stats.norm
    for draws in (sample(model, effort.draws(12_500), tune=200), forward.prior.sel(chain=0)):
        inclusion = chain_mean(draws["included"].values > 0)
        assert_agree(inclusion, truth.inclusion, within=0.02 * effort.slack)
        assert_agree(chain_mean(draws["risk"].values), truth.risk, within=0.004 * effort.slack)
        assert_uniform(slab.cdf(draws["coefficient"].values[:, 0]), within=0.022 * effort.slack)


@pytest.mark.slow
def test_stock_steps_agree():
    model = ranking_model(X, Y, **settings("paper"))
    with model:
        step = [
            pm.BinaryGibbsMetropolis([model["included"]]),
            pm.Metropolis([model["coefficient"]]),
        ]
    draws, truth = sample(model, 22_000, tune=500, step=step), exact("paper", FULL)
    inclusion, risk = (chain_mean(x.values) for x in (draws["included"] > 0, draws["risk"]))
    assert_agree(inclusion, truth.inclusion, within=0.04)
    assert_agree(risk, truth.risk, within=0.004)


def run_move(problem, move, included, steps):
    """Apply one move over and over; estimate the inclusion probabilities and the mean risk."""
    rng, position = generator(1), Position(problem.target)
    position.place(included, np.full(8, 0.5))
    indicators, pairs = [], []
    for _ in range(BURN_IN + steps):
        move(position, rng)
        # The risk is counted afresh, so that it owes nothing to the move's own sums.
        position.stale = True
        position.boxed()
        indicators.append(position.included > 0)
        pairs.append(position.state.discordant[0] * problem.target.outcome.risk_per_pair)
    return chain_mean(indicators[BURN_IN:]), chain_mean(pairs[BURN_IN:])


def lopsided_proposals(*attempts):
    """Exactness must not depend on the proposals."""
    shares, informed = np.isin(ATTEMPTS, attempts).astype(float), np.array([1.0, 5, 2, 3])
    shape = np.linspace(-0.5, 0.6, 8), np.linspace(1.4, 0.8, 8)
    target = problem_of(X, Y, FUNCTIONS, SpikeSlab(), 0).target
    exchanges = make_exchanges(target.design, informed, shape[0], 4)
    archive = Archive(np.array([3, 1, 0]), np.random.default_rng(0).exponential(0.4, (30, 6)))
    return make_proposals(target, shares, 2, exchanges, archive, informed, *shape)


def jumps(*attempts):
    proposals, counts = lopsided_proposals(*attempts), np.zeros((4, 2), int)
    return lambda position, rng: jump(position.boxed(), proposals, 150, counts, boxed(rng))


def slices(position, rng):
    move_coefficients(position, 3.0, rng)


@quick_and_full
@pytest.mark.parametrize("df", [None, 2.0])
@pytest.mark.parametrize(
    ("attempts", "start", "reaches"),
    [
        (["birth or death"], (0, 0, 0, 0), lambda m: True),
        # An exchange only rearranges coefficients, so a nudge has to supply new ones.
        (["exchange", "nudge"], (1, 0, 1, 0), lambda m: sum(m) == 2),
        (["nudge"], (1, 0, 1, 1), lambda m: m == (1, 0, 1, 1)),
        (["joint update"], (1, 0, 0, 1), lambda m: m == (1, 0, 0, 1)),
        ([], (1, 1, 0, 1), lambda m: m == (1, 1, 0, 1)),
    ],
    ids=["birth or death", "exchange", "nudge", "joint update", "slice"],
)
def test_each_move_alone_is_exact_on_the_models_it_reaches(attempts, start, reaches, df, effort):
    move = jumps(*attempts) if attempts else slices
    problem = problem_of(X, Y, FUNCTIONS, SpikeSlab(0.7, weights=WEIGHTS, slab_df=df), 40.0)
    truth = enumerate_posterior(
        X, Y, 40.0, lambda m: reaches(m) * weighted_mass(m), df, draws=effort.draws(150_000)
    )
    inclusion, risk = run_move(problem, move, start, effort.draws(30_000))
    assert_agree(inclusion, truth.inclusion, within=0.02 * effort.slack)
    assert_agree(risk, truth.risk, within=0.002 * effort.slack)


@quick_and_full
@pytest.mark.parametrize("df", [None, 2.0])
def test_conditional_probabilities_average_to_the_inclusion(df, effort):
    problem = problem_of(X, Y, FUNCTIONS, SpikeSlab(0.7, weights=WEIGHTS, slab_df=df), 40.0)
    truth = enumerate_posterior(X, Y, 40.0, weighted_mass, df, draws=effort.draws(150_000))
    move, proposals, rng = jumps(*ATTEMPTS), lopsided_proposals("nudge"), generator()
    position, everyone = Position(problem.target), np.arange(4, dtype=np.int32)
    found = np.empty((BURN_IN + effort.draws(20_000), 4), np.float32)
    for row in found:
        move(position, rng)
        conditional_inclusion(position.boxed(), proposals, everyone, row, boxed(rng))
    assert_agree(chain_mean(found[BURN_IN:]), truth.inclusion, within=0.015 * effort.slack)


@quick_and_full
def test_reported_inclusion_and_its_error_match_enumeration_over_many_seeds(effort):
    truth = exact("heavy tails", FULL if effort is FULL else QUICK).inclusion
    tables = [
        GibbsRanker(**settings("heavy tails"), draws=60, tune=40, random_state=seed(k))
        .fit(X, Y)
        .diagnose()
        .inclusion.sort_index()
        for k in range(effort.draws(120))
    ]
    found, errors = (np.array([x[name] for x in tables]) for name in ("inclusion", "mcse"))
    assert_agree(sample_mean(found), truth, within=0.012 * effort.slack**1.5)
    squares = (found - found.mean(axis=0)) ** 2 / np.mean(errors**2, axis=0)
    ratio = sample_mean(squares.mean(axis=1) * len(found) / (len(found) - 1))
    assert_agree(ratio, 1.0, within=0.45 * effort.slack**1.5)


@quick_and_full
@pytest.mark.parametrize("df", [None, 2.0])
def test_stretches_alone_keep_the_law_of_the_blocks_lengths(df, effort):
    position = Position(problem_of(X, Y, FUNCTIONS, SpikeSlab(slab_df=df), 0.0).target)
    position.place([1, 0, 1, 1], np.full(8, 0.5))
    rng, squares = boxed(generator()), np.empty(effort.draws(40_000))
    for k in range(squares.size):
        move_blocks(position.boxed(), 0, 160.0, 0.0, rng)
        squares[k] = position.theta[:2] @ position.theta[:2]
    law = stats.f(2, df) if df else stats.expon
    assert_uniform(law.cdf(squares / 2), within=0.04 * effort.slack)


@quick_and_full
@pytest.mark.parametrize("df", [None, 2.0])
def test_surrogate_transitions_alone_are_exact(df, effort):
    # They keep to the side of the plane where the surrogate lies. With the signal forced in and
    # this many rows, the other side has no mass to speak of.
    X, y = tiny_problem(n=90, table=2, signal=4)
    prior = SpikeSlab(0.8, weights=WEIGHTS, forced=[0], slab_df=df)
    problem = problem_of(X, y, FUNCTIONS, prior, 90.0)

    def mass(m):
        k, weights = sum(m[1:]), WEIGHTS[1:]
        rivals = sum(weights[list(c)].prod() for c in itertools.combinations(range(3), k))
        return m[0] * 0.8**k * weights[np.array(m[1:], dtype=bool)].prod() / rivals

    truth = enumerate_posterior(X, y, 90.0, mass, df, draws=effort.draws(150_000))
    near = np.array([1.0, 0.1, 0.3, 0, 0, 0, 0.2, 0])
    draws = [(np.ones(4, dtype=np.int8), near)]
    surrogate, _ = fit_surrogate(problem.target, np.arange(4), draws, np.full(4, 0.5), None, False)
    # Lopsided on purpose.
    surrogate = surrogate._replace(
        neighbours=np.array([[2, 3], [0, -1], [6, 1], [-1, -1]]),
        selection=make_categorical(np.array([2.0, 1, 3, 4])),
    )
    accepted = []

    def transitions(position, rng):
        accepted.append(
            surrogate_transition(position.boxed(), surrogate, 2.0, 25, False, boxed(rng))
        )

    inclusion, risk = run_move(problem, transitions, (1, 0, 0, 0), effort.draws(30_000))
    assert np.mean(accepted) > 3
    assert_agree(inclusion, truth.inclusion, within=0.02 * effort.slack)
    assert_agree(risk, truth.risk, within=0.001 * effort.slack)


@quick_and_full
def test_rotations_alone_keep_the_law_of_a_blocks_direction(effort):
    problem = problem_of(X, Y, FUNCTIONS, SpikeSlab(), 30.0)
    rng, position = boxed(generator()), Position(problem.target)
    position.place([1, 0, 0, 0], np.full(8, 0.5**0.5))
    found = np.empty((effort.draws(70_000), 2))
    for block in found:
        move_blocks(position.boxed(), 10, 0.0, 0.0, rng)
        block[:] = position.theta[:2] / np.linalg.norm(position.theta[:2])
    angles = np.linspace(0, 2 * np.pi, 5000, endpoint=False)
    circle = np.c_[np.cos(angles), np.sin(angles)]
    weight = np.exp(-30 * sorted_risk(circle @ [f(X[:, 0]) for f in FUNCTIONS], Y))
    assert_agree(chain_mean(found), weight @ circle / weight.sum(), within=0.04 * effort.slack)


def weak_signal(n, effort):
    X, y = tiny_problem(n=n, d=3, table=3, signal=1.2)
    return X, y, enumerate_posterior(X, y, n, paper_mass(0.5), draws=effort.draws(200_000))


@quick_and_full
def test_tuned_surrogate_transitions_match_enumeration_on_many_rows(effort):
    X, y, truth = weak_signal(340, effort)
    ranker = GibbsRanker(**settings("paper", 340.0), draws=effort.draws(4000), random_state=seed())
    inclusion, risk = estimates(ranker.fit(X, y))
    assert ranker.diagnose().acceptance["leap"] > 0.2
    assert_agree(inclusion, truth.inclusion, within=0.025 * effort.slack)
    assert_agree(risk, truth.risk, within=0.0005 * effort.slack)


@quick_and_full
@pytest.mark.parametrize("n", [30, 340])
def test_rounds_that_pool_their_proposals_match_enumeration(n, effort, monkeypatch):
    X, y, truth = weak_signal(n, effort)
    poolings, pool = [], rounds.pool_adaptations
    monkeypatch.setattr(rounds, "pool_adaptations", lambda *x: poolings.append(1) or pool(*x))
    # No run reaches this error, so the budget alone sets the length.
    monkeypatch.setattr(diagnosis, "MOST_ERROR", 1e-4)
    monkeypatch.setattr(rounds, "_MOST_DRAWS", 20_000)
    ranker = GibbsRanker(
        **settings("paper", n), budget=max(effort.draws(16), 4), random_state=seed()
    )
    with pytest.warns(ConvergenceWarning):
        ranker.fit(X, y)
    assert len(poolings) > 1
    assert_agree(estimates(ranker)[0], truth.inclusion, within=0.025 * effort.slack)


@quick_and_full
def test_jumps_of_many_covariates_at_once_keep_the_prior(effort):
    rng, d = generator(), 120
    X, prior = rng.normal(size=(9, d)), BetaBinomial(20, 10, slab_df=3)
    position = Position(problem_of(X, np.arange(9), FUNCTIONS, prior, 0).target)
    shares, informed = np.isin(ATTEMPTS, ["birth or death", "exchange"]) * 1.0, np.linspace(1, 2, d)
    mean = np.full(2 * d, 0.2)
    exchanges = make_exchanges(position.target.design, informed, mean, 50)
    archive = Archive(np.zeros(0, int), np.zeros((0, 0)))
    proposals = make_proposals(
        position.target, shares, 8, exchanges, archive, informed, mean, np.ones(2 * d)
    )
    draws, counts = np.empty((BURN_IN + effort.draws(12_000), d)), np.zeros((4, 2), int)
    for draw in draws:
        jump(position.boxed(), proposals, 300, counts, boxed(rng))
        draw[:] = position.included
    size = stats.betabinom(d, 10, 10 * (d / 20 - 1))
    sizes, quarters = draws[BURN_IN:].sum(axis=1), draws[BURN_IN:].reshape(-1, 4, 30).mean(axis=2)
    assert_agree(chain_mean(sizes), size.mean(), within=0.5 * effort.slack)
    squares = ((sizes - size.mean()) / size.std()) ** 2
    assert_agree(chain_mean(squares), 1, within=0.12 * effort.slack)
    assert_agree(chain_mean(quarters), 20 / d, within=0.006 * effort.slack)


def test_updates_do_not_drift_or_break_ties():
    rng = generator(4)
    X = np.c_[rng.integers(2, size=(50, 3)), rng.normal(size=50)]
    target = problem_of(X, rng.random(50) < 0.5, FUNCTIONS, SpikeSlab(0.5), 20.0).target
    position, move = Position(target), jumps(*ATTEMPTS)
    position.place(np.zeros(4), rng.normal(size=8))
    for _ in range(300):
        move(position, rng)
        fresh = additive_score(target.design, position.included, position.theta)
        np.testing.assert_array_equal(position.state.score, fresh)
