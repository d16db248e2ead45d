"""Grades and amounts, of which the higher should rank higher. The curve gives the mean."""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from concordant._target import read_ordered
from concordant._text import quote

from .._risk.outcome import Response
from .._support.intervals import Z_95
from . import regressions
from .calibration import Calibration, Strata
from .curve import Curve
from .family import Forecast, OutcomeFamily
from .mixture import Mixture

# Folds are stratified on at most this many bands of the outcome.
_BANDS = 5
# Whole numbers count as grades, with a probability each, if there are at most this many.
_MOST_GRADES = 100


@dataclass(frozen=True, eq=False)
class Amounts(OutcomeFamily):
    grades: np.ndarray | None  # if the outcome declared them; its values are then their positions
    lowest: float = -np.inf
    highest: float = np.inf
    n_rows: int = 0
    mean: Curve | None = None  # for a row of unknown stratum
    mixture: Mixture | None = None  # that row's whole distribution
    bounds: tuple[float, float] = (-np.inf, np.inf)  # to which outcomes are clipped for a mean

    expectation, ranking_plot = "mean", "scatter"
    has_risk = False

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
        values, declared = read_ordered(y, n_rows)
        if declared is None:
            return Response.of(values)
        # Positions in another list of grades would mean other outcomes than in the fit.
        if self.grades is None and declared.dtype.kind not in "biuf":
            raise ValueError(
                f"y holds grades such as {quote(declared.tolist())}, but the ranker was fitted on "
                "numbers. Pass the same numbers."
            )
        return self.read(declared[values.astype(np.intp)], n_rows)

    def calibrated(self, score: np.ndarray, response: Response, shrinkage: float) -> Self:
        value, calibration = response.value, Calibration.fit("logit", score, response, shrinkage)
        mixture = Mixture.fit(calibration, score, response, shrinkage)
        bounds = self.bounds if self.grades is not None else _bounds(response)
        fitted: dict[str, Any] = {"calibration": calibration, "mixture": mixture, "bounds": bounds}
        fitted |= {"lowest": float(value.min()), "highest": float(value.max())}
        return replace(self, mean=mixture.mean(bounds), n_rows=value.size, **fitted)

    @property
    def curve(self) -> Curve:
        return cast(Curve, self.mean)

    @property
    def _seen(self) -> np.ndarray:
        """The positions of the declared grades that can be predicted."""
        if self.calibration is None:
            return np.arange(len(self.tick_labels))
        return self.calibration.pooled.values.astype(np.intp)

    @property
    def attributes(self) -> dict[str, Any]:
        if self.grades is not None:
            return {"classes_": self.grades}
        values = np.full(1, np.nan) if self.calibration is None else self.fitted.pooled.values
        return {"classes_": values} if _are_grades(values) else {}

    def predict(self, score: np.ndarray, strata: Strata = None) -> np.ndarray:
        mean = self.expected(score, None, strata)
        if self.grades is None:
            return mean
        seen = self._seen
        return self.grades[seen[np.searchsorted((seen[:-1] + seen[1:]) / 2, mean)]]

    def expected(
        self, score: np.ndarray, horizon: float | None = None, strata: Strata = None
    ) -> np.ndarray:
        mean = self.curve(score)
        for rows, model, _ in () if strata is None else self.fitted.split(strata):
            mean[rows] = Mixture.of(model).mean(self.bounds)(score[rows])
        return mean

    def probabilities(self, score: np.ndarray, strata: Strata = None) -> np.ndarray:
        values = self.fitted.pooled.values
        at = values if self.grades is None else np.arange(self.grades.size)
        return np.diff(self.below(score, at, strata), append=1.0).clip(0)

    def below(self, score: np.ndarray, at: np.ndarray, strata: Strata) -> np.ndarray:
        average = cast(Mixture, self.mixture).below(score[:, None], at)
        return self.fitted.below(score, at, strata, average)

    def cuts(self, response: Response) -> np.ndarray:
        if self.grades is not None:
            return np.arange(1, self.grades.size)
        values = self.calibration.pooled.values if self.calibration else np.unique(response.value)
        return values[1:] if _are_grades(values) else np.zeros(0)

    def statistics(
        self, response: Response, forecast: Forecast, fold: np.ndarray, horizon: float | None
    ) -> dict[str, regressions.Statistic]:
        y, mean = response.value, forecast.expected
        found = {
            "calibration_slope": regressions.slope(mean, y, response.weight, fold, logistic=False),
            "calibration_intercept": regressions.mean(y - mean),
        }
        if min(y.min(), mean.min()) >= 0:
            found["observed_expected"] = lambda weights: y @ weights / (mean @ weights)
        if forecast.below.size:
            errors = (y[:, None] < self.cuts(response)) - forecast.below
            found["brier"] = regressions.mean(np.mean(errors**2, axis=1))
        squared_error = regressions.mean((y - mean) ** 2)
        return found | {"rmse": lambda weights: np.sqrt(squared_error(weights))}

    def quantiles(self, score: np.ndarray, levels: np.ndarray, strata: Strata = None) -> np.ndarray:
        parts = self.fitted.split(strata)
        found = cast(Mixture, self.mixture).quantiles(score, levels)
        for rows, model, _ in parts:
            found[rows] = Mixture.of(model).quantiles(score[rows], levels)
        return found if self.grades is None else self.grades[found.astype(np.intp)]

    def observed(self, response: Response, horizon: float | None) -> tuple[float, float, float]:
        weight, value = response.effective_weight, response.value
        mean = float(np.average(value, weights=weight))
        half = Z_95 * np.sqrt(np.average((value - mean) ** 2, weights=weight) / weight.sum())
        return mean, mean - half, mean + half

    @property
    def tick_labels(self) -> list[Any]:
        return [] if self.grades is None else self.grades.tolist()

    def calibration_axis(self, horizon: float | None) -> tuple[str, None]:
        return "mean outcome", None

    def table(self) -> pd.DataFrame:
        grades = np.array(list(map(str, self.tick_labels)))
        seen = self._seen if grades.size else np.arange(0)
        return pd.DataFrame({"value": seen, "grade": grades[seen].tolist()})

    @property
    def high(self) -> str:
        return "a higher outcome"

    def describe(self) -> str:
        low, high = (
            f"{end:.4g}" if self.grades is None else self.grades[int(end)]
            for end in (self.lowest, self.highest)
        )
        return f"{self.n_rows:,} rows by their outcome, from {low} up to {high}"

    def fold_labels(self, response: Response) -> np.ndarray:
        codes = super().fold_labels(response)
        return codes * min(_BANDS, codes.max() + 1) // (codes.max() + 1)


def _are_grades(values: np.ndarray) -> bool:
    return bool(values.size <= _MOST_GRADES and (values == np.round(values)).all())


def _bounds(response: Response) -> tuple[float, float]:
    """Return limits that keep one mistyped value from dragging every mean, by winsorising it.

    The most extreme row on each side may lie as far beyond the others as those span.
    """
    others = np.sort(response.value[np.unique(response.original, return_index=True)[1]])[1:-1]
    if not (others.size and (span := np.ptp(others))):
        return -np.inf, np.inf
    return float(others[0] - span), float(others[-1] + span)
