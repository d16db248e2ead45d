"""Compiled code follows its source, and is the same whoever compiles it first."""

import os
import pickle
import pickletools
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core import caching
from numba.core.dispatcher import Dispatcher
from small_fits import plain, quick

from concordant.models._moves.variates import sum_of_squares
from concordant.models._support import compile
from concordant.models._support.compile import interruptible, kernel

OUTER = """
from concordant.models._support.compile import kernel
from .inner import gap
@kernel
def call(x):
    return gap(x)
"""
INNER = """
from concordant.models._support.compile import helper
@helper
def gap(x):
    return (x + 1e20) - 1e20 + {}
"""


@pytest.fixture
def run(tmp_path):
    (package := tmp_path / "tiny").mkdir()
    (package / "outer.py").write_text(OUTER)

    def run(constant, code):
        (package / "inner.py").write_text(INNER.format(constant))
        command = [sys.executable, "-B", "-c", f"from tiny.outer import call; import numba; {code}"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    return run


@pytest.mark.slow
def test_the_cache_is_used_until_a_callee_in_another_file_changes(run):
    code = "print(call(1.0), len(call.stats.cache_hits))"
    assert [run(k, code) for k in (1, 1, 2)] == [["1.0", "0"], ["1.0", "1"], ["2.0", "0"]]


@pytest.mark.slow
def test_a_caller_with_fastmath_does_not_reorder_our_sums(run):
    # Reordered, the two large numbers would cancel and leave x.
    assert (
        run(0, "print(numba.njit(fastmath=True)(lambda x: call(x))(1.0), call(1.0))") == ["0.0"] * 2
    )


def test_a_cache_is_keyed_by_every_module_that_its_index_names(monkeypatch):
    """Numba unpickles an old index unchecked, which fails if an upgrade has renamed a record."""
    quick().fit(*plain())
    modules = {name: x for name, x in sys.modules.items() if name.startswith("concordant.")}
    kernels = {x for m in modules.values() for x in vars(m).values() if isinstance(x, Dispatcher)}
    hash_source, hashed, named = compile.fingerprint.__wrapped__, set(), set()

    def visit(name):
        if name not in hashed:
            hashed.add(name)
            hash_source(name)
        return ""

    monkeypatch.setattr(compile, "fingerprint", visit)
    for one in kernels:
        texts = {text for _, text, _ in pickletools.genops(pickle.dumps(one.signatures))}
        hashed.clear()
        visit(one.py_func.__module__)
        assert texts & set(modules) <= hashed, one
        named |= texts & set(modules)
    assert "concordant.models._moves.state" in named


def test_kernels_work_with_no_writable_cache(monkeypatch):
    def refuse(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert kernel(lambda x: 2 * x)(3) == 6


def test_compiling_is_announced_once(monkeypatch, caplog):
    monkeypatch.setattr(compile._Compilation, "announced", False)
    for value in (1, 1.5):
        numba.njit(sum_of_squares)(np.array([value]))
    assert caplog.text.count("is compiling") == 1


def test_a_helper_can_be_called_from_python():
    assert sum_of_squares(np.array([3.0, 4.0])) == 25


def test_ctrl_c_as_a_kernel_returns_stays_an_interrupt():
    with pytest.raises(KeyboardInterrupt), interruptible():
        raise SystemError from KeyboardInterrupt()
    with pytest.raises(SystemError), interruptible():
        raise SystemError from ValueError()
