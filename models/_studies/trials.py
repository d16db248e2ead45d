"""Fitting several rankers on shared folds and on all rows, as independent joblib jobs."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from concordant._progress import progress_bar
from concordant._text import quote

from .._estimators.base import Ranker
from .._problem.problem import Sample, build_problem
from .._risk.count import concordance
from .._support.checks import as_generator, is_auto
from .folds import make_folds, shortened


class Trials(NamedTuple):
    table: pd.DataFrame  # a row a ranker, from its fit on all rows
    inclusion: pd.DataFrame  # a column a ranker
    fold_auc: pd.DataFrame  # a column a ranker


def _score_fold(ranker: Ranker, sample: Sample, train: np.ndarray, test: np.ndarray) -> float:
    ranker = shortened(ranker, train.size, sample.rows.size)
    ranker._fit_sample(sample.take(train), calibrate=False)
    held, posterior = sample.take(test), ranker._posterior
    return concordance(held.response, posterior.score(posterior.pick(held.table.values)))


def _fit_whole(ranker: Ranker, sample: Sample, evidence: bool) -> tuple[dict[str, Any], pd.Series]:
    from .._inference.evidence import log_evidence

    ranker = clone(ranker)._fit_sample(sample, calibrate=False)
    row: dict[str, Any] = {"inverse_temperature": ranker.inverse_temperature_}
    if evidence:
        rng = as_generator(ranker.random_state)
        row["log_z"], row["log_z_se"] = log_evidence(ranker._problem, rng)
    row |= {"model_size": ranker.inclusion_.sum(), "converged": ranker.diagnose().converged}
    return row, ranker.inclusion_


def run_trials(
    sample: Sample,
    rankers: Mapping[Any, Ranker],
    *,
    sharing: Collection[Any] = (),
    evidence: bool,
    cv: Any,
    groups: Any,
    n_jobs: int | None,
    random_state: Any,
    progressbar: bool,
) -> Trials:
    """The rankers named in `sharing` all take the least lambda that any of them would choose."""
    seed = int(as_generator(random_state).integers(2**31))
    folds, entrants = make_folds(sample, cv, groups, np.random.default_rng(seed)), {}
    for name, ranker in rankers.items():
        own = seed if ranker.random_state is None else ranker.random_state
        entrants[name] = clone(ranker).set_params(progressbar=False, random_state=own)
        entrants[name]._check_sampler_parameters()
    if len(sharing) > 1:
        alone = (build_problem(sample, entrants[name]._choices()) for name in sharing)
        least = min(problem.inverse_temperature for problem in alone)
        for name in sharing:
            entrants[name].set_params(inverse_temperature=least)
    jobs = [delayed(_fit_whole)(ranker, sample, evidence) for ranker in entrants.values()]
    jobs += [
        delayed(_score_fold)(one, sample, *fold) for fold in folds for one in entrants.values()
    ]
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
    inclusion = pd.concat(inclusions, axis=1).set_axis(names, axis=1).fillna(0.0)
    return Trials(table, inclusion, fold_auc.rename_axis("fold"))
