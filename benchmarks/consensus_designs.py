"""The consensus on blank rows, copies, groups and weights, against a known truth."""

from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

from concordant import ConsensusClassifier, ConsensusFeatures, ConsensusRegressor

_REGRESSORS = [("ridge", Ridge()), ("forest", ExtraTreesRegressor(10, random_state=0))]
_CLASSIFIERS = [
    ("logistic", LogisticRegression()),
    ("forest", ExtraTreesClassifier(10, random_state=0)),
]
_ROWS, _TEST_ROWS = 300, 1500


def _draw(
    rng: np.random.Generator, groups: np.ndarray, effect: float, blank: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return covariates, outcomes, and weights that are larger where the noise is."""
    X = rng.normal(size=(len(groups), 4))
    shift = effect * rng.normal(size=len(groups))[groups]
    y = 1 + X[:, 0] + shift + np.exp(0.3 * X[:, 1]) * rng.normal(size=len(groups))
    idle = rng.random(len(groups)) < blank
    X[idle], y[idle] = 0, 0
    return X, y, np.exp(0.5 * X[:, 1] + 0.5 * rng.normal(size=len(groups)))


def consensus_designs(data: Path | None, quick: bool) -> pd.DataFrame:
    """Coverage of 90% intervals on rows of new groups that are not blank, where one is given."""
    groupings = [(_ROWS, 0.0), (40, 1.0), (10, 1.0), (10, 0.3), (5, 0.3), (5, 0.0), (3, 0.3)]
    rows = []
    designs = product(groupings, (0, 0.5), (False, True), (False, True), range(1 if quick else 6))
    for seed, ((n_groups, effect), blank, copies, weighted, _) in enumerate(designs):
        rng, groups = np.random.default_rng(seed), np.arange(_ROWS) % n_groups
        X, y, weights = _draw(rng, groups, effect, blank)
        new_X, new_y, new_weights = _draw(rng, np.arange(_TEST_ROWS), effect, 0)
        at = rng.choice(_ROWS, 2 * _ROWS) if copies else np.arange(_ROWS)
        model = ConsensusRegressor(_REGRESSORS, random_state=seed).fit(
            X[at],
            y[at],
            groups=groups[at] if n_groups < _ROWS else None,
            sample_weight=weights[at] if weighted else None,
        )
        try:
            low, high = model.predict_interval(new_X).to_numpy().T
        except ValueError:
            coverage = np.nan
        else:
            hits = (low <= new_y) & (new_y <= high)
            coverage = np.average(hits, weights=new_weights if weighted else None)
        rows.append((n_groups, effect, blank > 0, copies, weighted, coverage))
    kinds = ["blank rows", "copies", "weights"]
    found = pd.DataFrame(rows, columns=["groups", "sd of their effect", *kinds, "coverage"])
    parts = {"all": found, **{f"with {kind}": found[found[kind]] for kind in kinds}}
    parts["with all three"] = found[found[kinds].all(axis=1)]
    by = ["groups", "sd of their effect"]
    table = pd.DataFrame(
        {k: x.groupby(by, sort=False)["coverage"].mean() for k, x in parts.items()}
    )
    table.insert(0, "refused", found["coverage"].isna().groupby([found[k] for k in by]).mean())
    return table


def consensus_few_groups(data: Path | None, quick: bool) -> pd.DataFrame:
    """What is learnt of a covariate's effect, when a few groups differ by much more than it."""

    def measure(n_groups: int, seed: int) -> list[float]:
        rng, groups = np.random.default_rng(seed), np.arange(600) % n_groups
        X, y, _ = _draw(rng, groups, 2.0, 0)
        shifts = 1.5 * np.linspace(-1, 1, n_groups)[groups]
        labels = rng.random(600) < expit(X[:, 0] + shifts)
        new = rng.normal(size=(_TEST_ROWS, 4))
        new_labels = rng.random(_TEST_ROWS) < expit(new[:, 0] + rng.choice(shifts, _TEST_ROWS))
        amounts = ConsensusRegressor(_REGRESSORS, random_state=seed).fit(X, y, groups=groups)
        classes = ConsensusClassifier(_CLASSIFIERS, random_state=seed).fit(X, labels, groups=groups)
        step = ConsensusFeatures(_REGRESSORS, random_state=seed)
        feature = step.fit_transform(X, y, groups=groups)[:, -1]
        return [
            np.polyfit(new[:, 0], amounts.predict(new), 1)[0],
            roc_auc_score(new_labels, classes.predict_proba(new)[:, 1])
            - roc_auc_score(new_labels, new[:, 0]),
            np.corrcoef(feature, X[:, 0])[0, 1] if np.ptp(feature) > 1e-9 else 0.0,
        ]

    rows = {
        n_groups: np.mean([measure(n_groups, seed) for seed in range(1 if quick else 8)], axis=0)
        for n_groups in (2, 3, 5, 10)
    }
    columns = ["slope (truly 1)", "AUC less the true score's", "feature's correlation with x"]
    return pd.DataFrame(rows, columns).T.rename_axis("groups")


SUITES: dict[str, Callable[[Path | None, bool], pd.DataFrame]] = {
    suite.__name__: suite for suite in (consensus_designs, consensus_few_groups)
}
