"""The pilot: a quick cross-validation of linear models, which informs the automatic choices.

Each model is a ridge regression of the outcome's `contrast` on 1, 2, 4, ... covariates, chosen by
forward selection inside each fold. The models are averaged, with weights from their held-out
likelihood (pseudo-Bayesian model averaging).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array
from scipy.special import logsumexp, softmax

from .._design.score import Design, dense_terms
from .._moves.informed import marginal_strength, pathway_strength
from .._risk.blocks import join_small_strata
from .._risk.outcome import Response, contrast
from .._support.arrays import ranges

# These bound the work. A few hundred weak effects rank as well as any more would.
_MOST_COVARIATES, _MOST_TERMS, _MOST_ROWS = 256, 2048, 4000
# Few rows give a noisy answer, so cross-validation is repeated until this many have been held out.
_FOLDS, _HELD_OUT, _MOST_REPEATS = 5, 600, 6
# The covariates whose values put the rows in order.
_KEYS = 16


class Pilot(NamedTuple):
    score: np.ndarray  # each row's, from models that did not see its cluster; of unit variance
    size: float  # how many covariates are useful, beside the forced ones
    signal: float  # from 0, if those do no better than chance or the forced ones alone, to 1
    sizes: np.ndarray  # the models' numbers of covariates, beside the forced ones
    log_weight: np.ndarray  # of the models, by the leading axes of `scalings` and then by size
    in_pathways: float = 0.0  # how many more covariates are useful, as members of pathways


def _in_strong_pathways(pathways: csr_array, strength: np.ndarray) -> np.ndarray:
    """Mark the members of the strongest pathway, and of any that is strong beyond chance."""
    z = pathway_strength(pathways, strength)
    z[pathways.sum(axis=1) == 0] = -np.inf
    return (z >= min(z.max(), 1 + np.sqrt(2 * np.log(z.size)))) @ pathways > 0


def _hashes(design: Design, place: np.ndarray) -> np.ndarray:
    """Hash each covariate, given whole numbers for the rows that ignore the table's order."""
    scrambled = np.random.default_rng(0).integers(2**30, size=place.max() + 1)
    return np.einsum("ji,i->j", design.codes, scrambled[place])


def _order_clusters(design: Design, cluster: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Number the clusters by their strongest covariates, so that no order of the table matters."""
    strength = marginal_strength(design, direction)
    rest = np.einsum("j,ji->i", strength, design.codes).astype(np.float32)
    hashes = _hashes(design, np.unique(rest, return_inverse=True)[1])
    keys = np.lexsort((hashes, -strength.astype(np.float32)))[:_KEYS]
    # Swapping two classes turns the contrast round, and this turns it back.
    oriented = direction * np.sign(direction @ design.codes[keys[0]] or 1.0)
    order = np.lexsort((oriented.astype(np.float32), rest, *design.codes[keys[::-1]]))
    _, first, cluster = np.unique(cluster[order], return_index=True, return_inverse=True)
    return first.argsort().argsort()[cluster][order.argsort()]


def _ridge(terms: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the coefficients, given a row a term, for a prior signal-to-noise ratio of one."""
    wide = len(terms) > target.size
    gram = (terms.T @ terms if wide else terms @ terms.T).astype(np.float64)
    gram[np.diag_indices(len(gram))] += gram.trace() / target.size + 1e-30
    found = solve(gram, target if wide else terms @ target, assume_a="pos", check_finite=False)
    return terms @ found.astype(np.float32) if wide else found.astype(np.float32)


def _forward_ridge(
    terms: np.ndarray,
    target: np.ndarray,
    widths: np.ndarray,
    sizes: np.ndarray,
    forced: np.ndarray,
    folded: np.ndarray,
) -> Iterator[np.ndarray]:
    """Yield coefficients for each size, adding the covariates that best fit what is left.

    As in the sampler, the terms marked `folded` cannot have a negative coefficient.
    """
    first, chosen, residual = np.cumsum(widths) - widths, forced.copy(), target
    for size in sizes:
        slopes = terms @ residual
        gain = np.add.reduceat(np.where(folded & (slopes < 0), 0, slopes) ** 2, first)
        best = np.argsort(-np.where(chosen, np.inf, gain), kind="stable")
        chosen[best[: size + forced.sum()]] = True
        own, coefficients = ranges(first[chosen], widths[chosen]), np.zeros(len(terms), np.float32)
        found = _ridge(terms[own], target)
        while (wrong := folded[own] & (found < 0)).any():
            own = own[~wrong]
            found = _ridge(terms[own], target)
        coefficients[own] = found
        residual = target - coefficients @ terms
        yield coefficients


def _score_fold(
    design: Design,
    train: np.ndarray,
    test: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray,
    sizes: np.ndarray,
    scalings: np.ndarray,
    hashes: np.ndarray,
    forced: np.ndarray,
    response: Response,
    pathways: csr_array | None,
) -> np.ndarray:
    """Return the scores of the rows `test`, by row of `scalings` and by size.

    Of covariates that are equally strong, as sparse ones often are, the lower hash goes first.
    The terms are centred within each stratum, since only differences within one matter. Given
    `pathways`, only the members of the strong ones are used.
    """
    share, widths = weight[train] / weight[train].sum(), np.diff(design.start)
    target, direction = target[train] - share @ target[train], np.zeros(weight.size)
    direction[train] = share * target
    strength = marginal_strength(design, direction)
    best = np.lexsort((hashes, -strength.astype(np.float32), ~forced))
    if pathways is not None:
        best = best[(forced | _in_strong_pathways(pathways, strength))[best]]
    best = best[: sizes[-1] + forced.sum()]
    best = best[: 1 + np.searchsorted(np.cumsum(widths[best]), _MOST_TERMS)]

    def terms_on(rows: np.ndarray) -> np.ndarray:
        terms = dense_terms(design, best, rows)
        if not (np.ptp(response.stratum) or response.extra.any()):
            return terms
        return response.take(rows).centre(terms.T).T.astype(np.float32)

    terms, own = terms_on(train), design.terms(best)
    centre, root = terms @ share.astype(np.float32), np.sqrt(share).astype(np.float32)
    terms -= centre[:, None]
    # One common scale keeps the squares of a user's raw terms within single precision.
    scale = max(np.abs(terms).max(), np.float32(1e-30))
    terms *= root / scale
    target, widths = target.astype(np.float32) * root, widths[best]
    kinds = forced[best], ranges(np.zeros_like(widths), widths) < design.folded[best].repeat(widths)
    fitted = np.array(
        [
            [*_forward_ridge(terms * scaling[:, None], target, widths, sizes, *kinds)] * scaling
            for scaling in scalings[:, own]
        ]
    )
    parts = np.array_split(test, 1 + test.size // _MOST_ROWS)
    held = ((terms_on(part) - centre[:, None]) / scale for part in parts)
    return np.concatenate([fitted @ part for part in held], axis=-1)


def _cross_validate(
    design: Design,
    response: Response,
    sizes: np.ndarray,
    scalings: np.ndarray,
    forced: np.ndarray,
    pathways: csr_array | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return every model's held-out scores, of unit variance, and its log likelihood."""
    direction, weight = contrast(response.outcome), response.effective_weight
    # Centring ties the rows of a small stratum to each other, so the folds must keep them whole.
    cluster = _order_clusters(design, response.cluster, direction)
    cluster = join_small_strata(cluster, response.stratum, _FOLDS)
    target = direction / weight
    n_clusters, shuffle = cluster.max() + 1, np.random.default_rng(0).permutation
    hashes = _hashes(design, cluster)
    repeats = min(-(-_HELD_OUT // n_clusters), _MOST_REPEATS)
    scores = np.zeros((repeats, len(scalings), sizes.size, cluster.size))
    for repeat in scores:
        place = shuffle(n_clusters)[cluster]
        by_place = np.argsort(place, kind="stable")
        for fold in range(min(_FOLDS, n_clusters)):
            held = place[by_place] % _FOLDS == fold
            train, test = by_place[~held][:_MOST_ROWS], by_place[held]
            models = sizes, scalings, hashes, forced, response, pathways
            repeat[..., test] = _score_fold(design, train, test, target, weight, *models)
    share = weight / weight.sum()
    scores = _standardise(scores, share)
    correlation = (scores @ (share * _standardise(target, share))).mean(axis=0).clip(0, 0.99)
    return _standardise(scores.mean(axis=0), share), -weight.sum() / 2 * np.log1p(-(correlation**2))


def _standardise(x: np.ndarray, share: np.ndarray) -> np.ndarray:
    x = x - (x @ share)[..., None]
    return x / np.sqrt(x**2 @ share + 1e-300)[..., None]


def run_pilot(
    design: Design,
    response: Response,
    scalings: np.ndarray,
    forced: np.ndarray,
    pathways: csr_array | None = None,
) -> Pilot:
    """Try each way to scale the design's terms, along the last axis of `scalings`, at each size.

    Given `pathways`, try each of those models on all covariates, and on the strong pathways'.
    """
    most = int(np.clip(np.sum(~forced), 1, _MOST_COVARIATES))
    sizes = np.unique(np.minimum(2 ** np.arange(most.bit_length() + 1), most))
    flat = scalings.reshape(-1, scalings.shape[-1]).astype(np.float32)
    tried = np.r_[0, sizes] if forced.any() else sizes
    kinds = [None] if pathways is None or not pathways.nnz else [None, pathways]
    found = [_cross_validate(design, response, tried, flat, forced, own) for own in kinds]
    scores, fit = map(np.concatenate, zip(*found, strict=True))
    baseline = fit[:, 0].max() if 0 < forced.mean() < 1 else 0.0
    scores, fit = scores[:, -sizes.size :], fit[:, -sizes.size :]
    # The prior on the size is uniform, since too large a size costs little. Each model represents
    # all the sizes since the last.
    model_weight = softmax(log_weight := fit + np.log(np.diff(sizes, prepend=0)))
    # Folds train on each other's rows, so as evidence of a signal their log likelihood is halved.
    evidence = (fit - baseline) / 2
    # Spurious effects would hide the ties of a discrete score, so here the prior is 1 / size.
    score = np.tensordot(softmax(evidence - np.log(sizes)), scores, 2)
    by_kind = log_weight.reshape(len(kinds), *scalings.shape[:-1], -1)
    plain, grouped = model_weight[: len(flat)].sum(axis=0), model_weight[len(flat) :].sum(axis=0)
    members = outside = np.ones(sizes.size)
    if kinds[-1] is not None:
        strength = marginal_strength(design, contrast(response.outcome))
        strong = _in_strong_pathways(kinds[-1], strength)[~forced]
        # For the base rate, a model of small pathways counts as one covariate. As they come to
        # fill the table, it counts as any other model does.
        members = np.minimum(sizes, strong.sum())
        outside = members ** strong.mean()
    size = float(np.exp(plain @ np.log(sizes) + grouped @ np.log(outside)))
    return Pilot(
        score=score / (score.std() or 1.0),
        size=size,
        in_pathways=float(grouped @ (members - outside)),
        signal=1 - 1 / max(float(np.sum(model_weight * evidence)), 1.0),
        sizes=sizes,
        log_weight=logsumexp(by_kind, axis=0),
    )
