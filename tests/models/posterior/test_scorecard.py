import re
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from seeds import seed
from small_fits import ODD, empty, mixed, plain, quick

from concordant import OrdinalRanker, SurvivalRanker

SHORT = {"draws": 30, "chains": 2, "tune": 20, "random_state": seed(), "progressbar": False}
MANUAL = Path(__file__).parents[3] / "docs" / "scorecards.md"
QUERY = re.search('query = """(.*?)"""', MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1]


def in_sql(card, X):
    """Return the scores and their calibrated values, from SQLite."""
    cells = []
    for name, column in X.reset_index(drop=True).items():
        if column.dtype.kind == "M":
            column = column - pd.Timestamp(0)
        if column.dtype.kind == "m":
            column = column / pd.Timedelta(days=1)
        kind = "x" if column.dtype.kind == "f" else "text"
        cells.append(pd.DataFrame({"covariate": str(name), kind: column}))
    cells = pd.concat(cells).reindex(columns=["covariate", "x", "text"])
    with closing(sqlite3.connect(":memory:")) as base:
        cells.to_sql("cells", base, index_label="id")
        card.points.to_sql("points", base)
        card.calibration.to_sql("calibration", base)
        return np.array(base.execute(QUERY).fetchall()).T


@pytest.mark.filterwarnings("ignore:.*(outside|beyond|range)")
def test_sql_reproduces_the_probabilities_of_awkward_rows():
    ranker, X, _ = mixed()
    new = X[:40].copy()
    new[ODD] = np.r_[np.nan, 90, 210, X[ODD][3:40] + 0.01]
    new.iloc[5, 2] = "unseen"
    card = ranker.scorecard()
    score, log_odds = in_sql(card, new)
    assert_allclose(score, ranker.score_samples(new), atol=1e-10)
    assert_allclose(expit(log_odds), ranker.predict_proba(new)[:, 0], atol=1e-10)
    assert card.outcome.set_index("label")["ranks_high"].idxmax() == "<ill>"
    assert set(card.points["kind"]) >= {"number", "date", "duration", "level", "missing"}


def test_sql_matches_cells_with_stray_spaces():
    home = np.resize(["own  ", " own", "rent\t", "with  \xa0 parents", "with parents", " "], 240)
    X, y = pd.DataFrame({"home": home}), np.arange(240) % 6 < np.arange(240) % 7
    ranker = quick().fit(X, y)
    assert np.unique(ranker.score_samples(X)).size == 4
    assert_allclose(in_sql(ranker.scorecard(), X)[0], ranker.score_samples(X), atol=1e-10)


def test_amounts_grades_and_times():
    X = pd.DataFrame(plain()[0]).add_prefix("x")
    amount = np.tanh(3 * X["x0"] + X["x1"])
    ranker = OrdinalRanker(**SHORT).fit(X, amount)
    assert_allclose(in_sql(ranker.scorecard(), X)[1], ranker.predict(X), atol=1e-10)

    ranker.fit(X, pd.cut(amount, 3, labels=["low", "mid", "high"]))
    card = ranker.scorecard()
    grades = card.outcome.set_index("value")["grade"][np.rint(in_sql(card, X)[1])]
    assert grades.tolist() == ranker.predict(X).tolist()

    times = pd.DataFrame({"time": np.exp(-amount), "event": X["x3"] < 1})
    ranker = SurvivalRanker(**SHORT).fit(X, times)
    card = ranker.scorecard()
    hazard = card.outcome.query("time <= 1")["hazard"].iloc[-1]
    survival = np.exp(-hazard * np.exp(in_sql(card, X)[1]))
    assert_allclose(survival, ranker.predict_survival(X, 1)[1], atol=1e-10)


def test_a_workbook_keeps_names_and_levels_as_text(tmp_path):
    X, y = plain()
    levels = np.where(y ^ (X[:, 2] > 1), "{=1+1}", "007 a")
    X = pd.DataFrame({"=A1": X[:, 0], "SEPT2": X[:, 1], "https://a.invalid": levels})
    quick(inverse_temperature=1).fit(X, y).scorecard().to_excel(tmp_path / "card.xlsx")
    with zipfile.ZipFile(tmp_path / "card.xlsx") as book:
        texts, sheet = map(book.read, ["xl/sharedStrings.xml", "xl/worksheets/sheet1.xml"])
    assert all(f"<t>{text}</t>".encode() in texts for text in [*X, *levels])
    assert b"<f" not in sheet and b"hyperlink" not in sheet


def test_no_covariates_and_own_functions():
    assert empty()[0].scorecard().points["kind"].tolist() == ["baseline"]
    with pytest.raises(ValueError, match="your own functions"):
        quick(dictionary=[np.tanh], draws=5, tune=5).fit(*plain()).scorecard()
