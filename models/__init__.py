"""The PAC-Bayesian sparse additive ranker, at three levels.

`sparse_score` and `ranking_potential` are terms for any PyMC model, `ranking_model` joins the two,
and `GibbsRanker`, `OrdinalRanker` and `SurvivalRanker` sample that as scikit-learn estimators.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._design.dictionaries import (
    BSplines,
    Dictionary,
    Legendre,
    Linear,
    PaperDictionary,
    Trigonometric,
)
from ._estimators.binary import GibbsRanker
from ._estimators.ordinal import OrdinalRanker
from ._estimators.survival import SurvivalRanker
from ._estimators.trace import ScoreTrace, read_trace
from ._posterior.diagnosis import Diagnosis
from ._posterior.scorecard import Scorecard
from ._priors.classes import (
    AutoPrior,
    BetaBinomial,
    Dense,
    GroupedPrior,
    Horseshoe,
    Prior,
    SpikeSlab,
)
from ._studies.certificate import Certificate, certify
from ._studies.comparison import PriorComparison, TemperaturePath, compare_priors, temperature_path
from ._studies.evaluation import Evaluation, evaluate
from ._studies.findings import Findings, discover
from ._studies.panel import Panel
from ._studies.validation import Validation, validate

if TYPE_CHECKING:
    from ._pymc.model import ranking_model
    from ._pymc.potential import ranking_potential, ranking_risk
    from ._pymc.score import sparse_score
    from ._pymc.steps import CoefficientSlice, ModelJump, ranking_steps

__all__ = [
    "AutoPrior",
    "BSplines",
    "BetaBinomial",
    "Certificate",
    "CoefficientSlice",
    "Dense",
    "Diagnosis",
    "Dictionary",
    "Evaluation",
    "Findings",
    "GibbsRanker",
    "GroupedPrior",
    "Horseshoe",
    "Legendre",
    "Linear",
    "ModelJump",
    "OrdinalRanker",
    "Panel",
    "PaperDictionary",
    "Prior",
    "PriorComparison",
    "ScoreTrace",
    "Scorecard",
    "SpikeSlab",
    "SurvivalRanker",
    "TemperaturePath",
    "Trigonometric",
    "Validation",
    "certify",
    "compare_priors",
    "discover",
    "evaluate",
    "ranking_model",
    "ranking_potential",
    "ranking_risk",
    "ranking_steps",
    "read_trace",
    "sparse_score",
    "temperature_path",
    "validate",
]


def __getattr__(name: str) -> Any:
    # The remaining names need PyMC, which is slow to import.
    if name in __all__:
        # Importing the steps also makes them `pm.sample`'s choice for our variables.
        for home in ("steps", "model", "potential", "score"):
            if hasattr(module := import_module(f"._pymc.{home}", __name__), name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
