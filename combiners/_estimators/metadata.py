"""Hand weights and groups to a base estimator, with scikit-learn's metadata routing on or off."""

from inspect import Parameter, signature
from typing import Any

from sklearn import config_context, get_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter


def takes_weights(estimator: Any) -> bool:
    """Tell whether an estimator can be fitted with `sample_weight`, or has no need to be."""
    if isinstance(estimator, FrozenEstimator):
        return True
    if isinstance(estimator, Pipeline):
        return takes_weights(estimator[-1])
    passes_on = any(
        parameter.kind is Parameter.VAR_KEYWORD
        for parameter in signature(estimator.fit).parameters.values()
    )
    if not (passes_on or has_fit_parameter(estimator, "sample_weight")):
        return False
    # A search or a wrapper takes weights only if the model inside it does.
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return inner is None or takes_weights(inner)


def fit_with(estimator: Any, X: Any, y: Any, weights: Any, groups: Any) -> None:
    """Fit with any weights, and with the groups if the estimator asks for them."""
    given = {"sample_weight": weights, "groups": groups}
    given = {name: value for name, value in given.items() if value is not None}
    if get_config()["enable_metadata_routing"]:
        asked = get_routing_for_object(estimator).consumes("fit", given)
        if weights is None or "sample_weight" in asked:
            estimator.fit(X, y, **{name: given[name] for name in asked})
            return
    with config_context(enable_metadata_routing=False):
        estimator.fit(X, y, **_by_signature(estimator, given))


def _by_signature(estimator: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Return those of the `given` arguments that `fit` takes, named as they are without routing."""
    if isinstance(estimator, Pipeline):
        return {
            f"{name}__{key}": value
            for name, step in estimator.steps
            if hasattr(step, "fit")
            for key, value in _by_signature(step, given).items()
        }
    taken = {}
    if "sample_weight" in given and takes_weights(estimator):
        taken["sample_weight"] = given["sample_weight"]
    # A search takes groups for a splitter that asks for them.
    if "groups" in given and (
        has_fit_parameter(estimator, "groups")
        or get_routing_for_object(getattr(estimator, "cv", None)).consumes("split", ["groups"])
    ):
        taken["groups"] = given["groups"]
    return taken
