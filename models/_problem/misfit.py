"""Terms that are added to a smooth effect where the data clearly show that it lacks them."""

import numpy as np
from scipy.special import logsumexp

from concordant._limits import require_memory

from .._design.build import INDICATOR
from .._design.extend import level_terms, seen_counts, step_term
from .._design.pairs import Additive
from .._risk.outcome import Response, contrast
from .residuals import design_effect, leading, ridge_fit, unexplained

# Each round refits the additive score, and then gives a covariate at most one addition.
_MOST_ROUNDS = 8
# Steps are sought near the least risk. More smoothing would hide small ones, and invent others.
_BANDWIDTH, _NEWTON_STEPS = 0.15, 3
# A step's score test must reach this z. Over all the places in a hundred covariates, chance does
# that in about 1% of tables.
_LEAST_Z = 4.5
# The prior's log odds that an order holds, beyond the log of the number of ordered covariates.
_TRUST = 2.0
# An effect's prior variance may be any of these multiples of the residual's.
_VARIANCES = 4.0 ** np.arange(-5, 4)


def with_steps(additive: Additive, response: Response) -> Additive:
    """Add the steps that an additive fit leaves, which a pair would otherwise be taken in to mend.

    This is forward selection by score tests. A monotone covariate only gets steps its own way.
    """
    for _ in range(_MOST_ROUNDS):
        design, basis, added = additive.design, additive.basis, {}
        own = leading(design, response, additive.covariates)[1]
        residual, weight = unexplained(design, response, own, _BANDWIDTH, _NEWTON_STEPS)
        variance = residual**2 * design_effect(residual, response.cluster)
        for j in own[~basis.categorical[own]].tolist():
            counts = seen_counts(basis, j)
            sums = (np.bincount(design.codes[j], x) for x in (residual, weight, variance))
            z = _step_scores(
                basis.at_levels(j)[2][: counts.size], *(x[: counts.size] for x in sums)
            )
            z = z * basis.direction[j] if basis.direction[j] else np.abs(z)
            if z.max() > _LEAST_Z:
                added[j] = (basis.direction[j] or 1) * step_term(counts, int(z.argmax()))
        if not added:
            break
        additive = additive.extended(added)
    return additive


def _step_scores(
    terms: np.ndarray, gradient: np.ndarray, weight: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """Return z for a rise at each level, given the `terms`. The others are sums by level."""
    root = np.sqrt(weight / weight.sum())[:, None]
    vectors, sizes, _ = np.linalg.svd(root * np.c_[np.ones(root.size), terms], full_matrices=False)
    smooth = vectors[:, sizes > 1e-6 * sizes[0]] / root

    def onward(x: np.ndarray) -> np.ndarray:
        return np.cumsum(x[::-1], axis=0)[::-1]

    # Row k regresses the step at level k on the terms, and what is left of the step is tested.
    fit, weighted = onward(root**2 * smooth), variance[:, None] * smooth
    slope = onward(gradient) - fit @ (gradient @ smooth)
    noise = onward(variance) + np.sum(fit * (fit @ (smooth.T @ weighted) - 2 * onward(weighted)), 1)
    return -slope / np.sqrt(np.abs(noise) + 1e-8 * variance.sum() + 1e-300)


def with_levels(additive: Additive, response: Response) -> Additive:
    """Give each level its own term too, in the covariates whose declared order the data refute."""
    doubted = additive.basis.graded & (additive.basis.direction == 0)
    least = _TRUST + np.log(max(doubted.sum(), 1))
    target, weight = contrast(response.outcome), response.weight
    for _ in range(_MOST_ROUNDS):
        if not doubted.any():
            break
        design, basis = additive.design, additive.basis
        own = leading(design, response, additive.covariates)[1]
        fitted, theta = ridge_fit(design, own, target, weight)
        residual = target - weight * fitted
        noise = residual @ residual * design_effect(residual, response.cluster) + 1e-300
        ends = np.cumsum(np.diff(basis.start)[own])
        coefficients, refuted = dict(zip(own.tolist(), np.split(theta, ends), strict=False)), []
        for j in np.flatnonzero(doubted).tolist():
            terms, seen = basis.at_levels(j)[2], seen_counts(basis, j).size
            sums, total, squares = (
                np.bincount(design.codes[j], x) for x in (residual, weight, weight**2)
            )
            means = sums / total + (terms @ coefficients[j] if j in coefficients else 0)
            scale = np.sqrt(noise / (weight @ weight))
            evidence = _against_order(
                terms[:seen], means[:seen] / scale, (total**2 / squares)[:seen]
            )
            if evidence > least:
                refuted.append(j)
        if not refuted:
            break
        doubted[refuted] = False
        counts = {j: seen_counts(basis, j) for j in refuted}
        need = sum(32.0 * x.size**2 for x in counts.values())
        require_memory(need, "Coding the levels whose declared order the data refute")
        additive = additive.extended({j: level_terms(x) for j, x in counts.items()}, refuted)
    return additive


def _against_order(terms: np.ndarray, means: np.ndarray, rows: np.ndarray) -> float:
    """Return the log Bayes factor for indicators beside `terms`, given means of unit-variance rows.

    Both models are normal linear ones, with a vague intercept, averaged over `_VARIANCES`.
    """
    terms = np.c_[np.full(means.size, 1e3), terms]
    variance = _VARIANCES[:, None]
    precision = 1 / (1 / rows + np.multiply.outer([0, INDICATOR**2], variance))
    gram = (terms.T * precision[..., None, :]) @ terms * variance[..., None] + np.eye(len(terms.T))
    products = (precision * means) @ terms * np.sqrt(variance)
    explained = np.sum(products * np.linalg.solve(gram, products[..., None])[..., 0], axis=-1)
    log_determinant = np.linalg.slogdet(gram)[1] - np.log(precision).sum(axis=-1)
    smooth, free = logsumexp((explained - precision @ means**2 - log_determinant) / 2, axis=1)
    return float(free - smooth)
