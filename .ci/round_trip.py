"""Fit, save and load once. CI runs this at the lowest versions that pyproject.toml declares."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from concordant import ConsensusClassifier, GibbsRanker

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "dose": rng.normal(size=120),
        "site": rng.choice(["east", "west", None], 120),
        "grade": pd.cut(rng.random(120), 3, labels=["low", "fair", "high"]),
        "seen": pd.date_range("2020", periods=120),
    }
)
y = np.where(3 * X["dose"] + rng.logistic(size=120) > 0, "yes", "no")

ranker = GibbsRanker(draws=100, random_state=0, progressbar=False).fit(X, y)
with tempfile.TemporaryDirectory() as folder:
    ranker.save(Path(folder) / "ranker.nc")
    loaded = GibbsRanker.load(Path(folder) / "ranker.nc")
np.testing.assert_array_equal(loaded.predict_proba(X), ranker.predict_proba(X))
assert loaded.score(X, y) > 0.8
assert loaded.summary().index[0] == "dose"
loaded.plot_effects(top=2)
assert ConsensusClassifier(random_state=0).fit(X, y).score(X, y) > 0.7
