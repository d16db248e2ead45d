"""The consensus is right on blank rows, copies, groups and weights, or says why it cannot be."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from seeds import generator, seed
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from tolerance import Z, assert_usually

from concordant import ConsensusClassifier, ConsensusFeatures, ConsensusRegressor, _clusters
from concordant.combiners import MixCobra, TableModel

RIDGE, LOGISTIC = [("ridge", Ridge())], [("logistic", LogisticRegression())]


def hospitals(n_groups, spread, stream=0):
    """Return covariates of which the first has the slope 1, each row's shift, and its group."""
    groups = np.arange(600) % n_groups
    shifts = spread * np.linspace(-1, 1, n_groups)
    return generator(stream).normal(size=(600, 2)), shifts[groups], groups


@pytest.mark.parametrize("make", [ConsensusRegressor, ConsensusFeatures])
def test_copies_are_sought_once(make, monkeypatch):
    calls, find = [], _clusters._find_copies
    monkeypatch.setattr(_clusters, "_find_copies", lambda *given: calls.append(1) or find(*given))
    X = np.tile(generator().normal(size=(40, 2)), (2, 1))
    make([("ridge", TableModel(Ridge()))], cv=3).fit(X, X.sum(axis=1))
    assert len(calls) == 1


def test_groups_overrule_the_guess_at_copies():
    X = np.tile(generator().normal(size=(15, 2)), (4, 1))
    y, model = X[:, 0] + X[:, 1] ** 2, ConsensusRegressor([("ridge", TableModel(Ridge()))])
    with pytest.raises(ValueError, match="60 rows in 15 groups or sets of copies"):
        model.fit(X, y).predict_interval(X, 0.96)
    assert model.fit(X, y, groups=np.arange(60)).predict_interval(X, 0.96).shape == (60, 2)
    alone = TableModel(RidgeCV(store_cv_results=True)).fit(X, y, groups=np.arange(60))
    assert len(alone.estimator_.cv_results_) == 60


@pytest.mark.parametrize("n_groups", [2, 3, 5])
def test_groups_that_differ_do_not_hide_an_effect(n_groups):
    X, shift, groups = hospitals(n_groups, 4)
    y = X[:, 0] + shift + generator(1).normal(size=600)
    model = ConsensusRegressor(RIDGE, random_state=seed()).fit(X, y, groups=groups)
    # The base estimator's slope has the standard error sd(y) / sqrt(n).
    assert abs(np.polyfit(X[:, 0], model.predict(X), 1)[0] - 1) < Z * y.std() / np.sqrt(600)

    feature = ConsensusFeatures(RIDGE, random_state=seed()).fit_transform(X, y, groups=groups)
    assert np.corrcoef(feature[:, -1], X[:, 0])[0, 1] > 0.7
    assert abs(np.corrcoef(feature[:, -1], shift)[0, 1]) < 0.4


@pytest.mark.parametrize("n_groups", [2, 5])
def test_probabilities_are_those_of_a_new_group(n_groups):
    X, shift, groups = hospitals(n_groups, 2)
    labels = generator(1).random(600) < expit(X[:, 0] + shift)
    model = ConsensusClassifier(LOGISTIC, random_state=seed()).fit(X, labels, groups=groups)
    truth = expit(X[:, :1] + np.unique(shift)).mean(axis=1)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.1


def test_skill_that_few_groups_cannot_show_is_unknown():
    rng, groups = generator(), np.arange(200) % 4
    X = rng.normal(size=(4, 2))[groups]
    model = ConsensusFeatures(RIDGE, random_state=seed())
    with pytest.warns(UserWarning, match="skill is unknown: 4 groups") as caught:
        model.fit(X, X[:, 0] + rng.normal(size=200), groups=groups)
    assert [warning.filename for warning in caught] == [__file__]


def test_ten_groups_that_differ_give_only_a_low_coverage():
    X, shift, groups = hospitals(10, 3)
    y = X[:, 0] + shift + 0.3 * generator(1).normal(size=600)
    model = ConsensusRegressor(RIDGE, random_state=seed()).fit(X, y, groups=groups)
    for coverage in 0.95, 0.99:
        with pytest.raises(ValueError, match=r"in 10 groups .* coverage of at most 0\.8"):
            model.predict_interval(X, coverage)
    assert model.predict_interval(X, 0.8).shape == (600, 2)


def test_a_group_that_holds_most_rows_does_not_pass_for_many():
    rng, groups = generator(), np.r_[np.zeros(300, int), 1:101]
    X, shift = rng.normal(size=(400, 2)), np.r_[0, 2 * rng.normal(size=100)][groups]
    model = ConsensusRegressor(RIDGE, random_state=seed())
    model.fit(X, X[:, 0] + shift + 0.3 * rng.normal(size=400), groups=groups)
    with pytest.raises(ValueError, match="effective size"):
        model.predict_interval(X)


def test_five_groups_that_are_alike_usually_give_an_interval():
    def holds(stream):
        X, _, groups = hospitals(5, 0, stream)
        y = X[:, 0] + generator(100 + stream).normal(size=600)
        model = ConsensusRegressor(RIDGE, random_state=seed()).fit(X, y, groups=groups)
        try:
            return len(model.predict_interval(X))
        except ValueError:
            return False

    assert_usually(holds, rate=0.05, trials=7)


@pytest.mark.parametrize("n_groups", [40, None])
def test_intervals_cover_with_blank_rows_copies_and_weights(n_groups):
    def draw(rng, groups):
        X, idle = rng.normal(size=(len(groups), 3)), rng.random(len(groups)) < 0.6
        y = 1 + X[:, 0] + rng.normal(size=len(groups))[groups]
        y += np.exp(0.3 * X[:, 1]) * rng.normal(size=len(groups))
        X[idle], y[idle] = 0, 0
        return X, y, np.exp(0.5 * X[:, 1])

    shares = []
    for stream in range(6):
        rng, groups = generator(stream), np.arange(400) % (n_groups or 400)
        rows = rng.choice(400, 500)
        X, y, weights = (part[rows] for part in draw(rng, groups))
        model = ConsensusRegressor(RIDGE, random_state=seed())
        model.fit(X, y, groups=n_groups and groups[rows], sample_weight=weights)
        X, y, weights = draw(rng, np.arange(1000))
        low, high = model.predict_interval(X).to_numpy().T
        hits = (low <= y) & (y <= high)
        shares.append([np.average(hits, weights=weights * rows) for rows in (y != 0, y == 0)])
    active, blank = np.mean(shares, axis=0)
    # One fit's coverage has a standard deviation under 0.06.
    assert_allclose(active, 0.9, atol=Z * 0.06 / np.sqrt(6))
    assert blank > 0.6


@pytest.mark.parametrize("make", [ConsensusRegressor, ConsensusFeatures])
def test_mistakes_in_the_training_table_are_reported_to_the_caller(make):
    rng, model = generator(), make(RIDGE, cv=2, random_state=seed())
    X = pd.DataFrame({"x": rng.normal(size=60), "sex": np.resize(["male", "Male", "female"], 60)})
    y = X["x"] + rng.normal(size=60)
    with pytest.raises(ValueError, match="'days' is a copy of y"):
        model.fit(X[["x"]].assign(days=365 * y), y)
    model.set_params(estimators=[("ridge", TableModel(Ridge()))])
    with pytest.warns(UserWarning, match="count as different levels") as caught:
        model.fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_column_that_has_gone_blank_is_named():
    X = pd.DataFrame(generator().normal(size=(200, 2)), columns=["x", "z"])
    model = ConsensusRegressor([("ridge", TableModel(Ridge()))]).fit(X, 2 * X["x"] + X["z"])
    for ask in model.predict, model.predict_interval:
        with pytest.warns(UserWarning, match="'x' is missing in 200 of 200") as caught:
            ask(X.assign(x=np.nan))
        assert caught[0].filename == __file__


def test_intervals_are_those_of_the_fit_whenever_they_are_first_asked_for():
    rng = generator()
    X, predictions = rng.normal(size=(100, 2)), rng.normal(size=(100, 2))
    y = predictions[:, 0] + rng.normal(size=100)
    expected = MixCobra().fit(X, predictions, y).predict_interval(X, predictions)
    late = pickle.loads(pickle.dumps(MixCobra().fit(X, predictions, y).set_params(alpha=1e-3)))
    assert_allclose(late.predict_interval(X, predictions), expected)
