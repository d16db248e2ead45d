"""A chain that keeps its draws, sparsely, and can be extended and thinned."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._design.score import total_width
from .._moves.chain import Chain
from .._moves.slices import move_coefficients, redraw_excluded
from .._moves.state import Target
from .._support.compile import Box, boxed, kernel

# The scores of this many training rows are kept, for the convergence diagnostics.
_WATCHED_ROWS = 5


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

    def __init__(self, target: Target, rng: np.random.Generator, callback: Callable[[], Any]):
        super().__init__(target, rng, callback)
        self.parent_rng, n = rng, self.state.score.size
        self.watched = np.unique(np.linspace(0, n - 1, _WATCHED_ROWS).astype(np.intp))

    def coefficient_step(self) -> tuple[int, float, float]:
        stats = move_coefficients(self, self.effort, self.coefficient_rng)
        redraw_excluded(self.boxed(), boxed(self.coefficient_rng))
        return stats

    def warm_up(self, length: int) -> None:
        """Also forget the draws so far."""
        self.rng, self.coefficient_rng = self.parent_rng.spawn(2)
        super().warm_up(length)
        # For each draw: the steps' statistics and the watched rows' scores, then its blocks.
        self.stats: list[np.ndarray] = []
        self.covariates: list[np.ndarray] = []
        self.values: list[np.ndarray] = []

    def extend(self, draws: int) -> None:
        score = self.state.score
        for _ in range(draws):
            stats = self.draw()
            covariates, values = _compress(self.boxed(), stats[-1])
            self.covariates.append(covariates)
            self.values.append(values)
            centred = score[self.watched] - np.add.reduce(score) / score.size
            self.stats.append(np.array(stats + centred.tolist()))

    def thin(self, factor: int) -> None:
        """Keep one draw in `factor`, and make each later one of as many times the moves."""
        for kept in (self.stats, self.covariates, self.values):
            kept[:] = kept[factor - 1 :: factor]
        self.effort *= factor
