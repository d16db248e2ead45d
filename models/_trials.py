"""Fitting several rankers on shared folds and on all rows, as independent joblib jobs."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from concordant._columns import quote
from concordant._progress import progress_bar
from concordant._table import consolidated, read_table, table_shape, take_rows
from concordant._target import read_binary
from concordant.models._evidence import log_evidence
from concordant.models._model import parts_of
from concordant.models._parameters import as_generator, check_count, is_auto
from concordant.models._problem import build_problem, check_size
from concordant.models._ranker import GibbsRanker

# A fold yields only an AUC, which settles long before the inclusion probabilities do, and the
# sooner the more rows there are. Its draws a chain are this many over the rows, within bounds.
_FOLD_WORK, _FOLD_DRAWS = 60_000, (40, 400)


class Trials(NamedTuple):
    table: pd.DataFrame  # a row a ranker, from its fit on all rows
    inclusion: pd.DataFrame  # a column a ranker
    fold_auc: pd.DataFrame  # a column a ranker


def _fit(ranker: GibbsRanker, follows: bool, X: Any, y: np.ndarray) -> GibbsRanker:
    """Fit, with the lambda of a default ranker if this one `follows` that."""
    if follows:
        ranker.set_params(inverse_temperature=build_problem(X, y).inverse_temperature)
    return ranker.fit(X, y)


def _score_fold(
    ranker: GibbsRanker, follows: bool, X: Any, y: np.ndarray, train: Any, test: Any
) -> float:
    ranker = clone(ranker)
    if is_auto(ranker.draws):
        ranker.set_params(draws=int(np.clip(_FOLD_WORK // len(train), *_FOLD_DRAWS)))
    if not isinstance(ranker.inverse_temperature, str):
        # lambda counts rows' worth of evidence, so it shrinks with them.
        ranker.set_params(inverse_temperature=ranker.inverse_temperature * len(train) / y.size)
    return _fit(ranker, follows, take_rows(X, train), y[train]).score(take_rows(X, test), y[test])


def _fit_whole(
    ranker: GibbsRanker, follows: bool, X: Any, y: np.ndarray, evidence: bool
) -> tuple[dict[str, Any], pd.Series]:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        ranker = _fit(clone(ranker), follows, X, y)
    row: dict[str, Any] = {"inverse_temperature": ranker.inverse_temperature_}
    if evidence:
        problem = parts_of(ranker.model_).problem
        row["log_z"], row["log_z_se"] = log_evidence(problem, as_generator(ranker.random_state))
    row |= {"model_size": ranker.inclusion_.sum(), "converged": ranker.diagnose().converged}
    return row, ranker.inclusion_


def _split(cv: Any, codes: np.ndarray, groups: Any, seed: int) -> list[tuple[Any, Any]]:
    if isinstance(cv, int | np.integer):
        check_count("cv", cv, least=2)
        if (fewest := np.bincount(codes).min()) < cv:
            raise ValueError(f"cv={cv} needs as many rows of each class, but one has {fewest}.")
        splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
        cv = splitter(int(cv), shuffle=True, random_state=seed)
    folds = list(check_cv(cv, codes, classifier=True).split(codes[:, None], codes, groups))
    if len(folds) < 2 or any(np.unique(codes[part]).size < 2 for fold in folds for part in fold):
        raise ValueError(
            "cv must give at least two folds, with both classes on both sides of each."
        )
    return folds


def run_trials(
    X: Any,
    y: Any,
    rankers: Mapping[Any, GibbsRanker],
    *,
    followers: Collection[Any] = (),
    evidence: bool,
    cv: Any,
    groups: Any,
    n_jobs: int | None,
    random_state: Any,
    progressbar: bool,
) -> Trials:
    for ranker in rankers.values():
        check_size(X, ranker.dictionary)
    X = consolidated(X)
    read_table(X)
    classes, second, _ = read_binary(y, table_shape(X)[0])
    codes, seed = second.astype(np.intp), int(as_generator(random_state).integers(2**31))
    folds, labels = _split(cv, codes, groups, seed), classes[codes]
    seeded = [
        clone(ranker).set_params(
            progressbar=False,
            random_state=seed if ranker.random_state is None else ranker.random_state,
        )
        for ranker in rankers.values()
    ]
    entrants = [(ranker, name in followers) for name, ranker in zip(rankers, seeded, strict=True)]
    jobs = [delayed(_fit_whole)(*entrant, X, labels, evidence) for entrant in entrants]
    jobs += [delayed(_score_fold)(*one, X, labels, *fold) for fold in folds for one in entrants]
    running = Parallel(n_jobs, return_as="generator")(jobs)
    results = list(
        progress_bar(progressbar, "Fitting", iterable=running, total=len(jobs), unit="fit")
    )

    names = pd.Index(list(rankers), tupleize_cols=False)
    rows, inclusions = zip(*results[: len(names)], strict=True)
    fold_auc = pd.DataFrame(np.reshape(results[len(names) :], (len(folds), -1)), columns=names)
    table = pd.DataFrame(rows, index=names)
    table.insert(0, "auc", fold_auc.mean())
    table.insert(1, "auc_se", fold_auc.sem())
    spent = [
        name
        for name, ranker in rankers.items()
        if is_auto(ranker.draws) and not table["converged"][name]
    ]
    if spent:
        message = f"The sampling budget was spent before convergence for {quote(spent)}."
        warnings.warn(f"{message} Pass a ranker with a larger budget.", ConvergenceWarning, 3)
    inclusion = pd.concat(inclusions, axis=1).set_axis(names, axis=1)
    return Trials(table, inclusion, fold_auc.rename_axis("fold"))
