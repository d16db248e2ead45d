"""The scores that a fit gives its own training rows."""

import numpy as np

from .._design.score import additive_score
from .._posterior.posterior import Posterior
from .._problem.problem import Problem


def training_scores(posterior: Posterior, problem: Problem) -> np.ndarray:
    """Return the centred posterior-mean score of each of the problem's rows."""
    design, used = problem.design, np.isin(problem.basis.columns, posterior.basis.columns)
    mean = np.zeros(design.start[-1])
    mean[np.repeat(used, np.diff(design.start))] = posterior.mean
    score = additive_score(design, used.astype(np.int8), mean)
    return score - score.mean()
