"""One chain of the model's compound step, which can be extended and thinned."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from pymc.step_methods.compound import CompoundStep

from .._moves.state import Position
from .._support.compile import Box, kernel

_WATCHED_ROWS = 5


@kernel
def _compress(position: Box, spread: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the included covariates, and their coefficients for a score of unit spread."""
    target, chain = position.value
    start, active, width = target.design.start, chain.active[: chain.size[0]], 0
    for j in active:
        width += start[j + 1] - start[j]
    covariates, values = np.empty(active.size, dtype=np.int32), np.empty(width, dtype=np.float32)
    width = 0
    for k in range(active.size):
        j = covariates[k] = active[k]
        for t in range(start[j], start[j + 1]):
            value = chain.theta[t]
            value = abs(value) if t < start[j] + target.design.folded[j] else value
            values[width], width = value / spread if spread > 0 else 0.0, width + 1
    return covariates, values


class Sampler:
    """It steps a copy of `step` as `pm.sample` would, but keeps only the included coefficients.

    `tick` is called at each draw, and stops the chain by raising.
    """

    def __init__(self, step: CompoundStep, rng: np.random.Generator, tick: Callable[[], Any]):
        self.step, self.rng, self.tick = CompoundStep(map(copy, step.methods)), rng, tick
        self.position = Position(self.step.methods[0].target)
        n = self.position.chain.score.size
        self.watched = np.unique(np.linspace(0, n - 1, _WATCHED_ROWS).astype(np.intp))
        # For each draw: the steps' statistics and the watched rows' scores, then its blocks.
        self.figures: list[np.ndarray] = []
        self.covariates: list[np.ndarray] = []
        self.values: list[np.ndarray] = []

    def warm_up(self, length: int) -> None:
        """Learn the proposals afresh, from where the chain is, and forget its draws."""
        self.step.setup_chain(self.rng, length, 0)
        for _ in range(length):
            self._draw()
        self.step.stop_tuning()
        self.figures, self.covariates, self.values = [], [], []

    def extend(self, draws: int) -> None:
        score = self.position.chain.score
        for _ in range(draws):
            stats = self._draw()
            covariates, values = _compress(self.position.boxed(), stats[-1])
            self.covariates.append(covariates)
            self.values.append(values)
            centred = score[self.watched] - np.add.reduce(score) / score.size
            self.figures.append(np.array(stats + centred.tolist()))

    def _draw(self) -> list[float]:
        """Return the steps' statistics, of which the last is the score's standard deviation."""
        self.tick()
        jumps, slices = self.step.methods
        return [*jumps.advance(self.position), *slices.advance(self.position)]

    def thin(self, factor: int) -> None:
        """Keep one draw in `factor`, and make each later one of as many times the moves."""
        for kept in (self.figures, self.covariates, self.values):
            kept[:] = kept[factor - 1 :: factor]
        for method in self.step.methods:
            method.effort *= factor
