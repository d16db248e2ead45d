"""How the numerical code is compiled: cached on disk, and free to run in parallel threads.

Numba's cache misses an edit to a function that is called from another file. After one, delete
`models/__pycache__`.
"""

from typing import Any

from numba import njit

# PyTensor's cache does not see the kernels' code: raise this whenever one of them changes.
KERNEL_VERSION = 4


def _compiler(**options: Any) -> Any:
    options |= {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return njit(**options)


kernel = _compiler(_nrt=True)
# For inner loops. They allocate nothing, which lets Numba drop its reference counting.
hot = _compiler(_nrt=False, forceinline=True)
# The same, for a body too large to be worth compiling again in each of its callers.
called = _compiler(_nrt=False)
# The same, where the order of a reduction may change so that it vectorises.
reordering = _compiler(_nrt=False, fastmath={"nnan", "nsz", "reassoc", "contract"})
