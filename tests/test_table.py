import datetime as dt
import pickle
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from seeds import generator

from concordant._table import ReadTable, Schema, read_table, row_index, table_shape, take_rows

NAN = np.nan
CELLS = {
    "dose": [1.5, None, -2.0, 0.25],
    "visits": [3, 1, None, 7],
    "smoker": [True, False, None, True],
    "site": ["west", "east", None, "west"],
    "seen": [dt.datetime(1970, 1, 2), None, dt.datetime(1969, 12, 31, 12), dt.datetime(1971, 1, 1)],
    "stay": [dt.timedelta(days=2), dt.timedelta(hours=6), None, dt.timedelta(0)],
}
EXPECTED = np.array(
    [
        [1.5, 3, 1, 1, 1, 2],
        [NAN, 1, 0, 0, NAN, 0.25],
        [-2, NAN, NAN, NAN, -0.5, NAN],
        [0.25, 7, 1, 1, 365, 0],
    ]
)
CONTAINERS = {
    "pandas": pd.DataFrame,
    "nullable": lambda cells: pd.DataFrame(cells).convert_dtypes(),
    "object": lambda cells: pd.DataFrame(cells, dtype=object),
    "categorical": lambda cells: pd.DataFrame(cells).astype(
        {"site": pd.CategoricalDtype(["west", "unused", "east"])}
    ),
    "repeated index": lambda cells: pd.DataFrame(cells, index=["a"] * len(cells["dose"])),
    "time zone": lambda cells: pd.DataFrame(cells).assign(
        seen=lambda X: X["seen"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    ),
    "polars": pl.DataFrame,
    "polars typed": lambda cells: pl.DataFrame(cells).with_columns(
        pl.col("site").cast(pl.Categorical),
        pl.col("dose").cast(pl.Decimal(10, 2)),
        pl.col("visits").cast(pl.UInt64),
        pl.col("seen").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
    ),
    "pyarrow": pa.table,
    "pyarrow batch": pa.record_batch,
    "pyarrow dictionary": lambda cells: pa.table(
        cells | {"site": pa.array(cells["site"]).dictionary_encode()}
    ),
    "pandas on pyarrow": lambda cells: CONTAINERS["pyarrow dictionary"](cells).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "array": lambda cells: np.array(list(cells.values()), dtype=object).T,
    "lists": lambda cells: [list(row) for row in zip(*cells.values(), strict=True)],
}


def column(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_array(container, repeats):
    X = CONTAINERS[container]({name: cells * repeats for name, cells in CELLS.items()})
    expected = np.tile(EXPECTED, (repeats, 1))
    values, schema = read_table(X)
    assert values.dtype == np.float64
    assert_array_equal(values, expected)
    assert (schema.levels, schema.dates, schema.durations) == ({3: ("east", "west")}, {4}, {5})
    assert schema.names == (tuple(CELLS) if schema.named else tuple(f"x{j}" for j in range(6)))
    assert table_shape(X) == expected.shape
    assert_array_equal(schema.read(X), expected)
    assert_array_equal(schema.read(X, [4, 0, 3]), expected[:, [4, 0, 3]])
    assert schema.read(X, []).shape == (len(expected), 0)
    for i in range(4):
        assert_array_equal(schema.read(take_rows(X, [i])), expected[[i]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_single_row_is_read_whatever_dtypes_it_infers(frame):
    _, schema = read_table(pd.DataFrame(CELLS))
    for i in range(4):
        row = frame({name: [cells[i]] for name, cells in CELLS.items()})
        assert_array_equal(schema.read(row), EXPECTED[[i]])


@pytest.mark.parametrize("n_rows", [1, 200])
@pytest.mark.parametrize("dtype", [float, object, "str", "category", "Int64", "M8[ns]", "m8[s]"])
def test_missing_columns_of_any_dtype(dtype, n_rows):
    X = pd.DataFrame({name: pd.Series([None] * n_rows, dtype=dtype) for name in CELLS})
    assert np.isnan(read_table(pd.DataFrame(CELLS))[1].read(X)).all()
    values, schema = read_table(X)
    assert np.isnan(values).all()
    assert (schema.levels, schema.dates) == ({}, set())
    assert np.isnan(schema.read(pd.DataFrame(CELLS))).all()


@pytest.mark.parametrize("stream", range(5))
def test_random_tables_match_a_plain_encoding(stream):
    rng = generator(stream)
    n_rows = rng.integers(20, 120)
    cells, expected = {}, []
    for j in range(12):
        is_text = rng.random() < 0.5
        drawn = rng.choice(list("abcde"), n_rows) if is_text else rng.normal(size=n_rows)
        cells[f"c{j}"] = given = [v if rng.random() < 0.8 else None for v in drawn.tolist()]
        seen = sorted(set(given) - {None})
        expected.append([NAN if v is None else seen.index(v) if is_text else v for v in given])
    expected = np.transpose(expected)
    for X in pd.DataFrame(cells), pl.DataFrame(cells), pa.table(cells):
        values, schema = read_table(X)
        assert_array_equal(values, expected)
        rows, columns = rng.permutation(n_rows)[: rng.integers(1, n_rows)], rng.permutation(12)[:7]
        assert_array_equal(schema.read(take_rows(X, rows), columns), expected[rows][:, columns])


@pytest.mark.parametrize("n_rows", [1, 4, 40, 400])
@pytest.mark.parametrize("columns", [[0, 2], [1], [3, 1, 0], [3, 2, 1, 0], [0, 1, 2, 3]])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_whose_names_look_like_patterns_are_picked_by_position(frame, columns, n_rows):
    cells = {"*": [0.5, 1.5], "^.*$": ["b", "a"], "": [3, 4], "0": [True, False]}
    X = frame({name: values * 200 for name, values in cells.items()})
    expected = np.tile([[0.5, 1, 3, 1], [1.5, 0, 4, 0]], (200, 1))
    assert_array_equal(read_table(X)[1].read(X[:n_rows], columns), expected[:n_rows, columns])


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32, np.float64, object])
@pytest.mark.parametrize("order", "CF")
def test_read_only_arrays(dtype, order):
    X = np.array([[1, 0, 1], [0, 0, 1]], dtype=dtype, order=order)
    X.flags.writeable = False
    assert_array_equal(read_table(X)[0], [[1, 0, 1], [0, 0, 1]])


def test_float_tables_are_not_copied_and_frames_not_changed():
    X = np.ones((3, 4))
    assert np.shares_memory(read_table(X)[0], X)
    assert np.shares_memory(read_table(pd.DataFrame(X, copy=False))[0], X)
    frame = pd.DataFrame(CELLS)
    read_table(frame)[1].read(frame)
    pd.testing.assert_frame_equal(frame, pd.DataFrame(CELLS))


def test_masked_cells_are_missing():
    assert_array_equal(read_table(np.ma.masked_equal([[1, -9], [2, 3]], -9))[0], [[1, NAN], [2, 3]])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([Decimal("1.5"), 2, None, pd.NA, Decimal("NaN")], [1.5, 2, NAN, NAN, NAN]),
        (["1.5", " 2 ", "", "-1e3", "nan"], [1.5, 2, NAN, -1000, NAN]),
        ([1e-12, 1e12], [1e-12, 1e12]),
        ([dt.date(1970, 1, 3), dt.date(9999, 12, 31)], [2, 2932896]),
        ([pd.Period("1970-02"), None], [31, NAN]),
    ],
)
def test_cells_that_hold_quantities(cells, expected):
    values, schema = read_table(column(cells, object))
    assert_array_equal(values[:, 0], expected)
    assert not schema.levels


@pytest.mark.parametrize(
    ("X", "levels"),
    [
        (column([10, 2, 2, None], "category"), ("2", "10")),
        (column([2.0, 0.5], "category"), ("0.5", "2")),
        (column(["3+", "1", 2]), ("1", "2", "3+")),
        (column(["A12", "A11"]), ("A11", "A12")),
        (column(["02", "01", "10"]), ("01", "02", "10")),
        (column(["10-19", "<10", "20-29"]), ("10-19", "20-29", "<10")),
        (column(["yes", "?", "no"]), ("?", "no", "yes")),
        (column(["I", "II", "III", "Unknown"]), ("I", "II", "III", "Unknown")),
        (column(["0", "1", "Unknown"]), ("0", "1", "Unknown")),
        (column(["01", "02", "03", "Unknown"]), ("01", "02", "03", "Unknown")),
        (column(["1", "2", "3", "no garage"]), ("1", "2", "3", "no garage")),
        (column(["1", "2", "3", "Unknown"], "category"), ("1", "2", "3", "Unknown")),
        (column([" a", "a ", "", "  ", "b"]), ("a", "b")),
        (column(["1-49", "10-50", "12-99"]), ("1-49", "10-50", "12-99")),
        (column(["0/1", "1/1", "1/2"]), ("0/1", "1/1", "1/2")),
        (column(["1/1000", "1/500"]), ("1/1000", "1/500")),
        (column(["2000-2004", "2005-2009"]), ("2000-2004", "2005-2009")),
        (column(["1999", "2000", "2001+"]), ("1999", "2000", "2001+")),
        (column(["1935-", "1940-"]), ("1935-", "1940-")),
        (column(["May", "January", "Dec"]), ("Dec", "January", "May")),
        (column(["T1", "T2", "1st"]), ("1st", "T1", "T2")),
        (column(["1 decade", "2 decades"]), ("1 decade", "2 decades")),
        (column(["marker 1", "marker 2"]), ("marker 1", "marker 2")),
        (column(["08:00", "20:00"]), ("08:00", "20:00")),
        (column(["a", "a\x00", "\ufeffa", "b\u200b", "\u200b"]), ("a", "b")),
        (column(["10%", "20%"], "category"), ("10%", "20%")),
        (column(pd.cut([1, 3], [0, 2, 4])), ("(0, 2]", "(2, 4]")),
        (pl.DataFrame({"c": ["2", "1"]}, schema={"c": pl.Categorical}), ("1", "2")),
    ],
)
def test_genuine_categories(X, levels):
    values, schema = read_table(X)
    assert schema.levels == {0: levels}
    assert_array_equal(schema.read(X), values)


@pytest.mark.parametrize("repeats", [1, 200])
@pytest.mark.parametrize(
    ("fitted", "given", "codes"),
    [
        (column([1, 2], "category"), [2.0, NAN, 1.0, 3.0], [1, NAN, 0, -1]),
        (column([1.0, 2.0], "category"), ["2", "1.0", " "], [1, 0, NAN]),
        (column([2**60, 2**60 + 1], "category"), [2**60 + 1, 2**60], [1, 0]),
        (column(["1", "2", "3+"]), [2, 1], [1, 0]),
        (column(["01", "02"]), [2, 1], [1, 0]),
        (column(["FALSE", "TRUE", "unsure"]), [True, False], [1, 0]),
        (column([False, True], "category"), [1, 0, 2], [1, 0, -1]),
        (column([False, True], "category"), [1.0, NAN, 0.0], [1, NAN, 0]),
        (column([False, True], "category"), ["true", "0", "FALSE"], [1, 0, 0]),
        (column([0, 1], "category"), [True, False], [1, 0]),
        (column([1, 2], "category"), [True, False], [-1, -1]),
        (column([0.1, 0.7], "category"), [*np.float32([0.7, 0.1, 0.3])], [1, 0, -1]),
        (column(np.float32([0.1, 0.7]), "category"), [0.7, 0.1, 0.1001], [1, 0, -1]),
        (column([0.1, 0.7], "category"), [0.1 + 1e-10], [-1]),
        (column([2**24, 5], "category"), [2**24 + 1], [-1]),
        (column(["250.1", "V1"]), ["250.10"], [-1]),
        (column(pd.cut([1, 3], [0, 2, 4])), [pd.Interval(2.0, 4.0), "(0.0, 2.0]"], [1, 0]),
        (
            column(
                pd.to_datetime(["2020-01-01 09:00+09:00", "2020-01-02 09:00+09:00"]), "category"
            ),
            [pd.Timestamp("2020-01-02", tz="UTC"), pd.Timestamp("2020-01-03", tz="UTC")],
            [1, -1],
        ),
        (column(["a", "b"]), [" b", "new", ""], [1, -1, NAN]),
    ],
)
def test_levels_at_prediction(fitted, given, codes, repeats):
    assert_array_equal(read_table(fitted)[1].read(column(given * repeats))[:, 0], codes * repeats)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1,5", "2,25", "3"], "numbers as text: '1,5'"),
        (["1", "2", "?"], r"numbers as text: '\?'"),
        ([1.5, 2.5, "n/a"], "numbers as text: 'n/a'"),
        (["12 %", "7 %"], "numbers as text: '12 %'"),
        (["$1,200.50", "$30"], "numbers as text"),
        ([f"{i} kg" for i in range(30)] * 5, "numbers as text"),
        ([*range(30), "<5", "refused"] * 5, "numbers as text: '<5', 'refused'"),
        (["2020-01-31", "2021-02-03T10:00:00Z"], "dates as text"),
        (["31/01/2020", "?", "3/2/21"], "dates as text"),
        (["5 Jan 2020", "March 3, 2021"], "dates as text"),
        ([f"P{i}" for i in range(40)], "identifier"),
        ([f"P{i}" for i in range(300)] * 2, "identifier"),
        (pd.Categorical(range(40)), "identifier"),
        ([1.0, -np.inf], "infinite"),
        (["1", "inf"], "infinite"),
        ([dt.date(2020, 1, 1), 3], "mixes"),
        ([1j, 2], "Complex"),
    ],
)
def test_bad_columns_are_named_with_the_cause(cells, cause):
    with pytest.raises(ValueError, match=cause) as error:
        read_table(pd.DataFrame({"fine": 1.0, "bad": cells}))
    assert "'bad'" in str(error.value)


@pytest.mark.parametrize("repeats", [1, 200])
@pytest.mark.parametrize(
    ("name", "cell", "cause"),
    [
        ("dose", "1,5", "held numbers"),
        ("dose", dt.datetime(2020, 1, 1), "held numbers"),
        ("dose", dt.timedelta(1), "held numbers"),
        ("dose", np.inf, "infinite"),
        ("site", 1, "held categories"),
        ("seen", 18000.0, "held dates"),
        ("seen", "2020-01-01", "held dates"),
        ("stay", 3, "held durations"),
    ],
)
def test_bad_columns_at_prediction(name, cell, cause, repeats):
    X = pd.DataFrame({key: cells * repeats for key, cells in CELLS.items()})
    _, schema = read_table(X)
    X[name] = cell
    with pytest.raises(ValueError, match=cause) as error:
        schema.read(X)
    assert repr(name) in str(error.value)
    assert_array_equal(schema.read(X, [1])[:4], EXPECTED[:, [1]])


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (pd.DataFrame({"a": []}), ValueError, "no rows"),
        (pl.DataFrame({"a": []}), ValueError, "no rows"),
        ([], ValueError, "no rows"),
        (pd.Series([1, 2]), ValueError, "Reshape your data"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "repeated column names: 'a'"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), ValueError, "repeated column names: '1'"),
        (sparse.eye_array(3), TypeError, "toarray"),
        (pl.LazyFrame({"a": [1]}), TypeError, "collect"),
        ("table.csv", TypeError, "got str"),
        (column([[1], [2]] * 40), TypeError, "'c' holds a list"),
    ],
)
def test_bad_tables(X, error, message):
    with pytest.raises(error, match=message):
        read_table(X)


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        ("abc", "ac", "now missing:\n- b"),
        ("abc", "abd", "unseen at fit time:\n- d"),
        ("abc", "acb", "'c' stands where 'b' was"),
        ([2, 1, 0], [0, 1, 2], "same order"),
    ],
)
def test_changed_columns(fitted, given, message):
    _, schema = read_table(pd.DataFrame(1.0, index=[0], columns=list(fitted)))
    with pytest.raises(ValueError, match=message):
        schema.read(pd.DataFrame(1.0, index=[0], columns=list(given)), [0])


@pytest.mark.parametrize(
    "headers",
    [
        ["a", "b", "c"],
        ["a", 7, 2.5],
        [400.5, 401.0, 401.5],
        [400, 402, 404],
        pd.date_range("2020", periods=3, unit="us"),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
    ],
)
def test_the_manuals_remedies_for_changed_columns_work_with_any_headers(headers):
    X_train = pd.DataFrame([[1.0, 2.0, 3.0]], columns=headers)
    X, model, (values, schema) = X_train.iloc[:, ::-1], SimpleNamespace(), read_table(X_train)
    schema.describe(model)
    assert_array_equal(schema.read(X[X_train.columns]), values)
    if not schema.numbered:
        as_text = X.set_axis(map(str, X), axis=1)[model.feature_names_in_]
        assert_array_equal(schema.read(as_text), values)


def test_names_on_one_side_only_warn():
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert read_table(column([1.0]))[1].read([[2.0]]) == 2
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert read_table([[1.0]])[1].read(column([2.0])) == 2


@pytest.mark.parametrize("names", [["âge", "a b", "$x$", "a/b", "<b>", 7], [5, 4, 3, 2, 1, 0]])
def test_schema_survives_json_and_pickle(names):
    X = pd.DataFrame(CELLS).set_axis(names, axis=1)
    _, schema = read_table(X)
    assert schema.names == tuple(map(str, names))
    for copy in Schema.from_json(schema.to_json()), pickle.loads(pickle.dumps(schema)):
        assert copy == schema
        assert_array_equal(copy.read(X), EXPECTED)


def test_describe_forgets_earlier_names():
    class Estimator:
        pass

    estimator = Estimator()
    read_table(column([1]))[1].describe(estimator)
    assert estimator.feature_names_in_.tolist() == ["c"]
    read_table(pd.DataFrame([[1, 2]]))[1].describe(estimator)
    assert vars(estimator) == {"n_features_in_": 2}


@pytest.mark.parametrize("rows", [[1, 2], np.array([False, True, True]), slice(1, None)])
def test_rows_are_taken_by_position(rows):
    X = pd.DataFrame({"a": [5, 6, 7]}, index=[2, 1, 0])
    assert row_index(take_rows(X, rows)).tolist() == [1, 0]
    for other in pl.DataFrame({"a": [5, 6, 7]}), X.to_numpy():
        taken = take_rows(other, rows)
        assert type(taken) is type(other)
        assert_array_equal(read_table(taken)[0], [[6], [7]])
        assert row_index(taken).tolist() == [0, 1]


def test_shape_of_a_table_too_large_to_convert():
    assert table_shape(np.broadcast_to(np.int8(1), (10**6, 10**6))) == (10**6, 10**6)
    assert table_shape([[0] * 10**5] * 10**5) == (10**5, 10**5)


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m", "%m/%Y", "%b-%y", "%b%y", "%B %Y", "%d-%b", "%d%b%Y", "%d.%m.%y", "%YQ1"),
        *("%d%b%Y:%H:%M:%S", "%d/%b/%Y:%H:%M:%S +0000", "%Y%m%dT%H%M%S", "%d. Januar %Y"),
        *("%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%d %H:%M EST", "%m/%d/%y %I:%M %p"),
    ],
)
@pytest.mark.parametrize("n_dates", [18, 400])
def test_dates_as_text_are_refused_in_any_spelling(spelling, n_dates):
    dates = pd.date_range("1999-01-01", periods=n_dates, freq="31D").strftime(spelling)
    with pytest.raises(ValueError, match="'c' holds dates as text"):
        read_table(column([*dates, "?"] * 3))


@pytest.mark.parametrize(
    "placeholder",
    [
        *("[Not Available]", "[Discrepancy]", "'--", "Unknown", "UNK", "not reported", "N/D"),
        *("Not_Applicable", "Don't know", "Refused", "Prefer not to say", "(missing)", ".a"),
    ],
)
@pytest.mark.parametrize("scale", [["70", "80", "90"], [0.5, 1, 2], ["5%", "10%"]])
def test_a_placeholder_does_not_turn_a_scale_into_categories(scale, placeholder):
    with pytest.raises(ValueError, match="'c' holds numbers as text") as error:
        read_table(column([*scale, placeholder] * 3))
    assert repr(placeholder) in str(error.value)


def dictionary(codes, levels, ordered=False):
    """An Arrow dictionary column, in two chunks."""
    array = pa.DictionaryArray.from_arrays(pa.array(codes, pa.int8()), levels, ordered=ordered)
    return pa.chunked_array([array[:1], array[1:]])


def on_pandas(table):
    return table.to_pandas(types_mapper=pd.ArrowDtype)


@pytest.mark.parametrize("repeats", [1, 200])
@pytest.mark.parametrize("container", [lambda table: table, on_pandas, pa.Table.to_pandas])
@pytest.mark.parametrize("levels", [[57, 41, 3], [True, False], [0.7, 0.1], ["b", "a"]])
def test_arrow_dictionaries_are_categories_whatever_their_levels(levels, container, repeats):
    X = container(pa.table({"c": dictionary([0, None, 1, 0] * repeats, levels)}))
    values, schema = read_table(X)
    assert (schema.levels, schema.ordered) == ({0: (str(levels[1]), str(levels[0]))}, set())
    assert_array_equal(values[:, 0], [1, NAN, 0, 1] * repeats)
    assert_array_equal(schema.read(X), values)


GRADES = ["low", "fair", "good", "best"]
ORDERED = {
    "pandas": lambda codes: column(pd.Categorical.from_codes(codes, GRADES, ordered=True)),
    "polars": lambda codes: pl.DataFrame(
        {"c": [[*GRADES, None][k] for k in codes]}, schema={"c": pl.Enum(GRADES)}
    ),
    "pyarrow": lambda codes: pa.table(
        {"c": dictionary([None if k < 0 else k for k in codes], GRADES, ordered=True)}
    ),
    "pandas on pyarrow": lambda codes: on_pandas(ORDERED["pyarrow"](codes)),
}


@pytest.mark.parametrize("repeats", [1, 200])
@pytest.mark.parametrize("container", ORDERED)
def test_a_declared_order_is_kept_with_its_unused_levels(container, repeats):
    values, schema = read_table(ORDERED[container]([3, 0, -1, 2] * repeats))
    assert (schema.levels, schema.ordered) == ({0: tuple(GRADES)}, {0})
    assert_array_equal(values[:, 0], [3, 0, NAN, 2] * repeats)
    assert Schema.from_json(schema.to_json()) == schema
    later = ["fair", "best", "other"] * repeats
    for X in column(later), column(pd.Categorical(later, ordered=True)):
        assert_array_equal(schema.read(X)[:, 0], [1, 3, -1] * repeats)
    _, blank = read_table(ORDERED[container]([-1, -1]))
    assert (blank.levels, blank.ordered, blank.empty) == ({}, set(), {0})


@pytest.mark.parametrize(
    ("cells", "levels", "codes"),
    [
        (pd.cut([11, NAN, 1], [0, 2, 10, 20]), ("(0, 2]", "(2, 10]", "(10, 20]"), [2, NAN, 0]),
        (pd.Categorical([1, None, 3], [3, 2, 1], ordered=True), ("3", "2", "1"), [2, NAN, 0]),
        (pd.Categorical(["a", "b ", ""], ["b", "b ", "", "a"], True), ("b", "a"), [1, 0, NAN]),
        (pd.Categorical([0, 0, 1], range(50), True), tuple(map(str, range(50))), [0, 0, 1]),
    ],
)
def test_ordered_levels_are_spelled_as_their_cells(cells, levels, codes):
    values, schema = read_table(column(cells))
    assert schema.levels == {0: levels}
    assert_array_equal(values[:, 0], codes)
    assert_array_equal(schema.read(column(cells)), values)


def test_a_schema_of_version_0_2_reads_tables_as_it_did():
    schema = Schema.from_json(
        '{"names": ["c"], "levels": {"0": ["best", "good", "low"]}, "dates": [], "named": true, '
        '"durations": [], "empty": [], "numbered": false}'
    )
    assert schema.ordered == set()
    for container in ORDERED.values():
        assert_array_equal(schema.read(container([0, 1, 2, 3]))[:, 0], [2, -1, 1, 0])
    marked = Schema(("c",), {0: ("a", "b\u200b")}, named=True)
    assert_array_equal(marked.read(column(["b\u200b", "a"]))[:, 0], [1, 0])
    clinics = on_pandas(pa.table({"c": dictionary([0, None, 1], [57, 41])}))
    assert_array_equal(Schema(("c",), named=True).read(clinics)[:, 0], [57, NAN, 41])


@pytest.mark.parametrize("rows", [[1, 2], np.array([False, True, True]), slice(1, None)])
def test_a_part_of_a_read_table_keeps_the_schema_of_the_whole(rows):
    X = pd.DataFrame({"rooms": ["3+", "2", "1"], "age": [7, NAN, NAN]}, index=list("abc"))
    whole = ReadTable.of(X)
    part = pickle.loads(pickle.dumps(take_rows(whole, rows)))
    values, schema = read_table(part)
    assert_array_equal(values, [[1, NAN], [0, NAN]])
    assert (table_shape(part), row_index(part).tolist()) == ((2, 2), ["b", "c"])
    assert_array_equal(schema.read(X), [[2, 7], [1, NAN], [0, NAN]])
    assert_array_equal(schema.read(take_rows(whole, [0]), [1, 0]), [[7, 2]])
    assert ReadTable.of(part) is part
    assert row_index(take_rows(ReadTable(*read_table(X)), rows)).tolist() == [0, 1]
    with pytest.raises(ValueError, match="another schema"):
        read_table(X[1:])[1].read(whole)
