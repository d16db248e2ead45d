"""Interrupts, nested loops, a Dask cluster and a memory cap."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import joblib
import numpy as np
import pandas as pd
import pytest
from seeds import generator, seed
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.tree import DecisionTreeRegressor

from concordant import ConsensusRegressor, GibbsRanker
from concordant._progress import progress_bar
from concordant.models import SpikeSlab, compare_priors
from concordant.models._inference import recorder
from concordant.models._support.threads import count_threads

RNG = generator()
X = RNG.normal(size=(80, 5))
OUTCOME = X[:, 0] + 0.3 * RNG.normal(size=80)
Y = OUTCOME > 0
QUICK = {"draws": 40, "tune": 30, "chains": 2, "random_state": seed()}


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_leaves_nothing_running_and_nothing_half_fitted(n_jobs, monkeypatch, request):
    # A shell starts background jobs with Ctrl-C ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    compress, calls = recorder._compress, iter(range(10**9))

    def interrupting(*args):
        if next(calls) == 50:
            os.kill(os.getpid(), signal.SIGINT)
        return compress(*args)

    monkeypatch.setattr(recorder, "_compress", interrupting)
    children, ranker = (
        set(multiprocessing.active_children()),
        GibbsRanker(draws=10**5, n_jobs=n_jobs, random_state=seed()),
    )
    with pytest.raises(KeyboardInterrupt):
        ranker.fit(X, Y)
    assert next(calls) < 10**4
    assert not [t for t in threading.enumerate() if t.name.startswith("concordant")]
    assert set(multiprocessing.active_children()) <= children
    with pytest.raises(NotFittedError):
        ranker.predict(X)
    assert ranker.set_params(draws=20).fit(X, Y).score(X, Y) > 0.7


@pytest.mark.slow
def test_a_parallel_search_gives_each_fit_one_thread_and_the_same_result():
    grid, ranker = {"inverse_temperature": [20, 200]}, GibbsRanker(n_jobs=-1, **QUICK)
    one, two = (GridSearchCV(ranker, grid, cv=2, n_jobs=n).fit(X, Y).cv_results_ for n in (1, 2))
    np.testing.assert_array_equal(one["mean_test_score"], two["mean_test_score"])
    jobs = [joblib.delayed(count_threads)(4, 4)] * 2
    assert joblib.Parallel(2)(jobs) == [1, 1]
    assert count_threads(4, 4) == 4


def test_the_progress_bar_is_off_inside_cross_validation():
    def shown(*_):
        with progress_bar(True, "Work") as bar:
            return not bar.disable

    assert shown()
    assert not cross_val_score(LinearRegression(), X, OUTCOME, scoring=shown).any()


def work(n_jobs):
    priors = {alpha: GibbsRanker(prior=SpikeSlab(alpha), **QUICK) for alpha in (0.3, 0.9)}
    table = compare_priors(X[:30], Y[:30], priors, cv=2, n_jobs=n_jobs, random_state=seed()).table
    bases = [("line", LinearRegression()), ("tree", DecisionTreeRegressor(random_state=seed()))]
    consensus = ConsensusRegressor(bases, n_jobs=n_jobs, random_state=seed()).fit(X, OUTCOME)
    return table, consensus.predict(np.tile(X, (200, 1)))


# distributed leaves sockets for the garbage collector to close.
@pytest.mark.slow
@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_dask_cluster_gives_the_same_results():
    from distributed import Client, LocalCluster  # Slow to import, and only this test needs it.

    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
        joblib.parallel_config("dask"),
    ):
        table, predictions = work(-1)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 6
    expected = work(None)
    pd.testing.assert_frame_equal(table, expected[0])
    np.testing.assert_allclose(predictions, expected[1])


CAPPED = """
import resource
import numpy as np
import pytest
from concordant import ConsensusClassifier, ConsensusFeatures, ConsensusRegressor, GibbsRanker

X, y = np.broadcast_to(np.float32(1), (100_000, 100_000)), np.arange(100_000) % 2
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**28,) * 2)
for estimator in (GibbsRanker, ConsensusClassifier, ConsensusFeatures, ConsensusRegressor):
    with pytest.raises(MemoryError, match="set_memory_limit"):
        estimator().fit(X, y)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_oversize_job_is_refused_under_a_memory_cap():
    result = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
