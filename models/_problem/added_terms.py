"""The automatic lambda for a score to which a user has added terms."""

from dataclasses import replace

import numpy as np

from concordant._table import ReadTable

from .._priors.classes import AutoPrior
from .problem import Choices, Problem, build_problem
from .sample import Sample

# A direction counts if it has this share of the largest one's length.
_LEAST_LENGTH = 1e-8


def temperature_beside(
    terms: np.ndarray, sample: Sample, choices: Choices, problem: Problem
) -> float:
    """Choose lambda as if the directions of these draws of the terms were forced covariates.

    A discrete term can explain what the covariates alone seemed to, and leave ties that noise would
    break. Lambda must then be far lower than the covariates alone would get.
    """
    terms = terms - terms[:, :1]
    terms = terms / (np.linalg.norm(terms, axis=1, keepdims=True) + 1e-300)
    directions, lengths, _ = np.linalg.svd(terms, full_matrices=False)
    if not (count := np.count_nonzero(lengths > _LEAST_LENGTH * lengths[0])):
        return problem.inverse_temperature
    # Rounding keeps equal rows equal.
    columns = (terms.T @ directions[:, :count]).astype(np.float32)
    values, schema = sample.table.values, sample.table.schema
    added = tuple(f"\0{k}" for k in range(count))
    table = ReadTable(np.c_[values, columns], replace(schema, names=(*schema.names, *added)))
    forced = [] if problem.law.forced.all() else problem.prior.forced
    size = min(
        max(problem.typical_size - len(forced), 0.25), 0.9 * len(problem.basis) - len(forced)
    )
    prior = AutoPrior(size if size > 0 else None, forced=[*forced, *added])
    wider = build_problem(sample._replace(table=table), replace(choices, prior=prior))
    return wider.inverse_temperature
