"""Bring what an older file holds up to the present format. docs/saving.md lists the differences."""

from typing import Any

import numpy as np

from concordant._table import Schema

from .._outcomes.calibration import Calibration
from .._outcomes.classes import logistic
from .._outcomes.cumulative_link import CumulativeLink
from .._outcomes.curve import Curve
from .._priors.classes import Prior
from .._priors.law import model_law
from .codec import decode, encode

# Format 2 does not hold the prior weight of a searched pair, which is at most this.
_PAIR_WEIGHT = 0.05


def migrate(version: int, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Change a file's header and arrays in place."""
    steps = _from_format_1, _from_format_2, _from_format_3, _from_format_4, _from_format_5
    for step in steps[version - 1 :]:
        step(header, arrays)


def _from_format_1(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Format 1 holds a `GibbsRanker` whose log odds are a straight line in the score."""
    labels, counts = decode(header["classes"]), tuple(decode(header["class_counts"]).tolist())
    line = Curve(np.array([0.0, 1.0]), np.array([0.0, decode(header["slope"])]))
    index, offset = decode(header["positive_index"]), decode(header["offset"])
    fields = {"labels": labels, "positive_index": index, "counts": counts}
    family = {"Classes": encode(fields | {"offset": offset, "curve": line})}
    header |= {"estimator": "GibbsRanker", "scale": family, "signal": None, "pairs": []}
    header["presumed"] = None
    arrays["graded"] = np.zeros_like(arrays["columns"], np.bool_)
    arrays["direction"] = np.zeros_like(arrays["columns"], np.int8)


def _from_format_2(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Format 2 has one prior inclusion for all covariates, and correlated pairs without figures."""
    schema, prior = Schema.from_json(header["schema"]), decode(header["prior"])
    pairs = [pair.name for pair in decode(header["pairs"])]
    names, (forced, share) = [*schema.names, *pairs], header["presumed"] or (None, np.nan)
    inclusion = np.where(np.isin(names, forced or []), 1.0, share)
    known = isinstance(prior, Prior) and header["estimator"] != "Panel"
    if known and (forced is None or prior.weights is not None):
        searched = isinstance(decode(header["parameters"]).get("interactions"), str)
        columns = schema.names, np.arange(len(names)), schema.named, pairs
        law = model_law(prior, *columns, _PAIR_WEIGHT if searched else 1.0)
        inclusion, forced = law.inclusion, [names[j] for j in np.flatnonzero(law.forced)]
    header["forced"], arrays["prior_inclusion"] = forced, inclusion

    correlated = np.unique(arrays["alike_pairs"])
    first, second = np.searchsorted(correlated, arrays["alike_pairs"]).T
    matrix = np.zeros((correlated.size, correlated.size))
    matrix[first, second] = matrix[second, first] = np.nan
    arrays |= {"correlated": correlated, "correlations": matrix}


def _from_format_3(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Format 3 has a curve in place of a cumulative link model, and a signal's standard error."""
    ((kind, fields),) = header["scale"].items()
    fields = decode(fields)
    curve = fields.pop("curve")
    if kind == "Classes":
        fields["calibration"] = Calibration(logistic(curve))
    elif kind == "Survival":
        values, hazard = -fields.pop("times")[::-1], fields.pop("hazard")[::-1]
        values = np.r_[np.nextafter(values[0], -np.inf), values]
        fields["calibration"] = Calibration(
            CumulativeLink("loglog", curve, values, -np.log(hazard))
        )
    else:
        ends = curve.inverse()(np.array([fields["lowest"], fields["highest"]]))
        knots = np.unique(np.r_[ends, curve.knots.clip(*ends)])
        fields["mean"] = Curve.level_beyond(knots, curve(knots))
    header["scale"] = {kind: encode(fields)}
    if signal := header["signal"]:
        signal[1] = max(signal[0] - 0.5, 0.0) / (np.sqrt(2) * signal[1]) if signal[1] else 0.0


def _from_format_4(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Format 4 has no pathways, and its verdict does not test the leading effects."""
    header["leading"], arrays["levels"] = None, np.zeros(0, np.uint8)
    arrays["learned_inclusion"] = np.zeros(0)


def _from_format_5(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Format 5 does not say how the effects go together, nor how strong the pathways are."""
    arrays |= {"dependent": np.zeros(0, np.intp), "dependence": np.zeros((0, 0))}
    arrays["pathway_z"] = np.zeros(0)
