"""The consensus prediction as one more covariate."""

from itertools import combinations
from numbers import Integral
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, is_regressor
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from concordant._containers import as_array, as_table
from concordant._fitting import atomic_fit

from .._numerics.arrays import repeated_rows, row_keys
from .._rules.combiner import Combiner
from .ensemble import Training, combine, fit_combiner
from .members import Split, fit_members, in_row_order, partition
from .reports import ExplainedEnsemble

# With the default estimators, more distinct whole numbers than this are an outcome, not labels.
_MOST_CLASSES = 20
# The plain rules can give a probability of 0, which has no logarithm.
_LEAST_PROBABILITY = 1e-6


class ConsensusFeatures(TransformerMixin, ExplainedEnsemble):
    """Add the consensus prediction to a table, as one more covariate beside the originals.

    ``make_pipeline(ConsensusFeatures(), GibbsRanker())`` lets the additive ranker use interactions.
    The other covariates' effects then mean "beyond the consensus".

    For two classes the covariate is the consensus log-odds of the second class, less the log-odds
    among the training rows: 0 means no evidence either way. More classes get such a column each,
    named ``consensus_<label>``. For a numeric outcome it is the prediction.

    A training row's value comes from base estimators, bandwidths, stack weights and voters that all
    rest on the other folds alone. New rows get the consensus of all the training rows. A consensus
    of classifiers that does no better than chance on its own rows gives 0 throughout.

    Parameters
    ----------
    estimators : list of (str, estimator), optional
        Classifiers or regressors. By default `default_classifiers`; or `default_regressors` if `y`
        holds fractions or over 20 distinct numbers.
    combiner : str or Combiner, default="stacked"
        As in `ConsensusClassifier`.
    cv : int, splitter or list of splits, default=5
        A number gives shuffled folds, which keep together each of the `groups`, or else the copies
        of a row. They are not stratified, so that a row's label cannot reach its value even
        through the choice of folds.
    name : str, default="consensus"
        The name of the new column.
    n_jobs : int, optional
        joblib workers for the folds, the base estimators and blocks of queries.
    random_state : int or RandomState, optional
        Seeds the folds and the default base estimators.

    Attributes
    ----------
    estimators_, named_estimators_, combiner_, n_features_in_, feature_names_in_
        As in `ConsensusClassifier`.
    """

    def __init__(
        self,
        estimators: list[tuple[str, Any]] | None = None,
        combiner: str | Combiner = "stacked",
        *,
        cv: Any = 5,
        name: str = "consensus",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimators = estimators
        self.combiner = combiner
        self.cv = cv
        self.name = name
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the consensus, and compute each training row's value without its fold.

        Parameters
        ----------
        X, y, groups
            As in `ConsensusClassifier.fit`.

        Returns
        -------
        self
        """
        self.fit_transform(X, y, groups)
        return self

    @atomic_fit
    def fit_transform(self, X: Any, y: Any, groups: Any = None) -> Any:
        """Fit, and return `X` with a consensus for each row that never saw that row's fold.

        Parameters
        ----------
        X, y, groups
            As in `ConsensusClassifier.fit`.

        Returns
        -------
        DataFrame or ndarray
            As from `transform`.
        """
        training = self._prepare(X, y, groups)
        table, together = self._schema.read(X), training.groups
        if together is None and isinstance(self.cv, Integral):
            copies = repeated_rows(table)
            together = copies if self.cv <= copies.max() + 1 < len(copies) else None
        splits = partition(self.cv, X, training.y, together, False, training.seed)
        values = self._cross_fit(training, splits)

        # A row with copies in several folds has no value that is blind to all their labels.
        folds = in_row_order(splits, [np.full(len(s[1]), at) for at, s in enumerate(splits)])
        rows = pd.DataFrame({"key": row_keys(table), "fold": folds}).drop_duplicates()
        keys = rows["key"].drop_duplicates(keep=False)
        self._held_out = dict(zip(keys, keys.index, strict=True))
        self._held_out_values = values
        self._informative = self.combiner_.classes_ is None or self.combiner_._beats_chance()
        return self._append(X, values.copy())

    def transform(self, X: Any) -> Any:
        """Return `X` with its consensus as the last column.

        A row equal to a training row gets the value that `fit_transform` gave that row, so
        transforming the training table leaks no label either. The exception is a row that was in
        several folds, which counts as new.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)

        Returns
        -------
        DataFrame or ndarray
            A DataFrame keeps its library, index and dtypes.
        """
        values = _covariate(self._consensus(X), self._y, self.combiner_.classes_)
        if not self._informative:
            values[:] = 0
        known = np.array([self._held_out.get(key, -1) for key in row_keys(self._schema.read(X))])
        values[known >= 0] = self._held_out_values[known[known >= 0]]
        return self._append(X, values)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the original columns, then of the new ones."""
        check_is_fitted(self)
        names = list(self._schema.names if input_features is None else input_features)
        if hasattr(self, "feature_names_in_") and names != list(self.feature_names_in_):
            raise ValueError("input_features is not equal to feature_names_in_.")
        if len(names) != self.n_features_in_:
            raise ValueError(
                f"input_features should have length equal to the {self.n_features_in_} features "
                f"seen at fit; got {len(names)}."
            )
        return np.array([*names, *self._new_names], dtype=object)

    def _prepare(self, X: Any, y: Any, groups: Any) -> Training:
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"name must be some text; got {self.name!r}.")
        classify = not self._is_regression(y)
        method = "auto" if classify else "predict"
        training = self._read_training(X, y, groups, classify=classify, method=method)
        classes = training.members[0].classes
        self._new_names = [self.name]
        if classes is not None and len(classes) > 2:
            self._new_names = [f"{self.name}_{label}" for label in classes]
        if taken := set(self._new_names) & set(self._schema.names):
            raise ValueError(f"X already has a column {min(taken)!r}. Choose another name.")
        return training

    def _is_regression(self, y: Any) -> bool:
        for _, estimator in self._named_pairs():
            if isinstance(estimator, BaseEstimator):
                return is_regressor(estimator)
        values = pd.Series(as_array(y).ravel()).infer_objects().dropna()
        if values.dtype.kind not in "iuf":
            return False
        return values.nunique() > _MOST_CLASSES or bool((values != values.round()).any())

    def _cross_fit(self, training: Training, splits: list[Split]) -> np.ndarray:
        """Fit on all rows, and return each row's value from a nested cross-validation."""
        inner, uses = _inner_splits(splits)
        members, parts = fit_members(
            training.members, training.X, training.y, splits + inner, self.n_jobs
        )
        outer_parts, inner_parts = parts[: len(splits)], parts[len(splits) :]
        self._keep(members, fit_combiner(training, slice(None), in_row_order(splits, outer_parts)))
        jobs = []
        for (train, test), queries, used in zip(splits, outer_parts, uses, strict=True):
            predicted = np.concatenate([inner[at][1] for at in used])
            rows, places, _ = np.intersect1d(predicted, train, return_indices=True)
            predictions = np.concatenate([inner_parts[at] for at in used])[places]
            jobs.append(delayed(_fold_values)(training, rows, predictions, test, queries))
        return in_row_order(splits, Parallel(n_jobs=self.n_jobs)(jobs))

    def _append(self, X: Any, values: np.ndarray) -> Any:
        table = as_table(X)
        columns = dict(zip(self._new_names, values.T, strict=True))
        if isinstance(table, pd.DataFrame):
            # scikit-learn refuses a mix of text and integer column names.
            originals = table.set_axis(table.columns.map(str), axis=1)
            return pd.concat([originals, pd.DataFrame(columns, index=table.index)], axis=1)
        if isinstance(table, nw.DataFrame):
            backend = nw.get_native_namespace(table)
            series = [nw.new_series(*column, backend=backend) for column in columns.items()]
            return table.with_columns(series).to_native()
        return np.hstack([table if table.dtype.kind in "biuf" else table.astype(object), values])


def _inner_splits(splits: list[Split]) -> tuple[list[Split], list[list[int]]]:
    """Return the splits of a nested cross-validation, and which of them each fold uses.

    Inside fold a's training rows, the inner folds are the other outer folds. A fit that leaves out
    both a and b serves a (predicting b) and b (predicting a), which halves the number of fits.
    """
    if len(splits) == 2:
        halves = [(train[::2], train[1::2]) for train, _ in splits]
        return [*halves, *(half[::-1] for half in halves)], [[0, 2], [1, 3]]
    pairs = list(combinations(range(len(splits)), 2))
    inner = [
        (np.intersect1d(splits[a][0], splits[b][0]), np.union1d(splits[a][1], splits[b][1]))
        for a, b in pairs
    ]
    uses = [[at for at, pair in enumerate(pairs) if a in pair] for a in range(len(splits))]
    return inner, uses


def _fold_values(
    training: Training,
    train: np.ndarray,
    predictions: np.ndarray,
    test: np.ndarray,
    queries: np.ndarray,
) -> np.ndarray:
    """Return the covariate for the rows `test`, from a combiner that is fitted on `train` alone."""
    classes, y = training.members[0].classes, training.y[train]
    if classes is None:
        combiner = fit_combiner(training, train, predictions)
        return _covariate(combine(combiner, training.inputs[test], queries), y, None)
    # A class that is missing from these rows gets no evidence for it or against it.
    seen = np.isin(classes, y)
    values = np.zeros((len(test), len(classes)))
    if seen.sum() > 1:
        combiner = fit_combiner(training, train, predictions[..., seen])
        shares = combine(combiner, training.inputs[test], queries[..., seen])
        values[:, seen] = _evidence(shares, y) if combiner._beats_chance() else 0
    return values[:, 1:] if len(classes) == 2 else values


def _covariate(consensus: np.ndarray, y: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    if classes is None:
        return consensus[:, None]
    return _evidence(consensus, y)[:, 1 if len(classes) == 2 else 0 :]


def _evidence(probabilities: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each class's log-odds, less its log-odds in `y`.

    A fold that is rich in a class leaves the other folds poor in it. Left in, that base rate would
    tell a later model about the fold's own labels.
    """
    shares = np.clip(probabilities, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    counts = np.unique(y, return_counts=True)[1]
    return np.log(shares / (1 - shares)) - np.log(counts / (len(y) - counts))
