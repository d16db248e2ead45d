"""The interface of an outcome family: two classes, amounts or survival times."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from .._risk.outcome import Response
from .calibration import Calibration, Strata
from .curve import Curve


@dataclass(frozen=True, eq=False)
class OutcomeFamily(ABC):
    """How a kind of outcome is read and, once `calibrated`, how it is predicted from a score.

    A score is `offset` plus centred effects.
    """

    _: KW_ONLY
    offset: float = 0.0
    calibration: Calibration | None = None

    # What users call the concordance, the result of `expected`, and the plot of a ranking.
    metric: ClassVar[str] = "concordance"
    expectation: ClassVar[str]
    ranking_plot: ClassVar[str]

    @abstractmethod
    def read(self, y: Any, n_rows: int) -> Response:
        """Read an outcome as the training one was."""

    def as_given(self, response: Response) -> list[np.ndarray]:
        """Return the columns of the outcome as numbers, in the user's units."""
        return [response.value]

    def refine(self, response: Response) -> Response:
        """Finish a response whose weights and strata are known."""
        return response

    @abstractmethod
    def calibrated(self, score: np.ndarray, response: Response, shrinkage: float) -> Self:
        """Fit the `calibration` to held-out, centred scores, their effect times `shrinkage`."""

    def checked(
        self, score: np.ndarray, response: Response, codes: np.ndarray, names: Sequence[str]
    ) -> Self:
        """Test the calibration's assumptions on those rows. `codes` has a row for each name."""
        return self

    @property
    def cautions(self) -> tuple[str, ...]:
        """What `checked` found, in words."""
        return ()

    @property
    def fitted(self) -> Calibration:
        if self.calibration is None:
            raise ValueError(
                "This ranker comes from a file that holds only the mean outcome at each score. "
                "Fit it again to get probabilities, quantiles or the baselines of strata."
            )
        return self.calibration

    @property
    def curve(self) -> Curve:
        """The function of the score that a scorecard tabulates."""
        return self.fitted.pooled.curve

    @abstractmethod
    def predict(self, score: np.ndarray, strata: Strata = None) -> np.ndarray:
        """Return what an estimator's `predict` does."""

    def probabilities(self, score: np.ndarray, strata: Strata = None) -> np.ndarray:
        """Return what an estimator's `predict_proba` does."""
        raise NotImplementedError

    @abstractmethod
    def expected(
        self, score: np.ndarray, horizon: float | None = None, strata: Strata = None
    ) -> np.ndarray:
        """Return the probability, the mean, or the survival past `horizon`, at each score."""

    @abstractmethod
    def observed(self, response: Response, horizon: float | None) -> tuple[float, float, float]:
        """Estimate from these rows' outcomes what `expected` predicts, with 95% limits."""

    def default_horizon(self, response: Response) -> float | None:
        return None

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
