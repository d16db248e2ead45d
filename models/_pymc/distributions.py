"""The PyMC distributions that make up the priors: one on models, and two on coefficients."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import rv_size_is_none
from pytensor.link.numba.dispatch.basic import numba_njit
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from .._moves.prior_draws import draw_blocks, draw_model
from .._moves.slab import Slab as Blocks
from .._support.compile import fingerprint

# PyTensor files its compiled graphs under this number, and cannot see our kernels' code.
_VERSION = int(fingerprint(__name__), 16)


def _repeat(draw: Any, size: Any) -> np.ndarray:
    if size is None:
        return draw()
    return np.array([draw() for _ in np.ndindex(*size)]).reshape(*size, -1)


class _SelectionRV(RandomVariable):
    name = "selection"
    signature = "(s),(s),(d),(d)->(d)"
    dtype = "int8"
    _print_name = ("Selection", "\\operatorname{Selection}")

    def rng_fn(self, rng: np.random.Generator, *args: Any) -> np.ndarray:  # type: ignore[override]
        probability, _, log_weight, forced = (np.ravel(arg) for arg in args[:4])
        return _repeat(lambda: draw_model(rng, probability, log_weight, forced), args[4])


class _SlabRV(RandomVariable):
    name = "slab"
    signature = "(p),()->(p)"
    dtype = "float64"
    _print_name = ("Slab", "\\operatorname{Slab}")

    def rng_fn(self, rng: np.random.Generator, *args: Any) -> np.ndarray:  # type: ignore[override]
        owner, df, size = args
        slab = Blocks.student(np.ravel(df)[0])
        return _repeat(lambda: draw_blocks(rng, np.ravel(owner), slab), size)


class _ScaleMixtureRV(RandomVariable):
    name = "scale_mixture"
    signature = "(p),(r,k)->(p)"
    dtype = "float64"
    _print_name = ("ScaleMixture", "\\operatorname{ScaleMixture}")

    def rng_fn(self, rng: np.random.Generator, *args: Any) -> np.ndarray:  # type: ignore[override]
        owner, mixture, size = args
        slab = Blocks(np.inf, mixture.reshape(3, -1))
        return _repeat(lambda: draw_blocks(rng, np.ravel(owner), slab), size)


@numba_core_rv_funcify.register(_SelectionRV)
def _compile_selection(op: _SelectionRV, node: Any) -> tuple[Any, int]:
    @numba_njit
    def draw(rng: Any, probability: Any, log_size: Any, log_weight: Any, forced: Any) -> Any:
        return draw_model(rng, probability, log_weight, forced)

    return draw, _VERSION


@numba_core_rv_funcify.register(_SlabRV)
def _compile_slab(op: _SlabRV, node: Any) -> tuple[Any, int]:
    @numba_njit
    def draw(rng: Any, owner: Any, df: Any) -> Any:
        return draw_blocks(rng, owner, Blocks(df, np.zeros((3, 0))))

    return draw, _VERSION


@numba_core_rv_funcify.register(_ScaleMixtureRV)
def _compile_mixture(op: _ScaleMixtureRV, node: Any) -> tuple[Any, int]:
    @numba_njit
    def draw(rng: Any, owner: Any, mixture: Any) -> Any:
        return draw_blocks(rng, owner, Blocks(np.inf, mixture))

    return draw, _VERSION


def _broadcast(point: TensorVariable, size: Any) -> TensorVariable:
    return point if rv_size_is_none(size) else pt.full((*size, point.shape[-1]), point)


def _as_long_as(value: TensorVariable, other: TensorVariable) -> Any:
    check = CheckAndRaise(ValueError, "The indicators or coefficients have another model's shape.")
    return check(value, pt.eq(value.shape[-1], other.shape[-1]))


def _blocks(value: Any, owner: Any) -> tuple[Any, Any]:
    """Return each block's number of terms, and its sum of squares."""
    value, owner = _as_long_as(value, owner), owner.ravel()
    blocks = pt.zeros((owner[-1] + 1,))
    square = pt.vectorize(lambda theta: blocks[owner].inc(theta**2), "(p)->(d)")(value)
    return blocks[owner].inc(1.0), square


class Selection(pm.Discrete):
    """Indicators of the included covariates, with the fields of a `ModelLaw` as parameters."""

    rv_op = _SelectionRV()

    @classmethod
    def dist(cls, *law: Any, **kwargs: Any) -> TensorVariable:  # type: ignore[override]
        return super().dist(law, **kwargs)

    def support_point(
        rv: Any, size: Any, probability: Any, log_size: Any, log_weight: Any, forced: Any
    ) -> TensorVariable:
        # The forced covariates, and the first others up to the least size that the law allows.
        spare = pt.argmax(pt.gt(log_size, -np.inf), axis=-1) - forced.sum(axis=-1)
        first = pt.le(pt.cumsum(~forced, axis=-1), spare[..., None])
        return _broadcast((forced | first).astype("int8"), size)

    def logp(
        value: Any, probability: Any, log_size: Any, log_weight: Any, forced: Any
    ) -> TensorVariable:
        value = _as_long_as(value, forced)
        allowed = pt.all(pt.ge(value, forced) & pt.le(value, 1), axis=-1)
        size = pt.clip(value.sum(axis=-1), 0, value.shape[-1])
        return pt.switch(allowed, log_size.ravel()[size] + (value * log_weight).sum(-1), -np.inf)


class Slab(pm.Continuous):
    """Independent blocks, each a standard multivariate t, or Gaussian when `df` is infinite."""

    rv_op = _SlabRV()

    @classmethod
    def dist(cls, owner: Any, df: Any, **kwargs: Any) -> TensorVariable:  # type: ignore[override]
        return super().dist([owner, df], **kwargs)

    def support_point(rv: Any, size: Any, owner: Any, df: Any) -> TensorVariable:
        # Not zero, where every score would tie.
        return _broadcast(pt.full(owner.shape, 0.5), size)

    def logp(value: Any, owner: Any, df: Any) -> TensorVariable:
        (width, square), df = _blocks(value, owner), df.ravel()[0]
        finite = pt.switch(pt.isinf(df), 1.0, df)
        student = (
            pt.gammaln((finite + width) / 2)
            - pt.gammaln(finite / 2)
            - width / 2 * pt.log(finite * np.pi)
            - (finite + width) / 2 * pt.log1p(square / finite)
        )
        gaussian = -(square + width * np.log(2 * np.pi)) / 2
        return pt.switch(pt.isinf(df), gaussian, student).sum(axis=-1)


class ScaleMixture(pm.Continuous):
    """Independent blocks, each a mixture of spherical Gaussians, as a `Slab` record lists them."""

    rv_op = _ScaleMixtureRV()

    @classmethod
    def dist(cls, owner: Any, mixture: Any, **kwargs: Any) -> TensorVariable:  # type: ignore[override]
        return super().dist([owner, mixture], **kwargs)

    def support_point(rv: Any, size: Any, owner: Any, mixture: Any) -> TensorVariable:
        return _broadcast(pt.full(owner.shape, 0.5), size)

    def logp(value: Any, owner: Any, mixture: Any) -> TensorVariable:
        (width, square), mixture = _blocks(value, owner), mixture.reshape((3, -1))
        terms = width[:, None] * (mixture[1] + np.log(2 * np.pi)) + square[..., None] / mixture[0]
        return pt.logsumexp(mixture[2] - terms / 2, axis=-1).sum(axis=-1)
