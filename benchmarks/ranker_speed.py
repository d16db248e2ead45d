"""The ranker's speed: against stock steps, at scale, and through each interface."""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from benchmarks import ranker_peers as peers
from benchmarks.simulations import graded_truth, sparse_truth
from benchmarks.timing import limited, timed
from concordant import GibbsRanker, Panel
from concordant.models import SpikeSlab, certify, compare_priors, ranking_model, validate

QUIET: dict[str, Any] = {"cores": 1, "quiet": True, "compute_convergence_checks": False}
POWERS = [lambda x: x, lambda x: x**2 / 3, lambda x: x**3 / 9, lambda x: x**4 / 27]


def _plain_model(X: np.ndarray, y: np.ndarray, temperature: float) -> tuple[pm.Model, list[Any]]:
    """The paper's posterior written the obvious way, and stock steps for it."""
    (n, d), terms = X.shape, np.stack([f(X) for f in POWERS], axis=2)
    with pm.Model() as model:
        included = pm.Bernoulli("included", 0.5, shape=d, initval=np.zeros(d, dtype=int))
        theta = pm.Normal("theta", shape=(d, 4), initval=np.full((d, 4), 0.5))
        k = included.sum()
        pm.Potential("size", k * np.log(0.9) + pt.gammaln(k + 1) + pt.gammaln(d - k + 1))
        score = terms.reshape(n, -1) @ (theta * included[:, None]).ravel()
        gap = score[np.flatnonzero(y)][:, None] - score[np.flatnonzero(~y)]
        wrong = (gap < 0).sum() + pt.eq(gap, 0).sum() / 2
        pm.Potential("ranking", -temperature * pm.Deterministic("risk", 2 * wrong / (n * (n - 1))))
        return model, [pm.BinaryGibbsMetropolis([included]), pm.Metropolis([theta])]


def _effective_rate(
    model: pm.Model, draws: int, tune: int, step: Any = None
) -> tuple[float, float]:
    sample = partial(pm.sample, model=model, step=step, var_names=["risk"], random_seed=0, **QUIET)
    with warnings.catch_warnings(action="ignore"):
        sample(2, tune=0, chains=1)
        idata, seconds = timed(lambda: sample(draws, tune=tune, chains=2))
    return float(az.ess(idata)["risk"]) / seconds, float(idata.posterior["risk"].mean())


def steps(data: Path | None, quick: bool) -> pd.DataFrame:
    """Bulk ESS of the risk a CPU second through pm.sample, tuning included, at n = 200 and M = 4.

    Both sample the same posterior, with two chains; each row is one simulated problem.
    """
    peers.warm_up()
    rows = []
    for d, stock_draws in [(20, 3000), (200, 300)][: 1 if quick else None]:
        for seed in range(1 if quick else 3):
            X, y = sparse_truth(200, d, seed)
            settings = {"dictionary": POWERS, "prior": SpikeSlab(0.9), "inverse_temperature": 600}
            own, risk = _effective_rate(ranking_model(X, y, **settings), 3000, 200)
            plain, step = _plain_model(X, y, 600)
            stock, stock_risk = _effective_rate(plain, stock_draws, stock_draws // 3, step)
            rows.append([d, own, stock, own / stock, risk, stock_risk])
    return pd.DataFrame(
        rows, columns=["d", "ours", "stock", "ratio", "mean risk", "stock's mean risk"]
    )


def _fit_at_scale(n: int, d: int) -> list[Any]:
    X, y = sparse_truth(n + 200, d, seed=0) if n < d else graded_truth(n + 20_000, d, seed=0)
    fitted, seconds = timed(lambda: peers.ranker(X[:n], y[:n]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return [seconds, peak, fitted.score(X[n:], y[n:]), fitted.diagnose().converged]


def scale(data: Path | None, quick: bool) -> pd.DataFrame:
    """Default fits on large simulated tables: CPU seconds, the process's peak GiB, and test AUC.

    The wide tables have three effects, and the tall ones 25 of falling size.
    """
    peers.warm_up()
    shrink, rows = 20 if quick else 1, {}
    shapes = [(200, 10_000), (200, 100_000), (10_000, 50), (100_000, 50)]
    for n, d in ((n, d // shrink) if n < d else (n // shrink, d) for n, d in shapes):
        rows[f"{n:,} x {d:,}"] = limited(partial(_fit_at_scale, n, d), 900) or ["out of time"]
    return pd.DataFrame.from_dict(
        rows, orient="index", columns=["seconds", "GiB", "AUC", "converged"]
    )


def _wall(call: Any) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def cores(data: Path | None, quick: bool) -> pd.DataFrame:
    """Wall seconds of one default fit with n_jobs=1 and n_jobs=2."""
    peers.warm_up()
    rows = {}
    for n, d in [(300, 300)] if quick else [(300, 5000), (200_000, 50)]:
        X, y = sparse_truth(n, d, seed=1, correlation=0.6)
        one, two = (_wall(partial(peers.ranker, X, y, n_jobs=jobs)) for jobs in (1, 2))
        rows[f"{n:,} x {d:,}"] = [one, two, one / two]
    return pd.DataFrame(rows, index=["one core", "two cores", "speed-up"]).T


_FIRST_FITS = """
import time
def lap(last=[time.perf_counter()]):
    print(time.perf_counter() - last[0]); last[0] = time.perf_counter()
import numpy as np, pymc; from concordant import GibbsRanker, OrdinalRanker; lap()
X = np.random.default_rng(0).normal(size=(600, 20))
y, quiet = X[:, 0] + X[:, 1] ** 2, {"random_state": 0, "progressbar": False}
GibbsRanker(**quiet).fit(X[:100], y[:100] > 1).predict(X); lap()
GibbsRanker(**quiet).fit(X, y > 1); lap()
GibbsRanker(**quiet).fit(X[:, :1], y > 1); lap()
OrdinalRanker(monotone={0: 1}, interactions="auto", **quiet).fit(X[:200, :5], y[:200]); lap()
"""


def start_up(data: Path | None, quick: bool) -> pd.DataFrame:
    """Wall seconds to import, and then for four fits in a row, in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        run = partial(subprocess.check_output, [sys.executable, "-c", _FIRST_FITS], env=environment)
        rows = {cache: [float(x) for x in run().split()] for cache in ("cold cache", "warm cache")}
    laps = ["import", "100 x 20", "600 x 20", "one column", "amounts, monotone, pairs"]
    return pd.DataFrame(rows, index=laps).T.round(1)


def _time_interfaces(n: int, d: int, folder: Path) -> dict[str, float]:
    X, y = sparse_truth(n, d, seed=2, correlation=0.3)
    X = pd.DataFrame(X).add_prefix("v")
    fitted, seconds = timed(lambda: peers.ranker(X, y))
    trees, row, quiet = (
        peers.forest(X[:2000], y[:2000]),
        X.iloc[[0]],
        GibbsRanker(random_state=0, progressbar=False),
    )
    many = X.sample(min(100_000, 20_000_000 // d), replace=True, random_state=0)
    priors = {"auto": "auto", "paper": SpikeSlab()}

    def typical(call: Any) -> float:
        return float(np.median([timed(call)[1] for _ in range(15)]))

    calls = {
        "ranking_model and pm.sample, 2 x 500": lambda: pm.sample(
            500, chains=2, model=ranking_model(X, y), var_names=["risk"], **QUIET
        ),
        "summary": fitted.summary,
        "effect": lambda: fitted.effect("v0"),
        "substitutes": fitted.substitutes,
        "discoveries": fitted.discoveries,
        "scorecard": fitted.scorecard,
        "save": lambda: fitted.save(folder / "ranker.nc"),
        "load": lambda: GibbsRanker.load(folder / "ranker.nc"),
        "load and diagnose": lambda: GibbsRanker.load(folder / "ranker.nc").diagnose(),
        "certify": lambda: certify(X, y, quiet, random_state=0),
        "validate": lambda: validate(quiet, X, y, random_state=0, progressbar=False),
        "Panel.fit": lambda: Panel(quiet).fit(X, y),
        "compare_priors, two": lambda: compare_priors(
            X, y, priors, random_state=0, progressbar=False
        ),
    }
    return {
        "fit": seconds,
        "predict one row": (one := typical(lambda: fitted.predict_proba(row))),
        "the same / a forest's": one / typical(lambda: trees(row)),
        "predict, for each 100,000 rows": timed(lambda: fitted.predict(many))[1] * 1e5 / len(many),
    } | {name: timed(call)[1] for name, call in calls.items()}


def interfaces(data: Path | None, quick: bool) -> pd.DataFrame:
    """CPU seconds of each call, with defaults, on simulated DataFrames."""
    peers.warm_up()
    shapes = [(200, 20), (100, 20_000), (20_000, 30)][: 1 if quick else None]
    with tempfile.TemporaryDirectory() as folder:
        pm.sample(2, tune=0, chains=1, model=ranking_model(*sparse_truth(50, 20, 0)), **QUIET)
        return pd.DataFrame(
            {f"{n:,} x {d:,}": _time_interfaces(n, d, Path(folder)) for n, d in shapes}
        )


SUITES = {
    "steps": steps,
    "scale": scale,
    "cores": cores,
    "start_up": start_up,
    "interfaces": interfaces,
}
