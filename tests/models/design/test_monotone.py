"""Effects that may only rise or only fall."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, truncnorm
from seeds import generator, seed
from shaped import enumerate_blocks, run_chain, terms_of
from sklearn.ensemble import VotingClassifier
from small_fits import quick
from tolerance import assert_agree, quick_and_full, sample_mean
from truth import paper_mass, plain_risk, tiny_problem

from concordant import GibbsRanker, OrdinalRanker, SurvivalRanker
from concordant.models import SpikeSlab, ranking_model
from concordant.models._moves import adaptation
from concordant.models._moves.variates import draw_above, log_twice_above
from concordant.models._pymc.parts import parts_of

# Some of these signs are wrong on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:The data oppose")

SIGNS = {"bowl": 1, "wrong": 1, "count": -1, "grade": 1, "flag": -1}
SHORT = {"draws": 40, "tune": 30, "chains": 2, "random_state": seed(), "progressbar": False}


@pytest.fixture(scope="module")
def table():
    rng, n = generator(), 300
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["bowl", "wrong", "free"])
    X["count"], X["flag"] = rng.poisson(0.7, n), rng.random(n) < 0.3
    X["grade"] = pd.Categorical.from_codes(rng.integers(0, 8, n), list("hgfedcba"), ordered=True)
    X["site"] = rng.choice(["p", "q"], n)
    gap = rng.random(n) < 0.15
    truth = (X["bowl"] + 0.5) ** 2 - X["wrong"] - 2 * X["count"] + X["free"] - 3 * gap
    truth += X["grade"].cat.codes / 3
    X.loc[gap, "bowl"] = np.nan
    return X, (truth + rng.normal(size=n)).to_numpy()


def assert_monotone(ranker, X):
    for name, sign in SIGNS.items():
        grid = list("hgfedcba") if name == "grade" else np.linspace(-5, 7, 19)
        cases = X.iloc[[0] * len(grid)].assign(**{name: grid})
        with warnings.catch_warnings(action="ignore"):  # Much of the grid is out of range.
            assert (sign * np.diff(ranker.score_draws(cases, None))).min() > -1e-12


@pytest.mark.parametrize("dictionary", ["auto", "linear", "paper", [np.sin, np.square]])
def test_every_draw_is_monotone(table, dictionary, tmp_path):
    X, amount = table
    ranker = quick(monotone=SIGNS, dictionary=dictionary).fit(X, amount > 1)
    ranker.save(tmp_path / "r.nc")
    loaded = GibbsRanker.load(tmp_path / "r.nc", dictionary)
    assert_monotone(loaded, X)
    np.testing.assert_array_equal(loaded.score_samples(X), ranker.score_samples(X))
    assert loaded.monotone == SIGNS
    assert ranker.inclusion_["wrong"] < 0.3 < 0.9 < ranker.inclusion_["count"]
    assert ranker.effect("bowl", [np.nan])["upper"].item() < 0
    # The draws that are kept are the ones whose risk the chain saw.
    risk = plain_risk(ranker.score_draws(X, None), amount > 1)
    np.testing.assert_allclose(risk, ranker.idata_.posterior["risk"].values.ravel(), atol=2e-4)


def test_signs_refer_to_score_samples_for_every_outcome(table):
    X, amount = table
    times = pd.DataFrame({"time": np.exp(-amount), "event": np.arange(len(X)) % 4 > 0})
    for ranker, y in (
        (GibbsRanker(pos_label="a", **SHORT), np.where(amount > 1, "a", "b")),
        (OrdinalRanker(**SHORT), amount),
        (SurvivalRanker(**SHORT), times),
    ):
        assert_monotone(ranker.set_params(monotone=SIGNS).fit(X, y), X)
        assert ranker.summary().loc["count", "direction"] < -0.8
        assert ranker.inclusion_["count"] > 0.9


@quick_and_full
@pytest.mark.parametrize(("moves", "df"), [("jumps", None), ("surrogate", None), ("surrogate", 4)])
def test_sampling_matches_enumeration(moves, df, effort, monkeypatch):
    X, y = tiny_problem()
    X[::6, 1] = np.nan
    settings = {"prior": SpikeSlab(0.8, slab_df=df), "inverse_temperature": 25}
    model = ranking_model(X, y, monotone={0: 1, 1: 1, 3: -1}, dictionary="legendre", **settings)
    problem = parts_of(model).problem
    exact = enumerate_blocks(
        terms_of(problem), [6, 6, 0, 1], y, 25, paper_mass(0.8), df, draws=effort.draws(100_000)
    )
    monkeypatch.setattr(adaptation, "_suits_full_surrogate", lambda target: moves == "surrogate")
    # Surrogate transitions cannot reach the empty model, so a few jumps stay.
    work = {"jumps": 8, "transitions": 8} if moves == "surrogate" else {}
    inclusion, risk = run_chain(problem, effort.draws(160_000 if work else 40_000), **work)
    assert_agree(inclusion, exact[0], within=0.015 * effort.slack)
    assert_agree(risk, exact[1], within=0.002 * effort.slack)


def test_the_models_density_ignores_the_signs_of_a_monotone_block():
    X, y = tiny_problem()
    model = ranking_model(X, y, monotone={0: 1}, dictionary="linear", inverse_temperature=25)
    logp = model.compile_logp(model.potentials)
    for sign in (1, -1):
        point = {"included": np.int8([1, 0, 0, 0]), "coefficient": np.full(4, sign * 0.5)}
        assert logp(point) == pytest.approx(-25 * plain_risk(X[:, 0], y))


@pytest.mark.parametrize("floor", [-2, 0, 0.5, 34, 50])
def test_truncated_normals(floor):
    rng, law = generator(), truncnorm(floor, np.inf)
    mean = sample_mean([draw_above(floor, rng) for _ in range(6000)])
    assert_agree(mean, law.mean(), within=0.06 * law.std())
    assert log_twice_above(floor) == pytest.approx(np.log(2) + norm.logsf(floor), abs=1e-7)


@pytest.mark.parametrize(
    ("monotone", "message"),
    [
        ({"nope": 1}, "monotone names columns that X lacks: 'nope'"),
        ({"site": 1}, "levels of 'site' have none"),
        ({"bowl": 2}, "got 2 for 'bowl'"),
        ({"bowl": True}, "got True for 'bowl'"),
        (["bowl"], "must map columns"),
    ],
)
def test_bad_constraints_are_named(table, monotone, message):
    with pytest.raises(ValueError, match=message):
        quick(monotone=monotone).fit(table[0], table[1] > 1)


@pytest.mark.parametrize("labels", [("a", "b"), (2, 3)])
def test_recoded_labels_are_refused(table, labels):
    ranker = quick(monotone=SIGNS, pos_label=labels[0])
    with pytest.raises(ValueError, match="signs of monotone are in doubt"):
        VotingClassifier([("r", ranker)]).fit(table[0], np.where(table[1] > 1, *labels))
