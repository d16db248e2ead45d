"""A chain outside PyMC, for the many short runs behind calibration and log Z."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .adaptation import Adaptation
from .slices import move_coefficients
from .state import Target


def first_point(target: Target) -> tuple[np.ndarray, np.ndarray]:
    """Return the smallest model that the prior allows, and coefficients with which no rows tie."""
    spare = np.isfinite(target.log_size).argmax() - target.forced.sum()
    included = target.forced | (np.cumsum(~target.forced) <= spare)
    return included.astype(np.int8), np.full(target.design.start[-1], 0.5)


class Walker:
    """It makes the moves of the two PyMC steps, in place, and calls `tick` after each draw."""

    def __init__(
        self, target: Target, rng: np.random.Generator, tick: Callable[[], Any] = lambda: None
    ) -> None:
        self.target, self.rng, self.tick = target, rng, tick
        self.included, self.theta = first_point(target)

    def warm_up(self, length: int) -> None:
        """Learn new proposals for the present `target`."""
        self.adaptation = Adaptation.start(self.target)
        for _ in range(length):
            self.adaptation.warm_up(self.target, self.included, self.theta, 1.0, length, self.rng)
            move_coefficients(self.target, self.included, self.theta, 1.0, 0, self.rng)
            self.tick()
        self.work = self.adaptation.work(self.target, 1.0)

    def draw(self) -> tuple[float, float]:
        """Move on, and return the score's discordance and standard deviation."""
        self.tick()
        self.adaptation.move(self.target, self.included, self.theta, self.work, self.rng)
        return move_coefficients(self.target, self.included, self.theta, 1.0, 0, self.rng)[1:]
