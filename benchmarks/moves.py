"""What each kind of move, and each adaptation, buys."""

from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks import ranker_peers as peers
from benchmarks import simulations
from benchmarks.timing import timed
from concordant import GibbsRanker
from concordant.models._moves import adaptation, slices
from concordant.models._moves.jumps import ATTEMPTS
from concordant.models._moves.leaps import surrogate
from concordant.models._posterior.diagnosis import LEAST_ESS, MOST_ERROR

TABLES = {
    "wide, sparse": partial(simulations.sparse_truth, 150, 1000, correlation=0.6),
    "wide, diffuse": partial(simulations.diffuse_truth, 80, 1000),
    "wide, collinear": partial(simulations.collinear_truth, 120, 600),
    "tall": partial(simulations.graded_truth, 2000, 20),
    "tall, one dominant": partial(simulations.dominant_truth, 800, 12),
    "tall, collinear": partial(simulations.collinear_truth, 1500, 18),
    "discrete": partial(simulations.discrete_truth, 1500, 40),
}


def _switches() -> dict[str, tuple[Any, str, Any]]:
    """For each thing that can be left out: a module, one of its names, and a value that does so."""
    jumps = {
        name: (adaptation, "_SHARES", adaptation._SHARES * (np.array(ATTEMPTS) != name))
        for name in ATTEMPTS[1:]
    }
    return jumps | {
        "slice": (slices, "_SLICES", (0, 0)),
        "turn": (slices, "_TURNS", (0, 0)),
        "leap": (adaptation.Adaptation, "_room", lambda *_: 0),
        "neighbours within a leap": (surrogate, "_NEIGHBOURS", ((0, 1), (0, 1))),
        "prospects": (adaptation, "conditional_prospects", lambda *_: None),
        "warm start": (adaptation, "_WARM_START", 1.0),
        "greedy leaps": (adaptation, "_ARRIVED", 0.0),
        "leap length": (adaptation, "_LEAP_GAIN", 0.0),
    }


def _cost(ranker: GibbsRanker, sample: Any) -> float:
    """CPU seconds of a short run, times how many such runs the verdict would need."""
    verdict, seconds = timed(lambda: ranker._fit_sample(sample, calibrate=False).diagnose())
    errors = (verdict.inclusion["mcse"].nlargest(3) / MOST_ERROR) ** 2
    return seconds * max(errors.mean(), LEAST_ESS / verdict.quantities["ess_bulk"].min())


def moves(data: Path | None, quick: bool) -> pd.DataFrame:
    """The time to a given precision without each move or adaptation, over the time with all.

    Geometric means over three simulated tables of each kind, with the automatic choices.
    """
    peers.warm_up()
    switches, found = _switches(), []
    for kind in list(TABLES)[: 1 if quick else None]:
        for seed in range(1 if quick else 3):
            X, y = TABLES[kind](seed=seed)
            chosen = peers.ranker(X, y, draws=1, tune=0)
            ranker = GibbsRanker(
                dictionary=chosen.dictionary_,
                prior=chosen.prior_,
                inverse_temperature=chosen.inverse_temperature_,
                draws=300,
                progressbar=False,
            )
            sample = ranker._read(X, y)
            whole = np.mean(
                [np.log(_cost(ranker.set_params(random_state=s), sample)) for s in (1, 2)]
            )
            for name, switch in switches.items():
                with mock.patch.object(*switch):
                    found.append((name, kind, np.log(_cost(ranker, sample)) - whole))
    table = pd.DataFrame(found, columns=["without", "table", "ratio"])
    return np.exp(table.pivot_table("ratio", "without", "table", sort=False)).round(2)


SUITES = {"moves": moves}
