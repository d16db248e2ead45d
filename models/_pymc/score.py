"""The sparse additive score as a term of a PyMC model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import softmax

from concordant._table import Schema

from .._design.dictionaries import DictionaryLike
from .._design.score import dense_terms
from .._moves.hierarchy import Pathways
from .._outcomes.reading import infer_family
from .._priors.classes import AutoPrior, GroupedPrior, Prior
from .._priors.law import find_columns
from .._problem.opposition import warn_if_opposed
from .._problem.problem import Auto, Choices, Problem, build_problem
from .._problem.sample import Sample, read_sample
from .._problem.shapes import Interactions, Monotone
from .._support.checks import is_auto
from .distributions import ScaleMixture, Selection, Slab
from .ops import AdditiveScore, as_input, draws_of
from .parts import Parts, find_parts

# The prior mean of the rates is estimated from this many draws.
_RATE_DRAWS = 1000
# The score's prior variance is estimated from at most this many covariates, and as many rows.
_FEW = 200


def sparse_score(
    name: str,
    X: Any,
    y: Any,
    *,
    rate: Any = None,
    dictionary: DictionaryLike = "auto",
    prior: Prior | Auto = "auto",
    monotone: Monotone = None,
    interactions: Interactions = None,
    pos_label: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    strata: Any = None,
) -> TensorVariable:
    """Add a sparse additive score to the current PyMC model.

    Add any terms to it, and pass the sum to `ranking_potential`. A bare `pm.sample` then gives its
    variables to `ModelJump` and `CoefficientSlice`, and the others to stock steps. `read_trace`
    makes tables and plots of the draws. A model can hold one such score.

    Parameters
    ----------
    name : str
        The variables are called ``{name}_included`` and ``{name}_coefficient``. They are as in
        `ranking_model`.
    X, y : array-like
        As in `ranking_model`. The outcome informs the automatic choices.
    rate : float, array, Series, dict or tensor, default=None
        The probability that a covariate is included: one for all, or one for each column of `X`,
        by name if it has labels.
        It may depend on other variables of the model. Given it, covariates enter independently,
        and `prior` can state only `forced`, `slab_df` and `forced_scale`, in an `AutoPrior`.
    dictionary, prior : object, default="auto"
        As in `GibbsRanker`.
    monotone, interactions, pos_label, groups, sample_weight, strata : object, default=None
        As in `ranking_model`.

    Returns
    -------
    TensorVariable
        The score of each row of `X`. Under the prior, its standard deviation over the rows is of
        the order of one. A row whose `sample_weight` is zero gets zero.

    See Also
    --------
    ranking_model : The whole model, if nothing is to be added.

    Examples
    --------
    >>> import numpy as np, pymc as pm
    >>> from concordant.models import ranking_potential, read_trace, sparse_score
    >>> X, centre = np.random.default_rng(0).normal(size=(120, 10)), np.arange(120) % 4
    >>> with pm.Model():
    ...     score = sparse_score("f", X, X[:, 2] + centre > 1.5, rate=pm.Beta("rate", 1, 4))
    ...     _ = ranking_potential("ranking", score + pm.Normal("centre", shape=4)[centre])
    ...     idata = pm.sample(200, tune=200, cores=1, quiet=True, compute_convergence_checks=False)
    ...     result = read_trace(idata)
    >>> result.summary().index[0]
    'x2'
    """
    if find_parts(pm.modelcontext(None).root.free_RVs):
        raise ValueError("This model already has a sparse score. Put all the columns in one.")
    choices = Choices(dictionary, prior, "auto", monotone, interactions)
    rows = {"groups": groups, "sample_weight": sample_weight, "strata": strata}
    sample = read_sample(X, y, partial(infer_family, pos_label=pos_label), dictionary, **rows)
    if rate is not None:
        rate = _rate_by_column(rate, sample.table.schema)
        choices = replace(choices, prior=_prior_of_rate(rate, choices, sample))
    problem = build_problem(sample, choices)
    warn_if_opposed(sample, choices)
    parts = add_score(name, problem, rate, sample.n_given)
    parts.given = sample, choices
    return parts.score


def _rate_by_column(rate: Any, schema: Schema) -> TensorVariable:
    d = len(schema.names)
    if isinstance(rate, Mapping | pd.Series):
        places = find_columns("rate", list(rate.keys()), schema.names, schema.named)
        if not np.array_equal(np.sort(places), np.arange(d)):
            raise ValueError(f"rate must name each of the {d} columns once.")
        rate = np.array(list(dict(rate).values()))[np.argsort(places)]
    rate = pt.as_tensor(rate if isinstance(rate, TensorVariable) else np.asarray(rate, float))
    if (shape := draws_of(rate, 1).shape[1:]) not in ((), (d,)):
        raise ValueError(f"rate must be one number, or one for each of {d} columns; got {shape}.")
    return pt.full((d,), pt.cast(rate, "float64"))


def mean_rate(rate: TensorVariable) -> np.ndarray:
    """Return the prior mean of each rate."""
    draws = draws_of(rate, _RATE_DRAWS)
    if not ((draws >= 0) & (draws <= 1)).all():
        raise ValueError(
            f"rate must lie between 0 and 1, but its prior goes from {draws.min():.3g} to "
            f"{draws.max():.3g}. Give it a Beta prior, or pass it through pm.math.sigmoid."
        )
    return draws.mean(axis=0)


def _prior_of_rate(rate: TensorVariable, choices: Choices, sample: Sample) -> AutoPrior:
    """Return the prior that stands for the rates in the automatic choices."""
    prior = AutoPrior() if is_auto(choices.prior) else choices.prior
    if type(prior) is not AutoPrior or prior.expected_size or prior.weights is not None:
        raise ValueError(
            "With rate, the prior must be 'auto' or an AutoPrior without expected_size or weights, "
            f"since rate says which covariates enter; got {prior!r}."
        )
    if is_auto(choices.interactions):
        raise ValueError("With rate, name the interactions: 'auto' needs a prior of its own.")
    share = float(np.clip(mean_rate(rate).mean(), 1e-6, 0.9))
    return replace(prior, expected_size=share * max(sample.n_varying - len(prior.forced), 1))


def _unit(problem: Problem) -> float:
    """Return a power of two that brings the score's prior standard deviation near one."""
    target, (d, n) = problem.target, problem.design.codes.shape
    some, rows = (np.arange(0, count, -(-count // _FEW)) for count in (d, n))
    variance = dense_terms(target.design, some, rows).var(axis=1, dtype=float).sum() / some.size
    return 2.0 ** -np.round(np.log2(max(problem.typical_size * variance, 1e-60)) / 2)


def _add_levels(prefix: str, pathways: Pathways) -> tuple[list[TensorVariable], Any]:
    """Add a `GroupedPrior`'s variables; return them, and the rates that they give."""
    mass = as_input(softmax(pathways.log_level_mass))
    own = pm.Categorical(f"{prefix}enrichment", mass, dims="pathway")
    base = pm.Categorical(f"{prefix}base_level", as_input(softmax(pathways.log_base_mass)))
    owner = np.repeat(np.arange(pathways.start.size - 1), np.diff(pathways.start))
    weight, gain = as_input(pathways.weight), own * as_input(pathways.step)
    total = pt.zeros_like(weight)[as_input(pathways.members)].inc(gain[as_input(owner)])
    odds = weight * pt.exp(as_input(pathways.log_base)[base] + total)
    return [own, base], odds / (1 + odds)


def add_score(name: str, problem: Problem, rate: Any = None, n_rows: int = 0) -> Parts:
    """Add a problem's variables to the current model. `rate` is by column of the table."""
    model, prefix, target = pm.modelcontext(None), name and f"{name}_", problem.target
    names, widths = problem.names, np.diff(problem.design.start)
    owner, chance = np.repeat(np.arange(widths.size), widths), None
    levels: list[TensorVariable] = []
    terms = [f"{x}[{k}]" for x, width in zip(names, widths, strict=True) for k in range(width)]
    model.add_coords({"covariate": names, "term": terms})
    if isinstance(problem.prior, GroupedPrior) and problem.pathways:
        model.add_coord("pathway", list(map(str, problem.prior.pathways)))
        levels, chance = _add_levels(prefix, problem.pathways)
    elif rate is not None:
        # A pair gets the mean rate. PyTensor would turn a plain mean of stacked rates into a sum
        # of more terms than it can evaluate.
        d = len(problem.schema.names)
        mean = rate @ as_input(np.full((d, 1), 1 / d))
        own = as_input(np.minimum(problem.basis.columns, d))
        chance = rate = pt.concatenate([rate, mean])[own]
    if chance is None:
        included = Selection(f"{prefix}included", *map(as_input, problem.law), dims="covariate")
    else:
        chance = pt.where(as_input(target.forced), 1.0, chance)
        included = pm.Bernoulli(f"{prefix}included", chance, dims="covariate")
    kind, slab = (
        (ScaleMixture, target.slab.mixture) if target.slab.mixture.size else (Slab, target.slab.df)
    )
    coefficient = kind(f"{prefix}coefficient", as_input(owner), as_input(slab), dims="term")

    unit, n_rows = _unit(problem), max(n_rows, int(problem.rows.max()) + 1)
    score = AdditiveScore()(pt.cast(included, "int8"), coefficient, *map(as_input, target.design))
    score = pt.zeros(n_rows)[as_input(problem.rows)].set(score * as_input(unit))
    parts = Parts(included, coefficient, score, unit, problem, rate, levels)
    for variable in parts.variables:
        variable.tag.ranking = parts
    return parts
