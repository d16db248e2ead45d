"""The interface of an outcome family: two classes, amounts or survival times."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from .._risk.outcome import Response
from .calibration import Calibration, Strata
from .curve import Curve
from .regressions import Statistic


class Forecast(NamedTuple):
    """What a calibrated family says of some rows, as far as their metrics need it."""

    score: np.ndarray
    expected: np.ndarray
    baseline: np.ndarray  # the stratum whose own baseline the row got, counted from 1; or else 0
    below: np.ndarray  # the chance of an outcome below each of the family's `cuts`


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
    # Whether it predicts the chance of an event, so that `risk` and `as_binary` apply.
    has_risk: ClassVar[bool] = True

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

    def read_horizon(self, response: Response, horizon: Any) -> float | None:
        """Return the time at which to judge these rows: the one given, or a default."""
        if horizon is not None:
            raise ValueError(f"horizon={horizon!r} is only for survival times. Leave it out.")
        return None

    def cuts(self, response: Response) -> np.ndarray:
        """Return the grades below which a `Forecast` holds the chance of lying."""
        return np.zeros(0)

    def below(self, score: np.ndarray, at: np.ndarray, strata: Strata) -> np.ndarray:
        """Return the chance of an outcome below each of `at`, a row a score."""
        return self.fitted.below(score, at, strata)

    def forecast(
        self,
        score: np.ndarray,
        response: Response,
        horizon: float | None,
        strata: Strata,
        cuts: np.ndarray,
    ) -> Forecast:
        baseline = np.zeros(score.size, np.intp)
        for rows, *_ in () if strata is None else self.fitted.split(strata):
            baseline[rows] = 1 + response.stratum[rows]
        below = np.zeros((score.size, 0))
        if cuts.size and self.calibration is not None:
            below = self.below(score, cuts, strata)
        return Forecast(score, self.expected(score, horizon, strata), baseline, below)

    @abstractmethod
    def statistics(
        self, response: Response, forecast: Forecast, fold: np.ndarray, horizon: float | None
    ) -> dict[str, Statistic]:
        """Return the metrics other than concordances. A slope compares rows within a `fold`."""

    def risk(self, expected: np.ndarray) -> np.ndarray:
        """Turn the result of `expected` into the chance of the event."""
        return expected

    def as_binary(self, response: Response, horizon: float | None) -> Response:
        """Return whether each row had the event, with no weight where that is unknown."""
        return response

    def cautions_on_metrics(self, response: Response, forecast: Forecast) -> Iterator[str]:
        """Yield what to know of the `statistics` of these rows."""
        yield from ()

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
