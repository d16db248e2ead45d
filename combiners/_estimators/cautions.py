"""Find two likely mistakes: a frozen estimator trained on these rows, and a broken batch."""

import warnings
from collections.abc import Sequence

import numpy as np

from concordant._table import Schema

from .._numerics.scaling import centre_and_scale, log_tails, rescale
from .defaults import default_classifiers, default_regressors
from .folds import in_row_order, shuffled_splits
from .members import Member, Sample, fit_members

# A frozen estimator is suspect if its error is below this fraction of the best cross-validated
# error, and a paired z-test confirms the difference. On their own training rows, forests and
# boosting have a ratio of 0 to 0.5.
_ERROR_RATIO, _CRITICAL_Z = 0.6, 3.0
_FOLDS = 5
# A column matters if its squared correlation with the predictions exceeds both this floor and this
# multiple of 1 / n_rows, its expected value under independence.
_MIN_R2, _NULL_MULTIPLE = 0.02, 10
# Enough rows to detect a correlation of that size.
_SAMPLE_ROWS = 2000


def important_columns(
    inputs: np.ndarray, sources: np.ndarray, predictions: np.ndarray
) -> np.ndarray:
    """Return the table's columns that the predictions depend on. Input j encodes `sources[j]`."""
    rows = np.random.default_rng(0).permutation(len(inputs))[:_SAMPLE_ROWS]
    medians = np.median(predictions[rows], axis=1).reshape(len(rows), -1)
    # Correlating absolute values too detects U-shaped effects and interactions.
    outputs = np.hstack(_values_and_magnitudes(medians))
    r_squared = [(outputs.T @ part) ** 2 for part in _values_and_magnitudes(inputs[rows])]
    matters = np.max(r_squared, axis=(0, 1)) > max(_MIN_R2, _NULL_MULTIPLE / len(rows))
    return np.unique(sources[matters])


def warn_if_frozen_saw_rows(
    members: Sequence[Member],
    predictions: np.ndarray,
    sample: Sample,
    clusters: np.ndarray,
    schema: Schema,
    n_jobs: int | None,
) -> None:
    """Warn of frozen estimators that predict these rows far better than cross-validation can."""
    frozen = np.array([member.frozen for member in members])
    if not frozen.any():
        return
    classes = members[0].classes
    errors = _squared_errors(predictions, sample.y, classes)
    suspects = frozen & _much_better(errors, errors[:, ~frozen])
    if not suspects.any():
        return
    # The other members may be weak, or frozen too. So compare with the default estimators.
    defaults, method = (
        (default_regressors, "predict") if classes is None else (default_classifiers, "auto")
    )
    references = [
        Member(name, model.set_params(schema=schema), method, classes)
        for name, model in defaults(0)
        if name != "forest"  # much the slowest
    ]
    strata = None if classes is None else np.unique(sample.y, return_inverse=True)[1]
    n_folds = min(_FOLDS, clusters.max() + 1)
    splits = shuffled_splits(np.arange(len(clusters)), clusters, strata, n_folds, 0)
    found = in_row_order(splits, fit_members(references, sample, splits, n_jobs)[1])
    suspects &= _much_better(errors, _squared_errors(found, sample.y, classes))
    if names := [repr(member.name) for member, bad in zip(members, suspects, strict=True) if bad]:
        warnings.warn(
            f"The frozen estimator {' and '.join(names)} predicts these rows far better than any "
            "model that is cross-validated on them, as if it had been trained on them. If so, the "
            "consensus gives it too much weight, and its errors and intervals are too small: pass "
            "it without FrozenEstimator, or fit the consensus on other rows.",
            UserWarning,
            stacklevel=5,
        )


def _squared_errors(
    predictions: np.ndarray, y: np.ndarray, classes: np.ndarray | None
) -> np.ndarray:
    if classes is None:
        return (predictions - y[:, None]) ** 2
    return ((predictions - (y[:, None] == classes)[:, None]) ** 2).sum(axis=2)


def _much_better(errors: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Tell for each column of `errors` whether it is far below the best column of `references`."""
    if not references.size:
        return np.ones(errors.shape[1], dtype=bool)
    best = references[:, [references.mean(axis=0).argmin()]]
    differences = best - errors
    clear = differences.mean(axis=0) * np.sqrt(len(differences)) > _CRITICAL_Z * differences.std(
        axis=0
    )
    return clear & (errors.mean(axis=0) < _ERROR_RATIO * best.mean())


def _values_and_magnitudes(columns: np.ndarray) -> list[np.ndarray]:
    """Return the columns and their distances from the median, centred and of norm 1."""
    scaled = log_tails(rescale(columns, *centre_and_scale(columns)))
    centred = [part - part.mean(axis=0) for part in (scaled, np.abs(scaled))]
    return [part / (np.linalg.norm(part, axis=0) + 1e-9) for part in centred]
