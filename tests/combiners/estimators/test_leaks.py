"""What a fit reports is what new rows will find, or else a message says why not."""

import logging
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from seeds import generator, seed
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from threadpoolctl import threadpool_info

from concordant import ConsensusClassifier, ConsensusFeatures, ConsensusRegressor
from concordant.combiners import TableModel

RNG = generator()
X = RNG.normal(size=(3000, 6))
Y = X[:, 0] + RNG.normal(size=3000)
REGRESSORS = [("ridge", Ridge()), ("forest", ExtraTreesRegressor(10, random_state=seed()))]
CLASSIFIERS = [
    ("logistic", LogisticRegression()),
    ("forest", ExtraTreesClassifier(10, random_state=seed())),
]


@pytest.mark.parametrize(
    "cv",
    [
        5,
        KFold(2),
        pytest.param(KFold(5, shuffle=True, random_state=seed()), marks=pytest.mark.slow),
    ],
    ids=["number", "contiguous", "shuffled"],
)
def test_a_table_entered_twice_reports_its_true_error(cv):
    rows = np.tile(np.arange(600), 2)
    model = ConsensusRegressor(REGRESSORS, cv=cv, random_state=seed()).fit(X[rows], Y[rows])
    true = np.mean((model.predict(X[600:]) - Y[600:]) ** 2)
    assert true / np.mean((X[600:, 0] - Y[600:]) ** 2) < 1.06  # 1.02 ± 0.007
    # A mean of n squared normal errors has the relative standard error sqrt(2 / n).
    assert abs(model.summary()["error"].iloc[-1] / true - 1) < 4 * np.sqrt(2 / 600 + 2 / 2400)
    ends = model.predict_interval(X[600:])
    coverage = np.mean((ends["lower"] < Y[600:]) & (Y[600:] < ends["upper"]))
    # Binomial errors of both samples, and the bias of cross-fitting.
    assert abs(coverage - 0.9) < 4 * np.sqrt(0.09 / 600 + 0.09 / 2400) + 0.015


def test_oversampling_does_not_hand_the_consensus_to_a_forest():
    labels = Y > 1.5
    rare, common = np.flatnonzero(labels[:500]), np.flatnonzero(~labels[:500])
    rows = np.r_[common, np.resize(rare, len(common))]
    model = ConsensusClassifier(CLASSIFIERS, random_state=seed()).fit(X[rows], labels[rows])
    balance = np.where(labels[500:], 1 / labels[500:].mean(), 1 / (1 - labels[500:].mean()))
    true = 2 * brier_score_loss(
        labels[500:], model.predict_proba(X[500:])[:, 1], sample_weight=balance
    )
    assert true < 0.39  # 0.311 ± 0.015; a coin has 0.5
    assert abs(model.summary()["error"].iloc[-1] / true - 1) < 0.27  # 0.07 ± 0.035


def test_copies_do_not_mislead_a_base_estimators_own_cross_validation():
    wide = generator(1).normal(size=(60, 100))
    model = TableModel(RidgeCV(np.logspace(-4, 3, 8)))
    once = model.fit(wide, Y[:60]).predict(wide + 0.5)
    assert_allclose(model.fit(np.tile(wide, (3, 1)), np.tile(Y[:60], 3)).predict(wide + 0.5), once)


@pytest.mark.slow
def test_the_summary_shows_little_gain_where_there_is_none():
    """A forest predicts each of two near twins from the other's label, which tuning could read."""
    reported, true = [], []
    for stream in range(25):
        rng = generator(stream)
        table = np.c_[rng.random((4000, 8)) < 0.4, rng.normal(size=4000)]
        labels = table[:, :2].sum(axis=1) + rng.logistic(size=4000) > 1
        model = ConsensusClassifier(CLASSIFIERS, random_state=seed()).fit(
            table[:1000], labels[:1000]
        )
        errors = model.summary()["error"]
        reported.append(errors["(consensus)"] / errors["logistic"])
        ours, best = (
            brier_score_loss(labels[1000:], one.predict_proba(table[1000:])[:, 1])
            for one in (model, model.named_estimators_.logistic)
        )
        true.append(ours / best)
    # The summary's bias here is -0.015, and one difference has sd 0.02: allow 4 standard errors.
    assert abs(np.mean(reported) - np.mean(true)) < 0.015 + 4 * 0.02 / np.sqrt(25)


@pytest.mark.parametrize("make", [ConsensusRegressor, ConsensusFeatures])
@pytest.mark.parametrize("others", [[], REGRESSORS[:1]])
def test_a_frozen_estimator_that_saw_the_rows_is_named(make, others):
    forest = FrozenEstimator(ExtraTreesRegressor(10, random_state=seed()).fit(X[:100], Y[:100]))
    with pytest.warns(UserWarning, match="frozen estimator 'old' predicts these rows") as caught:
        make([("old", forest), *others], cv=2).fit(X[:100], Y[:100])
    assert len(caught) == 1


def test_a_frozen_estimator_that_is_only_better_than_a_weak_member_passes():
    y = np.sin(2 * X[:, 0])
    near = FrozenEstimator(KNeighborsRegressor().fit(X[200:260, :1], y[200:260]))
    model = ConsensusRegressor([("near", near), ("ridge", Ridge())]).fit(X[:200, :1], y[:200])
    assert model.summary().loc["near", "influence"] > 0.8  # 0.995 ± 0.004


@pytest.mark.parametrize("make", [ConsensusRegressor, ConsensusClassifier, ConsensusFeatures])
def test_mistakes_in_the_input_get_one_warning(make):
    # Each rate and outcome comes on each of four days, so the day is uncorrelated with both.
    rows, day = np.divmod(np.arange(300), 4)
    table = pd.DataFrame({"rate": 5 + X[rows, 0], "day": day.astype(float)})
    y = pd.Series(Y[rows] > 0 if make is ConsensusClassifier else Y[rows])
    model = make(
        CLASSIFIERS[:1] if make is ConsensusClassifier else REGRESSORS[:1], random_state=seed()
    )
    with pytest.warns(UserWarning, match="same index labels") as caught:
        model.fit(table, y[::-1])
    assert [warning.filename for warning in caught] == [__file__]

    ask = getattr(model.fit(table, y), "transform" if make is ConsensusFeatures else "predict")
    ask(table.assign(day=table["day"] + 300))  # which does not matter
    with pytest.warns(UserWarning, match="Most values in column 'rate'") as caught:
        ask(table.assign(rate=table["rate"] / 100))
    assert [warning.filename for warning in caught] == [__file__]


class Watchful(Ridge):
    """Uses none of scikit-learn's checks, which swap the warning filters themselves."""

    seen = []  # noqa: RUF012

    def fit(self, X, y):
        self.seen.append(warnings.filters)
        return self

    def predict(self, X):
        return X[:, 0]


def test_jobs_in_threads_touch_no_global_state():
    def state():
        return list(warnings.filters), logging.getLogger().level, threadpool_info()

    before = state()
    with joblib.parallel_config("threading"):
        ConsensusRegressor([("watchful", Watchful())], n_jobs=3).fit(X[:100], Y[:100])
    assert state() == before
    assert [filters is Watchful.seen[0] for filters in Watchful.seen] == [True] * 6
