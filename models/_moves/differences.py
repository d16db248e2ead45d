"""The proposal for a joint update, by differential evolution (ter Braak and Vrugt, 2008).

Where the surrogate fits poorly, as when smooth effects imitate a step, the posterior can be a long
ridge through several blocks. The difference of two earlier draws points along it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._design.score import Design, terms_of
from .._support.compile import helper
from .slab import log_slab_ratio
from .state import MOST_CHANGED, State, Target
from .variates import draw_index, sum_of_squares

_LEAST_INCLUSION = 0.7
# The log of the step size is uniform on this range, about the best for a normal posterior.
_LOG_STEPS = (-0.8, 1.1)


class Archive(NamedTuple):
    """Earlier draws of the blocks that are nearly always included."""

    covariates: np.ndarray
    draws: np.ndarray  # a row each, with those blocks end to end


def make_archive(
    design: Design, inclusion: np.ndarray, coefficients: Callable[[np.ndarray], np.ndarray]
) -> Archive:
    """`coefficients` returns some draws of the given terms, on any scale, a row a draw."""
    covariates = np.argsort(-inclusion, kind="stable")[:MOST_CHANGED]
    covariates = covariates[inclusion[covariates] >= _LEAST_INCLUSION]
    draws = coefficients(design.terms(covariates))
    # At unit length, the usual factor 1 / sqrt(terms) of the step is already in the draws.
    draws = draws / (np.linalg.norm(draws, axis=1, keepdims=True) + 1e-300)
    return Archive(covariates[: covariates.size * (len(draws) > 1)], np.ascontiguousarray(draws))


@helper(inline=False)
def propose_difference(
    target: Target, state: State, archive: Archive, rng: np.random.Generator
) -> tuple[int, float]:
    """Move the included blocks of the archive; return their number and the slab's log ratio."""
    (low, high), size = _LOG_STEPS, len(archive.draws)
    step, a = math.exp(low + (high - low) * rng.random()), draw_index(rng, size)
    b = (a + 1 + draw_index(rng, size - 1)) % size
    changes, first, log_ratio = 0, 0, 0.0
    for j in archive.covariates:
        block = state.theta[terms_of(target.design.start, j)]
        if state.included[j]:
            state.changed[changes], proposal = j, state.proposed[changes, : block.size]
            for t in range(block.size):
                shift = step * (archive.draws[a, first + t] - archive.draws[b, first + t])
                if t < target.design.folded[j]:
                    # The absolute value moves. A step through zero could not be reversed.
                    log_ratio -= np.inf if abs(block[t]) + shift <= 0 else 0.0
                    shift = shift if block[t] > 0 else -shift
                proposal[t] = block[t] + shift
            squares = sum_of_squares(proposal), sum_of_squares(block)
            log_ratio += log_slab_ratio(*squares, block.size, target.slab)
            changes += 1
        first += block.size
    return changes, log_ratio
