"""Two classes, one of which should rank high. The curve gives its log odds."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logit

from concordant._target import read_binary, read_labels
from concordant._text import plain, quote

from .._risk.outcome import Response
from .._support.intervals import wilson
from .calibration import Calibration, Strata
from .cumulative_link import CumulativeLink
from .curve import Curve
from .family import Forecast, OutcomeFamily
from .regressions import Statistic, logistic_intercept, mean, slope

# If no score comes near even odds, the score's zero is put at least this far from the mean, and at
# least this far past the last score. Both are in standard deviations of the score.
_FARTHEST_ZERO, _CLEARANCE = 3.0, 1.0


@dataclass(frozen=True, eq=False)
class Classes(OutcomeFamily):
    labels: np.ndarray  # sorted
    positive_index: int
    counts: tuple[int, ...] = ()  # of the training rows, in the order of `labels`

    metric, expectation, ranking_plot = "AUC", "probability", "roc"

    @classmethod
    def learn(cls, y: Any, n_rows: int, pos_label: Any = None, recodable: bool = False) -> Self:
        labels, _, index = read_binary(y, n_rows, pos_label, recodable=recodable)
        return cls(labels, index)

    def read(self, y: Any, n_rows: int) -> Response:
        labels, codes = read_labels(y, n_rows)
        if labels.tolist() != self.labels.tolist():
            raise ValueError(
                f"y has the labels {quote(labels.tolist())}, but the ranker was fitted on "
                f"{quote(self.labels.tolist())}."
            )
        return Response.of(codes == self.positive_index)

    def calibrated(self, score: np.ndarray, response: Response, shrinkage: float) -> Self:
        calibration = Calibration.fit("logit", score, response, shrinkage)
        g, threshold = calibration.pooled.curve, calibration.pooled.thresholds[0]
        log_odds, zero = _through_even_odds(Curve(g.knots, g.heights - threshold))
        calibration = replace(calibration.shifted(-zero), pooled=logistic(log_odds))
        counts = np.bincount(response.value == self.positive_index, minlength=2)
        return replace(self, counts=tuple(counts.tolist()), offset=-zero, calibration=calibration)

    @property
    def sign(self) -> int:
        """1 if the label that sorts last ranks high, and otherwise -1."""
        return 1 if self.positive_index else -1

    @property
    def attributes(self) -> dict[str, Any]:
        return {"classes_": self.labels, "pos_label_": self.labels.tolist()[self.positive_index]}

    def predict(self, score: np.ndarray, strata: Strata = None) -> np.ndarray:
        margin = score if strata is None else self.expected(score, None, strata) - 0.5
        return self.labels[(margin * self.sign > 0).astype(np.intp)]

    def probabilities(self, score: np.ndarray, strata: Strata = None) -> np.ndarray:
        low = self.fitted.below(score, np.ones(1), strata)
        return np.hstack([low, 1 - low][:: self.sign])

    def expected(
        self, score: np.ndarray, horizon: float | None = None, strata: Strata = None
    ) -> np.ndarray:
        return self.probabilities(score, strata)[:, self.positive_index]

    def observed(self, response: Response, horizon: float | None) -> tuple[float, float, float]:
        share = float(np.average(response.value, weights=response.effective_weight))
        return share, *wilson(share, response.effective_weight.sum())

    def statistics(
        self, response: Response, forecast: Forecast, fold: np.ndarray, horizon: float | None
    ) -> dict[str, Statistic]:
        y, p, tiny = response.value, forecast.expected, np.finfo(float).eps
        log_odds = logit(p.clip(tiny, 1 - tiny))
        return {
            "calibration_slope": slope(log_odds, y, response.weight, fold, logistic=True),
            "calibration_intercept": logistic_intercept(log_odds, y, response.weight),
            "observed_expected": lambda weights: y @ weights / (p @ weights),
            "brier": mean((y - p) ** 2),
        }

    def fixed_labels(self, response: Response) -> np.ndarray:
        return response.value.astype(np.intp)

    def independent_pairs(self, response: Response) -> tuple[Response, int]:
        return response, int(np.bincount(response.value > 0, minlength=2).min())

    def calibration_axis(self, horizon: float | None) -> tuple[str, tuple[int, int]]:
        return f"share of {plain(self.high, 26)}", (0, 1)

    def table(self) -> pd.DataFrame:
        labels = list(map(str, self.labels.tolist()))
        return pd.DataFrame({"label": labels, "ranks_high": np.arange(2) == self.positive_index})

    @property
    def high(self) -> str:
        return f"class {self.labels.tolist()[self.positive_index]}"

    def describe(self) -> str:
        low, high = (
            f"{self.labels.tolist()[i]} ({self.counts[i]:,} rows)"
            for i in (1 - self.positive_index, self.positive_index)
        )
        return f"{high} above {low}"


def logistic(log_odds: Curve) -> CumulativeLink:
    return CumulativeLink("logit", log_odds, np.arange(2.0), np.zeros(1))


def _through_even_odds(curve: Curve) -> tuple[Curve, float]:
    """Shift the curve to cross zero at a score of zero; also return where it crossed before.

    A flat curve would cross very far out, so it is bent to cross soon after the scores end.
    """
    knots, heights = curve.knots, curve.heights
    # The outermost knots lie beyond the data.
    reach = min(-_FARTHEST_ZERO, knots[1] - _CLEARANCE), max(_FARTHEST_ZERO, knots[-2] + _CLEARANCE)
    natural = float(curve.inverse()(np.zeros(1))[0])
    zero = float(np.clip(natural, *reach))
    if zero != natural:
        bend = zero - np.sign(zero) * _CLEARANCE / 2
        knots = np.sort(np.r_[knots[(knots - bend) * zero < 0], bend])
    knots = knots[np.abs(knots - zero) > 1e-6]
    heights, place = curve(knots), np.searchsorted(knots, zero)
    return Curve(np.insert(knots - zero, place, 0.0), np.insert(heights, place, 0.0)), zero
