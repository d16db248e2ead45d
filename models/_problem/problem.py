"""From a user's table and choices to the arrays of a Gibbs posterior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from concordant._limits import require_memory
from concordant._table import Schema

from .._design.basis import Basis
from .._design.build import build_design, design_of
from .._design.cells import Pair
from .._design.dictionaries import (
    Dictionary,
    DictionaryLike,
    Functions,
    resolve_dictionary,
)
from .._design.monotone import constrain
from .._design.pairs import Additive
from .._design.score import Design
from .._moves.chain import Chain
from .._moves.hierarchy import Pathways
from .._moves.prior_draws import draw_blocks, draw_model
from .._moves.slab import Slab
from .._moves.state import Target
from .._outcomes.family import OutcomeFamily
from .._priors.classes import AutoPrior, Dense, GroupedPrior, Horseshoe, Prior
from .._priors.law import ModelLaw, find_columns, horseshoe_components, model_law
from .._risk.outcome import Response
from .._support.checks import check_number, is_auto
from .._support.compile import interruptible
from .._support.threads import one_blas_thread
from .automatic import (
    DECAYS,
    FORCED_SCALES,
    PILOT_DICTIONARY,
    choose_dictionary,
    choose_prior,
    choose_temperature,
    typical_size,
)
from .misfit import with_levels, with_steps
from .pathways import membership, pathway_prior
from .pilot import Pilot, run_pilot
from .sample import Sample, comparable_values
from .screen import pair_weight, screen
from .shapes import (
    Interactions,
    Monotone,
    check_interactions,
    check_monotone,
    read_directions,
    read_pairs,
)

type Auto = Literal["auto"]


@dataclass(frozen=True)
class Choices:
    """What a user says about the model, checked."""

    dictionary: DictionaryLike = "auto"
    prior: Prior | Auto = "auto"
    inverse_temperature: float | Auto = "auto"
    monotone: Monotone = None
    interactions: Interactions = None

    def __post_init__(self) -> None:
        resolve_dictionary(self.dictionary)
        check_monotone(self.monotone)
        check_interactions(self.interactions)
        if is_auto(self.interactions) and isinstance(self.prior, Dense):
            raise ValueError(
                "interactions='auto' needs a prior that can leave a pair out, and "
                f"{type(self.prior).__name__} cannot. Name the pairs, or force the covariates in "
                "with AutoPrior(forced=[...])."
            )
        if not (is_auto(self.prior) or isinstance(self.prior, Prior)):
            raise ValueError(
                f"prior must be 'auto' or a Prior such as SpikeSlab(); got {self.prior!r}."
            )
        if not is_auto(self.inverse_temperature):
            check_number("inverse_temperature, unless 'auto',", self.inverse_temperature, zero=True)


@dataclass(frozen=True)
class Problem:
    """Everything that defines a posterior. The design and the response hold the user's `rows`."""

    schema: Schema
    family: OutcomeFamily
    rows: np.ndarray
    response: Response  # balanced, and already in the order of its outcome
    design: Design
    basis: Basis
    dictionary: Dictionary | Functions
    prior: Prior
    law: ModelLaw
    inverse_temperature: float
    pairs: tuple[Pair, ...] = ()  # in `basis.columns` they follow the table's columns
    searched: Additive | None = None  # what the pairs were added to, if a search chose them
    signal: float | None = None  # as the pilot saw it, if there was one

    @property
    def names(self) -> list[str]:
        """The covariates in the model, which leaves out constant columns."""
        names = *self.schema.names, *(pair.name for pair in self.pairs)
        return [names[j] for j in self.basis.columns]

    @property
    def scales(self) -> np.ndarray:
        """Each block's prior scale. The sampler sees terms that are multiplied by it."""
        return np.where(self.law.forced, self.prior.forced_scale or 1.0, 1.0)

    @cached_property
    def pathways(self) -> Pathways | None:
        """The hierarchy of a `GroupedPrior`. With one, `law` holds only its fixed parts."""
        if not isinstance(self.prior, GroupedPrior):
            return None
        members = membership(self.prior, self.schema, self.basis.columns, self.law.forced)
        return pathway_prior(self.prior, members, self.law)

    @property
    def typical_size(self) -> float:
        return typical_size(self.prior, self.law)

    @property
    def slab(self) -> Slab:
        if isinstance(self.prior, Horseshoe):
            return Slab.of_components(*horseshoe_components(self.prior, len(self.basis)))
        return Slab.student(self.prior.slab_df)

    def chain(self, rng: np.random.Generator, callback: Callable[[], Any] | None = None) -> Chain:
        return Chain(self.target, rng, callback, self.pathways)

    def draw_prior(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, Any]:
        """Draw the indicators, the coefficients and, if there are pathways, their levels."""
        law, widths = self.law, np.diff(self.design.start)
        if self.pathways:
            levels = self.pathways.draw_levels(rng)
            included = rng.logistic(size=widths.size) < self.pathways.log_odds(levels)
        else:
            levels, included = None, draw_model(rng, law.size_probability, *law[2:])
        theta, active = np.zeros(widths.sum()), np.flatnonzero(included)
        fresh = draw_blocks(rng, active.repeat(widths[active]), self.target.slab)
        theta[self.design.terms(active)] = fresh
        return included.astype(np.int8), theta, levels

    @cached_property
    def target(self) -> Target:
        return Target(
            design=self.design.scaled(self.scales),
            outcome=self.response.outcome,
            pair_cost=float(self.inverse_temperature * self.response.outcome.risk_per_pair),
            log_size=np.r_[self.law.log_size, -np.inf],
            log_weight=self.law.log_weight,
            forced=self.law.forced,
            slab=self.slab,
            offset=np.zeros(0),
        )

    def at(self, inverse_temperature: float) -> "Problem":
        return replace(self, inverse_temperature=float(inverse_temperature))

    def searched_on(self, rows: np.ndarray) -> "Problem":
        """Keep every row, but let only these, in rising order, choose the candidate pairs."""
        if self.searched is None:
            return self
        free, schema = self.searched.basis.direction == 0, self.schema
        found = screen(self.searched, self.response, rows)
        design, basis, pairs = self.searched.widen(found.candidates)
        columns = schema.names, basis.columns, schema.named, [pair.name for pair in pairs]
        law = model_law(self.prior, *columns, pair_weight(int(free.sum())))
        return replace(self, design=design, basis=basis, law=law, pairs=pairs)

    def take(self, rows: np.ndarray) -> "Problem":
        """Keep these rows, in rising order, and the dictionary. Lambda shrinks with the rows."""
        return replace(
            self.at(self.inverse_temperature * rows.size / self.rows.size),
            rows=self.rows[rows],
            response=self.response.take(rows),
            design=self.design.take(rows),
        )


@interruptible()
@one_blas_thread()
def build_problem(sample: Sample, choices: Choices) -> Problem:
    values, schema, order = comparable_values(sample), sample.table.schema, sample.response.order
    if sizes := {j: len(x) for j, x in schema.levels.items() if j not in schema.ordered}:
        widest, need = max(sizes, key=sizes.__getitem__), sum(8.0 * x**2 for x in sizes.values())
        require_memory(need, f"Coding the categories, the most in column {schema.names[widest]!r},")
    direction = read_directions(choices.monotone, schema)
    named = read_pairs(choices.interactions, schema, direction)
    response, flexible = sample.response.take(order).balanced(), is_auto(choices.dictionary)
    dictionary = PILOT_DICTIONARY if flexible else resolve_dictionary(choices.dictionary)
    prior = choices.prior if isinstance(choices.prior, Prior) else AutoPrior()
    temperature, searching = choices.inverse_temperature, is_auto(choices.interactions)
    everyone, signal = np.arange(order.size), None

    def smooth_effects(dictionary: Dictionary | Functions) -> Additive:
        design, basis = build_design(values, schema, order, dictionary)
        if direction.any():
            basis = constrain(basis, direction[basis.columns], dictionary)
        return Additive(design_of(design.codes, basis), basis, schema.names)

    additive = smooth_effects(dictionary)
    highest = np.maximum.reduceat(additive.basis.degrees, additive.basis.start[:-1])
    additive = with_levels(additive, response)
    if paired := searching or bool(named):
        additive = with_steps(additive, response)
    if flexible or prior._automatic or is_auto(temperature):
        # The search has seen every row, so pairs that it picked by chance would bias the pilot's
        # cross-validation. The pilot gets only those that pass a correction for multiple testing.
        widened = additive.widen(screen(additive, response, everyone).sure if searching else named)
        forced = _forced(prior, schema, *widened[1:])
        pilot = _pilot(*widened[:2], highest, response, flexible, prior, forced, schema)
        signal = pilot.signal
        del widened
    if flexible:
        dictionary = choose_dictionary(pilot, len(additive.basis), paired)
        added, unordered = additive.added, additive.unordered
        del additive
        additive = smooth_effects(dictionary).extended(added, unordered)
    design, basis, pairs = additive.widen(named)
    columns = schema.names, basis.columns, schema.named, [pair.name for pair in pairs]
    if prior._automatic:
        prior = choose_prior(pilot, prior, int(np.sum(~_forced(prior, schema, basis, pairs))))
    law = model_law(prior, *columns)
    if isinstance(temperature, str):
        temperature = choose_temperature(pilot, response, len(basis), typical_size(prior, law))
    return Problem(
        schema=schema,
        family=sample.family,
        rows=sample.rows[order],
        response=response,
        design=design,
        basis=basis,
        dictionary=dictionary,
        prior=prior,
        law=law,
        inverse_temperature=float(temperature),
        pairs=pairs,
        searched=additive if searching else None,
        signal=signal,
    ).searched_on(everyone)


def _forced(prior: Prior, schema: Schema, basis: Basis, pairs: tuple[Pair, ...]) -> np.ndarray:
    """Mark the covariates of `basis` that the prior names as forced."""
    names = [*schema.names, *(pair.name for pair in pairs)]
    named = find_columns("The prior's forced", prior.forced, names, schema.named)
    return np.isin(basis.columns, named)


def _pilot(
    design: Design,
    basis: Basis,
    highest: np.ndarray,
    response: Response,
    flexible: bool,
    prior: Prior,
    forced: np.ndarray,
    schema: Schema,
) -> Pilot:
    """Run the pilot over a grid of the decays and the forced scales that are still to be chosen.

    `highest` is each column's last degree. The terms added after it do not decay, nor do ramps.
    """
    degrees, widths = basis.degrees, np.diff(basis.start)
    highest = np.pad(highest, (0, len(basis) - highest.size)) * (basis.direction == 0)
    degrees[degrees > highest.repeat(widths)] = 1
    faster = DECAYS - PILOT_DICTIONARY.decay if flexible else np.zeros(1)
    scales = np.array([prior.forced_scale or 1.0])
    if prior._automatic and prior.forced_scale is None and 0 < forced.mean() < 1:
        scales = FORCED_SCALES
    by_scale = scales[:, None] ** np.repeat(forced, widths)
    scalings, grouped = degrees ** -faster[:, None, None] * by_scale, None
    if isinstance(prior, GroupedPrior):
        grouped = membership(prior, schema, basis.columns, forced)
    return run_pilot(design, response, scalings, forced, grouped)
