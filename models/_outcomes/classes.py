"""Two classes, one of which should rank high. The curve gives its log odds."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from concordant._target import read_binary, read_labels
from concordant._text import plain, quote

from .._risk.outcome import Response
from .._support.intervals import wilson
from .curve import Curve, fit_curve
from .family import OutcomeFamily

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
        weight, positive = response.effective_weight, response.value > 0
        # Platt's softened labels keep the curve finite where the classes separate.
        margin = [1 / (weight[own].sum() + 2) for own in (positive, ~positive)]
        soft = np.where(positive, 1 - margin[0], margin[1])

        def loss(log_odds: np.ndarray) -> tuple[float, np.ndarray]:
            value = weight @ (np.logaddexp(0, log_odds) - soft * log_odds)
            return value, weight * (expit(log_odds) - soft)

        curve, zero = _through_even_odds(fit_curve(score, loss, shrinkage))
        counts = np.bincount(positive == bool(self.positive_index), minlength=2)
        return replace(self, counts=tuple(counts.tolist()), offset=-zero, curve=curve)

    @property
    def sign(self) -> int:
        """1 if the label that sorts last ranks high, and otherwise -1."""
        return 1 if self.positive_index else -1

    @property
    def attributes(self) -> dict[str, Any]:
        return {"classes_": self.labels, "pos_label_": self.labels.tolist()[self.positive_index]}

    def predict(self, score: np.ndarray) -> np.ndarray:
        return self.labels[(score * self.sign > 0).astype(np.intp)]

    def expected(self, score: np.ndarray, horizon: float | None = None) -> np.ndarray:
        return expit(self.curve(score))

    def observed(self, response: Response, horizon: float | None) -> tuple[float, float, float]:
        share = float(np.average(response.value, weights=response.effective_weight))
        return share, *wilson(share, response.effective_weight.sum())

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


def _through_even_odds(curve: Curve) -> tuple[Curve, float]:
    """Shift the curve to cross zero at a score of zero; also return where it crossed before.

    A flat curve would cross very far out, so it is bent to cross soon after the scores end.
    """
    knots, heights = curve.knots, curve.heights
    reach = min(-_FARTHEST_ZERO, knots[0] - _CLEARANCE), max(_FARTHEST_ZERO, knots[-1] + _CLEARANCE)
    natural = float(curve.inverse()(np.zeros(1))[0])
    zero = float(np.clip(natural, *reach))
    if zero != natural:
        knots = np.sort(np.r_[knots, zero - np.sign(zero) * _CLEARANCE / 2])
    knots = knots[np.abs(knots - zero) > 1e-6]
    heights, place = curve(knots), np.searchsorted(knots, zero)
    return Curve(np.insert(knots - zero, place, 0.0), np.insert(heights, place, 0.0)), zero
