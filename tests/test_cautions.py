import warnings

import numpy as np
import pandas as pd
import pytest
from seeds import generator

from concordant._cautions import warn_if_misaligned, warn_if_outside
from concordant._table import read_table


def messages(function, *args, **kwargs):
    with warnings.catch_warnings(record=True, action="always") as caught:
        function(*args, **kwargs, stacklevel=1)
    assert all(warning.filename == __file__ for warning in caught)
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(3),
        pd.Index(["a", "a", "b"]),
        pd.Index(["a", 1, None]),
        pd.date_range("2020", periods=3),
        pd.CategoricalIndex(list("abc")),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
    ],
)
def test_the_same_labels_in_another_order_get_one_warning(index):
    X = pd.DataFrame({"a": [1, 2, 3]}, index=index)
    y, turned = X["a"], X["a"].iloc[::-1]
    (message,) = messages(warn_if_misaligned, X, y=turned, groups=y, strata=turned, weights=None)
    assert message.startswith("X has the same index labels as y and strata, but in another order")
    (message,) = messages(warn_if_misaligned, X.to_numpy(), y=y, groups=turned)
    assert "groups.loc[y.index]" in message
    assert not messages(warn_if_misaligned, X, y=y)


@pytest.mark.parametrize("index", [[0, 1, 2], [5, 7, 7], [5, 7], list("abc"), [7.0, 5.0, 5.0]])
def test_other_indexes_are_matched_by_position_in_silence(index):
    X = pd.DataFrame({"a": 1}, index=[7, 5, 5])
    assert not messages(warn_if_misaligned, X, y=pd.Series(1, index=index))
    assert not messages(warn_if_misaligned, X.to_numpy(), y=index)


def cases(n_rows, stream):
    rng = generator(stream)
    return pd.DataFrame(
        {
            "rate": rng.uniform(5, 30, n_rows),
            "site": rng.choice(["east", "west"], n_rows),
            "age": rng.normal(size=n_rows),
        }
    )


def warned(batch, columns=(0, 1, 2)):
    (values, schema), columns = read_table(cases(40, 0)), np.array(columns, dtype=int)
    known = values.min(axis=0)[columns], values.max(axis=0)[columns]
    names = np.array(schema.names)[columns]
    return messages(warn_if_outside, schema.read(batch), *known, names, columns=columns)


def test_other_units_and_spellings_get_one_warning_that_names_the_columns():
    batch = cases(50, 1).assign(rate=lambda X: X["rate"] / 100, site="EAST")
    (message,) = warned(batch)
    assert "column 'rate', 'site' lie outside" in message
    assert "column 'site' lie" in warned(batch, [2, 1])[0]
    assert not warned(batch, [2])
    assert not warned(batch, [])
    assert not warned(batch[:5])


@pytest.mark.parametrize(
    ("inside", "outside", "missing", "expected"),
    [(24, 26, 0, 1), (25, 25, 0, 0), (5, 20, 25, 1), (0, 12, 38, 0), (0, 0, 50, 0)],
)
def test_most_means_most_of_the_values_present(inside, outside, missing, expected):
    rate = np.repeat([10, 99, np.nan], [inside, outside, missing])
    assert len(warned(cases(50, 1).assign(rate=rate))) == expected


def test_batches_from_the_training_population_are_silent():
    assert not any(warned(cases(20, stream)) for stream in range(50))
