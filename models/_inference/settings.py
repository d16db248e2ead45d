"""A ranker's parameters as a checked record, which is all that a fit needs of it."""

from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from .._problem.problem import Auto, Choices
from .._support.checks import check_count, check_number, is_auto

# A fold yields only scores, which converge long before the inclusion probabilities do, and the
# sooner the more rows there are. Its draws a chain are this many over the rows, within bounds.
_FOLD_WORK, _FOLD_DRAWS = 30_000, (20, 100)
_FOLD_CHAINS, _FOLD_WARM_UP = 2, 40


@dataclass(frozen=True, kw_only=True)
class Settings(Choices):
    """The choices of the model, and of the sampler. `GibbsRanker` describes them."""

    draws: int | Auto
    tune: int
    chains: int
    budget: float
    n_jobs: int | None
    random_state: Any
    progressbar: bool

    @classmethod
    def of(cls, ranker: Any) -> Self:
        return cls(**{field.name: getattr(ranker, field.name) for field in fields(cls)})

    def __post_init__(self) -> None:
        if not is_auto(self.draws):
            check_count("draws, unless 'auto',", self.draws)
        check_count("tune", self.tune, least=0)
        check_count("chains", self.chains)
        check_number("budget", self.budget)
        if is_auto(self.draws) and self.chains < 2:
            raise ValueError("draws='auto' needs at least 2 chains to compare; got chains=1.")
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise ValueError(f"n_jobs must be None or a non-zero integer; got {self.n_jobs!r}.")
        if not isinstance(self.progressbar, bool | np.bool_):
            raise ValueError(f"progressbar must be True or False; got {self.progressbar!r}.")
        super().__post_init__()

    def for_fold(
        self, n_train: int, n_rows: int, chains: int = _FOLD_CHAINS, length: int = 1
    ) -> Self:
        """Return silent settings for a fit to `n_train` of the rows.

        Automatic draws become `chains` chains, `length` times as long as scores need. A given
        lambda shrinks in proportion to the rows, as a log likelihood would.
        """
        changes: dict[str, Any] = {"progressbar": False}
        if is_auto(self.draws):
            draws = length * int(np.clip(_FOLD_WORK // n_train, *_FOLD_DRAWS))
            changes |= {"draws": draws, "chains": chains, "tune": min(self.tune, _FOLD_WARM_UP)}
        if not isinstance(self.inverse_temperature, str):
            changes["inverse_temperature"] = self.inverse_temperature * n_train / n_rows
        return replace(self, **changes)
