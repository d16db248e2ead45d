"""The PyMC step methods for a model from `ranking_model`."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence, CompoundStep, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.graph.traversal import ancestors

from .._moves.adaptation import ALL_MOVES, Adaptation, Work
from .._moves.slices import move_coefficients, redraw_excluded
from .._moves.state import Position
from .._support.checks import check_number
from .._support.compile import boxed
from .model import Parts, parts_of

type Point = dict[str, np.ndarray]

# Excluded blocks are independent of all else, so a bounded number is redrawn for each draw.
_MOST_REDRAWN = 200
_STOCK = (
    "Sample it with stock steps, which follow any model: pm.sample(step=[pm.BinaryGibbsMetropolis("
    "[model[{included!r}]]), pm.Metropolis([model[{coefficient!r}]])])."
)


def _refuse_other_terms(model: pm.Model, parts: Parts) -> None:
    """Raise unless the model's density in our variables is exactly the one that the moves know."""
    ours = (parts.included, parts.coefficient)
    advice = _STOCK.format(included=parts.included.name, coefficient=parts.coefficient.name)
    if parts.potential not in model.potentials or model.rvs_to_transforms[ours[1]] is not None:
        raise ValueError(f"The ranking model has been changed since it was built. {advice}")
    for term in (*model.basic_RVs, *model.potentials):
        if term not in (*ours, parts.potential) and not set(ours).isdisjoint(ancestors([term])):
            raise ValueError(
                f"The model's term {term.name!r} depends on the ranker's variables, and "
                f"concordant's steps would ignore it. {advice}"
            )


class _RankingStep(BlockedStep):
    default_blocked = True
    default_tune_steps = 200
    # The field of `Parts` that holds the variable which this step claims.
    _claims: ClassVar[str]

    def __init__(
        self,
        vars: Any = None,
        *,
        effort: float = 1.0,
        model: pm.Model | None = None,
        rng: Any = None,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        blocked: bool = True,
    ) -> None:
        check_number("effort", effort)
        model = pm.modelcontext(model)
        parts = parts_of(model)
        _refuse_other_terms(model, parts)
        own = getattr(parts, self._claims)
        self.vars = [model.rvs_to_values[own]]
        if vars is not None and get_value_vars_from_user_vars(vars, model) != self.vars:
            raise ValueError(f"{type(self).__name__} samples only {own.name!r}; got {vars}.")
        self.target = parts.problem.target
        self.names = str(parts.included.name), str(parts.coefficient.name)
        self.effort = effort
        self.rng = get_random_generator(rng)

    @classmethod
    def competence(cls, var: Any, has_grad: bool = False) -> Competence:  # type: ignore[override]
        parts = getattr(var.tag, "ranking", None)
        ours = parts is not None and getattr(parts, cls._claims) is var
        return Competence.IDEAL if ours else Competence.INCOMPATIBLE

    @cached_property
    def _position(self) -> Position:
        return Position(self.target)

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_position"}

    @abstractmethod
    def advance(self, position: Position) -> Sequence[float]:
        """Make the step in place, and return its statistics."""

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        position, (included, theta) = self._position, self.names
        position.heat(self.target.pair_cost)  # An interrupted warm-up can leave it lower.
        position.place(point[included], point[theta])
        stats = dict(zip(self.stats_dtypes_shapes, self.advance(position), strict=True))
        return {**point, included: position.included.copy(), theta: position.theta.copy()}, [stats]


@dataclass_state
class ModelJumpState(StepMethodState):
    effort: float
    tune: bool
    warm_up: int
    learned: dict[str, Any] | None = field(repr=False)


class ModelJump(_RankingStep):
    """Move between models, changing the indicators together with their coefficients.

    Each draw makes many exact Metropolis-Hastings moves: births, deaths and swaps of covariates,
    exchanges and nudges of coefficients and, with enough rows, leaps guided by a Gaussian
    surrogate. The proposals are learned during tuning and fixed afterwards.

    Parameters
    ----------
    vars : list, optional
        The model's ``included`` variable, which is also the default.
    effort : float
        Multiplies the number of moves in a draw; raise it in place of thinning.
    model : pm.Model, optional
        A model from `ranking_model`; by default the one on the context stack.
    **options
        PyMC's usual ones, such as ``rng``, which `pm.sample` sets for each chain.
    """

    name = "model_jump"
    _claims = "included"
    _state_class = ModelJumpState
    stats_dtypes_shapes: dict[str, Any] = {  # noqa: RUF012
        f"{move}_{count}": (np.int64, []) for move in ALL_MOVES for count in ("tried", "accepted")
    }

    def __init__(
        self,
        vars: Any = None,
        *,
        effort: float = 1.0,
        model: pm.Model | None = None,
        **options: Any,
    ) -> None:
        super().__init__(vars, effort=effort, model=model, **options)
        self.tune, self.warm_up = False, 0
        self._adaptation: Adaptation | None = None
        self._work: tuple[float, Work] | None = None

    @property
    def learned(self) -> dict[str, Any] | None:
        """What the warm-up has learned, in a form that PyMC can copy and compare."""
        return vars(self._adaptation) if self._adaptation else None

    @learned.setter
    def learned(self, fields: dict[str, Any] | None) -> None:
        self._adaptation, self._work = Adaptation(**fields) if fields else None, None

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Tune afresh or, with ``tune=0``, carry on with what has been learned."""
        super().setup_chain(rng, tune, draws)
        self.tune, self.warm_up = tune > 0, tune
        if tune:
            self.learned = None

    def advance(self, position: Position) -> Sequence[float]:
        adaptation = self._adaptation = self._adaptation or Adaptation.start(self.target)
        if self.tune:
            tally = adaptation.warm_up(position, self.effort, self.warm_up, self.rng)
        else:
            if self._work is None or self._work[0] != self.effort:
                self._work = self.effort, adaptation.work(self.target, self.effort)
            tally = adaptation.move(position, self._work[1], self.rng)
        return tally.ravel().tolist()


@dataclass_state
class CoefficientSliceState(StepMethodState):
    effort: float


class CoefficientSlice(_RankingStep):
    """Move the coefficients within the current model; nothing needs tuning.

    Each draw redraws their length, turns the leading blocks, makes elliptical slice
    moves on a few, and redraws excluded blocks from the prior.

    Parameters
    ----------
    vars : list, optional
        The model's ``coefficient`` variable, which is also the default.
    effort, model
        As in `ModelJump`.
    """

    name = "coefficient_slice"
    _claims = "coefficient"
    _state_class = CoefficientSliceState
    stats_dtypes_shapes: dict[str, Any] = {  # noqa: RUF012
        "slice_evaluations": (np.int64, []),
        "discordant_pairs": (np.float64, []),
        "score_sd": (np.float64, []),
    }

    def advance(self, position: Position) -> Sequence[float]:
        stats = move_coefficients(position, self.effort, self.rng)
        redraw_excluded(position.boxed(), _MOST_REDRAWN, boxed(self.rng))
        return stats


def ranking_steps(model: pm.Model | None = None, *, effort: float = 1.0) -> CompoundStep:
    """Join `ModelJump` and `CoefficientSlice`, as a bare `pm.sample` would.

    Parameters
    ----------
    model : pm.Model, optional
        A model from `ranking_model`; by default the one on the context stack.
    effort : float
        Multiplies the number of moves in a draw.

    Returns
    -------
    CompoundStep
        To pass as ``step``. `pm.sample` assigns any other variables as usual.
    """
    model = pm.modelcontext(model)
    return CompoundStep(
        [step(model=model, effort=effort) for step in (ModelJump, CoefficientSlice)]
    )


# First, because PyMC gives a tie in competence to the earlier class.
STEP_METHODS[:0] = [ModelJump, CoefficientSlice]
