"""log Z, the log of the prior mean of exp(-lambda * L_n), by bridge sampling.

A pilot chain goes from the prior up to lambda. It chooses the temperatures in between, and adapts
the proposals to each. Independent chains then follow the same schedule. The ratio of Z between two
neighbouring temperatures is estimated with the geometric bridge (Meng and Wong, 1996).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from .._moves.adaptation import Adaptation
from .._moves.chain import Chain
from .._moves.state import Target
from .._problem.problem import Problem
from .._support.threads import one_blas_thread

_CHAINS, _WARM_UP, _BURN_IN, _PILOT_DRAWS = 4, 40, 5, 20
# The step from one value of lambda to the next, times the standard deviation of L_n.
_STEP = 0.9
# A chain shares out this many draws among the temperatures, but takes at least the second at each.
_DRAWS, _LEAST_DRAWS = 1200, 50


class _Stage(NamedTuple):
    inverse_temperature: float
    adaptation: Adaptation
    cost: int  # about the counts of the risk in a draw


def _from_prior(problem: Problem, rng: np.random.Generator) -> Chain:
    chain, (included, theta, levels) = problem.chain(rng), problem.draw_prior(rng)
    chain.place(included, theta)
    if chain.enrichment:
        chain.enrichment.place(levels)
    return chain


def _at(problem: Problem, inverse_temperature: float) -> Target:
    target = problem.target
    return target._replace(pair_cost=float(inverse_temperature * target.outcome.risk_per_pair))


def _sample_risks(chain: Chain, draws: int) -> np.ndarray:
    pairs = [chain.draw()[-2] for _ in range(_BURN_IN + draws)][_BURN_IN:]
    return chain.target.outcome.risk_per_pair * np.array(pairs)


def _choose_schedule(problem: Problem, rng: np.random.Generator) -> list[_Stage]:
    chain, top = _from_prior(problem, rng), problem.inverse_temperature
    schedule: list[_Stage] = []
    current, next_warm_up, root_n = 0.0, 0.0, problem.rows.size**0.5
    while True:
        chain.set_target(_at(problem, current))
        if current >= next_warm_up:
            chain.warm_up(_WARM_UP)
            next_warm_up = max(1.6 * current, root_n)
        assert chain.adaptation is not None
        work = chain.adaptation.work(chain.target, 1.0)
        schedule.append(_Stage(current, chain.adaptation, work.jumps + work.transitions))
        if current >= top:
            return schedule
        sd = max(_sample_risks(chain, _PILOT_DRAWS).std(), 1e-300)
        # The second bound keeps the steps small where the risk hardly varies.
        current = min(current + min(_STEP / sd, current + root_n), top)


def _estimate(problem: Problem, schedule: list[_Stage], rng: np.random.Generator) -> float:
    chain, draws = _from_prior(problem, rng), max(_DRAWS // len(schedule), _LEAST_DRAWS)
    steps, log_z = np.r_[0, np.diff([stage.inverse_temperature for stage in schedule]), 0], 0.0
    for stage, below, above in zip(schedule, steps[:-1], steps[1:], strict=True):
        chain.set_target(_at(problem, stage.inverse_temperature))
        # Near the prior a surrogate fits poorly, so a draw has many moves; but most are accepted.
        chain.adaptation = stage.adaptation
        chain.effort = min(schedule[-1].cost / stage.cost, 1.0) ** 0.5
        risks = _sample_risks(chain, draws)
        log_z += logsumexp(-above / 2 * risks) - logsumexp(below / 2 * risks)
    return log_z


def log_evidence(problem: Problem, rng: np.random.Generator) -> tuple[float, float]:
    """Return log Z, and its standard error over independent chains."""
    with one_blas_thread():
        schedule = _choose_schedule(problem, rng)
        estimates = [_estimate(problem, schedule, own) for own in rng.spawn(_CHAINS)]
    return float(np.mean(estimates)), float(np.std(estimates, ddof=1) / np.sqrt(_CHAINS))
