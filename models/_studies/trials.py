"""Fitting several settings on shared folds and on all rows, as independent joblib jobs."""

import warnings
from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from concordant._text import quote

from .._inference.evidence import log_evidence
from .._inference.fit import fit_posterior
from .._inference.folds import cross_validate, read_folds, with_seeds
from .._inference.settings import Settings
from .._problem.problem import build_problem
from .._problem.sample import Sample
from .._risk.count import concordance
from .._support.checks import as_generator, is_auto
from .._support.parallel import run_jobs
from .procedure import Procedure


class Trials(NamedTuple):
    table: pd.DataFrame  # a row for each of the settings, from its fit on all rows
    inclusion: pd.DataFrame  # a column for each
    fold_auc: pd.DataFrame  # a column for each


def _fit_whole(sample: Sample, settings: Settings, evidence: bool) -> tuple[dict, pd.Series]:
    settings = replace(settings, random_state=deepcopy(settings.random_state))
    problem, posterior = fit_posterior(sample, settings, calibrate=False)
    row: dict[str, Any] = {"inverse_temperature": problem.inverse_temperature}
    if evidence:
        row["log_z"], row["log_z_se"] = log_evidence(problem, as_generator(settings.random_state))
    row |= {"model_size": posterior.inclusion.sum(), "converged": posterior.diagnosis.converged}
    return row, posterior.inclusion


def run_trials(
    sample: Sample,
    candidates: Mapping[Any, Settings],
    *,
    sharing: Collection[Any] = (),
    evidence: bool,
    cv: Any,
    groups: Any,
    n_jobs: int | None,
    random_state: Any,
    progressbar: bool,
) -> Trials:
    """The candidates named in `sharing` all take the least lambda that any of them would choose."""
    seed = int(as_generator(random_state).integers(2**31))
    folds, settings = read_folds(sample, cv, groups, np.random.default_rng(seed)), {}
    for name, given in candidates.items():
        own = seed if given.random_state is None else given.random_state
        settings[name] = replace(given, progressbar=False, random_state=own)
    if len(sharing) > 1:
        least = min(build_problem(sample, settings[name]).inverse_temperature for name in sharing)
        settings |= {name: replace(settings[name], inverse_temperature=least) for name in sharing}
    run = partial(run_jobs, n_jobs=n_jobs, progressbar=progressbar, description="Fitting")
    whole = run([partial(_fit_whole, sample, own, evidence) for own in settings.values()])
    tasks = [
        (Procedure(sample, x, 2).score_fold, with_seeds(folds, [x.random_state] * len(folds)))
        for x in settings.values()
    ]
    tests = [sample.family.refine(sample.response.take(fold.test)) for fold in folds]
    by_fold = [
        [concordance(tests[k], scores[-1, k, fold.test]) for k, fold in enumerate(folds)]
        for scores in cross_validate(tasks, run)
    ]

    names = pd.Index(list(settings), tupleize_cols=False)
    rows, inclusions = zip(*whole, strict=True)
    fold_auc, table = pd.DataFrame(by_fold, index=names).T, pd.DataFrame(rows, index=names)
    table.insert(0, "auc", fold_auc.mean())
    table.insert(1, "auc_se", fold_auc.sem())
    if spent := [x for x in names if is_auto(settings[x].draws) and not table["converged"][x]]:
        message = f"The sampling budget was spent before convergence for {quote(spent)}."
        warnings.warn(f"{message} Pass a ranker with a larger budget.", ConvergenceWarning, 3)
    inclusion = pd.concat(inclusions, axis=1).set_axis(names, axis=1).fillna(0.0)
    return Trials(table, inclusion, fold_auc.rename_axis("fold"))
