"""What the three consensus estimators share: their parameters, fitting and blocked prediction."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from joblib import cpu_count, effective_n_jobs
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.utils import Bunch, Tags, check_random_state, gen_even_slices
from sklearn.utils.validation import check_is_fitted

from concordant._cautions import warn_if_coded, warn_if_counts, warn_if_levels_split
from concordant._drift import Profile
from concordant._leakage import refuse_leakage
from concordant._limits import require_memory
from concordant._table import consolidated, read_table, row_index, table_shape, take_rows
from concordant._target import read_labels, read_outcome
from concordant._vectors import read_weights

from .._rules.combiner import Combiner
from .._rules.published import Cobra, ExactVote, KernelCobra, KernelVote, MixCobra
from .._rules.stacked import StackedCobra
from .._rules.training import Dependence
from .cautions import important_columns, warn_if_frozen_saw_rows
from .defaults import TableModel, default_classifiers, default_regressors
from .folds import Split, fold_numbers, partition
from .indicators import Indicators
from .jobs import run_jobs
from .members import STACK_METHODS, Member, Sample
from .metadata import takes_weights

COMBINERS: dict[str, type[Combiner]] = {
    "stacked": StackedCobra,
    "mixcobra": MixCobra,
    "kernel_cobra": KernelCobra,
    "cobra": Cobra,
    "exact_vote": ExactVote,
    "kernel_vote": KernelVote,
}

# Copies of the encoded table that a fit holds at its peak.
_COPIES = 10
# The extra memory of the default kernel and spline estimators, in columns of the table.
_DEFAULT_COLUMNS = 100
# Cells of the table in one block of queries.
_BLOCK_CELLS = 4 * 10**6


@dataclass(frozen=True)
class Training:
    """A training set once it is read; `inputs` is the combiner's view of `X`."""

    sample: Sample
    #: The table as numbers, from `read_table`.
    values: np.ndarray
    inputs: np.ndarray
    #: The outcomes, or the classes' codes.
    outcome: np.ndarray
    dependence: Dependence
    members: list[Member]
    combiner: Combiner
    seed: int

    def split(self, cv: Any, X: Any, groups: Any, *, stratify: bool) -> tuple[Self, list[Split]]:
        """Return the folds of the base estimators, and this training set with a record of them."""
        strata, clusters = self.outcome if stratify else None, self.dependence.clusters
        splits = partition(cv, X, self.sample.y, groups, clusters, strata, self.seed)
        if groups is None:
            return self, splits
        dependence = self.dependence._replace(folds=fold_numbers(splits))
        return replace(self, dependence=dependence), splits


class Ensemble(BaseEstimator):
    """Base estimators and a combiner, with nested parameters as in scikit-learn's stacking."""

    estimators: Any
    combiner: Any
    cv: Any
    n_jobs: int | None
    random_state: Any

    # Request groups by default: if a search or a pipeline withheld them, the folds would leak.
    __metadata_request__fit: ClassVar = {"groups": True}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters of this estimator.

        Parameters
        ----------
        deep : bool, default=True
            Include each base estimator by its name, and its parameters as ``name__parameter``.

        Returns
        -------
        dict
            The values, by name.
        """
        params = super().get_params(deep=deep)
        for name, estimator in self._named_pairs() if deep else []:
            params[name] = estimator
            if hasattr(estimator, "get_params"):
                params |= {f"{name}__{key}": value for key, value in estimator.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set the parameters of this estimator.

        Parameters
        ----------
        **params : dict
            Any keys of `get_params`. A base estimator's name replaces it, or with "drop" leaves it
            out.

        Returns
        -------
        self
            The estimator.
        """
        self.estimators = params.pop("estimators", self.estimators)
        if any(name in params for name, _ in self._named_pairs()):
            self.estimators = [(name, params.pop(name, old)) for name, old in self.estimators]
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = self.estimators is None or all(
            estimator.__sklearn_tags__().input_tags.allow_nan
            for _, estimator in self._named_pairs()
            if hasattr(estimator, "__sklearn_tags__")
        )
        return tags

    def _named_pairs(self) -> list[tuple[str, Any]]:
        """Return `estimators`, or nothing if it is malformed: only `fit` may complain of that."""
        pairs = self.estimators if isinstance(self.estimators, list | tuple) else []
        valid = all(
            isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
            for pair in pairs
        )
        return [(name, estimator) for name, estimator in pairs] if valid else []

    def _read_training(
        self,
        X: Any,
        y: Any,
        groups: Any,
        sample_weight: Any,
        *,
        classify: bool,
        method: str,
        stacklevel: int,
    ) -> Training:
        if method not in STACK_METHODS:
            raise ValueError(f"stack_method must be one of {STACK_METHODS}; got {method!r}.")
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        pairs, combiner = self._base_estimators(classify, seed), self._new_combiner(classify)
        n_rows, n_columns = table_shape(X)
        self._require_memory(n_rows, n_columns)
        X = consolidated(X)
        values, self._schema = read_table(X)
        self._schema.describe(self)
        self._indicators = Indicators(values, self._schema)
        self._require_memory(n_rows, len(self._indicators.sources))

        classes, given = None, y
        if classify:
            classes, outcome = read_labels(y, n_rows)
            y = classes[outcome]
        else:
            y = outcome = read_outcome(y, n_rows).copy()
        weights = read_weights(sample_weight, n_rows)
        dependence = Dependence.of(values, outcome, groups)
        if weights is not None and classes is not None and len(set(outcome[weights > 0])) < 2:
            raise ValueError("sample_weight is above zero in only one class; two are needed.")
        clusters = dependence.clusters
        refuse_leakage(values, self._schema.names, given, [outcome], clusters, nominal=classify)
        blocks = None if groups is None else clusters
        warn_if_counts(values, outcome, weights, blocks, stacklevel=stacklevel + 1)
        warn_if_coded(outcome, stacklevel=stacklevel + 1)
        warn_if_levels_split(self._schema, stacklevel=stacklevel + 1)
        labels = None if groups is None else np.asarray(groups)
        sample = Sample(X, y, weights, labels, dependence.copies)
        self._index, self._y = row_index(X), y
        self._categorical = list(X.select_dtypes("category")) if isinstance(X, pd.DataFrame) else []
        members = []
        for name, estimator in pairs:
            if isinstance(estimator, TableModel):
                estimator = TableModel(estimator.estimator, estimator.max_columns, self._schema)
            if weights is not None and not takes_weights(estimator):
                raise ValueError(
                    f"Base estimator {name!r} cannot take sample_weight. Drop it, or fit without "
                    "weights."
                )
            members.append(Member(name, estimator, method, classes))
        inputs = self._indicators(values)
        return Training(sample, values, inputs, outcome, dependence, members, combiner, seed)

    def _finish_fit(
        self, training: Training, members: list[Member], predictions: np.ndarray
    ) -> None:
        """Finish a fit, given the refitted members and their out-of-fold predictions."""
        clusters = training.dependence.clusters
        warn_if_frozen_saw_rows(
            members, predictions, training.sample, clusters, self._schema, self.n_jobs
        )
        self._members, self.combiner_ = members, fit_combiner(training, slice(None), predictions)
        columns = important_columns(training.inputs, self._indicators.sources, predictions)
        self._profile = Profile.of(training.values, self._schema, columns)
        self.estimators_ = [member.estimator for member in members]
        self.named_estimators_ = Bunch(**{member.name: member.estimator for member in members})

    def _base_estimators(self, classify: bool, seed: int) -> list[tuple[str, Any]]:
        if self.estimators is None:
            return (default_classifiers if classify else default_regressors)(seed)
        pairs = self._named_pairs()
        names, reserved = [name for name, _ in pairs], self.get_params(deep=False)
        for name in names:
            if names.count(name) > 1 or "__" in name or name in reserved:
                raise ValueError(
                    f"The name {name!r} in estimators must be unique, hold no '__', and differ "
                    "from the parameters' names."
                )
        pairs = [(name, estimator) for name, estimator in pairs if estimator != "drop"]
        if not pairs:
            raise ValueError(
                "estimators must be None or a list of (name, estimator) pairs, not all dropped; "
                f"got {self.estimators!r}."
            )
        kind, is_kind = ("classifier", is_classifier) if classify else ("regressor", is_regressor)
        for name, estimator in pairs:
            if not (isinstance(estimator, BaseEstimator) and is_kind(estimator)):
                raise ValueError(f"Base estimator {name!r} must be a {kind}; got {estimator!r}.")
        return pairs

    def _new_combiner(self, classify: bool) -> Combiner:
        if isinstance(self.combiner, Combiner):
            combiner = clone(self.combiner)
        elif isinstance(self.combiner, str) and self.combiner in COMBINERS:
            combiner = COMBINERS[self.combiner]()
        else:
            raise ValueError(
                f"combiner must be one of {tuple(COMBINERS)}, or a rule such as MixCobra(); got "
                f"{self.combiner!r}."
            )
        combiner._check_parameters()
        task = "classification" if classify else "regression"
        if combiner.task not in ("auto", task):
            raise ValueError(f"combiner={self.combiner!r} is for {combiner.task}, not {task}.")
        combiner.task = task
        return combiner

    def _require_memory(self, n_rows: int, n_columns: int) -> None:
        width = n_columns + (_DEFAULT_COLUMNS if self.estimators is None else 0)
        workers = min(effective_n_jobs(self.n_jobs), cpu_count())  # a cluster has its own memory
        require_memory(
            8.0 * _COPIES * n_rows * width * workers,
            f"A consensus of {n_rows:,} rows and {n_columns:,} columns",
        )

    def _predict_in_blocks(
        self, X: Any, method: Callable[..., np.ndarray], stacklevel: int = 3
    ) -> np.ndarray:
        """Return `method(combiner, inputs, predictions)` for `X`, a block of rows to each job."""
        check_is_fitted(self)
        n_rows, _ = table_shape(X)
        self._profile.warn(X, self._schema.read(X, self._profile.columns), stacklevel)
        rows_per_block = max(_BLOCK_CELLS // (len(self._indicators.sources) + _DEFAULT_COLUMNS), 1)
        # A few rows are not worth sending the model to another process.
        n_blocks = max(
            -(-n_rows // rows_per_block), min(effective_n_jobs(self.n_jobs), n_rows // 500)
        )
        if n_blocks == 1:
            return self._predict_block(X, method)
        blocks = (take_rows(X, rows) for rows in gen_even_slices(n_rows, n_blocks))
        return np.concatenate(
            run_jobs(self.n_jobs, ((self._predict_block, block, method) for block in blocks))
        )

    def _predict_block(self, X: Any, method: Callable[..., np.ndarray]) -> np.ndarray:
        return method(self.combiner_, *self._queries(X))

    def _queries(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the combiner's inputs and the base predictions for the rows of `X`."""
        X = consolidated(X)
        inputs = self._indicators(self._schema.read(X))
        rows = np.arange(len(inputs))  # taking them copies, in case an estimator writes to X
        predictions = [member.predict(take_rows(X, rows)) for member in self._members]
        return inputs, np.stack(predictions, axis=1)


def fit_combiner(training: Training, rows: np.ndarray | slice, predictions: np.ndarray) -> Combiner:
    """Fit a copy of the combiner on some training rows and their out-of-fold predictions."""
    y, weights = training.sample.y, training.sample.weights
    return deepcopy(training.combiner)._fit(
        training.inputs[rows],
        predictions,
        y[rows],
        None if weights is None else weights[rows],
        dependence=training.dependence.within(rows),
    )


def combine(combiner: Combiner, inputs: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Return a fitted combiner's predictions, or for classes its probabilities."""
    method = combiner.predict if combiner.classes_ is None else combiner.predict_proba
    return method(inputs, predictions)
