"""The rules behind "auto", from a quick cross-validation on the training rows.

The pilot is a ridge regression on the covariates that are strongest on their own, for several
numbers of them, with the screening inside the folds. It draws no random numbers and ignores the
order of the rows, so every seed samples the same posterior.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit, ndtri

from concordant.models._basis import Basis
from concordant.models._chain import Design, additive_score
from concordant.models._concordance import count_discordant, new_buckets
from concordant.models._priors import BetaBinomial, Prior, SpikeSlab
from concordant.models._surrogate import dense_terms, term_products

_SIZES = (1, 3, 10, 30, 100, 300)
# Ridge penalties, as multiples of a row's mean sum of squares.
_PENALTIES = (0.3, 3.0)
_MOST_ROWS_A_CLASS, _MOST_TERMS = 1000, 1500


class Pilot(NamedTuple):
    sizes: np.ndarray
    auc: np.ndarray  # held out, for each size


def _canonical_rows(design: Design, n_positive: int) -> list[np.ndarray]:
    """Each class's rows, in an order that depends only on their covariates."""
    d = design.codes.shape[0]
    scramble = np.sin(1e3 * np.arange(1.0, design.start[-1] + 1))
    score = additive_score(design, (np.arange(d) < 64).astype(np.int8), scramble)
    key = np.sin(1e4 * score)
    classes = np.arange(n_positive), np.arange(n_positive, key.size)
    return [rows[key[rows].argsort(kind="stable")][:_MOST_ROWS_A_CLASS] for rows in classes]


def _ridge_scores(terms: np.ndarray, ends: np.ndarray, label: np.ndarray, held: np.ndarray):
    """Yield held-out scores, a row for each penalty, from the first `end` terms for each end."""
    terms = terms - terms[:, ~held].mean(axis=1, keepdims=True)
    train, test, target = terms[:, ~held], terms[:, held], label[~held] - label[~held].mean()
    n = target.size
    narrow = train[: max(ends[ends <= n], default=0)]
    by_terms = narrow @ narrow.T
    for end in ends:
        primal = end <= n
        gram = by_terms[:end, :end] if primal else train[:end].T @ train[:end]
        right = train[:end] @ target if primal else target
        scores = []
        for penalty in _PENALTIES:
            ridge = (penalty * gram.trace() / n + 1e-30) * np.eye(len(gram))
            solution = cho_solve(cho_factor(gram + ridge, check_finite=False), right)
            scores.append((solution if primal else train[:end] @ solution) @ test[:end])
        yield scores


def run_pilot(design: Design, basis: Basis, n_positive: int) -> Pilot:
    positives, negatives = _canonical_rows(design, n_positive)
    rows, d = np.r_[positives, negatives], len(basis)
    design = design._replace(codes=np.ascontiguousarray(design.codes[:, rows]))
    label, widths = np.arange(rows.size) < positives.size, np.diff(design.start)
    sizes = np.unique(np.minimum(_SIZES, d))
    n_folds = min(5, positives.size, negatives.size)
    if n_folds < 2:
        return Pilot(sizes, np.full(sizes.size, 0.5))

    # Few rows give a noisy answer, so their folds are dealt several ways.
    place = np.r_[np.arange(positives.size), np.arange(negatives.size)]
    repeats = int(np.clip(400 // rows.size, 1, min(3, place.max() // n_folds + 1)))
    deals = [(place + turn * (place // n_folds)) % n_folds for turn in range(repeats)]
    wrong, pairs = np.zeros((sizes.size, len(_PENALTIES))), 0
    for held in (deal == fold for deal in deals for fold in range(n_folds)):
        contrast = np.where(held, 0, label - label[~held].mean())
        strength = np.add.reduceat(
            term_products(design, np.arange(d), contrast) ** 2, design.start[:-1]
        )
        best = np.argsort(-strength, kind="stable")[: sizes[-1]]
        ends = np.minimum(np.cumsum(widths[best])[sizes - 1], _MOST_TERMS)
        best = best[: np.searchsorted(np.cumsum(widths[best]), _MOST_TERMS) + 1]
        terms = dense_terms(design, best, np.arange(rows.size)).astype(np.float64)
        ahead, work = int(label[held].sum()), new_buckets(held.sum())
        for i, scores in enumerate(_ridge_scores(terms, ends, label, held)):
            wrong[i] += [count_discordant(score, ahead, np.inf, work) for score in scores]
        pairs += ahead * (held.sum() - ahead)
    return Pilot(sizes, 1 - wrong.min(axis=1) / pairs)


def matched_temperature(auc: float, prevalence: float) -> float:
    """Return the lambda / n at which the risk curves as much as a logistic likelihood does.

    The scores are taken to be normal in each class, with unit variance and this AUC.
    """
    gap = np.sqrt(2) * ndtri(auc)
    nodes, weights = np.polynomial.hermite_e.hermegauss(41)
    # E[p (1 - p)] is the prevalence times the mean of 1 - p over the positive rows.
    log_odds = gap * (nodes + gap / 2) + np.log(prevalence / (1 - prevalence))
    information = prevalence * (weights @ expit(-log_odds)) / weights.sum()
    overlap = np.exp(-(gap**2) / 4) / np.sqrt(2 * np.pi)
    return float(gap * information / (np.sqrt(2) * prevalence * (1 - prevalence) * overlap))


def choose_temperature(pilot: Pilot, n_positive: int, n: int) -> float:
    return n * (1 + matched_temperature(float(np.clip(pilot.auc.max(), 0.5, 0.96)), n_positive / n))


def choose_prior(pilot: Pilot, d: int) -> Prior:
    return SpikeSlab(0.9 if d > 100 else 1.0, slab_df=4)
