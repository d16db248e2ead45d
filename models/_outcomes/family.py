"""The interface of an outcome family: two classes, amounts or survival times."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from .._risk.outcome import Response
from .curve import Curve


def _identity() -> Curve:
    return Curve(np.array([0.0, 1.0]), np.array([0.0, 1.0]))


@dataclass(frozen=True, eq=False)
class OutcomeFamily(ABC):
    """How a kind of outcome is read and, once `calibrated`, how it is predicted from a score.

    A score is `offset` plus centred effects, and `curve` maps it to a linear predictor.
    """

    _: KW_ONLY
    offset: float = 0.0
    curve: Curve = field(default_factory=_identity)

    # What users call the concordance, the result of `expected`, and the plot of a ranking.
    metric: ClassVar[str] = "concordance"
    expectation: ClassVar[str]
    ranking_plot: ClassVar[str]

    @abstractmethod
    def read(self, y: Any, n_rows: int) -> Response:
        """Read an outcome as the training one was."""

    def refine(self, response: Response) -> Response:
        """Finish a response whose weights and strata are known."""
        return response

    @abstractmethod
    def calibrated(self, score: np.ndarray, response: Response, shrinkage: float) -> Self:
        """Fit the curve to held-out, centred scores; `shrinkage` is as in `fit_curve`."""

    @abstractmethod
    def predict(self, score: np.ndarray) -> np.ndarray:
        """Return what an estimator's `predict` does."""

    @abstractmethod
    def expected(self, score: np.ndarray, horizon: float | None = None) -> np.ndarray:
        """Return the probability, the mean, or the survival past `horizon`, at each score."""

    @abstractmethod
    def observed(self, response: Response, horizon: float | None) -> tuple[float, float, float]:
        """Estimate from these rows' outcomes what `expected` predicts, with 95% limits."""

    def default_horizon(self, response: Response) -> float | None:
        return None

    @property
    def limits(self) -> tuple[float, float]:
        """The range to which the curve's values are clipped."""
        return -np.inf, np.inf

    def fold_labels(self, response: Response) -> np.ndarray:
        """Return the codes on which folds are stratified."""
        return np.unique(response.value, return_inverse=True)[1]

    def fixed_labels(self, response: Response) -> np.ndarray | None:
        """Return the rows' classes, if the concordance is defined given those."""
        return None

    def independent_pairs(self, response: Response) -> tuple[Response, int]:
        """Return comparisons among independent rows, and how many independent ones they count as.

        Neighbouring rows are paired off, so the rows must be in random order.
        """
        paired = replace(response, stratum=np.arange(len(response)) // 2)
        return paired, round(paired.outcome.n_pairs)

    @property
    @abstractmethod
    def high(self) -> str:
        """What a high score points to, in a few words."""

    @property
    def attributes(self) -> dict[str, Any]:
        """The fitted attributes that an estimator of this outcome has."""
        return {}

    @property
    def tick_labels(self) -> list[Any]:
        """The names of the values 0, 1, ..., if they have any."""
        return []

    @abstractmethod
    def describe(self) -> str:
        """Say what was ranked, to follow the word "Ranks"."""

    @abstractmethod
    def calibration_axis(self, horizon: float | None) -> tuple[str, tuple[int, int] | None]:
        """Return an axis label for `expected`, and its range if that is fixed."""

    @abstractmethod
    def table(self) -> pd.DataFrame:
        """Return a scorecard's ``outcome`` table."""
