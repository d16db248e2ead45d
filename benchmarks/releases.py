"""This checkout beside earlier releases. Each runs the same `workloads` in a process of its own."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.workloads import workloads

_ROOT = Path(__file__).resolve().parents[1]
_COMMITS = {"0.2.0": "8850dba", "0.3.0": "9efb14d"}
# For each kind of workload, the releases that run it. The first is the base of the ratio.
_KINDS = {"wide": ["0.3.0"], "slow": ["0.3.0"], "calls": ["0.3.0"], "consensus": ["0.2.0", "0.3.0"]}
_FIRST_FITS = """
import time, numpy as np
from concordant import GibbsRanker
X = np.random.default_rng(0).normal(size=(600, 500))
for rows, columns in (100, 500), (600, 20):
    start, x = time.process_time(), X[:rows, :columns]
    GibbsRanker(random_state=0, progressbar=False, n_jobs=1).fit(x, x[:, 0] + x[:, 1] ** 2 > 1)
    print(time.process_time() - start)
"""


def _install(folder: Path, commit: str | None) -> None:
    """Lay a commit's source, or the checkout's, out as a package, beside today's benchmarks."""
    source = _ROOT
    if commit:
        archive = subprocess.check_output(["git", "archive", commit], cwd=_ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(source := folder / "source", filter="data")
    places = {"src/concordant": "", "models": "models", "combiners": "combiners"}
    for origin, place in places.items():
        no_cache = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source / origin, folder / "concordant" / place, ignore=no_cache)
    shutil.copytree(_ROOT / "benchmarks", folder / "benchmarks")


def _start(folder: Path, *arguments: str) -> subprocess.Popen:
    options: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, **options)


def _take_turns(folders: dict[str, Path], data: Path | None, kind: str) -> dict[str, dict]:
    """Give each call to one version after another, so that a change in the machine hits all."""
    arguments, rows = ("-m", "benchmarks.workloads", str(data.resolve()) if data else "", kind), {}
    with ExitStack() as stack:
        workers = {k: stack.enter_context(_start(x, *arguments)) for k, x in folders.items()}
        for call in workloads(data)[kind]:
            row = rows[call] = {}
            for version, worker in workers.items():
                print(call, file=worker.stdin, flush=True)
                if found := json.loads(worker.stdout.readline()):
                    row |= {version: found[0], f"GiB, {version}": found[1]}
                    row.setdefault("converged", found[2])
    return rows


def releases(data: Path | None, quick: bool) -> pd.DataFrame:
    """CPU seconds and peak GiB of each call, now and in earlier releases, and the ratio of times.

    The first two rows are the first fits after installing. It needs the repository's history.
    """
    kinds = {"consensus": _KINDS["consensus"]} if quick else _KINDS
    rows: dict[str, dict[str, object]] = {}
    with tempfile.TemporaryDirectory() as name:
        folders = {version: Path(name) / version for version in ("now", *_COMMITS)}
        for version, folder in folders.items():
            _install(folder, _COMMITS.get(version))
        for version in () if quick else ("now", "0.3.0"):
            first, later = map(
                float, _start(folders[version], "-c", _FIRST_FITS).communicate()[0].split()
            )
            rows.setdefault("first fit, 100 x 500", {})[version] = first
            rows.setdefault("next fit, 600 x 20", {})[version] = later
        for kind, earlier in kinds.items():
            rows |= _take_turns({k: folders[k] for k in ("now", *earlier)}, data, kind)
    table = pd.DataFrame.from_dict(rows, orient="index")
    table["ratio"] = table["now"] / np.where(table["0.2.0"].isna(), table["0.3.0"], table["0.2.0"])
    return table[["now", "0.3.0", "0.2.0", "ratio", "GiB, now", "GiB, 0.3.0", "converged"]]


SUITES = {"releases": releases}
