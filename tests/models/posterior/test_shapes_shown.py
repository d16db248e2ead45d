"""Pairs and ordered levels in the tables, the scorecard and the plots."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from seeds import generator
from shaped import paired
from small_fits import quick

from concordant import Panel
from concordant.models import BetaBinomial


def odd_cases():
    """Rows with gaps, unseen and unused levels, and values between and beyond the training ones."""
    X = paired()[1].iloc[15:75].astype({"site": object, "grade": object}).reset_index(drop=True)
    X.loc[10:12, "grade"], X.loc[13:14, "site"] = ["rare", "new", None], ["new", None]
    X.loc[15:17, "dose"] = [-5, 50, np.nan]
    X.loc[20:, "age"] = 25.5 + np.arange(40)
    return X


def test_pairs_are_summarised_and_discovered():
    ranker, X, _ = paired()
    assert ranker.summary().index[0] == "dose:age"
    found = set(ranker.discoveries()["covariates"])
    assert {("dose:age",), ("site:grade",)} <= found
    assert ("noise:dose",) not in found
    shares = pd.Series(ranker.feature_importances_, X.columns)
    assert shares.sum() == pytest.approx(1)
    assert shares["noise"] < 0.1 < shares["dose"]
    assert "3 pairs" in ranker._repr_html_()


def test_candidates_do_not_lower_the_bar_for_a_discovery():
    X = generator().normal(size=(60, 20))
    ranker = quick(interactions="auto", prior=BetaBinomial(5), draws=4).fit(X, X[:, 0] > 0)
    # The candidates share out the prior by their low weight, and not as 100 more covariates.
    prior = ranker.summary(None)["prior"]
    assert prior.sum() == pytest.approx(5)
    assert prior["x0"] > 8 * prior.min()


def test_explain_gives_a_pair_both_values():
    ranker, X, _ = paired()
    table = ranker.explain(X.iloc[30], None)
    assert table.loc["site:grade", "value"] == (X["site"][30], X["grade"][30])
    assert table["contribution"].sum() == pytest.approx(ranker.score_samples(X.iloc[[30]])[0])
    labels = [text.get_text() for text in ranker.plot_explanation(X.iloc[0]).get_yticklabels()]
    assert f"dose:age = {X['dose'][0]:.5g}, (missing)" in labels


def test_a_pairs_effect_is_its_contribution():
    (ranker, X, _), cases = paired(), odd_cases()
    parts = ranker.contributions(cases, None)
    assert_allclose(ranker.effect(("age", "dose"), cases)["effect"], parts["dose:age"], atol=1e-6)
    grid = ranker.effect("site:grade")
    assert grid["rows"].to_dict() == X.groupby(["site", "grade"], observed=True).size().to_dict()
    assert grid.loc[("north", "top"), "lower"] > 0 > grid.loc[("north", "low"), "upper"]
    with pytest.raises(ValueError, match="not a pair of this fit"):
        ranker.effect(("age", "site"))
    with pytest.raises(ValueError, match="must be a DataFrame"):
        ranker.effect("dose:age", [1, 2])


def test_the_scorecard_reproduces_the_score():
    ranker, cases = paired()[0], odd_cases()
    numbers = cases.assign(noise=(cases["noise"] - pd.Timestamp(0)).dt.days)

    def matches(name, kind, level, lower, upper):
        if pd.isna(name):
            return np.ones(len(cases), dtype=bool)
        x = numbers[name]
        if kind in ("missing", "level"):
            return x.isna() if kind == "missing" else x == level
        return (lower <= x) & (x < upper)

    total = np.zeros(len(cases))
    for row in ranker.scorecard().points.itertuples(index=False):
        rise = row.slope * (numbers[row.covariate] - row.lower) if row.slope else 0
        total += np.where(matches(*row[:5]) & matches(*row[7:]), row.points + rise, 0)
    assert_allclose(total, ranker.score_samples(cases), atol=1e-9)


def test_a_pair_is_a_heat_map():
    ranker = paired()[0]
    ax = ranker.plot_effect("site:grade")
    xs, ys = ([t.get_text() for t in axis.get_ticklabels()] for axis in (ax.xaxis, ax.yaxis))
    assert ys == ["low", "mid", "high", "top"]
    shown = ax.images[0].get_array()[3, xs.index("north")]
    assert shown == ranker.effect("site:grade", if_included=True).loc[("north", "top"), "effect"]
    assert (
        ax.lines[0].get_xdata().size
        > 0
        == ranker.plot_effect("noise:dose").lines[0].get_xdata().size
    )
    axes = ranker.plot_effects(["dose", ("dose", "age"), "grade"])
    axes[0].figure.canvas.draw()
    assert axes[0].get_ylim() == axes[2].get_ylim() != axes[1].get_ylim()


def test_many_grades_are_all_drawn_in_order():
    grades, code = [f"g{i}" for i in range(30)], np.arange(120) % 30
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(code, grades, ordered=True)})
    ax = quick().fit(X, code > 10).plot_effect("grade")
    assert max(len(line.get_xdata()) for line in ax.lines) == 30
    assert [t.get_text() for t in ax.get_xticklabels()] == [grades[i] for i in ax.get_xticks()]


def test_a_panel_keeps_a_pair_and_a_constraint(tmp_path):
    _, X, y = paired()
    ranker = quick(interactions=[("dose", "age")], monotone={"grade": 1}, draws=20)
    Panel(ranker, size=3).fit(X, y).save(tmp_path / "p.nc")
    panel = Panel.load(tmp_path / "p.nc")
    assert panel.covariates_ == ["dose", "age", "grade"]
    assert panel.score(X[["grade", "age", "dose"]], y) > 0.75
    assert panel.effect("grade")["effect"].is_monotonic_increasing
    case = X.loc[30, ["age", "grade", "dose"]]
    assert panel.explain(case).loc["dose:age", "value"] == (case["dose"], case["age"])
    assert panel.plot_effects()[0].images
    assert set(panel.scorecard().points["covariate_2"].dropna()) == {"age"}
