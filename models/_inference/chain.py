"""One chain of the model's compound step, which can be extended and thinned."""

from collections.abc import Callable
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from pymc.step_methods.compound import CompoundStep

from .._moves.walker import first_point
from .._support.compile import kernel


class Record(NamedTuple):
    """One draw."""

    covariates: np.ndarray
    values: np.ndarray  # their coefficients, for a score of unit standard deviation
    stats: list[float]


@kernel
def _compress(
    included: np.ndarray, theta: np.ndarray, start: np.ndarray, folded: np.ndarray, spread: float
) -> tuple[np.ndarray, np.ndarray]:
    size, width = 0, 0
    for j in range(included.size):
        size, width = size + included[j], width + included[j] * (start[j + 1] - start[j])
    covariates, values = np.empty(size, dtype=np.int32), np.empty(width, dtype=np.float32)
    size, width = 0, 0
    for j in range(included.size):
        if included[j]:
            covariates[size], size = j, size + 1
            for t in range(start[j], start[j + 1]):
                value = abs(theta[t]) if t < start[j] + folded[j] else theta[t]
                values[width], width = value / spread if spread > 0 else 0.0, width + 1
    return covariates, values


class Sampler:
    """It steps a copy of `step` as `pm.sample` would, but keeps only the included coefficients.

    `tick` is called after each draw, and stops the chain by raising.
    """

    def __init__(self, step: CompoundStep, rng: np.random.Generator, tick: Callable[[], Any]):
        self.step, self.rng, self.tick = CompoundStep(map(copy, step.methods)), rng, tick
        jump = self.step.methods[0]
        self.design = jump.target.design
        self.point = dict(zip(jump.names, first_point(jump.target), strict=True))
        self.records: list[Record] = []

    def warm_up(self, length: int) -> None:
        """Learn the proposals afresh, from where the chain is, and forget its draws."""
        self.step.setup_chain(self.rng, length, 0)
        for _ in range(length):
            self.point, _ = self.step.step(self.point)
            self.tick()
        self.step.stop_tuning()
        self.records = []

    def extend(self, draws: int) -> None:
        for _ in range(draws):
            self.point, (jump, move) = self.step.step(self.point)
            (included, theta), design = self.point.values(), self.design
            blocks = design.start, design.folded
            covariates, values = _compress(included, theta, *blocks, move["score_sd"])
            self.records.append(Record(covariates, values, [*jump.values(), *move.values()]))
            self.tick()

    def thin(self, factor: int) -> None:
        """Keep one draw in `factor`, and make each later one of as many times the moves."""
        self.records = self.records[factor - 1 :: factor]
        for method in self.step.methods:
            method.effort *= factor
