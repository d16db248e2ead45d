"""Consensus combiners: MixCOBRA and its family.

The rules work on arrays of predictions from anywhere, and need only NumPy and SciPy. The
scikit-learn estimators built on them are loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from concordant.combiners._engine import Combiner, Votes
from concordant.combiners._rules import Cobra, ExactVote, KernelCobra, KernelVote, MixCobra
from concordant.combiners._spaces import ErrorSurface
from concordant.combiners._stacked import StackedCobra

if TYPE_CHECKING:
    from concordant.combiners._defaults import TableModel, default_classifiers, default_regressors
    from concordant.combiners._estimators import ConsensusClassifier, ConsensusRegressor
    from concordant.combiners._features import ConsensusFeatures
    from concordant.combiners._reports import Explanation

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
    "ConsensusClassifier": "_estimators",
    "ConsensusFeatures": "_features",
    "ConsensusRegressor": "_estimators",
    "Explanation": "_reports",
    "TableModel": "_defaults",
    "default_classifiers": "_defaults",
    "default_regressors": "_defaults",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
