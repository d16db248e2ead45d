"""Survival times, grades, amounts, weights and strata, on the one sampler."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from seeds import generator, seed
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from small_fits import estimates
from tolerance import (
    assert_agree,
    assert_usually,
    most_fit_error,
    quick_and_full,
)
from truth import FUNCTIONS, enumerate_posterior, pair_risk, pair_weights, paper_mass, tiny_problem

from concordant import GibbsRanker, OrdinalRanker, SurvivalRanker
from concordant.models import SpikeSlab, compare_priors, ranking_model, temperature_path

SHORT = {"draws": 50, "tune": 30, "chains": 2, "random_state": seed()}
GRADES = pd.CategoricalDtype(["mild", "bad", "awful"], ordered=True)


def frame(time, event):
    return pd.DataFrame({"time": time, "event": event})


def survival(n, d=4, effect=1):
    rng = generator()
    X = rng.normal(size=(n, d))
    time, end = rng.exponential(np.exp(-effect * X[:, 0])), rng.exponential(1.5, n)
    return X, frame(np.minimum(time, end), time < end)


def graded(n):
    rng = generator()
    X = rng.normal(size=(n, 4))
    codes = np.digitize(2 * X[:, 0] + rng.normal(size=n), [-1, 1])
    return X, pd.Series(pd.Categorical.from_codes(codes, dtype=GRADES))


def tiny(kind):
    # A constant table, like `tiny_problem` itself.
    (X, label), rng = tiny_problem(n=24), np.random.default_rng(0)
    value = np.round(1.5 * X[:, 0] + X[:, 3] + rng.normal(0, 0.7, 24))
    event, weight, site = rng.random(24) < 0.7, rng.lognormal(0, 0.7, 24), np.arange(24) % 3
    rows, y = {"sample_weight": weight, "strata": site}, frame(value.max() - value, event)
    return X, *{
        "grades": (OrdinalRanker, value, {}, pair_weights(value)),
        "times": (SurvivalRanker, y, {}, pair_weights(value, ~event)),
        "classes in strata": (GibbsRanker, label, rows, pair_weights(label, None, weight, site)),
        "times in strata": (SurvivalRanker, y, rows, pair_weights(value, ~event, weight, site)),
    }[kind]


@quick_and_full
@pytest.mark.parametrize("kind", ["grades", "times", "classes in strata", "times in strata"])
def test_each_posterior_matches_enumeration(kind, effort):
    X, estimator, y, rows, pairs = tiny(kind)
    settings = {"dictionary": FUNCTIONS, "prior": SpikeSlab(0.5), "inverse_temperature": 25}
    ranker = estimator(**settings, draws=effort.draws(12_000), random_state=seed()).fit(
        X, y, **rows
    )
    truth = enumerate_posterior(X, pairs, 25, paper_mass(0.5), draws=effort.draws(100_000))
    inclusion, risk = estimates(ranker)
    assert_agree(inclusion, truth.inclusion, within=0.015 * effort.slack)
    assert_agree(risk, truth.risk, within=0.002 * effort.slack)
    wrong = pair_risk(ranker.score_samples(X), pairs) / pairs.sum()
    assert ranker.score(X, y, **rows) == pytest.approx(1 - wrong)


def test_two_values_give_the_ordinal_ranker_the_posterior_of_two_classes():
    X, y = tiny_problem()
    one, two = (kind(**SHORT).fit(X, 3 * y) for kind in (GibbsRanker, OrdinalRanker))
    np.testing.assert_array_equal(one.inclusion_, two.inclusion_)


@pytest.mark.slow
@parametrize_with_checks(
    [OrdinalRanker(draws=20, tune=20, chains=2, random_state=seed())],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "A weight is no count of rows."
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_weights_are_relative_and_zero_is_no_row():
    (X, y), rng = survival(90), generator(1)
    weight = rng.integers(4, size=90)
    whole, scaled = (SurvivalRanker(**SHORT).fit(X, y, sample_weight=k * weight) for k in (1, 1e6))
    kept = weight > 0
    less = SurvivalRanker(**SHORT).fit(X[kept], y[kept], sample_weight=weight[kept])
    for other in (scaled, less):
        assert other.predict_survival(X, [0.5]).equals(whole.predict_survival(X, [0.5]))


def test_weights_reach_the_probabilities():
    rng = generator()
    X = rng.normal(size=(4000, 2))
    y = rng.random(4000) < expit(X[:, 0])
    ranker = GibbsRanker(**SHORT).fit(X, y, sample_weight=np.where(y, 1, 4))
    expected = expit(X[:, 0] - np.log(4))
    # The weights leave an effective sample size of 2,900. Ignoring them would be off by 0.25.
    assert np.abs(ranker.predict_proba(X)[:, 1] - expected).mean() < most_fit_error(0.17, 8, 2900)


@pytest.mark.parametrize("size", [100, 2], ids=["batches", "matched pairs"])
def test_strata_keep_a_marker_of_the_batch_out(size):
    stratum = np.arange(400) // size
    shift = np.where(stratum % 2, 2.0, -2.0)

    def table(stream):
        rng = generator(stream)
        X = rng.normal(size=(400, 8))
        X[:, 1] = shift + 0.3 * X[:, 1]
        return X, X[:, 0] + shift + rng.normal(size=400)

    def holds(stream):
        X, y = table(stream)
        within = OrdinalRanker(**SHORT).fit(np.c_[X, shift], y, strata=stratum)
        assert within.inclusion_["x8"] == 0
        assert within.inclusion_["x0"] > 0.95
        assert within.diagnose().signal
        return within.inclusion_["x1"] < 0.5

    assert OrdinalRanker(**SHORT).fit(*table(0)).inclusion_["x1"] > 0.95
    assert_usually(holds, rate=0.05, trials=5)


def test_predicted_survival_is_near_the_truth():
    (X, y), times = survival(4000), np.array([0, 0.2, 0.7, 1.5])
    ranker = SurvivalRanker(**SHORT).fit(X, y)
    found = ranker.predict_survival(X, times)
    errors = np.abs(found - np.exp(-np.outer(np.exp(X[:, 0]), times)))
    assert errors.mean().max() < most_fit_error(0.2, 8, 4000)
    assert (found[0] == 1).all()
    with pytest.warns(UserWarning, match="followed past"):
        ranker.predict_survival(X, 1e6)
    with pytest.raises(ValueError, match="negative"):
        ranker.predict_survival(X, [-1])


def test_time_zero_and_heavy_ties_give_calibrated_survival():
    X, y = survival(1500)
    y = y.assign(time=np.floor(y["time"]))
    found = SurvivalRanker(**SHORT).fit(X, y).predict_survival(X, [0])[0]
    # Both are of the same rows. The ties put the curve 0.026 too high, give or take 0.002.
    assert found.mean() == pytest.approx(1 - np.mean((y["time"] == 0) & y["event"]), abs=0.04)


def test_unos_weights_undo_the_censoring():
    rng = generator()
    X = rng.normal(size=(20_000, 1))
    # The covariate matters only early on, which is mostly what censoring leaves.
    early = rng.exponential(np.exp(-2 * X[:, 0]))
    time, end = np.where(early < 0.3, early, 0.3 + rng.random(20_000)), rng.exponential(0.8, 20_000)
    y, found = frame(np.minimum(time, end), time < end), {}
    for kind in ("harrell", "uno"):
        ranker = SurvivalRanker(pair_weights=kind, **SHORT).fit(X[:300], y[:300])
        found[kind] = ranker.score(X, y) - ranker.score(X, frame(time, True))
    # Over samples, the two differences are 0.000 ± 0.001 and 0.084 ± 0.002.
    assert abs(found["uno"]) < 0.01 < 0.04 < found["harrell"]


def test_kaplan_meier_curves_are_scipys():
    X, y = survival(90)
    ranker = SurvivalRanker(**SHORT).fit(X, y)
    riskiest = y.iloc[np.argsort(ranker.predict(X))[60:]]
    expected = stats.ecdf(stats.CensoredData.right_censored(riskiest["time"], ~riskiest["event"]))
    np.testing.assert_allclose(
        ranker.kaplan_meier(X, y).loc[3, "survival"], expected.sf.probabilities
    )
    assert len(ranker.plot_kaplan_meier(X, y, 2).lines) == 2


def test_amounts_are_predicted_on_their_own_scale():
    def holds(stream):
        rng = generator(stream)
        X = rng.normal(size=(2000, 3))
        y = np.exp(X[:, 0] + 0.3 * rng.normal(size=2000))
        found = OrdinalRanker(**SHORT).fit(X[:1000], y[:1000]).predict(X[1000:])
        assert found.min() > 0
        return np.median(np.abs(found / np.exp(X[1000:, 0] + 0.045) - 1)) < 0.12

    assert_usually(holds, rate=0.05, trials=5)


def test_grades_keep_their_declared_order_and_names():
    X, y = graded(400)
    ranker = OrdinalRanker(**SHORT).fit(X, y)
    assert ranker.predict([[-2.0, 0, 0, 0], [0, 0, 0, 0], [2, 0, 0, 0]]).tolist() == [
        *GRADES.categories
    ]
    assert ranker.score(X, y.to_numpy()) == ranker.score(X, y) > 0.85


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        pytest.param(OrdinalRanker, graded, marks=pytest.mark.slow),
        (SurvivalRanker, partial(survival, effect=3)),
    ],
)
def test_they_work_in_searches_studies_and_files(kind, data, tmp_path):
    X, y = data(90)
    name = kind.__name__
    grid = {f"{name.lower()}__inverse_temperature": [1e-3, 200]}
    search = GridSearchCV(make_pipeline(StandardScaler(), kind(**SHORT)), grid, cv=2).fit(X, y)
    assert search.best_score_ > 0.62
    ranker = search.best_estimator_[-1]
    ranker.save(path := tmp_path / "ranker.nc")
    np.testing.assert_array_equal(kind.load(path).predict(X), ranker.predict(X))
    assert kind.load(path)._repr_html_() == ranker._repr_html_()
    with pytest.raises(ValueError, match=f"Use {name}.load"):
        GibbsRanker.load(path)
    assert ranker.plot_effects(top=1).size == 1
    assert ranking_model(X, y).coords["covariate"] == ("x0", "x1", "x2", "x3")
    path = temperature_path(X, y, [200], cv=2, random_state=seed())
    comparison = compare_priors(X, y, {"own": kind(**SHORT)}, cv=2, random_state=seed())
    assert min(path.table["auc"].item(), comparison.table["auc"].item()) > 0.62
    with pytest.raises(ValueError, match=name):
        GibbsRanker().fit(X, y)


@pytest.mark.parametrize(
    ("y", "rows", "message"),
    [
        (frame([1, 2, 3, 4], [0, 0, 0, 1]), {}, "no comparable pair"),
        (frame([2, 2, 2, 2], [1, 1, 1, 1]), {}, "no comparable pair"),
        (frame([1, 2, 3, 4], 1), {"strata": [0, 1, 2, 3]}, "within a stratum"),
        (frame([1, 2, 3, 4], 1), {"sample_weight": [1, 0, 0, 0]}, "of some weight"),
        (frame([1, 2, 3, 4], 1), {"sample_weight": [1, -1, 1, 1]}, "negative"),
        (frame([1, 2, 3, 4], 1), {"groups": [1, 2]}, "groups"),
        (frame([1, -2, 3, 4], 1), {}, "negative"),
        (frame([1, 2, 3, 4], [1, 2, 1, 2]), {}, "ambiguous"),
    ],
)
def test_bad_input_is_named(y, rows, message):
    with pytest.raises(ValueError, match=message):
        SurvivalRanker().fit(np.eye(4), y, **rows)


def test_rows_in_another_order_get_one_warning():
    X, y = survival(40)
    with pytest.warns(UserWarning, match="another order") as caught:
        SurvivalRanker(**SHORT).fit(pd.DataFrame(X), y[::-1])
    assert len(caught) == 1
