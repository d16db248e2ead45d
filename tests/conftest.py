import os
import sys

import pytest

# The tests already fill the cores, so further threads only spin. Child processes inherit this.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Figures open no windows.
os.environ["MPLBACKEND"] = "agg"


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="changes every random number in the tests")


def pytest_configure(config):
    os.environ["CONCORDANT_TEST_SEED"] = str(config.getoption("seed"))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if plt := sys.modules.get("matplotlib.pyplot"):
        plt.close("all")


def pytest_collection_modifyitems(items):
    # The longest tests go first, so that neither worker ends up waiting for the other.
    items.sort(key=lambda item: item.path.name not in ("test_notebooks.py", "test_docs.py"))
