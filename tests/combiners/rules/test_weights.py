"""A row's weight counts in every vote and every error."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from seeds import generator

from concordant.combiners import Cobra, ExactVote, KernelCobra, MixCobra, StackedCobra

RNG = generator()
X = RNG.uniform(-1, 1, size=(600, 2))
PREDICTIONS = X[:, :1] + 0.1 * RNG.normal(size=(600, 2))
Y = X[:, 0] + np.sin(3 * X[:, 1]) + 0.2 * RNG.normal(size=600)
COUNTS = RNG.integers(4, size=600)


@pytest.mark.parametrize(
    "rule",
    [MixCobra(0.5, 0.5, standardize=False), KernelCobra(0.1, "box"), Cobra(0.1, 0.5), ExactVote()],
    ids=repr,
)
def test_whole_weights_vote_as_repeated_rows_do(rule):
    rows, queries = np.repeat(np.arange(600), COUNTS), (X[:50] + 0.01, expit(PREDICTIONS[:50]))
    rule.fit(X[rows], expit(PREDICTIONS[rows]), Y[rows] > 0)
    expected = rule.predict_proba(*queries), *rule.held_out_errors()
    rule.fit(X, expit(PREDICTIONS), Y > 0, sample_weight=COUNTS)
    assert_allclose(rule.predict_proba(*queries), expected[0], atol=1e-9)
    assert_allclose(np.hstack(rule.held_out_errors()), np.hstack(expected[1:]))


@pytest.mark.parametrize("make", [StackedCobra, MixCobra])
def test_zero_drops_a_row_and_only_ratios_matter(make):
    kept = np.flatnonzero(COUNTS)
    dropped = make().fit(X[kept], PREDICTIONS[kept], Y[kept], sample_weight=COUNTS[kept])
    rule = make().fit(X, PREDICTIONS, np.where(COUNTS, Y, 1e9), sample_weight=COUNTS / 2**40)
    assert_allclose(rule.predict_interval(X, PREDICTIONS), dropped.predict_interval(X, PREDICTIONS))
    votes = rule.explain(X[0], PREDICTIONS[0])
    assert_allclose(votes.rows, kept[dropped.explain(X[0], PREDICTIONS[0]).rows])
    assert_allclose(votes.baseline + votes.contributions.sum(), rule.predict(X, PREDICTIONS)[0])


@pytest.mark.parametrize("make", [StackedCobra, MixCobra])
def test_predictions_and_intervals_follow_the_heavy_rows(make):
    light = np.arange(600) % 2 == 0
    spoilt = np.where(light, 5 - 3 * Y, Y)
    rule = make().fit(
        X[:400], PREDICTIONS[:400], spoilt[:400], sample_weight=np.where(light, 1e-4, 1)[:400]
    )
    # at worst 0.058 ± 0.006
    assert np.mean((rule.predict(X[400:], PREDICTIONS[400:]) - Y[400:]) ** 2) < 0.1
    low, high = rule.predict_interval(X[400:], PREDICTIONS[400:]).T
    assert np.mean((low < Y[400:]) & (Y[400:] < high)) > 0.72  # 0.91 ± 0.037
    assert np.mean(high - low) < 1.35  # at worst 0.89 ± 0.087


def test_weights_set_the_base_rate_of_the_classes():
    labels, flat = np.arange(600) % 2, np.full((600, 1, 2), 0.5)
    rule = StackedCobra().fit(0 * X, flat, labels, sample_weight=1 + 3 * labels)
    assert_allclose(rule.predict_proba(0 * X, flat)[:, 1], 0.8, atol=1e-6)
    assert abs(rule.predict_proba(X, flat)[:, 1].mean() - 0.8) < 1e-6


@pytest.mark.parametrize("bad", [-COUNTS, 0 * COUNTS, COUNTS[1:], COUNTS * np.nan, ["a"] * 600])
def test_bad_weights_are_refused(bad):
    with pytest.raises(ValueError, match="sample_weight"):
        MixCobra().fit(X, PREDICTIONS, Y, sample_weight=bad)


def test_weights_cannot_be_mistaken_for_groups():
    with pytest.raises(TypeError, match="positional"):
        MixCobra().fit(X, PREDICTIONS, Y, COUNTS)
