"""Held-out scores of a whole procedure, from repeated folds that are independent joblib jobs."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from concordant._cautions import warn_if_misaligned
from concordant._table import ReadTable, consolidated, take_rows

from .._estimators.base import Ranker
from .._problem.problem import Sample
from .._risk.outcome import Response
from .folds import read_for, scouting
from .panel import Panel


class Procedure(NamedTuple):
    """All that is done to get from training rows to a score, and the rows to do it on."""

    front: Pipeline | None  # a pipeline's earlier steps
    last: Ranker | Panel
    sample: Sample
    given: tuple[Any, Any] | None  # X and y as the user holds them, for `front`

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, **rows: Any) -> Self:
        front, last, given = None, estimator, None
        if isinstance(estimator, Pipeline):
            front, last = estimator[:-1] if len(estimator) > 1 else None, estimator[-1]
        if not isinstance(last, Ranker | Panel):
            raise ValueError(
                "ranker must be one of concordant's rankers, a Panel, or a pipeline that ends in "
                f"one; got {estimator!r}."
            )
        if front is not None:
            warn_if_misaligned(X, y=y, **rows, stacklevel=3)
            # This fit to all rows serves only to tell which of them are copies.
            given, X = (consolidated(X), y), ReadTable.of(clone(front).fit(X, y).transform(X))
        ranker = last._checked() if isinstance(last, Panel) else last
        ranker._check_sampler_parameters()
        return cls(front, clone(last), read_for(ranker, X, y, **rows)[1], given)

    def score_fold(self, held: np.ndarray, source: np.ndarray, seed: int) -> np.ndarray:
        """Fit the other rows and score those `held`. Row i takes the covariates of `source[i]`."""
        sample, train, test = self.sample, np.flatnonzero(~held), np.flatnonzero(held)
        if self.front is None or self.given is None:
            table, new = (take_rows(sample.table, source[part]) for part in (train, test))
        else:
            (X, y), front = self.given, clone(self.front)
            own, new = (take_rows(X, sample.rows[source[part]]) for part in (train, test))
            table = ReadTable.of(front.fit_transform(own, _safe_indexing(y, sample.rows[train])))
            new = front.transform(new)
        if isinstance(self.last, Panel):
            ranker = scouting(self.last.ranker, train.size, held.size, seed, shapes=True)
            model: Ranker | Panel = clone(self.last).set_params(ranker=ranker)
        else:
            model = scouting(self.last, train.size, held.size, seed)
        posterior = model._fit_sample(sample.take(train)._replace(table=table), False)._fitted()
        return posterior.score(posterior.read(new, warn=False))


def shuffle_units(response: Response, rng: np.random.Generator) -> np.ndarray:
    """Return an order of the rows in which like units have changed places.

    Units are alike if they have as many rows in each stratum, so that a shuffle removes the signal
    and nothing else.
    """
    order = np.lexsort((response.stratum, response.unit))
    units = np.split(order, np.flatnonzero(np.diff(response.unit[order])) + 1)
    kinds = pd.Series([response.stratum[rows].tobytes() for rows in units])
    source = np.arange(len(response))
    for alike in kinds.groupby(kinds).indices.values():
        rows = np.array([units[k] for k in alike])
        source[rows] = rng.permutation(rows)
    return source
