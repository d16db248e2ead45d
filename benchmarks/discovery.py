"""Whether the findings of `discover` and `discoveries` are true, and how many they are."""

import shutil
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import ranker_peers as peers
from benchmarks.data import COUNTS, WIDE, load
from benchmarks.planted import Planted, plant
from benchmarks.timing import timed
from concordant import GibbsRanker, SurvivalRanker
from concordant.models import discover

SIGNALS = ("four", "two over a background", "twenty", "none")


def _discover(X: Any, y: Any, seed: int, **rows: Any) -> Any:
    kind = SurvivalRanker if isinstance(y, pd.DataFrame) else GibbsRanker
    with warnings.catch_warnings(action="ignore"):
        return discover(kind(progressbar=False), X, y, random_state=seed, **rows)


def by_discover(problem: Planted, seed: int) -> tuple[list[set[str]], bool]:
    found = _discover(problem.X, problem.y, seed, groups=problem.groups)
    return list(map(set, found.sets["covariates"])), found.ranker.diagnose().converged


def by_default_fit(problem: Planted, seed: int) -> tuple[list[set[str]], bool]:
    ranker = peers.ranker(problem.X, problem.y, random_state=seed)
    return list(map(set, ranker.discoveries()["covariates"])), ranker.diagnose().converged


def by_susie(problem: Planted, seed: int) -> tuple[list[set[str]], float]:
    """It needs Rscript on the PATH, with the package susieR."""
    with tempfile.NamedTemporaryFile() as file:
        np.c_[problem.y, problem.X].T.tofile(file.name)
        command = ["Rscript", Path(__file__).with_name("susie.R"), file.name, str(len(problem.X))]
        lines = subprocess.check_output(command, text=True).splitlines()
    return [{f"x{j}" for j in line.split()} for line in lines], np.nan


def _trial(method: Any, data: Path | None, signal: str, design: str, seed: int) -> dict[str, Any]:
    # The first seeds served to design the method, so these are others.
    problem = plant(data, signal, design, 1000 + seed)
    (sets, converged), truth = method(problem, seed), problem.truth
    return {
        "false share": sum(not names & truth for names in sets) / (len(sets) or 1),
        "power": len(truth & set().union(*sets)) / len(truth) if truth else np.nan,
        "fits with a finding": bool(sets),
        "covariates a set": np.mean(list(map(len, sets))) if sets else np.nan,
        "converged": converged,
    }


def _table(data: Path | None, repeats: int, cells: dict[tuple, tuple]) -> pd.DataFrame:
    rows = {}
    for name, (method, signal, design) in cells.items():
        seeds = range(repeats)
        trials = Parallel(-1)(delayed(_trial)(method, data, signal, design, k) for k in seeds)
        rows[name] = pd.DataFrame(trials).astype(float).mean()
    return pd.DataFrame(rows).T.round(3)


def planted(data: Path | None, quick: bool) -> pd.DataFrame:
    """`discover` and SuSiE on 1,000 real columns with planted effects; 60 fits a line."""
    methods = {"discover": by_discover} | ({"SuSiE": by_susie} if shutil.which("Rscript") else {})
    cells = {(s, name): (x, s, "classes") for s in SIGNALS for name, x in methods.items()}
    return _table(data, 1 if quick else 60, cells).rename_axis(["signal", "method"])


def planted_default(data: Path | None, quick: bool) -> pd.DataFrame:
    """`discoveries` of a default fit, on the problems of `planted` that have a signal."""
    cells = {(s,): (by_default_fit, s, "classes") for s in SIGNALS[:3]}
    return _table(data, 1 if quick else 30, cells).rename_axis(["signal"])


def planted_designs(data: Path | None, quick: bool) -> pd.DataFrame:
    """`discover` with four effects, on survival times, linked genotypes and repeated visits."""
    cells = {(x,): (by_discover, "four", x) for x in ("times", "genotypes", "groups")}
    return _table(data, 1 if quick else 30, cells).rename_axis(["design"])


def _shared(one: pd.DataFrame, other: pd.DataFrame) -> int:
    """Count the sets that have a match in the other list: each holds the other's first member."""
    return sum(any(x[0] in y and y[0] in x for y in other["covariates"]) for x in one["covariates"])


def real_findings(data: Path | None, quick: bool) -> pd.DataFrame:
    """`discover` on all rows of the wide sets, with two seeds; CPU seconds are the first's."""
    peers.warm_up()
    rows = {}
    for name in WIDE[:1] if quick else WIDE + COUNTS:
        X, y = load(data, name)
        (one, seconds), other = timed(partial(_discover, X, y, 0)), _discover(X, y, 1)
        members = [set().union(*x.sets["covariates"]) for x in (one, other)]
        rows[name] = {
            "sizes of the sets": ", ".join(map(str, one.sets["size"])),
            "with another seed": ", ".join(map(str, other.sets["size"])),
            "sets in common": _shared(one.sets, other.sets),
            "members in common": f"{len(set.intersection(*members))} of {len(set.union(*members))}",
            "markers": (one.markers["q_value"] <= 0.1).sum(),
            "converged": all(x.ranker.diagnose().converged for x in (one, other)),
            "seconds": round(seconds, 1),
        }
    return pd.DataFrame(rows).T


SUITES = {
    "planted": planted,
    "planted_default": planted_default,
    "planted_designs": planted_designs,
    "real_findings": real_findings,
}
