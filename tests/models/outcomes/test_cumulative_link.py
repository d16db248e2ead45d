"""The calibration alone, given true scores, against plain formulas and known distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import norm
from seeds import generator
from tolerance import Z, assert_usually

from concordant.models._outcomes.amounts import Amounts
from concordant.models._outcomes.calibration import Calibration
from concordant.models._outcomes.likelihood import _PRIOR_RATE, LINKS, Likelihood
from concordant.models._outcomes.survival import Survival
from concordant.models._risk.outcome import Response

CDFS = {"logit": expit, "loglog": lambda x: np.exp(-np.exp(-x))}


@pytest.mark.parametrize("link", CDFS)
def test_newtons_method_finds_what_a_general_optimiser_does(link):
    rng, n = generator(), 200
    terms, weight = rng.normal(size=(n, 2)), rng.uniform(0.5, 2, n)
    level = np.digitize(terms @ [1, -0.3] + rng.logistic(size=n), [-1, 0, 1])
    lower = np.where(rng.random(n) < 0.2, 0, level)

    def cost(x):
        h, g = np.r_[-np.inf, x[:3], np.inf], terms @ x[3:]
        chance = CDFS[link](h[level + 1] - g) - CDFS[link](h[lower] - g)
        return _PRIOR_RATE * x[3:].sum() - weight @ np.log(chance.clip(1e-300))

    bounds = [(None, None)] * 3 + [(0, None)] * 2
    best = minimize(cost, [-1, 0, 1, 0.5, 0.5], method="SLSQP", bounds=bounds, tol=1e-10)
    start = np.array([-np.inf, -1, 0, 1, np.inf])
    likelihood = Likelihood(LINKS[link], lower, level + 1, weight)
    found = likelihood.maximise(start, terms, np.zeros(2), np.zeros(n))
    assert_allclose(np.r_[found.thresholds[1:-1], found.coefficients], best.x, atol=2e-3)


def test_without_a_signal_survival_is_kaplan_and_meiers():
    rng = generator()
    time, event = np.ceil(rng.exponential(4, 300)), rng.random(300) < 0.7
    family = Survival().calibrated(rng.normal(size=300), Response.of(-time, censored=~event), 0.0)
    at = np.arange(1.0, 7)
    hazards = [np.sum(event & (time == t)) / np.sum(time >= t) for t in at]
    assert_allclose(family.survival(np.zeros(1), at)[0], np.cumprod(1 - np.array(hazards)), 0.005)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_heavily_tied_times_give_the_survival_of_exact_ones(dtype):
    rng, at = generator(), np.array([-1.0, 0.0, 1.0, 1.5])
    x = rng.normal(size=6000)
    time = np.ceil(rng.exponential(np.exp(-1.5 * x)))
    given = (np.minimum(time, 3) / 10).astype(dtype).astype(float)
    family = Survival().calibrated(x, Response.of(-given, censored=time > 3), 1.0)
    assert_allclose(family.expected(at, 0.1), np.exp(-np.exp(1.5 * at)), atol=Z * 0.01)


def test_quantiles_and_means_of_a_skewed_amount_survive_a_stray_value():
    rng, at, levels = generator(), np.array([-1.0, 0.0, 1.0]), np.array([0.1, 0.5, 0.9])
    x, noise = rng.normal(size=3000), rng.logistic(size=3000)
    y = np.exp(x + noise / 4)
    clean, stray = (
        Amounts(None).calibrated(x, Response.of(own), 1.0) for own in (y, np.r_[99999, y[1:]])
    )
    truth = np.exp(at[:, None] + np.log(levels / (1 - levels)) / 4)
    for family in clean, stray:
        assert_allclose(family.quantiles(at, levels), truth, rtol=Z * 0.025)
        assert_allclose(family.expected(at), np.exp(at) * np.pi / 4 * 2**0.5, rtol=Z * 0.03)


def test_grades_get_their_probabilities_and_only_those_that_occur():
    rng, at = generator(), np.linspace(-2, 2, 9)
    x = rng.normal(size=4000)
    y = np.array([0, 2, 3])[np.digitize(2 * x + rng.logistic(size=4000), [-1, 1])]
    family = Amounts(np.array(list("abcde"))).calibrated(x, Response.of(y), 1.0)
    truth = np.diff(expit(np.array([-np.inf, -1, -1, 1, np.inf, np.inf]) - 2 * at[:, None]))
    assert_allclose(family.probabilities(at), truth, atol=Z * 0.015)
    assert not family.probabilities(at)[:, [1, 4]].any()
    assert set(family.predict(np.linspace(-9, 9, 200))) == set("acd")


def test_each_large_stratum_has_its_own_baseline_and_the_others_the_average():
    rng, stratum = generator(), np.r_[np.arange(4000) % 2, [2] * 10]
    x, names = rng.normal(size=4010), np.array(["a", "b", "c"], object)
    y = x + 3 * (stratum == 1) - 2 + rng.logistic(size=4010) > 0
    response = Response.of(y, stratum=stratum, stratum_name=names[stratum])
    calibration, rows = Calibration.fit("logit", x, response, 1.0), np.array([*"abcd"], object)
    found = 1 - calibration.below(np.zeros(4), np.ones(1), rows)[:, 0]
    own = expit(np.array([-2.0, 1.0]))
    assert_allclose(found, [*own, own.mean(), own.mean()], atol=Z * 0.014)
    assert found[2] == found[3]


def test_a_score_that_separates_the_classes_leaves_some_doubt():
    x = norm.ppf((np.arange(60) + 0.5) / 60)
    chance = Calibration.fit("logit", x, Response.of(x > 0), 1.0).below(x, np.ones(1), None)
    assert 0.02 < chance[32] < 0.5 < chance[27] < 0.98
    assert chance.min() > 1 / 60**2 and (np.diff(chance[:, 0]) < 0).all()


def test_extreme_weights_give_finite_probabilities():
    rng = generator()
    x, weight = rng.normal(size=300), 10.0 ** rng.uniform(-12, 0, 300)
    response = Response.of(x + rng.normal(size=300), weight=weight)
    mean = Amounts(None).calibrated(x, response, 1.0).expected(np.linspace(-5, 5, 50))
    assert np.isfinite(mean).all() and (np.diff(mean) >= -1e-12).all()


@pytest.mark.parametrize("crossing", [False, True])
def test_hazards_are_said_to_cross_only_if_they_do(crossing):
    def holds(stream):
        rng, arm = generator(stream), np.arange(600) % 2
        x = rng.normal(size=600)
        time = rng.exponential(np.exp(-x)) ** np.where(crossing & (arm == 1), 2.5, 1)
        time = np.ceil(10 * time) if stream % 2 else time
        end = np.quantile(time, 0.8)
        response = Response.of(-np.minimum(time, end), censored=time > end)
        codes = np.vstack([arm, rng.integers(5, size=(20, 600))])
        family = Survival().calibrated(x, response, 1.0)
        cautions = family.checked(x, response, codes, ["arm", *map(str, range(20))]).cautions
        return "'arm'" in "".join(cautions) if crossing else not cautions

    assert_usually(holds, rate=0.02, trials=20)
