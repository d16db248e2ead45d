"""Rank cases from many covariates and few rows, and say which covariates matter and how surely."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from concordant._limits import get_memory_limit, set_memory_limit

if TYPE_CHECKING:
    from concordant import combiners, models
    from concordant.combiners import ConsensusClassifier, ConsensusFeatures, ConsensusRegressor
    from concordant.models import GibbsRanker, OrdinalRanker, Panel, SurvivalRanker

__version__ = version("concordant")
__all__ = [
    "ConsensusClassifier",
    "ConsensusFeatures",
    "ConsensusRegressor",
    "GibbsRanker",
    "OrdinalRanker",
    "Panel",
    "SurvivalRanker",
    "combiners",
    "get_memory_limit",
    "models",
    "set_memory_limit",
]

# Loaded on first use, so that users of the combiners never wait for PyMC.
_HOMES = {
    "ConsensusClassifier": "combiners",
    "ConsensusFeatures": "combiners",
    "ConsensusRegressor": "combiners",
    "GibbsRanker": "models",
    "OrdinalRanker": "models",
    "Panel": "models",
    "SurvivalRanker": "models",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _HOMES.values():
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
