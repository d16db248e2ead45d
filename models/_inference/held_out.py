"""What cross-validated scores say: how well they rank, and where they lie on a fit's own scale.

Each fold's model has a scale of its own. So rows are ranked only against those of their fold.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from .._posterior.diagnosis import Signal
from .._risk.association import RankTest
from .._risk.count import count_pairs
from .._risk.outcome import Response
from .folds import MANY_CLUSTERS, MOST_INFLATION, Fold, variance_inflation

# Two scales are matched by the means of this many neighbouring rows.
_ROWS_TO_MATCH = 20
# Folds train on each other's rows, which doubles the variance of a held-out score under no signal.
_SHARED_ROWS = 2.0


class HeldOut(NamedTuple):
    """One cross-validation, in which each row was held out once."""

    fold: np.ndarray  # of each row
    scores: np.ndarray  # of all rows, by each fold's model

    @classmethod
    def of(cls, folds: Sequence[Fold], scores: np.ndarray) -> Self:
        fold = np.empty(scores.shape[1], np.intp)
        for k, own in enumerate(folds):
            fold[own.test] = k
        return cls(fold, scores)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.fold[rows], self.scores[:, rows])

    @property
    def score(self) -> np.ndarray:
        """Each row's score by the model that did not see it."""
        return np.take_along_axis(self.scores, self.fold[None], axis=0)[0]

    def signal(self, response: Response) -> Signal:
        split, score = response.within(self.fold), self.score
        signal = Signal(FoldPairs(response, self.fold).concordance(score), _strength(split, score))
        if signal.clear:
            return signal
        # Folds that lose most pairs can show a signal, but not that there is none. Nor can a few
        # groups, whose differences may hide what the rows show.
        few = np.unique(response.cluster).size < MANY_CLUSTERS
        rows = replace(split, cluster=split.original)
        hidden = few and signal._replace(strength=_strength(rows, score)).clear
        lossy = variance_inflation(response, self.fold) > MOST_INFLATION
        return signal._replace(concordance=np.nan) if hidden or lossy else signal

    def on_scale_of(self, reference: np.ndarray, stratum: np.ndarray) -> np.ndarray:
        """Move the held-out scores to the scale of another score of the same rows.

        The quantiles of the two are matched on each fold's training rows. That is done for each
        stratum that has enough, since no pair fixes how the scores of two strata compare.
        """
        moved = np.empty(reference.size)
        for fold, score in enumerate(self.scores):
            train, test = np.flatnonzero(self.fold != fold), np.flatnonzero(self.fold == fold)
            moved[test] = _match_quantiles(score[test], score[train], reference[train])
            known, new = (pd.Series(x).groupby(stratum[x]).indices for x in (train, test))
            for k, places in new.items():
                if (rows := train[known.get(k, [])]).size >= _ROWS_TO_MATCH // 2:
                    own = test[places]
                    moved[own] = _match_quantiles(score[own], score[rows], reference[rows])
            # A whole group may lie beyond all others, where the fold's model knew nothing.
            ends = reference[train].min(), reference[train].max()
            beyond = reference[test] - reference[test].clip(*ends)
            moved[test] = np.where(beyond, moved[test].clip(*ends), moved[test]) + beyond
        return moved


def _strength(response: Response, score: np.ndarray) -> float:
    z = RankTest(response.take(response.order)).z(score[response.order])
    return max(float(z / np.sqrt(_SHARED_ROWS)), 0.0)


def _match_quantiles(x: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Apply a rising map that takes `source` to `target`. Beyond their range it is straight."""
    # Single rows would make the map jagged where scores are sparse, as between separated classes.
    first = np.linspace(0, source.size, max(source.size // _ROWS_TO_MATCH, 2), False).astype(int)
    sums = np.add.reduceat(np.sort([source, target]), np.unique(first), axis=1)
    means = sums / np.diff(np.unique(first), append=source.size)
    values, tied = np.unique(means[0].round(9), return_inverse=True)
    heights = np.bincount(tied, means[1]) / np.bincount(tied)
    slope = np.ptp(heights) / (np.ptp(values) or 1.0)
    return np.interp(x, values, heights) + slope * (x - np.clip(x, values[0], values[-1]))


class FoldPairs:
    """The pairs of rows that share a fold.

    A fold keeps all the pairs within its clusters, but few of those between clusters. The two kinds
    get back their shares of all pairs, unless some fold is a single cluster.
    """

    def __init__(self, response: Response, fold: np.ndarray) -> None:
        self.all, self.inner = response.within(fold), None
        inner = response.within(response.cluster)
        self.inner_share = inner.outcome.n_pairs / response.outcome.n_pairs
        clusters = np.bincount(fold[np.unique(response.cluster, return_index=True)[1]])
        if self.inner_share > 0 and clusters.size > 1 and clusters.min() > 1:
            self.inner = inner

    def concordance(self, score: np.ndarray, kept: np.ndarray | None = None) -> float:
        """Return that of all rows, or of those that are `kept`; NaN if they make no pair."""
        wrong, pairs = count_pairs(self.all, score, kept)
        if self.inner is not None:
            inner_wrong, inner = count_pairs(self.inner, score, kept)
            if 0 < inner < pairs * (1 - 1e-9):
                between = (wrong - inner_wrong) / (pairs - inner)
                return 1 - between - self.inner_share * (inner_wrong / inner - between)
        return 1 - wrong / pairs if pairs > 0 else np.nan
