"""log Z, the log of the prior mean of exp(-lambda * L_n), by bridging a ladder of temperatures.

A chain starts from the prior and climbs to lambda. The draws on each rung are reweighted halfway
to the rungs on either side, and the rungs are spaced so that those weights stay even.
"""

import numpy as np
from scipy.special import logsumexp

from .._moves.walker import Walker
from .._problem.problem import Problem
from .._support.threads import one_blas_thread
from .distributions import draw_blocks, draw_model

_CHAINS, _WARM_UP, _SETTLING = 4, 40, 8
# The rise from one rung to the next, in standard deviations of lambda * L_n.
_RISE = 0.8
# Rows scored on each rung: cheap problems get more draws, between these two bounds.
_WORK, _DRAWS = 1e7, (80, 1200)


def _sample_rung(walker: Walker) -> np.ndarray:
    """Move the walker on, and return draws of L_n."""
    work, outcome = walker.work, walker.target.outcome
    cost = (work.jumps + 3 * work.leaps) * (outcome.level.size + 150)
    draws = [walker.draw()[0] for _ in range(_SETTLING + int(np.clip(_WORK / cost, *_DRAWS)))]
    return np.array(draws[_SETTLING:]) * outcome.risk_per_pair


def _climb(problem: Problem, rng: np.random.Generator) -> float:
    law, widths, walker = problem.law, np.diff(problem.design.start), Walker(problem.target, rng)
    walker.included = draw_model(rng, law.size_probability, law.log_weight, law.forced)
    walker.theta = draw_blocks(rng, np.repeat(np.arange(widths.size), widths), walker.target.df)
    n, top = problem.rows.size, problem.inverse_temperature
    log_z, height, rise, retune = 0.0, 0.0, 0.0, 0.0
    while True:
        walker.target = problem.at(height).target
        if height >= retune:
            walker.warm_up(_WARM_UP)
            retune = max(1.6 * height, np.sqrt(n))
        risks = _sample_rung(walker)
        log_z -= logsumexp(rise / 2 * risks) - np.log(risks.size)
        if height >= top:
            return log_z
        # A risk that barely moves must not invite one jump to the top.
        rise = min(_RISE / max(risks.std(), 1e-300), height + np.sqrt(n), top - height)
        log_z += logsumexp(-rise / 2 * risks) - np.log(risks.size)
        height = top if rise == top - height else height + rise


def log_evidence(problem: Problem, rng: np.random.Generator) -> tuple[float, float]:
    """Return log Z and its standard error, from independent climbs."""
    with one_blas_thread():
        climbs = [_climb(problem, own) for own in rng.spawn(_CHAINS)]
    return float(np.mean(climbs)), float(np.std(climbs, ddof=1) / np.sqrt(_CHAINS))
