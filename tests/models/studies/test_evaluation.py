import subprocess
import sys
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit, logit
from seeds import generator, seed
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from small_fits import ODD, empty
from tolerance import most_events

from benchmarks.evaluation import Setting, covered, simulate
from concordant import GibbsRanker, OrdinalRanker, Panel, SurvivalRanker
from concordant.models import SpikeSlab, evaluate
from concordant.models._outcomes.regressions import cox_slope, slope
from concordant.models._risk.outcome import Response

BRIEF = {"prior": SpikeSlab(0.5), "dictionary": "linear", "inverse_temperature": 300}
BRIEF |= {"draws": 10, "tune": 10, "chains": 1, "random_state": seed()}
KINDS = {"classes": GibbsRanker, "times": SurvivalRanker, "grades": OrdinalRanker}


def cohort(outcome, n=200, stream=1, **design):
    return simulate(Setting(outcome, **design), n, generator(stream))


@cache
def fitted(outcome, **design):
    X, y, rows = cohort(outcome, 400, 0, **design)
    return KINDS[outcome](**BRIEF).fit(X, y, **rows)


def efron(x, time, event, weight, stratum=0):
    """Maximise Efron's partial likelihood, written out term by term."""
    stratum = np.broadcast_to(stratum, x.shape)

    def loss(beta):
        total, risk = -beta * (weight * x)[event].sum(), weight * np.exp(beta * x)
        for s, t in set(zip(stratum[event], time[event], strict=True)):
            at_risk = (stratum == s) & (time >= t)
            tied = at_risk & event & (time == t)
            gone = np.arange(tied.sum()) / tied.sum()
            total += (
                weight[tied].mean() * np.log(risk[at_risk].sum() - gone * risk[tied].sum()).sum()
            )
        return total

    return optimize.minimize_scalar(loss, (0, 1)).x


def test_two_classes_agree_with_scikit_learn():
    X, y, _ = cohort("classes", 400, 0)
    ranker = GibbsRanker(pos_label=ODD, **BRIEF).fit(X, np.where(y, ODD, "ü"))
    X, y, rows = cohort("classes", weights=True)
    weight, p = rows["sample_weight"], ranker.predict_proba(X)[:, 0]
    result = evaluate(ranker, X, np.where(y, ODD, "ü"), **rows)
    line = LogisticRegression(alpha=0, tol=1e-10).fit(logit(p)[:, None], y, weight)
    expected = {
        "concordance": roc_auc_score(y, p, sample_weight=weight),
        "calibration_slope": line.coef_.item(),
        "observed_expected": weight @ y / (weight @ p),
        "brier": brier_score_loss(y, p, sample_weight=weight),
    }
    found = result.metrics["estimate"]
    assert found[[*expected]].to_dict() == pytest.approx(expected, rel=1e-5)
    assert weight @ expit(logit(p) + found["calibration_intercept"]) == pytest.approx(weight @ y)
    assert (result.score, *result.interval) == tuple(result.metrics.loc["concordance"])
    gain = np.average((p >= 0.2) * (y - (1 - y) / 4), weights=weight)
    assert result.net_benefit.loc[0.2, "model"] == pytest.approx(gain)
    axes = result.plot()
    axes[0].figure.draw_without_rendering()
    assert len(axes) == 3 and len(result.plot(plt.subplots(1, 2)[1])) == 2


def test_times_with_ties_and_weights_agree_with_the_plain_formulas():
    ranker, (X, y, rows) = fitted("times"), cohort("times", weights=True)
    y["time"] = np.ceil(32 * y["time"]) / 32
    time, event, weight = y["time"].to_numpy(), y["event"].to_numpy(), rows["sample_weight"]
    score, survival = ranker.predict(X), ranker.predict_survival(X, 1).to_numpy()[:, 0]
    case, control = event & (time <= 1), (time > 1) | ((time == 1) & ~event)
    alive, followed = 1.0, np.ones(len(y))
    for t in np.unique(time[time <= 1]):
        deaths, losses = (weight[(time == t) & x].sum() for x in (event, ~event))
        alive *= 1 - deaths / weight[time >= t].sum()
        followed[np.minimum(time, 1) > t] *= 1 - losses / (weight[time >= t].sum() - deaths)
    known = weight * (case | control) / followed
    spread = np.sqrt(np.cov(score, aweights=weight, ddof=0))
    expected = {
        "concordance": ranker.score(X, y, weight),
        "auc": roc_auc_score(case, score, sample_weight=known),
        "calibration_slope": efron(np.log(-np.log(survival)), time, case, weight),
        "observed_expected": (1 - alive) / np.average(1 - survival, weights=weight),
        "brier": known @ (control - survival) ** 2 / weight.sum(),
        "hazard_ratio": np.exp(efron(score / spread, time, event, weight)),
    }
    result = evaluate(ranker, X, y, horizon=pd.Timedelta(days=1), **rows)
    assert result.metrics["estimate"].to_dict() == pytest.approx(expected, rel=1e-5)
    assert result.net_benefit.loc[0.5, "all"] == pytest.approx(1 - 2 * alive)
    result.plot()[0].figure.draw_without_rendering()


@pytest.mark.filterwarnings("ignore:Hazards are")
def test_each_stratum_is_predicted_from_its_own_baseline_and_ranked_by_itself():
    ranker, (X, y, rows) = fitted("times", strata=True), cohort("times", strata=True)
    result, score = evaluate(ranker, X, y, horizon=1, **rows), ranker.predict(X)
    assert result.score == pytest.approx(ranker.score(X, y, **rows))
    survival = ranker.predict_survival(X, 1, **rows)[1]
    np.testing.assert_allclose(result.predictions["survival"], survival)
    beta = efron(score / score.std(), *(y[x].to_numpy() for x in y), np.ones(200), rows["strata"])
    assert result.metrics.loc["hazard_ratio", "estimate"] == pytest.approx(np.exp(beta), rel=1e-5)
    with pytest.warns(UserWarning, match="ignore the strata"):
        evaluate(ranker, X, y)
    # Centres that the fit never saw.
    assert evaluate(fitted("times"), X, y, **rows).metrics.notna().all(axis=None)


def test_grades_and_amounts():
    ranker, (X, y, _) = fitted("grades"), cohort("grades")
    result, mean = evaluate(ranker, X, y), ranker.predict(X)
    below = ranker.predict_proba(X).cumsum(axis=1)[:, :-1]
    expected = {
        "concordance": ranker.score(X, y),
        "calibration_slope": np.polyfit(mean, y, 1)[0],
        "calibration_intercept": np.mean(y - mean),
        "observed_expected": y.sum() / mean.sum(),
        "brier": np.mean([brier_score_loss(y <= k, below[:, k]) for k in range(3)]),
        "rmse": np.sqrt(np.mean((y - mean) ** 2)),
    }
    assert result.metrics["estimate"].to_dict() == pytest.approx(expected)
    assert len(result.plot()) == 2 and not hasattr(result, "net_benefit")
    signed = evaluate(OrdinalRanker(**BRIEF).fit(X, X[:, 0] + y), X + 0.1, X[:, 0] + y)
    assert {"observed_expected", "brier"}.isdisjoint(signed.metrics.index)


def test_one_step_of_newtons_method_comes_close_to_a_fit_without_the_row():
    X, y, rows = cohort("times", ties=True, weights=True)
    x, weight, labels = X[:, 0], rows["sample_weight"], np.arange(200) % 3

    def fits(weight):
        kept = weight > 0
        times = Response.of(-y["time"], censored=~y["event"].to_numpy(), weight=weight)
        return [
            cox_slope(x[kept], times.within(labels).take(kept)),
            slope(x[kept], y["event"].to_numpy()[kept], weight[kept], labels[kept], logistic=True),
        ]

    fewer = weight * (np.arange(200) > 0)
    for whole, part in zip(fits(weight), fits(fewer), strict=True):
        before, after = whole(weight[:, None]), part(fewer[1:, None])
        assert abs(whole(fewer[:, None]) - after) < 0.2 * abs(before - after) + 1e-6


def test_the_interval_of_the_auc_is_as_wide_as_delongs():
    X, y, _ = cohort("classes", 600)
    score = fitted("classes").score_samples(X)
    wins = score[y == 1, None] > score[y == 0]
    delong = sum(stats.sem(wins.mean(axis=k)) ** 2 for k in (0, 1))
    width = np.ptp(evaluate(fitted("classes"), X, y).interval)
    assert width == pytest.approx(2 * 1.96 * np.sqrt(delong), rel=0.03)


@pytest.mark.parametrize("outcome", ["classes", "grades"])
def test_copies_and_the_scale_of_weights_add_no_evidence(outcome):
    X, y, _ = cohort(outcome)
    once, rows = evaluate(fitted(outcome), X, y).metrics, np.arange(200).repeat(3)
    for options in {}, {"groups": rows}, {"sample_weight": np.full(600, 1e6)}:
        thrice = evaluate(fitted(outcome), X[rows], y[rows], **options).metrics
        np.testing.assert_allclose(thrice, once, atol=2e-3)


def test_a_row_without_weight_is_no_row():
    (X, y, _), kept = cohort("times"), np.arange(200) % 4 > 0
    result = evaluate(fitted("times"), X, y, sample_weight=1.0 * kept)
    np.testing.assert_allclose(result.metrics, evaluate(fitted("times"), X[kept], y[kept]).metrics)
    assert result.predictions.index.tolist() == np.flatnonzero(kept).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("outcome", KINDS)
def test_the_intervals_cover_with_groups_strata_and_weights(outcome):
    setting = Setting(outcome, 200, group_size=5, strata=True, weights=True)
    misses = 150 * (1 - covered(setting, 150, 20_000, seed()).drop("seconds"))
    assert misses.max() <= most_events(150, 0.07) and misses.sum() > 0


def test_what_the_rows_do_not_determine_is_nan():
    ranker, X, y = empty()
    found = evaluate(ranker, X, y).metrics
    assert found.loc["concordance", "estimate"] == 0.5
    assert found.index[found.isna().any(axis=1)].tolist() == ["calibration_slope"]
    X = cohort("classes")[0]
    score = fitted("classes").score_samples(X)
    separated = evaluate(fitted("classes"), X, 1 * (score > np.median(score)))
    assert separated.metrics.loc["calibration_slope"].isna().all()
    assert separated.interval[0] < separated.score == 1


def test_two_models_are_compared_row_by_row():
    X, y, _ = cohort("classes", 400, 0)
    poor = make_pipeline(StandardScaler(), Panel(GibbsRanker(**BRIEF), 1)).fit(X[:, 1:], y)
    X, y, _ = cohort("classes", 900)
    first, second = evaluate(fitted("classes"), X, y), evaluate(poor, X[:, 1:], y)
    assert second.score == pytest.approx(poor.score(X[:, 1:], y))
    scores = (x.predictions["score"].to_numpy() for x in (first, second))
    gains = np.subtract(*(np.sign(x[y == 1, None] - x[y == 0]) / 2 for x in scores))
    error = np.sqrt(sum(stats.sem(gains.mean(axis=k)) ** 2 for k in (0, 1)))
    expected = gains.mean() + np.array([0, -1.96, 1.96]) * error
    np.testing.assert_allclose(first.compare(second), expected, atol=0.05 * error)
    losses = [(y - x.predictions["probability"]) ** 2 for x in (first, second)]
    paired = stats.ttest_rel(*losses).confidence_interval()
    np.testing.assert_allclose(first.compare(second, "brier")[1:], paired)
    with pytest.raises(ValueError, match="metric must be one of"):
        first.compare(second, "auc")
    with pytest.raises(ValueError, match="same rows"):
        first.compare(evaluate(fitted("classes"), X[::-1], y[::-1]))


@pytest.mark.slow
def test_a_loaded_ranker_is_evaluated_without_pymc(tmp_path):
    X, y, _ = cohort("times")
    fitted("times").save(tmp_path / "ranker.nc")
    pd.to_pickle((X, y), tmp_path / "rows.pkl")
    script = (
        "import sys, pandas; from concordant.models import SurvivalRanker, evaluate;"
        "print(evaluate(SurvivalRanker.load('ranker.nc'), *pandas.read_pickle('rows.pkl')));"
        "assert not {'pymc', 'pytensor'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert repr(evaluate(fitted("times"), X, y)) in printed


def test_a_follow_up_that_ends_at_the_horizon_is_enough():
    X, y, _ = cohort("times")
    ended = pd.DataFrame({"time": y["time"].clip(upper=1), "event": y["event"] & (y["time"] <= 1)})
    whole, short = (evaluate(fitted("times"), X, x, horizon=1).metrics for x in (y, ended))
    np.testing.assert_allclose(short[1:-1], whole[1:-1], rtol=1e-6)


def test_few_events_and_coarse_times_get_a_warning():
    X, y, _ = cohort("times")
    with pytest.warns(UserWarning, match="Only 3 distinct rows have the event by the horizon"):
        evaluate(fitted("times"), X, y, horizon=np.sort(y["time"][y["event"]])[2])
    with pytest.warns(UserWarning, match="share a time"):
        repr(evaluate(fitted("times"), X, y.assign(time=np.ceil(y["time"]))))


def test_bad_requests():
    X, y, _ = cohort("times")
    for outcome, options, message in [
        (y, {"horizon": 5}, "past the follow-up of these rows"),
        (y.assign(time=365 * y["time"]), {"horizon": 100}, "follow-up of the training rows"),
        (y.assign(time=1 + y["time"]), {"horizon": 0.5}, "No row has an event by"),
        (y.assign(time=y["time"].clip(upper=1), event=True), {"horizon": 1}, "known to outlast"),
        (y.assign(event=False), {}, "no events"),
        (y, {"horizon": [1, 2]}, "one time"),
        (y, {"horizon": np.nan}, "one time"),
        (y, {"horizon": -1}, "negative"),
        (y, {"groups": np.zeros(200)}, "same label in every row"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate(fitted("times"), X, outcome, **options)
    X, y, _ = cohort("classes")
    for model, outcome, options, message in [
        (fitted("classes"), y, {"horizon": 1}, "only for survival"),
        (fitted("classes"), 0 * y, {}, "only one class"),
        (LogisticRegression().fit(X, y), y, {}, "one of concordant's rankers"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate(model, X, outcome, **options)
    with pytest.raises(NotFittedError):
        evaluate(GibbsRanker(), X, y)


def test_numbers_that_declare_an_order_are_read_as_the_fit_read_them():
    x = generator().normal(size=(400, 2))
    y = 1 + np.digitize(2 * x[:, 0] + generator(1).logistic(size=400), [-1, 0, 1])
    ranker, new = OrdinalRanker(**BRIEF).fit(x[:200], y[:200]), y[200:]
    declared = evaluate(ranker, x[200:], pd.Categorical(new, ordered=True))
    pd.testing.assert_frame_equal(declared.metrics, evaluate(ranker, x[200:], new).metrics)
    with pytest.raises(ValueError, match="fitted on numbers"):
        evaluate(ranker, x[200:], pd.Categorical.from_codes(new - 1, list("abcd"), ordered=True))


def test_training_rows_get_a_warning_and_discrete_new_ones_do_not(tmp_path):
    x = generator().normal(size=(400, 3))
    y = 2 * x[:, 0] + generator(1).logistic(size=400) > 0
    GibbsRanker(**BRIEF).fit(x[:200], y[:200]).save(tmp_path / "ranker.nc")
    with pytest.warns(UserWarning, match="About 50 of these 250 rows repeat"):
        evaluate(GibbsRanker.load(tmp_path / "ranker.nc"), x[150:], y[150:])
    for digits in 0, 1, 2:
        rounded = x.round(digits)
        ranker = GibbsRanker(**BRIEF).fit(rounded[:200], y[:200])
        assert evaluate(ranker, rounded[200:], y[200:]).score > 0.7


def test_rows_in_another_order_are_not_paired():
    X, y, _ = cohort("classes")
    X, y = pd.DataFrame(X), np.asarray(y)
    ranker = GibbsRanker(**BRIEF).fit(X[:100], y[:100])
    X, y = X[100:], y[100:]
    orders = (np.lexsort((sign * np.arange(100), y)) for sign in (1, -1))
    one, other = (evaluate(ranker, X.iloc[rows], y[rows]) for rows in orders)
    with pytest.raises(ValueError, match="different orders"):
        one.compare(other)
