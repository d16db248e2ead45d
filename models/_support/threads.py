"""How many threads the ranker uses."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

import joblib
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

# PyPI's OpenBLAS has one limit for the process: the first fit to begin sets it, the last lifts it.
_counting, _limit, _fits = threading.Lock(), ExitStack(), 0


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our matrices are small, so more threads only spin, and their number would change the sums."""
    global _fits
    try:
        with _counting:
            _fits += 1
            if _fits == 1:
                # Only the thread that set the limit may lift it, so it gets a thread of its own.
                keeper = _limit.enter_context(ThreadPoolExecutor(1, "concordant"))
                limit = keeper.submit(_blas().limit, limits=1)
                _limit.callback(keeper.submit, lambda: limit.result().restore_original_limits())
                limit.result()
        # MKL and OpenMP builds of OpenBLAS have a limit for each thread.
        with _blas().limit(limits=1):
            yield
    finally:
        with _counting:
            _fits -= 1
            if not _fits:
                _limit.close()


def count_threads(n_jobs: int | None, chains: int) -> int:
    # A worker of some outer parallel loop already has its share of the cores.
    nested = get_active_backend()[0].nesting_level
    return 1 if nested else min(chains, joblib.effective_n_jobs(n_jobs))
