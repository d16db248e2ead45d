"""The PAC-Bayesian sparse additive ranker, at three levels.

`ranking_potential` puts the ranking risk in any PyMC model, `ranking_model` builds the whole
model, and `GibbsRanker` samples that model as a scikit-learn classifier.
"""

from concordant.models._certificate import Certificate, certify
from concordant.models._comparison import (
    PriorComparison,
    TemperaturePath,
    compare_priors,
    temperature_path,
)
from concordant.models._dictionaries import (
    BSplines,
    Dictionary,
    Legendre,
    Linear,
    PaperDictionary,
    Trigonometric,
)
from concordant.models._model import ranking_model
from concordant.models._priors import BetaBinomial, Dense, Prior, SpikeSlab
from concordant.models._ranker import GibbsRanker
from concordant.models._risk import ranking_potential, ranking_risk
from concordant.models._steps import CoefficientSlice, ModelJump, ranking_steps
from concordant.models._verdict import Diagnosis

__all__ = [
    "BSplines",
    "BetaBinomial",
    "Certificate",
    "CoefficientSlice",
    "Dense",
    "Diagnosis",
    "Dictionary",
    "GibbsRanker",
    "Legendre",
    "Linear",
    "ModelJump",
    "PaperDictionary",
    "Prior",
    "PriorComparison",
    "SpikeSlab",
    "TemperaturePath",
    "Trigonometric",
    "certify",
    "compare_priors",
    "ranking_model",
    "ranking_potential",
    "ranking_risk",
    "ranking_steps",
    "temperature_path",
]
