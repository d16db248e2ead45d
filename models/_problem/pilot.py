"""A quick cross-validation of linear stand-ins for the ranker, on the training rows.

A stand-in is a ridge regression of the outcome's contrast on 1, 2, 4, ... covariates, which are
chosen inside each fold. None is picked as the best: each has a say by how well it predicts.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.special import softmax

from .._design.score import Design, dense_terms, term_products
from .._outcomes.scale import evidence_weights
from .._risk.outcome import Response
from .._risk.smoothing import contrast
from .._support.arrays import ranges

# These bound the work. A few hundred weak effects rank as well as any more would.
_MOST_COVARIATES, _MOST_TERMS, _MOST_ROWS = 256, 2048, 4000
# Few rows give a noisy answer, so they are dealt again until about this many have been held out.
_FOLDS, _HELD_OUT, _MOST_DEALS = 5, 600, 6
# The covariates whose values put the rows in order.
_KEYS = 16


class Pilot(NamedTuple):
    score: np.ndarray  # each row's, from stand-ins that did not see its unit; of unit variance
    size: float  # how many covariates are useful
    trust: float  # from 0, if the scores are no better than chance, to 1
    say_by_shape: np.ndarray  # for each row of `fading`; it adds up to one


def _strength(design: Design, weights: np.ndarray) -> np.ndarray:
    products = term_products(design, np.arange(design.codes.shape[0]), weights)
    return np.add.reduceat(products**2, design.start[:-1])


def _marks(design: Design, place: np.ndarray) -> np.ndarray:
    """Hash each covariate, given whole numbers for the rows that ignore the table's order."""
    scrambled = np.random.default_rng(0).integers(2**30, size=place.max() + 1)
    return np.einsum("ji,i->j", design.codes, scrambled[place])


def _rank_units(design: Design, unit: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Number the units by their strongest covariates, so that no order of the table matters."""
    strength = _strength(design, pull)
    rest = np.einsum("j,ji->i", strength, design.codes).astype(np.float32)
    marks = _marks(design, np.unique(rest, return_inverse=True)[1])
    keys = np.lexsort((marks, -strength.astype(np.float32)))[:_KEYS]
    # Swapping two classes turns the contrast round, and this turns it back.
    facing = pull * np.sign(pull @ design.codes[keys[0]] or 1.0)
    order = np.lexsort((facing.astype(np.float32), rest, *design.codes[keys[::-1]]))
    _, first, unit = np.unique(unit[order], return_index=True, return_inverse=True)
    return first.argsort().argsort()[unit][order.argsort()]


def _ridge(terms: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the coefficients, given a row a term, if signal and noise are alike a priori."""
    wide = len(terms) > target.size
    gram = (terms.T @ terms if wide else terms @ terms.T).astype(np.float64)
    gram[np.diag_indices(len(gram))] += gram.trace() / target.size + 1e-30
    found = solve(gram, target if wide else terms @ target, assume_a="pos", check_finite=False)
    return terms @ found.astype(np.float32) if wide else found.astype(np.float32)


def _stand_ins(
    terms: np.ndarray, target: np.ndarray, widths: np.ndarray, sizes: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield coefficients for each size, adding the covariates that best fit what is left."""
    first, chosen, residual = np.cumsum(widths) - widths, np.zeros(widths.size, dtype=bool), target
    for size in sizes:
        gain = np.add.reduceat((terms @ residual) ** 2, first)
        chosen[np.argsort(-np.where(chosen, np.inf, gain), kind="stable")[:size]] = True
        own, coefficients = ranges(first[chosen], widths[chosen]), np.zeros(len(terms), np.float32)
        coefficients[own] = _ridge(terms[own], target)
        residual = target - coefficients @ terms
        yield coefficients


def _score_fold(
    design: Design,
    train: np.ndarray,
    test: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray,
    sizes: np.ndarray,
    fading: np.ndarray,
    marks: np.ndarray,
) -> np.ndarray:
    """Return the scores of the rows `test`, by row of `fading` and by size.

    Of covariates that are equally strong, as sparse ones often are, the lower mark goes first.
    """
    share, widths = weight[train] / weight[train].sum(), np.diff(design.start)
    target, pull = target[train] - share @ target[train], np.zeros(weight.size)
    pull[train] = share * target
    best = np.lexsort((marks, -_strength(design, pull).astype(np.float32)))[: sizes[-1]]
    best = best[: 1 + np.searchsorted(np.cumsum(widths[best]), _MOST_TERMS)]
    terms, own = dense_terms(design, best, train), ranges(design.start[best], widths[best])
    centre, root = terms @ share.astype(np.float32), np.sqrt(share).astype(np.float32)
    terms -= centre[:, None]
    # One common scale keeps the squares of a user's raw terms within single precision.
    scale = max(np.abs(terms).max(), np.float32(1e-30))
    terms *= root / scale
    target, widths = target.astype(np.float32) * root, widths[best]
    fitted = np.array(
        [
            [*_stand_ins(terms * fade[:, None], target, widths, sizes)] * fade
            for fade in fading[:, own]
        ]
    )
    parts = np.array_split(test, 1 + test.size // _MOST_ROWS)
    held = ((dense_terms(design, best, part) - centre[:, None]) / scale for part in parts)
    return np.concatenate([fitted @ part for part in held], axis=-1)


def _cross_validate(
    design: Design, response: Response, sizes: np.ndarray, fading: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return every stand-in's held-out scores, of unit variance, and its log likelihood."""
    pull, weight = contrast(response.outcome), evidence_weights(response)
    unit, target = _rank_units(design, response.unit, pull), pull / weight
    n_units, shuffle = unit.max() + 1, np.random.default_rng(0).permutation
    marks = _marks(design, unit)
    deals = min(-(-_HELD_OUT // n_units), _MOST_DEALS) * (n_units > 1)
    scores = np.zeros((max(deals, 1), len(fading), sizes.size, unit.size))
    for deal in scores[:deals]:
        place = shuffle(n_units)[unit]
        by_place = np.argsort(place, kind="stable")
        for fold in range(min(_FOLDS, n_units)):
            held = place[by_place] % _FOLDS == fold
            train, test = by_place[~held][:_MOST_ROWS], by_place[held]
            deal[..., test] = _score_fold(design, train, test, target, weight, sizes, fading, marks)
    share = weight / weight.sum()
    scores = _standardise(scores, share)
    correlation = (scores @ (share * _standardise(target, share))).mean(axis=0).clip(0, 0.99)
    return _standardise(scores.mean(axis=0), share), -weight.sum() / 2 * np.log1p(-(correlation**2))


def _standardise(x: np.ndarray, share: np.ndarray) -> np.ndarray:
    x = x - (x @ share)[..., None]
    return x / np.sqrt(x**2 @ share + 1e-300)[..., None]


def run_pilot(design: Design, response: Response, fading: np.ndarray) -> Pilot:
    """Try each row of `fading`, which scales the design's terms, at each size."""
    most = min(design.codes.shape[0], _MOST_COVARIATES)
    sizes = np.unique(np.minimum(2 ** np.arange(most.bit_length() + 1), most))
    scores, fit = _cross_validate(design, response, sizes, fading.astype(np.float32))
    # Too large a prior costs little, so each size starts out equal, and a stand-in has several.
    say = softmax(fit + np.log(np.diff(sizes, prepend=0)))
    # Folds train on each other's rows, so as evidence of a signal their fit is worth half.
    evidence = fit / 2
    # Chance effects would hide the ties in a score, so there the small stand-ins start out ahead.
    score = np.tensordot(softmax(evidence - np.log(sizes)), scores, 2)
    return Pilot(
        score=score / (score.std() or 1.0),
        size=float(np.exp(say.sum(axis=0) @ np.log(sizes))),
        trust=1 - 1 / max(float(np.sum(say * evidence)), 1.0),
        say_by_shape=say.sum(axis=1),
    )
