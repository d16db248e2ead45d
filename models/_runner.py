"""One chain: a single call of `pm.sample` in a thread, which pauses when it has drawn enough.

The compiled moves release the interpreter, so threads use several cores, copy nothing, and can
leave no process behind.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from queue import SimpleQueue
from typing import Any

import numpy as np
import pymc as pm
from pymc.backends.ndarray import NDArray
from pymc.step_methods.compound import CompoundStep

from concordant.models._compile import kernel
from concordant.models._model import parts_of

_ENDLESS = 2**40
# PyTensor's compiler and PyMC's set-up keep global state.
_PYMC_LOCK = threading.Lock()


class _Closed(Exception):
    pass


@kernel
def _compress(
    included: np.ndarray, theta: np.ndarray, start: np.ndarray, spread: float
) -> tuple[np.ndarray, np.ndarray]:
    covariates = np.flatnonzero(included).astype(np.int32)
    values = np.zeros((start[covariates + 1] - start[covariates]).sum(), dtype=np.float32)
    at = 0
    for j in covariates:
        for t in range(start[j], start[j + 1]):
            values[at] = theta[t] / spread if spread > 0 else 0.0
            at += 1
    return covariates, values


class _NoTrace(NDArray):
    """A trace that compiles and keeps nothing, since a callback keeps the draws."""

    def __init__(self, model: pm.Model) -> None:
        super().__init__(model=model, vars=[], fn=lambda **point: [], var_shapes={}, var_dtypes={})

    def setup(self, draws: int, chain: int, sampler_vars: Any = None) -> None:
        super().setup(0, chain)

    def record(self, point: Any, sampler_stats: Any = None, *, in_warmup: bool) -> None:
        pass


class Runner:
    """A chain that can be extended and thinned. It must be closed."""

    def __init__(
        self,
        model: pm.Model,
        step: CompoundStep,
        tune: int,
        point: dict[str, np.ndarray] | None,
        rng: np.random.Generator,
        bar: Any,
    ) -> None:
        self.step = CompoundStep(map(copy, step.methods))
        self.step.sampling_state = deepcopy(step.sampling_state)
        self.point = point
        # For each draw: its covariates, their coefficients, and the steps' statistics.
        self.records: list[tuple[np.ndarray, np.ndarray, list[float]]] = []
        self._start, self._bar = parts_of(model).problem.design.start, bar
        self._wanted, self._closed, self._locked = 0, False, False
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._replies: SimpleQueue[BaseException | None] = SimpleQueue()
        self._thread = threading.Thread(
            target=self._sample, args=(model, tune, rng), name="concordant", daemon=True
        )
        self._thread.start()

    def extend(self, draws: int) -> None:
        """Return when the chain has `draws` more."""
        self._wanted = len(self.records) + draws
        self._wake.put(None)
        if error := self._replies.get():
            raise error

    def thin(self, factor: int) -> None:
        self.records = self.records[factor - 1 :: factor]
        for method in self.step.methods:
            method.effort *= factor

    def close(self) -> None:
        self._closed = True
        self._wake.put(None)
        self._thread.join()

    def _pause(self) -> None:
        self._wake.get()
        if self._closed:
            raise _Closed

    def _unlock(self) -> None:
        if self._locked:
            self._locked = False
            _PYMC_LOCK.release()

    def _record(self, trace: Any, draw: Any) -> None:
        self._unlock()
        if self._closed:
            raise _Closed
        self._bar.update()
        self.point, (jump, move) = draw.point, draw.stats
        if not draw.tuning:
            included, theta = draw.point.values()
            covariates, values = _compress(included, theta, self._start, move["score_sd"])
            self.records.append((covariates, values, [*jump.values(), *move.values()]))
            if len(self.records) == self._wanted:
                self._replies.put(None)
                self._pause()

    def _sample(self, model: pm.Model, tune: int, rng: np.random.Generator) -> None:
        try:
            self._pause()
            self._locked = _PYMC_LOCK.acquire()
            pm.sample(
                _ENDLESS,
                tune=tune,
                chains=1,
                cores=1,
                step=self.step,
                initvals=self.point,
                random_seed=rng,
                trace=_NoTrace(model),
                callback=self._record,
                model=model,
                quiet=True,
                blas_cores=None,
            )
        except BaseException as error:
            self._replies.put(error)
        finally:
            self._unlock()


@contextmanager
def keeping_log_levels() -> Iterator[None]:
    """`quiet=True` saves and restores PyMC's log levels, which threads would interleave."""
    loggers = [logging.getLogger(f"pymc{x}") for x in ("", ".sampling.mcmc", ".stats.convergence")]
    levels = [logger.level for logger in loggers]
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
