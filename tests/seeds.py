"""The source of every random number in the tests. ``pytest --seed=N`` changes them all."""

import os

import numpy as np

# An environment variable, so that worker processes and subprocesses see the option too.
VARIABLE = "CONCORDANT_TEST_SEED"


def seed(stream=0):
    """Return an integer seed. Different values of `stream` give independent random numbers."""
    return 100_003 * int(os.environ.get(VARIABLE, "0")) + int(stream)


def generator(stream=0):
    return np.random.default_rng(seed(stream))
