import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from sklearn.utils.validation import check_is_fitted

from concordant._fitting import atomic_fit
from concordant._table import read_table
from concordant._target import read_binary, read_labels, read_outcome

CONTAINERS = [
    list,
    np.array,
    pl.Series,
    pd.Categorical,
    lambda y: pd.Series(y, index=[9, 3, 3]),
    lambda y: pd.Series(y, dtype=object),
    lambda y: pd.Series(y).convert_dtypes(),
]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(("low", "high"), [("no", "yes"), (False, True), (-1, 1), (1, 2)])
def test_labels_come_back_as_given(container, low, high):
    y = container([high, low, high])
    classes, positive, index = read_binary(y, 3)
    assert [(type(c), c) for c in classes.tolist()] == [(type(low), low), (type(high), high)]
    assert (positive.tolist(), index) == ([True, False, True], 1)
    _, positive, index = read_binary(y, 3, pos_label=low)
    assert (positive.tolist(), index) == ([False, True, False], 0)


def test_classes_are_sorted_and_unused_ones_dropped():
    classes, codes = read_labels(pd.Categorical(list("cabc"), categories=list("dcba")), 4)
    assert (classes.tolist(), codes.tolist()) == (list("abc"), [2, 0, 1, 2])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, np.nan], "missing.*position 2"),
        (["a", np.nan, "b"], "missing.*position 1"),
        (["a", "b", " "], "missing"),
        (pd.array([True, False, None]), "missing"),
        (pd.Categorical([1, 2, None]), "missing"),
        (pl.Series(["a", "b", None]), "missing"),
        ([0, 1, np.inf], "infinite"),
        ([0, 1], "X has 3 rows, but y has 2"),
        (["a", "a", "a"], "one class, 'a'"),
        (["a", "b", "c"], "3 classes: 'a', 'b', 'c'"),
        (["a", "a ", "b"], "only in spaces.*: 'a', 'a '"),
        (["1", 1, 0], "mixes text"),
        ([0.5, 1.0, 1.0], "continuous"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        read_binary(y, 3)


def test_unknown_positive_label():
    with pytest.raises(ValueError, match=r"pos_label='c'.*'a', 'b'"):
        read_binary(["a", "b"], 2, pos_label="c")


@pytest.mark.parametrize("container", CONTAINERS)
def test_outcomes(container):
    outcome = read_outcome(container([3, 1, 2]), 3)
    assert outcome.dtype == np.float64
    assert_array_equal(outcome, [3, 1, 2])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["1,5", "2"], "must hold numbers.*1,5"),
        ([1, None], "missing"),
        ([1, np.inf], "infinite"),
        (pd.date_range("2020", periods=2), "dates"),
    ],
)
def test_bad_outcomes(y, message):
    with pytest.raises(ValueError, match=message):
        read_outcome(y, 2)


class LeastSquares(BaseEstimator):
    """The least that an estimator on the shared input layer has to do."""

    @atomic_fit
    def fit(self, X, y):
        values, self.schema_ = read_table(X)
        self.schema_.describe(self)
        self.coef_ = np.linalg.lstsq(self._design(values), self._outcome(y, len(values)))[0]
        return self

    def _design(self, values):
        return np.column_stack([np.ones(len(values)), np.nan_to_num(values)])

    def _fitted(self, X):
        check_is_fitted(self)
        return self._design(self.schema_.read(X)) @ self.coef_

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Regressor(RegressorMixin, LeastSquares):
    def _outcome(self, y, n_rows):
        return read_outcome(y, n_rows)

    def predict(self, X):
        return self._fitted(X)


class Classifier(ClassifierMixin, LeastSquares):
    def _outcome(self, y, n_rows):
        self.classes_, positive, _ = read_binary(y, n_rows)
        return positive - 0.5

    def predict(self, X):
        positive = self._fitted(X) > 0
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@parametrize_with_checks([Regressor(), Classifier()])
def test_estimators_on_this_layer_pass_the_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [Regressor(), Classifier()])
def test_column_names_are_checked_as_in_scikit_learn(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_labels_that_only_look_alike_are_refused():
    with pytest.raises(ValueError, match="how an accent is encoded"):
        read_labels(["caf\u00e9", "cafe\u0301", "tea"], 3)
