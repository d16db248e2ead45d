"""Cross-validation: assigning rows to folds, and scoring each fold from a fit to the other rows."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from concordant._clusters import assign_folds

from .._outcomes.family import OutcomeFamily
from .._problem.sample import Sample
from .._risk.blocks import join_small_strata
from .._risk.outcome import Response
from .._support.checks import check_count
from .._support.parallel import Jobs


class Fold(NamedTuple):
    """Positions of the rows to fit and to score, in rising order, and the seed of the fit."""

    train: np.ndarray
    test: np.ndarray
    seed: Any = None


# Returns the scores of a fold's test rows, along the last axis.
type FoldScorer = Callable[[Fold], np.ndarray]


def most_folds(response: Response, wanted: int) -> int:
    """Return `wanted`, or the number of clusters and matched sets if there are fewer."""
    return min(
        wanted, np.unique(join_small_strata(response.cluster, response.stratum, wanted)).size
    )


def make_folds(
    family: OutcomeFamily, response: Response, n_folds: int, rng: np.random.Generator
) -> list[Fold]:
    """Return shuffled, stratified folds. A cluster stays whole, and so does a matched set."""
    clusters, labels = (
        join_small_strata(response.cluster, response.stratum, n_folds),
        family.fold_labels(response),
    )
    fold = assign_folds(clusters, labels, n_folds, rng)
    return [Fold(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_folds)]


def read_folds(sample: Sample, cv: Any, groups: Any, rng: np.random.Generator) -> list[Fold]:
    """Read a user's `cv`. No cluster is on both sides of a fold, whatever it says."""
    family, response = sample.family, sample.response
    if isinstance(cv, int | np.integer):
        check_count("cv", cv, least=2)
        classes = family.fixed_labels(response)
        if classes is not None and (fewest := np.bincount(classes).min()) < cv:
            raise ValueError(f"cv={cv} needs as many rows of each class, but one has {fewest}.")
        folds = make_folds(family, response, int(cv), rng)
    else:
        codes = np.zeros(sample.n_given, dtype=np.intp)
        codes[sample.rows] = family.fold_labels(response)
        folds = []
        for parts in check_cv(cv, codes, classifier=True).split(codes[:, None], codes, groups):
            train, test = (np.isin(sample.rows, np.arange(codes.size)[part]) for part in parts)
            train &= ~np.isin(response.cluster, response.cluster[test])
            folds.append(Fold(np.flatnonzero(train), np.flatnonzero(test)))
    if len(folds) < 2 or not all(response.has_pairs(part) for x in folds for part in x[:2]):
        raise ValueError(
            "cv must give at least two folds, with a comparable pair of rows (for labels, both "
            "classes) on both sides of each, once each group's rows are kept together."
        )
    return folds


def with_seeds(folds: Sequence[Fold], seeds: Iterable[Any]) -> list[Fold]:
    return [fold._replace(seed=seed) for fold, seed in zip(folds, seeds, strict=True)]


class HeldOut(NamedTuple):
    """The scores of each fold's test rows."""

    folds: Sequence[Fold]
    scores: Sequence[np.ndarray]

    @property
    def pooled(self) -> np.ndarray:
        """All the scores in the order of the rows, if each row was held out once."""
        rows = np.concatenate([fold.test for fold in self.folds])
        return np.concatenate(self.scores, axis=-1)[..., rows.argsort()]


def cross_validate(
    tasks: Sequence[tuple[FoldScorer, Sequence[Fold]]], run: Callable[[Jobs], list[Any]]
) -> list[HeldOut]:
    """Apply each scorer to each of its folds. `run` runs all of those jobs in one batch."""
    scores = iter(run([partial(scorer, fold) for scorer, folds in tasks for fold in folds]))
    return [HeldOut(folds, [next(scores) for _ in folds]) for _, folds in tasks]
