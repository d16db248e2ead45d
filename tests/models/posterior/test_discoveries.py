import numpy as np
import pandas as pd
import pytest
from seeds import generator, seed
from small_fits import empty, quick

from concordant import GibbsRanker, OrdinalRanker, SurvivalRanker
from concordant.models import BetaBinomial, Dense, SpikeSlab

SHORT = {"draws": 100, "chains": 2, "tune": 30, "random_state": seed(), "progressbar": False}


def copies(n=120, d=40):
    rng = generator(2)
    X = rng.normal(size=(n, d))
    X[:, 1:3] = -3 * X[:, :1]
    return X, X[:, 0] + X[:, -1] + 0.3 * rng.normal(size=n)


@pytest.mark.parametrize("kind", [GibbsRanker, OrdinalRanker, SurvivalRanker])
def test_copies_are_one_finding_and_a_file_keeps_it(kind, tmp_path):
    X, signal = copies()
    times = pd.DataFrame({"time": np.exp(-signal), "event": np.arange(120) % 5 > 0})
    y = {GibbsRanker: signal > 0, OrdinalRanker: signal, SurvivalRanker: times}[kind]
    ranker = kind(prior=SpikeSlab(0.5), inverse_temperature=150, **SHORT).fit(X, y)
    table = ranker.discoveries()
    assert set(map(frozenset, table["covariates"])) == {
        frozenset(["x0", "x1", "x2"]),
        frozenset(["x39"]),
    }
    models = ranker.top_models(None)
    for names, probability in zip(table["covariates"], table["probability"], strict=True):
        holds = [bool(set(names) & set(model)) for model in models["covariates"]]
        assert probability == pytest.approx(models["probability"][holds].sum())
    np.testing.assert_allclose(table["fdr"], (1 - table["probability"]).expanding().mean())
    ranker.save(tmp_path / "r.nc")
    assert kind.load(tmp_path / "r.nc").discoveries().equals(table)


def test_a_stricter_level_keeps_the_head_of_the_list():
    rng = generator()
    X = rng.normal(size=(150, 20))
    y = X[:, :6] @ np.linspace(2, 0.4, 6) + rng.logistic(size=150) > 0
    ranker = quick(inverse_temperature=400).fit(X, y)
    loose, strict = ranker.discoveries(0.3), ranker.discoveries(1e-4)
    assert 0 < len(strict) < len(loose) and strict.equals(loose.head(len(strict)))


def test_what_the_prior_assumed_is_no_finding(tmp_path):
    X, signal = copies(d=12)
    X = X[:, 2:]
    eager = quick(prior=BetaBinomial(9, 1000), inverse_temperature=120).fit(X, signal > 0)
    assert (eager.inclusion_ > 0.6).all()
    assert set(eager.discoveries(0.3)["covariates"]) == {("x0",), ("x9",)}

    forced = quick(prior=SpikeSlab(0.5, forced=[0, 4]), inverse_temperature=150).fit(X, signal > 0)
    forced.save(tmp_path / "r.nc")
    table = GibbsRanker.load(tmp_path / "r.nc").discoveries()
    assert table["covariates"].tolist() == [("x9",), ("x0",), ("x4",)]
    assert table["forced"].tolist() == table["probability"].isna().tolist() == [False, True, True]
    assert quick(prior=Dense()).fit(X, signal > 0).discoveries()["forced"].all()


def test_noise_gives_an_empty_table():
    rng = generator()
    X, y = rng.normal(size=(60, 200)), rng.random(60) < 0.5
    # One chain at a lambda that is far too high stays with some noise.
    overfitted = quick(inverse_temperature=3000, chains=1).fit(X, y)
    assert overfitted.inclusion_.max() > 0.9
    for ranker in (overfitted, GibbsRanker(**SHORT).fit(X, y), empty()[0]):
        table = ranker.discoveries()
        assert table.empty and list(table) == ["covariates", "probability", "fdr", "forced"]
    with pytest.raises(ValueError, match="fdr"):
        overfitted.discoveries(10)
