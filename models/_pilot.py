"""A quick cross-validation of linear stand-ins for the ranker, on the training rows.

The stand-ins are ridge regressions on a few covariates chosen one after another, and on more and
more of those that are strongest on their own, up to all of them. All choosing happens inside the
folds. The folds are fixed and ignore the order of the rows, so every seed gets the same answer.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from concordant.models._basis import ranges
from concordant.models._chain import Design, additive_score
from concordant.models._concordance import count_discordant, new_buckets
from concordant.models._terms import dense_terms, term_products
from concordant.models._threads import one_blas_thread

_STEPWISE_SIZES = (1, 2, 4, 8)
_SCREENED_SIZES = (10, 30, 100, 300)
# Ridge penalties, as multiples of a row's mean sum of squares.
_PENALTIES = (0.3, 3.0)
_MOST_ROWS_A_CLASS, _MOST_TERMS = 1000, 1500
# The stand-in on all covariates is left out if its kernel takes more multiplications than this.
_MOST_PRODUCTS = 4e10


class Pilot(NamedTuple):
    sizes: np.ndarray  # each stand-in's number of covariates
    screened: np.ndarray  # whether they were chosen on their own strength
    auc: np.ndarray  # and its held-out AUC
    noise: float  # the standard error of an AUC if the labels were random


def _canonical_rows(design: Design, n_positive: int) -> list[np.ndarray]:
    """A sample of each class's rows, whose order depends only on their covariates."""
    scramble = np.sin(1e3 * np.arange(1.0, design.start[-1] + 1))
    key = additive_score(design, np.ones(design.codes.shape[0], dtype=np.int8), scramble)
    classes = np.arange(n_positive), np.arange(n_positive, key.size)
    # Sorting puts equal rows together, so a fixed shuffle has to scatter them again.
    shuffle = np.random.default_rng(0).permutation
    return [shuffle(rows[key[rows].argsort()])[:_MOST_ROWS_A_CLASS] for rows in classes]


def _solve(gram: np.ndarray, right: np.ndarray, n: int) -> Iterator[np.ndarray]:
    """Yield the solution of the normal equations for n rows, under each penalty."""
    gram = gram.astype(np.float64)
    for penalty in _PENALTIES:
        ridge = max(penalty / n, 1e-5) * gram.trace() + 1e-30
        factor = cho_factor(gram + ridge * np.eye(len(gram)), check_finite=False)
        yield cho_solve(factor, right, check_finite=False).astype(np.float32)


def _ridge(train: np.ndarray, target: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the coefficients for each penalty; `train` has a row a term."""
    if len(train) <= target.size:
        return _solve(train @ train.T, train @ target, target.size)
    return (train @ weights for weights in _solve(train.T @ train, target, target.size))


def _kernel(design: Design) -> np.ndarray:
    """The rows' inner products over all terms."""
    d, n = design.codes.shape
    kernel = np.zeros((n, n))
    for part in np.array_split(np.arange(d), min(d, 1 + design.start[-1] // _MOST_TERMS)):
        terms = dense_terms(design, part, np.arange(n)).astype(np.float64)
        terms -= terms.mean(axis=1, keepdims=True)
        kernel += terms.T @ terms
    return kernel / max(kernel.max(), 1e-300)


def _kernel_scores(kernel: np.ndarray, held: np.ndarray, target: np.ndarray) -> list[np.ndarray]:
    """The held-out scores of the stand-in on all covariates."""
    centred = kernel[:, ~held] - kernel[:, ~held].mean(axis=1, keepdims=True)
    gram = centred[~held] - centred[~held].mean(axis=0)
    return [centred[held] @ weights for weights in _solve(gram, target, target.size)]


def _stand_ins(
    train: np.ndarray,
    test: np.ndarray,
    target: np.ndarray,
    widths: np.ndarray,
    sizes: list[list[int]],
) -> Iterator[list[np.ndarray]]:
    """Yield each stand-in's held-out scores, from covariates in order of strength."""
    first, (stepwise, screened) = np.cumsum(widths) - widths, sizes
    chosen, residual = np.zeros(widths.size, dtype=bool), target
    for size in range(1, stepwise[-1] + 1):
        gain = np.add.reduceat((train @ residual) ** 2, first)
        chosen[np.where(chosen, -1, gain).argmax()] = True
        terms = ranges(first[chosen], widths[chosen])
        fits = list(_ridge(train[terms], target))
        residual = target - fits[0] @ train[terms]
        if size in stepwise:
            yield [fit @ test[terms] for fit in fits]
    for size in screened:
        end = widths[:size].sum()
        yield [fit @ test[:end] for fit in _ridge(train[:end], target)]


def run_pilot(design: Design, n_positive: int) -> Pilot:
    with one_blas_thread():
        return _cross_validate(design, n_positive)


def _cross_validate(design: Design, n_positive: int) -> Pilot:
    positives, negatives = _canonical_rows(design, n_positive)
    rows, d = np.r_[positives, negatives], design.codes.shape[0]
    design = design._replace(codes=np.ascontiguousarray(design.codes[:, rows]))
    label, widths = np.arange(rows.size) < positives.size, np.diff(design.start)
    stepwise = [size for size in _STEPWISE_SIZES if size < d] or [1]
    screened = sorted({min(size, d) for size in _SCREENED_SIZES})
    affordable = d > max(rows.size, screened[-1]) and (
        float(design.start[-1]) * rows.size**2 <= _MOST_PRODUCTS
    )
    kernel = _kernel(design) if affordable else None
    sizes = np.array(stepwise + screened + [d] * affordable)
    kinds = np.arange(sizes.size) >= len(stepwise)
    noise = float(np.sqrt((rows.size + 1) / (12 * positives.size * negatives.size)))
    n_folds = min(5, positives.size, negatives.size)
    if n_folds < 2:
        return Pilot(sizes, kinds, np.full(sizes.size, 0.5), noise)

    # Few rows give a noisy answer, so their folds are dealt several ways.
    place = np.r_[np.arange(positives.size), np.arange(negatives.size)]
    repeats = int(np.clip(400 // rows.size, 1, min(3, place.max() // n_folds + 1)))
    deals = [(place + turn * (place // n_folds)) % n_folds for turn in range(repeats)]
    wrong, pairs = np.zeros((sizes.size, len(_PENALTIES))), 0
    for held in (deal == fold for deal in deals for fold in range(n_folds)):
        contrast = np.where(held, 0, label - label[~held].mean())
        products = term_products(design, np.arange(d), contrast)
        best = np.argsort(-np.add.reduceat(products**2, design.start[:-1]), kind="stable")
        best = best[: min(screened[-1], np.searchsorted(np.cumsum(widths[best]), _MOST_TERMS) + 1)]
        train, test = (dense_terms(design, best, np.flatnonzero(part)) for part in (~held, held))
        centre = train.mean(axis=1, keepdims=True)
        # One common scale keeps the squares of a user's raw terms within single precision.
        scale = max(np.abs(train - centre).max(), np.float32(1e-30))
        parts = (train - centre) / scale, test / scale, contrast[~held].astype(np.float32)
        ahead, work = int(label[held].sum()), new_buckets(held.sum())
        stand_ins = list(_stand_ins(*parts, widths[best], [stepwise, screened]))
        if kernel is not None:
            stand_ins.append(_kernel_scores(kernel, held, contrast[~held]))
        for i, scores in enumerate(stand_ins):
            wrong[i] += [count_discordant(s.astype(float), ahead, np.inf, work) for s in scores]
        pairs += ahead * (held.sum() - ahead)
    return Pilot(sizes, kinds, 1 - wrong.min(axis=1) / pairs, noise)
