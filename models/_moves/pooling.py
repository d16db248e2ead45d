"""Between the rounds of an automatic fit, all chains get proposals adapted to all the draws."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .adaptation import SCHEDULE, Adaptation
from .differences import make_archive
from .exchanges import make_exchanges
from .state import Target
from .variates import make_categorical

# A small effect comes and goes by births and deaths, and a large one needs the other moves. So
# when the largest errors are those of effects of these sizes, the moves get this concentration.
_CONCENTRATION = (0.1, 0.6), (0.0, 0.6)
_EXCHANGE_CANDIDATES = 300


class RoundSummary(NamedTuple):
    """What the draws of all chains have shown."""

    inclusion: np.ndarray
    error: np.ndarray  # the Monte Carlo error of each inclusion probability
    coefficients: csr_array  # of some of the draws, a row each
    points: list[tuple[np.ndarray, np.ndarray]]  # some of the draws, if there is a surrogate
    surrogate_acceptance: float  # in the latest draws


def pool_adaptations(target: Target, chains: list[Adaptation], seen: RoundSummary) -> Adaptation:
    """Average the chains' proposals, and favour the covariates with the largest errors."""
    parts = [(np.exp(x.proposals.log_birth), x.proposals.mean, x.proposals.sd) for x in chains]
    birth, mean, sd = (np.mean(own, axis=0) for own in zip(*parts, strict=True))
    length = math.exp(np.mean([math.log(x.walk_length) for x in chains]))
    new = replace(chains[0], window=seen.points, walk_length=length)
    odds = np.minimum(seen.inclusion / (1.05 - seen.inclusion), 1) + 1e-9
    priority = (seen.error / (seen.error.max() or 1.0)) ** 4 + 1e-9
    squares = np.add.reduceat(seen.coefficients.power(2).mean(axis=0), target.design.start[:-1])
    effect = np.sqrt(np.average(squares / np.maximum(seen.inclusion, 0.01), weights=priority))
    concentration = float(np.interp(effect, *_CONCENTRATION))
    exchanges = make_exchanges(target.design, odds + birth, mean, _EXCHANGE_CANDIDATES)
    archive = make_archive(
        target.design, seen.inclusion + squares / 1e3, lambda x: seen.coefficients[:, x].toarray()
    )
    new.set_proposals(
        target, concentration, exchanges, archive, birth + odds / odds.sum(), mean, sd
    )
    if seen.points:
        new.refit_surrogate(target, seen.inclusion, SCHEDULE[-1]._replace(new_hessian=True))
    if surrogate := new.surrogate:
        # A round's acceptance rate is far more precise than one draw's, so it counts as four.
        new.adapt_walk_length(seen.surrogate_acceptance, weight=4)
        usual, own = np.diff(surrogate.selection.cumulative, prepend=0), priority[surrogate.members]
        new.surrogate = surrogate._replace(selection=make_categorical(2 * usual + own / own.sum()))
    return replace(new, window=[])
