"""The ranking risk as a term of a PyMC model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from .._outcomes.reading import infer_family, read_response
from .._problem.added_terms import temperature_beside
from .._problem.problem import Auto
from .._support.checks import check_number, is_auto
from .ops import as_input, draws_of, risk_of
from .parts import Parts, Ranking, data_behind, find_parts

# The terms beside a sparse score are described by this many draws from their prior.
_TERM_DRAWS = 32


def ranking_risk(
    score: Any, y: Any, *, pos_label: Any = None, sample_weight: Any = None, strata: Any = None
) -> TensorVariable:
    """Return the empirical ranking risk L_n of a symbolic score.

    L_n is the share of the n(n - 1) ordered pairs of rows whose scores contradict their outcomes, a
    tie counting one half. It is computed exactly, in linear memory.

    Parameters
    ----------
    score : tensor of shape (n_rows,)
        Any score; higher means the positive class, a higher outcome or an earlier event.
    y : array-like of shape (n_rows,)
        The outcome, as in `ranking_model`.
    pos_label, sample_weight, strata : object, default=None
        As in `ranking_model`.

    Returns
    -------
    TensorVariable
        A scalar. For two classes it is 2 n+ n- (1 - AUC) / (n (n - 1)).
    """
    score = pt.as_tensor(score)
    if score.ndim != 1:
        raise ValueError(f"score must be a vector, but has {score.ndim} dimensions.")
    n_rows = len(y) if score.type.shape[0] is None else score.type.shape[0]
    response, rows = read_response(
        infer_family(y, n_rows, pos_label), y, n_rows, sample_weight, strata
    )
    return risk_of(
        pt.specify_shape(score, (n_rows,))[as_input(rows[response.order])], response.outcome
    )


def ranking_potential(
    name: str,
    score: Any,
    y: Any = None,
    inverse_temperature: float | Auto = "auto",
    *,
    pos_label: Any = None,
    sample_weight: Any = None,
    strata: Any = None,
) -> TensorVariable:
    """Add the Potential -lambda * L_n to the current PyMC model.

    The risk is a step function of the score, so `pm.sample` gives the variables behind it to
    steps that need no gradient.

    Parameters
    ----------
    name : str
        The Potential's name.
    score : tensor of shape (n_rows,)
        Any score built from the model's variables. It may hold a `sparse_score`.
    y : array-like of shape (n_rows,), default=None
        The outcome, as in `ranking_model`. With a `sparse_score`, leave it out: that has it.
    inverse_temperature : float or "auto", default="auto"
        The paper's lambda. "auto" needs a `sparse_score`, and allows for the terms added to it.
        For another score, start from a default fit's `inverse_temperature_` on the same rows. It
        cannot be a random variable.
    pos_label, sample_weight, strata : object, default=None
        As in `ranking_model`. With a `sparse_score`, give them to that.

    Returns
    -------
    TensorVariable
        The Potential.

    References
    ----------
    Guedj and Robbiano. PAC-Bayesian high dimensional bipartite ranking. arXiv:1511.02729.

    Examples
    --------
    >>> import numpy as np, pymc as pm
    >>> from concordant.models import ranking_potential
    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> with pm.Model() as model:
    ...     beta = pm.Normal("beta", shape=3)
    ...     _ = ranking_potential("ranking", X @ beta, X[:, 0] > 0, inverse_temperature=150)
    >>> model.potentials
    [ranking]
    """
    if isinstance(inverse_temperature, TensorVariable):
        raise ValueError(
            "inverse_temperature must be a number, and cannot be a random variable. exp(-lambda * "
            "L_n) is no likelihood: its normalising constant is unknown and depends on lambda, so "
            "the data would only drive lambda toward zero. Use 'auto', or see temperature_path."
        )
    if not is_auto(inverse_temperature):
        check_number("inverse_temperature", inverse_temperature, zero=True)
    rows = {"pos_label": pos_label, "sample_weight": sample_weight, "strata": strata}
    score = pt.as_tensor(score)
    parts = find_parts(ancestors([score]))
    # A score that is built from a ranking_model's variables is ranked like any other.
    if parts is None or parts.score not in ancestors([score]):
        if y is None or isinstance(inverse_temperature, str):
            raise ValueError(
                "Without a sparse_score, ranking_potential needs y and a number for "
                "inverse_temperature. A default fit's inverse_temperature_ is a good start."
            )
        return pm.Potential(name, -float(inverse_temperature) * ranking_risk(score, y, **rows))

    if score.ndim != 1:
        raise ValueError(f"score must be a vector, but has {score.ndim} dimensions.")
    _check_same_rows(parts, y, **rows)
    data = {}
    if isinstance(inverse_temperature, str):
        inverse_temperature = _automatic_temperature(parts, score)
        data = data_behind(pm.modelcontext(None), score)
    risk = risk_of(score[as_input(parts.problem.rows)], parts.problem.response.outcome)
    potential = pm.Potential(name, -as_input(float(inverse_temperature)) * risk)
    parts.ranking = parts.ranking or Ranking(
        potential, score, risk, float(inverse_temperature), data
    )
    return potential


def _check_same_rows(parts: Parts, y: Any, **rows: Any) -> None:
    if given := [name for name, value in rows.items() if value is not None]:
        raise ValueError(f"Give {given[0]} to sparse_score, and not to ranking_potential.")
    if y is not None:
        problem = parts.problem
        own = problem.family.read(y, parts.score.type.shape[0] or len(y)).take(problem.rows)
        theirs = replace(own, value=problem.response.value, censored=problem.response.censored)
        if not all(map(np.array_equal, *map(problem.family.as_given, (own, theirs)))):
            raise ValueError("y differs from the outcome that sparse_score was given.")


def _automatic_temperature(parts: Parts, score: TensorVariable) -> float:
    if score is parts.score or parts.given is None:
        return parts.problem.inverse_temperature
    if not parts.is_term_of(score):
        raise ValueError(
            "inverse_temperature='auto' needs a score of the form factor * sparse_score + other "
            "terms. For any other, give a number."
        )
    terms = draws_of(parts.split(score)[1], _TERM_DRAWS)[:, parts.given[0].rows]
    if not np.isfinite(terms).all():
        raise ValueError("The terms that are added to the sparse score are not all finite.")
    return temperature_beside(terms, *parts.given, parts.problem)
