"""The whole way from training rows to a score, so that every study refits it alike in a fold."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from concordant._table import ReadTable, take_rows

from .._inference.fit import Fit, fit_posterior
from .._inference.folds import Fold
from .._inference.settings import Settings
from .._posterior.projection import Projection
from .._problem.sample import Sample
from .._support.threads import one_blas_thread

# The shapes of single effects, which a panel is made of, take this many times the draws of a score.
_PANEL_LENGTH = 2


class Preprocessing(NamedTuple):
    """A pipeline's earlier steps, and X and y as the user holds them."""

    steps: Pipeline
    X: Any
    y: Any


class Procedure(NamedTuple):
    """Preprocess, fit a ranker, and perhaps reduce it to panels."""

    sample: Sample
    settings: Settings
    chains: int = 1  # in each fold; one is enough where the errors of many folds average out
    sizes: tuple[int, ...] = ()  # of the panels, in rising order
    preprocessing: Preprocessing | None = None
    source: np.ndarray | None = None  # in a permutation test, row i has the covariates of source[i]

    @one_blas_thread()
    def score_fold(self, fold: Fold) -> np.ndarray:
        """Fit the training rows, and score all rows: by each panel, and last by the ranker."""
        table, new = self._tables(fold)
        part = self.sample.take(fold.train)._replace(table=table)
        length = {"length": _PANEL_LENGTH} if self.sizes else {"chains": self.chains}
        settings = self.settings.for_fold(fold.train.size, self.sample.rows.size, **length)
        fit = fit_posterior(part, replace(settings, random_state=deepcopy(fold.seed)), False)
        factors = [np.ones(len(fit.posterior.basis))]
        if self.sizes:
            factors[:0] = map(project(fit, part, self.sizes[-1]).factors, self.sizes)
        scores = np.full((len(factors), self.sample.rows.size), np.nan)
        for rows, own in (fold.train, table), (fold.test, new):
            scores[:, rows] = fit.posterior.weighted_scores(fit.posterior.read(own, False), factors)
        return scores

    def _tables(self, fold: Fold) -> tuple[ReadTable, Any]:
        """Return the covariates of the training rows and of the test rows, preprocessed."""
        sample = self.sample
        parts = [rows if self.source is None else self.source[rows] for rows in fold[:2]]
        if self.preprocessing is None:
            return take_rows(sample.table, parts[0]), take_rows(sample.table, parts[1])
        steps, X, y = self.preprocessing
        steps, (train, test) = clone(steps), (take_rows(X, sample.rows[part]) for part in parts)
        table = steps.fit_transform(train, _safe_indexing(y, sample.rows[fold.train]))
        return ReadTable.of(table), steps.transform(test)


def project(fit: Fit, sample: Sample, most: int) -> Projection:
    """Order the covariates of a fit to `sample`, for panels of up to `most` columns."""
    law = fit.problem.law
    # A prior that forces every covariate in says nothing on which to keep.
    forced = np.array(fit.problem.names)[law.forced & ~law.forced.all()]
    return Projection(
        fit.posterior, sample.table.values, sample.response.balanced(), set(forced), most
    )
