"""Fits that overlap in threads leave the process as they found it."""

import logging
import os
import subprocess
import sys
import threading
import warnings
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from seeds import seed
from small_fits import plain, quick
from threadpoolctl import threadpool_info

from concordant.models import temperature_path
from concordant.models._support import threads
from concordant.models._support.parallel import run_jobs, thread_pool
from concordant.models._support.threads import one_blas_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def limits_that_end_out_of_order_are_lifted_by_the_last():
    before, first, second = blas_threads(), one_blas_thread(), one_blas_thread()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert blas_threads() == {1}
    second.__exit__(None, None, None)
    assert blas_threads() == before


def overlapping_fits_change_no_filter_logger_or_limit():
    def state():
        loggers = [logging.getLogger(name).level for name in ("pymc", "pymc.sampling.mcmc")]
        return list(warnings.filters), loggers, blas_threads()

    X, y = plain()
    alone = temperature_path(X, y, ranker=quick(), cv=2, random_state=seed())
    before = state()
    with joblib.parallel_config("threading"):
        for _ in range(3):
            path = temperature_path(X, y, ranker=quick(), cv=2, n_jobs=4, random_state=seed())
    assert state() == before
    np.testing.assert_array_equal(path.inclusion, alone.inclusion)


def in_a_pool(jobs):
    with thread_pool(2, False) as pool:
        return pool.run(jobs)


def through_joblib(jobs):
    with joblib.parallel_config("threading"):
        return run_jobs(jobs, 2, False, "")


def test_a_limit_that_each_thread_has_for_itself_reaches_the_caller_and_the_workers(monkeypatch):
    own = threading.local()  # as under MKL, or an OpenMP build of OpenBLAS

    class Limit:
        def __init__(self, limits):
            self.before, own.threads = count(), limits

        def restore_original_limits(self, *_):
            own.threads = self.before

        __enter__, __exit__ = lambda self: self, restore_original_limits

    def count():
        return getattr(own, "threads", 4)

    monkeypatch.setattr(threads, "_blas", lambda: SimpleNamespace(limit=Limit))
    with one_blas_thread():
        assert [count(), *in_a_pool([count] * 2)] == [1, 1, 1]
    assert count() == 4


@pytest.mark.parametrize("run", [in_a_pool, through_joblib])
def test_jobs_that_swap_the_warning_filters_at_once_leave_them_as_they_were(run):
    entered, both_in, left = (threading.Event() for _ in range(3))

    def first():
        with warnings.catch_warnings(action="ignore"):
            entered.set()
            assert both_in.wait(60)
        left.set()

    def second():
        assert entered.wait(60)
        with warnings.catch_warnings():
            both_in.set()
            assert left.wait(60)

    before = list(warnings.filters)
    run([first, second])
    assert warnings.filters == before


@pytest.mark.slow
def test_both_in_a_process_whose_blas_has_several_threads():
    settings = {"OPENBLAS_NUM_THREADS": "2", "PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([sys.executable, __file__], env=os.environ | settings, check=True)


if __name__ == "__main__":
    limits_that_end_out_of_order_are_lifted_by_the_last()
    overlapping_fits_change_no_filter_logger_or_limit()
