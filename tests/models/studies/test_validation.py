from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest, norm
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from small_fits import plain, quick

from concordant import GibbsRanker, OrdinalRanker, Panel, SurvivalRanker
from concordant.models import SpikeSlab, validate
from concordant.models._risk.outcome import Response
from concordant.models._studies.repeats import shuffle_units
from concordant.models._studies.uncertainty import Jackknife, interval, wilson

BRIEF = {"prior": SpikeSlab(0.5), "dictionary": "linear", "inverse_temperature": 300}
BRIEF |= {"draws": 10, "tune": 10, "chains": 1}


def patients(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 5)), columns=["age", *"abcd"])
    return X.rename(index="p{}".format), (0.7 * X["age"] + 2 * X["a"] + rng.logistic(size=n)).values


def check(ranker, X, y, **options):
    return validate(ranker, X, y, **{"random_state": 0, "progressbar": False} | options)


@cache
def usual():
    X, latent = patients(150)
    return check(GibbsRanker(**BRIEF), X, latent > 0), X, latent > 0


def test_the_interval_holds_the_truth_and_the_predictions_are_calibrated():
    result, X, y = usual()
    new, latent = patients(5000, seed=1)
    lower, upper = result.interval
    assert lower < GibbsRanker(**BRIEF).fit(X, y).score(new, latent > 0) < upper < lower + 0.17
    assert result.predictions.index.equals(X.index) and result.p_value is None
    assert roc_auc_score(y, result.predictions["score"]) == pytest.approx(result.score, abs=0.01)
    truth = 1 / (1 + np.exp(-0.7 * X["age"] - 2 * X["a"]))
    assert np.abs(result.predictions["probability"] - truth).mean() < 0.08
    assert (
        np.average(result.calibration["observed"], weights=result.calibration["rows"]) == y.mean()
    )
    x, height = result.plot()[0].lines[0].get_xydata().T
    assert np.trapezoid(height, x) == pytest.approx(result.score, abs=0.002)


def test_a_fixed_score_gets_delongs_variance_and_a_95_percent_interval():
    rng, y, covered = np.random.default_rng(0), np.arange(60) < 25, []
    for _ in range(150):
        score = rng.normal(size=60) + 1.5 * y
        found = Jackknife.of(Response.of(y), np.array([score, score]))
        lower, upper = interval(Response.of(y), found, 10)
        covered.append(lower < norm.cdf(1.5 / np.sqrt(2)) < upper)
    wins = score[y, None] > score[~y]
    delong = wins.mean(axis=1).var(ddof=1) / 25 + wins.mean(axis=0).var(ddof=1) / 35
    assert found.variance(10) == pytest.approx(delong, rel=0.05)
    assert 0.91 < np.mean(covered) < 0.99
    assert wilson(0.2, 40) == pytest.approx(binomtest(8, 40).proportion_ci(method="wilson"))


def test_a_perfect_score_still_has_an_interval():
    X, _ = plain(40)
    result = check(GibbsRanker(**BRIEF), X[:, :1], X[:, 0] > 0)
    assert result.score > 0.99 and 0.8 < result.interval[0] < 0.95


def test_selection_in_a_pipeline_or_a_panel_earns_no_credit():
    X, y = np.random.default_rng(0).normal(size=(50, 2000)), np.arange(50) % 2
    ranker = GibbsRanker(**BRIEF)
    assert check(ranker, SelectKBest(k=5).fit_transform(X, y), y).interval[0] > 0.5
    for model in (make_pipeline(SelectKBest(k=5), ranker), Panel(ranker, 2)):
        assert check(model, X, y).interval[0] < 0.5


def test_copies_and_groups_neither_leak_nor_narrow_the_interval():
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(40, 60)), np.arange(40) % 2, np.arange(160) // 4
    visits = X[groups] + 0.01 * rng.normal(size=(160, 60))
    ranker = GibbsRanker(**BRIEF | {"prior": SpikeSlab(2)})
    assert check(ranker, visits, y[groups]).score > 0.9
    for rows, options in ((X[groups], {}), (visits, {"groups": groups})):
        lower, upper = check(ranker, rows, y[groups], **options).interval
        assert lower < 0.5 < upper and upper - lower > 0.28


def test_strata_and_weights_decide_which_pairs_count():
    X, latent = patients(100)
    site, weight = (X["a"] > 0).to_numpy(), np.arange(100) % 4
    result = check(GibbsRanker(**BRIEF), X.assign(a=site), latent > 0, strata=site)
    assert result.score < 0.72 < check(GibbsRanker(**BRIEF), X.assign(a=site), latent > 0).score
    result = check(GibbsRanker(**BRIEF), X, latent > 0, sample_weight=weight)
    assert result.predictions.index.equals(X.index[weight > 0])
    kept = (latent > 0)[weight > 0], result.predictions["score"]
    auc = roc_auc_score(*kept, sample_weight=weight[weight > 0])
    assert result.score == pytest.approx(auc, abs=0.01)


def test_genes_are_compared_with_age_alone_row_by_row():
    both, X, y = usual()
    only_age = make_column_transformer(("passthrough", ["age"]))
    clinical = check(make_pipeline(only_age, GibbsRanker(**BRIEF)), X.assign(id=X.index), y)
    gain = both.compare(clinical)
    assert 0 < gain["lower"] < gain["difference"] == both.score - clinical.score
    assert not both.compare(both).any()
    with pytest.raises(ValueError, match="same rows"):
        both.compare(check(GibbsRanker(**BRIEF), X[:30], y[:30]))


def test_other_outcomes():
    X, latent = patients(100)
    times = pd.DataFrame({"time": np.exp(-latent), "event": True})
    amounts, survival = (
        check(OrdinalRanker(**BRIEF), X, latent),
        check(SurvivalRanker(**BRIEF), X, times),
    )
    assert amounts.score == pytest.approx(survival.score, abs=0.03)
    assert amounts.predictions["mean"].corr(2 * X["a"] + 0.7 * X["age"]) > 0.95
    table = survival.calibration
    assert np.average(table["observed"], weights=table["rows"]) == pytest.approx(0.5)
    assert_allclose(table["predicted"], table["observed"], atol=0.2)
    for result in (amounts, survival):
        result.plot()[0].figure.draw_without_rendering()


def test_the_permutation_test_and_the_seed():
    result, X, y = usual()
    tested = check(GibbsRanker(**BRIEF), X, y, permutations=4)
    assert tested.p_value == 0.2 and tested.predictions.equals(result.predictions)
    # Each row has a twin of the other class, so no shuffle can do much worse.
    twins = np.tile(X[:15], (2, 1)) + 1e-6 * X[15:45].to_numpy()
    assert check(GibbsRanker(**BRIEF), twins, np.arange(30) < 15, permutations=4).p_value >= 0.8


def test_a_shuffle_moves_whole_units_within_their_strata():
    unit, stratum = np.repeat(np.arange(40), np.arange(40) % 3 + 1), np.arange(40) % 2
    response = Response.of(np.zeros(unit.size), unit=unit, stratum=stratum[unit])
    source = shuffle_units(response, np.random.default_rng(0))
    assert_array_equal(np.sort(source), np.arange(unit.size))
    assert_array_equal(response.stratum[source], response.stratum)
    assert len(set(zip(unit, unit[source], strict=True))) == 40
    assert np.mean(unit[source] == unit) < 0.4


def test_bad_requests():
    X, y = plain()
    for ranker, outcome, options, message in [
        (LogisticRegression(), y, {}, "one of concordant's rankers"),
        (quick(), y, {"repeats": 1}, "repeats"),
        (quick(), y, {"groups": np.arange(80) % 5}, "at least 10 independent"),
        (quick(), np.arange(80) == 0, {}, "rarer outcome"),
    ]:
        with pytest.raises(ValueError, match=message):
            check(ranker, X, outcome, **options)
