"""Designs that once gave a wrong answer without a word, each through the public interface."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from seeds import generator, seed
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from tolerance import Z, assert_usually

from concordant import GibbsRanker, OrdinalRanker, Panel, SurvivalRanker
from concordant.models import SpikeSlab, discover, validate

SHORT = {"draws": 60, "tune": 40, "chains": 2, "random_state": seed(), "progressbar": False}
BRIEF = SHORT | {"prior": SpikeSlab(0.5), "dictionary": "linear", "inverse_temperature": 300}
BRIEF |= {"draws": 10, "tune": 10, "chains": 1}
QUIET = {"random_state": seed(), "progressbar": False}


def normal(rng, n, d):
    return pd.DataFrame(rng.normal(size=(n, d))).add_prefix("x")


def times(time, end):
    return pd.DataFrame({"time": np.minimum(time, end), "event": time <= end})


def test_copies_do_not_leak_through_a_pipeline_that_drops_columns():
    def holds(stream):
        rows = np.repeat(np.arange(60), 4)
        X = generator(stream).integers(3, size=(60, 300))[rows]
        pipeline = make_pipeline(SelectKBest(k=3), GibbsRanker(**BRIEF))
        return validate(pipeline, X, rows % 2, **QUIET).interval[0] < 0.5

    assert_usually(holds, rate=0.04, trials=3)


def test_idle_customers_are_not_one_customer():
    rng = generator()
    X = np.exp(normal(rng, 600, 8))
    y, idle = rng.random(600) < expit(1.5 * np.log(X.x0 / X.x1)), rng.random(600) < 0.3
    X.loc[idle], y[idle] = 0, False
    assert GibbsRanker(**SHORT).fit(X, y).inclusion_[:2].min() > 0.95


@pytest.mark.parametrize(
    "rows",
    [
        {"groups": np.arange(480) // 2, "strata": generator(1).permutation(480) // 12},
        {"groups": np.arange(480) % 5},
        {"groups": np.arange(480) % 2},
    ],
    ids=["groups across small strata", "five groups", "two groups"],
)
def test_a_strong_effect_is_measured_in_awkward_groups(rows):
    rng = generator()
    X = normal(rng, 480, 4)
    ranker = GibbsRanker(**SHORT).fit(X, rng.random(480) < expit(3 * X.x0), **rows)
    assert ranker.diagnose().signal
    assert ranker.diagnose().held_out == pytest.approx(0.92, abs=Z * 0.025)
    assert ranker.predict_proba(X[:1].assign(x0=1.0))[0, 1] > 0.8


@pytest.mark.parametrize("n_groups", [2, 5])
def test_hospitals_that_differ_hide_no_effect_and_make_none(n_groups):
    def holds(stream):
        rng, groups = generator(stream), np.arange(450) % n_groups
        X = normal(rng, 450, 4).assign(x3=rng.normal(size=n_groups)[groups])
        y = rng.random(450) < expit(2 * X.x0 + np.linspace(-2, 2, n_groups)[groups])
        inclusion = GibbsRanker(**SHORT).fit(X, y, groups=groups).inclusion_
        return inclusion["x0"] > 0.9 > inclusion["x3"]

    assert_usually(holds, rate=0.05, trials=6)


def test_an_effect_within_sites_does_not_let_in_noise_between_them():
    def holds(stream):
        rng, site = generator(stream), np.arange(300) % 15
        X = np.c_[rng.normal(size=(300, 2)), rng.normal(size=(15, 3))[site]]
        y = X[:, 0] + 2 * rng.normal(size=15)[site] + 0.7 * rng.normal(size=300)
        inclusion = OrdinalRanker(**SHORT).fit(X, y, groups=site).inclusion_
        return inclusion["x0"] > 0.9 and inclusion[2:].max() < 0.5

    assert_usually(holds, rate=0.05, trials=8)


def test_a_covariate_whose_range_differs_between_groups_keeps_its_slope():
    rng, groups = generator(), np.arange(450) % 3
    X = normal(rng, 450, 3)
    X["x0"] += 3 * groups
    ranker = OrdinalRanker(**SHORT).fit(X, X.x0 + rng.normal(0, 0.5, 450), groups=groups)
    assert np.polyfit(X.x0, ranker.predict(X), 1)[0] == pytest.approx(1, abs=0.2)


def test_two_groups_can_be_validated():
    rng = generator()
    X = normal(rng, 200, 3)
    y, ranker = X.x0 + rng.normal(size=200) > 0, GibbsRanker(**SHORT)
    assert validate(ranker, X, y, np.arange(200) % 2, **QUIET).score > 0.65


def test_a_small_stratum_with_most_of_the_cases_has_its_baseline_under_any_coding():
    rng, rows = generator(), np.arange(600)
    X, y = normal(rng, 600, 2), np.where(rows < 50, rows % 2, rows % 50 == 0)
    strata = pd.DataFrame({"clinic": rows < 50, "country": "Peru"})
    ranker = GibbsRanker(**SHORT).fit(X, y, strata=strata)
    found = ranker.predict_proba(X, strata)[:, 1]
    assert found[:50].mean() == pytest.approx(0.5, abs=0.06)
    recoded = strata.astype({"clinic": int}).iloc[:, ::-1]
    assert_allclose(ranker.predict_proba(X, recoded)[:, 1], found)
    assert ranker.predict_proba(X, strata.assign(country="Chile"))[:, 1].max() < 0.3
    for unlike in strata["clinic"], strata.assign(country="peru"):
        with pytest.warns(UserWarning, match="gets the average baseline"):
            ranker.predict_proba(X, unlike)


def test_a_repeated_code_for_a_missing_amount_is_named():
    X = normal(generator(), 60, 2)
    with pytest.warns(UserWarning, match="y is -99 in 3 rows"):
        OrdinalRanker(**BRIEF).fit(X, np.where(np.arange(60) < 3, -99, X.x0 + X.x1))


def test_a_signal_that_cannot_be_measured_is_unknown():
    X, groups = normal(generator(), 90, 3), np.arange(90) % 3
    with pytest.warns(UserWarning, match="signal is unknown"):
        ranker = GibbsRanker(**SHORT).fit(X.assign(x0=X.x0 + groups), groups == 2, groups=groups)
    assert ranker.diagnose().signal is None and "no signal" not in repr(ranker.diagnose())


@pytest.mark.slow
def test_a_panel_of_thousands_of_matched_pairs_keeps_them_whole():
    X, y = normal(generator(), 5200, 4), np.tile([1, 0], 2600)
    X["x0"] += 1.5 * y
    assert "x0" in Panel(GibbsRanker(**SHORT), 2).fit(X, y, strata=np.arange(5200) // 2).covariates_


def test_a_covariate_that_shifts_between_strata_keeps_its_score():
    rng, strata = generator(), np.arange(300) % 6
    X = normal(rng, 300, 3)
    y, X["x0"] = rng.random(300) < expit(2 * X.x0), X.x0 + 5 * strata
    result = validate(GibbsRanker(**BRIEF), X, y, strata=strata, **QUIET)
    assert result.score == pytest.approx(0.85, abs=Z * 0.03)


def test_a_permutation_breaks_the_link_within_pairs():
    X, y = normal(generator(), 60, 3), np.tile([1, 0], 30)
    X["x0"] += 3 * y
    ranker = GibbsRanker(**BRIEF)
    assert validate(ranker, X, y, np.arange(60) // 2, permutations=3, **QUIET).p_value == 1 / 4


def test_a_search_that_drops_the_strata_is_told():
    X, batch = normal(generator(), 90, 3), np.arange(90) % 2
    y = X.x0 + X.x1 + 20 * batch
    with pytest.warns(UserWarning, match="ignores the strata"):
        cross_val_score(OrdinalRanker(**BRIEF), X, y, cv=2, params={"strata": batch})


def test_survival_at_a_known_site_also_after_saving(tmp_path):
    rng, site = generator(), np.array(["north", "south"])[np.arange(600) % 2]
    X = normal(rng, 600, 3)
    rate = np.exp(X.x0 - 0.75 + 1.5 * (site == "south"))
    y = times(rng.exponential(1 / rate), rng.uniform(0, 3, 600))
    ranker = SurvivalRanker(**SHORT).fit(X, y, strata=site)
    found = ranker.predict_survival(X, 1, strata=site)[1]
    assert_allclose(found.groupby(site).mean(), np.exp(-rate).groupby(site).mean(), atol=Z * 0.03)
    ranker.save(tmp_path / "ranker.nc")
    loaded = SurvivalRanker.load(tmp_path / "ranker.nc")
    assert loaded.predict_survival(X, 1, strata=site)[1].equals(found)
    with pytest.raises(ValueError, match="no baselines of strata"):
        SurvivalRanker(**BRIEF).fit(X, y).predict_survival(X, 1, strata=site)


def test_crossing_hazards_are_named():
    rng = generator()
    X = normal(rng, 600, 3).assign(x0=np.arange(600) % 2)
    y = times(np.where(X.x0, 3 * rng.weibull(0.33, 600), 1.1 * rng.weibull(4, 600)), 5)
    ranker = SurvivalRanker(**SHORT).fit(X, y)
    assert "not proportional" in repr(ranker.diagnose())
    with pytest.warns(UserWarning, match="not proportional"):
        ranker.predict_survival(X, 3)


def test_prediction_intervals_of_a_skewed_amount_cover():
    rng = generator()
    X = normal(rng, 2500, 3)
    y = np.exp(2 * X.x0 + rng.normal(size=2500))
    ranker = OrdinalRanker(**SHORT).fit(X[:500], y[:500])
    below = ranker.predict_quantiles(X[500:]).ge(y[500:], axis=0).mean()
    assert_allclose(below, [0.05, 0.5, 0.95], atol=Z * 0.025)
    assert below[0.95] - below[0.05] == pytest.approx(0.9, abs=Z * 0.016)
    assert not hasattr(ranker, "predict_proba")
    with pytest.raises(ValueError, match="between 0 and 1"):
        ranker.predict_quantiles(X, 95)


@pytest.mark.parametrize(
    "fit",
    [
        lambda ranker, X, y: ranker.fit(X, y),
        lambda ranker, X, y: Panel(ranker, 1).fit(X, y),
        discover,
    ],
    ids=["ranker", "panel", "discover"],
)
def test_an_opposed_sign_is_reported_once_to_the_caller(fit):
    rng = generator()
    X = normal(rng, 300, 3)
    y = (rng.random(300) < expit(1.2 * X.x1 - 4 * X.x0)).to_numpy(int)
    with pytest.warns(UserWarning, match="oppose the sign .* 'x0'") as caught:
        fit(GibbsRanker(monotone={"x0": 1}, pos_label=1, **SHORT), X, y)
    assert len(caught) == 1
