"""How well the effect curves and their bands recover known additive effects."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

SHAPES = {
    "line": lambda x: x,
    "bowl": lambda x: x**2,
    "wave": lambda x: np.sin(np.pi * x),
    "plateau": lambda x: np.tanh(3 * x),
}
# Rows, columns, and the standard deviation of the true log odds.
SETTINGS = [(200, 10, 3.0), (1000, 10, 1.5), (1000, 10, 3.0), (200, 500, 3.0)]
_REPEATS, _NULLS = 10, 20


def measure(n: int, d: int, strength: float, seed: int) -> pd.DataFrame:
    """Fit one simulated table, and compare each curve with the truth on the training rows."""
    from concordant import GibbsRanker

    rng = np.random.default_rng([n, d, seed])
    X, truth = rng.uniform(-1, 1, (n, d)), np.zeros((n, d))
    for j, shape in enumerate(SHAPES.values()):
        effect = shape(X[:, j])
        truth[:, j] = (effect - effect.mean()) / effect.std()
    truth /= truth.sum(axis=1).std()
    y = rng.random(n) < expit(strength * truth.sum(axis=1))
    ranker = GibbsRanker(random_state=seed, progressbar=False).fit(X, y)

    rows = []
    for j, kind in enumerate([*SHAPES, *["null"] * _NULLS][:d]):
        curve, true = ranker.effect(j, at=X[:, j]), truth[:, j]
        varies = true.any() and curve["effect"].any()
        rows.append(
            {
                "setting": f"{n} x {d}, log odds SD {strength:g}",
                "covariates": "null" if kind == "null" else "true",
                "shape": kind,
                "coverage": np.mean((curve["lower"] <= true) & (true <= curve["upper"])),
                "band width": np.mean(curve["upper"] - curve["lower"]),
                "RMS error": np.sqrt(np.mean((curve["effect"] - true) ** 2)),
                "correlation": np.corrcoef(curve["effect"], true)[0, 1] if varies else np.nan,
                "inclusion": ranker.inclusion_.iloc[j],
            }
        )
    return pd.DataFrame(rows)


def effects(data: Path | None, quick: bool) -> pd.DataFrame:
    """Effect curves of default fits against the truth, with means over covariates and repeats.

    Columns are uniform on [-1, 1]. Four add equally to the log odds: a line, a bowl, a sine wave
    and a plateau. The truth is centred and divided by the true score's standard deviation, so each
    effect has a size near 0.5. Coverage is the share of training rows at which the 90% band holds
    the truth. At most 20 null columns are looked at.
    """
    settings, repeats = (SETTINGS[:1], 2) if quick else (SETTINGS, _REPEATS)
    runs = pd.concat(measure(*setting, seed) for setting in settings for seed in range(repeats))
    runs = pd.concat([runs, runs.assign(setting="all")])
    return runs.groupby(["setting", "covariates"], sort=False).mean(numeric_only=True)


SUITES = {"effects": effects}
