"""The short summary that a fitted ranker shows in a notebook."""

import html

from .effects import summary
from .posterior import Posterior

_SHOWN = 8


def report(posterior: Posterior, title: str, prior: object) -> str:
    n_chains, length = posterior.run.risk.shape
    n_columns = len(posterior.schema.names)
    pairs = f" and {len(posterior.pairs):,} pairs" * bool(posterior.pairs)
    lines = [
        f"Ranks {posterior.family.describe()}, "
        f"with {posterior.draws.sizes.mean():.1f} of {n_columns:,} covariates{pairs} "
        "on average.",
        f"Prior {prior!r}, λ = {posterior.inverse_temperature:.4g}, {n_chains} × {length:,} draws.",
        *repr(posterior.diagnosis).splitlines(),
    ]
    text = "<br>".join(map(html.escape, lines))
    table = summary(posterior, _SHOWN).rename_axis(None)
    return (
        # The classes stop MathJax from reading a name such as "$a$" as mathematics.
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{html.escape(title)}</strong><br>'
        f"{text}</p>{table.to_html(float_format='{:.3f}'.format, na_rep='')}</div>"
    )
