"""Intervals hold what they promise, where the noise is large and where it is small."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import expon, norm
from seeds import generator

from concordant.combiners import Cobra, KernelCobra, MixCobra, StackedCobra

# Coverage is approximate: cross-fitting makes it conservative by about this much.
BIAS = 0.01
each_rule = pytest.mark.parametrize("make", [StackedCobra, MixCobra, KernelCobra, Cobra])


def sample(n_rows, stream, errors=norm):
    """The noise grows with an input that the base predictions ignore."""
    rng = generator(stream)
    X = rng.uniform(-1, 1, size=(n_rows, 4))
    mean, spread = 2 * X[:, 0], 0.4 * np.exp(1.2 * X[:, 1])
    predictions = mean[:, None] + 0.05 * rng.normal(size=(n_rows, 2))
    return X, predictions, mean + spread * errors.rvs(size=n_rows, random_state=rng), mean, spread


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def margin(n_calibration, n_test, coverage=0.9):
    """Four standard errors of an observed coverage. Each of the two samples adds binomial error."""
    return 4 * np.sqrt(coverage * (1 - coverage) * (1 / n_calibration + 1 / n_test))


def covered(ends, y):
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


@pytest.mark.parametrize("make", [StackedCobra, *slow(MixCobra, KernelCobra, Cobra)])
def test_coverage_holds_in_each_third_by_noise(make):
    X, predictions, y, _, spread = sample(3000, 9)
    rules = [make().fit(*sample(600, stream)[:3]) for stream in range(3)]
    hits = np.mean([covered(rule.predict_interval(X, predictions), y) for rule in rules], axis=0)
    assert abs(hits.mean() - 0.9) < margin(1800, 3000) + BIAS
    thirds = hits[np.argsort(spread)].reshape(3, -1).mean(axis=1)
    assert thirds.min() > 0.8  # at worst 0.882 ± 0.016
    halves = [covered(rule.predict_interval(X, predictions, 0.5), y) for rule in rules]
    assert abs(np.mean(halves) - 0.5) < margin(1800, 3000, 0.5) + BIAS


@pytest.mark.parametrize("errors", [norm, expon(-1)], ids=["normal", "skewed"])
def test_quantiles_are_near_the_true_ones(errors):
    rule, levels = StackedCobra().fit(*sample(2000, 0, errors)[:3]), [0.1, 0.5, 0.9]
    X, predictions, _, mean, spread = sample(500, 1)
    found = (rule.predict_quantiles(X, predictions, levels) - mean[:, None]) / spread[:, None]
    # at worst 0.124 ± 0.028
    assert np.median(np.abs(found - errors.ppf(levels)), axis=0).max() < 0.27


@pytest.mark.slow
def test_few_rows_and_many_irrelevant_inputs_do_not_shrink_the_coverage():
    shares = []
    for stream in range(30):
        rng = generator(stream)
        X, predictions = rng.normal(size=(540, 20)), rng.normal(size=(540, 5))
        y = predictions[:, 0] + rng.normal(size=540)
        rule = StackedCobra().fit(X[:40], predictions[:40], y[:40])
        shares.append(covered(rule.predict_interval(X[40:], predictions[40:]), y[40:]).mean())
    assert 0.89 < np.mean(shares) < 0.96  # 0.928 ± 0.006: few rows make it conservative


@pytest.mark.parametrize("n_groups", [20, 100])
def test_groups_give_intervals_for_new_groups(n_groups):
    shares = []
    for stream in range(10):
        rng = generator(stream)
        groups = np.r_[np.arange(300) % n_groups, n_groups + np.arange(500)]
        X = rng.normal(size=(600, 3))[groups] + 0.01 * rng.normal(size=(800, 3))
        y = X[:, 0] + rng.normal(size=600)[groups] + 0.7 * rng.normal(size=800)
        rule = StackedCobra().fit(X[:300], X[:300, :1], y[:300], groups=groups[:300])
        shares.append(covered(rule.predict_interval(X[300:], X[300:, :1]), y[300:]).mean())
    # A group counts as one row at worst.
    assert abs(np.mean(shares) - 0.9) < margin(10 * n_groups, 10 * 500) + BIAS


@each_rule
def test_quantiles_are_finite_ordered_and_alike_alone_and_in_a_batch(make):
    rule, levels = make().fit(*sample(150, 0)[:3]), np.linspace(0.01, 0.99, 15)
    X, predictions = sample(20, 1)[:2]
    X[0], X[1, 1], X[2, 1], X[3, 0], predictions[4], predictions[5, 0] = (
        50,
        1e12,
        -1e300,
        np.nan,
        -1e3,
        1e300,
    )
    batch = rule.predict_quantiles(X, predictions, levels)
    assert np.isfinite(batch).all()
    assert (np.diff(batch) > 0).all()
    alone = [rule.predict_quantiles(X[[i]], predictions[[i]], levels)[0] for i in range(20)]
    assert_allclose(alone, batch, rtol=1e-9, atol=1e-9)
    assert_allclose(rule.predict_interval(X, predictions, 0.98), batch[:, [0, -1]])


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_units_change_nothing(scale):
    (X, predictions, y, *_), (queries, asked, *_) = sample(200, 0), sample(30, 1)
    expected = StackedCobra().fit(X, predictions, y).predict_interval(queries, asked)
    rule = StackedCobra().fit(X / scale, predictions * scale, y * scale)
    assert_allclose(
        rule.predict_interval(queries / scale, asked * scale) / scale, expected, atol=1e-3
    )


def test_an_outlier_hardly_widens_the_others_intervals():
    (X, predictions, y, *_), queries = sample(1000, 0), sample(300, 1)[:2]
    clean = np.diff(StackedCobra().fit(X, predictions, y).predict_interval(*queries)).mean()
    y[0] = 60
    width = np.diff(StackedCobra().fit(X, predictions, y).predict_interval(*queries)).mean()
    assert width / clean < 1.2  # 1.02 ± 0.033


def test_a_constant_outcome_gives_a_point():
    X, predictions = sample(50, 0)[:2]
    rule = StackedCobra().fit(X, predictions, np.full(50, 3.0))
    assert_allclose(rule.predict_interval(X, predictions), 3)


@each_rule
@pytest.mark.parametrize("zeros", [0, 0.7])
def test_an_outcome_that_is_never_negative_gets_nothing_negative(make, zeros):
    rng = generator()
    X = rng.normal(size=(1400, 2))
    y = np.exp(X[:, 0] + 0.5 * rng.normal(size=1400)) * (rng.random(1400) >= zeros)
    predictions = (1 - zeros) * (1.9 + 1.9 * X[:, :1])
    rule = make().fit(X[:400], predictions[:400], y[:400])
    assert rule.predict(X, predictions).min() >= 0
    ends = rule.predict_interval(X[400:], predictions[400:])
    assert ends.min() >= 0
    assert covered(ends, y[400:]).mean() > 0.76  # at worst 0.90 ± 0.028
    lowest = X[:, 0].argmin()
    votes = rule.explain(pd.Series(X[lowest]), predictions[lowest])
    total = votes.baseline + votes.contributions.sum()
    assert_allclose(total, rule.predict(X, predictions)[lowest], atol=1e-12)


def test_bad_requests_are_refused():
    X, predictions, y, *_ = sample(19, 0)
    with pytest.raises(ValueError, match="not fitted"):
        StackedCobra().predict_interval(X, predictions)
    rule = StackedCobra().fit(X, predictions, y)
    assert rule.predict_interval(X, predictions).shape == (19, 2)
    with pytest.raises(ValueError, match=r"takes 199 held-out rows.* 19\."):
        rule.predict_interval(X, predictions, 0.99)
    for coverage in 0, 1, 90, np.nan, "0.9", [0.8, 0.9]:
        with pytest.raises(ValueError, match="coverage must be between 0 and 1"):
            rule.predict_interval(X, predictions, coverage)
    for levels in [], [0.0, 0.5], [5, 95], np.nan, [[0.5]], "half":
        with pytest.raises(ValueError, match="quantiles must be numbers between 0 and 1"):
            rule.predict_quantiles(X, predictions, levels)
    with pytest.raises(ValueError, match="use predict_proba"):
        rule.fit(X, predictions > 0, y > 0).predict_interval(X, predictions > 0)
