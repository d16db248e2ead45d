"""How the numerical code is compiled.

A `kernel` is called from Python, and cached on disk. A `helper` is compiled into the kernels that
call it; called from Python, it is the plain function.
"""

import ast
import gc
import hashlib
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit, types
from numba.core import event
from numba.experimental import structref
from numba.extending import register_jitable

# An option that is left unset is inherited from whichever caller compiles first. PyTensor's
# `fastmath` would then reorder our sums, and rows that should tie would not.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": False}


@cache
def fingerprint(name: str) -> str:
    """Hash the source of a module, and of all that it reaches through relative imports."""
    module = sys.modules[name]
    source = Path(str(module.__file__)).read_bytes()
    digest = hashlib.sha256(source)
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and node.level:
            home = resolve_name("." * node.level + (node.module or ""), module.__package__)
            for imported in (home, *(f"{home}.{alias.name}" for alias in node.names)):
                if imported in sys.modules:
                    digest.update(fingerprint(imported).encode())
    return digest.hexdigest()[:12]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function for Python to call. It releases the interpreter, so threads overlap."""
    # Numba files its cache under this name, and by itself would miss an edit to another module.
    function.__qualname__ += f"_{fingerprint(function.__module__)}"
    compiler: Any = partial(njit, function, nogil=True, forceinline=False, **_OPTIONS)
    try:
        return compiler(cache=True)
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return compiler()


def helper(function: Any = None, *, inline: bool = True, reorder: bool = False) -> Any:
    """Let kernels call a function that neither allocates nor returns an array.

    A large function is better not `inline`. `reorder` lets a sum or an extreme over values that
    are never NaN be taken in any order, so that it vectorises.
    """
    # Counting references to the arrays in our records would cost more than the moves do.
    options = _OPTIONS | {"_nrt": False, "forceinline": inline and not reorder}
    if reorder:
        options["fastmath"] = {"nnan", "nsz", "reassoc", "contract"}
    register = register_jitable(**options)
    return register if function is None else register(function)


class _Compilation(event.Listener):
    """Says, once, why the first fit is slow. It also holds off the garbage collector, whose passes
    over Numba's many objects would take a seventh of the time.
    """

    announced = False
    outermost: Any = None  # Numba compiles under a lock, so one thread at a time

    def on_start(self, happening: event.Event) -> None:
        if not (happening.data["dispatcher"].py_func.__module__ or "").startswith("concordant."):
            return
        if gc.isenabled():
            self.outermost = happening.data
            gc.disable()
        if not _Compilation.announced:
            _Compilation.announced = True
            logging.getLogger("concordant").warning(
                "concordant is compiling its sampler. Later runs will reuse the result."
            )

    def on_end(self, happening: event.Event) -> None:
        if happening.data is self.outermost:
            self.outermost = None
            gc.enable()


event.register("numba:compile", _Compilation())


@structref.register
class _BoxType(types.StructRef):
    pass


class Box(structref.StructRefProxy):
    """A record as one pointer, which a kernel takes many times faster. It reads `box.value`."""

    value: Any


structref.define_proxy(Box, _BoxType, ["value"])


@kernel
def _box_generator(rng: np.random.Generator) -> Box:
    return Box(rng)


# Numba reads a function's cache index, which names its argument types, before it checks that the
# index is current. So a kernel that boxes a record must lie in a module that imports the record.
boxed = lru_cache(64)(_box_generator)


@contextmanager
def interruptible() -> Iterator[None]:
    """Keep Ctrl-C a KeyboardInterrupt: as a kernel returns, Numba turns it into a SystemError."""
    try:
        yield
    except SystemError as error:
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise
