"""From a user's table and choices to the arrays of a Gibbs posterior."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from concordant._limits import require_memory
from concordant._table import Schema, read_table, table_shape
from concordant._target import read_binary
from concordant.models._auto import FLEXIBLE, choose_prior, choose_temperature, prefers_flexible
from concordant.models._basis import Basis
from concordant.models._chain import Design, Target
from concordant.models._design import build_design, design_bytes
from concordant.models._dictionaries import (
    Dictionary,
    DictionaryLike,
    Functions,
    count_terms,
    resolve_dictionary,
)
from concordant.models._parameters import check_number, is_auto
from concordant.models._pilot import run_pilot
from concordant.models._priors import ModelLaw, Prior, model_law

type Auto = Literal["auto"]


@dataclass(frozen=True)
class Problem:
    """Everything that defines a posterior. The design's rows are the table's rows `order`."""

    schema: Schema
    classes: np.ndarray
    positive_index: int
    order: np.ndarray
    n_positive: int
    design: Design
    basis: Basis
    dictionary: Dictionary | Functions
    prior: Prior
    law: ModelLaw
    inverse_temperature: float

    @property
    def risk_per_pair(self) -> float:
        return 2 / (self.order.size * (self.order.size - 1))

    @property
    def names(self) -> list[str]:
        """The covariates in the model, which leaves out constant columns."""
        return [self.schema.names[j] for j in self.basis.columns]

    @property
    def target(self) -> Target:
        return Target(
            self.design,
            self.n_positive,
            self.inverse_temperature * self.risk_per_pair,
            np.r_[self.law.log_size, -np.inf],
            self.law.log_weight,
            self.law.forced,
            float(self.prior.slab_df or np.inf),
        )

    def at(self, inverse_temperature: float) -> "Problem":
        return replace(self, inverse_temperature=float(inverse_temperature))


def check_size(X: Any, dictionary: DictionaryLike) -> None:
    """Refuse a table that is too large, from its shape alone."""
    (n, d), functions = table_shape(X), resolve_dictionary(dictionary)
    job = f"Ranking {n} rows of {d} columns with {count_terms(functions)} terms each"
    require_memory(design_bytes(n, d, functions), job)


def build_problem(
    X: Any,
    y: Any,
    dictionary: DictionaryLike = "auto",
    prior: Prior | Auto = "auto",
    inverse_temperature: float | Auto = "auto",
    pos_label: Any = None,
) -> Problem:
    functions = resolve_dictionary(dictionary)
    if not (is_auto(prior) or isinstance(prior, Prior)):
        raise ValueError(f"prior must be 'auto' or a Prior such as SpikeSlab(); got {prior!r}.")
    if not is_auto(inverse_temperature):
        check_number("inverse_temperature, unless 'auto',", inverse_temperature, zero=True)
    check_size(X, dictionary)
    values, schema = read_table(X)
    n = len(values)
    if schema.levels:
        widest = max(schema.levels, key=lambda j: len(schema.levels[j]))
        need = sum(8.0 * len(levels) ** 2 for levels in schema.levels.values())
        require_memory(need, f"Coding the categories, the most in column {schema.names[widest]!r},")
    classes, positive, positive_index = read_binary(y, n, pos_label)
    order, n_positive = np.argsort(~positive, kind="stable"), int(positive.sum())
    design, basis = build_design(values, schema, order, functions)

    if any(map(is_auto, (dictionary, prior, inverse_temperature))):
        pilot = run_pilot(design, n_positive)
    if is_auto(dictionary) and len(basis) <= n:
        flexible = build_design(values, schema, order, FLEXIBLE)
        other = run_pilot(flexible[0], n_positive)
        if prefers_flexible(pilot, other, min(n_positive, n - n_positive)):
            functions, (design, basis), pilot = FLEXIBLE, flexible, other
    chosen = prior if isinstance(prior, Prior) else choose_prior(pilot, n, len(basis))
    if isinstance(inverse_temperature, str):
        inverse_temperature = choose_temperature(pilot, n_positive, n, len(basis), is_auto(prior))
    law = model_law(chosen, schema.names, basis.columns, schema.named)
    parts = (
        schema,
        classes,
        positive_index,
        order,
        n_positive,
        design,
        basis,
        functions,
        chosen,
        law,
    )
    return Problem(*parts, float(inverse_temperature))
