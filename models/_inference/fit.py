"""`fit_posterior`, the one way from a sample and settings to a posterior."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from .._design.score import additive_score
from .._moves.informed import marginal_strength, pathway_strength
from .._posterior.dependence import dependence
from .._posterior.diagnosis import Signal
from .._posterior.draws import Run
from .._posterior.posterior import Posterior, PriorInclusion
from .._problem.problem import Problem, build_problem
from .._problem.sample import Sample
from .._risk.outcome import contrast
from .._support.checks import as_generator
from .._support.compile import interruptible
from .._support.parallel import ThreadPool, thread_pool
from .._support.threads import count_threads, one_blas_thread
from .folds import Fold, cross_validate, make_folds, with_seeds
from .held_out import HeldOut
from .rounds import sample_chains
from .settings import Settings
from .training import training_scores

_FOLDS, _WARM_UP = 5, 40
# A fold's draws are this many over the rows, within bounds: more rows give a narrower posterior.
_WORK, _DRAWS = 30_000, (20, 80)
# The rates that a prior has learned are averaged over this many draws.
_RATE_DRAWS = 200


class Fit(NamedTuple):
    """What went into sampling, and what came out."""

    problem: Problem
    posterior: Posterior


@interruptible()
@one_blas_thread()
def fit_posterior(sample: Sample, settings: Settings, calibrate: bool = True) -> Fit:
    """Make the automatic choices, sample, and calibrate the score on held-out folds.

    Without `calibrate`, only the order of the scores means anything.
    """
    for_chains, for_folds = as_generator(settings.random_state).spawn(2)
    problem = build_problem(sample, settings)
    with thread_pool(count_threads(settings.n_jobs, settings.chains), settings.progressbar) as pool:
        run = sample_chains(problem, settings, pool, for_chains)
        held = _hold_out(problem, len(run.draws), pool, for_folds) if calibrate else None
    posterior = as_posterior(problem, run)
    return Fit(problem, calibrated(posterior, problem, held) if calibrate else posterior)


def as_posterior(problem: Problem, run: Run, rate: np.ndarray | None = None) -> Posterior:
    """Keep what the draws need of the problem. `rate` is a user's own prior inclusion."""
    draws, kept = run.draws.scaled(problem.scales).compact()
    inclusion = np.zeros(len(problem.schema.names) + len(problem.pairs))
    before = (problem.pathways or problem.law).inclusion if rate is None else rate
    inclusion[problem.basis.columns] = np.where(problem.law.forced, 1, before)
    forced = [name for name, own in zip(problem.names, problem.law.forced, strict=True) if own]
    learned = pathway_z = None
    if problem.pathways and run.levels is not None:
        levels = run.levels.reshape(len(draws), -1)[draws.spread(_RATE_DRAWS)].astype(np.intp)
        learned = inclusion.copy()
        learned[problem.basis.columns] = np.mean(
            [expit(problem.pathways.log_odds(x)) for x in levels], axis=0
        )
        strength = marginal_strength(problem.design, contrast(problem.response.outcome))
        free = np.flatnonzero(~problem.law.forced)
        if free.size:
            pathway_z = pathway_strength(problem.pathways.membership[:, free], strength[free])
    return Posterior(
        schema=problem.schema,
        family=problem.family,
        inverse_temperature=problem.inverse_temperature,
        basis=problem.basis.select(kept),
        run=run._replace(draws=draws, inclusion=run.inclusion.take(kept)),
        signal=None,
        pairs=problem.pairs,
        prior=PriorInclusion(inclusion, forced, learned),
        pathway_z=pathway_z,
    )


def calibrated[P: Posterior](posterior: P, problem: Problem, held: HeldOut | None) -> P:
    """Calibrate a posterior's score on held-out scores of the problem's rows, if there are any."""
    family, response, design = problem.family, problem.response, problem.design
    score = training_scores(posterior, problem)
    together = dependence(posterior, design.codes, problem.basis.columns)
    posterior = replace(posterior, dependence=together)
    if held is None:
        family = family.calibrated(score, response, 0.0)
        return replace(posterior, family=family, signal=Signal(np.nan, 0.0))
    only_forced = bool(problem.signal == 0 and problem.law.forced.any())
    signal = held.signal(response.plain())._replace(only_forced=only_forced)
    score = held.on_scale_of(score, response.stratum)
    family = family.calibrated(score, response, signal.shrinkage)
    family = family.checked(score, response, design.codes, problem.names)
    return replace(posterior, family=family, signal=signal)


def _hold_out(
    problem: Problem, most_draws: int, pool: ThreadPool, rng: np.random.Generator
) -> HeldOut | None:
    """Cross-validate the problem's rows, unless they cannot be split.

    With far more covariates than rows, training scores separate the rows whatever the truth. Only
    held-out ones can say how good the score is, and what it predicts.
    """
    if not (folds := make_folds(problem.family, problem.response.plain(), _FOLDS, rng)):
        return None
    scorer = partial(_score_fold, problem, most_draws, partial(pool.report, 0))
    task = scorer, with_seeds(folds, rng.spawn(len(folds)))
    return HeldOut.of(folds, cross_validate([task], pool.run)[0])


def _score_fold(
    problem: Problem, most_draws: int, callback: Callable[[], Any], fold: Fold
) -> np.ndarray:
    """Return every row's posterior-mean score, given the fold's training rows.

    The dictionary, prior and lambda are not chosen again. A mean score converges long before
    inclusion probabilities do, so one short chain is enough.
    """
    problem = problem.searched_on(fold.train)
    design = problem.target.design
    chain = problem.take(fold.train).chain(fold.seed, callback)
    chain.warm_up(_WARM_UP)
    draws = min(int(np.clip(_WORK / problem.rows.size, *_DRAWS)), most_draws)
    total, seen = np.zeros(design.start[-1]), np.zeros_like(chain.included)
    for _ in range(draws):
        if (sd := chain.draw()[-1]) > 0:
            active = np.flatnonzero(chain.included)
            terms = design.terms(active)
            total[terms] += design.fold(chain.theta)[terms] / sd
            seen[active] = 1
    return additive_score(design, seen, total / draws)
