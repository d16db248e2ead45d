"""A covariate's probability of inclusion, given the rest of a draw. The chain does not move.

An excluded block has no part in the posterior, so it may be given any distribution (Carlin and
Chib, 1995). With that of a birth's proposal, the odds of inclusion are that birth's acceptance
ratio. The mean of these probabilities is the inclusion probability, and they vary less than the
indicator does (Rao-Blackwellisation).
"""

import math

import numpy as np

from .._design.score import change_block, terms_of
from .._risk.count import count
from .._support.compile import Box, kernel
from .jumps import Proposals, log_prior_ratio, propose_independent


@kernel
def conditional_inclusion(
    position: Box, proposals: Proposals, covariates: np.ndarray, found: np.ndarray, generator: Box
) -> None:
    """Write the probability of each of `covariates` into `found`."""
    (target, state), rng = position.value, generator.value
    for k in range(covariates.size):
        j = state.changed[0] = np.int64(covariates[k])
        leaving, one = np.int64(state.included[j]), np.int64(1)
        log_ratio = log_prior_ratio(target, state, leaving, one)
        log_ratio += propose_independent(target, state, proposals, leaving, one, rng)
        block = state.theta[terms_of(target.design.start, j)]
        old, new = block[: block.size * leaving], state.proposed[0, : block.size * (1 - leaving)]
        change_block(state.trial, state.score, target.design, j, old, new, state.pending)
        change = count(target.outcome, state.trial, np.inf, state.scratch) - state.discordant[0]
        log_ratio -= target.pair_cost * change
        found[k] = 1 / (1 + math.exp(log_ratio if leaving else -log_ratio))
