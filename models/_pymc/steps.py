"""The PyMC step methods for a sparse score."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import field
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence, CompoundStep, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_random_generator, get_value_vars_from_user_vars

from .._moves.adaptation import STATISTICS, Adaptation
from .._moves.chain import Chain
from .._moves.prior_draws import draw_blocks
from .._support.checks import check_number
from .hyperpriors import HyperpriorMove
from .parts import Point, Surroundings, parts_of

# Excluded blocks are independent of all else, so only about this many are redrawn in each step,
# beside those that the step has touched.
_MOST_REDRAWN = 100


class _RankingStep(BlockedStep):
    default_blocked = True
    default_tune_steps = 200
    # Which of the variables of `Parts` this step claims.
    _claims: ClassVar[slice]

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
        self._around = around = Surroundings(model)
        self.vars = [model.rvs_to_values[own] for own in parts.variables[self._claims]]
        if vars is not None and set(get_value_vars_from_user_vars(vars, model)) != set(self.vars):
            raise ValueError(f"{type(self).__name__} samples only {self.vars}; got {vars}.")
        self.names = [str(variable.name) for variable in parts.variables]
        self.effort, self.rng = effort, get_random_generator(rng)
        self.tune, self.warm_up = False, 0
        self._chain = Chain(around.new_target(), self.rng, pathways=around.problem.pathways)
        moves_models = any(x is parts.included for x in parts.variables[self._claims])
        self._hyperprior = None
        if moves_models and around.rate_names:
            self._hyperprior = HyperpriorMove(model, around)

    @classmethod
    def competence(cls, var: Any, has_grad: bool = False) -> Competence:  # type: ignore[override]
        """Claim the variables of a sparse score that this step samples.

        Parameters
        ----------
        var : TensorVariable
            A random variable that `pm.sample` is assigning.
        has_grad : bool, default=False
            Ignored.

        Returns
        -------
        Competence
            IDEAL for those, and INCOMPATIBLE for any other.
        """
        parts = getattr(var.tag, "ranking", None)
        ours = parts is not None and any(own is var for own in parts.variables[cls._claims])
        return Competence.IDEAL if ours else Competence.INCOMPATIBLE

    @abstractmethod
    def _advance(self, chain: Chain) -> Sequence[float]:
        """Make the step in place, and return its statistics."""

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Make one draw's moves.

        Parameters
        ----------
        point : dict of str to ndarray
            The values of the model's variables. It is not changed.

        Returns
        -------
        point : dict of str to ndarray
            The new values.
        stats : list of dict
            The sampler statistics.
        """
        chain, (included, *levels, theta) = self._chain, self.names
        chain.rng, chain.effort = self.rng, self.effort
        self._around.update(chain.target, point)
        if chain.enrichment:
            chain.enrichment.place(np.hstack([point[name] for name in levels]))
        chain.place(point[included], point[theta])
        stats = dict(zip(self.stats_dtypes_shapes, self._advance(chain), strict=True))
        if self._hyperprior:
            point = self._hyperprior(chain, point)
        self._redraw_excluded(point[included], point[theta])
        moved = {included: chain.included, theta: chain.theta}
        if chain.enrichment:
            moved |= {
                levels[0]: chain.enrichment.levels[:-1],
                levels[1]: chain.enrichment.levels[-1],
            }
        return point | {name: np.array(x, point[name].dtype) for name, x in moved.items()}, [stats]

    def _redraw_excluded(self, included: np.ndarray, theta: np.ndarray) -> None:
        """Give excluded blocks their prior, which the moves neglect, given where the step began."""
        chain, rng = self._chain, self.rng.spawn(1)[0]
        start, d = chain.target.design.start, included.size
        redrawn = included > 0
        redrawn[np.searchsorted(start, np.flatnonzero(chain.theta != theta), "right") - 1] = True
        redrawn[(rng.integers(d) + np.arange(min(d, _MOST_REDRAWN))) % d] = True
        blocks = np.flatnonzero(redrawn & (chain.included == 0))
        widths = start[blocks + 1] - start[blocks]
        fresh = draw_blocks(rng, blocks.repeat(widths), chain.target.slab)
        chain.theta[chain.target.design.terms(blocks)] = fresh


@dataclass_state
class ModelJumpState(StepMethodState):
    effort: float
    tune: bool
    warm_up: int
    learned: dict[str, Any] | None = field(repr=False)


class ModelJump(_RankingStep):
    """Move between models, changing the indicators together with their coefficients.

    Each draw makes many exact Metropolis-Hastings moves: births and deaths of covariates,
    exchanges and updates of coefficients and, with enough rows, transitions on a Gaussian
    surrogate. The proposals are adapted during tuning and fixed afterwards.

    Parameters
    ----------
    vars : list, default=None
        The model's ``included`` variable and a `GroupedPrior`'s levels, which None also means.
    effort : float, default=1.0
        Multiplies the number of moves in a draw; raise it in place of thinning.
    model : pm.Model, default=None
        A model from `ranking_model`, or with a `sparse_score`. None takes the current one.
    rng : int or Generator, default=None
        The source of random numbers, which `pm.sample` replaces for each chain.
    initial_point, compile_kwargs, blocked : optional
        Accepted because `pm.sample` passes them, and ignored.

    See Also
    --------
    ranking_steps : Both steps as one.

    References
    ----------
    Liu (2001). Monte Carlo Strategies in Scientific Computing. Springer. For the surrogate
    transition method.
    """

    name = "model_jump"
    _claims = slice(-1)
    _state_class = ModelJumpState
    stats_dtypes_shapes: dict[str, Any] = {name: (np.int64, []) for name in STATISTICS}  # noqa: RUF012

    @property
    def learned(self) -> dict[str, Any] | None:
        """The adapted proposals, in a form that PyMC can copy and compare."""
        return vars(self._chain.adaptation) if self._chain.adaptation else None

    @learned.setter
    def learned(self, fields: dict[str, Any] | None) -> None:
        self._chain.adaptation = Adaptation(**fields) if fields else None

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Prepare to sample a chain.

        Parameters
        ----------
        rng : Generator
            The chain's source of random numbers.
        tune : int
            The number of warm-up draws. With 0, the proposals stay as they are.
        draws : int
            The number of later draws.
        """
        super().setup_chain(rng, tune, draws)
        self.tune, self.warm_up = tune > 0, tune
        if tune:
            self.learned = None

    def _advance(self, chain: Chain) -> Sequence[float]:
        return chain.model_step(self.warm_up if self.tune else 0).ravel().tolist()


@dataclass_state
class CoefficientSliceState(StepMethodState):
    effort: float


class CoefficientSlice(_RankingStep):
    """Move the coefficients within the current model; nothing needs tuning.

    Each draw redraws their common scale, rotates and stretches the largest blocks, makes elliptical
    slice moves on a few, and redraws excluded blocks from the prior.

    Parameters
    ----------
    vars : list, default=None
        The model's ``coefficient`` variable, which None also means.
    effort, model, rng, initial_point, compile_kwargs, blocked : optional
        As in `ModelJump`.

    References
    ----------
    Murray, Adams and MacKay (2010). Elliptical slice sampling. AISTATS.
    """

    name = "coefficient_slice"
    _claims = slice(-1, None)
    _state_class = CoefficientSliceState
    stats_dtypes_shapes: dict[str, Any] = {  # noqa: RUF012
        "slice_evaluations": (np.int64, []),
        "discordant_pairs": (np.float64, []),
        "score_sd": (np.float64, []),
    }

    def _advance(self, chain: Chain) -> Sequence[float]:
        return chain.coefficient_step()


def ranking_steps(model: pm.Model | None = None, *, effort: float = 1.0) -> CompoundStep:
    """Join `ModelJump` and `CoefficientSlice`, as a bare `pm.sample` would.

    Parameters
    ----------
    model : pm.Model, default=None
        A model from `ranking_model`, or with a `sparse_score`. None takes the current one.
    effort : float, default=1.0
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
