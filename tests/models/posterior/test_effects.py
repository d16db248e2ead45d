import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata
from seeds import generator
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_curve
from small_fits import ODD, empty, indicators, mixed, plain, quick
from tolerance import assert_usually

from concordant.models import BetaBinomial, Dense, SpikeSlab


def effect_draws(ranker, X, name):
    """Each draw's centred effect on the rows of X, from the scores as one column varies."""
    varied = X.iloc[[0] * len(X)].copy()
    varied[name] = X[name].to_numpy()
    scores = ranker.score_draws(varied, None)
    return scores - scores.mean(axis=1, keepdims=True)


@pytest.mark.parametrize("name", [ODD, "bowl", "site", "seen", "stay", 7, "constant"])
def test_effect_and_summary_match_the_score_draws(name):
    ranker, X, _ = mixed()
    draws = effect_draws(ranker, X, name)
    table, row = ranker.effect(name, X[name], ci_prob=0.8), ranker.summary().loc[str(name)]
    mean, (lower, upper) = draws.mean(axis=0), np.quantile(draws, [0.1, 0.9], axis=0)
    expected = [mean, np.minimum(lower, mean), np.maximum(upper, mean)]
    assert_allclose(table.T, expected, atol=1e-9)
    assert_allclose(row["importance"], draws.std(axis=1).mean(), atol=1e-9)
    assert row["inclusion"] == pytest.approx(np.mean(draws.std(axis=1) > 1e-9), abs=0.15)


def test_the_unit_is_the_standard_deviation_of_the_score():
    X, y = plain()
    ranker = quick(prior=Dense()).fit(X[:, :1], y)
    assert ranker.summary()["importance"].item() == pytest.approx(1, abs=1e-5)


def test_direction_and_nonlinearity():
    ranker, X, _ = mixed()
    summary = ranker.summary()
    for name in (ODD, "bowl"):
        x = X[name].dropna()
        curve = ranker.effect(name, x)["effect"].to_numpy()
        expected = np.corrcoef(curve, x.rank())[0, 1], 1 - np.corrcoef(curve, x)[0, 1] ** 2
        assert_allclose(summary.loc[name, ["direction", "nonlinearity"]], expected, atol=1e-9)
    assert summary.loc[ODD, "direction"] < -0.9 < 0.9 < summary.loc["seen", "direction"]
    assert summary.loc[ODD, "nonlinearity"] < 0.2 < 0.8 < summary.loc["bowl", "nonlinearity"]
    assert summary.loc[["site", "constant"], "direction"].isna().all()
    bowl = ranker.effect("bowl").iloc[:-1]
    assert np.corrcoef(bowl["effect"], bowl.index**2)[0, 1] > 0.9


def test_summary_order_and_top():
    ranker, X, _ = mixed()
    whole = ranker.summary(None)
    assert len(whole) == X.shape[1]
    assert whole.equals(whole.sort_values(["inclusion", "importance"], ascending=False))
    assert ranker.summary(2).equals(whole.head(2))
    errors = ranker.diagnose().inclusion["mcse"]
    assert_array_equal(whole["mcse"][errors.index], errors)


@pytest.mark.parametrize("name", ["bowl", "site", "seen", "stay"])
def test_effects_are_in_own_units_with_missing_last(name):
    ranker, X, _ = mixed()
    table, counts = ranker.effect(name), X[name].value_counts(dropna=False).sort_index()
    assert table.index.dropna().tolist() == counts.index.dropna().tolist()
    assert table["rows"].tolist() == counts.tolist()
    assert table["effect"] @ table["rows"] == pytest.approx(0, abs=1e-9)


def test_a_long_curve_is_thinned_and_keeps_its_ends():
    X, y = plain(1500, 2)
    table = quick(dictionary=[np.tanh], draws=5, tune=5).fit(X, y).effect(0)
    assert len(table) == 1024 and table["rows"].sum() == 1500
    assert table.index[[0, -1]].tolist() == [X[:, 0].min(), X[:, 0].max()]


def test_if_included_leaves_out_the_zeros():
    X, y = plain()
    ranker = quick(inverse_temperature=10).fit(X, y)
    assert 0 < ranker.inclusion_["x2"] < 1
    given = ranker.effect(2, if_included=True)["effect"]
    assert_allclose(
        given * indicators(ranker, ["x2"]).mean(), ranker.effect("x2")["effect"], atol=1e-12
    )


def test_a_band_holds_its_own_mean():
    X, y = plain(80, 200)
    ranker = quick(inverse_temperature=40).fit(X, y)
    rare = ranker.inclusion_[ranker.inclusion_.between(0.001, 0.04)].index[0]
    case = ranker.explain(X[0], None)
    for table, mean in ((ranker.effect(rare), "effect"), (case, "contribution")):
        assert table[mean].between(table["lower"], table["upper"]).all()
    given = ranker.effect(rare, case["value"][rare], if_included=True)["effect"].item()
    assert case["if_included"][rare] == pytest.approx(given)


def test_top_models_add_up_to_the_share_of_draws():
    ranker, _, _ = mixed()
    models = ranker.top_models(None)
    assert models["probability"].is_monotonic_decreasing and models["covariates"].is_unique
    totals = models.explode("covariates").groupby("covariates")["probability"].sum()
    names = ranker.inclusion_.index
    assert_allclose(totals.reindex(names, fill_value=0), indicators(ranker, names).mean(axis=0))


@pytest.mark.parametrize(("copies", "d"), [(2, 6), (2, 200), (5, 40)])
def test_copies_are_substitutes_for_each_other(copies, d):
    X = generator(2).normal(size=(100, d))
    X[:, 1:copies] = -3 * X[:, :1]
    ranker = quick(inverse_temperature=150, draws=150).fit(X, 1.5 * X[:, 0] + X[:, -1] > 0)
    (group,) = ranker.substitutes().itertuples()
    assert set(group.covariates) == {f"x{j}" for j in range(copies)}
    assert group.best_alone < 0.9 and group.probability > 0.97


@pytest.mark.parametrize(("n", "d", "signals"), [(100, 10, 2), (60, 300, 4), (30, 10, 3)])
def test_independent_covariates_form_no_group(n, d, signals):
    def holds(stream):
        rng = generator(stream)
        X = rng.normal(size=(n, d))
        y = X[:, :signals].sum(axis=1) + rng.normal(size=n) > 0
        # This prior has room for about one covariate, so in most samples the signals alternate.
        ranker = quick(prior=SpikeSlab(0.05), inverse_temperature=n).fit(X, y)
        assert ranker.substitutes().empty
        return ranker.inclusion_.between(0.02, 0.95).sum() >= 2

    assert_usually(holds, rate=0.35, trials=9)


@pytest.mark.parametrize("top", [1, 3, None])
def test_contributions_add_up_to_the_score(top):
    ranker, X, _ = mixed()
    table = ranker.contributions(X, top)
    assert table.index.equals(X.index)
    assert table.columns[[0, -1]].tolist() == ["baseline", "all others"]
    assert_allclose(table.sum(axis=1), ranker.score_samples(X), atol=1e-12)
    name = table.columns[1]
    assert_allclose(table[name], ranker.effect(name, X[name])["effect"], atol=1e-12)


def test_explain():
    ranker, X, _ = mixed()
    table = ranker.explain(X.iloc[[16]], 2)
    assert table["contribution"].sum() == pytest.approx(ranker.score_samples(X)[16], abs=1e-12)
    assert table.equals(ranker.explain(X.iloc[16], 2))
    assert table.equals(ranker.explain(X.iloc[16].to_dict(), 2))
    shown = table.index[1:-1]
    parts = ranker.contributions(X, None).iloc[16, 1:-1]
    assert shown.tolist() == parts.abs().nlargest(2).index.tolist()
    draws = [effect_draws(ranker, X, name)[:, 16] for name in shown]
    rest = ranker.score_draws(X, None)[:, 16] - sum(draws) - table["contribution"]["baseline"]
    expected = np.quantile([*draws, rest], [0.05, 0.95], axis=1).T
    assert_allclose(table[["lower", "upper"]][1:], expected, atol=1e-9)

    values = ranker.explain(X.iloc[[40]].assign(site="new"), None)["value"]
    assert (values["site"], values["seen"]) == ("(unseen)", X["seen"].iloc[40])


def test_a_column_named_baseline_keeps_its_name():
    X, y = plain()
    X = pl.DataFrame(X, schema=["baseline", "all others", "c", "d"])
    ranker = quick().fit(X, y)
    for labels in (ranker.contributions(X).columns, ranker.explain(X[:1]).index):
        assert labels.is_unique and (labels[0], labels[-1]) == ("(baseline)", "(all others)")


def test_rank_intervals():
    ranker, X, _ = mixed()
    table = ranker.rank_intervals(X)
    assert table["rank"].idxmin() == table["score"].idxmax()
    ranks = rankdata(-ranker.score_draws(X), axis=1)
    expected = np.quantile(ranks, [0.05, 0.95], axis=0, method="nearest")
    assert_array_equal(table[["lower", "upper"]].T, expected)


def test_roc_matches_scikit_learn():
    ranker, X, y = mixed()
    table = ranker.roc(X, y)

    def curve(score):
        false, true, _ = roc_curve(y == "<ill>", score)
        return np.interp(table.index + 1e-12, false, true)

    assert_allclose(table["true_positive_rate"], curve(ranker.score_samples(X)), atol=1e-9)
    band = np.quantile([curve(draw) for draw in ranker.score_draws(X)], [0.05, 0.95], axis=0)
    assert_allclose(table[["lower", "upper"]].T, band, atol=1e-9)


def test_a_posterior_without_covariates():
    ranker, X, y = empty()
    assert ranker.summary()["importance"].tolist() == [0] * 4
    assert ranker.effect(0).empty and ranker.substitutes().empty
    assert not ranker.effect(0, [1, 2]).any(axis=None)
    assert ranker.top_models().to_numpy().tolist() == [[(), 0, 1.0]]
    assert_array_equal(ranker.contributions(X).sum(axis=1), ranker.score_samples(X))
    assert ranker.explain(X[0]).index.tolist() == ["baseline", "all others"]
    assert (ranker.rank_intervals(X)[["rank", "lower", "upper"]] == 40.5).all(axis=None)
    curve = ranker.roc(X, y)
    assert_allclose(curve["upper"], curve.index)
    assert "0.0 of 4 covariates" in ranker._repr_html_()


def test_notebook_summary():
    ranker, _, y = mixed()
    page = ranker._repr_mimebundle_()["text/html"]
    assert f"Ranks &lt;ill&gt; ({np.sum(y == '<ill>')} rows) above well" in page
    assert "é $a_$ &lt;b&gt;/x" in page and "<b>" not in page and "mathjax_ignore" in page
    assert "Ranks &" not in quick()._repr_html_()
    with config_context(display="text"):
        assert list(ranker._repr_mimebundle_()) == ["text/plain"]


def test_integer_names_are_names_and_not_positions():
    X, y = plain()
    ranker = quick().fit(pd.DataFrame(X, columns=[3, 2, 1, 0]), y)
    assert_array_equal(ranker.effect(3).index, np.sort(X[:, 0]))
    assert ranker.explain(pd.Series(X[0], index=[3, 2, 1, 0]))["value"]["3"] == X[0, 0]


def test_bad_requests(monkeypatch):
    ranker, X, y = mixed()
    for call, message in [
        (lambda: ranker.effect("age"), "no column named 'age'"),
        (lambda: ranker.effect("bowl", ci_prob=90), "ci_prob"),
        (lambda: ranker.effect("bowl", [np.inf]), "infinite"),
        (lambda: ranker.effect("constant", if_included=True), "No draw includes"),
        (lambda: ranker.summary(0), "top"),
        (lambda: ranker.explain(X), "one row"),
        (lambda: ranker.roc(X, y == "well"), "labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(NotFittedError):
        quick().summary()
    monkeypatch.setenv("CONCORDANT_MEMORY_LIMIT", "1e-6")
    for method in (ranker.contributions, ranker.rank_intervals, lambda X: ranker.roc(X, y)):
        with pytest.raises(MemoryError, match="memory limit"):
            method(X)


def test_many_covariates_that_the_prior_keeps_in_are_no_group_of_substitutes():
    def holds(stream):
        rng = generator(stream)
        X = rng.normal(size=(80, 1)) + 0.3 * rng.normal(size=(80, 60))
        ranker = quick(prior=BetaBinomial(12, 50), inverse_temperature=100)
        assert ranker.fit(X, X.mean(axis=1) > 0).inclusion_.sum() > 8
        return ranker.substitutes().empty

    assert_usually(holds, rate=0.2, trials=12)
