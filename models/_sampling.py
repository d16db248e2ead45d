"""Running chains through `pm.sample`, in rounds, until the verdict passes.

Each chain has its own steps and its own calls to `pm.sample`, so a later round carries on where
the last one stopped. Chains run in threads: the compiled moves release the interpreter, nothing
is copied, and no process can be left behind.
"""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from copy import copy, deepcopy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from pymc.backends.ndarray import NDArray
from pymc.step_methods.compound import CompoundStep

from concordant._limits import require_memory
from concordant._progress import progress_bar
from concordant.models._compile import kernel
from concordant.models._draws import Draws
from concordant.models._model import parts_of
from concordant.models._problem import Problem
from concordant.models._steps import ranking_steps
from concordant.models._surrogate import dense_terms
from concordant.models._threads import count_threads, one_blas_thread
from concordant.models._verdict import Diagnosis, judge

# Draws over all chains: in the first round, and the most that are kept before thinning.
_FIRST_DRAWS, _MOST_DRAWS = 1200, 10_000
_WATCHED_ROWS = 5
# The R-hat past which a first round is put down to too short a warm-up.
_APART = 1.1
# PyTensor's compiler and PyMC's set-up keep global state.
_PYMC_LOCK = threading.Lock()


class Run(NamedTuple):
    """The draws so far. Arrays have a chain axis and a draw axis."""

    draws: Draws
    risk: np.ndarray
    scores: np.ndarray  # of the training rows `watched`, along a last axis
    watched: np.ndarray
    stats: dict[str, np.ndarray]


class _Cancelled(Exception):
    pass


@kernel
def _compress(
    included: np.ndarray, theta: np.ndarray, start: np.ndarray, spread: float
) -> tuple[np.ndarray, np.ndarray]:
    covariates = np.flatnonzero(included).astype(np.int32)
    values = np.zeros((start[covariates + 1] - start[covariates]).sum(), dtype=np.float32)
    at = 0
    for j in covariates:
        for t in range(start[j], start[j + 1]):
            values[at] = theta[t] / spread if spread > 0 else 0.0
            at += 1
    return covariates, values


class _SizeTrace(NDArray):
    """A trace that needs nothing compiled or converted, since a callback keeps the draws."""

    @classmethod
    def of(cls, model: pm.Model) -> "_SizeTrace":
        size = model["model_size"]
        return cls(
            model=model,
            vars=[size],
            fn=lambda included, theta: [np.count_nonzero(included)],
            var_shapes={size.name: ()},
            var_dtypes={size.name: np.int64},
        )

    def setup(self, draws: int, chain: int, sampler_vars: Any = None) -> None:
        super().setup(draws, chain)

    def record(self, point: Any, sampler_stats: Any = None, *, in_warmup: bool) -> None:
        super().record(point, in_warmup=in_warmup)


class _ChainRunner:
    """One chain, which can be extended and thinned."""

    def __init__(self, model: pm.Model, step: CompoundStep, rng: np.random.Generator) -> None:
        self.model, self.rng = model, rng
        self.step = CompoundStep(map(copy, step.methods))
        self.step.sampling_state = deepcopy(step.sampling_state)
        self.start = parts_of(model).problem.design.start
        self.point: dict[str, np.ndarray] | None = None
        self.records: list[tuple[np.ndarray, np.ndarray, list[float]]] = []

    def extend(self, tune: int, draws: int, cancelled: threading.Event, bar: Any) -> None:
        last, locked = tune + draws - 1, True

        def record(trace: Any, draw: Any) -> None:
            nonlocal locked
            if draw.draw_idx == 0:
                locked = False
                _PYMC_LOCK.release()
            if cancelled.is_set():
                raise _Cancelled
            self.point, (jump, move) = draw.point, draw.stats
            if not draw.tuning:
                included, theta = draw.point.values()
                covariates, values = _compress(included, theta, self.start, move["score_sd"])
                self.records.append((covariates, values, [*jump.values(), *move.values()]))
            bar.update()
            if draw.draw_idx == last:
                locked = _PYMC_LOCK.acquire()

        _PYMC_LOCK.acquire()
        try:
            pm.sample(
                draws,
                tune=tune,
                chains=1,
                cores=1,
                step=self.step,
                initvals=self.point,
                random_seed=self.rng.spawn(1)[0],
                trace=_SizeTrace.of(self.model),
                callback=record,
                model=self.model,
                quiet=True,
                blas_cores=None,
                compute_convergence_checks=False,
            )
        finally:
            if locked:
                _PYMC_LOCK.release()

    def thin(self, factor: int) -> None:
        self.records = self.records[factor - 1 :: factor]
        for method in self.step.methods:
            method.effort *= factor


def _gather(problem: Problem, runners: list[_ChainRunner]) -> Run:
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


@contextmanager
def _keeping_log_levels() -> Iterator[None]:
    """`quiet=True` saves and restores PyMC's log levels, which threads would interleave."""
    loggers = [logging.getLogger(f"pymc{x}") for x in ("", ".sampling.mcmc", ".stats.convergence")]
    levels = [logger.level for logger in loggers]
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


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
    runners = [_ChainRunner(model, step, own) for own in rng.spawn(chains)]
    first = extra = draws or max(_FIRST_DRAWS // chains, 100)
    most, thinning, cancelled = max(_MOST_DRAWS // chains, first), 1, threading.Event()
    first_tune = tune
    size = problem.law.size_probability @ np.arange(len(problem.basis) + 1)
    width = problem.design.start[-1] / len(problem.basis)
    with (
        one_blas_thread(),
        _keeping_log_levels(),
        progress_bar(progressbar, "Sampling", total=0, unit="draw") as bar,
        ThreadPoolExecutor(count_threads(n_jobs, chains), "concordant") as pool,
    ):
        try:
            while True:
                kept = chains * (len(runners[0].records) + extra)
                job = f"Keeping {kept} draws of {size:.0f} covariates"
                require_memory(kept * (1000 + 32 * size * width), job)
                bar.total += chains * (tune + extra)
                jobs = {pool.submit(r.extend, tune, extra, cancelled, bar) for r in runners}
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
                apart = diagnosis.quantities["r_hat"].max() > _APART
                if apart and tune and tune == first_tune and "leap" in diagnosis.acceptance:
                    # Some chain fitted its surrogate before it had arrived. Warm up once more.
                    for runner in runners:
                        runner.records = []
                    tune *= 3
                    continue
                # Early estimates of the shortfall are rough, so no round trusts them far.
                wanted = min(length * float(np.clip(0.85 * shortfall, 1.2, 6)), left)
                factor = int(np.ceil(wanted / most))
                for runner in runners:
                    runner.thin(factor)
                thinning, size = thinning * factor, run.draws.sizes.mean()
                tune, extra = 0, max(1, int(wanted / factor) - length // factor)
        finally:
            cancelled.set()
