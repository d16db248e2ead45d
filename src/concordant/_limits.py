"""The memory limit, past which a job is refused before it allocates anything."""

import math
import os
from numbers import Real

# The limit lives in the environment so that worker processes inherit it.
_VARIABLE = "CONCORDANT_MEMORY_LIMIT"
_DEFAULT_GIGABYTES = 16.0
_GIGABYTE = 2**30


def set_memory_limit(gigabytes: float) -> None:
    """Set the most memory that one job may need.

    The limit holds in this process and in worker processes started afterwards. It can also be set
    through the environment variable ``CONCORDANT_MEMORY_LIMIT``.

    Parameters
    ----------
    gigabytes : float
        The limit in GiB; it is 16 until set. ``float("inf")`` removes it.

    See Also
    --------
    get_memory_limit : Return the current limit.
    """
    if isinstance(gigabytes, bool) or not isinstance(gigabytes, Real) or not gigabytes > 0:
        raise ValueError(f"gigabytes must be a positive number; got {gigabytes!r}.")
    os.environ[_VARIABLE] = repr(float(gigabytes))


def get_memory_limit() -> float:
    """Return the most memory that one job may need.

    Returns
    -------
    float
        The limit in GiB.

    See Also
    --------
    set_memory_limit : Change the limit.
    """
    text = os.environ.get(_VARIABLE)
    try:
        gigabytes = float(text or _DEFAULT_GIGABYTES)
    except ValueError:
        gigabytes = math.nan
    if not gigabytes > 0:
        raise ValueError(f"{_VARIABLE} must be a positive number of GiB; got {text!r}.")
    return gigabytes


def require_memory(n_bytes: float, job: str) -> None:
    """Raise MemoryError if `job`, a phrase such as "Fitting 10 rows", needs too many bytes."""
    need, limit = n_bytes / _GIGABYTE, get_memory_limit()
    if need > limit:
        raise MemoryError(
            f"{job} needs about {need:.4g} GiB, more than the memory limit of {limit:g} GiB. If "
            f"the machine has room, raise it with concordant.set_memory_limit({math.ceil(need)})."
        )
