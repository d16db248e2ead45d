"""What each kind of move, and each adaptation, buys."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks import ranker_peers as peers
from benchmarks import simulations
from benchmarks.data import load
from benchmarks.timing import timed
from concordant import GibbsRanker
from concordant.models import AutoPrior, Dense
from concordant.models._estimators.base import read_as
from concordant.models._inference import rounds
from concordant.models._inference.fit import fit_posterior
from concordant.models._inference.settings import Settings
from concordant.models._moves import adaptation, exchanges, jumps, slices
from concordant.models._moves.surrogate import fit
from concordant.models._posterior.diagnosis import LEAST_ESS, MOST_ERROR

SIMULATED = {
    "collinear": partial(simulations.collinear_truth, 1500, 18),
    "one dominant": partial(simulations.dominant_truth, 800, 12),
    "discrete": partial(simulations.discrete_truth, 1500, 40),
    "dense prior": partial(simulations.diffuse_truth, 80, 100),
    "30,000 rows": partial(simulations.graded_truth, 30_000, 30),
}
REAL = ("hmp_sex", "gravier_breast", "golub_leukemia")
PRIORS = {"golub_leukemia": AutoPrior(5), "dense prior": Dense()}
# Problems on which only the move that was made for them is left out.
SPECIAL = {
    "dense prior": ["nudge"],
    "30,000 rows": ["its greedy burn-in"],
}


def _switches() -> dict[str, tuple[Any, str, Any]]:
    """For each thing that can be left out: a module, one of its names, and a value that does so."""
    attempts = {
        name: (adaptation, "_SHARES", adaptation._SHARES * (np.array(jumps.ATTEMPTS[:3]) != name))
        for name in jumps.ATTEMPTS[1:3]
    }
    return attempts | {
        "joint update": (adaptation, "_JOINT_UPDATES", 0.0),
        "correlated partners": (exchanges, "_UNCORRELATED", 1e6),
        "several births at once": (jumps, "MOST_CHANGED", 1),
        "informed births": (adaptation, "conditional_proposal", lambda *_: None),
        "slice": (slices, "_SLICES", (0, 0)),
        "rotation": (slices, "_ROTATIONS", (0, 0)),
        "stretch": (slices, "_STRETCHES", (0, 0)),
        "conditional probabilities": (rounds, "_share_schedule", lambda *_: None),
        "surrogate transition": (adaptation.Adaptation, "_surrogate_terms", lambda *_: 0),
        "its collinear neighbours": (fit, "_NEIGHBOURS", ((0, 1), (0, 1))),
        "its greedy burn-in": (adaptation, "_GREEDY_UNTIL", 0.0),
        "its adapted length": (adaptation, "_LENGTH_GAIN", 0.0),
        "pooling between rounds": (rounds, "_share_proposals", lambda *_: None),
    }


def _log_cost(sample: Any, settings: Settings, seed: int) -> float:
    """Log of the CPU seconds of a short run, times how many such runs convergence would need."""
    run = partial(fit_posterior, sample, replace(settings, random_state=seed), calibrate=False)
    found, seconds = timed(lambda: run().posterior.diagnosis)
    errors = (found.inclusion["mcse"].nlargest(3) / MOST_ERROR) ** 2
    return np.log(seconds * max(errors.mean(), LEAST_ESS / found.quantities["ess_bulk"].min()))


def moves(data: Path | None, quick: bool) -> pd.DataFrame:
    """The time to a given precision without each move or adaptation, over the time with all.

    Geometric means over four seeds, from fits with `budget=3` and without the automatic choices.
    """
    peers.warm_up()
    kinds, found = [*SIMULATED, *(REAL if data else ())], []
    for kind in kinds[: 1 if quick else None]:
        for seed in range(1 if quick else 4):
            X, y = SIMULATED[kind](seed=seed) if kind in SIMULATED else load(data, kind)
            chosen = peers.ranker(X, y, prior=PRIORS.get(kind, "auto"), draws=1, tune=0)
            fixed = ("dictionary", "prior", "inverse_temperature")
            ranker = GibbsRanker(**{x: getattr(chosen, f"{x}_") for x in fixed}, budget=3)
            settings = replace(Settings.of(ranker), progressbar=False)
            cost = partial(_log_cost, read_as(ranker, X, y), settings)
            whole = np.mean([cost(100 * k + seed) for k in (1, 2, 3)])
            for name in SPECIAL.get(kind, switches := _switches()):
                with mock.patch.object(*switches[name]):
                    found.append((name, kind, cost(seed) - whole))
    table = pd.DataFrame(found, columns=["without", "table", "ratio"])
    return np.exp(table.pivot_table("ratio", "without", "table", sort=False)).round(2)


SUITES = {"moves": moves}
