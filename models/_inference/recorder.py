"""A chain that keeps its draws, sparsely, and can be extended and thinned."""

from typing import Any

import numpy as np

from .._design.score import total_width
from .._moves.chain import Chain
from .._moves.conditional import conditional_inclusion
from .._moves.slices import move_coefficients
from .._moves.state import Target
from .._support.compile import Box, boxed, kernel

# The scores of this many training rows are kept, for the convergence diagnostics.
_WATCHED_ROWS = 5
# Conditional probabilities are computed on a schedule that repeats after this many draws.
_PERIOD = 24
# They would be computed in every draw for an indicator of this variance.
_LARGE_VARIANCE = 0.17


def watched_rows(n: int) -> np.ndarray:
    return np.unique(np.linspace(0, n - 1, _WATCHED_ROWS).astype(np.intp))


def conditional_schedule(variance: np.ndarray, wanted: np.ndarray) -> list[np.ndarray]:
    """For each draw of a period, list the covariates whose conditional probabilities to compute.

    The variance of one goes with the square of its indicator's, and so does its frequency here.
    """
    chosen = np.flatnonzero(wanted).astype(np.int32)
    times = np.round(_PERIOD * (variance[chosen] / _LARGE_VARIANCE) ** 2).clip(1, _PERIOD)
    return [chosen[(draw + chosen) * times % _PERIOD < times] for draw in range(_PERIOD)]


@kernel
def _compress(position: Box, sd: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the included covariates, and their coefficients divided by the score's `sd`."""
    target, state = position.value
    start, active, width = target.design.start, state.active[: state.size[0]], 0
    covariates = np.empty(active.size, dtype=np.int32)
    values = np.empty(total_width(start, active), dtype=np.float32)
    for k in range(active.size):
        j = covariates[k] = active[k]
        for t in range(start[j], start[j + 1]):
            value = state.theta[t]
            value = abs(value) if t < start[j] + target.design.folded[j] else value
            values[width], width = value / sd if sd > 0 else 0.0, width + 1
    return covariates, values


class RecordedChain(Chain):
    """It makes the draws that the PyMC steps would make from the same generator."""

    def __init__(self, target: Target, rng: np.random.Generator, *more: Any):
        super().__init__(target, rng, *more)
        self.parent_rng, self.watched = rng, watched_rows(self.state.score.size)

    def coefficient_step(self) -> tuple[int, float, float]:
        return move_coefficients(self, self.effort, self.coefficient_rng)

    def warm_up(self, length: int) -> None:
        """Also forget the draws so far."""
        self.rng, self.coefficient_rng, self.conditional_rng = self.parent_rng.spawn(3)
        super().warm_up(length)
        # For each draw: the steps' statistics and the watched rows' scores, then its blocks.
        self.stats: list[np.ndarray] = []
        self.covariates: list[np.ndarray] = []
        self.values: list[np.ndarray] = []
        self.conditional: list[tuple[np.ndarray, np.ndarray]] = []  # covariates, probabilities
        self.levels: list[np.ndarray] = []  # of the pathways, if there are any
        self.schedule = [np.zeros(0, np.int32)]

    def extend(self, draws: int) -> None:
        score = self.state.score
        for _ in range(draws):
            stats = self.draw()
            covariates, values = _compress(self.boxed(), stats[-1])
            self.covariates.append(covariates)
            self.values.append(values)
            self._record_conditional()
            if self.enrichment:
                self.levels.append(self.enrichment.levels.astype(np.uint8))
            centred = score[self.watched] - np.add.reduce(score) / score.size
            self.stats.append(np.array(stats + centred.tolist()))

    def _record_conditional(self) -> None:
        tried = self.schedule[len(self.conditional) % len(self.schedule)]
        found = np.empty(tried.size, np.float32)
        if tried.size and self.adaptation:
            proposals, generator = self.adaptation.proposals, boxed(self.conditional_rng)
            conditional_inclusion(self.boxed(), proposals, tried, found, generator)
        self.conditional.append((tried, found))

    def thin(self, factor: int) -> None:
        """Keep one draw in `factor`, and make each later one of as many times the moves."""
        records: list[list[Any]] = [self.stats, self.covariates, self.values, self.conditional]
        for kept in (*records, self.levels):
            kept[:] = kept[factor - 1 :: factor]
        self.effort *= factor
