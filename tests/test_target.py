import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from seeds import generator, seed
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
)

from concordant._table import read_table
from concordant._target import (
    read_binary,
    read_labels,
    read_ordered,
    read_outcome,
    read_survival,
    sign_in_doubt,
)

CONTAINERS = [
    list,
    np.array,
    pl.Series,
    pa.array,
    lambda y: pa.chunked_array([pa.array(y).dictionary_encode()]),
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
        (pa.chunked_array([pa.array(["a", "b", None]).dictionary_encode()]), "missing"),
        ([0, 1, np.inf], "infinite"),
        ([0, 1], "X has 3 rows, but y has 2"),
        (["a", "a", "a"], "one class, 'a'"),
        (["a", "b", "c"], "3 classes: 'a', 'b', 'c'.*OrdinalRanker"),
        (["a", "a ", "b"], "only in spaces.*: 'a', 'a '"),
        (["1", 1, 0], "mixes text"),
        ([0.5, 1.0, 1.0], "continuous.*OrdinalRanker"),
        (np.ones(3, dtype="?,f8"), "SurvivalRanker"),
        (pl.DataFrame({"time": [1, 2, 3], "event": [0, 1, 1]}), "SurvivalRanker"),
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


class Classifier(ClassifierMixin, BaseEstimator):
    """Least squares on the shared input layer, for scikit-learn's wrappers to call."""

    def __init__(self, pos_label=None):
        self.pos_label = pos_label

    def fit(self, X, y):
        values, self.schema_ = read_table(X)
        self.schema_.describe(self)
        self.classes_, positive, index = read_binary(y, len(values), self.pos_label)
        self.coef_ = np.linalg.lstsq(values, (positive == index) - 0.5)[0]
        return self

    def decision_function(self, X):
        return self.schema_.read(X) @ self.coef_

    def predict(self, X):
        return self.classes_[(self.decision_function(X) > 0).astype(int)]

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def test_column_names_are_checked_as_in_scikit_learn():
    check_dataframe_column_names_consistency("Classifier", Classifier())


def test_labels_that_only_look_alike_are_refused():
    with pytest.raises(ValueError, match="how an accent is encoded"):
        read_labels(["caf\u00e9", "cafe\u0301", "tea"], 3)


def test_labels_for_the_consensus_name_no_ranker():
    with pytest.raises(ValueError, match="continuous") as error:
        read_labels([0.5, 1.0], 2)
    assert "Ranker" not in str(error.value)


@pytest.mark.parametrize(("pos_label", "other"), [("ill", "well"), (2, 1), (-1, 1), (5.0, 3.0)])
def test_a_positive_label_survives_wrappers_that_recode_y(pos_label, other):
    X = generator().normal(size=(60, 2))
    y = pd.Series(np.where(X[:, 0] > 0, pos_label, other))

    def answers(model):
        yield cross_val_predict(model, X, y, method="decision_function")
        yield StackingClassifier([("one", model)]).fit(X, y).predict_proba(X)
        yield VotingClassifier([("one", model)]).fit(X, y).predict(X)
        yield BaggingClassifier(model, random_state=seed()).fit(X, y).predict_proba(X)

    for given, expected in zip(answers(Classifier(pos_label)), answers(Classifier()), strict=True):
        assert_array_equal(given, expected)


def test_the_sign_is_in_doubt_only_if_the_positive_label_was_lost():
    classes, positive, index = read_binary(np.array([1, 0]), 2, "ill")
    assert (positive.tolist(), index) == ([True, False], 1)
    doubts = [sign_in_doubt(classes, label) for label in ("ill", 2, 0, True, None)]
    assert doubts == [True, True, False, False, False]
    with pytest.raises(ValueError, match="pos_label='ill'"):
        read_binary(np.array([1, 0]), 2, "ill", recodable=False)


@pytest.mark.parametrize(
    "y", [[0, 1], pd.Series([0, 1]), np.array([False, True]), np.array([0.0, 1]), np.array([1, 2])]
)
def test_a_wrong_positive_label_is_refused_where_no_wrapper_made_y(y):
    with pytest.raises(ValueError, match="pos_label='ill'"):
        read_binary(y, 2, "ill")


GRADES = ["mild", "fair", "bad", "worst"]
GRADED = pd.Categorical(["worst", "mild", "bad"], GRADES, ordered=True)


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize(
    "y",
    [
        GRADED,
        pd.Series(GRADED, index=[7, 7, 1]),
        pd.DataFrame({"grade": GRADED}),
        pl.Series(list(GRADED), dtype=pl.Enum(GRADES)),
        pl.Series(list(GRADED), dtype=pl.Enum(GRADES)).to_frame(),
        pa.array(GRADED),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(GRADED))),
    ],
)
def test_grades_are_positions_in_the_declared_order(y):
    values, grades = read_ordered(y, 3)
    assert (values.dtype, values.tolist(), grades.tolist()) == (float, [3, 0, 2], GRADES)


@pytest.mark.parametrize(
    "y", [pd.Categorical([1, 9, 5], [9, 5, 1], ordered=True), pd.cut([25, 5, 15], [0, 10, 20, 30])]
)
def test_grades_that_are_not_text_come_back_as_given(y):
    values, grades = read_ordered(y, 3)
    assert values.tolist() == [2, 0, 1]
    assert grades[[2, 0, 1]].tolist() == list(y)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("amounts", [[3, 1, 20], [0.5, -1.0, 0.5], [True, False, True]])
def test_amounts_have_no_grades(container, amounts):
    values, grades = read_ordered(container(amounts), 3)
    assert (values.dtype, values.tolist(), grades) == (float, amounts, None)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["mild", "bad"], "no order, such as 'mild', 'bad'.*ordered=True"),
        (np.array(["1", "2"]), "no order"),
        (pd.Categorical(["mild", "bad"]), "no order"),
        (pl.Series(["mild", "bad"], dtype=pl.Categorical), "no order"),
        ([2, 2], "constant: it is 2"),
        (GRADED[[0, 0]], "constant: it is 'worst'"),
        (pd.Categorical(["mild", None], GRADES, ordered=True), "missing"),
        ([1, np.inf], "infinite"),
        (GRADED, "X has 2 rows"),
        (np.ones(2, dtype="?,f8"), "SurvivalRanker"),
    ],
)
def test_bad_grades(y, message):
    with pytest.raises(ValueError, match=message):
        read_ordered(y, 2)


TIME, EVENT = [0.0, 2.5, 2.5], [True, False, True]
DURATIONS = pd.to_timedelta(TIME, unit="D")


@pytest.mark.parametrize(
    "y",
    [
        np.rec.fromarrays([EVENT, TIME], names="Status,Survival_in_days"),
        np.rec.fromarrays([EVENT, TIME], names="cens,time"),
        np.rec.fromarrays([TIME, EVENT], names="futime,death"),
        np.rec.fromarrays([TIME, [1, 0, 1]], names="time,event"),
        np.rec.fromarrays([EVENT, DURATIONS.to_numpy()]),
        *(
            frame(columns)
            for frame in (pd.DataFrame, pl.DataFrame, pa.table)
            for columns in (
                {"time": TIME, "event": EVENT},
                {"event": [1, 0, 1], "time": DURATIONS.to_pytimedelta().tolist()},
            )
        ),
        pd.DataFrame({"time": DURATIONS, "event": EVENT}, dtype=object),
        pd.DataFrame({"time": TIME, "event": EVENT}).convert_dtypes(),
        pd.DataFrame({"time": DURATIONS, "event": EVENT}).convert_dtypes(dtype_backend="pyarrow"),
    ],
)
def test_survival_times_in_any_container(y):
    time, event = read_survival(y, 3)
    assert (time.dtype, time.tolist(), event.dtype, event.tolist()) == (float, TIME, bool, EVENT)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": [1, -2, 3]}, "time is negative.*position 1"),
        ({"time": -DURATIONS}, "time is negative"),
        ({"time": [1, 2, np.inf]}, "time contains infinite"),
        ({"time": [1, None, 3]}, "time is missing"),
        ({"time": pd.to_timedelta([1, None, 3])}, "time is missing"),
        ({"time": ["1", "2", ">5"]}, "time must hold numbers"),
        ({"time": pd.date_range("2020", periods=3)}, "time holds dates"),
        ({"time": EVENT}, "changed places"),
        ({"event": [1, 2, 2]}, "coded 1, 2, which is ambiguous"),
        ({"event": [0, 1, 2]}, "coded 0, 1, 2"),
        ({"event": ["dead", "alive", "dead"]}, "text, 'dead', 'alive'"),
        ({"event": [True, None, False]}, "event is missing"),
        ({"event": [0, 0, 0]}, "no events"),
    ],
)
def test_bad_survival_columns(change, message):
    with pytest.raises(ValueError, match=message):
        read_survival(pd.DataFrame({"time": TIME, "event": EVENT} | change), 3)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y"),
        (TIME, "columns 'time' and 'event'"),
        (np.c_[TIME, EVENT], "columns 'time' and 'event'"),
        (pd.DataFrame({"time": TIME, "status": EVENT}), "columns 'time' and 'event'"),
        (np.ones(3, dtype="i8,i8"), "boolean event"),
        (np.ones(4, dtype="?,f8"), "X has 3 rows"),
    ],
)
def test_bad_survival_layouts(y, message):
    with pytest.raises(ValueError, match=message):
        read_survival(y, 3)


@pytest.mark.parametrize(
    "container",
    [pd.DataFrame, pl.DataFrame, pa.table, lambda y: pd.DataFrame(y).to_records(index=False)],
)
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"entry": TIME, "time": TIME, "event": EVENT}, "has 'entry' beside.*Delayed entry"),
        ({"start": TIME, "stop": TIME, "event": EVENT}, "It has 'start', 'stop', 'event'"),
        ({"Time": TIME, "event ": [1, 0, 1]}, "Rename 'Time', 'event '"),
        ({"time": TIME, "status": [1, 0, 1]}, "It has 'time', 'status'"),
    ],
)
def test_no_column_of_a_survival_outcome_is_dropped(container, columns, message):
    with pytest.raises(ValueError, match=message):
        read_survival(container(columns), 3)
    with pytest.raises(ValueError, match="Use SurvivalRanker"):
        read_binary(container(columns), 3)


def test_an_outcome_of_several_columns_shows_their_names():
    with pytest.raises(ValueError, match="columns 'months', 'dead'"):
        read_ordered(pd.DataFrame({"months": TIME, "dead": EVENT}), 3)


@pytest.mark.parametrize(
    "name", ["censored", "Is_Censored", "CNSR", "alive", "event_free", "no event"]
)
def test_a_flag_of_the_censored_is_not_taken_for_the_event(name):
    for fields in {name: EVENT, "months": TIME}, {"months": TIME, name: EVENT}:
        with pytest.raises(ValueError, match=f"{name!r} seems.*without an event"):
            read_survival(pd.DataFrame(fields).to_records(index=False), 3)


def test_a_flag_needs_a_telling_name_unless_it_comes_first():
    with pytest.raises(ValueError, match="'cens' could mark the events or the censored"):
        read_survival(np.rec.fromarrays([TIME, EVENT], names="months,cens"), 3)


@pytest.mark.parametrize("event", [[0, 1, 2], [1, 2, 3], ["censored", "relapse", "death"]])
def test_several_kinds_of_event_are_named_as_competing_risks(event):
    with pytest.raises(ValueError, match=r"competing risks.*overstate") as error:
        read_survival(pd.DataFrame({"time": TIME, "event": event}), 3)
    assert "==" not in str(error.value)


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("container", [lambda y: y, pd.Series, pd.DataFrame, pa.array])
@pytest.mark.parametrize(
    ("low", "high"), [("control", "case"), ("no", "yes"), (2, 1), (True, False), (1.0, 0.0)]
)
def test_a_declared_order_decides_which_class_ranks_high(container, low, high):
    y = container(pd.Categorical([high, low, high], [low, high], ordered=True))
    classes, positive, index = read_binary(y, 3)
    assert (classes.tolist(), classes[index]) == (sorted([low, high]), high)
    assert positive.tolist() == [True, False, True]
    assert read_binary(y, 3, pos_label=low)[1].tolist() == [False, True, False]


def test_only_a_declared_order_counts_and_it_may_have_unused_levels():
    cells = ["bad", "mild"]
    assert read_binary(pl.Series(cells, dtype=pl.Enum(GRADES)), 2)[1].tolist() == [True, False]
    assert read_binary(pd.Categorical(cells, GRADES), 2)[1].tolist() == [False, True]


@pytest.mark.parametrize("read", [read_ordered, read_binary])
def test_a_misspelt_grade_gets_advice_on_spelling(read):
    y = pd.Categorical(["mild", "moderate", "severe"]).set_categories(
        ["mild", "modrate", "severe"], ordered=True
    )
    with pytest.raises(ValueError, match=r"spelling.*no row has 'modrate'") as error:
        read(y, 3)
    assert "Drop those rows" not in str(error.value)


@pytest.mark.parametrize("label", ["Benign", "benigne"])
def test_a_third_class_that_is_a_misspelling_is_pointed_out(label):
    with pytest.raises(ValueError, match="are one label, correct the spelling"):
        read_binary(["benign", "malignant", label], 3)


def test_an_unknown_outcome_is_no_grade_unless_it_is_placed_between_others():
    def graded(*grades):
        return pd.Categorical(grades, grades, ordered=True)

    with pytest.raises(ValueError, match="grade 'Not reported'"):
        read_ordered(graded("I", "II", "Not reported"), 3)
    for y in (
        graded("no", "Don't know", "yes"),
        graded("None", "+", "++"),
        graded("Declined", "No change", "Improved"),
    ):
        assert read_ordered(y, 3)[0].tolist() == [0, 1, 2]
    assert read_ordered(graded("I", "II", "Unknown")[:2], 2)[0].tolist() == [0, 1]
