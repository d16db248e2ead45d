"""How many threads the ranker uses."""

from functools import cache
from typing import Any

import joblib
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """Our matrices are small, so more threads only spin, and their number would change the sums."""
    return _pools().limit(limits=1)


def count_threads(n_jobs: int | None, chains: int) -> int:
    # A worker of some outer parallel loop already has its share of the cores.
    nested = get_active_backend()[0].nesting_level
    return 1 if nested else min(chains, joblib.effective_n_jobs(n_jobs))
