"""From a `GroupedPrior` and a table to the arrays that the sampler needs."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, gammaincinv, log_softmax

from concordant._table import Schema

from .._moves.hierarchy import STEP_UNIT, WIDEST_GAP, Pathways
from .._priors.classes import GroupedPrior
from .._priors.law import ModelLaw, pathway_columns

# The base odds have a gamma prior, whose shape is the expected size, on this many values between
# these two of its quantiles.
_BASES, _QUANTILES = 24, np.array([1e-3, 1 - 1e-8])
# All levels of an enriched pathway are equally likely. There are as many as the doublings from the
# base odds to the first number, but at least the second.
_HIGHEST_ODDS, _LEAST_LEVELS = 4.0, 3


def membership(
    prior: GroupedPrior, schema: Schema, columns: np.ndarray, forced: np.ndarray
) -> csr_array:
    """Mark each pathway's free covariates, among those at the table's `columns`."""
    place = np.full(max(len(schema.names), columns.max() + 1), -1)
    place[columns[~forced]] = np.flatnonzero(~forced)
    own = [place[x][place[x] >= 0] for x in pathway_columns(prior, schema.names, schema.named)]
    members, start = np.concatenate(own), np.cumsum([0, *map(len, own)])
    return csr_array((np.ones(members.size), members, start), shape=(len(own), columns.size))


def _steps(members: csr_array, odds: np.ndarray, top: int) -> np.ndarray:
    """Return what a level adds to each pathway's log odds, given the covariates' base `odds`."""
    size, steps = members.sum(axis=1)[:, None], np.arange(STEP_UNIT, np.log(2.01), STEP_UNIT)
    mean = (members @ odds)[:, None] / np.maximum(size, 1)
    rate = expit(np.minimum(np.log(mean + 1e-300) + top * steps, 0))
    gap = steps * np.sqrt(size * rate * (1 - rate))
    return STEP_UNIT * np.maximum(np.sum(gap <= WIDEST_GAP, axis=1), 1)


def pathway_prior(prior: GroupedPrior, members: csr_array, law: ModelLaw) -> Pathways:
    free = np.flatnonzero(~law.forced)
    weight = np.exp(law.log_weight) * ~law.forced
    size = prior.expected_size or 1.0
    odds = size / max(free.size - size, 1e-3) * free.size / (weight.sum() or 1.0) or 1.0
    enriched, shape = prior.enriched, max(size, 1.0)
    low, high = gammaincinv(shape, _QUANTILES) / shape
    bases = np.geomspace(low, high, _BASES)
    top = max(round(np.log2(_HIGHEST_ODDS * max(free.size, 1) / size)), _LEAST_LEVELS)
    return Pathways(
        start=members.indptr.astype(np.intp),
        members=members.indices.astype(np.intp),
        step=_steps(members, odds * weight, top),
        weight=weight,
        log_base=np.log(odds * bases),
        log_base_mass=log_softmax(shape * (np.log(bases) - bases)),
        log_level_mass=np.log(np.r_[1 - enriched, np.full(top, enriched / top)]),
    )
