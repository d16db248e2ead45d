"""Tables and plots from the draws that `pm.sample` made of a sparse score."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._inference.fit import as_posterior
from .._inference.rounds import run_of_points
from .._moves.adaptation import STATISTICS
from .._posterior.diagnosis import Diagnosis, diagnose_run
from .._posterior.effects import summary
from .._posterior.pathways import pathway_table
from .._posterior.posterior import Posterior
from .._priors.classes import Prior
from .analysis import AnalysisMixin
from .scorer import Scorer


class ScoreTrace:
    """The result of `read_trace`: a ranker's tables and plots, for a score in your own model.

    Effects are in standard deviations of the whole score that was ranked, with the added terms.
    `score_samples` and `contributions` leave those terms out. It predicts no probabilities, which
    need a calibration on held-out rows.

    Parameters
    ----------
    posterior, prior, others : object
        Private: the draws of the score, its prior, and the draws of the model's other variables.

    Attributes
    ----------
    inclusion_ : Series
        Each covariate's probability of inclusion.
    inverse_temperature_ : float
        The lambda that was used.
    """

    summary, effect = AnalysisMixin.summary, AnalysisMixin.effect
    top_models, contributions = AnalysisMixin.top_models, AnalysisMixin.contributions
    plot_inclusion, plot_effect = AnalysisMixin.plot_inclusion, AnalysisMixin.plot_effect
    plot_effects, score_samples = AnalysisMixin.plot_effects, Scorer.score_samples

    def __init__(self, posterior: Posterior, prior: Prior, others: dict[str, np.ndarray]) -> None:
        self._posterior, self._prior, self._others = posterior, prior, others
        self.inclusion_ = posterior.inclusion.copy()
        self.inverse_temperature_ = posterior.inverse_temperature

    def __repr__(self) -> str:
        table = summary(self._posterior, 10).to_string(float_format="{:.3f}".format)
        return f"{self.diagnose()}\n{table}"

    def _fitted(self) -> Posterior:
        return self._posterior

    def diagnose(self) -> Diagnosis:
        """Judge the draws as a ranker does, and those of the model's other variables too.

        Returns
        -------
        Diagnosis
            With ``converged``, the figures behind it, and advice.
        """
        run = self._posterior.run
        run = run._replace(leading=(run.leading or {}) | self._others)
        return diagnose_run(run, self._posterior.names, remedy="Give pm.sample more draws.")

    def pathways(self) -> pd.DataFrame:
        """Describe the pathways of a `GroupedPrior`.

        Returns
        -------
        DataFrame
            As in `GibbsRanker.pathways`, but without ``found``, which needs held-out scores.
        """
        return pathway_table(self._posterior, self._prior).drop(columns="found")


def read_trace(idata: xr.DataTree, model: Any = None) -> ScoreTrace:
    """Turn the draws of a `sparse_score`, or of a `ranking_model`, into tables and plots.

    Parameters
    ----------
    idata : DataTree
        What `pm.sample` returned. It must hold the score's variables, and those that the added
        terms depend on.
    model : pm.Model, default=None
        The model that was sampled. None takes the one on the context stack.

    Returns
    -------
    ScoreTrace
        With ``summary``, ``effect``, ``diagnose`` and their plots.
    """
    from .._pymc.trace import read_draws  # PyMC is slow to import.

    found = read_draws(idata, model)
    problem, n_chains = found.problem, idata["posterior"].sizes["chain"]
    stats: Any = idata.children.get("sample_stats", {})
    table = {name: stats[name].to_numpy() for name in STATISTICS if name in stats}
    run = run_of_points(problem, found.points, n_chains, table)._replace(levels=found.levels)
    return ScoreTrace(as_posterior(problem, run, found.rate), problem.prior, found.others)
