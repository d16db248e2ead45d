"""Consensus combiners: MixCOBRA and its family.

The rules work on arrays of predictions from anywhere. The scikit-learn estimators fit base
estimators on a table, and pass their predictions to a rule. Neither loads PyMC or Numba.
"""

from ._estimators.consensus import ConsensusClassifier, ConsensusRegressor
from ._estimators.defaults import TableModel, default_classifiers, default_regressors
from ._estimators.features import ConsensusFeatures
from ._estimators.reports import Explanation
from ._rules.combiner import Combiner, Votes
from ._rules.published import Cobra, ExactVote, KernelCobra, KernelVote, MixCobra
from ._rules.stacked import StackedCobra
from ._rules.surface import ErrorSurface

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
