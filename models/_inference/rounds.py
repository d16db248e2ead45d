"""Running chains in rounds until the verdict passes, and turning them into a `Posterior`.

The compiled moves release the interpreter, so threads use several cores, copy nothing, and can
leave no process behind.
"""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from concordant._limits import get_memory_limit, require_memory
from concordant._progress import progress_bar

from .._moves.adaptation import Adaptation, Lesson
from .._moves.state import Target
from .._posterior.diagnosis import Diagnosis, Signal, diagnose_run
from .._posterior.draws import Draws, Run
from .._posterior.posterior import Posterior
from .._problem.problem import Problem
from .._risk.count import concordance
from .._risk.smoothing import chance_error
from .._support.threads import count_threads, one_blas_thread
from .chain import Sampler
from .holdout import held_out_scores
from .model import parts_of
from .steps import ranking_steps

# Draws over all chains: in the first round, and the most that are kept before thinning.
_FIRST_DRAWS, _MOST_DRAWS = 1200, 10_000
# How many draws the leaps learn from between rounds.
_RECENT = 100
# The R-hat past which a first round is put down to too short a warm-up.
_APART = 1.1
# Early estimates of the shortfall are rough, so a round goes this share of the way, within bounds.
_CAUTION, _GROWTH = 0.7, (1.12, 3)


@dataclass(frozen=True)
class Plan:
    """Take `draws` draws a chain or, given None, sample until converged or out of `budget`.

    The budget counts first rounds, so that it is the same on every machine.
    """

    draws: int | None
    tune: int
    chains: int
    budget: float
    n_jobs: int | None
    progressbar: bool
    calibrate: bool


class _Crew:
    """Threads that share a progress bar, and all stop when one fails or on Ctrl-C."""

    def __init__(self, pool: ThreadPoolExecutor, bar: Any) -> None:
        self.pool, self.bar, self.stopping = pool, bar, threading.Event()

    def tick(self, draws: int = 1) -> None:
        if self.stopping.is_set():
            raise CancelledError
        self.bar.update(draws)

    def run[T](self, job: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        jobs: list[Future[T]] = []
        try:
            jobs += (self.pool.submit(job, item) for item in items)
            # Waiting in short spells lets Ctrl-C through, whichever thread it reaches.
            waiting = set(jobs)
            while waiting:
                done, waiting = wait(waiting, timeout=0.1)
                for finished in done:
                    finished.result()
        except BaseException:
            self.stopping.set()
            wait(jobs)
            self.stopping.clear()
            raise
        return [finished.result() for finished in jobs]


def _gather(problem: Problem, chains: list[Sampler]) -> Run:
    covariates = [own for chain in chains for own in chain.covariates]
    values = np.concatenate([own for chain in chains for own in chain.values])
    sizes = np.fromiter(map(len, covariates), dtype=np.int64)
    draws = Draws(len(chains), problem.design.start, sizes, np.concatenate(covariates), values)
    names = [name for method in chains[0].step.methods for name in method.stats_dtypes_shapes]
    stats, scores = np.split(np.array([chain.figures for chain in chains]), [len(names)], axis=2)
    table = dict(zip(names, np.moveaxis(stats, -1, 0), strict=True))
    risk = table.pop("discordant_pairs") * problem.response.outcome.risk_per_pair
    spread = table.pop("score_sd")[..., None]
    scores = np.divide(scores, spread, out=np.zeros_like(scores), where=spread > 0)
    table = {name: counts.astype(np.int64) for name, counts in table.items()}
    return Run(draws, risk, scores, problem.rows[chains[0].watched], table)


def _refocus(target: Target, chains: list[Sampler], run: Run, diagnosis: Diagnosis) -> None:
    """Give every chain proposals that have learned from all the draws so far."""
    draws, jumps = run.draws, [chain.step.methods[0] for chain in chains]
    accepted, tried = (run.stats[f"leap_{x}"][:, -_RECENT:].sum() for x in ("accepted", "tried"))
    lesson = Lesson(
        inclusion=draws.inclusion,
        error=diagnosis.inclusion["mcse"].sort_index().to_numpy(),
        points=draws.points(draws.spread(_RECENT)) if tried else [],
        leaps_accepted=accepted / max(tried, 1),
    )
    pooled = Adaptation.pooled(target, [Adaptation(**jump.learned) for jump in jumps], lesson)
    for jump in jumps:
        jump.learned = vars(pooled)


def _bytes_a_draw(problem: Problem, size: float) -> float:
    return 1000 + 32 * size * problem.design.start[-1] / len(problem.basis)


def _sample(model: pm.Model, plan: Plan, crew: _Crew, rng: np.random.Generator) -> Run:
    problem, step = parts_of(model).problem, ranking_steps(model)
    chains = [Sampler(step, own, crew.tick) for own in rng.spawn(plan.chains)]
    first = plan.draws or max(_FIRST_DRAWS // plan.chains, 100)
    size = problem.law.size_probability @ np.arange(len(problem.basis) + 1)
    job = f"Keeping {plan.chains * first} draws of {size:.0f} covariates"
    require_memory(plan.chains * first * _bytes_a_draw(problem, size), job)

    def go(draws: int, tune: int | None = None) -> Run:
        crew.bar.total += plan.chains * (draws + (tune or 0))
        if tune is not None:
            crew.run(lambda chain: chain.warm_up(tune), chains)
        crew.run(lambda chain: chain.extend(draws), chains)
        return _gather(problem, chains)

    run, thinning, may_repeat = go(first, plan.tune), 1, plan.tune > 0
    # If the machine runs out of memory, the last whole round stands, and its verdict tells.
    with suppress(MemoryError):
        while (
            not plan.draws and (length := run.risk.shape[1]) + 1 <= plan.budget * first / thinning
        ):
            diagnosis = diagnose_run(run, range(len(problem.basis)))
            if diagnosis.shortfall <= 1:
                break
            if may_repeat and diagnosis.quantities["r_hat"].max() > _APART:
                run = go(first, 3 * plan.tune)
            else:
                growth = float(np.clip(_CAUTION * diagnosis.shortfall, *_GROWTH))
                wanted = min(length * growth, plan.budget * first / thinning)
                room = get_memory_limit() * 2**30 / _bytes_a_draw(problem, run.draws.sizes.mean())
                factor = int(np.ceil(wanted / max(min(_MOST_DRAWS, room) // plan.chains, first)))
                _refocus(problem.target, chains, run, diagnosis)
                for chain in chains:
                    chain.thin(factor)
                thinning *= factor
                run = go(max(1, int(wanted / factor) - length // factor))
            may_repeat = False
    return run


def sample_posterior(model: pm.Model, plan: Plan, rng: np.random.Generator) -> Posterior:
    """Sample a model from `ranking_model`, and calibrate its score on held-out folds."""
    problem = parts_of(model).problem
    with (
        one_blas_thread(),
        progress_bar(plan.progressbar, "Sampling", total=0, unit="draw") as bar,
        ThreadPoolExecutor(count_threads(plan.n_jobs, plan.chains), "concordant") as pool,
    ):
        crew, (for_chains, for_folds) = _Crew(pool, bar), rng.spawn(2)
        run = _sample(model, plan, crew, for_chains)
        response, scale, signal = problem.response, problem.scale, None
        if plan.calibrate:
            held = held_out_scores(
                problem, len(run.draws), for_folds, crew.run, lambda: crew.tick(0)
            )
            signal = Signal(concordance(response, held), chance_error(response, held))
            scale = scale.calibrated(held, response, signal.trust)
    draws, kept = run.draws.compact()
    return Posterior(
        schema=problem.schema,
        scale=scale,
        inverse_temperature=problem.inverse_temperature,
        basis=problem.basis.select(kept),
        run=run._replace(draws=draws),
        signal=signal,
        pairs=problem.pairs,
    )
