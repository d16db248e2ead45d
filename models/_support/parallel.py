"""Two ways to run jobs under one progress bar: threads for chains, and joblib for whole fits."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs

from concordant._fitting import restoring_filters
from concordant._progress import progress_bar

from .threads import one_blas_thread

type Jobs = Sequence[Callable[[], Any]]


def run_jobs(jobs: Jobs, n_jobs: int | None, progressbar: bool, description: str) -> list[Any]:
    """Run the jobs through joblib, and return their results in order."""
    with restoring_filters(effective_n_jobs(n_jobs)):
        running = Parallel(n_jobs, return_as="generator")(delayed(job)() for job in jobs)
        bar = progress_bar(progressbar, description, iterable=running, total=len(jobs), unit="fit")
        return list(bar)


class ThreadPool:
    """Threads that all stop when one fails, or on Ctrl-C.

    The compiled moves release the GIL, so threads use several cores, copy nothing, and can leave no
    process behind.
    """

    def __init__(self, executor: ThreadPoolExecutor, bar: Any) -> None:
        self.executor, self.bar, self.stopping = executor, bar, threading.Event()

    def report(self, draws: int = 1) -> None:
        """A job calls this often, to advance the progress bar and to be stopped."""
        if self.stopping.is_set():
            raise CancelledError
        self.bar.update(draws)

    def run(self, jobs: Jobs) -> list[Any]:
        futures: list[Future[Any]] = []
        try:
            futures += (self.executor.submit(one_blas_thread()(job)) for job in jobs)
            # A short timeout lets Ctrl-C through, whichever thread it reaches.
            waiting = set(futures)
            while waiting:
                done, waiting = wait(waiting, timeout=0.1)
                for finished in done:
                    finished.result()
        except BaseException:
            self.stopping.set()
            wait(futures)
            self.stopping.clear()
            raise
        return [finished.result() for finished in futures]


@contextmanager
def thread_pool(n_threads: int, progressbar: bool) -> Iterator[ThreadPool]:
    with (
        restoring_filters(n_threads),
        progress_bar(progressbar, "Sampling", total=0, unit="draw") as bar,
        ThreadPoolExecutor(n_threads, "concordant") as executor,
    ):
        yield ThreadPool(executor, bar)
