"""Run jobs on joblib workers, and leave all global state as it was."""

from collections.abc import Callable, Iterable
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from sklearn import config_context, get_config

from concordant._fitting import restoring_filters


def run_jobs(n_jobs: int | None, calls: Iterable[tuple[Any, ...]]) -> list[Any]:
    """Return the results of calls, each a function followed by its arguments.

    scikit-learn's own `Parallel` resets the warning filters around each job, which is unsafe since
    threads share them. Its configuration is local to a thread, so each job gets a copy here.
    """
    config = get_config()
    with restoring_filters(effective_n_jobs(n_jobs)):
        return Parallel(n_jobs=n_jobs)(delayed(_run)(config, *call) for call in calls)


def _run(config: dict[str, Any], function: Callable[..., Any], *arguments: Any) -> Any:
    with config_context(**config):
        return function(*arguments)
