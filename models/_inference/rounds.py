"""The stopping rule: run chains in rounds until the convergence diagnostics pass."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import numpy as np

from concordant._limits import get_memory_limit, require_memory

from .._moves.adaptation import STATISTICS
from .._moves.pooling import RoundSummary, pool_adaptations
from .._posterior.diagnosis import MOST_ERROR, diagnose_run
from .._posterior.draws import Draws, Run
from .._posterior.inclusion import Records
from .._posterior.leading import leading_traces
from .._problem.problem import Problem
from .._risk.count import discordance
from .._support.parallel import ThreadPool
from .recorder import RecordedChain, conditional_schedule, watched_rows
from .settings import Settings

# Draws over all chains: in the first round, and the most that are kept before thinning.
_FIRST_DRAWS, _MOST_DRAWS = 1200, 10_000
# How many draws the surrogate is refitted to between rounds, and how many joint updates go by.
_RECENT, _ARCHIVE = 100, 400
# The R-hat past which a first round is put down to too short a warm-up.
_RESTART_R_HAT = 1.1
# One long stay in a rare model can set the largest error, which then falls as 1 / draws. So a round
# multiplies the chains' length by only the root of the shortfall, within these bounds.
_GROWTH = 1.15, 2.5

# An error is near its limit at this share of the variance. That of a rare event is estimated so
# roughly that the second number is added to its indicator's variance.
_NEAR, _RARE_VARIANCE = 0.3, 0.03
# Conditional probabilities cannot help where the rest of the draw is what mixes slowly. They are
# dropped if so many of the largest errors typically keep more than this share of their size.
_WORST, _HELPS = 10, 0.9


def _make_run(
    problem: Problem,
    draws: Draws,
    risk: np.ndarray,
    scores: np.ndarray,
    stats: dict[str, np.ndarray],
    conditional: Records | None = None,
) -> Run:
    inclusion, leading = draws.estimate_inclusion(conditional), {}
    # A single chain has no verdict to pass.
    if draws.n_chains > 1:
        effects = problem.basis, draws.scaled(problem.scales), inclusion.mean
        leading = leading_traces(*effects, problem.names)
    watched = problem.rows[watched_rows(problem.rows.size)]
    return Run(draws, risk, scores, watched, stats, inclusion, leading=leading)


def run_of_points(
    problem: Problem,
    points: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]],
    n_chains: int = 1,
    stats: dict[str, np.ndarray] | None = None,
) -> Run:
    """Describe draws that no chain of ours recorded: indicators, coefficients and offsets."""
    target, watched = problem.target, watched_rows(problem.rows.size)
    covariates, values, scores, risk = [], [], [], []
    for included, theta, offset in points:
        score, active = target._replace(offset=offset).score(included, theta), included.nonzero()[0]
        sd = score.std() or np.inf
        covariates.append(active.astype(np.int32))
        theta = target.design.fold(theta)[target.design.terms(active)]
        values.append((theta / sd).astype(np.float32))
        scores.append((score[watched] - score.mean()) / sd)
        risk.append(discordance(target.outcome, score) * target.outcome.risk_per_pair)
    draws = Draws.of(n_chains, target.design.start, covariates, values)
    traces = draws.by_chain(np.array(risk)), draws.by_chain(np.array(scores))
    return _make_run(problem, draws, *traces, stats or {})


def _gather(problem: Problem, chains: list[RecordedChain]) -> Run:
    covariates = [own for chain in chains for own in chain.covariates]
    values = [own for chain in chains for own in chain.values]
    draws = Draws.of(len(chains), problem.design.start, covariates, values)
    names = [*STATISTICS, "slice_evaluations", "discordant_pairs", "score_sd"]
    stats, scores = np.split(np.array([chain.stats for chain in chains]), [len(names)], axis=2)
    table = dict(zip(names, np.moveaxis(stats, -1, 0), strict=True))
    risk = table.pop("discordant_pairs") * problem.response.outcome.risk_per_pair
    sd = table.pop("score_sd")[..., None]
    scores = np.divide(scores, sd, out=np.zeros_like(scores), where=sd > 0)
    table = {name: counts.astype(np.int64) for name, counts in table.items()}
    tried, found = zip(*(own for chain in chains for own in chain.conditional), strict=True)
    sizes = np.fromiter(map(len, tried), dtype=np.int64)
    conditional = Records(sizes, *map(np.concatenate, (tried, found)))
    levels = np.array([chain.levels for chain in chains]) if problem.pathways else None
    return _make_run(problem, draws, risk, scores, table, conditional)._replace(levels=levels)


def _share_proposals(chains: list[RecordedChain], run: Run) -> None:
    """Give every chain proposals that are adapted to all the draws so far."""
    accepted, tried = (run.stats[f"leap_{x}"][:, -_RECENT:].sum() for x in ("accepted", "tried"))
    summary = RoundSummary(
        inclusion=run.inclusion.mean,
        error=run.inclusion.error,
        coefficients=run.draws.take(run.draws.spread(_ARCHIVE)).coefficients,
        points=run.draws.take(run.draws.spread(_RECENT)).points() if tried else [],
        surrogate_acceptance=accepted / max(tried, 1),
    )
    adaptations = [chain.adaptation for chain in chains if chain.adaptation]
    pooled = pool_adaptations(chains[0].target, adaptations, summary)
    for chain in chains:
        chain.adaptation = pooled
    plain, worst = run.draws.estimate_inclusion().error, run.inclusion.error.max()
    helped = (
        np.median((run.inclusion.error / (plain + 1e-12))[np.argsort(-plain)[:_WORST]]) < _HELPS
    )
    limit = max(worst, MOST_ERROR) if helped else np.inf
    _share_schedule(chains, run.inclusion.mean, len(run.draws), plain, limit)


def _share_schedule(
    chains: list[RecordedChain],
    inclusion: np.ndarray,
    n_draws: int,
    error: np.ndarray | float = 0.0,
    limit: float = MOST_ERROR,
) -> None:
    """Ask for conditional probabilities where an indicator's own `error` may come near `limit`."""
    variance = inclusion * (1 - inclusion)
    likely = np.maximum(np.square(error), (variance + _RARE_VARIANCE) / n_draws)
    wanted = (likely > _NEAR * limit**2) & (variance > 0) & ~chains[0].target.forced
    schedule = conditional_schedule(variance, wanted)
    for chain in chains:
        chain.schedule = schedule


def _bytes_a_draw(problem: Problem, size: float) -> float:
    return 1000 + 32 * size * problem.design.start[-1] / len(problem.basis)


def sample_chains(
    problem: Problem, settings: Settings, pool: ThreadPool, rng: np.random.Generator
) -> Run:
    """Take the draws that `settings` asks for or, for "auto", sample until converged.

    The budget counts first rounds and not seconds, so that it is the same on every machine.
    """
    chains = [
        RecordedChain(problem.target, own, pool.report, problem.pathways)
        for own in rng.spawn(settings.chains)
    ]
    fixed = 0 if isinstance(settings.draws, str) else settings.draws
    first = fixed or max(_FIRST_DRAWS // len(chains), 100)
    size = problem.law.size_probability @ np.arange(len(problem.basis) + 1)
    job = f"Keeping {len(chains) * first} draws of {size:.0f} covariates"
    require_memory(len(chains) * first * _bytes_a_draw(problem, size), job)

    def sample_round(draws: int, tune: int | None = None) -> Run:
        pool.bar.total += len(chains) * (draws + (tune or 0))
        if tune is not None:
            pool.run([partial(chain.warm_up, tune) for chain in chains])
            # A single chain has no verdict to pass. It is run for its scores.
            if tune and len(chains) > 1:
                so_far = [x.adaptation.smoothed_inclusion for x in chains if x.adaptation]
                _share_schedule(
                    chains, np.mean(so_far, axis=0), max(len(chains) * draws, _FIRST_DRAWS)
                )
        pool.run([partial(chain.extend, draws) for chain in chains])
        return _gather(problem, chains)

    run, thinning, may_restart = sample_round(first, settings.tune), 1, settings.tune > 0
    # If the machine runs out of memory, the last whole round stands, and `diagnose` tells.
    with suppress(MemoryError):
        while not fixed and (length := run.risk.shape[1]) + 1 <= settings.budget * first / thinning:
            # This test is the quickest, and most often the one that fails.
            shortfall, r_hat = (run.inclusion.error.max() / MOST_ERROR) ** 2, 1.0
            if may_restart or not shortfall > 1:
                diagnosis = diagnose_run(run, range(len(problem.basis)))
                shortfall, r_hat = diagnosis.shortfall, diagnosis.quantities["r_hat"].max()
            if shortfall <= 1:
                break
            if may_restart and r_hat > _RESTART_R_HAT:
                run = sample_round(first, 3 * settings.tune)
            else:
                growth = float(np.clip(np.sqrt(shortfall), *_GROWTH))
                wanted = min(length * growth, settings.budget * first / thinning)
                room = get_memory_limit() * 2**30 / _bytes_a_draw(problem, run.draws.sizes.mean())
                factor = int(np.ceil(wanted / max(min(_MOST_DRAWS, room) // len(chains), first)))
                _share_proposals(chains, run)
                for chain in chains:
                    chain.thin(factor)
                thinning *= factor
                run = sample_round(max(1, int(wanted / factor) - length // factor))
            may_restart = False
    return run
