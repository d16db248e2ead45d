"""A column whose levels have a declared order."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from seeds import generator
from small_fits import problem_of, quick
from tolerance import assert_usually

from concordant import GibbsRanker

# Not alphabetical; "fair" and "superb" have no training rows.
GRADES = ["awful", "poor", "weak", "fair", "good", "fine", "great", "superb"]


def graded(names):
    return pd.Categorical(names, GRADES, ordered=True)


@pytest.fixture(scope="module")
def loans():
    rng = generator()
    code, other = rng.choice([0, 1, 2, 4, 5, 6], 150), rng.normal(size=150)
    X = pd.DataFrame({"grade": graded(np.array(GRADES)[code]), "other": other})
    y = code + rng.logistic(size=150) / 2 > 3
    return quick().fit(X, y), X, y


def test_declared_order_is_as_good_as_integer_codes(loans):
    ranker, X, y = loans
    coded = X.assign(grade=X["grade"].cat.codes)
    enum = pl.DataFrame(
        {"grade": pl.Series(X["grade"].tolist(), dtype=pl.Enum(GRADES)), "other": X["other"].values}
    )
    np.testing.assert_array_equal(quick().fit(enum, y).score_samples(enum), ranker.score_samples(X))
    assert ranker.score(X, y) == pytest.approx(quick().fit(coded, y).score(coded, y), abs=0.02)


def test_levels_keep_their_names_and_their_order(loans):
    ranker, X, _ = loans
    assert ranker.effect("grade").index.tolist() == [x for x in GRADES if x in set(X["grade"])]
    assert ranker.explain(X.iloc[0]).loc["grade", "value"] == X["grade"][0]
    assert ranker.summary().loc["grade", "direction"] > 0.9


def test_a_declared_level_without_rows_follows_its_neighbours(loans):
    at = ["weak", "fair", "good", "great", "superb", "unheard of", None]
    weak, fair, good, great, superb, unseen, gap = loans[0].effect("grade", at)["effect"]
    assert fair == pytest.approx((weak + good) / 2)
    assert superb == great != 0
    assert unseen == gap == 0


def test_own_functions_are_not_applied_to_grades(loans, tmp_path):
    _, X, y = loans
    X = X.assign(other=np.exp(X["other"]))
    ranker = quick(dictionary=[np.log]).fit(X, y)
    ranker.save(tmp_path / "r.nc")
    loaded = GibbsRanker.load(tmp_path / "r.nc", [np.log])
    assert loaded.summary().loc["grade", "direction"] > 0.9
    np.testing.assert_array_equal(loaded.score_samples(X), ranker.score_samples(X))


def regions(effects, n=300, stream=0):
    rng = generator(stream)
    code, other = rng.integers(effects.size, size=n), rng.normal(size=n)
    X = pd.DataFrame({"region": pd.Categorical(code, ordered=True), "other": other})
    return X, effects[code] + 0.5 * other + rng.logistic(size=n) > 0


def test_an_order_that_means_nothing_costs_little(tmp_path):
    X, y = regions(1.5 * (-1) ** np.arange(16), n=2300)
    X.loc[::20, "region"] = np.nan
    unordered = X.assign(region=X["region"].cat.as_unordered())
    auto = {"prior": "auto", "inverse_temperature": "auto"}
    ranker, best = (quick(**auto).fit(x[:300], y[:300]) for x in (X, unordered))
    assert ranker.score(X[300:], y[300:]) > best.score(unordered[300:], y[300:]) - 0.02
    ranker.save(tmp_path / "r.nc")
    loaded = GibbsRanker.load(tmp_path / "r.nc")
    np.testing.assert_array_equal(loaded.score_samples(X), ranker.score_samples(X))


@pytest.mark.parametrize("slope", [0, 0.2])
def test_an_order_that_holds_gives_the_model_of_integer_codes(slope):
    def holds(stream):
        X, y = regions(slope * (np.arange(16) - 7.5), stream=stream)
        ordered, coded = (problem_of(x, y) for x in (X, X.astype({"region": int})))
        same = np.array_equal(ordered.basis.table, coded.basis.table)
        return same and ordered.inverse_temperature == coded.inverse_temperature

    assert_usually(holds, rate=0.04, trials=6)


def test_a_pair_does_not_smooth_over_an_order_that_means_nothing():
    X, _ = regions(np.zeros(16), n=600)
    sign = (-1.0) ** X["region"].cat.codes
    y = 2 * sign * (1 + X["other"]) + generator(1).logistic(size=600) > 0
    ranker = quick(interactions=[("region", "other")]).fit(X, y)
    assert ranker.score(X, y) > 0.9
    assert ranker.effect("region:other").shape[0] > 200
