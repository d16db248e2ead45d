"""The ranker as an ordinary PyMC model."""

from functools import partial
from typing import Any

import pymc as pm

from .._design.dictionaries import DictionaryLike
from .._outcomes.reading import infer_family
from .._priors.classes import Prior
from .._problem.opposition import warn_if_opposed
from .._problem.problem import Auto, Choices, Problem, build_problem
from .._problem.sample import read_sample
from .._problem.shapes import Interactions, Monotone
from .potential import ranking_potential
from .score import add_score


def ranking_model(
    X: Any,
    y: Any,
    *,
    dictionary: DictionaryLike = "auto",
    prior: Prior | Auto = "auto",
    inverse_temperature: float | Auto = "auto",
    monotone: Monotone = None,
    interactions: Interactions = None,
    pos_label: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    strata: Any = None,
) -> pm.Model:
    """Build the Gibbs posterior over sparse additive scores as a PyMC model.

    Its log-density is the true one, so any step method can sample it; a bare `pm.sample` picks
    `ModelJump` and `CoefficientSlice`. Constant columns are left out.

    Parameters
    ----------
    X : DataFrame or array-like of shape (n_rows, n_columns)
        The covariates.
    y : array-like of shape (n_rows,)
        Labels of two classes, grades or amounts as for `OrdinalRanker`, or times and events as for
        `SurvivalRanker`.
    dictionary, prior, inverse_temperature : object, default="auto"
        As in `GibbsRanker`.
    monotone, interactions, pos_label : object, default=None
        As in `GibbsRanker`.
    groups, sample_weight, strata : array-like of shape (n_rows,), default=None
        As in `GibbsRanker.fit`.

    Returns
    -------
    pm.Model
        With the free variables ``included`` (by ``covariate``) and ``coefficient`` (by ``term``,
        labelled "name[k]"), the Deterministics ``risk`` (L_n) and ``model_size``, and the
        Potential ``ranking``. A covariate's coefficients count only while it is included, and only
        through their direction. Those of a monotone effect count by their absolute values, and
        those of a forced covariate are multiplied by the prior's `forced_scale`.

    See Also
    --------
    ranking_potential : The ranking risk as a term of your own model.

    References
    ----------
    Guedj and Robbiano. PAC-Bayesian high dimensional bipartite ranking. arXiv:1511.02729.

    Examples
    --------
    >>> import numpy as np, pymc as pm
    >>> from concordant.models import ranking_model
    >>> X = np.random.default_rng(0).normal(size=(80, 5))
    >>> with ranking_model(X, X[:, 2] > 0):
    ...     idata = pm.sample(200, cores=1, quiet=True, compute_convergence_checks=False)
    >>> float(idata.posterior["included"].sel(covariate="x2").mean()) > 0.9
    True
    """
    choices = Choices(dictionary, prior, inverse_temperature, monotone, interactions)
    rows = {"groups": groups, "sample_weight": sample_weight, "strata": strata}
    sample = read_sample(X, y, partial(infer_family, pos_label=pos_label), dictionary, **rows)
    model = as_model(build_problem(sample, choices))
    warn_if_opposed(sample, choices)
    return model


def as_model(problem: Problem) -> pm.Model:
    with pm.Model(model=None) as model:
        parts = add_score("", problem)
        ranking_potential("ranking", parts.score)
        assert parts.ranking is not None
        pm.Deterministic("risk", parts.ranking.risk)
        pm.Deterministic("model_size", parts.included.sum())
    return model
