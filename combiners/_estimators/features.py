"""The consensus prediction as one more covariate."""

import warnings
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import BaseEstimator, TransformerMixin, is_regressor
from sklearn.utils.validation import check_is_fitted

from concordant._cautions import warn_if_misaligned
from concordant._clusters import row_keys
from concordant._containers import as_array, as_table, declaration
from concordant._fitting import atomic_fit
from concordant._table import table_shape
from concordant._target import is_survival, read_ordered

from .._rules.combiner import Combiner
from .ensemble import Training, combine, fit_combiner
from .folds import Split, fold_numbers, in_row_order, inner_splits
from .jobs import run_jobs
from .members import fit_members
from .reports import ExplainedEnsemble

# With the default estimators, more distinct whole numbers than this are an outcome, not labels.
_MOST_CLASSES = 20
# The plain rules can give a probability of 0, which has no logarithm.
_LEAST_PROBABILITY = 1e-6
# With fewer groups, even a correlation of 0.7 between them fails the test of skill.
_FEW_GROUPS = 20


class ConsensusFeatures(TransformerMixin, ExplainedEnsemble):
    """Add the consensus prediction to a table, as one more covariate beside the originals.

    ``make_pipeline(ConsensusFeatures(), GibbsRanker())`` lets the additive ranker use interactions.
    The other covariates' effects then mean "beyond the consensus".

    For two classes the covariate is the consensus log-odds of the second class, less the log-odds
    among the training rows: 0 means no evidence either way. More classes get such a column each,
    named ``consensus_<label>``. For a numeric outcome it is the prediction, and for ordered
    categories the predicted position among them. Survival times are refused.

    Training rows get their values by nested cross-validation: the base estimators and the combiner
    behind a row's value are fitted on the other folds alone. New rows get the consensus of all the
    training rows. A consensus that does no better than chance on its own rows gives a constant: 0,
    or the outcome's mean.

    Parameters
    ----------
    estimators : list of (str, estimator), default=None
        Classifiers or regressors. By default `default_classifiers`; or `default_regressors` if `y`
        holds fractions, over 20 distinct numbers, or over two ordered categories.
    combiner : str or Combiner, default="stacked"
        The rule, by name or as an object, as in `ConsensusClassifier`.
    cv : int, splitter or list of splits, default=5
        A number gives shuffled folds, which keep together each of the `groups`, or else the
        copies of a row. They are not stratified, so that a row's label cannot reach its value even
        through the choice of folds.
    name : str, default="consensus"
        The name of the new column.
    n_jobs : int, default=None
        The number of joblib workers for folds, base estimators and blocks of queries. None is 1.
    random_state : int or RandomState, default=None
        Seeds the folds and the default base estimators.

    Attributes
    ----------
    estimators_ : list of estimators
        The base estimators, fitted on all rows.
    named_estimators_ : Bunch
        The same, by name.
    combiner_ : Combiner
        The fitted rule, with its bandwidths.
    n_features_in_ : int
        The number of columns at fit.
    feature_names_in_ : ndarray of str
        Present if `X` had column names.

    See Also
    --------
    ConsensusClassifier : The consensus as a classifier.
    ConsensusRegressor : The consensus as a regressor.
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

    def fit(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Fit the consensus, and compute each training row's value without its fold.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The training table. The base estimators get its rows as they are.
        y : array-like of shape (n_rows,)
            The outcomes or labels.
        groups : array-like of shape (n_rows,), default=None
            Rows of one group are held out together. Without groups, the copies of a row are. A
            base estimator that asks for the groups gets them.
        sample_weight : array-like of shape (n_rows,), default=None
            Each row's weight, in the base estimators, the kernel averages and every error.

        Returns
        -------
        self
            The fitted estimator.
        """
        warn_if_misaligned(X, y=y, groups=groups, sample_weight=sample_weight, stacklevel=2)
        self._fit(X, y, groups, sample_weight)
        return self

    def fit_transform(
        self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None
    ) -> Any:
        """Fit, and return `X` with each row's consensus, computed without that row's fold.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            The training table. The base estimators get its rows as they are.
        y : array-like of shape (n_rows,)
            The outcomes or labels.
        groups : array-like of shape (n_rows,), default=None
            Rows of one group are held out together. Without groups, the copies of a row are. A
            base estimator that asks for the groups gets them.
        sample_weight : array-like of shape (n_rows,), default=None
            Each row's weight, in the base estimators, the kernel averages and every error.

        Returns
        -------
        DataFrame or ndarray
            The table with the new columns last, as from `transform`.
        """
        warn_if_misaligned(X, y=y, groups=groups, sample_weight=sample_weight, stacklevel=3)
        self._fit(X, y, groups, sample_weight)
        return self._append(X, self._held_out_values.copy())

    @atomic_fit
    def _fit(self, X: Any, y: Any, groups: Any, sample_weight: Any) -> None:
        training = self._prepare(X, y, groups, sample_weight)
        training, splits = training.split(self.cv, X, groups, stratify=False)
        self._base = _base_rates(training, slice(None))
        self._held_out_values, skilled = self._cross_fit(training, splits)

        # If equal rows of X lie in several folds, each one's value depends on the others' labels.
        # So `transform` looks up only those that lie in a single fold.
        self._keys = row_keys(training.values)
        rows = pd.DataFrame({"key": self._keys, "fold": fold_numbers(splits)}).drop_duplicates()
        keys = rows["key"].drop_duplicates(keep=False)
        self._held_out = dict(zip(keys, keys.index, strict=True))
        self._informative = self.combiner_._beats_chance()
        n_groups = training.dependence.clusters.max() + 1
        if groups is not None and n_groups < _FEW_GROUPS and not (self._informative and skilled):
            warnings.warn(
                f"Whether the consensus has skill is unknown: {n_groups} groups are too few to "
                "test it between groups, and none was found within them. The column "
                f"{self.name!r} is constant for some or all rows.",
                UserWarning,
                stacklevel=4,
            )

    def transform(self, X: Any) -> Any:
        """Return `X` with its consensus as the last column.

        A row equal to a training row gets the value that `fit_transform` gave that row, so
        transforming the training table leaks no label either. A row whose covariates stood in
        several folds counts as new, unless `X` is the whole training table.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            A table with the columns that it had at fit.

        Returns
        -------
        DataFrame or ndarray
            A DataFrame keeps its library, index and dtypes.
        """
        check_is_fitted(self)
        keys = row_keys(self._schema.read(X))
        if keys == self._keys:
            return self._append(X, self._held_out_values.copy())
        values = self._predict_in_blocks(X, combine, stacklevel=4).reshape(len(keys), -1)
        if not self._informative:
            values[:] = self._base
        if self.combiner_.classes_ is not None:
            values = _drop_first_of_two(_log_odds_ratios(values, self._base))
        known = np.array([self._held_out.get(key, -1) for key in keys])
        values[known >= 0] = self._held_out_values[known[known >= 0]]
        return self._append(X, values)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns that `transform` gives.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the original columns. None takes those seen at fit.

        Returns
        -------
        ndarray of str
            The names of the original columns, then of the new ones.
        """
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

    def _prepare(self, X: Any, y: Any, groups: Any, sample_weight: Any) -> Training:
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"name must be some text; got {self.name!r}.")
        if is_survival(y):
            raise ValueError(
                "ConsensusFeatures cannot take survival times: its base estimators know nothing of "
                "censoring. Fit SurvivalRanker without this step."
            )
        classify = not self._is_regression(y)
        if not classify and _is_ordered(y):
            y = read_ordered(y, table_shape(X)[0])[0]
        method = "auto" if classify else "predict"
        training = self._read_training(
            X, y, groups, sample_weight, classify=classify, method=method, stacklevel=5
        )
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
        if _is_ordered(y):
            return values.nunique() > 2
        if values.dtype.kind not in "iuf":
            return False
        return values.nunique() > _MOST_CLASSES or bool((values != values.round()).any())

    def _cross_fit(self, training: Training, splits: list[Split]) -> tuple[np.ndarray, bool]:
        """Fit on all rows. Return their nested held-out values, and if every fold had skill."""
        inner, uses = inner_splits(splits, training.dependence)
        members, parts = fit_members(training.members, training.sample, splits + inner, self.n_jobs)
        outer_parts, inner_parts = parts[: len(splits)], parts[len(splits) :]
        self._finish_fit(training, members, in_row_order(splits, outer_parts))
        jobs = []
        for (train, test), queries, used in zip(splits, outer_parts, uses, strict=True):
            predicted = np.concatenate([inner[at][1] for at in used])
            rows, places, _ = np.intersect1d(predicted, train, return_indices=True)
            predictions = np.concatenate([inner_parts[at] for at in used])[places]
            jobs.append((_fold_values, training, rows, predictions, test, queries))
        values, skilled = zip(*run_jobs(self.n_jobs, jobs), strict=True)
        return in_row_order(splits, values), all(skilled)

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


def _is_ordered(y: Any) -> bool:
    declared = declaration(y.squeeze(axis=1) if isinstance(y, pd.DataFrame) else y)
    return declared is not None and declared.order is not None


def _fold_values(
    training: Training,
    train: np.ndarray,
    predictions: np.ndarray,
    test: np.ndarray,
    queries: np.ndarray,
) -> tuple[np.ndarray, bool]:
    """Return the covariate for `test` from a combiner of `train` alone, and if that has skill."""
    classes, base = training.members[0].classes, _base_rates(training, train)
    if classes is None:
        combiner = fit_combiner(training, train, predictions)
        # Use the overall mean: that of the other folds is negatively correlated with this fold's.
        mean = _base_rates(training, slice(None))
        if not combiner._beats_chance():
            return np.tile(mean, (len(test), 1)), False
        values = combine(combiner, training.inputs[test], queries)[:, None]
        return values + (mean - base if training.dependence.folds.any() else 0), True
    # A class that is missing from these rows gets a log odds ratio of 0.
    seen = np.isin(classes, training.sample.y[train])
    probabilities, skilled = np.tile(base, (len(test), 1)), False
    if np.count_nonzero(base) > 1:
        combiner = fit_combiner(training, train, predictions[..., seen])
        if skilled := combiner._beats_chance():
            probabilities[:, seen] = combine(combiner, training.inputs[test], queries[..., seen])
    return _drop_first_of_two(_log_odds_ratios(probabilities, base)), skilled


def _base_rates(training: Training, rows: np.ndarray | slice) -> np.ndarray:
    """Return the share of each class among some rows, or their mean outcome."""
    classes, outcome = training.members[0].classes, training.outcome[rows, None]
    targets = outcome if classes is None else outcome == np.arange(len(classes))
    weights = training.sample.weights
    return np.average(targets, axis=0, weights=None if weights is None else weights[rows])


def _log_odds_ratios(probabilities: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Return each class's log-odds, less those of its base rate.

    A class's rate in the other folds is negatively correlated with its rate in this fold. If it
    were not subtracted, it would leak this fold's labels to the next model.
    """
    bounds = _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY
    return logit(np.clip(probabilities, *bounds)) - logit(np.clip(base, *bounds))


def _drop_first_of_two(ratios: np.ndarray) -> np.ndarray:
    """Of two classes, keep the second alone."""
    return ratios[:, 1:] if ratios.shape[1] == 2 else ratios
