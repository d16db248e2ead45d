"""Reading what `pm.sample` returned for a model with a sparse score."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr

from concordant._text import quote

from .._problem.problem import Problem
from .parts import Surroundings, changed_data, parts_of
from .score import mean_rate

# The verdict tests at most this many entries of each of the model's other variables.
_MOST_ENTRIES = 50


class Trace(NamedTuple):
    problem: Problem
    points: Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]  # indicators, coefficients, offset
    levels: np.ndarray | None  # as in a `Run`
    rate: np.ndarray | None  # the prior mean of each covariate's, if the user gave them
    others: dict[str, np.ndarray]  # entries of the other variables, by chain and draw


def read_draws(idata: Any, model: pm.Model | None) -> Trace:
    model = pm.modelcontext(model)
    parts, around = parts_of(model), Surroundings(model, trace=True)
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise ValueError(f"idata must be what pm.sample returned; got {type(idata).__name__}.")
    draws = idata["posterior"].to_dataset().transpose("chain", "draw", ...)
    own = [str(x.name) for x in parts.variables]
    if lacking := [name for name in (*own, *around.names) if name not in draws]:
        raise ValueError(
            f"idata lacks {quote(lacking)}. It must be from this model, and pm.sample's var_names "
            "must not leave those out."
        )
    if any(tuple(draws[dim].values) != model.coords[dim] for dim in ("covariate", "term")):
        raise ValueError("idata is from another model: its covariates or their terms differ.")
    if changed := changed_data(model, idata.children.get("constant_data", ())):
        raise ValueError(f"The data {quote(changed)} have changed since these draws were made.")
    values = {name: draws[name].to_numpy() for name in (*own, *around.names)}

    def points() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        target = around.new_target()
        for place in np.ndindex(draws.sizes["chain"], draws.sizes["draw"]):
            point = {name: np.asarray(x[place]) for name, x in values.items()}
            around.update(target, point)
            yield point[own[0]].astype(np.int8), point[own[-1]].copy(), target.offset

    others = {}
    for name in (str(x.name) for x in model.free_RVs):
        if name in draws and name not in own:
            entries = list(np.ndindex(draws[name].shape[2:]))
            for entry in entries[:: -(-len(entries) // _MOST_ENTRIES)]:
                others[name + str(list(entry) or "")] = draws[name].values[(..., *entry)] * 1.0
    levels = np.dstack([values[name] for name in own[1:-1]]) if parts.levels else None
    rate = None if parts.rate is None else mean_rate(parts.rate)
    return Trace(around.problem, points(), levels, rate, others)
