"""Convergence diagnostics, and advice for when they fail."""

import html
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .draws import Run
from .inclusion import LEAST_DRAWS, Inclusion

MOST_R_HAT = 1.01
# As in ArviZ, each chain needs the second number, and the tail ESS is that of these quantiles.
LEAST_ESS, _ESS_A_CHAIN, _TAILS = 400.0, 100, (0.055, 0.945)
_TIE_BREAK = 1e-12
_REMEDY = "Fit again with draws='auto' or, if that was the setting, a larger budget."
# Two runs then differ by 0.05 on a covariate only if that is over three standard errors.
MOST_ERROR = 0.011
# Chains that agree within their error still fall this far apart about once in a hundred.
MOST_SPREAD = 0.1
# In standard errors: chance gets this far in about one fit in twenty.
CLEAR = 1.645
UNMEASURED = (
    "Whether there is a signal is unknown: once groups and copies are kept whole in the folds, "
    "too few of them, or of the pairs of rows with different outcomes, are left to test it."
)


class Signal(NamedTuple):
    """How well held-out scores rank the training rows."""

    concordance: float  # NaN if no rows could be held out
    strength: float  # its excess over one half, in standard errors
    only_forced: bool = False  # the pilot saw nothing that the forced covariates do not explain

    @property
    def measured(self) -> bool:
        return not np.isnan(self.concordance)

    @property
    def clear(self) -> bool:
        return bool(self.strength > CLEAR)

    @property
    def shrinkage(self) -> float:
        """The positive-part James-Stein factor 1 - 1 / z^2, where z is the `strength`."""
        return 1 - 1 / max(self.strength, 1.0) ** 2


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The convergence diagnostics of a fit. Printing it gives the verdict in words.

    The parameters are also the attributes.

    Parameters
    ----------
    converged : bool
        Whether R-hat is at most 1.01 and each ESS at least 400 for all of `quantities`, and
        every inclusion probability has an error of at most 0.011 and a spread of at most 0.1.
    problems : tuple of str
        Each test that failed.
    advice : str
        What to do next.
    quantities : DataFrame
        ArviZ's ``r_hat``, ``ess_bulk`` and ``ess_tail`` for the risk, the model size, some training
        rows' scores, the two leading effects and the most doubtful indicator. A quantity that is
        the same in every draw has NaN, and passes.
    inclusion : DataFrame
        For each covariate that was ever included, most likely first: ``inclusion``, its Monte
        Carlo error ``mcse`` by batch means, and ``spread``, the range of the chains' estimates.
    acceptance : Series
        The share of proposals accepted, for each kind of move that was tried.
    shortfall : float
        Roughly how many times more draws would pass; at most 1 when converged.
    held_out : float, default=nan
        The concordance (for two classes, the AUC) of five-fold scores of the training rows. NaN if
        no rows could be held out.
    signal : bool or None, default=None
        Whether that is clearly above one half. None if it is unknown.
    cautions : tuple of str, default=()
        What to know before using the predictions, such as that hazards are not proportional.
    """

    converged: bool
    problems: tuple[str, ...]
    advice: str
    quantities: pd.DataFrame
    inclusion: pd.DataFrame
    acceptance: pd.Series
    shortfall: float
    held_out: float = np.nan
    signal: bool | None = None
    cautions: tuple[str, ...] = ()

    def __repr__(self) -> str:
        verdict = "Converged." if self.converged else "Not converged."
        lines = [verdict, *(f"- {problem}" for problem in self.problems), self.advice]
        if self.signal is False:
            lines.append(
                f"The data show no signal: held-out scores have a concordance of "
                f"{self.held_out:.2f}, which chance could give. Do not report the ranking, or the "
                "leading covariates, as findings."
            )
        return "\n".join([*lines, *self.cautions])

    def _repr_html_(self) -> str:
        tables = (self.quantities, self.inclusion.head(), self.acceptance.to_frame().T)
        text = html.escape(repr(self)).replace("\n", "<br>")
        body = "".join(table.to_html(float_format="{:.3f}".format) for table in tables)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{text}</p>{body}</div>'


def without_ties(draws: np.ndarray) -> np.ndarray:
    """ArviZ ranks tied draws chain by chain, so its rank test would fail chains that agree."""
    noise = np.random.default_rng(0).random(draws.shape[1::-1]).T
    return draws + _TIE_BREAK * noise.reshape(noise.shape + (1,) * (draws.ndim - 2))


def _mixing(trace: np.ndarray, as_shown: bool) -> tuple[float, float, float]:
    """Return R-hat, and the bulk and tail ESS; if `as_shown`, no better than ArviZ will find."""
    from arviz_stats.base import array_stats  # Slow to import, and scoring does not need it.

    # A score that depends on one binary covariate is constant only up to rounding.
    if trace.shape[1] < LEAST_DRAWS or np.ptp(trace) <= 1e-5 * np.abs(trace).max():
        return np.nan, np.nan, np.nan
    tied = as_shown and np.unique(trace).size < trace.size
    forms = [trace, without_ties(trace)] if tied else [trace]
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = max(map(array_stats.rhat, forms)) if len(trace) > 1 else np.nan
        tail = array_stats.ess(forms[-1], method="tail", prob=_TAILS) if as_shown else np.nan
        return float(r_hat), float(min(map(array_stats.ess, forms))), float(tail)


def judge(
    traces: dict[str, np.ndarray],
    estimates: Inclusion,
    names: Any,
    acceptance: pd.Series,
    as_shown: bool = True,
    remedy: str = _REMEDY,
) -> Diagnosis:
    """Judge draws; `traces` are (chain, draw) arrays, and `names` label the covariates."""
    quantities = pd.DataFrame(
        [_mixing(trace, as_shown) for trace in traces.values()],
        index=list(traces),
        columns=["r_hat", "ess_bulk", "ess_tail"],
    )
    (mean, error, spread), (n_chains, length) = estimates, traces["risk"].shape
    inclusion = pd.DataFrame(
        {"inclusion": mean, "mcse": error, "spread": spread},
        index=pd.Index(names, name="covariate"),
    ).sort_values("inclusion", ascending=False, kind="stable")

    # For each test: the figures, how many times more draws each needs, and the message.
    r_hat, ess = quantities["r_hat"], np.fmin(quantities["ess_bulk"], quantities["ess_tail"])
    least = max(LEAST_ESS, _ESS_A_CHAIN * n_chains * as_shown)
    tests = [
        (r_hat, (r_hat - 1) / (MOST_R_HAT - 1), f"R-hat of {{}} is {{:#.4g}}, above {MOST_R_HAT}."),
        (ess, least / ess, f"The ESS of {{}} is {{:.0f}}, below {least:.0f}."),
        (
            inclusion["mcse"],
            (inclusion["mcse"] / MOST_ERROR) ** 2,
            f"The inclusion of {{!r}} has a Monte Carlo error of {{:.3f}}, above {MOST_ERROR}.",
        ),
        (
            inclusion["spread"],
            (inclusion["spread"] / MOST_SPREAD) ** 2,
            f"The chains differ on the inclusion of {{!r}} by {{:.2f}}, above {MOST_SPREAD}.",
        ),
    ]
    problems, shortfall = [], 0.0
    for figures, need, complaint in tests:
        if need.max() > 1:
            problems.append(complaint.format(need.idxmax(), figures[need.idxmax()]))
        shortfall = float(np.fmax(shortfall, need.max()))

    if n_chains < 2 or length < LEAST_DRAWS:
        problems.insert(0, f"A verdict needs at least 2 chains of {LEAST_DRAWS} draws.")
        advice = "Fit again with draws='auto' and chains=4." if remedy == _REMEDY else remedy
    elif inclusion["spread"].max() > 0.5 or r_hat.max() > 1.2:
        advice = (
            "The chains are in different places, so do not report these inclusion probabilities. "
            f"{remedy} Or lower inverse_temperature."
        )
    elif problems:
        advice = f"About {max(shortfall, 1.5):.2g} times as much sampling should pass. {remedy}"
    else:
        worst = np.max(error, initial=0.0)
        advice = f"Every inclusion probability has a Monte Carlo error of at most {worst:.3f}."
    shown = quantities if as_shown else quantities.iloc[:, :2], inclusion, acceptance
    return Diagnosis(not problems, tuple(problems), advice, *shown, shortfall)


def diagnose_run(
    run: Run,
    names: Any,
    signal: Signal | None = None,
    cautions: tuple[str, ...] = (),
    remedy: str = _REMEDY,
) -> Diagnosis:
    """Judge a run whose draws' covariates have these names."""
    traces = {"risk": run.risk, "model_size": run.draws.by_chain(run.draws.sizes)}
    traces |= {f"the score of row {row}": run.scores[..., i] for i, row in enumerate(run.watched)}
    moves = [name.removesuffix("_tried") for name in run.stats if name.endswith("_tried")]
    acceptance = {
        move: run.stats[f"{move}_accepted"].sum() / tried
        for move in moves
        if (tried := run.stats[f"{move}_tried"].sum())
    }
    accepted = pd.Series(acceptance, name="acceptance", dtype=float)
    traces |= run.leading or {}
    verdict = judge(traces, run.inclusion, names, accepted, run.leading is not None, remedy)
    if signal is None:
        return verdict
    if not signal.measured:
        return replace(verdict, cautions=(UNMEASURED,))
    return replace(verdict, held_out=signal.concordance, signal=signal.clear, cautions=cautions)
