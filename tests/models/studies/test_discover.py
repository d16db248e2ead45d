"""`discover` on simulated truths."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from seeds import generator, seed
from sklearn.base import clone
from small_fits import ODD
from tolerance import assert_usually

from concordant import GibbsRanker, OrdinalRanker, Panel, SurvivalRanker
from concordant.models import AutoPrior, Legendre, SpikeSlab, discover

SHORT = {"draws": 100, "chains": 2, "tune": 40, "progressbar": False}


def outcome(kind, latent):
    if kind is SurvivalRanker:
        return pd.DataFrame({"time": np.exp(-latent), "event": np.arange(latent.size) % 4 > 0})
    return np.digitize(latent, [-2, 0, 2]) if kind is OrdinalRanker else latent > 0


@cache
def study(kind=GibbsRanker, **options):
    """A line, a U and a category matter. "echo" is a noisy measure of the line's covariate."""
    rng, n = generator(), 500
    X = pd.DataFrame(rng.normal(size=(n, 60))).add_prefix("g").rename(columns={"g0": ODD})
    X["echo"], X["site"] = X[ODD] + 1.2 * X["g59"], rng.choice(["a", "b", "c"], n)
    X = X.drop(columns="g59")
    latent = 2.5 * X[ODD] + 3.5 * (X["g1"].abs() - 0.8) + 3 * (X["site"] == "b") - 1
    y = outcome(kind, latent.to_numpy() + rng.logistic(size=n))
    return discover(kind(**SHORT, **options), X, y, random_state=seed()), X, y


@pytest.mark.parametrize("kind", [GibbsRanker, OrdinalRanker, SurvivalRanker])
def test_sets_hold_what_adds_and_markers_what_goes_with_the_outcome(kind):
    findings = study(kind)[0]
    sets, markers = findings.sets, findings.markers
    assert set(sets["covariates"].head(3)) == {(ODD,), ("g1",), ("site",)}
    assert (markers.loc[[ODD, "echo", "site"], "q_value"] < 0.01).all()
    assert markers.loc["g1", "p_value"] > 1e-5  # A rank test does not see a U.
    for name in (ODD, "g1", "site"):
        assert sets["covariates"][markers.loc[name, "set"]] == (name,)
    assert markers.loc[[ODD, "site"], "explained_by"].isna().all()
    if pd.isna(markers.loc["echo", "set"]):
        assert markers.loc["echo", "explained_by"] == ODD
    assert markers["inclusion"].equals(findings.ranker.inclusion_[markers.index])
    assert type(findings.ranker) is kind


def test_the_answer_is_printed_and_drawn_with_the_users_text_as_text():
    findings = study()[0]
    assert f"- {ODD} (probability 1.00)" in repr(findings)
    assert "<b>" not in findings._repr_html_()
    left, right = findings.plot()
    left.figure.canvas.draw()
    assert len(left.patches) == findings.sets["size"].sum()
    assert sum(len(line.get_xdata()) for line in right.lines[:2]) == len(findings.markers)


def test_its_ranker_refits_to_the_same_answer_and_the_given_one_is_untouched():
    findings, X, y = study()
    assert clone(findings.ranker).fit(X, y).discoveries().equals(findings.sets)
    given = GibbsRanker(**SHORT)
    discover(given, X.iloc[:50, :2], y[:50], random_state=seed())
    assert given.get_params() == GibbsRanker(**SHORT).get_params()
    assert not hasattr(given, "inclusion_")


def test_what_the_user_stated_is_kept():
    _, X, y = study()
    stated = {"prior": SpikeSlab(0.5), "dictionary": Legendre(2), "inverse_temperature": 700}
    ranker = discover(GibbsRanker(**SHORT, **stated), X, y, random_state=seed()).ranker
    assert {name: getattr(ranker, f"{name}_") for name in stated} == stated

    prior = AutoPrior(forced=[ODD], weights={"g5": 3})
    findings = discover(GibbsRanker(prior=prior, **SHORT), X, y, random_state=seed())
    assert (findings.ranker.prior_.forced, findings.ranker.prior_.weights) == ([ODD], {"g5": 3})
    assert findings.sets.iloc[-1][["covariates", "forced"]].tolist() == [(ODD,), True]
    assert f"not tested: {ODD}" in repr(findings)


def test_a_signal_that_hundreds_share_has_markers_and_no_set():
    def holds(stream):
        rng = generator(stream)
        X = 0.6 * (factor := rng.normal(size=100))[:, None] + rng.normal(size=(100, 600))
        findings = discover(GibbsRanker(**SHORT), X, factor > 0, random_state=seed())
        assert (findings.markers["q_value"] < 0.1).sum() > 300
        return findings.sets.empty and "spread over many" in repr(findings)

    assert_usually(holds, rate=0.3, trials=14)


@pytest.mark.parametrize("design", ["plain", "visits", "batches"])
@pytest.mark.parametrize("trials", [10, pytest.param(40, marks=pytest.mark.slow)])
def test_noise_gives_no_finding(design, trials):
    def holds(stream):
        rng, n = generator(stream), 90
        labels = {"plain": np.arange(n), "visits": np.arange(n) // 3, "batches": np.arange(n) % 3}
        X = rng.normal(size=(n, 100)) + 2 * rng.normal(size=(n, 100))[own := labels[design]]
        y = rng.logistic(size=n) + (2 if design == "visits" else 0.5) * rng.normal(size=n)[own] > 0
        rows = {"strata" if design == "batches" else "groups": own}
        return discover(GibbsRanker(**SHORT), X, y, random_state=seed(), **rows).sets.empty

    assert_usually(holds, rate=0.1, trials=trials)


def test_a_shift_within_matched_pairs_is_found_beside_large_differences_between_them():
    rng, pair, y = generator(), np.arange(200) // 2, np.tile([1, 0], 100)
    X = 3 * rng.normal(size=(100, 20))[pair] + 0.5 * rng.normal(size=(200, 20))
    X[:, 0] += 1.2 * y
    found = [
        discover(GibbsRanker(**SHORT), X, y, strata=pair, groups=groups, random_state=seed())
        for groups in (None, pair)
    ]
    assert [findings.sets["covariates"][0] for findings in found] == [("x0",)] * 2
    plain, grouped = (findings.ranker.inverse_temperature_ for findings in found)
    assert grouped == pytest.approx(plain, rel=0.1)


@pytest.mark.parametrize("trials", [10, pytest.param(40, marks=pytest.mark.slow)])
def test_noise_beside_a_strong_forced_covariate_gives_no_finding(trials):
    def holds(stream):
        rng = generator(stream)
        X, ranker = rng.normal(size=(100, 12)), OrdinalRanker(prior=AutoPrior(forced=[0]), **SHORT)
        y = X[:, 0] + 0.3 * rng.normal(size=100)
        return "adds to the forced" in repr(discover(ranker, X, y, random_state=seed()))

    assert_usually(holds, rate=0.1, trials=trials)


@pytest.mark.parametrize("d", [1, 2])
def test_it_takes_a_table_of_one_or_two_columns_beside_constant_ones(d):
    X = np.c_[generator().normal(size=(150, d)), np.ones((150, 30))]
    findings = discover(None, X, X[:, 0] > 0, random_state=seed())
    assert findings.sets["covariates"][0] == ("x0",)
    assert findings.markers["p_value"].tail(30).eq(1).all()


def test_bad_arguments_are_refused():
    _, X, y = study()
    with pytest.raises(ValueError, match="fdr"):
        discover(GibbsRanker(), X, y, fdr=10)
    with pytest.raises(ValueError, match="one of concordant's rankers"):
        discover(Panel(GibbsRanker()), X, y)
