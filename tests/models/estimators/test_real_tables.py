"""Tables as users keep them, through the ranker and the functions built on it."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from seeds import generator, seed

import concordant
from concordant import GibbsRanker, Panel, SurvivalRanker
from concordant.models import SpikeSlab, certify, compare_priors, ranking_model, temperature_path

RNG = generator()
VALUES = RNG.integers(-40, 40, (90, 4)).astype(float)
Y = VALUES[:, 0] + VALUES[:, 2] + RNG.normal(0, 15, 90) > 0
TABLE = pd.DataFrame(VALUES, columns=["âge", "dose $/kg$", "<b>", "d d"])


def fit(X, y=Y, draws=10, **options):
    return GibbsRanker(draws=draws, tune=20, chains=2, random_state=seed(), **options).fit(X, y)


def scores(X, y=Y):
    return fit(X, y).decision_function(X)


@cache
def reference():
    return fit(TABLE)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


SAME = {
    "array": VALUES,
    "lists": VALUES.tolist(),
    "integers": VALUES.astype(int),
    "float32": VALUES.astype(np.float32),
    "read-only": read_only(VALUES),
    "Fortran": np.asfortranarray(VALUES),
    "nullable": TABLE.astype("Int64"),
    "odd index": TABLE.set_axis(["row"] * 90),
    "integer names": pd.DataFrame(VALUES, columns=[7, 3, 9, 1]),
    "polars": pl.DataFrame(TABLE.to_dict("list")),
    "units": TABLE * [1e-12, 1e12, 2.54, 1] + [0, 0, 32, 1e12],
    "constant and empty": TABLE.assign(constant=3.0, empty=np.nan, word="same"),
    "dates": TABLE.assign(âge=pd.Timestamp("2020-01-01") + pd.to_timedelta(VALUES[:, 0], "D")),
    "outlier": TABLE.assign(âge=TABLE["âge"].replace(TABLE["âge"].max(), 1e30)),
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_of_a_table_gives_the_same_scores(form):
    np.testing.assert_array_equal(scores(SAME[form]), reference().decision_function(TABLE))


@pytest.mark.parametrize("labels", [("no", "yes"), (-1, 1), (1, 2), (0.0, 1.0)], ids=str)
@pytest.mark.parametrize("container", [np.array, pd.Categorical, pl.Series])
def test_labels_give_the_same_ranking_and_come_back_as_given(labels, container):
    ranker = fit(TABLE, container([labels[i] for i in Y.astype(int)]))
    expected = reference().decision_function(TABLE)
    np.testing.assert_array_equal(ranker.decision_function(TABLE), expected)
    assert ranker.predict(TABLE).tolist() == [labels[int(s > 0)] for s in expected]


def mixed():
    rng = generator(1)
    site = np.where(Y, rng.choice([10, 30], 90), rng.choice([20, 40, 10], 90))
    return TABLE.assign(
        site=pd.Categorical(site),
        gaps=np.where(Y, np.nan, VALUES[:, 1]),
        flag=Y ^ (VALUES[:, 3] > 20),
    )


def test_one_row_scores_the_same_alone_and_inputs_are_untouched():
    X = mixed()
    before, ranker = X.copy(), fit(X)
    alone = [ranker.decision_function(X.iloc[[i]])[0] for i in range(20)]
    np.testing.assert_array_equal(alone, ranker.decision_function(X)[:20])
    pd.testing.assert_frame_equal(X, before)


def test_integer_codes_are_categories_and_gaps_carry_signal():
    X = mixed()
    ranker = fit(X[["site", "d d"]], dictionary="linear", draws=100)
    by_site = pd.Series(ranker.decision_function(X[["site", "d d"]])).groupby(X["site"]).mean()
    assert by_site[30] > by_site[10] > max(by_site[20], by_site[40])
    assert fit(X[["gaps"]]).score(X[["gaps"]], Y) == pytest.approx(1)


def test_unseen_values_score_finitely():
    X = mixed()
    new = X[:3].assign(site=[99, 10, None], âge=[400, np.nan, -400])
    assert np.isfinite(fit(X, prior=SpikeSlab(forced=["site", "âge"])).predict_proba(new)).all()


@pytest.mark.parametrize("n_positive", [5, 500])
def test_a_separating_column_is_found_in_sorted_rows_under_defaults(n_positive):
    X, y = generator(1).normal(size=(1000, 6)), np.arange(1000) < n_positive
    X[y, 4] += 10
    ranker = GibbsRanker(random_state=seed()).fit(X, y)
    assert ranker.inclusion_.idxmax() == "x4"
    assert ranker.inclusion_["x4"] > 0.95
    assert ranker.score(X, y) == pytest.approx(1)
    assert 0 < ranker.predict_proba(X).min() < ranker.predict_proba(X).max() < 1


def test_the_smallest_tables_fit():
    with pytest.warns(UserWarning, match="signal is unknown"):
        ranker = GibbsRanker(random_state=seed()).fit([[0.0], [1.0]], [0, 1])
    assert ranker.score([[0.0], [1.0]], [0, 1]) == 1


ENTRIES = {
    "fit": fit,
    "ranking_model": ranking_model,
    "certify": certify,
    "compare_priors": lambda X, y: compare_priors(X, y, {"paper": SpikeSlab()}),
    "temperature_path": temperature_path,
}
BAD = {
    "one class": (TABLE, np.ones(90), "one class"),
    "three classes": (TABLE, np.resize(["a", "b", "c"], 90), "3 classes|no order"),
    "missing label": (TABLE, np.r_[np.nan, Y[1:]], "y is missing"),
    "infinite": (TABLE.assign(dose=np.r_[np.inf, np.ones(89)]), Y, "infinite.*'dose'"),
    "lengths": (TABLE, Y[1:], "90 rows.*89"),
    "no rows": (TABLE[:0], Y[:0], "0 sample|no rows"),
    "repeated names": (TABLE.set_axis(list("abca"), axis=1), Y, "repeated.*'a'"),
    "decimal commas": (TABLE.assign(dose=[f"{i},5" for i in range(90)]), Y, "'dose'"),
    "identifier": (TABLE.assign(patient=[f"P-{i}x" for i in range(90)]), Y, "'patient'"),
    "all constant": (TABLE * 0, Y, "constant or empty"),
    "outcome in X": (TABLE.assign(status=np.where(Y, "ill", "well")), Y, "outcome.*'status'"),
    "sparse": (sparse.csr_array(VALUES), Y, "toarray"),
}


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("case", BAD)
def test_bad_input_is_named(entry, case):
    X, y, message = BAD[case]
    with pytest.raises((ValueError, TypeError), match=message):
        ENTRIES[entry](X, y)


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_job_past_the_limit_is_refused_from_its_shape(entry):
    # One number seen 10^11 times: converting it would exhaust any machine.
    X = np.broadcast_to(np.float32(1), (100_000, 1_000_000))
    with pytest.raises(MemoryError, match="set_memory_limit"):
        ENTRIES[entry](X, np.arange(100_000) % 2)
    assert concordant.get_memory_limit() == 16


@pytest.mark.parametrize("method", ["decision_function", "predict_proba", "predict", "score_draws"])
def test_changed_columns_are_named_at_prediction(method):
    predict = getattr(reference(), method)
    for X, message in [
        (TABLE.iloc[:, 1:], "missing:\n- âge"),
        (TABLE.rename(columns={"âge": "age"}), "unseen at fit time:\n- age"),
        (TABLE.iloc[:, ::-1], "same order"),
        (TABLE.assign(âge=np.inf), "infinite.*'âge'"),
    ]:
        with pytest.raises(ValueError, match=message):
            predict(X)


def test_the_class_that_is_declared_higher_ranks_high():
    y = pd.Categorical(np.where(Y, "case", "control"), ["control", "case"], ordered=True)
    ranker = fit(TABLE, y)
    assert (ranker.pos_label_, ranker.classes_.tolist()) == ("case", ["case", "control"])
    np.testing.assert_allclose(ranker.score_samples(TABLE), reference().score_samples(TABLE))
    np.testing.assert_array_equal(ranker.predict(TABLE) == "case", reference().predict(TABLE))


def test_a_time_and_an_event_left_in_the_table_are_both_named():
    y = pd.DataFrame({"time": generator(1).exponential(900, 90), "event": Y})
    X = TABLE.assign(log_years=np.log(y["time"] / 365), status=2 - Y)
    with pytest.raises(ValueError, match="column 'log_years', 'status' is a copy of y"):
        SurvivalRanker().fit(X, y)


def test_counts_as_weights_get_a_warning_whose_remedy_gives_the_risks():
    table = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [240, 60, 120, 180]})
    with pytest.warns(UserWarning, match="looks like counts"):
        ranking_model(table[["x"]], table["y"], sample_weight=table["n"])
    rows = table.loc[table.index.repeat(table["n"])]
    risks = fit(rows[["x"]], rows["y"], draws=50).predict_proba(table[["x"]])[::2, 1]
    np.testing.assert_allclose(risks, [0.2, 0.6], atol=0.06)


@cache
def loans():
    rng = generator(2)
    X = pd.DataFrame({"noise": rng.normal(size=400), "debt": rng.normal(size=400)})
    X["arrears"] = rng.choice(["yes", "no"], 400)
    return X, 1.5 * X["debt"] + 3 * (X["arrears"] == "yes") + rng.logistic(size=400) > 1.5


@pytest.mark.parametrize("form", ["ranker", "pair", "panel"])
def test_a_broken_batch_is_reported_if_the_column_matters(form):
    X, y = loans()
    if form == "pair":
        y = (X["debt"] > 0) ^ (X["arrears"] == "yes")
    pairs = [("debt", "arrears")] if form == "pair" else None
    model = GibbsRanker(draws=50, chains=2, interactions=pairs, random_state=seed())
    model = (Panel(model, 2) if form == "panel" else model).fit(X, y)
    model.predict(X.assign(noise=np.nan))
    model.predict(X[:1].assign(debt=np.nan))
    X = X[["arrears", "debt"]] if form == "panel" else X
    for batch, message in [
        (X.assign(debt=np.nan), "'debt' is missing in 400 of 400 rows, against 0% at fit"),
        (X.replace("yes", "Yes"), "'arrears' holds the unseen level 'Yes'"),
        (X.replace("yes", "Y"), "'arrears' has the level 'yes' in 0 of 400 rows"),
    ]:
        with pytest.warns(UserWarning, match=message):
            model.predict(batch)
