"""How the numerical code is compiled: cached on disk, and free to run in parallel threads.

Numba's cache misses an edit to a function that is called from another file. After one, delete
`models/__pycache__`.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit
from numba.typed import List

# PyTensor's cache does not see the kernels' code: raise this whenever one of them changes.
KERNEL_VERSION = 5


def _compiler(**options: Any) -> Any:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return njit(**options)


# What Python calls.
kernel = _compiler(cache=True, _nrt=True)
# The same, for a loop that allocates nothing, which lets Numba drop its reference counting.
lean = _compiler(cache=True, _nrt=False)

# Only compiled code may call the rest: their wrappers for Python would slow the first compilation.
inner = _compiler(no_cpython_wrapper=True, _nrt=True)
# These allocate nothing either. The first is inlined, and the second is too large for that.
hot = _compiler(no_cpython_wrapper=True, _nrt=False, forceinline=True)
called = _compiler(no_cpython_wrapper=True, _nrt=False)
# Here the order of a reduction may change, so that it vectorises.
reordering = _compiler(
    no_cpython_wrapper=True, _nrt=False, fastmath={"nnan", "nsz", "reassoc", "contract"}
)


@kernel
def _box(rng: np.random.Generator) -> Any:
    box = List()
    box.append(rng)
    return box


@lru_cache(64)
def boxed(rng: np.random.Generator) -> Any:
    """Return `[rng]` as a compiled list, which a kernel takes several times faster than `rng`."""
    return _box(rng)
