import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from seeds import generator, seed
from shaped import paired
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from small_fits import ODD, empty, mixed, plain, quick
from tolerance import Z, assert_usually

from concordant import GibbsRanker, OrdinalRanker, Panel, SurvivalRanker
from concordant.models import Dense, SpikeSlab

SHORT = {"draws": 30, "tune": 20, "chains": 2, "random_state": seed(), "progressbar": False}


def genes(n, stream=0):
    rng = generator(stream)
    X = pd.DataFrame(rng.normal(size=(n, 40))).add_prefix("g")
    X["g1"] = X["g0"] + 0.01 * X["g1"]
    return X, 2 * X["g0"] - 1.5 * X["g30"] + 1.5 * X["g9"] + rng.logistic(size=n)


@cache
def three():
    X, latent = genes(400)
    return Panel(GibbsRanker(**SHORT), 3).fit(X, latent > 0), X, latent > 0


@pytest.mark.slow
@parametrize_with_checks(
    [Panel(quick(draws=5, tune=5, chains=1), 2)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "A weight is no count of rows."
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_keeps_each_signal_once_and_is_calibrated():
    panel, _, _ = three()
    assert panel.covariates_[0] in ("g0", "g1") and panel.covariates_[1:] == ["g9", "g30"]
    X, latent = genes(3000, stream=1)
    assert np.corrcoef(panel.score_samples(X), panel.ranker_.score_samples(X))[0, 1] > 0.95
    truth = 1 / (1 + np.exp(-2 * X["g0"] + 1.5 * X["g30"] - 1.5 * X["g9"]))
    assert log_loss(latent > 0, panel.predict_proba(X)) < log_loss(latent > 0, truth) + 0.05
    held = panel.performance_["score"]
    # Hanley and McNeil's standard errors are 0.016 on the 400 rows and 0.006 on the 3,000.
    tolerance = Z * np.hypot(0.016, 0.006)
    assert held[1] < held[3] == pytest.approx(panel.score(X, latent > 0), abs=tolerance)


def test_it_needs_only_its_own_columns():
    panel, X, _ = three()
    score, own = panel.score_samples(X), X[panel.covariates_]
    for table in (own, own.iloc[:, ::-1].assign(note="text"), pl.from_pandas(own.iloc[:, ::-1])):
        assert_array_equal(panel.score_samples(table), score)
    for table in (X, own):
        with pytest.warns(UserWarning, match="feature names"):
            assert_array_equal(panel.score_samples(table.to_numpy()), score)
    assert panel.explain(own.iloc[0].to_dict())["contribution"].sum() == pytest.approx(score[0])
    with pytest.raises(ValueError, match="lacks the panel's column 'g30'"):
        panel.predict(X.drop(columns="g30"))
    with pytest.raises(ValueError, match="repeated"):
        panel.predict(pd.concat([own, own["g30"]], axis=1))


def test_effects_add_up_and_keep_the_posteriors_shapes():
    ranker, X, y = mixed()
    panel = Panel(clone(ranker).set_params(draws=20, tune=10), 4).fit(X, y)
    parts = panel.contributions(X[panel.covariates_])
    assert_allclose(parts.sum(axis=1), panel.score_samples(X), atol=1e-12)
    assert panel.score_samples(X).std() == pytest.approx(1)
    assert set(panel.summary().index) == set(panel.scorecard().points["covariate"].dropna())
    for name in panel.covariates_:
        assert_allclose(parts[name], panel.effect(name, X[name])["effect"], atol=1e-12)
        assert parts[name].corr(panel.ranker_.contributions(X)[name]) == pytest.approx(1)
    assert ODD in panel.covariates_
    for ax in (panel.plot_effects()[0], panel.plot_explanation(X[:1]), panel.plot_performance()):
        ax.figure.draw_without_rendering()
    assert_allclose(ax.lines[0].get_ydata(), panel.performance_["score"][:-1])


@pytest.mark.slow
def test_choosing_from_noise_earns_no_credit():
    def holds(stream):
        X, y = generator(stream).normal(size=(60, 300)), np.arange(60) % 2
        panel = Panel(quick(prior=SpikeSlab(0.9), draws=20, tune=10), 5).fit(X, y)
        return (
            panel.score(X, y) > 0.85
            and panel.performance_["score"].max() < 0.7
            and np.abs(panel.predict_proba(X) - 0.5).mean() < 0.1
            and cross_val_score(panel, X, y, cv=2).mean() < 0.7
        )

    assert_usually(holds, rate=0.25, trials=7)


def test_forced_covariates_stay_and_a_pair_takes_two_places():
    X, y = plain()
    ranker = quick(prior=SpikeSlab(0.5, forced=[2, 3]), draws=20)
    assert Panel(ranker, 3).fit(X, y).covariates_[1:] == ["x2", "x3"]
    with pytest.raises(ValueError, match="no room"):
        Panel(ranker, 1).fit(X, y)
    assert Panel(quick(prior=Dense(), draws=20), 2).fit(X, y).covariates_ == ["x0", "x1"]

    ranker, X, y = paired()
    panel = Panel(clone(ranker).set_params(draws=20, tune=10), 2).fit(X, y)
    assert panel.covariates_ in (["dose", "age"], ["site", "grade"])
    assert panel.score(X[panel.covariates_], y) == panel.score(X, y) > 0.7
    assert np.count_nonzero(panel.feature_importances_) == 2


def test_a_difference_between_strata_takes_no_place():
    X, latent = genes(200)
    X["batch"] = batch = np.arange(200) % 2
    ranker = quick(prior=Dense(), draws=20, tune=10)
    panel = Panel(ranker, 2).fit(X[["g0", "g9", "batch"]], latent + 3 * batch > 1.5, strata=batch)
    assert panel.covariates_ == ["g0", "g9"]


@pytest.mark.parametrize(
    "kind", [GibbsRanker, pytest.param(OrdinalRanker, marks=pytest.mark.slow), SurvivalRanker]
)
def test_a_file_keeps_every_result(kind, tmp_path):
    X, latent = genes(80)
    times = pd.DataFrame({"time": np.exp(-latent), "event": X["g5"] < 1})
    y = {GibbsRanker: latent > 0, OrdinalRanker: latent, SurvivalRanker: times}[kind]
    rows = {"groups": np.arange(80) // 2, "sample_weight": np.arange(80) % 7}
    panel = Panel(kind(**SHORT | {"draws": 10, "tune": 10}), 2).fit(X, y, **rows)
    panel.save(path := tmp_path / "panel.nc")
    loaded = Panel.load(path)
    assert_array_equal(loaded.predict(X[panel.covariates_]), panel.predict(X))
    assert loaded.performance_.equals(panel.performance_) and repr(loaded) == repr(panel)
    assert loaded.scorecard().calibration.equals(panel.scorecard().calibration)
    assert hasattr(loaded, "predict_survival") == (kind is SurvivalRanker)
    with pytest.raises(ValueError, match=r"Use Panel\.load"):
        kind.load(path)


@pytest.mark.slow
def test_a_loaded_panel_scores_without_pymc_or_compiling(tmp_path):
    three()[0].save(tmp_path / "panel.nc")
    code = (
        "import sys, concordant, pandas; from numba.core.event import install_recorder\n"
        "with install_recorder('numba:compile') as compiled:\n"
        "    panel = concordant.Panel.load(sys.argv[1])\n"
        "    panel.predict_proba(pandas.DataFrame([[0.0] * 3], columns=panel.covariates_))\n"
        "assert not compiled.buffer and not {'pymc', 'pytensor'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "panel.nc"], check=True)


def test_no_covariates_and_bad_parameters():
    ranker, X, y = empty()
    panel = Panel(ranker).fit(X, y)
    assert panel.covariates_ == [] and panel.score(X, y) == 0.5
    for bad, message in ((Panel(ranker, 0), "size"), (Panel("auto"), "one of concordant's")):
        with pytest.raises(ValueError, match=message):
            bad.fit(X, y)
