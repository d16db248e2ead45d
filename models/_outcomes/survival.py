"""Right-censored times, of which the earlier should rank higher.

The curve gives the log of a row's hazard over the baseline's, as in Cox's model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from concordant._target import read_survival

from .._risk.outcome import Response
from .._support.intervals import wilson
from .calibration import Calibration, Strata
from .family import OutcomeFamily
from .hazards import non_proportional

PAIR_WEIGHTS = ("harrell", "uno")
# A time such as 0.1 differs by up to this share between single and double precision.
_ROUNDING = float(np.finfo(np.float32).eps)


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
    n_rows: int = 0
    n_events: int = 0
    # What has hazards that are clearly not proportional: within the strata, and if they are pooled.
    departures: tuple[str, str] = ("", "")
    tolerance: float = 0.0  # times that differ by this share are one time

    expectation, ranking_plot = "survival", "kaplan_meier"

    def __post_init__(self) -> None:
        if not (isinstance(self.pair_weights, str) and self.pair_weights in PAIR_WEIGHTS):
            raise ValueError(f"pair_weights must be 'harrell' or 'uno'; got {self.pair_weights!r}.")

    def read(self, y: Any, n_rows: int) -> Response:
        time, event = read_survival(y, n_rows)
        return Response.of(-time, censored=~event)

    def as_given(self, response: Response) -> list[np.ndarray]:
        return [-response.value, response.censored]

    def refine(self, response: Response) -> Response:
        """Add Uno's weights G(t-)^-2, where G is the Kaplan-Meier estimate for censoring."""
        if self.pair_weights == "harrell":
            return response
        table = LifeTable.of(response, response.weight)
        # At one time, events come before censoring.
        kept = table.at_risk[1:] / (table.at_risk[1:] + table.losses[:-1])
        return replace(response, emphasis=np.r_[1, np.cumprod(kept)][table.place] ** -2.0)

    def calibrated(self, score: np.ndarray, response: Response, shrinkage: float) -> Self:
        calibration = Calibration.fit("loglog", score, response, shrinkage)
        counts: dict[str, Any] = {"n_rows": score.size, "n_events": int(np.sum(~response.censored))}
        return replace(self, calibration=calibration, tolerance=_ROUNDING, **counts)

    def checked(
        self, score: np.ndarray, response: Response, codes: np.ndarray, names: Sequence[str]
    ) -> Self:
        own = pooled = non_proportional(self.fitted, score, response, codes, names)
        if self.fitted.own:
            pooled = non_proportional(
                Calibration(self.fitted.pooled), score, response, codes, names
            )
        return replace(self, departures=(own, pooled))

    @property
    def cautions(self) -> tuple[str, ...]:
        if not self.departures[0]:
            return ()
        return (
            f"Hazards are not proportional: on held-out rows, the effect of {self.departures[0]} "
            "changes with time, so predicted survival can be far off. Pass its levels or bands as "
            "strata, or end the follow-up at the time of interest.",
        )

    def cautions_for(self, n_rows: int, times: np.ndarray, strata: Strata) -> Iterator[str]:
        """Yield what to know of the survival that is predicted for these rows."""
        yield from self.cautions
        parts = [*self.fitted.split(strata)]
        models = [model for _, model, _ in parts]
        if sum(rows.size for rows, *_ in parts) < n_rows:
            models.append(self.fitted.pooled)
            if self.departures[1] and not self.cautions:
                yield (
                    "Hazards are proportional within the strata, but not when those are pooled. "
                    "So survival can be far off for a row whose stratum is not given, or has no "
                    "baseline of its own."
                )
        last = min((-model.last for model in models), default=np.inf)
        if (times > last * (1 + self.tolerance)).any():
            where = " of some stratum" * (last < -self.fitted.pooled.last)
            yield (
                f"No training row{where} was followed past {last:g}, so the probabilities at "
                "later times are too high."
            )

    def survival(self, score: np.ndarray, times: np.ndarray, strata: Strata = None) -> np.ndarray:
        """Return the chance to outlast each time, a row a score."""
        return self.fitted.below(score, -times * (1 + self.tolerance), strata)

    def predict(self, score: np.ndarray, strata: Strata = None) -> np.ndarray:
        return score

    def expected(
        self, score: np.ndarray, horizon: float | None = None, strata: Strata = None
    ) -> np.ndarray:
        return self.survival(score, np.array([horizon]), strata)[:, 0]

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
        model = self.fitted.pooled
        return pd.DataFrame(
            {"time": -model.values[:0:-1], "hazard": np.exp(-model.thresholds[::-1])}
        )

    @property
    def high(self) -> str:
        return "an early event"

    def describe(self) -> str:
        return f"early events above late ones ({self.n_events:,} events in {self.n_rows:,} rows)"

    def fold_labels(self, response: Response) -> np.ndarray:
        return response.censored.astype(np.intp)
