"""Whether the data oppose a monotone constraint, judged by a short chain without any."""

import warnings
from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from concordant._text import quote

from .._design.extend import seen_counts
from .._support.compile import interruptible
from .._support.threads import one_blas_thread
from .problem import Choices, build_problem
from .sample import Sample
from .shapes import read_directions

_WARM_UP, _DRAWS = 40, 200
# The part of an effect that no monotone curve can follow is tested at this level, shared among the
# constraints. It must also hold this share of the variance, since smooth curves overshoot a step.
_LEVEL, _LEAST_SHARE = 0.005, 0.2


@interruptible()
@one_blas_thread()
def opposed(sample: Sample, choices: Choices) -> list[str]:
    """Return the monotone covariates whose effect, given the others, clearly goes the wrong way."""
    if not (direction := read_directions(choices.monotone, sample.table.schema)).any():
        return []
    problem = build_problem(sample, replace(choices, monotone=None))
    basis, chain = problem.basis, problem.chain(np.random.default_rng(0))
    constrained = np.flatnonzero(np.isin(basis.columns, np.flatnonzero(direction)))
    draws: dict[int, list[np.ndarray]] = {j: [] for j in constrained.tolist()}
    chain.warm_up(_WARM_UP)
    for _ in range(_DRAWS):
        sd = chain.draw()[-1] or np.inf
        for j, own in draws.items():
            own.append(chain.theta[slice(*basis.start[j : j + 2])] * chain.included[j] / sd)
    found, z = [], -ndtri(_LEVEL / max(len(draws), 1))
    for j, own in draws.items():
        counts, column = seen_counts(basis, j), basis.columns[j]
        curves = direction[column] * np.array(own) @ basis.at_levels(j)[2][: counts.size].T
        if _falls(curves, counts / counts.sum(), z):
            found.append(problem.schema.names[column])
    return found


def _falls(curves: np.ndarray, share: np.ndarray, z: float) -> bool:
    """Whether these draws of an effect, a row each, are far from every curve that only rises."""
    curves = curves - (curves @ share)[:, None]
    mean = curves.mean(axis=0)
    # No rising curve has a positive covariance with the residual of an isotonic regression.
    wrong = mean - isotonic_regression(mean, weights=share).x
    large = share @ wrong**2 > _LEAST_SHARE * share @ mean**2
    covariance = curves @ (share * wrong)
    return bool(large and covariance.mean() > z * covariance.std())


def warn_if_opposed(sample: Sample, choices: Choices) -> None:
    """Warn the caller of the public function that calls this one."""
    if names := opposed(sample, choices):
        warnings.warn(
            f"The data oppose the sign that monotone gives to {quote(names)}: left free, the "
            "effect clearly goes the other way, over all or much of its range. The fit obeys the "
            "constraint, so it misses that effect, and a correlated covariate may be found in its "
            "place. Check the sign, where 1 means that higher values rank higher, or drop it.",
            UserWarning,
            stacklevel=3,
        )
