"""Files written in format versions 2 to 6 must keep their results. Never write them anew."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import concordant

SAVED = Path(__file__).parents[1] / "saved"
X = pd.DataFrame(
    {
        "dose": [0.5, None, -9.0],
        "age": [0.2, 1.0, 3.0],
        "size": [-1.0, 0.3, 0.0],
        "grade": ["low", "high", None],
        "site": ["a", None, "new"],
    }
)
PREDICTIONS = {
    "GibbsRanker": lambda fit: fit.predict_proba(X),
    "OrdinalRanker": lambda fit: fit.predict(X) == "bad",
    "SurvivalRanker": lambda fit: fit.predict_survival(X, [0.3, 1]),
    "Panel": lambda fit: fit.predict_proba(X),
}


def results(kind, version):
    fit = getattr(concordant, kind).load(SAVED / f"format_{version}_{kind}.nc")
    found = {"scores": fit.score_samples(X), "predictions": PREDICTIONS[kind](fit)}
    found["points"] = fit.scorecard().points["points"][::7]
    if version > 5:
        found["correlations"] = fit._posterior.dependence.correlation
    if kind != "Panel":
        summary, sets = fit.summary(), fit.discoveries()
        found["summary"] = summary.drop(columns=["prior", "forced"])
        found["found"] = sets["probability"]
        if version > 2:
            found |= {"prior": summary["prior"], "correlation": sets["least_correlation"]}
        if version > 3:
            strata = ["north", "south", "new"]
            if kind == "OrdinalRanker":
                found["by stratum"] = fit.predict_proba(X, strata)
            else:
                found["by stratum"] = fit.predict_survival(X, [0.3, 1], strata)
        if version > 4:
            found["tails"] = fit.diagnose().quantities["ess_tail"]
            if kind == "SurvivalRanker":
                found["pathways"] = fit.pathways().astype(float)
        found["verdict"] = [fit.diagnose().held_out, *fit.diagnose().quantities["ess_bulk"]]
    return found


KINDS = {2: PREDICTIONS, 3: ["SurvivalRanker", "Panel"], 4: ["OrdinalRanker", "SurvivalRanker"]}
KINDS |= {5: KINDS[4], 6: ["Panel", "SurvivalRanker"]}


@pytest.mark.parametrize(("kind", "version"), [(x, k) for k in KINDS for x in KINDS[k]])
def test_results_stay_the_same(kind, version):
    record = json.loads((SAVED / f"format_{version}.json").read_text())[kind]
    found = results(kind, version)
    assert found.keys() == record.keys()
    for name, expected in record.items():
        assert_allclose(found[name], expected, rtol=1e-9, atol=1e-12, err_msg=name)
