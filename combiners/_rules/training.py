"""The training rows that a rule stores, and the subsamples on which it is tuned and scored."""

from typing import Any, NamedTuple, Self

import numpy as np

from concordant._clusters import assign_folds, effective_weights, find_copies, read_groups

from .._numerics.scaling import median_norm
from .embedding import Embedding, Rows


class Dependence(NamedTuple):
    """Which training rows depend on each other. Each field has a code for each row."""

    #: The groups or, without any, the copies. Rows of one cluster are held out together.
    clusters: np.ndarray
    #: Only the copies of a row share a code. They lie in one cluster.
    copies: np.ndarray
    #: Base predictions are on one scale only within a fold. A model that lacks a group of high
    #: outcomes predicts too low for just that group, so pooling the folds would hide its skill.
    #: Folds of independent rows differ too little to matter, and share one code.
    folds: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, outcome: np.ndarray, groups: Any) -> Self:
        """Decide it, for rows as the user gave them."""
        copies = find_copies(values, outcome, groups)
        clusters = copies if groups is None else read_groups(groups, len(values))
        return cls(clusters, copies, np.zeros_like(copies))

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return that of some rows, with consecutive codes."""
        return type(self)(*(np.unique(codes[rows], return_inverse=True)[1] for codes in self))

    def within(self, rows: np.ndarray | slice) -> Self:
        """The same for an inner cross-validation, which must divide a group if it has only one."""
        part = self.take(rows)
        return part if part.clusters.any() else part._replace(clusters=part.copies)


class TrainingSet:
    """The embedded training rows, with their targets, weights and clusters.

    Attributes
    ----------
    points, predictions : ndarray
        As in `Rows`.
    targets : ndarray of shape (n_rows, n_outputs)
    weights : ndarray of shape (n_rows,)
        They add up to Kish's effective sample size.
    clusters, copies, folds : ndarray of int, shape (n_rows,)
        As in `Dependence`. Cross-validation leaves out a whole cluster at a time.
    halves : ndarray of int, shape (n_rows,)
        Each row's fold, 0 or 1, in a two-fold split of the clusters.
    floor : float
        The lower bound on predictions: 0 if no target is negative, otherwise -inf.
    blocks : ndarray of int, shape (n_columns,)
        Which bandwidth applies to each column of `points`: the inputs', if any, is number 0.
    """

    def __init__(
        self,
        embedding: Embedding,
        inputs: np.ndarray,
        predictions: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        dependence: Dependence,
    ) -> None:
        self.embedding, self.targets = embedding, targets
        self.floor = 0.0 if targets.min() >= 0 else -np.inf
        # A row is predicted perfectly from its copy, so leaving out one row at a time would drive
        # the bandwidths to zero.
        self.clusters, self.copies, self.folds = dependence
        if not self.clusters.any():
            raise ValueError("The rows form only one group, so none can be held out.")
        self.weights = effective_weights(weights, self.copies)
        self.halves = assign_folds(self.clusters, None, 2, np.random.default_rng(0))
        self.points, self.predictions = embedding(inputs, predictions)
        self.blocks = (np.arange(self.points.shape[1]) >= (embedding.n_inputs or np.inf)) * 1

    def take(self, rows: np.ndarray) -> Rows:
        return Rows(self.points[rows], self.predictions[rows])

    def block_norms(self) -> np.ndarray:
        """Return the `median_norm` of each block of columns: the natural scale of its bandwidth."""
        parts = np.hsplit(self.points, [self.embedding.n_inputs])
        return np.array([median_norm(part) for part in parts if part.size])

    def mean_squared_error(self, predicted: np.ndarray, rows: np.ndarray) -> float:
        """Return the weighted mean squared error on `rows`; for classes, the Brier score."""
        squares = ((predicted - self.targets[rows]) ** 2).sum(axis=1)
        return float(np.average(squares, weights=self.weights[rows]))

    def subsample(self, pairs: int = 0, at_least: int = 500) -> np.ndarray:
        """Return max(pairs / n_rows, at_least) random rows, stratified by half.

        Predicting one row takes a distance to every row, so `pairs` bounds the work. The order is
        random, but the same in every call.
        """
        n_rows = len(self.targets)
        halves = self.split(np.random.default_rng(0).permutation(n_rows))
        ranks = np.concatenate([np.arange(len(half)) / len(half) for half in halves])
        rows = np.concatenate(halves)[np.argsort(ranks, kind="stable")]
        return rows[: max(pairs // n_rows, at_least)]

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return those of `rows` that are in the first half, and those in the second."""
        return [rows[self.halves[rows] == half] for half in (0, 1)]

    def exclusions(self, held_out: np.ndarray | None) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the `clusters` argument of `weighted_sums`, for queries that are training rows."""
        return None if held_out is None else (self.clusters[held_out], self.clusters)
