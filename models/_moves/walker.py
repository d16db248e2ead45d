"""A chain outside PyMC, for the many short runs behind calibration and log Z."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .adaptation import Adaptation
from .slices import move_coefficients
from .state import Position, Target


class Walker(Position):
    """It makes the moves of the two PyMC steps, and calls `tick` after each draw."""

    def __init__(
        self, target: Target, rng: np.random.Generator, tick: Callable[[], Any] = lambda: None
    ) -> None:
        super().__init__(target)
        self.rng, self.tick = rng, tick

    def warm_up(self, length: int) -> None:
        """Learn new proposals for the present `target`."""
        self.adaptation = Adaptation.start(self.target)
        for _ in range(length):
            self.adaptation.warm_up(self, 1.0, length, self.rng)
            move_coefficients(self, 1.0, self.rng)
            self.tick()
        self.work = self.adaptation.work(self.target, 1.0)

    def draw(self) -> tuple[float, float]:
        """Move on, and return the score's discordance and standard deviation."""
        self.tick()
        self.adaptation.move(self, self.work, self.rng)
        return move_coefficients(self, 1.0, self.rng)[1:]
