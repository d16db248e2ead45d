"""Grades and amounts, of which the higher should rank higher. The curve gives the mean."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from concordant._target import read_ordered
from concordant._text import quote

from .._risk.outcome import Response
from .curve import Curve, fit_curve
from .scale import Scale, evidence_weights

# A split is balanced over at most this many bands of the outcome.
_BANDS = 5


@dataclass(frozen=True, eq=False)
class Amounts(Scale):
    grades: np.ndarray | None  # if the outcome declared them; its values are then their positions
    lowest: float = -np.inf
    highest: float = np.inf
    n_rows: int = 0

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

    def calibrated(self, score: np.ndarray, response: Response, trust: float) -> Self:
        weight, value = evidence_weights(response), response.value
        centre, spread = value.mean(), value.std()
        standard = (value - centre) / spread

        def loss(mean: np.ndarray) -> tuple[float, np.ndarray]:
            # A Gaussian likelihood at its likeliest variance.
            residual = mean - standard
            variance = np.average(residual**2, weights=weight) + 1e-6
            return weight.sum() * np.log(variance) / 2, weight * residual / variance

        fitted = fit_curve(score, loss, trust)
        curve = Curve(fitted.knots, centre + spread * fitted.heights)
        low, high = float(value.min()), float(value.max())
        return replace(self, curve=curve, lowest=low, highest=high, n_rows=value.size)

    def predict(self, score: np.ndarray) -> np.ndarray:
        mean = np.clip(self.curve(score), self.lowest, self.highest)
        return mean if self.grades is None else self.grades[np.rint(mean).astype(np.intp)]

    @property
    def high(self) -> str:
        return "a higher outcome"

    def describe(self) -> str:
        low, high = (
            f"{end:.4g}" if self.grades is None else self.grades[int(end)]
            for end in (self.lowest, self.highest)
        )
        return f"{self.n_rows:,} rows by their outcome, from {low} up to {high}"

    def balance(self, response: Response) -> np.ndarray:
        codes = super().balance(response)
        return codes * min(_BANDS, codes.max() + 1) // (codes.max() + 1)
