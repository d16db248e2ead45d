"""Running chains in rounds, until the verdict passes."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm

from concordant._limits import require_memory
from concordant._progress import progress_bar
from concordant.models._draws import Draws
from concordant.models._model import parts_of
from concordant.models._problem import Problem
from concordant.models._runner import Runner, keeping_log_levels
from concordant.models._steps import ranking_steps
from concordant.models._terms import dense_terms
from concordant.models._threads import count_threads, one_blas_thread
from concordant.models._verdict import Diagnosis, judge

# Draws over all chains: in the first round, and the most that are kept before thinning.
_FIRST_DRAWS, _MOST_DRAWS = 1200, 10_000
_WATCHED_ROWS = 5
# The R-hat past which a first round is put down to too short a warm-up.
_APART = 1.1


class Run(NamedTuple):
    """The draws so far. Arrays have a chain axis and a draw axis."""

    draws: Draws
    risk: np.ndarray
    scores: np.ndarray  # of the training rows `watched`, along a last axis
    watched: np.ndarray
    stats: dict[str, np.ndarray]


def _gather(problem: Problem, runners: list[Runner]) -> Run:
    covariates, values, stats = zip(*(r for runner in runners for r in runner.records), strict=True)
    sizes = np.fromiter(map(len, covariates), dtype=np.int64)
    start = problem.design.start
    draws = Draws(len(runners), start, sizes, np.concatenate(covariates), np.concatenate(values))
    names = [name for method in runners[0].step.methods for name in method.stats_dtypes_shapes]
    table = dict(zip(names, np.moveaxis(draws.by_chain(np.array(stats)), -1, 0), strict=True))
    rows = np.unique(np.linspace(0, problem.order.size - 1, _WATCHED_ROWS).astype(np.intp))
    terms = dense_terms(problem.design, np.arange(start.size - 1), rows)
    scores = draws.by_chain(draws.coefficients @ (terms - problem.basis.centre[:, None]))
    risk = table.pop("discordant_pairs") * problem.risk_per_pair
    del table["score_sd"]
    table = {name: counts.astype(np.int64) for name, counts in table.items()}
    return Run(draws, risk, scores, problem.order[rows], table)


def diagnose_run(run: Run, names: Any) -> Diagnosis:
    """Judge a run whose draws' covariates have these names."""
    traces = {"risk": run.risk, "model_size": run.draws.by_chain(run.draws.sizes)}
    traces |= {f"the score of row {row}": run.scores[..., i] for i, row in enumerate(run.watched)}
    moves = [name.removesuffix("_tried") for name in run.stats if name.endswith("_tried")]
    acceptance = {
        move: run.stats[f"{move}_accepted"].sum() / tried
        for move in moves
        if (tried := run.stats[f"{move}_tried"].sum())
    }
    return judge(traces, run.draws, names, pd.Series(acceptance, name="acceptance", dtype=float))


def sample_chains(
    model: pm.Model,
    *,
    draws: int | None,
    tune: int,
    chains: int,
    budget: float,
    n_jobs: int | None,
    rng: np.random.Generator,
    progressbar: bool,
) -> Run:
    """Take `draws` draws a chain or, given None, sample until converged or out of `budget`.

    The budget counts first rounds, so that it is the same on every machine.
    """
    problem, step = parts_of(model).problem, ranking_steps(model)
    first = extra = draws or max(_FIRST_DRAWS // chains, 100)
    most, thinning, retuned = max(_MOST_DRAWS // chains, first), 1, False
    size = problem.law.size_probability @ np.arange(len(problem.basis) + 1)
    width = problem.design.start[-1] / len(problem.basis)
    with (
        one_blas_thread(),
        keeping_log_levels(),
        progress_bar(progressbar, "Sampling", total=0, unit="draw") as bar,
        ThreadPoolExecutor(count_threads(n_jobs, chains), "concordant") as pool,
        ExitStack() as running,
    ):

        def start(points: list[Any], tune: int) -> list[Runner]:
            running.close()
            bar.total += chains * tune
            return [
                running.enter_context(closing(Runner(model, step, tune, point, own, bar)))
                for point, own in zip(points, rng.spawn(chains), strict=True)
            ]

        runners = start([None] * chains, tune)
        while True:
            kept = chains * (len(runners[0].records) + extra)
            job = f"Keeping {kept} draws of {size:.0f} covariates"
            require_memory(kept * (1000 + 32 * size * width), job)
            bar.total += chains * extra
            jobs = {pool.submit(runner.extend, extra) for runner in runners}
            # Waiting in short spells lets Ctrl-C through, whichever thread it reaches.
            while jobs:
                done, jobs = wait(jobs, timeout=0.1)
                for finished in done:
                    finished.result()
            run = _gather(problem, runners)
            length, left = run.risk.shape[1], budget * first / thinning
            if draws or length + 1 > left:
                return run
            diagnosis = diagnose_run(run, range(len(problem.basis)))
            if (shortfall := diagnosis.shortfall) <= 1:
                return run
            apart = length == first and diagnosis.quantities["r_hat"].max() > _APART
            if apart and tune and not retuned and "leap" in diagnosis.acceptance:
                # Some chain fitted its surrogate before it had arrived. Warm up once more.
                runners, retuned = start([runner.point for runner in runners], 3 * tune), True
                continue
            # Early estimates of the shortfall are rough, so no round trusts them far.
            wanted = min(length * float(np.clip(0.75 * shortfall, 1.12, 6)), left)
            factor = int(np.ceil(wanted / most))
            for runner in runners:
                runner.thin(factor)
            thinning, size = thinning * factor, run.draws.sizes.mean()
            extra = max(1, int(wanted / factor) - length // factor)
