"""What every kind of outcome has to say."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np

from .._risk.outcome import Response
from .curve import Curve


def _straight() -> Curve:
    return Curve(np.array([0.0, 1.0]), np.array([0.0, 1.0]))


@dataclass(frozen=True, eq=False)
class Scale(ABC):
    """The meaning of a training outcome, and once `calibrated`, of a score.

    A score is `offset` plus centred effects, and `curve` maps it to the scale of predictions.
    """

    _: KW_ONLY
    offset: float = 0.0
    curve: Curve = field(default_factory=_straight)

    @abstractmethod
    def read(self, y: Any, n_rows: int) -> Response:
        """Read an outcome as the training one was."""

    @abstractmethod
    def calibrated(self, score: np.ndarray, response: Response, trust: float) -> Self:
        """Learn what held-out, centred scores say of these rows; `trust` is as in `fit_curve`."""

    @property
    @abstractmethod
    def high(self) -> str:
        """What a high score points to, in a few words."""

    @abstractmethod
    def describe(self) -> str:
        """Say what was ranked, to follow the word "Ranks"."""

    def refine(self, response: Response) -> Response:
        """Finish a response whose weights and strata are known."""
        return response

    def balance(self, response: Response) -> np.ndarray:
        """Return codes whose rows a split should spread evenly over its parts."""
        return np.unique(response.value, return_inverse=True)[1]


def evidence_weights(response: Response) -> np.ndarray:
    """Scale the rows' weights to add up to the number of independent rows that they are worth."""
    weight = response.weight / response.weight.max()
    return weight * weight.sum() / np.sum(np.bincount(response.unit, weight) ** 2)
