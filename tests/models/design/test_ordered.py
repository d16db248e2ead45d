"""A column whose levels have a declared order."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from seeds import generator
from small_fits import quick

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
    for same in (coded, enum):
        scores = quick().fit(same, y).score_samples(same)
        np.testing.assert_array_equal(scores, ranker.score_samples(X))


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
