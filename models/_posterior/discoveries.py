"""What can be claimed: the credible sets that keep within a false discovery rate."""

import html
from typing import Any

import numpy as np
import pandas as pd

from .._support.checks import check_number
from .credible_sets import Correlations, credible_sets
from .diagnosis import UNMEASURED
from .posterior import Posterior

_COLUMNS = {
    "covariates": object,
    "probability": float,
    "fdr": float,
    "forced": bool,
    "size": int,
    "least_correlation": float,
    "by_missingness": bool,
}
# A prior that expects more covariates than this spreads each effect over correlated ones.
_MANY_COVARIATES = 20


class Discoveries(pd.DataFrame):
    """A DataFrame that prints its ``attrs["note"]``, which says why it has no finding."""

    def __repr__(self) -> str:
        note = self.attrs.get("note", "")
        return note if note and self.empty else f"{note}\n{super().__repr__()}".lstrip("\n")

    def _repr_html_(self) -> str:
        note = self.attrs.get("note", "")
        return f"<p>{html.escape(note)}</p>" * bool(note) + (super()._repr_html_() or "")


def _why_none(posterior: Posterior, expected: float, n_free: int) -> str:
    if not n_free:
        return "The prior forces every covariate in."
    if posterior.signal is not None and not posterior.signal.measured:
        return UNMEASURED
    if posterior.signal is not None and not posterior.signal.clear:
        return "The data show no signal: held-out scores rank the rows no better than chance could."
    if expected > _MANY_COVARIATES:
        return (
            f"This fit's prior expected about {expected:.0f} covariates, which suits prediction "
            "but lets none stand out. Use concordant.models.discover, which fits for findings."
        )
    if posterior.prior and posterior.prior.forced:
        return "No covariate, and no small set of them, clearly adds to the forced ones."
    if n_free > _MANY_COVARIATES:
        return (
            "There is a signal, but it is spread over many covariates, or too weak to pin on a few."
        )
    return "There is a signal, but too little evidence for any one covariate or set."


def discoveries(posterior: Posterior, known: Correlations, fdr: float) -> pd.DataFrame:
    check_number("fdr", fdr, below=1)
    if (prior := posterior.prior) is None:
        raise ValueError("This ranker's file does not say what its prior forced in. Refit it.")
    signal = posterior.signal
    clear = signal is None or (signal.clear and not signal.only_forced)
    # Sets that are surer than the list must be on average leave room for some that are less sure.
    sets = credible_sets(posterior, known, 1 - fdr / 2) if clear else []
    sets.sort(key=lambda x: (-x.probability, -posterior.mean_sizes[x.members].sum()))
    rates = np.cumsum([1 - x.probability for x in sets]) / np.arange(1, len(sets) + 1)
    rows: list[tuple[Any, ...]] = []
    for (members, probability, least), rate in zip(sets, rates, strict=True):
        if rate <= fdr:
            names = tuple(posterior.names[j] for j in members)
            missingness = posterior.is_missingness(members[0])
            rows.append((names, probability, rate, False, len(names), least, missingness))
    forced = [((name,), np.nan, np.nan, True, 1, 1.0, False) for name in prior.forced]
    table = Discoveries(pd.DataFrame(rows + forced, columns=list(_COLUMNS)).astype(_COLUMNS))
    if not rows:
        expected = prior.probability.sum() - len(forced)
        n_free = int(np.count_nonzero(prior.probability)) - len(forced)
        table.attrs["note"] = f"No finding. {_why_none(posterior, expected, n_free)}"
    return table
