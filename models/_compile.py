"""How the numerical code is compiled: cached on disk, and free to run in parallel threads.

Numba's cache misses an edit to a function that is called from another file. After one, delete
`models/__pycache__`.
"""

from typing import Any

from numba import njit

_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

kernel: Any = njit(**_OPTIONS | {"_nrt": True})
# For inner loops. They allocate nothing, which lets Numba drop its reference counting.
hot: Any = njit(**_OPTIONS | {"_nrt": False, "forceinline": True})
# The same, for a body too large to be worth compiling again in each of its callers.
called: Any = njit(**_OPTIONS | {"_nrt": False})
# The same, where the order of a reduction may change so that it vectorises.
reordering: Any = njit(
    **_OPTIONS | {"_nrt": False, "fastmath": {"nnan", "nsz", "reassoc", "contract"}}
)
