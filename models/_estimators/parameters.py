"""Let scikit-learn's searches reach into a prior, as in ``prior__expected_size``."""

from dataclasses import fields, replace
from typing import Any, Self

from sklearn.base import BaseEstimator

from concordant._text import quote

from .._priors.classes import AutoPrior, Prior
from .._support.checks import is_auto

_PREFIX = "prior__"


def _settings(prior: Any) -> dict[str, Any]:
    prior = AutoPrior() if is_auto(prior) else prior
    own = fields(prior) if isinstance(prior, Prior) else ()
    return {field.name: getattr(prior, field.name) for field in own}


class PriorParameters(BaseEstimator):
    """Priors are frozen, so setting one's parameter replaces it. "auto" is an `AutoPrior`."""

    prior: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add the prior's, as ``prior__<name>``.

        Returns
        -------
        dict
            The values by name.
        """
        inner = _settings(self.prior) if deep else {}
        return super().get_params(deep) | {_PREFIX + name: x for name, x in inner.items()}

    def set_params(self, **params: Any) -> Self:
        """Set parameters, the prior's among them.

        Parameters
        ----------
        **params : dict
            The values by name.

        Returns
        -------
        self
            The ranker.
        """
        names = [name for name in params if name.startswith(_PREFIX)]
        inner = {name.removeprefix(_PREFIX): params.pop(name) for name in names}
        prior = params.get("prior", self.prior)
        known = _settings(prior)
        if unknown := inner.keys() - known.keys():
            raise ValueError(
                f"The prior {prior!r} has no parameter {quote(sorted(unknown))}; it has "
                f"{quote(known, most=len(known)) or 'none'}."
            )
        if any(x is not known[name] for name, x in inner.items()):
            params["prior"] = replace(AutoPrior() if is_auto(prior) else prior, **inner)
        return super().set_params(**params)
