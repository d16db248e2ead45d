"""A fit as the groups that ArviZ's prior, sensitivity and predictive checks read."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from concordant._limits import get_memory_limit, require_memory
from concordant._table import row_index

from .._outcomes.calibration import Strata
from .._posterior.draws import Draws
from .._posterior.effects import find_covariate
from .._posterior.grids import cell_index
from .._posterior.leading import strongest
from .._posterior.posterior import Posterior
from .._posterior.predictive import outcome_draws
from .._posterior.units import own_units
from .._problem.problem import Choices, Problem, build_problem
from .._problem.sample import Sample
from .._risk.count import discordance
from .._risk.outcome import Response
from .fit import as_posterior
from .log_prior import log_direction, log_model
from .rounds import run_of_points

_SAMPLE = ("chain", "draw")
_PRIOR_DRAWS, _MOST_COVARIATES, _POINTS = 1000, 300, 20
# A rebuilt problem must give this many of the saved draws their saved risk, within the second.
_CHECKED_DRAWS, _RISK_ERROR = 20, 1e-4


class Rows(NamedTuple):
    """The rows that are scored and predicted."""

    X: Any
    response: Response
    score: np.ndarray
    strata: Strata


def _in_problem(posterior: Posterior, problem: Problem) -> Draws:
    """Return the draws with the problem's covariates, and as the sampler saw them."""
    draws, own = posterior.draws, np.searchsorted(problem.basis.columns, posterior.basis.columns)
    parts = draws.sizes, own.astype(np.int32)[draws.covariates], draws.values
    return Draws(draws.n_chains, problem.design.start, *parts).scaled(1 / problem.scales)


def rebuilt_problem(posterior: Posterior, prior: Any, sample: Sample, choices: Choices) -> Problem:
    """Build a loaded ranker's problem again, and check that the rows are its training rows."""
    problem, basis = build_problem(sample, choices), posterior.basis
    widths = dict(zip(problem.names, np.diff(problem.design.start), strict=True))
    same = problem.schema.names == posterior.schema.names and all(
        widths.get(name) == width
        for name, width in zip(posterior.names, np.diff(basis.start), strict=True)
    )
    if same and problem.pathways and posterior.prior:
        saved = posterior.prior.probability[problem.basis.columns]
        same = np.allclose(problem.pathways.inclusion, saved)
    if same and repr(problem.prior) == repr(prior):
        some, target = posterior.draws.spread(_CHECKED_DRAWS), problem.target
        points = _in_problem(posterior, problem).take(some).points()
        found = [discordance(target.outcome, target.score(*point)) for point in points]
        gaps = np.array(found) * target.outcome.risk_per_pair - posterior.run.risk.ravel()[some]
        if np.median(np.abs(gaps)) < _RISK_ERROR:
            return problem
    raise ValueError(
        "A loaded ranker's to_datatree needs the rows of its fit, with the same groups, weights "
        "and strata, and these do not give the posterior that was saved. If they are the same, the "
        "automatic choices have changed since the file was saved: fit again."
    )


def _prior(problem: Problem, rng: np.random.Generator) -> Posterior:
    levels = []

    def points() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for _ in range(_PRIOR_DRAWS):
            included, theta, own = problem.draw_prior(rng)
            levels.append(own)
            yield included, theta, np.zeros(0)

    run = run_of_points(problem, points())
    return as_posterior(problem, run._replace(levels=problem.pathways and np.array([levels])))


def _choose(posterior: Posterior, problem: Problem, names: Any, room: float) -> np.ndarray:
    """Return the covariates to show, as positions in `problem.basis`."""
    if names is None:
        count = int(np.clip(room, 1, _MOST_COVARIATES))
        seen = strongest(posterior.basis, posterior.draws, posterior.run.inclusion.mean, count)
        columns = posterior.basis.columns[seen]
        columns = np.r_[columns, np.setdiff1d(problem.basis.columns, columns)][:count]
    else:
        names = [names] if np.isscalar(names) else list(names)
        columns = pd.unique(np.array([find_covariate(posterior, name) for name in names], int))
        if (constant := np.setdiff1d(columns, problem.basis.columns)).size:
            name = posterior.all_names[constant[0]]
            raise ValueError(f"{name!r} was constant in the fit, so it has no effect to show.")
    return np.searchsorted(problem.basis.columns, columns)


def _points(problem: Problem, j: int) -> np.ndarray:
    """Return the levels at which an effect is shown. If it has too few, the last is repeated."""
    _, share, _ = problem.basis.at_levels(j)
    levels = np.arange(share.size)
    if share.size > _POINTS and problem.basis.categorical[j]:
        levels = np.sort(np.argsort(-share, kind="stable")[:_POINTS])
    elif share.size > _POINTS:
        levels = np.searchsorted(np.cumsum(share), np.linspace(0, 1 - 1e-9, _POINTS))
    return np.pad(levels, (0, _POINTS - levels.size), "edge")


def _where(posterior: Posterior, problem: Problem, chosen: np.ndarray) -> xr.Dataset:
    numbers, labels = np.full((chosen.size, _POINTS), np.nan), []
    for own, j in zip(numbers, chosen.tolist(), strict=True):
        knots, column = problem.basis.at_levels(j)[0][_points(problem, j)], problem.basis.columns[j]
        if pair := posterior.pair_at(column):
            index = cell_index(problem.schema, pair, knots)
        else:
            index = own_units(problem.schema, column, knots)
        own[:] = index if index.dtype.kind == "f" else np.nan
        labels.append(list(map(str, index)))
    dims = "covariate", "point"
    return xr.Dataset(
        {"value": (dims, numbers), "label": (dims, np.reshape(labels, numbers.shape))}
    )


def _draws(
    fit: Posterior, problem: Problem, chosen: np.ndarray, X: Any, offset: float
) -> xr.Dataset:
    """Describe the draws of the posterior, or of the prior."""
    draws, n = fit.draws, len(fit.draws)
    included, importance = np.zeros((n, chosen.size), np.int8), np.zeros((n, chosen.size))
    effect = np.zeros((n, chosen.size, _POINTS), np.float32)
    for k, j in enumerate(chosen.tolist()):
        for own in np.flatnonzero(fit.basis.columns == problem.basis.columns[j]).tolist():
            including, block = draws.block(own)
            included[including, k], importance[:, k] = 1, fit.effect_sizes(own)
            effect[including, k] = block @ problem.basis.at_levels(j)[2][_points(problem, j)].T
    scores = fit.score_draws(fit.read(X, warn=False), np.arange(n))
    scores += offset - fit.offset
    variables: dict[str, Any] = {
        "included": (["covariate"], included),
        "importance": (["covariate"], importance),
        "effect": (["covariate", "point"], effect),
        "score": (["row"], scores),
        "risk": ([], fit.run.risk.ravel()),
        "model_size": ([], draws.sizes),
    }
    if (levels := fit.run.levels) is not None:
        variables["enriched"] = ["pathway"], (levels[..., :-1] > 0).reshape(n, -1).astype(np.int8)
    return _dataset({k: (dims, draws.by_chain(x)) for k, (dims, x) in variables.items()})


def _dataset(variables: dict[str, Any]) -> xr.Dataset:
    data = xr.Dataset({name: ((*_SAMPLE, *dims), x) for name, (dims, x) in variables.items()})
    return data.assign_coords({dim: np.arange(data.sizes[dim]) for dim in _SAMPLE})


def _densities(
    posterior: Posterior, problem: Problem, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    draws, run = _in_problem(posterior, problem), posterior.run
    parts = {
        "model": log_model(problem, draws, run.levels),
        "direction": log_direction(problem.target.slab, draws),
    }
    # Many draws can have the same density, and ArviZ's smoothing of importance weights then fails.
    # Noise that is independent of the draws leaves the weighted distribution as it is.
    parts["noise"], noise = rng.uniform(-0.5, 0.5, (2, len(draws)))
    log_prior: dict[str, Any] = {name: ([], draws.by_chain(x)) for name, x in parts.items()}
    loss, nothing = -posterior.inverse_temperature * run.risk, np.full(run.risk.shape, np.nan)
    # A sum skips NaN, so the sensitivity checks see the loss. `az.loo` refuses several variables,
    # and gives no number for any one.
    losses = {"tempered_loss": loss, "noise": draws.by_chain(noise), "loo_does_not_apply": nothing}
    likelihood = {name: (["part"], np.dstack([x, nothing])) for name, x in losses.items()}
    return {"log_prior": _dataset(log_prior), "log_likelihood": _dataset(likelihood)}


def make_datatree(
    posterior: Posterior, problem: Problem, rows: Rows, covariates: Any, rng: np.random.Generator
) -> xr.DataTree:
    n_draws, n_rows = len(posterior.draws) + _PRIOR_DRAWS, rows.score.size
    # A row has a score and an outcome in each draw, and a covariate its three variables.
    fixed, each = 16.0 * n_draws * n_rows, n_draws * (4.0 * _POINTS + 9)
    fixed += 32 * _PRIOR_DRAWS * problem.law.inclusion @ np.diff(problem.design.start)
    chosen = _choose(posterior, problem, covariates, (get_memory_limit() * 2**30 - fixed) // each)
    job = f"Keeping {n_draws} draws of {n_rows} rows and {chosen.size} covariates"
    require_memory(fixed + each * chosen.size, job)

    drawn = outcome_draws(posterior.family, rows.score, rows.strata, len(posterior.draws), rng)
    value, name = rows.response.value, "y"
    if "classes_" in posterior.family.attributes and (value % 1 == 0).all():
        value, drawn = value.astype(np.int64), drawn.astype(np.int64)
    observed = {"y": ("row", value)}
    if posterior.family.expectation == "survival":
        name, drawn = "time", -drawn
        observed = {
            "time": ("row", -rows.response.value),
            "event": ("row", ~rows.response.censored * 1),
        }
    shown = problem, chosen, rows.X, posterior.offset
    groups = {
        "posterior": _draws(posterior, *shown),
        "prior": _draws(_prior(problem, rng), *shown),
        **_densities(posterior, problem, rng),
        "posterior_predictive": _dataset({name: (["row"], posterior.draws.by_chain(drawn))}),
        "observed_data": xr.Dataset(observed),
        "constant_data": _where(posterior, problem, chosen),
        "sample_stats": _dataset({name: ([], x) for name, x in posterior.run.stats.items()}),
    }
    index, names = row_index(rows.X), problem.names
    labels = {
        "covariate": [names[j] for j in chosen],
        "point": np.arange(_POINTS),
        "row": index.to_numpy() if index.is_unique and index.nlevels == 1 else np.arange(n_rows),
        "pathway": list(map(str, getattr(problem.prior, "pathways", ()))),
    }
    for name, data in groups.items():
        groups[name] = data.assign_coords({k: x for k, x in labels.items() if k in data.dims})
    return xr.DataTree.from_dict(groups)
