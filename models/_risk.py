"""The ranking risk and the additive score as PyTensor Ops, and the Potential built on them."""

from typing import Any, cast

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable

from concordant._target import read_binary
from concordant.models._chain import Design, additive_score
from concordant.models._compile import KERNEL_VERSION
from concordant.models._concordance import sorted_risk
from concordant.models._parameters import check_number


class RankingRisk(Op):
    """L_n of a score vector whose positive rows come first.

    It has no gradient, on purpose. The true one is zero, which would lead PyMC to choose NUTS and
    NUTS to follow the prior alone.
    """

    __props__ = ()

    def make_node(self, score: Any, n_positive: Any) -> Apply:  # type: ignore[override]
        inputs = [pt.cast(score, "float64"), pt.cast(n_positive, "int64")]
        return Apply(self, inputs, [pt.dscalar()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = np.asarray(sorted_risk(np.ascontiguousarray(inputs[0]), int(inputs[1])))


class AdditiveScore(Op):
    """The training rows' scores, from indicators, coefficients and the arrays of a `Design`."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [pt.as_tensor(value) for value in inputs], [pt.dvector()])

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = additive_score(Design(*inputs[2:]), inputs[0], inputs[1])


@register_funcify_default_op_cache_key(RankingRisk)
def _compile_risk(op: RankingRisk, node: Apply, **kwargs: Any) -> tuple[Any, int]:
    @numba_njit
    def risk(score: Any, n_positive: Any) -> Any:
        return np.asarray(sorted_risk(np.ascontiguousarray(score), n_positive.item()))

    return risk, KERNEL_VERSION


@register_funcify_default_op_cache_key(AdditiveScore)
def _compile_score(op: AdditiveScore, node: Apply, **kwargs: Any) -> tuple[Any, int]:
    @numba_njit
    def score(included: Any, theta: Any, codes: Any, table: Any, layout: Any, start: Any) -> Any:
        design = Design(
            np.ascontiguousarray(codes),
            np.ascontiguousarray(table),
            np.ascontiguousarray(layout),
            np.ascontiguousarray(start),
        )
        return additive_score(design, np.ascontiguousarray(included), np.ascontiguousarray(theta))

    return score, KERNEL_VERSION


def as_input(array: Any) -> TensorVariable:
    """Wrap data so that compiled graphs, and so PyTensor's cache, serve any values and sizes."""
    return pytensor.shared(np.asarray(array), borrow=True)


def ranking_risk(score: Any, y: Any, *, pos_label: Any = None) -> TensorVariable:
    """Return the empirical ranking risk L_n of a symbolic score.

    L_n is the share of the n(n - 1) ordered pairs of rows whose scores contradict their labels, a
    tie counting one half. It is computed exactly, in linear time and memory.

    Parameters
    ----------
    score : tensor of shape (n_rows,)
        Any score; higher means more likely positive.
    y : array-like of shape (n_rows,)
        Labels of two classes.
    pos_label : optional
        The class that should rank high. By default, the last in sorted order.

    Returns
    -------
    TensorVariable
        A scalar, equal to 2 n+ n- (1 - AUC) / (n (n - 1)).
    """
    score = pt.as_tensor(score)
    if score.ndim != 1:
        raise ValueError(f"score must be a vector, but has {score.ndim} dimensions.")
    n_rows = len(y) if score.type.shape[0] is None else score.type.shape[0]
    _, positive, _ = read_binary(y, n_rows, pos_label)
    order = np.argsort(~positive, kind="stable")
    ordered = pt.specify_shape(score, (n_rows,))[order]
    return cast(TensorVariable, RankingRisk()(ordered, positive.sum()))


def ranking_potential(
    name: str, score: Any, y: Any, inverse_temperature: float, *, pos_label: Any = None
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
        Labels of two classes.
    inverse_temperature : float
        The paper's lambda. Values from 2 to 6 times the number of rows suit most data.
    pos_label : optional
        The class that should rank high. By default, the last in sorted order.

    Returns
    -------
    TensorVariable
        The Potential.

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
    risk = ranking_risk(score, y, pos_label=pos_label)
    return pm.Potential(name, -float(inverse_temperature) * risk)
