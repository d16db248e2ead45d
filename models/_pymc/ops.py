"""The ranking risk and the additive score as PyTensor Ops."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable

from .._design.score import Design, additive_score
from .._risk.count import discordance
from .._risk.outcome import Outcome
from .._support.compile import fingerprint

# PyTensor files its compiled graphs under this number, and cannot see our kernels' code.
_VERSION = int(fingerprint(__name__), 16)


class Discordance(Op):
    """The discordance of a score, from it and the fields of an `Outcome`.

    It has no gradient, on purpose. The true one is zero, which would lead PyMC to choose NUTS and
    NUTS to follow the prior alone.
    """

    __props__ = ()

    def make_node(self, score: Any, *outcome: Any) -> Apply:  # type: ignore[override]
        return Apply(self, [pt.cast(score, "float64"), *map(pt.as_tensor, outcome)], [pt.dscalar()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outcome = Outcome._make([*inputs[1:6], int(inputs[6]), 0.0, 0.0])
        outputs[0][0] = np.asarray(discordance(outcome, np.ascontiguousarray(inputs[0])))


class AdditiveScore(Op):
    """The training rows' scores, from indicators, coefficients and the arrays of a `Design`."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [pt.as_tensor(value) for value in inputs], [pt.dvector()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = additive_score(Design(*inputs[2:]), inputs[0], inputs[1])


@register_funcify_default_op_cache_key(Discordance)
def _compile_risk(op: Discordance, node: Apply, **kwargs: Any) -> tuple[Any, int]:
    @numba_njit
    def risk(
        score: Any, strata: Any, level: Any, lead: Any, trail: Any, rows: Any, n_high: Any
    ) -> Any:
        outcome = Outcome(
            np.ascontiguousarray(strata),
            np.ascontiguousarray(level),
            np.ascontiguousarray(lead),
            np.ascontiguousarray(trail),
            np.ascontiguousarray(rows),
            n_high.item(),
            0.0,
            0.0,
        )
        return np.asarray(discordance(outcome, np.ascontiguousarray(score)))

    return risk, _VERSION


@register_funcify_default_op_cache_key(AdditiveScore)
def _compile_score(op: AdditiveScore, node: Apply, **kwargs: Any) -> tuple[Any, int]:
    @numba_njit
    def score(
        included: Any, theta: Any, codes: Any, table: Any, layout: Any, start: Any, folded: Any
    ) -> Any:
        design = Design(
            np.ascontiguousarray(codes),
            np.ascontiguousarray(table),
            np.ascontiguousarray(layout),
            np.ascontiguousarray(start),
            np.ascontiguousarray(folded),
        )
        return additive_score(design, np.ascontiguousarray(included), np.ascontiguousarray(theta))

    return score, _VERSION


def as_input(array: Any) -> TensorVariable:
    """Wrap data so that compiled graphs, and so PyTensor's cache, serve any values and sizes."""
    return pytensor.shared(np.asarray(array), borrow=True)


def risk_of(score: Any, outcome: Outcome) -> TensorVariable:
    """Return L_n of a symbolic score whose rows are in the outcome's order."""
    count: Any = Discordance()(score, *map(as_input, outcome[:6]))
    return count * as_input(outcome.risk_per_pair)


def draws_of(variable: TensorVariable, count: int) -> np.ndarray:
    """Draw from a variable's prior, the same each time."""
    return np.array(pm.draw(variable, count + 1, random_seed=0, mode="FAST_COMPILE"))[:count]
