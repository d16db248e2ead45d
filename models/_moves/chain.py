"""One Markov chain. Fits, calibration folds, log Z and the PyMC steps all drive this class."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .adaptation import Adaptation, Work
from .slices import move_coefficients
from .state import Position, Target


def _nothing() -> None:
    pass


class Chain(Position):
    """A position, the proposals that it has learned, and the two steps that make up a draw.

    `callback` is called before each draw, and can stop the chain by raising. `effort` multiplies
    the number of moves in a draw.
    """

    def __init__(
        self, target: Target, rng: np.random.Generator, callback: Callable[[], Any] = _nothing
    ) -> None:
        super().__init__(target)
        self.rng, self.callback, self.effort = rng, callback, 1.0
        self.adaptation: Adaptation | None = None
        self._work: tuple[tuple[Adaptation, int, float], Work] | None = None

    def model_step(self, tune: int = 0) -> np.ndarray:
        """Move between models, and adapt if this is one of `tune` warm-up draws.

        Returns the `STATISTICS`: a row for each move, with the numbers tried and accepted.
        """
        self.adaptation = self.adaptation or Adaptation.start(self.target)
        if tune:
            return self.adaptation.warm_up(self, self.effort, tune, self.rng)
        key = self.adaptation, self.adaptation.iteration, self.effort
        if self._work is None or self._work[0] != key:
            self._work = key, self.adaptation.work(self.target, self.effort)
        return self.adaptation.move(self, self._work[1], self.rng)

    def coefficient_step(self) -> tuple[int, float, float]:
        """Move within the model, and return what `move_coefficients` does."""
        return move_coefficients(self, self.effort, self.rng)

    def draw(self, tune: int = 0) -> list[float]:
        """Make both steps, and return their statistics.

        The last two are the score's discordance and its standard deviation.
        """
        self.callback()
        return [*self.model_step(tune).ravel().tolist(), *self.coefficient_step()]

    def warm_up(self, length: int) -> None:
        """Learn the proposals afresh, starting from where the chain is."""
        self.adaptation = None
        for _ in range(length):
            self.draw(tune=length)
