"""Tuning finds the least held-out error, and the default rule improves on stacking."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import expit, softmax
from seeds import generator
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss

from concordant.combiners import Cobra, KernelCobra, MixCobra, StackedCobra
from concordant.combiners._rules.correction import CorrectionTuner, KernelSpace
from concordant.combiners._rules.stack import LinearStack, LogisticStack


def sample(n_rows, stream):
    """Both base estimators are inconsistent: neither sees the interaction."""
    rng = generator(stream)
    X = rng.uniform(-1, 1, size=(n_rows, 3))
    truth = X[:, 0] + np.sin(4 * X[:, 0] * X[:, 1])
    predictions = np.column_stack([X[:, 0], np.sign(X[:, 0]) / 2 + X[:, 2] / 5])
    return X, predictions, truth + 0.2 * rng.normal(size=n_rows), truth


def risk(rule, train, test):
    return np.mean((rule.fit(*train[:3]).predict(*test[:2]) - test[3]) ** 2)


def test_held_out_error_is_that_of_refitting_without_each_group():
    X, predictions, y, _ = sample(60, 0)
    groups, rule = np.arange(60) % 20, MixCobra(0.5, 0.4, standardize=False)
    gaps = [
        rule.fit(X[~out], predictions[~out], y[~out]).predict(X[out], predictions[out]) - y[out]
        for out in groups == np.arange(20)[:, None]
    ]
    consensus, estimators = rule.fit(X, predictions, y, groups=groups).held_out_errors()
    assert_allclose(consensus, np.mean(np.square(gaps)))
    assert_allclose(estimators, ((predictions - y[:, None]) ** 2).mean(axis=0))


@pytest.mark.parametrize(
    "kernel",
    [
        "gaussian",
        "box",
        *(pytest.param(k, marks=pytest.mark.slow) for k in ("epanechnikov", "triangular")),
    ],
)
def test_tuned_bandwidths_match_the_best_of_a_grid(kernel):
    data, rows, grid = sample(200, 0)[:3], np.arange(200), np.geomspace(0.05, 20, 12)

    def held_out(rule):
        return rule.fit(*data)._predictor.error(rows)

    tuned = MixCobra(kernel=kernel).fit(*data)
    table = np.array([[tuned._predictor_at(a, b).error(rows) for b in grid] for a in grid])
    assert tuned._predictor.error(rows) / table.min() < 1.2  # at worst 0.97 ± 0.046
    half_given = MixCobra(alpha=grid[4], kernel=kernel)
    assert held_out(half_given) / table[4].min() < 1.07  # at worst 0.996 ± 0.012
    assert half_given.alpha_ == grid[4]
    for make in KernelCobra, lambda width, kernel: Cobra(width, 1.0, kernel):
        best = min(held_out(make(width, kernel)) for width in grid)
        assert held_out(make(None, kernel)) / best < 1.07  # at worst 0.99 ± 0.015


def test_groups_keep_near_copies_from_shrinking_the_bandwidths():
    X, predictions, y, _ = (np.repeat(part, 4, axis=0) for part in sample(100, 0))
    rng = generator(2)
    X, y = X + 1e-3 * rng.normal(size=X.shape), y + np.repeat(rng.normal(size=100), 4)
    queries, asked, _, truth = sample(500, 1)
    loose, grouped = (
        np.mean(
            (MixCobra().fit(X, predictions, y, groups=groups).predict(queries, asked) - truth) ** 2
        )
        for groups in (None, np.repeat(np.arange(100), 4))
    )
    assert grouped / loose < 0.7  # 0.20 ± 0.08


@pytest.mark.parametrize("rule", [MixCobra(), StackedCobra()], ids=repr)
def test_error_falls_with_n_though_every_estimator_is_inconsistent(rule):
    test = sample(1000, 1)
    small, medium, large = (risk(rule, sample(n, 0), test) for n in (100, 500, 2500))
    assert large / medium < 0.7  # at worst 0.34 ± 0.04
    assert medium / small < 0.7  # at worst 0.36 ± 0.05
    # at worst 0.033 ± 0.005
    assert large / ((test[1] - test[3][:, None]) ** 2).mean(axis=0).min() < 0.06


def test_the_default_rule_matches_ridge_where_stacking_is_right():
    ratios = []
    for stream in range(20):
        rng = generator(stream)
        X, predictions = rng.normal(size=(1300, 10)), rng.normal(size=(1300, 3))
        y = predictions @ [0.5, 0.3, 0.2] + 0.5 * rng.normal(size=1300)
        ours = StackedCobra().fit(X[:300], predictions[:300], y[:300]).predict(X, predictions)
        ridge = RidgeCV().fit(predictions[:300], y[:300]).predict(predictions)
        ratios.append(np.mean((ours - y)[300:] ** 2) / np.mean((ridge - y)[300:] ** 2))
    # One ratio is 1.003 ± 0.007 over 200 seeds, and skewed.
    assert np.mean(ratios) < 1.003 + 5 * 0.007 / np.sqrt(len(ratios))


@pytest.mark.parametrize("kind", ["constant", "noise", "huge noise", "spikes"])
def test_a_useless_or_erratic_estimator_does_little_harm(kind):
    def spoil(X, predictions, y, truth):
        rng = generator(len(y))
        noise = rng.normal(size=len(y))
        extra = {
            "constant": 0 * noise,
            "noise": noise,
            "huge noise": 1e6 * noise,
            "spikes": predictions[:, 0] + 1e6 * (rng.random(len(y)) < 0.01),
        }[kind]
        return X, np.column_stack([predictions, extra]), y, y

    train, test = sample(800, 0), sample(2000, 1)
    clean = risk(StackedCobra(), train, (*test[:3], test[2]))
    # 1.09 ± 0.044 with spikes, which are clipped but not removed; otherwise 1.01 ± 0.007
    assert risk(StackedCobra(), spoil(*train), spoil(*test)) / clean < (
        1.35 if kind == "spikes" else 1.06
    )


def test_the_correction_mends_classifiers_that_miss_an_interaction():
    X, _, _, truth = sample(3000, 0)
    chance, shares = expit(4 * truth), expit(2 * X[:, :1])
    y = generator(2).random(3000) < chance
    rule = StackedCobra().fit(X[:1500], shares[:1500], y[:1500])
    found = log_loss(y[1500:], rule.predict_proba(X[1500:], shares[1500:]))
    best, base = log_loss(y[1500:], chance[1500:]), log_loss(y[1500:], shares[1500:])
    assert (found - best) / (base - best) < 0.35  # 0.227 ± 0.022


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_corrections_gradient_matches_finite_differences(n_classes):
    rng = generator()
    points, weights = rng.normal(size=(80, 5)), rng.uniform(0.5, 1.5, 80)
    if n_classes:
        predictions = rng.dirichlet(np.ones(n_classes), size=(80, 2))
        targets = np.eye(n_classes)[np.arange(80) % n_classes]
        stack = LogisticStack(predictions, targets, weights, np.zeros(len(targets)))
    else:
        predictions, targets = rng.normal(size=(80, 2, 1)), rng.normal(size=(80, 1))
        stack = LinearStack(predictions, targets, weights, np.zeros(len(targets)))
    space, rows = (
        KernelSpace(points, np.full(5, 0.25), 3, weights, np.arange(80) % 30),
        np.arange(50),
    )
    tuner = CorrectionTuner(space, type(stack), stack.scores(predictions), targets)
    vector = rng.normal(size=6) / 2
    expected = approx_fprime(vector, lambda v: tuner.objective(v, rows)[0], 1e-3)
    assert_allclose(tuner.objective(vector, rows)[1], expected, atol=2e-3)


@pytest.mark.parametrize("rule", [MixCobra(), Cobra(), StackedCobra()], ids=repr)
def test_votes_add_up_to_the_prediction(rule):
    X, predictions, y, _ = sample(400, 0)
    query = sample(1, 1)[:2]
    votes = rule.fit(X, predictions, y).explain(*query)
    assert_allclose(votes.baseline + votes.contributions.sum(), rule.predict(*query))
    assert (np.diff(votes.weights) <= 0).all()
    assert_allclose(votes.effective_neighbours, votes.weights.sum() ** 2 / sum(votes.weights**2))
    if not isinstance(rule, StackedCobra):
        assert_allclose(votes.weights @ y[votes.rows], rule.predict(*query))

    votes = rule.fit(X, expit(predictions), y > 0).explain(query[0], expit(query[1]))
    total = votes.baseline + votes.contributions.sum(axis=0)
    shares = softmax(total) if isinstance(rule, StackedCobra) else total
    assert_allclose(shares, rule.predict_proba(query[0], expit(query[1]))[0], atol=1e-12)


def test_the_error_surface_holds_the_errors_of_fixed_bandwidths():
    data = sample(100, 0)[:3]
    alphas, betas, errors = MixCobra().fit(*data).error_surface(3)
    expected = [[MixCobra(a, b).fit(*data).held_out_errors()[0] for b in betas] for a in alphas]
    assert_allclose(errors, expected)
