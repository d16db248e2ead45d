"""Right-censored times, of which the earlier should rank higher.

The curve gives the log of a row's hazard over the baseline's, as in Cox's model.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from concordant._target import read_survival, read_times

from .._risk.outcome import Response
from .._support.intervals import wilson
from .calibration import Calibration, Strata
from .family import Forecast, OutcomeFamily
from .hazards import non_proportional
from .life_tables import LifeTable, equal_cuts
from .regressions import Statistic, cox_slope, mean, undefined

PAIR_WEIGHTS = ("harrell", "uno")
# A time such as 0.1 differs by up to this share between single and double precision.
_ROUNDING = float(np.finfo(np.float32).eps)
# The training rows' cut-points are kept for up to this many risk groups.
_MOST_RISK_GROUPS = 10
# Efron's rule shrinks a coefficient by a twentieth or more once the events that tie with an event
# hold, on average, about this share of the hazard of all rows at risk.
_HEAVY_TIES = 0.25


@dataclass(frozen=True, eq=False)
class Survival(OutcomeFamily):
    pair_weights: str = "harrell"
    n_rows: int = 0
    n_events: int = 0
    # What has hazards that are clearly not proportional: within the strata, and if they are pooled.
    departures: tuple[str, str] = ("", "")
    tolerance: float = 0.0  # times that differ by this share are one time
    # The scores that part the training rows into 1, 2, ... equal groups.
    cut_points: tuple[tuple[float, ...], ...] = ()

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
        return replace(response, emphasis=table.uncensored[table.place] ** -2.0)

    def with_cut_points(self, score: np.ndarray) -> Self:
        cuts = (equal_cuts(score, k + 1).tolist() for k in range(_MOST_RISK_GROUPS))
        return replace(self, cut_points=tuple(map(tuple, cuts)))

    def training_cuts(self, n_groups: int) -> np.ndarray:
        if not self.cut_points:
            raise ValueError(
                "This ranker comes from a file that lacks the training rows' cut-points. Pass "
                "quantiles of score_samples on those rows as cut_points, or fit it again."
            )
        if n_groups > len(self.cut_points):
            raise ValueError(
                f"The training rows' cut-points are kept for up to {len(self.cut_points)} groups; "
                f"got n_groups={n_groups}. Pass the scores themselves as cut_points."
            )
        return np.array(self.cut_points[n_groups - 1])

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

    def survival_table(
        self, score: np.ndarray, times: Any, strata: Strata, index: pd.Index
    ) -> pd.DataFrame:
        """Return what `predict_survival` does, with its warnings."""
        labels = pd.Index(np.atleast_1d(times), name="time")
        at = read_times(labels.to_numpy(), "times")
        for caution in self.cautions_for(score.size, at, strata):
            warnings.warn(caution, UserWarning, stacklevel=3)
        return pd.DataFrame(self.survival(score, at, strata), index, labels)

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

    def read_horizon(self, response: Response, horizon: Any) -> float:
        time, event = -response.value, ~response.censored
        trained = np.inf if self.calibration is None else -self.calibration.pooled.last
        if horizon is None:
            return float(min(max(np.median(time), time[event].min()), trained))
        if np.ndim(horizon) or isinstance(horizon, str | bool) or pd.isna(horizon):
            raise ValueError(
                f"horizon must be one time, as a number or a duration; got {horizon!r}."
            )
        at = float(read_times(pd.Index([horizon]).to_numpy(), "horizon")[0])
        if (same := np.abs(time - at) <= _ROUNDING * at).any():
            at = float(time[same].max())
        for rows, end in ("these rows", time.max()), ("the training rows", trained):
            if at > end * (1 + _ROUNDING):
                raise ValueError(
                    f"horizon={at:g} is past the follow-up of {rows}, which ends at {end:g}. Pass "
                    "an earlier one, and check that all times have the same unit."
                )
        if not (cases := event & (time <= at)).any():
            raise ValueError(
                f"No row has an event by horizon={at:g}: the first is at {time[event].min():g}. "
                "Pass a later one, in the unit of the times."
            )
        if not (~cases & (time >= at)).any():
            raise ValueError(
                f"No row is known to outlast horizon={at:g}, where the follow-up ends. Pass an "
                "earlier one."
            )
        return at

    def risk(self, expected: np.ndarray) -> np.ndarray:
        return 1 - expected

    def as_binary(self, response: Response, horizon: float | None) -> Response:
        case, weight = _status(response, response.weight[:, None], horizon)
        exact = {"censored": np.zeros(case.size, bool), "emphasis": np.ones(case.size)}
        return replace(response, value=1.0 * case, weight=weight[:, 0], **exact)

    def statistics(
        self, response: Response, forecast: Forecast, fold: np.ndarray, horizon: float | None
    ) -> dict[str, Statistic]:
        case = _status(response, response.weight[:, None], horizon)[0]
        risk, score = self.risk(forecast.expected), forecast.score - forecast.score.mean()
        # The slope is of the predictions for the horizon, so later events count as censored.
        until = replace(response, censored=~case, stratum=forecast.baseline).within(fold)
        per_unit = cox_slope(score, response.within(fold))

        def known_mean(values: np.ndarray) -> Statistic:
            return lambda weights: mean(values)(_status(response, weights, horizon)[1])

        def hazard_ratio(weights: np.ndarray) -> np.ndarray:
            variance = mean(score**2)(weights) - mean(score)(weights) ** 2
            return np.exp(per_unit(weights) * np.sqrt(variance))

        found = {
            "calibration_slope": cox_slope(np.log(_hazard(forecast.expected)), until),
            "observed_expected": lambda weights: known_mean(case)(weights) / mean(risk)(weights),
            "brier": known_mean((case - risk) ** 2),
        }
        if not (-response.value >= np.float64(horizon)).any():
            found = dict.fromkeys(found, undefined)
        return found | {"hazard_ratio": hazard_ratio}

    def cautions_on_metrics(self, response: Response, forecast: Forecast) -> Iterator[str]:
        rows = np.unique(response.original, return_index=True)[1]
        hazard, distinct = _hazard(forecast.expected[rows]), response.take(rows)
        life, events = (
            LifeTable.of(distinct, hazard),
            LifeTable.of(distinct, np.ones(rows.size)).events,
        )
        if (events - 1) @ (life.events / life.at_risk) > _HEAVY_TIES * events.sum():
            yield (
                "So many events share a time that Cox's model can understate calibration_slope "
                "and hazard_ratio. Use finer times if you have them. The other metrics are not "
                "affected."
            )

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


def _hazard(survival: np.ndarray) -> np.ndarray:
    """Return the cumulative hazard, kept positive and finite."""
    return -np.log(survival.clip(np.finfo(float).tiny, 1 - np.finfo(float).eps))


def _status(
    response: Response, weights: np.ndarray, horizon: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return which rows had the event by the horizon, and weights that make up for censoring.

    A row that was censored earlier gets none. The others are divided by the chance of being
    followed that far (Graf and others, 1999). Their share of events is then Kaplan and Meier's.
    """
    life, time = LifeTable.of(response, weights), -response.value
    case = ~response.censored & (time <= np.float64(horizon))
    place = np.minimum(life.place, np.searchsorted(life.times, np.float64(horizon)))
    known = case | (time >= np.float64(horizon))
    return case, weights * known[:, None] / life.uncensored[place]
