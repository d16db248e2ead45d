"""A file written in format version 1 must keep its results. Never write it or its record anew."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from concordant import GibbsRanker
from concordant.models import SpikeSlab

SAVED = Path(__file__).parents[1] / "saved"
RECORD = json.loads((SAVED / "format_1.json").read_text())
X = pd.DataFrame(
    {
        "dosé $": [0.5, None, -9.0],
        "copy": [0.5, None, -9.0],
        "site": ["a", None, "new"],
        "seen": pd.to_datetime(["2020-03-01", "2020-09-15", None]),
    }
)
RESULTS = {
    "scores": lambda ranker: ranker.score_samples(X),
    "probabilities": lambda ranker: ranker.predict_proba(X),
    "summary": lambda ranker: ranker.summary().drop(columns=["prior", "forced"]),
    "dose": lambda ranker: ranker.effect("dosé $", X["dosé $"]),
    "site": lambda ranker: ranker.effect("site"),
    "seen": lambda ranker: ranker.effect("seen", X["seen"]),
    "substitutes": lambda ranker: ranker.substitutes()[["probability", "best_alone"]],
    "quantities": lambda ranker: ranker.diagnose().quantities,
    "inclusion": lambda ranker: ranker.diagnose().inclusion,
    "acceptance": lambda ranker: ranker.diagnose().acceptance.sort_index(),
}


@pytest.fixture(scope="module")
def ranker():
    return GibbsRanker.load(SAVED / "format_1.nc")


@pytest.mark.parametrize("name", RESULTS)
def test_results_stay_the_same(ranker, name):
    assert_allclose(RESULTS[name](ranker), RECORD[name], rtol=1e-9, atol=1e-12)


def test_labels_and_parameters_stay_the_same(ranker):
    assert (ranker.classes_.tolist(), ranker.pos_label_) == (["ill", "well"], "ill")
    assert ranker.prior_ == ranker.prior == SpikeSlab(0.5, weights={"site": 2}, forced=["seen"])
    assert ranker.substitutes()["covariates"].map(set).tolist() == [{"dosé $", "copy"}]


def test_discoveries_know_what_the_prior_forced(ranker):
    assert ranker.discoveries().query("forced")["covariates"].tolist() == [("seen",)]
    prior = ranker.summary()["prior"]
    assert prior["seen"] == 1 > prior["site"] > prior["copy"] > 0
