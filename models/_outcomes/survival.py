"""Right-censored times, of which the earlier should rank higher.

The curve gives the log of a row's hazard over the baseline's, as in Cox's model.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from concordant._target import read_survival

from .._risk.outcome import Response
from .._support.intervals import wilson
from .curve import fit_curve
from .family import OutcomeFamily

PAIR_WEIGHTS = ("harrell", "uno")


class LifeTable(NamedTuple):
    """Sums of the rows' weights at each distinct time, in rising order."""

    times: np.ndarray
    place: np.ndarray  # each row's position among the times
    events: np.ndarray
    losses: np.ndarray  # the rows censored then
    at_risk: np.ndarray

    @classmethod
    def of(cls, response: Response, weight: np.ndarray) -> Self:
        times, place = np.unique(-response.value, return_inverse=True)
        events, losses = (
            np.bincount(place, weight * x) for x in (~response.censored, response.censored)
        )
        return cls(times, place, events, losses, _from_the_end(events + losses))

    @property
    def survival(self) -> np.ndarray:
        """Kaplan and Meier's estimate of the chance to outlast each time."""
        return np.cumprod(np.maximum(1 - self.events / self.at_risk, 0))


def curves_by_risk(response: Response, score: np.ndarray, n_groups: int) -> pd.DataFrame:
    """Return Kaplan-Meier curves of equal groups of rows, from the lowest scores up."""
    share = (pd.Series(score).rank().to_numpy() - 0.5) / score.size
    group, curves = np.unique(np.floor(share * n_groups), return_inverse=True)[1], {}
    for k in range(group.max() + 1):
        own = response.take(np.flatnonzero(group == k))
        table = LifeTable.of(own, own.weight)
        columns = {"survival": table.survival, "at_risk": table.at_risk}
        curves[k + 1] = pd.DataFrame(columns, index=table.times)
    return pd.concat(curves, names=["group", "time"])


def _from_the_end(values: np.ndarray) -> np.ndarray:
    return np.cumsum(values[::-1])[::-1]


@dataclass(frozen=True, eq=False)
class Survival(OutcomeFamily):
    pair_weights: str = "harrell"
    times: np.ndarray = field(default_factory=lambda: np.zeros(0))
    hazard: np.ndarray = field(default_factory=lambda: np.zeros(0))  # the baseline's, up to each
    n_rows: int = 0
    n_events: int = 0

    expectation, ranking_plot = "survival", "kaplan_meier"

    def __post_init__(self) -> None:
        if not (isinstance(self.pair_weights, str) and self.pair_weights in PAIR_WEIGHTS):
            raise ValueError(f"pair_weights must be 'harrell' or 'uno'; got {self.pair_weights!r}.")

    def read(self, y: Any, n_rows: int) -> Response:
        time, event = read_survival(y, n_rows)
        return Response.of(-time, censored=~event)

    def refine(self, response: Response) -> Response:
        """Add Uno's weights G(t-)^-2, where G is the Kaplan-Meier estimate for censoring."""
        if self.pair_weights == "harrell":
            return response
        table = LifeTable.of(response, response.weight)
        # At one time, events come before censoring.
        kept = table.at_risk[1:] / (table.at_risk[1:] + table.losses[:-1])
        return replace(response, emphasis=np.r_[1, np.cumprod(kept)][table.place] ** -2.0)

    def calibrated(self, score: np.ndarray, response: Response, shrinkage: float) -> Self:
        weight, event = response.effective_weight, ~response.censored
        table = LifeTable.of(response, weight)

        def exposure(log_hazard: np.ndarray) -> np.ndarray:
            return _from_the_end(np.bincount(table.place, weight * np.exp(log_hazard))) + 1e-300

        def loss(log_hazard: np.ndarray) -> tuple[float, np.ndarray]:
            # Cox's partial likelihood, with Breslow's ties. It ignores a shift.
            log_hazard = log_hazard - log_hazard.max()
            exposed = exposure(log_hazard)
            expected = np.exp(log_hazard) * np.cumsum(table.events / exposed)[table.place]
            value = table.events @ np.log(exposed) - (weight * event) @ log_hazard
            return value, weight * (expected - event)

        curve = fit_curve(score, loss, shrinkage)
        # Each step of the baseline hazard is -log(1 - events / at risk), as in Kaplan and Meier's
        # estimate. Breslow's events / at risk is too small where many events tie.
        share = np.minimum(table.events / table.at_risk, 1 - 1e-12)
        steps = -np.log1p(-share) * table.at_risk / exposure(curve(score))
        kept = (steps > 0) | (table.times == table.times[-1])
        baseline = {"times": table.times[kept], "hazard": np.cumsum(steps)[kept]}
        return replace(self, curve=curve, n_rows=event.size, n_events=int(event.sum()), **baseline)

    def survival(self, score: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return the chance to outlast each time, a row a score."""
        hazard = np.r_[0, self.hazard][np.searchsorted(self.times, times, side="right")]
        return np.exp(-np.outer(np.exp(np.minimum(self.curve(score), 500)), hazard))

    def predict(self, score: np.ndarray) -> np.ndarray:
        return score

    def expected(self, score: np.ndarray, horizon: float | None = None) -> np.ndarray:
        return self.survival(score, np.array([horizon]))[:, 0]

    def observed(self, response: Response, horizon: float | None) -> tuple[float, float, float]:
        life = LifeTable.of(response, weight := response.effective_weight)
        passed = life.times <= np.float64(horizon)
        share = float(np.r_[1, life.survival][passed.sum()])
        # Peto's effective sample size: the rows that were not censored by then.
        return share, *wilson(share, max(weight.sum() - life.losses[passed].sum(), 1e-9))

    def default_horizon(self, response: Response) -> float:
        return float(np.median(-response.value))

    def calibration_axis(self, horizon: float | None) -> tuple[str, tuple[int, int]]:
        return f"survival past time {horizon:.4g}", (0, 1)

    def table(self) -> pd.DataFrame:
        return pd.DataFrame({"time": self.times, "hazard": self.hazard})

    @property
    def high(self) -> str:
        return "an early event"

    def describe(self) -> str:
        return f"early events above late ones ({self.n_events:,} events in {self.n_rows:,} rows)"

    def fold_labels(self, response: Response) -> np.ndarray:
        return response.censored.astype(np.intp)
