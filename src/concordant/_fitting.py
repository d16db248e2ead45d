"""Leave an estimator unchanged when its fit fails."""

from collections.abc import Callable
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
