"""Warn of two slips that no check can prove: a frozen estimator's old rows, and changed units."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from concordant._cautions import warn_if_outside
from concordant._table import Schema

from .._numerics.scaling import centre_and_scale, rescale, soften_tails
from .defaults import default_classifiers, default_regressors
from .folds import dealt_splits, in_row_order
from .members import Member, Sample, fit_members

# A frozen estimator is suspect below this share of the best cross-validated error, if it leads by
# this many standard errors. Forests and boosting have 0 to 0.5 of it on their own training rows.
_TOO_GOOD, _CLEARLY = 0.6, 3.0
_FOLDS = 5
# A column matters if it explains this share of the predictions' variance, and 10 times its due.
_MATTERS, _OVER_CHANCE = 0.02, 10
# Rows enough to see such a share.
_SAMPLE_ROWS = 2000


class Ranges(NamedTuple):
    """The training range of each column that the predictions depend on."""

    columns: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(
        cls, values: np.ndarray, inputs: np.ndarray, sources: np.ndarray, predictions: np.ndarray
    ) -> Self:
        """Find the ranges. Column j of `inputs` encodes column `sources[j]` of `values`."""
        rows = np.random.default_rng(0).permutation(len(values))[:_SAMPLE_ROWS]
        answers = np.median(predictions[rows], axis=1).reshape(len(rows), -1)
        # Sizes as well as signs, which shows bends and interactions too.
        outputs = np.hstack(_signed_and_sized(answers))
        shares = [(outputs.T @ part) ** 2 for part in _signed_and_sized(inputs[rows])]
        matters = np.max(shares, axis=(0, 1)) > max(_MATTERS, _OVER_CHANCE / len(rows))
        columns = np.unique(sources[matters])
        return cls(columns, np.nanmin(values[:, columns], 0), np.nanmax(values[:, columns], 0))

    def warn_if_outside(self, X: Any, schema: Schema, stacklevel: int) -> None:
        names = [schema.names[column] for column in self.columns]
        values = schema.read(X, self.columns)
        warn_if_outside(values, self.low, self.high, names, stacklevel=stacklevel + 1)


def warn_if_frozen_saw_rows(
    members: Sequence[Member],
    predictions: np.ndarray,
    sample: Sample,
    units: np.ndarray,
    schema: Schema,
    n_jobs: int | None,
) -> None:
    """Warn of frozen estimators that predict these rows far better than cross-validation can."""
    frozen = np.array([member.frozen for member in members])
    if not frozen.any():
        return
    classes = members[0].classes
    errors = _squared_errors(predictions, sample.y, classes)
    suspects = frozen & _far_ahead(errors, errors[:, ~frozen])
    if not suspects.any() or units.max() + 1 < _FOLDS:
        return
    # The other members may be weak, or frozen too. The defaults show what the table allows.
    defaults, method = (
        (default_regressors, "predict") if classes is None else (default_classifiers, "auto")
    )
    rivals = [
        Member(name, model.set_params(schema=schema), method, classes)
        for name, model in defaults(0)
        if name != "forest"  # much the slowest
    ]
    strata = None if classes is None else np.unique(sample.y, return_inverse=True)[1]
    splits = dealt_splits(np.arange(len(units)), units, strata, _FOLDS, 0)
    found = in_row_order(splits, fit_members(rivals, sample, splits, n_jobs)[1])
    suspects &= _far_ahead(errors, _squared_errors(found, sample.y, classes))
    if names := [repr(member.name) for member, bad in zip(members, suspects, strict=True) if bad]:
        warnings.warn(
            f"The frozen estimator {' and '.join(names)} predicts these rows far better than any "
            "model that is cross-validated on them, as if it had been trained on them. If so, the "
            "consensus trusts it too much, and its errors and intervals are too small: pass it "
            "without FrozenEstimator, or fit the consensus on other rows.",
            UserWarning,
            stacklevel=5,
        )


def _squared_errors(
    predictions: np.ndarray, y: np.ndarray, classes: np.ndarray | None
) -> np.ndarray:
    if classes is None:
        return (predictions - y[:, None]) ** 2
    return ((predictions - (y[:, None] == classes)[:, None]) ** 2).sum(axis=2)


def _far_ahead(errors: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """Tell for each column of `errors` whether it is clearly far below every column of `rivals`."""
    if not rivals.size:
        return np.ones(errors.shape[1], dtype=bool)
    best = rivals[:, [rivals.mean(axis=0).argmin()]]
    leads = best - errors
    clear = leads.mean(axis=0) * np.sqrt(len(leads)) > _CLEARLY * leads.std(axis=0)
    return clear & (errors.mean(axis=0) < _TOO_GOOD * best.mean())


def _signed_and_sized(columns: np.ndarray) -> list[np.ndarray]:
    """Return the columns and their distances from the median, centred and of norm 1."""
    scaled = soften_tails(rescale(columns, *centre_and_scale(columns)))
    centred = [part - part.mean(axis=0) for part in (scaled, np.abs(scaled))]
    return [part / (np.linalg.norm(part, axis=0) + 1e-9) for part in centred]
