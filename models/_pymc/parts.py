"""How the steps find a sparse score in a model, and read what the user has built around it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.shape import SpecifyShape
from scipy.special import logit

from concordant._text import quote

from .._moves.state import Target
from .._problem.problem import Choices, Problem
from .._problem.sample import Sample

type Point = dict[str, np.ndarray]

_STOCK = (
    "Sample it with stock steps, which follow any model: pm.sample(step=[pm.BinaryGibbsMetropolis("
    "[model[{included!r}]]), pm.Metropolis([model[{coefficient!r}]])])."
)


class Ranking(NamedTuple):
    """The Potential in which a sparse score is ranked."""

    potential: TensorVariable
    total: TensorVariable  # the score that it ranks, of which the sparse one is a term
    risk: TensorVariable
    inverse_temperature: float
    data: dict[str, np.ndarray]  # if lambda was chosen, the values of the `pm.Data` that it saw


@dataclass(eq=False)
class Parts:
    """A sparse score's variables in a model, and the arrays behind them."""

    included: TensorVariable
    coefficient: TensorVariable
    score: TensorVariable  # of the user's rows, in their order
    unit: float  # what the sampler's score is multiplied by to give that
    problem: Problem
    rate: TensorVariable | None = None  # each covariate's, if the user gave them
    levels: list[TensorVariable] = field(default_factory=list)  # the pathways', and the base level
    given: tuple[Sample, Choices] | None = None  # what the problem was built from
    ranking: Ranking | None = None

    @property
    def variables(self) -> list[TensorVariable]:
        return [self.included, *self.levels, self.coefficient]

    def carries(self, variable: TensorVariable) -> bool:
        return not set(self.variables).isdisjoint(ancestors([variable]))

    def is_term_of(self, total: TensorVariable) -> bool:
        """Whether `total` is a factor times the sparse score, plus terms that do not hold it."""
        if total is self.score:
            return True
        op, inputs = total.owner.op, total.owner.inputs
        kind, carrying = getattr(op, "scalar_op", op), [x for x in inputs if self.carries(x)]
        linear = (
            isinstance(kind, ps.Add | ps.Sub | ps.Identity | ViewOp | SpecifyShape)
            or (isinstance(kind, ps.Mul) and len(carrying) == 1)
            or (isinstance(kind, ps.TrueDiv) and not self.carries(inputs[1]))
        )
        return linear and all(map(self.is_term_of, carrying))

    def split(self, total: TensorVariable) -> list[Any]:
        """Return that factor, and the sum of those terms, for each row."""
        outputs: Any = [pt.grad(total.sum(), self.score), total]
        return graph_replace(outputs, [(self.score, pt.zeros(self.score.type.shape))])


def find_parts(variables: Iterable[Any]) -> Parts | None:
    for variable in variables:
        parts = getattr(variable.tag, "ranking", None)
        if parts is not None and parts.included is variable:
            return parts
    return None


def parts_of(model: pm.Model) -> Parts:
    if (parts := find_parts(model.free_RVs)) is None:
        raise ValueError(
            "concordant's steps need a model from ranking_model, or one with a sparse_score; not a "
            "copy or a transform of one. For any other model, leave `step` out and PyMC will "
            "choose stock steps."
        )
    return parts


class Surroundings:
    """The inclusion rates and the added terms, as functions of the model's other variables.

    It refuses a model whose density in the sparse score's variables is not one that the moves know.
    Points hold transformed values, as in a step, unless they are from a `trace`.
    """

    def __init__(self, model: pm.Model, trace: bool = False) -> None:
        parts = parts_of(model)
        ranking = _checked_ranking(model, parts)
        self.problem, self.unit = parts.problem.at(ranking.inverse_temperature), parts.unit
        self.has_terms, self.has_rate = ranking.total is not parts.score, parts.rate is not None
        outputs = parts.split(ranking.total) if self.has_terms else []
        outputs += [parts.rate] if self.has_rate else []
        outputs = outputs if trace or not outputs else model.replace_rvs_by_values(outputs)
        known = model.free_RVs if trace else model.value_vars
        needed = set(ancestors(outputs, blockers=known))
        self.names = [str(x.name) for x in known if x in needed]
        # The variables that reach the rates, and not the added terms.
        alone = needed - set(ancestors(outputs[: 2 * self.has_terms], blockers=known))
        self.rate_names = [str(x.name) for x in known if x in alone]
        inputs = [x for x in known if x in needed]
        self.function: Any = outputs and pytensor.function(inputs, outputs)

    def new_target(self) -> Target:
        """Return a target whose offset and prior `update` can change."""
        target = self.problem.target
        if self.has_terms:
            target = target._replace(offset=np.zeros(self.problem.rows.size))
        return target.independent(np.zeros(target.forced.size)) if self.has_rate else target

    def update(self, target: Target, point: Point) -> None:
        found = self.function(*(point[name] for name in self.names)) if self.function else []
        if self.has_terms:
            factor, terms = (x[self.problem.rows] for x in found[:2])
            if not (factor[0] > 0 and np.ptp(factor) == 0):
                raise ValueError(
                    "The sparse score may be multiplied only by a positive factor that is the same "
                    f"in every row, but the factor is from {factor.min():g} to {factor.max():g}."
                )
            if not np.isfinite(terms).all():
                raise ValueError("The terms that are added to the sparse score are not all finite.")
            target.offset[:] = np.float32((terms - terms.mean()) / (factor[0] * self.unit))
        if self.has_rate:
            if not ((found[-1] >= 0) & (found[-1] <= 1)).all():
                raise ValueError("rate must lie between 0 and 1.")
            target.log_weight[:] = self._log_odds(found[-1])

    def log_odds(self, point: Point) -> np.ndarray:
        """Return those of the rates, and zero for a forced covariate."""
        return self._log_odds(self.function(*(point[name] for name in self.names))[-1])

    def _log_odds(self, rate: np.ndarray) -> np.ndarray:
        return logit(rate.clip(1e-300, 1 - 1e-16)) * ~self.problem.law.forced


def data_behind(model: pm.Model, variable: TensorVariable) -> dict[str, np.ndarray]:
    """Return the values of the model's `pm.Data` that a variable depends on."""
    used = set(ancestors([variable]))
    return {x.name: x.get_value() for x in model.root.data_vars if x in used}


def changed_data(model: pm.Model, earlier: Any) -> list[str]:
    now = {x.name: x.get_value() for x in model.root.data_vars if x.name in earlier}
    return [name for name, x in now.items() if not np.array_equal(x, earlier[name], equal_nan=True)]


def _checked_ranking(model: pm.Model, parts: Parts) -> Ranking:
    advice = _STOCK.format(included=parts.included.name, coefficient=parts.coefficient.name)
    ours = [*parts.variables, parts.ranking and parts.ranking.potential]
    for term in (*model.basic_RVs, *model.potentials):
        if not any(term is x for x in ours) and parts.carries(term):
            raise ValueError(
                f"The model's term {term.name!r} depends on the ranker's variables, and "
                "concordant's steps would ignore it: they know only one ranking_potential. "
                f"{advice}"
            )
    if parts.ranking is None:
        raise ValueError("The model has a sparse_score, but no ranking_potential that ranks by it.")
    if parts.ranking.potential not in model.potentials or model.rvs_to_transforms[ours[-2]]:
        raise ValueError(f"The ranking model has been changed since it was built. {advice}")
    if changed := changed_data(model, parts.ranking.data):
        raise ValueError(
            f"The data {quote(changed)} have changed since the automatic lambda was chosen for "
            "them. Build the model again."
        )
    if not parts.is_term_of(parts.ranking.total):
        raise ValueError(
            "concordant's steps need a score of the form factor * sparse_score + other terms. "
            f"{advice}"
        )
    return parts.ranking
