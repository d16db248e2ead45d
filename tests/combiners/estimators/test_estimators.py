"""The three scikit-learn estimators: their contract, folds, base estimators and jobs."""

import os
import pickle
import signal
import subprocess
import sys
import warnings

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from seeds import generator, seed
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted

from concordant import ConsensusClassifier, ConsensusFeatures, ConsensusRegressor
from concordant.combiners import ExactVote, MixCobra, TableModel

X, y = make_friedman1(150, 5, noise=0.5, random_state=seed())
QUERIES = make_friedman1(1100, 5, random_state=seed(1))[0]


def regressors():
    return [("ridge", Ridge()), ("tree", DecisionTreeRegressor(max_depth=4, random_state=seed()))]


def classifiers():
    tree = DecisionTreeClassifier(max_depth=3, random_state=seed())
    return [("logistic", TableModel(LogisticRegression())), ("tree", TableModel(tree))]


class Faulty(RegressorMixin, BaseEstimator):
    def __init__(self, fault=None):
        self.fault = fault

    def fit(self, X, y):
        if self.fault == "interrupt":
            raise KeyboardInterrupt
        if self.fault == "fit":
            raise ZeroDivisionError("on purpose")
        if self.fault == "write":
            X[:], y[:] = 0, 0
        self.fitted_ = True
        return self

    def predict(self, X):
        if self.fault == "write":
            X[:] = 0
        return np.where((self.fault == "nan") | (X[:, 0] > 5), np.nan, X[:, 0])


def with_checks(*estimators):
    failures = {"check_sample_weight_equivalence_on_dense_data": "Only the weights' ratios matter."}
    return parametrize_with_checks(list(estimators), expected_failed_checks=lambda _: failures)


@with_checks(
    ConsensusRegressor([(name, TableModel(e)) for name, e in regressors()], cv=3),
    ConsensusClassifier(classifiers(), cv=3),
    TableModel(Ridge(alpha=0.01)),
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@with_checks(ConsensusFeatures(classifiers(), cv=3))
def test_scikit_learn_checks_of_the_transformer(estimator, check):
    check(estimator)


def test_the_combiner_gets_out_of_fold_predictions_and_queries_get_the_refit():
    cv = KFold(4, shuffle=True, random_state=seed())
    stored = np.column_stack([cross_val_predict(e, X, y, cv=cv) for _, e in regressors()])
    asked = np.column_stack([e.fit(X, y).predict(QUERIES) for _, e in regressors()])
    model = ConsensusRegressor(regressors(), "mixcobra", cv=cv).fit(X, y)
    assert_allclose(model.predict(QUERIES), MixCobra().fit(X, stored, y).predict(QUERIES, asked))


@pytest.mark.parametrize("make", [ConsensusRegressor, ConsensusFeatures])
def test_grouped_folds_hide_a_rows_near_copies(make):
    rows = np.repeat(np.arange(50), 6)
    table = X[rows] + 1e-6 * generator().random((300, 5))
    model = make([("nearest", KNeighborsRegressor(1))], random_state=seed())
    # 14 ± 3.1, which is 5.6 sd from 4 on the log scale
    assert model.fit(table, y[rows], groups=rows).summary().loc["nearest", "error"] > 4
    # A row lacks a near copy only if all six share a fold: 1 seed in 70, adding about 0.3.
    assert model.fit(table, y[rows]).summary().loc["nearest", "error"] < 3.5


def test_rows_sorted_by_outcome_are_shuffled_into_folds():
    """With contiguous folds, the mean of the other rows has an error of about 1.5 var(y)."""
    order = np.argsort(y)
    model = ConsensusRegressor([("mean", DummyRegressor())], random_state=seed())
    # With 5 random folds of n rows, the ratio is 1 + 0.56 chi2(4) / n, and P(chi2(4) > 27) = 2e-5.
    assert model.fit(X[order], y[order]).summary().loc["mean", "error"] / y.var() < 1.1


def test_frozen_estimators_are_not_refitted():
    ridge = Ridge().fit(X[:50], y[:50])
    model = ConsensusRegressor([("ridge", FrozenEstimator(ridge))], MixCobra(1.0, 1.0))
    rule = MixCobra(1.0, 1.0).fit(X[50:], ridge.predict(X[50:])[:, None], y[50:])
    expected = rule.predict(QUERIES, ridge.predict(QUERIES)[:, None])
    assert_allclose(clone(model).fit(X[50:], y[50:]).predict(QUERIES), expected)


def test_nested_parameters():
    model = ConsensusRegressor(regressors(), MixCobra(), random_state=seed())
    model.set_params(ridge__alpha=7.0, combiner__beta=2.0, tree="drop")
    assert model.get_params()["ridge__alpha"] == 7
    model = clone(model).fit(X, y)
    assert list(model.named_estimators_) == ["ridge"]
    assert (model.named_estimators_.ridge.alpha, model.combiner_.beta_) == (7, 2)
    assert not hasattr(model.combiner, "beta_")


@pytest.mark.parametrize(
    "combiner", ["stacked", "mixcobra", "kernel_cobra", "cobra", "exact_vote", "kernel_vote"]
)
@pytest.mark.parametrize("stack_method", ["auto", "predict"])
def test_every_rule_classifies_three_classes(combiner, stack_method):
    X, codes = make_classification(
        400,
        5,
        n_informative=3,
        n_classes=3,
        n_clusters_per_class=1,
        class_sep=2,
        random_state=seed(),
    )
    labels = np.array(["oak", "ash", "elm"])[codes]
    members = [*classifiers(), ("scores only", RidgeClassifier())]
    model = ConsensusClassifier(members, combiner, stack_method=stack_method, random_state=seed())
    # at worst 0.97 ± 0.021
    assert model.fit(X[:200], labels[:200]).score(X[200:], labels[200:]) > 0.8


@pytest.mark.parametrize(
    ("fault", "message"),
    [("fit", "'bad' failed to fit: ZeroDivisionError: on purpose"), ("nan", "'bad' .* NaN")],
)
@pytest.mark.parametrize("make", [ConsensusRegressor, ConsensusFeatures])
def test_a_failing_estimator_is_named(make, fault, message):
    with pytest.raises(ValueError, match=message):
        make([*regressors(), ("bad", Faulty(fault))]).fit(X, y)


def test_nan_at_prediction_is_named():
    model = ConsensusRegressor([("bad", Faulty())]).fit(X, y)
    with pytest.raises(ValueError, match=r"'bad' failed to predict.* NaN"):
        model.predict(X[:5] + 10)


def test_an_estimator_that_writes_to_its_inputs_harms_nothing():
    table, outcome = X.copy(), y.copy()
    ConsensusRegressor([("vandal", Faulty("write"))]).fit(table, outcome).predict(table)
    assert_array_equal(table, X)
    assert_array_equal(outcome, y)


@pytest.mark.parametrize(
    ("make", "method"), [(ConsensusRegressor, "fit"), (ConsensusFeatures, "fit_transform")]
)
def test_an_interrupted_fit_leaves_the_estimator_as_it_was(make, method):
    model = make([*regressors(), ("bad", Faulty("interrupt"))])
    with pytest.raises(KeyboardInterrupt):
        getattr(model, method)(X, y)
    with pytest.raises(NotFittedError):
        check_is_fitted(model)
    before = model.set_params(bad__fault=None).fit(X, y).explain(X[:1]).prediction
    with pytest.raises(KeyboardInterrupt):
        getattr(model.set_params(bad__fault="interrupt"), method)(X[:, :2], y)
    assert model.explain(X[:1]).prediction == before


INTERRUPTED = """
import multiprocessing, os, signal, time
import numpy as np
from sklearn.linear_model import Ridge
from concordant import ConsensusRegressor

class Slow(Ridge):
    def fit(self, X, y):
        os.write(1, b"%d\\n" % os.getpid())
        time.sleep(600)

# A shell starts background jobs with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
model = ConsensusRegressor([("slow", Slow())], n_jobs=2)
before = vars(model).copy()
try:
    model.fit(np.eye(10), np.arange(10))
except KeyboardInterrupt:
    print("unchanged:", vars(model) == before, "workers:", multiprocessing.active_children())
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_stops_the_workers_and_leaves_the_estimator_unfitted():
    command = [sys.executable, "-c", INTERRUPTED]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            workers = {int(child.stdout.readline()) for _ in range(2)}
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=120)[0] == "unchanged: True workers: []\n"
        finally:
            child.kill()
    for worker in workers:
        with pytest.raises(ProcessLookupError):
            os.kill(worker, 0)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimators": []}, "list of"),
        ({"estimators": [Ridge()]}, "list of"),
        ({"estimators": [("a", Ridge()), ("a", Ridge())]}, "'a' in estimators must be unique"),
        ({"estimators": [("a", LogisticRegression())]}, "'a' must be a regressor"),
        ({"combiner": "best"}, "combiner must be one of"),
        ({"combiner": ExactVote()}, "is for classification"),
        ({"combiner": MixCobra(alpha=-1)}, "alpha must be positive"),
        ({"cv": 1}, "cv must be at least 2"),
        ({"cv": "prefit"}, "cv"),
        ({"cv": 500}, "at least 500 independent rows"),
        ({"cv": ShuffleSplit(random_state=seed())}, "exactly once"),
        ({"cv": [(np.arange(150), np.arange(150))]}, "also holds out"),
    ],
)
def test_invalid_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        ConsensusRegressor(**params).fit(X, y)


@pytest.mark.parametrize("make", [ConsensusRegressor, ConsensusClassifier, ConsensusFeatures])
def test_a_job_past_the_memory_limit_is_refused(make):
    with pytest.raises(MemoryError, match="memory limit"):
        make().fit(np.broadcast_to(0.0, (10**5, 10**5)), np.arange(10**5) % 2)


def results(n_jobs):
    features = ConsensusFeatures(regressors(), n_jobs=n_jobs, random_state=seed()).fit_transform(
        X, y
    )
    model = ConsensusRegressor(regressors(), n_jobs=n_jobs, random_state=seed()).fit(X, y)
    return np.concatenate([features[:, -1], pickle.loads(pickle.dumps(model)).predict(QUERIES)])


@pytest.mark.parametrize("backend", ["threading", pytest.param("loky", marks=pytest.mark.slow)])
def test_workers_give_the_same_results(backend):
    with warnings.catch_warnings(), joblib.parallel_config(backend):  # threads share the filters
        found = results(2)
    assert_allclose(found, results(None))


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_results():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            found = results(2)
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(done.values()) > 0
    assert_allclose(found, results(None))


@pytest.mark.slow
def test_nesting_inside_a_parallel_search():
    members = [*regressors(), ("boosting", HistGradientBoostingRegressor(max_iter=5))]
    scores = [
        GridSearchCV(
            ConsensusRegressor(members, n_jobs=n_jobs, random_state=seed()),
            {"combiner": ["stacked", "mixcobra"]},
            cv=2,
            n_jobs=n_jobs,
        )
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for n_jobs in (2, None)
    ]
    assert_allclose(*scores)
