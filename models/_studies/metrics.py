"""The measures of a set of predictions, each with its jackknife and its interval."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from .._inference.held_out import HeldOut
from .._outcomes.family import Forecast, OutcomeFamily
from .._risk.outcome import Response
from .uncertainty import Blocks, Jackknife, interval

_COLUMNS = ["estimate", "lower", "upper"]
# These cannot be negative and have skewed errors, so their intervals are set on the log scale.
_POSITIVE = ("observed_expected", "brier", "rmse", "hazard_ratio")


class Predictions(NamedTuple):
    """What happened to some rows, and what was predicted without seeing that."""

    family: OutcomeFamily
    response: Response
    repeats: Sequence[HeldOut]  # a frozen model has one, with one fold
    forecast: Forecast
    horizon: float | None
    fine: bool = False  # whether the jackknife takes as many blocks as it can afford

    def frame(self, index: pd.Index) -> pd.DataFrame:
        columns = {"score": self.forecast.score, self.family.expectation: self.forecast.expected}
        return pd.DataFrame(columns, index)

    def concordance(self) -> Jackknife:
        return Jackknife.of(self.response, self.repeats, Blocks.of(self.response, self.fine))

    def fold(self, k: int) -> Self:
        """Return one fold of the first repeat, as new rows for the model that did not see them."""
        rows = np.flatnonzero(self.repeats[0].fold == k)
        response = self.family.refine(self.response.take(rows)).separable()
        held = HeldOut(np.zeros(rows.size, np.intp), self.repeats[0].scores[[k]][:, rows])
        forecast = Forecast(*(x[rows] for x in self.forecast))
        return self._replace(response=response, repeats=[held], forecast=forecast)

    @np.errstate(all="ignore")
    def measure(self) -> dict[str, tuple[Jackknife, Response | None]]:
        """Return each metric's jackknife and, if it is a concordance, the outcome that it ranks."""
        family, response, blocks = self.family, self.response, Blocks.of(self.response, self.fine)
        ranked = {"concordance": response}
        if self.horizon is not None:
            ranked["auc"] = family.as_binary(response, self.horizon)
        found: dict[str, tuple[Jackknife, Response | None]] = {
            name: (Jackknife.of(own, self.repeats, blocks), own) for name, own in ranked.items()
        }
        noise, fold = found["concordance"][0].noise, self.repeats[0].fold
        statistics = family.statistics(response, self.forecast, fold, self.horizon)
        for name, statistic in statistics.items():
            found[name] = Jackknife.of_statistic(statistic, response.weight, blocks, noise), None
        return found

    @np.errstate(all="ignore")
    def table(self) -> pd.DataFrame:
        lines = {name: _limits(name, *parts) for name, parts in self.measure().items()}
        return pd.DataFrame(lines.values(), pd.Index(lines, name="metric"), _COLUMNS)


def _limits(name: str, found: Jackknife, ranked: Response | None) -> tuple[float, float, float]:
    estimate, half = found.values.mean(), found.quantile * np.sqrt(found.variance)
    if not np.isfinite(estimate):
        return np.nan, np.nan, np.nan
    if ranked is not None:
        return estimate, *interval(ranked, found)
    if name in _POSITIVE:
        return estimate, estimate * np.exp(-half / estimate), estimate * np.exp(half / estimate)
    return estimate, estimate - half, estimate + half
