from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, binomtest, chi2, norm
from seeds import generator, seed
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    KFold,
    LeaveOneGroupOut,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
)
from sklearn.pipeline import make_pipeline
from small_fits import plain, quick
from tolerance import (
    LEVEL,
    Estimate,
    assert_agree,
    assert_usually,
    most_events,
    most_fit_error,
    null_auc_bound,
)

from concordant import GibbsRanker, OrdinalRanker, Panel, SurvivalRanker
from concordant.models import SpikeSlab, validate
from concordant.models._inference.held_out import HeldOut
from concordant.models._risk.outcome import Response
from concordant.models._studies.uncertainty import Jackknife, interval
from concordant.models._support.intervals import wilson

BRIEF = {"prior": SpikeSlab(0.5), "dictionary": "linear", "inverse_temperature": 300}
BRIEF |= {"draws": 10, "tune": 10, "chains": 1, "random_state": seed()}


def patients(n, stream=0):
    rng = generator(stream)
    X = pd.DataFrame(rng.normal(size=(n, 5)), columns=["age", *"abcd"])
    return X.rename(index="p{}".format), (0.7 * X["age"] + 2 * X["a"] + rng.logistic(size=n)).values


def check(ranker, X, y, **options):
    return validate(ranker, X, y, **{"random_state": seed(), "progressbar": False} | options)


@cache
def usual():
    X, latent = patients(300)
    return check(GibbsRanker(**BRIEF), X, latent > 0), X, latent > 0


def test_the_interval_holds_the_truth_and_the_predictions_are_calibrated():
    result, X, y = usual()
    new, latent = patients(5000, stream=1)
    lower, upper = result.interval
    # A 95% interval misses too often for a test, so it is read as a standard error.
    found = Estimate(result.score, (upper - lower) / (2 * norm.ppf(0.975)))
    fitted = GibbsRanker(**BRIEF).fit(X, y).score(new, latent > 0)
    assert_agree(found, Estimate(fitted, found.error * np.sqrt(len(X) / len(new))), within=0.13)
    assert lower < result.score < upper
    assert result.predictions.index.equals(X.index) and result.p_value is None
    assert roc_auc_score(y, result.predictions["score"]) == pytest.approx(result.score, abs=0.025)
    truth = 1 / (1 + np.exp(-0.7 * X["age"] - 2 * X["a"]))
    assert np.abs(result.predictions["probability"] - truth).mean() < most_fit_error(0.15, 9, 300)
    table = result.calibration
    assert np.average(table["observed"], weights=table["rows"]) == pytest.approx(y.mean())
    x, height = result.plot()[0].lines[0].get_xydata().T
    assert np.trapezoid(height, x) == pytest.approx(result.score, abs=0.025)


def fixed(y, score):
    """The jackknife of one score, on which two models agree, with all rows in one fold."""
    return Jackknife.of(Response.of(y), [HeldOut(np.zeros(y.size, int), np.array([score, score]))])


def test_a_fixed_score_gets_delongs_variance():
    y = np.arange(60) < 25
    score = generator().normal(size=60) + 1.5 * y
    wins = score[y, None] > score[~y]
    delong = wins.mean(axis=1).var(ddof=1) / 25 + wins.mean(axis=0).var(ddof=1) / 35
    # The jackknife weights the two parts by 25 / 24 and 35 / 34, and the whole by 59 / 60.
    assert fixed(y, score).variance == pytest.approx(delong, rel=0.03)
    assert wilson(0.2, 40) == pytest.approx(binomtest(8, 40).proportion_ci(method="wilson"))


def assert_covers_95_percent(covered):
    misses, trials = covered.count(False), len(covered)
    assert binom.ppf(LEVEL, trials, 0.03) <= misses <= most_events(trials, 0.06)


@pytest.mark.slow
def test_the_interval_of_a_fixed_score_covers():
    rng, y, covered = generator(), np.arange(60) < 25, []
    for _ in range(400):
        score = rng.normal(size=60) + 1.5 * y
        lower, upper = interval(Response.of(y), fixed(y, score))
        covered.append(lower < norm.cdf(1.5 / np.sqrt(2)) < upper)
    assert_covers_95_percent(covered)


def held_out_scores(X, y, rng):
    """Score each of ten random folds by the difference of the other rows' class means."""
    fold = np.empty(y.size, dtype=int)
    for rows in (y, ~y):
        fold[rows] = rng.permutation(rows.sum()) % 10
    trains = fold != np.arange(10)[:, None]
    slopes = [X[y & rows].mean(axis=0) - X[~y & rows].mean(axis=0) for rows in trains]
    return HeldOut(fold, np.array(slopes) @ X.T)


@pytest.mark.parametrize("trials", [100, pytest.param(600, marks=pytest.mark.slow)])
def test_the_interval_of_a_learned_score_allows_for_the_shared_training_rows(trials):
    # On noise every score has a true AUC of one half, and all that it learns varies by fold.
    rng, y, covered, variances = generator(), np.arange(40) < 20, [], []
    response = Response.of(y)
    for _ in range(trials):
        X = rng.normal(size=(40, 30))
        found = Jackknife.of(response, [held_out_scores(X, y, rng) for _ in range(2)])
        lower, upper = interval(response, found)
        covered.append(lower < 0.5 < upper)
        variances.append([found.variance, found.noise, (found.values.mean() - 0.5) ** 2])
    whole, noise, squared_error = np.transpose(variances)
    assert_covers_95_percent(covered)
    assert noise.mean() > 0.8
    least, most = chi2.interval(1 - LEVEL, trials)
    # The jackknife overstates the noise of single pairs, which is large in folds of four rows.
    assert 0.75 * least < squared_error.sum() / whole.mean() < most


def test_a_perfect_score_still_has_an_interval():
    X, _ = plain(40)
    result = check(GibbsRanker(**BRIEF), X[:, :1], X[:, 0] > 0)
    assert result.score > 0.97 and 0.8 < result.interval[0] < 0.95


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(SelectKBest(k=5), GibbsRanker(**BRIEF)),
        pytest.param(Panel(GibbsRanker(**BRIEF), 2), marks=pytest.mark.slow),
    ],
    ids=["pipeline", "panel"],
)
def test_selection_within_the_model_earns_no_credit(model):
    def holds(stream):
        X, y = generator(stream).normal(size=(50, 2000)), np.arange(50) % 2
        return check(model, X, y).interval[0] < 0.5

    assert_usually(holds, rate=0.04, trials=3)


@pytest.mark.slow
def test_selection_before_the_folds_would_earn_credit():
    X, y = generator().normal(size=(50, 2000)), np.arange(50) % 2
    assert check(GibbsRanker(**BRIEF), SelectKBest(k=5).fit_transform(X, y), y).interval[0] > 0.5


def visits(stream, jitter):
    """Return four visits each of 40 patients, their labels, which are noise, and the patients."""
    rng, patient = generator(stream), np.arange(160) // 4
    X = rng.normal(size=(40, 60))[patient] + jitter * rng.normal(size=(160, 60))
    return X, patient % 2, patient


@pytest.mark.parametrize("told", [pytest.param(False, marks=pytest.mark.slow), True])
def test_copies_and_groups_neither_leak_nor_narrow_the_interval(told):
    def holds(stream):
        X, y, patient = visits(stream, jitter=0.01 * told)
        ranker = GibbsRanker(**BRIEF | {"prior": SpikeSlab(2)})
        lower, upper = check(ranker, X, y, groups=patient if told else None).interval
        return lower < 0.5 < upper and upper - lower > 0.28

    assert_usually(holds, rate=0.15, trials=5)


@pytest.mark.slow
def test_groups_that_are_not_declared_would_leak():
    X, y, _ = visits(0, jitter=0.01)
    assert check(GibbsRanker(**BRIEF | {"prior": SpikeSlab(2)}), X, y).score > 0.9


def test_strata_decide_which_pairs_count():
    # The site alone gives an AUC of 0.85, and within a site there is no signal.
    X, site = patients(400)[0], np.arange(400) % 2
    y = (site == 1) ^ (np.arange(400) < 60)
    result = check(GibbsRanker(**BRIEF), X.assign(a=site), y, strata=site)
    # Two sites with classes of 30 and 170 are as precise as 204 rows in even classes.
    assert result.score < null_auc_bound(204) < roc_auc_score(y, site)


def test_weights_decide_which_pairs_count():
    (X, latent), weight = patients(300), np.arange(300) % 4
    result = check(GibbsRanker(**BRIEF), X, latent > 0, sample_weight=weight)
    assert result.predictions.index.equals(X.index[weight > 0])
    kept = (latent > 0)[weight > 0], result.predictions["score"]
    auc = roc_auc_score(*kept, sample_weight=weight[weight > 0])
    assert result.score == pytest.approx(auc, abs=0.035)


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
    X, latent = patients(300)
    times = pd.DataFrame({"time": np.exp(-latent), "event": True})
    amounts, survival = (
        check(OrdinalRanker(**BRIEF), X, latent),
        check(SurvivalRanker(**BRIEF), X, times),
    )
    assert amounts.score == pytest.approx(survival.score, abs=0.03)
    assert amounts.predictions["mean"].corr(2 * X["a"] + 0.7 * X["age"]) > 0.95
    table = survival.calibration
    assert np.average(table["observed"], weights=table["rows"]) == pytest.approx(0.5)
    # A share of n rows has a standard error of at most 0.5 / √n.
    observed = Estimate(table["observed"].values, 0.5 / np.sqrt(table["rows"].values))
    assert_agree(observed, table["predicted"].values, within=0.41)
    for result in (amounts, survival):
        result.plot()[0].figure.draw_without_rendering()


def test_the_permutation_test_and_the_seed():
    result, X, y = usual()
    tested = check(GibbsRanker(**BRIEF), X, y, permutations=2)
    assert tested.p_value == 1 / 3 and tested.predictions.equals(result.predictions)


@pytest.mark.slow
def test_a_score_that_is_worse_than_chance_gets_a_large_p_value():
    def holds(stream):
        # Each row has a twin of the other class, so no shuffle can do much worse.
        X = patients(45, stream)[0].to_numpy()
        twins = np.tile(X[:15], (2, 1)) + 1e-6 * X[15:]
        return check(GibbsRanker(**BRIEF), twins, np.arange(30) < 15, permutations=4).p_value >= 0.8

    assert_usually(holds, rate=0.1, trials=5)


def test_bad_requests():
    X, y = plain()
    for ranker, outcome, options, message in [
        (LogisticRegression(), y, {}, "one of concordant's rankers"),
        (quick(), y, {"repeats": 0}, "repeats"),
        (quick(), y, {"groups": np.zeros(80)}, "same label in every row"),
        (quick(), np.arange(80) == 0, {}, "rarer outcome"),
    ]:
        with pytest.raises(ValueError, match=message):
            check(ranker, X, outcome, **options)


def test_the_metrics_are_those_of_the_held_out_predictions():
    result, _, y = usual()
    found, p = result.metrics, result.predictions["probability"]
    assert tuple(found.loc["concordance"]) == (result.score, *result.interval)
    assert found.loc["brier", "estimate"] == pytest.approx(np.mean((y - p) ** 2))
    assert result.folds["rows"].tolist() == [30] * 10
    assert len(result.plot()) == 2 and len(result.plot(decision_curve=True)) == 3


def test_five_centres_are_left_out_in_turn():
    (X, latent), centre = patients(300), np.array(list("edcba")).repeat(60)
    # One centre has no case, so it has no concordance, but its predictions can be judged.
    y = (latent > 0) & (centre != "c")
    result = check(GibbsRanker(**BRIEF), X, y, groups=centre, cv=LeaveOneGroupOut())
    assert result.folds.index.tolist() == list("abcde")
    assert result.folds["score"].isna().tolist() == [False, False, True, False, False]
    assert result.fold_metrics.loc[("c", "observed_expected"), "estimate"] == 0
    pairs = [y[centre == k].sum() * (~y[centre == k]).sum() for k in "abde"]
    assert result.score == pytest.approx(np.average(result.folds["score"].dropna(), weights=pairs))
    for k in "abde":
        own = roc_auc_score(y[centre == k], result.predictions["score"][centre == k])
        assert result.folds.loc[k, "score"] == pytest.approx(own, abs=0.005)
    assert result.interval[0] < result.score < result.interval[1]


def test_a_centres_outcomes_have_no_part_in_its_predictions():
    (X, latent), centre = patients(400), np.arange(400) // 100
    found = []
    for sign in 1, -1:
        y = np.where(centre, latent, sign * latent) > 0
        result = check(GibbsRanker(**BRIEF), X, y, cv=PredefinedSplit(centre + 1))
        assert result.folds.index.tolist() == [1, 2, 3, 4]
        found.append(result.predictions["probability"][centre == 0])
    np.testing.assert_allclose(*found)
    assert np.ptp(found[0]) > 0.5


def test_a_group_of_several_columns_names_its_fold():
    X, y = plain()
    groups = pd.DataFrame({"land": ["A", "B"] * 40, "site": np.arange(80) // 40})
    result = check(GibbsRanker(**BRIEF), X, y, groups=groups, cv=LeaveOneGroupOut())
    assert sorted(result.folds.index) == ["A, 0", "A, 1", "B, 0", "B, 1"]


def test_a_horizon_that_one_centre_does_not_reach():
    (X, latent), centre = patients(300), np.arange(300) % 5
    time, end = np.exp(-latent), np.where(centre, 9, 0.5)
    y = pd.DataFrame({"time": np.minimum(time, end), "event": time < end})
    options = {"groups": centre, "strata": centre, "cv": LeaveOneGroupOut()}
    result = check(SurvivalRanker(**BRIEF), X, y, horizon=2, **options)
    assert result.horizon == 2 and result.metrics.notna().all(axis=None)
    known = result.fold_metrics.dropna()
    assert known.loc[0].index.tolist() == ["concordance", "hazard_ratio"] and len(known) == 26
    with pytest.raises(ValueError, match="past the follow-up"):
        check(SurvivalRanker(**BRIEF), X, y, horizon=10)


def test_given_folds_keep_copies_and_groups_together():
    X, y = plain()
    rows = np.tile(np.arange(80), 2)
    cv = RepeatedKFold(n_splits=3, n_repeats=2, random_state=seed())
    repeats = check(GibbsRanker(**BRIEF), X[rows], y[rows], cv=cv)._rows.repeats
    assert len(repeats) == 2 and all((x.fold[:80] == x.fold[80:]).all() for x in repeats)
    assert len(check(GibbsRanker(**BRIEF), X, y, cv=3).folds) == 3
    for options, message in [
        ({"cv": KFold(), "groups": np.arange(80) % 8}, "both sides"),
        ({"cv": ShuffleSplit(3, random_state=seed())}, "every row in turn"),
        ({"cv": KFold(80)}, "comparable pair"),
        ({"cv": 1}, "at least 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            check(GibbsRanker(**BRIEF), X, y, **options)


def test_it_says_that_a_fitted_ranker_is_refitted():
    y = np.arange(60) % 2
    X, new = generator().normal(size=(2, 60, 3)) + y[:, None]
    ranker = GibbsRanker(**BRIEF).fit(X, y)
    assert "evaluate" in repr(check(ranker, X, y, cv=2)) and "refits" not in repr(usual()[0])
    with pytest.warns(UserWarning, match="refits.*use evaluate"):
        check(ranker, new, y, cv=2)
