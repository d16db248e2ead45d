"""The array core gives no silently wrong answer, and refuses bad input by its cause."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from seeds import generator
from sklearn.base import clone

from concordant.combiners import Cobra, ExactVote, KernelCobra, KernelVote, MixCobra, StackedCobra

RULES = [
    StackedCobra(),
    MixCobra(),
    MixCobra(kernel="box"),
    MixCobra(kernel="epanechnikov"),
    KernelCobra(),
    KernelCobra(kernel="triangular"),
    Cobra(),
]


@pytest.fixture(params=RULES, ids=repr)
def rule(request):
    return clone(request.param)


@pytest.fixture(params=[*RULES, ExactVote(None), KernelVote()], ids=repr)
def class_rule(request):
    return clone(request.param)


def sample(n_rows, stream=0):
    """The base predictions miss the term in the second input."""
    rng = generator(stream)
    X = rng.uniform(-1, 1, size=(n_rows, 3))
    y = 2 * X[:, 0] + np.sin(3 * X[:, 1]) + 0.1 * rng.normal(size=n_rows)
    return X, 2 * X[:, :1] + 0.2 * rng.normal(size=(n_rows, 3)), y


def test_far_queries_are_finite_and_alike_alone_and_in_a_batch(rule):
    rule.fit(*sample(150))
    X, predictions, _ = sample(40, 1)
    X[0], X[1, 0], X[2, 1], predictions[3], predictions[4, 0] = 50, 1e12, -1e300, -1e3, 1e200
    batch = rule.predict(X, predictions)
    assert np.isfinite(batch).all()
    alone = [rule.predict(X[[i]], predictions[[i]])[0] for i in range(40)]
    assert_allclose(alone, batch, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("kernel", ["gaussian", "box", "epanechnikov", "triangular"])
def test_without_neighbours_the_nearest_rows_vote(kernel):
    X, y = np.array([[0.0], [1.0], [2.0], [2.0]]), [5.0, 6.0, 7.0, 9.0]
    for rule in MixCobra(0.01, 0.01, kernel), Cobra(0.01, 1.0, kernel):
        queries = [[-100.0], [100.0], [0.5]]
        assert_allclose(rule.fit(X, X, y).predict(queries, queries), [5, 8, 5.5])


def test_far_from_all_rows_the_default_rule_answers_with_its_stack():
    X, predictions, y = sample(300)
    rule = StackedCobra().fit(X, predictions, y)
    stack = y.mean() + (predictions[:1] - predictions.mean(axis=0)) @ rule.stack_weights_
    assert_allclose(rule.predict([[1e6, 1e6, 1e6]], predictions[:1]), stack)
    assert not np.allclose(rule.predict(X[:1], predictions[:1]), stack)


def test_true_zeros_stay_zero():
    X = np.array([[0.0], [0.1], [5.0], [5.1]])
    for rule in MixCobra(0.1, 0.1), KernelCobra(0.1, "box"), Cobra(0.1, 1.0):
        assert_array_equal(rule.fit(X, X, [0.0, 0.0, 4.0, 4.0]).predict(X, X)[:2], 0)


def test_constant_and_empty_columns_change_nothing(rule):
    (X, predictions, y), (queries, asked, _) = sample(150), sample(30, 1)
    expected = rule.fit(X, predictions, y).predict(queries, asked)
    rule.fit(np.column_stack([X, np.full((150, 2), [7.1, np.nan])]), predictions, y)
    found = rule.predict(np.column_stack([queries, np.full((30, 2), 3.0)]), asked)
    assert_allclose(found, expected, atol=1e-3)


def test_constant_outcomes_and_predictions(rule):
    X, predictions, y = sample(50)
    assert_allclose(rule.fit(X, predictions, np.full(50, 3.0)).predict(X, predictions), 3)
    flat = np.zeros((50, 2))
    assert_allclose(rule.fit(flat, flat, y).predict(flat, flat), y.mean(), atol=1e-6)
    assert np.isfinite(rule.fit(X[:2], predictions[:2], y[:2]).predict(X, predictions)).all()


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-12, 0), pytest.param(1e12, 0, marks=pytest.mark.slow), (-3, 1000)]
)
def test_units_change_nothing(rule, scale, shift):
    (X, predictions, y), (queries, asked, _) = sample(151), sample(30, 1)
    expected = rule.fit(X, predictions, y).predict(queries, asked)
    units = np.array([1e12, 1e-12, 2.54])
    rule.fit(X * units + [0, 0, 32], predictions * scale + shift, y * scale + shift)
    found = rule.predict(queries * units + [0, 0, 32], asked * scale + shift)
    assert_allclose((found - shift) / scale, expected, atol=1e-5)


def error(rule, X, predictions, y):
    queries, asked, truth = sample(500, 1)
    return np.mean((rule.fit(X, predictions, y).predict(queries, asked) - truth) ** 2)


@pytest.mark.parametrize(
    "template",
    [*RULES[:2], *(pytest.param(r, marks=pytest.mark.slow) for r in RULES[2:])],
    ids=repr,
)
def test_sorted_rows_repeated_rows_and_an_outlier_do_little_harm(template):
    rule = clone(template)
    X, predictions, y = sample(300)
    clean = error(rule, X, predictions, y)
    for rows in np.argsort(y), np.repeat(np.arange(300), 3):
        # at worst 1.01 ± 0.05
        assert error(rule, X[rows], predictions[rows], y[rows]) / clean < 1.3
    X[0, 1] = 1e12
    assert error(rule, X, predictions, y) / clean < 1.6  # at worst 1.04 ± 0.09


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 1], [1, 2], [3, 10, 40]])
def test_only_classes_that_exist_come_back(class_rule, labels):
    X, predictions, _ = sample(120)
    y = 2 * X[:, 0]
    cuts, labels = np.linspace(-2, 2, len(labels) + 1)[1:-1], np.array(labels)
    predictions, y = labels[np.digitize(predictions, cuts)], labels[np.digitize(y, cuts)]
    found = class_rule.fit(X, predictions, y).predict(X + 0.01, predictions)
    assert found.dtype == labels.dtype
    assert set(found) == set(labels)
    # One base estimator is right in at least 0.92 of the rows, with a binomial error of 0.025.
    assert np.mean(found == y) > 0.8
    assert_allclose(class_rule.predict_proba(X * 1e6, predictions).sum(axis=1), 1)


def test_a_tie_goes_to_the_first_class():
    rule = MixCobra(1.0, 1.0).fit([[0.1], [0.7]], [["a"], ["a"]], ["b", "a"])
    assert rule.predict([[0.4]], [["a"]]) == ["a"]


def test_a_quorum_means_at_least():
    predictions = np.array([[0.0, 0.0, 0.0], [0.0, 0.0, 9.0], [0.0, 9.0, 9.0]])
    rule = Cobra(1.0, 2 / 3, standardize=False).fit(predictions, predictions, [1.0, 3.0, 50.0])
    assert rule.predict(predictions[:1], predictions[:1]) == 2


def test_containers_give_one_answer_and_are_not_modified():
    X, predictions, y = sample(80)
    X = np.round(10 * X)
    X[3, 1] = np.nan
    expected = StackedCobra().fit(X, predictions, y).predict(X, predictions)
    for array in X, predictions, y:
        array.flags.writeable = False
    frame = pd.DataFrame(X, np.arange(80)[::-1], list("abc"))
    tables = X, X.astype("f4"), np.asfortranarray(X), X.tolist(), np.ma.masked_invalid(X)
    for table in *tables, frame, frame.astype("Int64"), pl.DataFrame(X, list("abc")):
        rule = StackedCobra().fit(table, pd.DataFrame(predictions), pd.Series(y))
        assert_allclose(rule.predict(table, predictions), expected, atol=1e-6)


def test_a_fit_is_independent_of_its_inputs_and_pickles(rule):
    X, predictions, y = sample(60)
    queries = sample(10, 1)[:2]
    expected = rule.fit(X, predictions, y).predict(*queries)
    errors = rule.held_out_errors()[1]
    X[:], predictions[:], y[:] = 0, 0, 0
    restored = pickle.loads(pickle.dumps(rule))
    assert_array_equal(restored.predict(*queries), expected)
    assert_array_equal(restored.held_out_errors()[1], errors)


def test_reordered_columns_are_refused():
    X, predictions, y = sample(30)
    X, predictions = pd.DataFrame(X, columns=list("abc")), pd.DataFrame(predictions, None, [*"rst"])
    rule = MixCobra().fit(X, predictions, y)
    with pytest.raises(ValueError, match="'b' stands where 'a' was"):
        rule.predict(X[list("bac")], predictions)
    with pytest.raises(ValueError, match="'t' stands where 's' was"):
        rule.predict(X, predictions[list("rts")])
    with pytest.raises(ValueError, match=r"had shape \(3,\) at fit"):
        rule.predict(X[list("ab")], predictions)


GOOD = {"X": np.eye(3), "predictions": np.eye(3), "y": [1.0, 2.0, 3.5]}
LABELS = {"y": ["a", "b", "a"]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": pd.DataFrame({"dose": [1, np.inf, 2]})}, "'dose' of X has an infinite"),
        ({"X": pd.DataFrame({"dose": ["1,5", "2", "3"]})}, "'dose' of X must hold numbers"),
        ({"X": pd.DataFrame(np.eye(3), columns=list("aba"))}, "repeated column name 'a'"),
        ({"X": np.empty((0, 3))}, "at least one row"),
        ({"X": sparse.eye_array(3)}, r"X\.toarray"),
        ({"predictions": pd.DataFrame({"knn": [1, np.nan, 2]})}, "'knn' of predictions has NaN"),
        ({"predictions": np.eye(2)}, "3 rows, but predictions has 2"),
        ({"y": [1.0, 2.0]}, "3 rows, but y has 2"),
        ({"y": [1.0, np.inf, 2.0]}, "y contains infinite"),
        ({"y": ["a", None, "b"]}, "y is missing"),
        ({"y": ["a", np.nan, "b"]}, "y is missing"),
        ({"y": ["a", "a", "a"]}, "only one class"),
        ({**LABELS, "predictions": [["a"], ["c"], ["b"]]}, "label that is not in y"),
        ({**LABELS, "predictions": np.full((3, 1, 2), 1.5)}, "outside"),
        ({**LABELS, "predictions": np.full((3, 1, 4), 0.25)}, "2 classes"),
        ({"sample_weight": [0, 0, 1]}, "needs 2 rows"),
        ({"groups": [1, 1, 1]}, "only one group"),
    ],
)
def test_bad_input_is_named_and_leaves_the_earlier_fit(change, message):
    rule = MixCobra(1.0, 1.0).fit(**GOOD)
    expected = rule.predict(np.eye(3), np.eye(3))
    with pytest.raises((ValueError, TypeError), match=message):
        rule.fit(**GOOD | change)
    assert_array_equal(rule.predict(np.eye(3), np.eye(3)), expected)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (MixCobra(alpha=0), "alpha must be positive"),
        (MixCobra(beta=np.nan), "beta must be positive"),
        (MixCobra(kernel="radial"), "kernel must be one of"),
        (StackedCobra(task="rank"), "task must be one of"),
        (Cobra(quorum=3), "quorum must be a share"),
        (ExactVote(), "must hold class labels"),
    ],
)
def test_invalid_parameters(bad, message):
    with pytest.raises(ValueError, match=message):
        bad.fit(**GOOD)


def test_a_rule_has_scikit_learns_parameters_and_repr():
    rule = clone(MixCobra(beta=2.0).fit(**GOOD)).set_params(kernel="box")
    assert repr(rule) == "MixCobra(beta=2.0, kernel='box')"
    assert not hasattr(rule, "beta_")


def test_use_before_fit_and_probabilities_of_a_regression():
    with pytest.raises(ValueError, match="not fitted"):
        MixCobra().predict(np.eye(3), np.eye(3))
    with pytest.raises(ValueError, match="task='classification'"):
        MixCobra().fit(**GOOD).predict_proba(np.eye(3), np.eye(3))


def test_a_job_past_the_memory_limit_is_refused():
    X, y = np.broadcast_to(0.0, (10**6, 10**4)), np.broadcast_to(0.0, 10**6)
    with pytest.raises(MemoryError, match="memory limit"):
        MixCobra().fit(X, y[:, None], y)


@pytest.mark.slow
@pytest.mark.parametrize("rule", [MixCobra(), StackedCobra(), Cobra(0.1, 0.6)], ids=repr)
def test_memory_is_far_below_one_byte_a_pair(rule):
    X, predictions, y = sample(5000)
    tracemalloc.start()
    rule.fit(X, predictions, y).predict(X, predictions)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000**2 / 2


def test_the_combiners_load_no_sampler_compiler_or_plotting():
    code = """
import sys
from concordant import ConsensusClassifier, ConsensusFeatures, ConsensusRegressor
from concordant.combiners import StackedCobra
StackedCobra().fit([[0], [1], [2]], [[0.0], [1.0], [2.0]], [0, 1, 3]).predict([[0]], [[0.0]])
assert not sys.modules.keys() & {"pymc", "pytensor", "numba", "matplotlib"}
"""
    subprocess.run([sys.executable, "-c", code], check=True)
