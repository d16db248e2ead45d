"""log Z, the log of the prior mean of exp(-lambda * L_n), by bridging a ladder of temperatures.

A scout climbs from the prior to lambda, laying the rungs and tuning the moves for each. Other
chains follow it. Their draws on each rung are reweighted halfway to the rungs on either side, and
the rungs are spaced so that those weights stay even.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from .._moves.adaptation import Adaptation, Work
from .._moves.walker import Walker
from .._problem.problem import Problem
from .._support.threads import one_blas_thread
from .distributions import draw_blocks, draw_model

_CHAINS, _WARM_UP, _SETTLING, _SCOUTING = 4, 40, 5, 20
# The rise from one rung to the next, in standard deviations of lambda * L_n.
_RISE = 0.9
# A climb shares out this many draws among its rungs, but takes at least the second on each.
_DRAWS, _LEAST_DRAWS = 1200, 50


class _Rung(NamedTuple):
    height: float  # its lambda
    adaptation: Adaptation
    work: Work


def _from_prior(problem: Problem, rng: np.random.Generator) -> Walker:
    law, widths, walker = problem.law, np.diff(problem.design.start), Walker(problem.target, rng)
    walker.place(
        draw_model(rng, law.size_probability, law.log_weight, law.forced),
        draw_blocks(rng, np.repeat(np.arange(widths.size), widths), walker.target.df),
    )
    return walker


def _sample_rung(walker: Walker, height: float, draws: int) -> np.ndarray:
    """Move the walker on, and return draws of L_n."""
    risk_per_pair = walker.target.outcome.risk_per_pair
    walker.heat(height * risk_per_pair)
    return risk_per_pair * np.array(
        [walker.draw()[0] for _ in range(_SETTLING + draws)][_SETTLING:]
    )


def _scout(problem: Problem, rng: np.random.Generator) -> list[_Rung]:
    walker, top, stride = (
        _from_prior(problem, rng),
        problem.inverse_temperature,
        problem.rows.size**0.5,
    )
    ladder: list[_Rung] = []
    height, retune = 0.0, 0.0
    while True:
        if height >= retune:
            walker.heat(problem.at(height).target.pair_cost)
            walker.warm_up(_WARM_UP)
            retune = max(1.6 * height, stride)
        ladder.append(_Rung(height, walker.adaptation, walker.work))
        if height >= top:
            return ladder
        spread = max(_sample_rung(walker, height, _SCOUTING).std(), 1e-300)
        # A risk that barely moves must not invite one jump to the top.
        height = min(height + min(_RISE / spread, height + stride), top)


def _climb(problem: Problem, ladder: list[_Rung], rng: np.random.Generator) -> float:
    walker, draws = _from_prior(problem, rng), max(_DRAWS // len(ladder), _LEAST_DRAWS)
    rises, log_z = np.r_[0, np.diff([rung.height for rung in ladder]), 0], 0.0
    for (height, walker.adaptation, walker.work), below, above in zip(
        ladder, rises[:-1], rises[1:], strict=True
    ):
        risks = _sample_rung(walker, height, draws)
        log_z += logsumexp(-above / 2 * risks) - logsumexp(below / 2 * risks)
    return log_z


def log_evidence(problem: Problem, rng: np.random.Generator) -> tuple[float, float]:
    """Return log Z and its standard error, from independent climbs."""
    with one_blas_thread():
        ladder = _scout(problem, rng)
        climbs = [_climb(problem, ladder, own) for own in rng.spawn(_CHAINS)]
    return float(np.mean(climbs)), float(np.std(climbs, ddof=1) / np.sqrt(_CHAINS))
