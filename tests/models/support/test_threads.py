"""Fits that overlap in threads leave the process as they found it."""

import logging
import os
import subprocess
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pytest
from seeds import seed
from small_fits import plain, quick
from threadpoolctl import threadpool_info

from concordant.models import temperature_path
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


@pytest.mark.slow
def test_both_in_a_process_whose_blas_has_several_threads():
    settings = {"OPENBLAS_NUM_THREADS": "2", "PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([sys.executable, __file__], env=os.environ | settings, check=True)


if __name__ == "__main__":
    limits_that_end_out_of_order_are_lifted_by_the_last()
    overlapping_fits_change_no_filter_logger_or_limit()
