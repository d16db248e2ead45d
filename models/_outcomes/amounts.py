"""Grades and amounts, of which the higher should rank higher. The curve gives the mean."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from concordant._target import read_ordered
from concordant._text import quote

from .._risk.outcome import Response
from .._support.intervals import Z_95
from .curve import Curve, fit_curve
from .family import OutcomeFamily

# Folds are stratified on at most this many bands of the outcome.
_BANDS = 5


@dataclass(frozen=True, eq=False)
class Amounts(OutcomeFamily):
    grades: np.ndarray | None  # if the outcome declared them; its values are then their positions
    lowest: float = -np.inf
    highest: float = np.inf
    n_rows: int = 0

    expectation, ranking_plot = "mean", "scatter"

    @classmethod
    def learn(cls, y: Any, n_rows: int) -> Self:
        return cls(read_ordered(y, n_rows)[1])

    def read(self, y: Any, n_rows: int) -> Response:
        if self.grades is not None and np.ndim(y) == 1:
            # scikit-learn's tools hand on a Categorical's cells without their order.
            cells = np.asarray(y, dtype=object)
            y = pd.Index(self.grades).get_indexer(cells)
            if (y < 0).any():
                raise ValueError(
                    f"y holds {quote(pd.unique(cells[y < 0]))}, but the ranker was fitted on the "
                    f"grades {quote(self.grades.tolist())}."
                )
        return Response.of(read_ordered(y, n_rows)[0])

    def calibrated(self, score: np.ndarray, response: Response, shrinkage: float) -> Self:
        weight, value = response.effective_weight, response.value
        centre, spread = value.mean(), value.std()
        standard = (value - centre) / spread

        def loss(mean: np.ndarray) -> tuple[float, np.ndarray]:
            # The Gaussian profile likelihood, with the variance at its maximum.
            residual = mean - standard
            variance = np.average(residual**2, weights=weight) + 1e-6
            return weight.sum() * np.log(variance) / 2, weight * residual / variance

        fitted = fit_curve(score, loss, shrinkage)
        curve = Curve(fitted.knots, centre + spread * fitted.heights)
        low, high = float(value.min()), float(value.max())
        return replace(self, curve=curve, lowest=low, highest=high, n_rows=value.size)

    def predict(self, score: np.ndarray) -> np.ndarray:
        mean = self.expected(score)
        return mean if self.grades is None else self.grades[np.rint(mean).astype(np.intp)]

    def expected(self, score: np.ndarray, horizon: float | None = None) -> np.ndarray:
        return np.clip(self.curve(score), *self.limits)

    def observed(self, response: Response, horizon: float | None) -> tuple[float, float, float]:
        weight, value = response.effective_weight, response.value
        mean = float(np.average(value, weights=weight))
        half = Z_95 * np.sqrt(np.average((value - mean) ** 2, weights=weight) / weight.sum())
        return mean, mean - half, mean + half

    @property
    def limits(self) -> tuple[float, float]:
        return self.lowest, self.highest

    @property
    def tick_labels(self) -> list[Any]:
        return [] if self.grades is None else self.grades.tolist()

    def calibration_axis(self, horizon: float | None) -> tuple[str, None]:
        return "mean outcome", None

    def table(self) -> pd.DataFrame:
        grades = list(map(str, self.tick_labels))
        return pd.DataFrame({"value": np.arange(len(grades)), "grade": grades})

    @property
    def high(self) -> str:
        return "a higher outcome"

    def describe(self) -> str:
        low, high = (
            f"{end:.4g}" if self.grades is None else self.grades[int(end)] for end in self.limits
        )
        return f"{self.n_rows:,} rows by their outcome, from {low} up to {high}"

    def fold_labels(self, response: Response) -> np.ndarray:
        codes = super().fold_labels(response)
        return codes * min(_BANDS, codes.max() + 1) // (codes.max() + 1)
