"""From a `GroupedPrior` and a table to the arrays that the sampler needs."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaincinv, log_softmax

from concordant._table import Schema

from .._moves.enrichment import Pathways
from .._priors.classes import GroupedPrior
from .._priors.law import ModelLaw, pathway_columns

# The base odds have a gamma prior, whose shape is the expected size, on this many values between
# these two of its quantiles.
_BASES, _QUANTILES = 24, np.array([1e-3, 1 - 1e-8])
# An enriched pathway multiplies its members' odds by 2^level. All levels are equally likely, up to
# the one that gives about these odds, but at least up to the second number.
_HIGHEST_ODDS, _LEAST_LEVELS = 4.0, 3
# The members of a larger pathway pin its level, and a chain would never leave its first.
_MOST_MEMBERS = 250


def membership(
    prior: GroupedPrior, schema: Schema, columns: np.ndarray, forced: np.ndarray
) -> csr_array:
    """Mark each pathway's free covariates, among those at the table's `columns`."""
    place = np.full(max(len(schema.names), columns.max() + 1), -1)
    place[columns[~forced]] = np.flatnonzero(~forced)
    own = [place[x][place[x] >= 0] for x in pathway_columns(prior, schema.names, schema.named)]
    for name, x in zip(prior.pathways, own, strict=True):
        if x.size > _MOST_MEMBERS:
            raise ValueError(
                f"The pathway {name!r} has {x.size} covariates, and GroupedPrior takes at most "
                f"{_MOST_MEMBERS}: the sampler cannot change the rate of a larger one. Split it."
            )
    members, start = np.concatenate(own), np.cumsum([0, *map(len, own)])
    return csr_array((np.ones(members.size), members, start), shape=(len(own), columns.size))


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
        weight=weight,
        log_base=np.log(odds * bases),
        log_base_mass=log_softmax(shape * (np.log(bases) - bases)),
        log_level_mass=np.log(np.r_[1 - enriched, np.full(top, enriched / top)]),
    )
