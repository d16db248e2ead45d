"""Leave an estimator unchanged when its fit fails, and the warning filters after any fit."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import Any, cast


def atomic_fit[Fit: Callable[..., Any]](fit: Fit) -> Fit:
    """Restore the estimator's attributes if `fit` raises or is interrupted.

    The attributes are not copied, so `fit` must assign new ones and not change old ones in place.
    """

    @wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = vars(self).copy()
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Fit, guarded)


def restoring_filters(n_workers: int) -> AbstractContextManager[Any]:
    """Restore the warning filters after jobs that may overlap in threads.

    pandas, ArviZ and scikit-learn swap the filters for a moment. Two threads that do so at once can
    leave one's filters in place, and ArviZ's would then hide every later warning.
    """
    return warnings.catch_warnings() if n_workers > 1 else nullcontext()
