import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from seeds import generator
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import estimator_checks

from concordant._vectors import read_strata, read_weights


def test_nothing_given_is_none():
    assert read_weights(None, 3) is None
    assert read_strata(None, 3) is None


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.array, pl.Series, pa.array])
@pytest.mark.parametrize("given", [[2, 0, 1], [0.5, 0.0, 1e300], [True, False, True]])
def test_weights_are_a_copy_in_floats(container, given):
    sample_weight = container(given)
    weights = read_weights(sample_weight, 3)
    assert (weights.dtype, weights.tolist()) == (float, given)
    assert not np.shares_memory(weights, np.asarray(sample_weight))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "negative.*position 1"),
        ([1, np.nan], "missing"),
        (pd.array([1, None]), "missing"),
        ([1, np.inf], "infinite"),
        ([0, 0], "zero in every row"),
        ([1, 1, 1], "X has 2 rows"),
        ([[1], [1]], "1D"),
        ("balanced", "1D"),
        (["a", "b"], "must hold numbers"),
        ([1j, 1], "Complex"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message) as error:
        read_weights(weights, 2)
    assert "sample_weight" in str(error.value)


class Mean(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        y = np.asarray(y)
        self.mean_ = np.average(y, weights=read_weights(sample_weight, len(y)))
        return self


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_all_zero_sample_weights_error,
        estimator_checks.check_sample_weights_not_an_array,
        estimator_checks.check_sample_weights_shape,
    ],
)
def test_weights_pass_the_scikit_learn_checks(check):
    check("Mean", Mean())


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize("container", [list, pd.Series, pd.Categorical])
@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a", "b ", "c"],
        [10, 2, 10, 11],
        [0.5, 0.25, 0.5, 1.0],
        [2, 1, "2", "x"],
        [dt.date(2020, 1, day) for day in (2, 1, 2, 3)],
        [("a", 2), ("a", 1), ("a", 2), ("b", 1)],
    ],
)
def test_strata_of_any_type(labels, container, repeats):
    codes = read_strata(container(labels * repeats), 4 * repeats)
    assert (codes.dtype.kind, codes.tolist()) == ("i", [1, 0, 1, 2] * repeats)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_rows_share_a_stratum_if_they_agree_in_every_column(frame):
    rng = generator()
    site, batch = rng.choice(list("abc"), 60), rng.integers(20, size=60)
    codes = read_strata(frame({"site": site, "batch": batch}), 60)
    assert_array_equal(codes[:, None] == codes, (site[:, None] == site) & (batch[:, None] == batch))
    assert set(codes) == set(range(codes.max() + 1))


@pytest.mark.parametrize(
    ("strata", "message"),
    [
        (["a", None], "strata is missing.*position 1"),
        (["a", " "], "strata is missing"),
        ([1, np.nan], "strata is missing"),
        (pd.to_datetime(["2020", None]), "strata is missing"),
        ([1, 2, 3], "X has 2 rows"),
        ("site", "a label for each row"),
    ],
)
def test_bad_strata(strata, message):
    with pytest.raises(ValueError, match=message):
        read_strata(strata, 2)
