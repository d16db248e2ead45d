"""log Z, the log of the prior mean of exp(-lambda * L_n), by bridging a ladder of temperatures.

A chain starts from the prior and climbs to lambda. The draws on each rung are reweighted halfway
to the rungs on either side, and the rungs are spaced so that those weights stay even.
"""

import numpy as np
from scipy.special import logsumexp

from concordant.models._distributions import draw_blocks, draw_model
from concordant.models._problem import Problem
from concordant.models._slices import move_coefficients
from concordant.models._threads import one_blas_thread
from concordant.models._tuning import Tuning

_CHAINS, _WARM_UP, _SETTLING = 4, 40, 8
# The rise from one rung to the next, in standard deviations of lambda * L_n.
_RISE = 0.8
# Rows scored on each rung: cheap problems get more draws, between these two bounds.
_WORK, _DRAWS = 1e7, (80, 1200)


def _sample_rung(
    problem: Problem, point: tuple[np.ndarray, np.ndarray], tuning: Tuning, rng: np.random.Generator
) -> np.ndarray:
    """Move the point in place, with the moves of the PyMC steps, and return draws of L_n."""
    target = problem.target

    def draw(warm_up: int) -> float:
        tuning.advance(target, *point, 1.0, warm_up, rng)
        return move_coefficients(target, *point, 1.0, 0, rng)[1]

    for _ in range(tuning.iteration, _WARM_UP):
        draw(_WARM_UP)
    jumps, leaps = tuning.workload(target, 1.0)
    count = int(np.clip(_WORK / ((jumps + 3 * leaps) * (problem.order.size + 150)), *_DRAWS))
    return np.array([draw(0) for _ in range(_SETTLING + count)])[_SETTLING:] * problem.risk_per_pair


def _climb(problem: Problem, rng: np.random.Generator) -> float:
    law, widths = problem.law, np.diff(problem.design.start)
    included = draw_model(rng, law.size_probability, law.log_weight, law.forced)
    theta = draw_blocks(rng, np.repeat(np.arange(widths.size), widths), problem.target.df)
    n, top = problem.order.size, problem.inverse_temperature
    log_z, height, rise, retune = 0.0, 0.0, 0.0, 0.0
    while True:
        if height >= retune:
            tuning, retune = Tuning.start(problem.target), max(1.6 * height, np.sqrt(n))
        risks = _sample_rung(problem.at(height), (included, theta), tuning, rng)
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
