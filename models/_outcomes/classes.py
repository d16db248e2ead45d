"""Two classes, one of which should rank high. The curve gives its log odds."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit

from concordant._target import read_binary, read_labels
from concordant._text import quote

from .._risk.outcome import Response
from .curve import Curve, fit_curve
from .scale import Scale, evidence_weights

# Where no score comes near even odds, they are put this far out, or this far past the last score.
_FARTHEST_ZERO, _CLEARANCE = 3.0, 1.0


@dataclass(frozen=True, eq=False)
class Classes(Scale):
    labels: np.ndarray  # sorted
    positive_index: int
    counts: tuple[int, ...] = ()  # of the training rows, in the order of `labels`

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

    def calibrated(self, score: np.ndarray, response: Response, trust: float) -> Self:
        weight, positive = evidence_weights(response), response.value > 0
        # Platt's softened labels keep the curve finite where the classes separate.
        doubt = [1 / (weight[own].sum() + 2) for own in (positive, ~positive)]
        soft = np.where(positive, 1 - doubt[0], doubt[1])

        def loss(log_odds: np.ndarray) -> tuple[float, np.ndarray]:
            value = weight @ (np.logaddexp(0, log_odds) - soft * log_odds)
            return value, weight * (expit(log_odds) - soft)

        curve, zero = _through_even_odds(fit_curve(score, loss, trust))
        counts = np.bincount(positive == bool(self.positive_index), minlength=2)
        return replace(self, counts=tuple(counts.tolist()), offset=-zero, curve=curve)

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
