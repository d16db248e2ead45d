"""One Markov chain. Fits, calibration folds, log Z and the PyMC steps all drive this class."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .adaptation import Adaptation, Work
from .enrichment import Enrichment
from .hierarchy import Pathways
from .slices import move_coefficients
from .state import Position, Target

# The likeliest pathway is kept enriched for this share of the warm-up.
_HELD = 0.2


class Chain(Position):
    """A position, the proposals that it has learned, and the two steps that make up a draw.

    `callback` is called before each draw, and can stop the chain by raising. `effort` multiplies
    the number of moves in a draw. With `pathways`, the chain also samples its prior on models.
    """

    def __init__(
        self,
        target: Target,
        rng: np.random.Generator,
        callback: Callable[[], Any] | None = None,
        pathways: Pathways | None = None,
    ) -> None:
        super().__init__(target)
        self.enrichment = pathways and Enrichment(pathways)
        self.set_target(target)
        self.rng, self.callback, self.effort = rng, callback, 1.0
        self.adaptation: Adaptation | None = None
        self._work: tuple[tuple[Adaptation, int, float], Work] | None = None

    def set_target(self, target: Target) -> None:
        super().set_target(self.enrichment.apply(target) if self.enrichment else target)

    def model_step(self, tune: int = 0) -> np.ndarray:
        """Move between models, and adapt if this is one of `tune` warm-up draws.

        Returns the `STATISTICS`: a row for each move, with the numbers tried and accepted.
        """
        adaptation = self.adaptation = self.adaptation or self._start(tune)
        if tune:
            counts = adaptation.warm_up(self, self.effort, tune, self.rng)
        else:
            counts = adaptation.move(self, self._planned(adaptation), self.rng)
        if self.enrichment and adaptation.iteration >= _HELD * tune:
            self.update_levels(self.enrichment)
        return counts

    def update_levels(self, enrichment: Enrichment, effort: int = 1) -> None:
        """Draw the levels, with `effort` births and deaths for each of a draw's jumps."""
        assert self.adaptation is not None
        attempts = effort * self._planned(self.adaptation).jumps
        enrichment.update(self, self.adaptation.proposals, attempts, self.rng)

    def _start(self, tune: int) -> Adaptation:
        if not self.enrichment:
            return Adaptation.start(self.target)
        pathways = self.enrichment.membership
        adaptation = Adaptation.start(self.target, pathways)
        if tune:
            # A pathway without support is soon dropped, but a true one is slow to form.
            weights = pathways @ adaptation.marginal.weight / np.maximum(pathways.sum(axis=1), 1)
            levels = self.enrichment.levels.copy()
            levels[weights.argmax()] = self.enrichment.pathways.log_level_mass.size - 1
            self.enrichment.place(levels)
        return adaptation

    def _planned(self, adaptation: Adaptation) -> Work:
        key = adaptation, adaptation.iteration, self.effort
        if self._work is None or self._work[0] != key:
            self._work = key, adaptation.work(self.target, self.effort)
        return self._work[1]

    def coefficient_step(self) -> tuple[int, float, float]:
        """Move within the model, and return what `move_coefficients` does."""
        return move_coefficients(self, self.effort, self.rng)

    def draw(self, tune: int = 0) -> list[float]:
        """Make both steps, and return their statistics.

        The last two are the score's discordance and its standard deviation.
        """
        if self.callback:
            self.callback()
        return [*self.model_step(tune).ravel().tolist(), *self.coefficient_step()]

    def warm_up(self, length: int) -> None:
        """Learn the proposals afresh, starting from where the chain is."""
        self.adaptation = None
        for _ in range(length):
            self.draw(tune=length)
