import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numba import njit
from seeds import generator, seed
from tolerance import (
    assert_agree,
    chain_mean,
    quick_and_full,
)
from truth import (
    BATCHES,
    pair_risk,
    pair_weights,
    plain_risk,
    rounded_risk,
    sorted_risk,
    tiny_problem,
    weighted_mean,
)

from concordant.models import ranking_potential, ranking_risk
from concordant.models._risk import count
from concordant.models._risk.outcome import Response

count_within = njit(lambda *args: count.count(*args))

SCORES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "few values": lambda rng, n: rng.integers(3, size=n).astype(float),
    "rounded": lambda rng, n: rng.normal(size=n).round(1),
    "constant": lambda rng, n: np.full(n, 2.5),
    "outliers": lambda rng, n: np.where(rng.random(n) < 0.1, 1e15, 1) * rng.normal(size=n),
    "subnormal": lambda rng, n: rng.integers(9, size=n) * 5e-324,
    "huge": lambda rng, n: rng.uniform(-1, 1, n) * 1.7e308,
    "adjacent floats": lambda rng, n: 1 + rng.integers(4, size=n) * 2.0**-52,
    "infinite": lambda rng, n: rng.choice([-np.inf, -1, 0, 1, np.inf], n),
}


@pytest.mark.parametrize("kind", SCORES)
def test_the_count_equals_a_sum_over_pairs(kind):
    rng = generator()
    for n in [2, 3, *rng.integers(4, 700, 60)]:
        score, ahead = SCORES[kind](rng, n), rng.integers(1, n)
        positive, negative = score[:ahead, None], score[ahead:]
        expected = (positive < negative).sum() + (positive == negative).sum() / 2
        outcome, work = Response.of(np.arange(n) < ahead).outcome, count.new_scratch(n)
        assert count_within(outcome, score, np.inf, work) == expected
        assert count_within(outcome, score, expected, work) == expected
        assert count_within(outcome, score, expected - 0.5, work) >= expected


@pytest.mark.parametrize("kind", SCORES)
def test_any_outcomes_count_equals_a_loop_over_pairs(kind):
    rng = generator(list(SCORES).index(kind))
    for n in [2, 3, *rng.integers(4, 60, 25), 430, 450]:
        value = rng.integers(rng.choice([2, 4, 20, 10**6]), size=n)
        known = {
            "censored": rng.random(n) < rng.random(),
            "weight": rng.lognormal(size=n),
            "stratum": rng.integers(1 + n // 3, size=n) if n < 60 else np.arange(n) // 420,
        }
        response = Response.of(value, **{k: x for k, x in known.items() if rng.random() < 0.6})
        pairs = pair_weights(value, response.censored, response.weight, response.stratum)
        score, outcome = SCORES[kind](rng, n), response.outcome
        found = count.discordance(outcome, score[response.order])
        assert found * outcome.risk_per_pair == pytest.approx(pair_risk(score, pairs))
        assert outcome.n_pairs * outcome.risk_per_pair == pytest.approx(pairs.sum())


def test_the_op_takes_grades_times_weights_and_strata():
    rng = generator(5)
    score, time, event = (
        rng.normal(size=40).round(1),
        rng.integers(8, size=40),
        rng.random(40) < 0.6,
    )
    weight, site = rng.integers(4, size=40), rng.choice(["a", "b"], 40)
    for y, pairs in (
        (time, pair_weights(time, None, weight, site)),
        (pd.DataFrame({"time": time, "event": event}), pair_weights(-time, ~event, weight, site)),
    ):
        risk = ranking_risk(score, y, sample_weight=weight, strata=site)
        assert risk.eval() == pytest.approx(pair_risk(score, pairs))


@pytest.mark.parametrize("mode", ["NUMBA", "FAST_COMPILE"])
def test_the_op_equals_the_formula(mode):
    rng = generator(1)
    y, score = rng.random(60) < 0.3, pt.vector()
    risk = pytensor.function([score], ranking_risk(score, np.where(y, "yes", "no")), mode=mode)
    for kind in ("normal", "few values", "constant"):
        values = SCORES[kind](rng, 60)
        assert risk(values) == pytest.approx(plain_risk(values, y))
    assert np.isnan(risk(np.r_[np.nan, np.ones(59)]))


def test_many_rows_need_no_matrix_of_pairs():
    rng = generator(2)
    y = rng.random(300_000) < 0.5
    for score in (rng.normal(size=y.size) + y, rng.integers(2, size=y.size) + 1.0 * y):
        assert ranking_risk(pytensor.shared(score), y).eval() == pytest.approx(
            sorted_risk(score, y)
        )


@quick_and_full
def test_the_potential_in_a_users_model_matches_weighted_prior_draws(effort):
    X, y = tiny_problem(n=30, d=3)
    X, options = X[:, [0, 2]], {"quiet": True, "compute_convergence_checks": False}
    with pm.Model():
        beta = pm.Normal("beta", shape=2, initval=[1.0, 0.0])
        ranking_potential("ranking", X @ beta, y, 30)
        idata = pm.sample(effort.draws(30_000), tune=200, chains=1, random_seed=seed(), **options)
    assert "diverging" not in idata.sample_stats  # NUTS would follow only the prior.
    prior = generator(3).normal(size=(BATCHES, 1000, 2))
    weight = np.exp(-30 * rounded_risk(prior @ X.T, y))
    truth = weighted_mean(np.sum(weight[..., None] * prior, axis=1), weight.sum(axis=1))
    assert_agree(chain_mean(idata.posterior["beta"].values[0]), truth, within=0.06 * effort.slack)


def test_the_reference_formulas_agree():
    rng = generator()
    score, y = rng.normal(size=(20, 50)).round(1), rng.permutation(50) < 20
    for formula in (sorted_risk, rounded_risk):
        np.testing.assert_allclose(formula(score, y), plain_risk(score, y))


@pytest.mark.parametrize(
    ("score", "y", "temperature", "message"),
    [
        (np.ones((4, 1)), [0, 1, 0, 1], 1, "must be a vector"),
        (np.ones(3), [0, 1, 0, 1], 1, "inconsistent"),
        (np.ones(4), [1, 1, 1, 1], 1, "one class"),
        (np.ones(4), [0, 1, 0, 1], -1, "inverse_temperature"),
    ],
)
def test_bad_arguments_are_named(score, y, temperature, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        ranking_potential("ranking", score, y, temperature)
