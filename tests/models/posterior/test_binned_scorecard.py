"""Cards of a few bins: their tables, calibration, reasons, page and workbook."""

import pickle
import re
import zipfile
from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from seeds import generator, seed
from shaped import paired
from small_fits import ODD, empty, mixed, plain, quick

import concordant
from benchmarks.scorecards import check_card, fit_truth, simulate
from concordant import GibbsRanker, OrdinalRanker, Panel, SurvivalRanker
from concordant.models._posterior.dependence import Dependence

SHORT = {"draws": 30, "chains": 2, "tune": 20, "random_state": seed(), "progressbar": False}
GRADES = ["A", "B", "unused", "C", "D", "E", "F", "G"]

pytestmark = pytest.mark.filterwarnings("ignore:.*(outside|beyond|range|coarse)")


@cache
def loans():
    """A monotone ranker whose first label ranks high, and whose columns are awkward."""
    rng, n = generator(2), 900
    X = pd.DataFrame({"income": rng.lognormal(10, 0.5, n), "ratio": rng.integers(1, 10, n) / 10})
    X["arrears"] = rng.poisson(2, n) * (rng.random(n) < 0.12)
    grade, job = rng.choice([0, 1, 3, 4, 5, 6, 7], n), rng.integers(9, size=n)
    X["grade"] = pd.Categorical.from_codes(grade, GRADES, ordered=True)
    X["job"] = np.array(["=A1", "a, b", "missing", "x y", "X Y", "<i>", "*", "007", "z"])[job]
    risk = -2 * np.log(X["income"] / 22_000) + X["arrears"] + grade / 2 + job % 3 + 3 * X["ratio"]
    y = np.where(risk + rng.logistic(size=n) > 5.5, "bad", "good")
    X.loc[(y == "bad") & (rng.random(n) < 0.3), "income"] = np.nan
    X.loc[:29, "job"] = None
    return quick(pos_label="bad", monotone={"income": -1, "arrears": 1, "grade": 1}).fit(X, y), X, y


@cache
def fitted(truth):
    return fit_truth(truth, 600, generator(3))


def as_numbers(x):
    x = x - pd.Timestamp(0) if x.dtype.kind == "M" else x
    return x / pd.Timedelta(days=1) if x.dtype.kind == "m" else x


def by_the_table(card, X):
    """Add up the rows of `points` that each case matches, covariate by covariate."""
    X = X.rename(columns=str).apply(as_numbers)

    def matches(name=None, kind=None, level=None, lower=None, upper=None):
        if pd.isna(name):
            return np.ones(len(X), dtype=bool)
        if kind in ("missing", "level"):
            return X[name].isna() if kind == "missing" else X[name].astype(object) == level
        return (lower <= X[name]) & (X[name] < upper)

    parts = {}
    for row in card.points.itertuples(index=False):
        name = ":".join(x for x in (row[0], *row[7:8]) if pd.notna(x)) or "baseline"
        parts[name] = parts.get(name, 0) + (matches(*row[:5]) & matches(*row[7:])) * row.points
    return pd.DataFrame(parts, index=X.index)


def on_the_cuts(card, X):
    """Return some rows, with each cut-point, a gap and an unseen level in turn."""
    new = X[:60].copy()
    ends = [card.points.iloc[:, k : k + 5].values for k in range(0, card.points.shape[1] - 4, 7)]
    ends = pd.DataFrame(np.vstack(ends), columns=["name", "kind", "level", "lower", "upper"])
    for k, name in enumerate(X):
        own = ends[ends["name"] == str(name)]
        cuts = np.unique(own["lower"].dropna().astype(float))[1:]
        if X[name].dtype.kind in "mM":
            cuts = pd.to_timedelta(cuts, "D").round("s")
            cuts = cuts + pd.Timestamp(0) if X[name].dtype.kind == "M" else cuts
        odd = ["unheard of"] if own["level"].notna().any() else list(cuts)
        values = pd.Series([*odd, None, *X[name][: 59 - len(odd)]])
        new[name] = np.roll(values, 7 * k)
    return new


@pytest.mark.parametrize("bins", [2, 6])
@pytest.mark.parametrize("fit", [loans, mixed, paired])
def test_the_tables_give_the_total_and_the_probability(fit, bins):
    ranker, X, _ = fit()
    card = ranker.scorecard(bins)
    total = card.score_samples(new := on_the_cuts(card, X))
    assert total.dtype.kind == card.points["points"].dtype.kind == "i"
    assert_array_equal(total, by_the_table(card, new).sum(axis=1))
    lines = card.calibration
    line = lines.iloc[
        pd.IntervalIndex.from_arrays(lines.lower, lines.upper, "left").get_indexer(total)
    ]
    chance = card.predict_proba(new)[:, list(ranker.classes_).index(ranker.pos_label_)]
    assert_allclose(expit(line["value"] + line["slope"] * (total - line["lower"])), chance)
    assert_array_equal(card.predict(new) == ranker.pos_label_, chance > 0.5)
    assert list(check_card(ranker, X, len(X))) == []


def test_bins_are_few_and_round_and_hold_their_shares():
    ranker, X, _ = loans()
    card = ranker.scorecard(4)
    parts, table = by_the_table(card, X), card.table[1:]
    assert table.query("bin != 'missing'")["covariate"].value_counts().max() <= 4
    assert set(table.query("bin == 'missing'")["covariate"]) == {"income", "job"}
    for name, own in table.groupby("covariate"):
        shares = parts[name].value_counts(normalize=True).sort_index()
        assert_allclose(own.groupby("points")["share"].sum(), shares)
        assert abs(parts[name].mean()) <= 0.5
    assert (card.points.query("covariate == 'income' and lower > 0")["lower"] % 500 == 0).all()
    assert table.query("covariate == 'arrears'")["bin"].iloc[0] in ("< 1", "< 2")
    assert ", ".join(table.query("covariate == 'grade'")["bin"]) == ", ".join(GRADES)


@pytest.mark.parametrize("bins", [2, 6, 50])
def test_monotone_effects_stay_monotone(bins):
    points = loans()[0].scorecard(bins).points.query("kind != 'missing'").groupby("covariate")
    for name, sign in {"income": -1, "arrears": 1, "grade": 1}.items():
        steps = sign * np.diff(points.get_group(name)["points"])
        assert steps.min() >= 0 < steps.max()


def test_an_order_that_means_nothing_does_not_bind_the_bins():
    code = np.arange(1200) % 12
    X = pd.DataFrame({"region": pd.Categorical(code, ordered=True)})
    ranker = GibbsRanker(**SHORT).fit(X, 4 * (code % 2) + generator().logistic(size=1200) > 2)
    assert set(ranker.scorecard(2).table["bin"][1:]) == {"0, 2, 4, 6, 8, 10", "1, 3, 5, 7, 9, 11"}


def test_a_pair_keeps_its_interaction():
    ranker, X, _ = paired()
    card = ranker.scorecard(4)
    assert np.corrcoef(card.score_samples(X), ranker.score_samples(X))[0, 1] > 0.85
    own = card.table.query("covariate == 'dose:age'")
    assert len(own) <= 4 * 5
    shares = by_the_table(card, X)["dose:age"].value_counts(normalize=True)
    assert own.groupby("points")["share"].sum().sub(shares, fill_value=0).abs().max() < 0.02


@pytest.mark.parametrize("points", [20, 50])
def test_points_double_the_odds(points):
    ranker, X, _ = loans()
    card = ranker.scorecard(6, points_to_double=points, base_points=500, base_odds=1 / 3)
    total, chance = card.score_samples(X), card.predict_proba(X)[:, 0]
    slope = np.polyfit(total, logit(chance), 1, w=np.sqrt(chance * (1 - chance)))[0]
    assert np.log(2) / slope == pytest.approx(points, rel=0.06)
    at_base = np.interp(500, card.calibration["lower"], card.calibration["value"])
    assert at_base == pytest.approx(np.log(1 / 3), abs=0.06)
    assert ranker.scorecard(6, base_points=0).score_samples(X).mean() == pytest.approx(0, abs=2.5)


def worst_mean(errors, total):
    """The largest mean error among the rows of one total, of those that a twentieth have."""
    groups = pd.DataFrame(errors).groupby(total)
    return groups.mean()[groups.size() > total.size / 20].abs().max(axis=None)


@pytest.mark.parametrize("truth", ["one covariate", "mostly zero", "opposed", "weighted cases"])
def test_a_coarse_card_predicts_the_mean_of_the_exact_predictions(truth):
    ranker, X = fitted(truth)[0], simulate(truth, 20_000, generator(4))[0]
    # The fit knows the distribution of its own 600 rows, and not their weights.
    given = truth == "weighted cases"
    card = ranker.scorecard(2, X=X if given else None)
    errors = card.predict_proba(X)[:, 1] - ranker.predict_proba(X)[:, 1]
    assert worst_mean(errors, card.score_samples(X)) < (0.02 if given else 0.07)


def test_one_covariate_is_calibrated_exactly():
    x = generator(5).normal(size=(800, 1)).clip(0.5)
    ranker = quick().fit(x, 3 * x[:, 0] + generator(6).logistic(size=800) > 3.5)
    card = ranker.scorecard(2)
    errors = card.predict_proba(x) - ranker.predict_proba(x)
    assert worst_mean(errors, card.score_samples(x)) < 1e-3


def test_weights_count_as_copies_of_rows():
    ranker, X, y = loans()
    weight = np.where(y == "bad", 1, 3)
    weighted = ranker.scorecard(3, X=X, sample_weight=weight).predict_proba(X)
    copied = ranker.scorecard(3, X=X.loc[X.index.repeat(weight)]).predict_proba(X)
    assert np.abs(weighted - copied).mean() < 0.02
    assert abs(np.average((weighted - ranker.predict_proba(X))[:, 0], weights=weight)) < 0.003


def test_it_asks_for_the_rows_if_the_calibration_depends_on_them():
    # As from a file that does not say how the effects go together.
    ranker = copy(fitted("opposed")[0])
    ranker._posterior = replace(ranker._posterior, dependence=Dependence())
    with pytest.warns(UserWarning, match="Pass the training rows") as caught:
        ranker.scorecard(2)
    assert caught[0].filename == __file__


def test_amounts_and_grades():
    ranker, X = fitted("amounts")[0], simulate("amounts", 20_000, generator(4))[0]
    card, exact = ranker.scorecard(2, X=X), ranker.predict(X)
    assert worst_mean(card.predict(X) - exact, card.score_samples(X)) < 0.02 * exact.std()

    X, latent = X[:500], 2 * X["x0"][:500] + generator(5).logistic(size=500)
    y = pd.cut(latent, [-np.inf, -1, 1, np.inf], labels=["low", "mid", "top"])
    ranker = OrdinalRanker(**SHORT).fit(X, y)
    card = ranker.scorecard(6)
    assert np.mean(card.predict(X) == ranker.predict(X)) > 0.75
    chance = ranker.predict_proba(X)[:, 2]
    slope = np.polyfit(card.score_samples(X), logit(chance), 1, w=np.sqrt(chance * (1 - chance)))[0]
    assert np.log(2) / slope == pytest.approx(20, rel=0.15)


@pytest.mark.filterwarnings("ignore:Hazards")
def test_times():
    ranker, X = fitted("times")[0], simulate("times", 20_000, generator(4))[0]
    card, times = ranker.scorecard(2, X=X), [0.1, 0.5, 2]
    survival, total = card.predict_survival(X, times), card.score_samples(X)
    errors = survival - ranker.predict_survival(X, times)
    assert worst_mean(errors, total) < 0.05
    assert errors.mean().abs().max() < 0.003
    value = np.interp(total, card.calibration["lower"], card.calibration["value"])
    hazard = card.outcome.query("time <= 0.5")["hazard"].iloc[-1]
    assert_allclose(np.exp(-hazard * np.exp(value)), survival[0.5])
    assert np.log(2) / np.polyfit(total, value, 1)[0] == pytest.approx(20, rel=0.15)
    assert card.reasons(X[:3]).columns.name == "towards an early event"


def test_reasons_are_the_largest_costs_in_the_direction_asked():
    ranker, X, _ = loans()
    X, card = X[:100].set_axis(range(500, 600)), ranker.scorecard(6)
    parts = by_the_table(card, X).drop(columns="baseline")
    for adverse, sign in (("bad", 1), ("good", -1), (None, -1)):
        reasons = card.reasons(X, 7, adverse=adverse)
        assert reasons.columns.name == f"towards class {adverse or 'good'}"
        costs = np.pad(-np.sort(-sign * parts.values).clip(max=0), [(0, 0), (0, 7)])[:, :7]
        assert_array_equal(reasons.filter(like="cost"), costs)
        assert_array_equal(reasons.filter(like="reason").notna(), costs > 0)
        for case, (name, cost) in reasons.iloc[:, :2].dropna().iterrows():
            assert sign * parts.loc[case, name] == cost


def test_an_exact_card_scores_and_gives_reasons():
    ranker, X, _ = loans()
    card = ranker.scorecard()
    assert card.table is card._repr_html_() is None
    assert_array_equal(card.score_samples(X), ranker.score_samples(X))
    assert_array_equal(card.predict_proba(X), ranker.predict_proba(X))
    assert_array_equal(card.predict(X), ranker.predict(X))
    largest = ranker.contributions(X)[list(X)].max(axis=1).clip(0)
    assert_allclose(card.reasons(X, adverse="bad")["cost_1"], largest)


def test_any_container_and_a_loaded_panel_give_the_same(tmp_path):
    ranker, X, y = loans()
    panel = Panel(quick(pos_label="bad", monotone={"income": -1}, draws=10), 4).fit(X, y)
    panel.save(tmp_path / "panel.nc")
    card, loaded = panel.scorecard(6), Panel.load(tmp_path / "panel.nc").scorecard(6)
    assert repr(card) == repr(loaded) == repr(pickle.loads(pickle.dumps(card)))
    assert_array_equal(loaded.score_samples(X[panel.covariates_[::-1]]), card.score_samples(X))
    card, padded = ranker.scorecard(6), X.assign(job=" " + X["job"].str.replace(" ", "  ") + "\t")
    assert_array_equal(card.score_samples(pl.from_pandas(padded)), card.score_samples(X))


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("saved/format_[34]_*.nc")))
def test_older_files_have_cards(path):
    card = getattr(concordant, path.stem.split("_")[-1]).load(path).scorecard(6)
    assert np.isfinite(card.calibration).all(axis=None)
    assert "baseline" in repr(card)


def test_no_covariates_no_signal_and_own_functions(tmp_path):
    ranker, X, y = empty()
    card = ranker.scorecard(6, base_odds=50)
    assert len(card.table) == 1 and "No covariate" in repr(card)
    assert_allclose(card.predict_proba(X), ranker.predict_proba(X), atol=1e-6)
    assert card.reasons(X)["reason_1"].isna().all()
    card.to_excel(tmp_path / "card.xlsx", X)

    ranker = GibbsRanker(**SHORT).fit(X, generator(7).permutation(y))
    card = ranker.scorecard(6)
    assert card.predict_proba(X)[:, 1].std() <= ranker.predict_proba(X)[:, 1].std() + 0.01
    assert ("no signal" in repr(card)) == (not ranker.diagnose().signal)

    ranker = quick(dictionary=[np.tanh]).fit(*plain())
    assert np.corrcoef(ranker.scorecard(6).score_samples(X), ranker.score_samples(X))[0, 1] > 0.95


def test_the_page_shows_every_bin_and_keeps_text_as_text():
    card = mixed()[0].scorecard(6)
    text, page = repr(card), card._repr_html_()
    assert all(label in text for label in [*card.table["bin"], ODD, "odds of class <ill>"])
    assert re.search(r"20\d\d-\d\d-01 to < ", text) and re.search(r">= \d+ days", text)
    assert "<b>" not in page and "<ill>" not in page and "&lt;b&gt;" in page
    assert page.count("<tr") > len(card.table)
    assert '"a, b"' in (text := repr(loans()[0].scorecard(6))) and '"missing"' in text


def read_book(path):
    """Return each sheet's values and formulas, by the cell's name."""
    with zipfile.ZipFile(path) as book:
        parts = {name: ElementTree.fromstring(book.read(name)) for name in book.namelist()}
    texts = [x.text for x in parts["xl/sharedStrings.xml"].iterfind(".//{*}t")]
    values, formulas = {}, {}
    for k, sheet in enumerate(parts["xl/workbook.xml"].iterfind(".//{*}sheet"), 1):
        for cell in parts[f"xl/worksheets/sheet{k}.xml"].iterfind(".//{*}c[{*}v]"):
            key, value = (sheet.get("name"), cell.get("r")), cell.findtext("{*}v")
            if formula := cell.findtext("{*}f"):
                formulas[key] = formula
            else:
                values[key] = texts[int(value)] if cell.get("t") == "s" else float(value)
    return values, formulas


def calculate(values, formulas):
    """Evaluate the sheet "cases" by translating its formulas, without the results that it holds."""

    def block(sheet, column, first, last):
        cells = [values.get((sheet, f"{column}{i}")) for i in range(first, (last or first) + 1)]
        blank = "" if column in "BCIJ" and sheet == "points" else 0
        return np.array([blank if x is None else x for x in cells])

    def cell(name, blank=0):
        return values.get(("cases", name), blank)

    names = {"block": block, "cell": cell, "SUMPRODUCT": np.sum, "EXP": np.exp, "CHAR": chr}
    names |= {"IF": lambda test, a, b: a if test else b, "AND": lambda a, b: a and b, "NA": str}
    names |= {"MIN": min, "MAX": max, "ROUND": round, "EXACT": np.equal, "SUBSTITUTE": str.replace}
    names["TRIM"] = lambda text: re.sub(" +", " ", text).strip(" ")
    names["SUM"] = lambda a, b, i: sum(cell(f"{chr(k)}{i}") for k in range(ord(a), ord(b) + 1))
    rules = {
        r"SUM\((\w)(\d+):(\w)\d+\)": r"SUM('\1','\3',\2)",
        r"(\w+)!\$(\w)\$(\d+)(?::\$\w\$(\d+))?": r"block('\1','\2',\3,int('0\4'))",
        r'\b([A-Z]\d+)&""': r"str(cell('\1',''))",
        r"(?<!')\b([A-Z]\d+)": r"cell('\1')",
        r"(?<![<>])=": "==",
        "<>": "!=",
    }
    for key, formula in formulas.items():
        for pattern, replacement in rules.items():
            formula = re.sub(pattern, replacement, formula)
        values[key] = np.ravel(eval(formula, names))[0]


@pytest.mark.parametrize("fit", [loans, mixed, paired])
def test_the_workbook_gives_the_same_points_on_the_cuts(fit, tmp_path):
    ranker, X, _ = fit()
    card = ranker.scorecard(4)
    card.to_excel(tmp_path / "card.xlsx", new := on_the_cuts(card, X))
    values, formulas = read_book(tmp_path / "card.xlsx")
    assert {sheet for sheet, _ in formulas} == {"cases"}
    assert set(card.table["bin"]) | set(card.points["level"].dropna()) <= set(values.values())
    calculate(values, formulas)
    letters = sorted({name[0] for _, name in formulas})[-2:]
    total, chance = ([values["cases", f"{x}{i + 2}"] for i in range(len(new))] for x in letters)
    assert_array_equal(total, card.score_samples(new))
    assert_allclose(chance, card.predict_proba(new)[:, ranker.classes_ == ranker.pos_label_][:, 0])


def test_bad_input_is_refused(tmp_path):
    ranker, X, _ = loans()
    for message, given in [
        ("bins", {"bins": 1}),
        ("bins", {"bins": 6.0}),
        ("points_to_double", {"bins": 6, "points_to_double": 0}),
        ("base_points", {"bins": 6, "base_points": 1.5}),
        ("base_odds", {"bins": 6, "base_odds": -1}),
        ("at least 50 rows", {"bins": 6, "X": X[::45]}),
        ("Pass X too", {"bins": 6, "sample_weight": np.ones(900)}),
        ("Pass bins too", {"points_to_double": 20}),
    ]:
        with pytest.raises(ValueError, match=message):
            ranker.scorecard(**given)
    card = ranker.scorecard(6)
    with pytest.raises(ValueError, match="'good', 'bad'; got 'high'"):
        card.reasons(X, adverse="high")
    with pytest.raises(ValueError, match="top"):
        card.reasons(X, 0)
    with pytest.raises(ValueError, match="not of survival times"):
        card.predict_survival(X, 1)
    with pytest.raises(ValueError, match="Only a binned card"):
        ranker.scorecard().to_excel(tmp_path / "card.xlsx", X)
    with pytest.raises(ValueError, match="for two classes"):
        fitted("amounts")[0].scorecard(6, base_odds=50)
    with pytest.raises(ValueError, match="only for two classes"):
        fitted("amounts")[0].scorecard(6).predict_proba(X)
    with pytest.raises(ValueError, match="not fitted"):
        SurvivalRanker().scorecard(6)
