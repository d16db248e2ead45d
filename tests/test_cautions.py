import warnings

import numpy as np
import pandas as pd
import pytest
from seeds import generator

from concordant._cautions import (
    warn_if_counts,
    warn_if_levels_split,
    warn_if_misaligned,
    warn_if_outside,
)
from concordant._drift import Profile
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
    return messages(warn_if_outside, schema.read(batch, columns), *known, names)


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


@pytest.mark.parametrize(("n_faulty", "expected"), [(2, 0), (50, 1)])
def test_slight_columns_are_named_only_if_they_matter_together(n_faulty, expected):
    values, limit = np.tile(np.arange(100) < n_faulty, (30, 1)), np.zeros(100)
    found = messages(warn_if_outside, values, limit, limit, range(100), importance=limit + 0.01)
    assert len(found) == expected


def test_batches_from_the_training_population_are_silent():
    assert not any(warned(cases(20, stream)) for stream in range(50))


def people(n_rows, n_columns, n_outcomes=2):
    """Binary covariates, and the outcome last."""
    rng = generator()
    return np.c_[rng.integers(2, size=(n_rows, n_columns)), rng.integers(n_outcomes, size=n_rows)]


@pytest.mark.parametrize("shape", [(200, 1), (4000, 3), (4000, 3, 5), (4000, 9)])
def test_a_table_of_counts_gets_a_warning(shape):
    cells, counts = np.unique(people(*shape), axis=0, return_counts=True)
    counts[0] += 1 + counts.max()
    (message,) = messages(warn_if_counts, cells[:, :-1], cells[:, -1], counts)
    assert "looks like counts" in message
    assert not messages(warn_if_counts, cells[:, :-1], cells[:, -1], counts / counts.sum())


def test_counts_are_recognised_within_strata():
    cells, counts = np.unique(people(900, 3), axis=0, return_counts=True)
    assert messages(warn_if_counts, cells[:, 1:-1], cells[:, -1], counts, cells[:, 0])


@pytest.mark.parametrize("shape", [(30, 2), (40, 6), (500, 3), (500, 14), (300, 2, 10**9)])
def test_whole_survey_weights_are_not_counts(shape):
    table = people(*shape)
    weights = generator(1).integers(1, 900, len(table))
    assert not messages(warn_if_counts, table[:, :-1], table[:, -1], weights)


def test_weighted_matched_pairs_are_not_counts():
    pairs, y = np.divmod(np.arange(200), 2)
    assert not messages(warn_if_counts, pairs[:, None] % 2, y, pairs + 1, pairs)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (["Male", "male", "female"], 1),
        (["non-smoker", "non smoker"], 1),
        (["AA", "Aa", "aa", "AaBb", "aabb"], 0),
        (["HER2+", "HER2-", "stage 1.1", "stage 11"], 0),
    ],
)
def test_one_word_in_two_spellings_gets_a_warning(levels, expected):
    _, schema = read_table(pd.DataFrame({"c": levels}))
    assert len(messages(warn_if_levels_split, schema)) == expected


def loans(n_rows, stream):
    rng = generator(stream)
    return pd.DataFrame(
        {
            "income": np.where(rng.random(n_rows) < 0.3, np.nan, rng.normal(size=n_rows)),
            "home": rng.choice(["own", "rent", "with parents"], n_rows, p=[0.5, 0.3, 0.2]),
        }
    )


def drift(batch):
    values, schema = read_table(loans(400, 0))
    return messages(Profile.of(values, schema, np.arange(2)).warn, batch, schema.read(batch))


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda X: X.assign(income=np.nan), "'income' is missing in 300 of 300 rows"),
        (lambda X: X.assign(income=X["income"][:50]), "'income' is missing in"),
        (lambda X: X.assign(home=""), "'home' is missing in 300 of 300 rows"),
        (lambda X: X.replace("rent", "RENT"), "unseen level 'RENT', where it held 'rent'"),
        (lambda X: X[:1].assign(home="With_Parents"), "where it held 'with parents'"),
        (lambda X: X.replace("rent", "tenant"), "level 'rent' in 0 of 300 rows"),
        (lambda X: X.replace("rent", None), "and missing cells instead"),
        (lambda X: X.assign(home=X["home"].str[0]), "'home'"),
    ],
)
def test_a_broken_batch_gets_one_warning_that_names_the_fault(spoil, expected):
    (message,) = drift(spoil(loans(300, 1)))
    assert expected in message


def test_sound_batches_are_silent():
    batch = loans(300, 1)
    assert not any(drift(loans(n_rows, n_rows)) for n_rows in range(1, 60, 2))
    assert not drift(batch[:1].assign(income=np.nan, home=None))
    assert not drift(batch[batch["home"] == "own"])
    assert not drift(batch.iloc[[0] * 50].assign(income=np.nan))
    assert not drift(batch.assign(home=batch["home"].mask(batch.index < 30, "houseboat")))
