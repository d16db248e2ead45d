import subprocess
import sys

import pytest

import concordant
from concordant._limits import require_memory


@pytest.fixture(autouse=True)
def default_limit(monkeypatch):
    monkeypatch.setenv("CONCORDANT_MEMORY_LIMIT", "")


def test_refusal_names_the_job_the_need_the_limit_and_the_remedy():
    require_memory(16 * 2**30, "This fit")
    with pytest.raises(MemoryError, match=r"This fit.* 20\.5 GiB.* 16 GiB.*set_memory_limit\(21\)"):
        require_memory(20.5 * 2**30, "This fit")
    concordant.set_memory_limit(21)
    require_memory(20.5 * 2**30, "This fit")


@pytest.mark.parametrize("gigabytes", [0, -1, float("nan"), "8", None, True])
def test_a_bad_limit_changes_nothing(gigabytes):
    with pytest.raises(ValueError, match="positive number"):
        concordant.set_memory_limit(gigabytes)
    assert concordant.get_memory_limit() == 16


def test_a_bad_environment_variable_is_named(monkeypatch):
    monkeypatch.setenv("CONCORDANT_MEMORY_LIMIT", "8GB")
    with pytest.raises(ValueError, match=r"CONCORDANT_MEMORY_LIMIT.*'8GB'"):
        concordant.get_memory_limit()


def test_the_limit_reaches_joblib_workers():
    script = (
        "import concordant, joblib; concordant.set_memory_limit(2.5); "
        "print(joblib.Parallel(2)(joblib.delayed(concordant.get_memory_limit)() for _ in 'ab'))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[2.5, 2.5]\n"
