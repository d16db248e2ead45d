"""Consensus combiners: MixCOBRA and its family.

The rules work on arrays of predictions from anywhere, and need only NumPy and SciPy. The
scikit-learn estimators built on them are loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._rules.combiner import Combiner, Votes
from ._rules.published import Cobra, ExactVote, KernelCobra, KernelVote, MixCobra
from ._rules.spaces import ErrorSurface
from ._rules.stacked import StackedCobra

if TYPE_CHECKING:
    from ._estimators.consensus import ConsensusClassifier, ConsensusRegressor
    from ._estimators.defaults import TableModel, default_classifiers, default_regressors
    from ._estimators.features import ConsensusFeatures
    from ._estimators.reports import Explanation

__all__ = [
    "Cobra",
    "Combiner",
    "ConsensusClassifier",
    "ConsensusFeatures",
    "ConsensusRegressor",
    "ErrorSurface",
    "ExactVote",
    "Explanation",
    "KernelCobra",
    "KernelVote",
    "MixCobra",
    "StackedCobra",
    "TableModel",
    "Votes",
    "default_classifiers",
    "default_regressors",
]

_HOMES = {
    "ConsensusClassifier": "_estimators.consensus",
    "ConsensusFeatures": "_estimators.features",
    "ConsensusRegressor": "_estimators.consensus",
    "Explanation": "_estimators.reports",
    "TableModel": "_estimators.defaults",
    "default_classifiers": "_estimators.defaults",
    "default_regressors": "_estimators.defaults",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
