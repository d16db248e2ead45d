"""The ranking risk and the additive score as PyTensor Ops, and the Potential built on them."""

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
from .._outcomes.reading import infer_family, read_response
from .._risk.count import discordance
from .._risk.outcome import Outcome
from .._support.checks import check_number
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


def ranking_risk(
    score: Any, y: Any, *, pos_label: Any = None, sample_weight: Any = None, strata: Any = None
) -> TensorVariable:
    """Return the empirical ranking risk L_n of a symbolic score.

    L_n is the share of the n(n - 1) ordered pairs of rows whose scores contradict their outcomes, a
    tie counting one half. It is computed exactly, in linear memory.

    Parameters
    ----------
    score : tensor of shape (n_rows,)
        Any score; higher means the positive class, a higher outcome or an earlier event.
    y : array-like of shape (n_rows,)
        The outcome, as in `ranking_model`.
    pos_label, sample_weight, strata : object, default=None
        As in `ranking_model`.

    Returns
    -------
    TensorVariable
        A scalar. For two classes it is 2 n+ n- (1 - AUC) / (n (n - 1)).
    """
    score = pt.as_tensor(score)
    if score.ndim != 1:
        raise ValueError(f"score must be a vector, but has {score.ndim} dimensions.")
    n_rows = len(y) if score.type.shape[0] is None else score.type.shape[0]
    response, rows = read_response(
        infer_family(y, n_rows, pos_label), y, n_rows, sample_weight, strata
    )
    return risk_of(
        pt.specify_shape(score, (n_rows,))[as_input(rows[response.order])], response.outcome
    )


def ranking_potential(
    name: str,
    score: Any,
    y: Any,
    inverse_temperature: float,
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    strata: Any = None,
) -> TensorVariable:
    """Add the Potential -lambda * L_n to the current PyMC model.

    The risk is a step function of the score, so `pm.sample` gives the variables behind it to
    steps that need no gradient.

    Parameters
    ----------
    name : str
        The Potential's name.
    score : tensor of shape (n_rows,)
        Any score built from the model's variables.
    y : array-like of shape (n_rows,)
        The outcome, as in `ranking_model`.
    inverse_temperature : float
        The paper's lambda. About twice the number of rows suits a smooth score of independent
        rows; a discrete score, or grouped rows, need far less.
    pos_label, sample_weight, strata : object, default=None
        As in `ranking_model`.

    Returns
    -------
    TensorVariable
        The Potential.

    References
    ----------
    Guedj and Robbiano. PAC-Bayesian high dimensional bipartite ranking. arXiv:1511.02729.

    Examples
    --------
    >>> import numpy as np, pymc as pm
    >>> from concordant.models import ranking_potential
    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> with pm.Model() as model:
    ...     beta = pm.Normal("beta", shape=3)
    ...     _ = ranking_potential("ranking", X @ beta, X[:, 0] > 0, inverse_temperature=150)
    >>> model.potentials
    [ranking]
    """
    check_number("inverse_temperature", inverse_temperature, zero=True)
    risk = ranking_risk(score, y, pos_label=pos_label, sample_weight=sample_weight, strata=strata)
    return pm.Potential(name, -float(inverse_temperature) * risk)
