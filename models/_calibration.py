"""Turning scores into probabilities, from scores that did not see their own label.

With far more covariates than rows, training scores separate the classes whatever the truth. But
leaving row i out only removes its own discordant pairs from the risk, so reweighting the draws by
exp(+cost of those pairs) gives its leave-one-out score. Those weights are bounded, unlike a
likelihood's, and no refit is needed.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from concordant.models._chain import Design, additive_score
from concordant.models._compile import kernel
from concordant.models._draws import Draws
from concordant.models._problem import Problem

# Draws times rows to look at. With many rows the correction is small, so few draws serve.
_CELLS, _LEAST_DRAWS = 200_000, 16
# The least slope, in log odds per standard deviation: the probabilities must keep the ranking.
_LEAST_SLOPE = 0.01


@kernel
def _scores_and_faults(
    design: Design, n_positive: int, bounds: np.ndarray, covariates: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each draw and row, the centred score and the row's number of discordant pairs."""
    (d, n), start = design.codes.shape, design.start
    scores, faults = np.empty((len(bounds), n)), np.empty((len(bounds), n))
    included, theta = np.zeros(d, dtype=np.int8), np.zeros(start[-1])
    for draw, (first, last, at) in enumerate(bounds):
        for j in covariates[first:last]:
            included[j] = 1
            for t in range(start[j], start[j + 1]):
                theta[t], at = values[at], at + 1
        score = additive_score(design, included, theta)
        for j in covariates[first:last]:
            included[j] = 0
        order, positives_below, i = np.argsort(score), 0, 0
        while i < n:
            end, tied = i, 0
            while end < n and score[order[end]] == score[order[i]]:
                tied, end = tied + (order[end] < n_positive), end + 1
            negatives_below = i - positives_below + (end - i - tied) / 2
            for row in order[i:end]:
                is_positive = row < n_positive
                faults[draw, row] = (
                    n - n_positive - negatives_below if is_positive else positives_below + tied / 2
                )
            positives_below, i = positives_below + tied, end
        mean = score.mean()
        for row in range(n):
            scores[draw, row] = score[row] - mean
    return scores, faults


def held_out_scores(problem: Problem, draws: Draws) -> np.ndarray:
    """Estimate each training row's posterior-mean score had it been left out, in design order."""
    chosen = draws.spread(max(_CELLS // problem.order.size, _LEAST_DRAWS))
    first = draws.included.indptr
    bounds = np.column_stack([first[chosen], first[chosen + 1], draws.coefficients.indptr[chosen]])
    scores, faults = _scores_and_faults(
        problem.design, problem.n_positive, bounds.astype(np.int64), draws.covariates, draws.values
    )
    weights = np.exp(problem.target.pair_cost * (faults - faults.max(axis=0)))
    return (weights * scores).sum(axis=0) / weights.sum(axis=0)


def fit_calibration(score: np.ndarray, n_positive: int) -> tuple[float, float]:
    """Return the slope and offset such that P(positive) = expit(slope * (score + offset)).

    This is Platt's method, whose softened labels keep the slope finite under separation.
    """
    n_negative = score.size - n_positive
    soft = np.repeat([1 - 1 / (n_positive + 2), 1 / (n_negative + 2)], [n_positive, n_negative])

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = line[0] * score + line[1]
        residual = expit(log_odds) - soft
        value = np.mean(np.logaddexp(0, log_odds) - soft * log_odds)
        return value, np.array([np.mean(residual * score), residual.mean()])

    guess, limits = [1.0, np.log(n_positive / n_negative)], [(_LEAST_SLOPE, None), (None, None)]
    slope, intercept = minimize(loss, guess, jac=True, bounds=limits, tol=1e-12).x
    return float(slope), float(intercept / slope)
