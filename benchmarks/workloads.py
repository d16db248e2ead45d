"""Time some calls in whichever version of concordant is imported. `releases` runs this module.

For each name that it reads, it prints a line of JSON: the CPU seconds, the process's peak GiB, and
whether a fit converged. The line is empty if the version lacks the call.
"""

import json
import resource
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import concordant
from benchmarks import data
from benchmarks.simulations import graded_truth, sparse_truth
from benchmarks.timing import limited, timed
from concordant import combiners, models

# Does all that is not timed, and returns the call that is.
type Workload = Callable[[], Callable[[], Any]]

QUIET: dict[str, Any] = {"random_state": 0, "progressbar": False, "n_jobs": 1}
_MOST_SECONDS = 400
# A call that is quicker than this is repeated, and its least time counts.
_QUICK_SECONDS, _REPEATS = 1.0, 5


def _fit(kind: str, X: Any, y: Any, **rows: Any) -> Callable[[], Any]:
    return partial(getattr(concordant, kind)(**QUIET).fit, X, y, **rows)


def _real(folder: Path | None, name: str) -> Callable[[], Any]:
    kind = "SurvivalRanker" if name in data.WIDE_SURVIVAL else "GibbsRanker"
    return _fit(kind, *data.load(folder, name))


def _discover(folder: Path | None, name: str) -> Callable[[], Any]:
    discover, ranker, table = models.discover, models.GibbsRanker(**QUIET), data.load(folder, name)
    return lambda: discover(ranker, *table).ranker


def _amount(step: float = 0.0, largest: float | None = None) -> Callable[[], Any]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 10))
    y = X[:, 0] + step * (X[:, 1] > 0.3) + rng.normal(size=1000)
    y[0] = largest or y[0]
    return _fit("OrdinalRanker", X, y)


def _matched_panel() -> Callable[[], Any]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3, 3))
    chosen = (X[..., 0] + X[..., 1] / 2 + rng.gumbel(size=(3000, 3))).argmax(axis=1)
    y, panel = np.arange(3) == chosen[:, None], concordant.Panel(models.GibbsRanker(**QUIET), 2)
    return partial(panel.fit, X.reshape(-1, 3), y.ravel(), strata=np.arange(3000).repeat(3))


def _combine(kind: str, n: int, method: str) -> Callable[[], Any]:
    rng = np.random.default_rng(0)
    X = rng.random((n, 6))
    truth = np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2]
    predictions, y = truth[:, None] + rng.normal(0, 0.2, (n, 4)), truth + rng.normal(0, 0.2, n)
    fit = partial(getattr(combiners, kind)().fit, X, predictions, y)
    return fit if method == "fit" else partial(getattr(fit(), method), X, predictions)


def _consensus(n: int) -> Callable[[], Any]:
    X, y = graded_truth(n, 30, seed=3)
    return partial(concordant.ConsensusClassifier(random_state=0).fit, X, y)


def _call(name: str, n: int, d: int) -> Callable[[], Any]:
    X, y = sparse_truth(n, d, seed=2, correlation=0.3)
    X, ranker = pd.DataFrame(X).add_prefix("v"), models.GibbsRanker(**QUIET)
    priors = {"auto": "auto", "paper": models.SpikeSlab()}
    studies = {
        "fit": lambda: partial(ranker.fit, X, y),
        "compare_priors": lambda: partial(models.compare_priors, X, y, priors, **QUIET),
        "validate": lambda: partial(models.validate, ranker, X, y, **QUIET),
        "certify": lambda: partial(models.certify, X, y, ranker, random_state=0),
        "Panel.fit": lambda: partial(concordant.Panel(ranker).fit, X, y),
    }
    if name in studies:
        return studies[name]()
    ranker.fit(X, y)
    if name == "save and load":
        path = Path(tempfile.mkdtemp()) / "ranker.nc"
        return lambda: (ranker.save(path), ranker.load(path), path.unlink())
    if name == "the tables":
        return lambda: (ranker.summary(), ranker.effect("v0"), ranker.explain(X.iloc[0]))
    many = X.sample(int(name.split()[1].replace(",", "")), replace=True, random_state=0)
    ranker.predict_proba(X)  # The first call tabulates the effects.
    return partial(ranker.predict_proba, many)


def workloads(folder: Path | None) -> dict[str, dict[str, Workload]]:
    """Return them by kind, and then by name."""
    small, wide, tall = (200, 20), (100, 20_000), (20_000, 30)
    names = "fit", "compare_priors", "validate", "certify", "Panel.fit", "save and load"
    names += "the tables", "predict 1 row", "predict 1,000 rows"
    real = data.WIDE + data.COUNTS + data.WIDE_SURVIVAL if folder else []
    sparse = ["gravier_breast", "golub_leukemia"] if folder else []
    return {
        "wide": {name: partial(_real, folder, name) for name in real},
        "slow": {
            **({"caravan": partial(_real, folder, "caravan")} if folder else {}),
            **{f"discover, {name}": partial(_discover, folder, name) for name in sparse},
            "an amount, 1,000 x 10": _amount,
            "with a step": partial(_amount, step=6),
            "with one huge value": partial(_amount, largest=1e9),
            "Panel on 3,000 matched sets": _matched_panel,
        },
        "calls": {
            f"{name}, {n:,} x {d:,}": partial(_call, name, n, d)
            for n, d in (small, wide, tall)
            for name in names
        },
        "consensus": {
            **{
                f"{kind}.{method}, {n:,} rows": partial(_combine, kind, n, method)
                for kind in ("MixCobra", "StackedCobra")
                for method in ("fit", "predict")
                for n in (500, 10_000)
            },
            "ConsensusClassifier.fit, 300 x 30": partial(_consensus, 300),
        },
    }


def _measure(workload: Workload) -> list[Any]:
    try:
        call = workload()
    except AttributeError:
        return []
    runs = [timed(call)]
    if runs[0][1] < _QUICK_SECONDS:
        runs += [timed(call) for _ in range(_REPEATS - 1)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    converged = runs[0][0].diagnose().converged if hasattr(runs[0][0], "diagnose") else None
    return [min(seconds for _, seconds in runs), peak, converged]


def main(folder: str, kind: str) -> None:
    warnings.simplefilter("ignore")
    if kind != "consensus":
        # Compile or load the sampler, with and without its surrogate.
        for n in (60, 400):
            models.GibbsRanker(**QUIET).fit(*sparse_truth(n, 20, seed=0))
    own = workloads(Path(folder) if folder else None)[kind]
    for name in sys.stdin:
        found = limited(partial(_measure, own[name.strip()]), _MOST_SECONDS)
        print(json.dumps(found or []), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
