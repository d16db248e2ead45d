"""The ranker that suits an outcome, for the functions in which a ranker is optional."""

from typing import Any

from sklearn.base import clone

from .._outcomes.amounts import Amounts
from .._outcomes.classes import Classes
from .._outcomes.reading import infer_family
from .._outcomes.survival import Survival
from .._problem.sample import Sample, read_sample
from .base import Ranker, read_as
from .binary import GibbsRanker
from .ordinal import OrdinalRanker
from .survival import SurvivalRanker

RANKERS: dict[type, type[Ranker]] = {
    Classes: GibbsRanker,
    Amounts: OrdinalRanker,
    Survival: SurvivalRanker,
}


def read_for(ranker: Ranker | None, X: Any, y: Any, **rows: Any) -> tuple[Ranker, Sample]:
    """Return a clone of `ranker`, or the default ranker for `y`, and the data as it reads them."""
    if ranker is None:
        sample = read_sample(X, y, infer_family, **rows)
        return RANKERS[type(sample.family)](), sample
    if not isinstance(ranker, Ranker):
        raise ValueError(f"ranker must be one of concordant's rankers, or None; got {ranker!r}.")
    return clone(ranker), read_as(ranker, X, y, **rows)
