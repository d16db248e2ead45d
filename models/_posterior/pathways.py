"""What a fit with a `GroupedPrior` says about each pathway."""

import numpy as np
import pandas as pd

from .._priors.classes import GroupedPrior, Prior
from .._priors.law import pathway_columns
from .credible_sets import raises_odds
from .diagnosis import CLEAR
from .inclusion import Inclusion, Records
from .posterior import Posterior

# On few rows, held-out scores often miss a signal of many weak effects. A pathway with this
# probability is found without them.
_DECISIVE = 0.95


def pathway_table(posterior: Posterior, prior: Prior) -> pd.DataFrame:
    levels, schema, before = posterior.run.levels, posterior.schema, posterior.prior
    if not isinstance(prior, GroupedPrior) or levels is None or before is None:
        raise ValueError(f"pathways needs a fit with a GroupedPrior, but this one had {prior!r}.")
    free = (before.probability > 0) & ~np.isin(posterior.all_names, before.forced)
    members = [x[free[x]] for x in pathway_columns(prior, schema.names, schema.named)]
    table = pd.DataFrame(
        {"size": [x.size for x in members]}, pd.Index(list(prior.pathways), tupleize_cols=False)
    )
    for name, inclusion in ("rate", posterior.inclusion), ("prior_rate", before.probability):
        totals = [np.asarray(inclusion)[x].sum() for x in members]
        table[name] = totals / table["size"].where(table["size"] > 0)

    enriched = levels[..., :-1].reshape(-1, len(members)) > 0
    records = Records(enriched.sum(axis=1), enriched.nonzero()[1])
    probability, error, _ = Inclusion.estimate(len(members), len(levels), records)
    found = raises_odds(np.array(prior.enriched), probability)
    if signal := posterior.signal:
        found &= signal.measured and not signal.only_forced
    found &= probability > (_DECISIVE if signal and not signal.clear else 0.5)
    if posterior.pathway_z is not None:
        # A signal that is spread over all columns can enrich any large block, for its size alone.
        found &= posterior.pathway_z > CLEAR
    table = table.assign(enriched=probability, prior=prior.enriched, mcse=error, found=found)
    return table.rename_axis("pathway").sort_values("enriched", ascending=False, kind="stable")
