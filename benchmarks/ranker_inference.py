"""Whether the ranker's inclusion probabilities and certificates can be trusted."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from benchmarks import ranker_peers as peers
from benchmarks.data import COUNTS, TABULAR, WIDE
from benchmarks.ranker_accuracy import binary
from benchmarks.simulations import TRUE_COLUMNS, paper_chance, paper_sample, sparse_truth
from benchmarks.timing import timed
from concordant import GibbsRanker
from concordant.models import certify


def seeds(data: Path | None, quick: bool) -> pd.DataFrame:
    """Two default fits on all rows: the largest gap in inclusion, the verdicts and the CPU time.

    The second has another seed, its rows and columns reversed, and its labels swapped.
    """
    peers.warm_up()
    rows = {}
    for name in WIDE[:1] if quick else WIDE + COUNTS + TABULAR:
        X, y = binary(data, name)
        tables = enumerate([(X, y), (X.iloc[::-1, ::-1], ~y[::-1])], 1)
        runs = [timed(partial(peers.ranker, *table, random_state=seed)) for seed, table in tables]
        (one, two), seconds = zip(*runs, strict=True)
        rows[name] = {
            "largest gap": (one.inclusion_ - two.inclusion_).abs().max(),
            "same λ and prior": (one.inverse_temperature_, one.prior_)
            == (two.inverse_temperature_, two.prior_),
            "both converged": one.diagnose().converged and two.diagnose().converged,
            "seconds": np.mean(seconds),
        }
    return pd.DataFrame(rows).T


def selection(data: Path | None, quick: bool) -> pd.DataFrame:
    """Default fits on simulated data: sparse truths, and a copied column."""
    true, false, gaps = 0, 0, []
    shapes = [(100, 2000, 0.0), (200, 1000, 0.6), (500, 30, 0.6)]
    for seed, (n, d, correlation) in enumerate(shapes * (1 if quick else 8)):
        sure = peers.ranker(*sparse_truth(n, d, seed, correlation)).inclusion_.to_numpy() > 0.9
        true, false = true + sure[TRUE_COLUMNS].sum(), false + np.delete(sure, TRUE_COLUMNS).sum()
    for n, d in [(100, 2000), (5000, 20)]:
        X, y = sparse_truth(n, d, 0)
        inclusion = peers.ranker(np.c_[X, X[:, 0]], y).inclusion_
        gaps.append(abs(inclusion.iloc[0] - inclusion.iloc[-1]))
    figures = {
        "sparse truths: covariates over 0.9 that are true": f"{true} of {true + false}",
        "a copied signal column: largest gap between the copies": round(max(gaps), 3),
    }
    return pd.Series(figures, name="result").to_frame()


def added_noise(data: Path | None, quick: bool) -> pd.DataFrame:
    """Six normal and two five-level columns of noise beside a real table; 20 repeats."""
    rows = {}
    for name in ["pima", "saheart", "german_credit", "credit_data"][: 1 if quick else None]:
        (X, y), found = binary(data, name), []
        for seed in range(2 if quick else 20):
            rng = np.random.default_rng(seed)
            noise = {f"normal {i}": rng.normal(size=y.size) for i in range(6)}
            noise |= {f"levels {i}": rng.choice(list("abcde"), y.size) for i in range(2)}
            found += peers.ranker(X.assign(**noise), y).inclusion_[list(noise)].tolist()
        rows[name] = [len(found), *(sum(p > bar for p in found) for bar in (0.5, 0.9))]
    return pd.DataFrame(rows, index=["noise columns", "over 0.5", "over 0.9"]).T


def paper(data: Path | None, quick: bool) -> pd.DataFrame:
    """Guedj and Robbiano's synthetic test with 1,000 training and 2,000 test rows; 20 repeats."""
    rows = []
    for seed in range(2 if quick else 20):
        rng = np.random.default_rng(seed)
        fitted, (X, y) = peers.ranker(*paper_sample(1000, rng)), paper_sample(2000, rng)
        auc, best = fitted.score(X, y), roc_auc_score(y, paper_chance(X))
        chosen = np.flatnonzero(fitted.inclusion_ > 0.5).tolist()
        rows.append([auc, best, best - auc, {2, 4} <= set(chosen), chosen == [2, 4]])
    columns = ["AUC", "oracle", "gap", "x3 and x5 selected", "and nothing else"]
    return pd.DataFrame(rows, columns=columns).mean().to_frame().T


def certificate(data: Path | None, quick: bool) -> pd.DataFrame:
    """Bounds at 95% confidence; in simulation, how often they are below the true AUC."""
    rows, held = {}, []
    X, y = sparse_truth(10_000, 40, seed=1000)
    for seed in range(3 if quick else 100):
        found = certify(
            *sparse_truth(300, 40, seed), GibbsRanker(progressbar=False), random_state=seed
        )
        ranks = rankdata(found.ranker.score_draws(X, found.weights.size), axis=1)
        auc = (ranks[:, y].mean(axis=1) - (y.sum() + 1) / 2) / (~y).sum()
        held.append([found.auc_bound, found.holdout_bound, found.auc_bound <= found.weights @ auc])
    rows[f"{len(held)} simulations, 300 x 40"] = np.mean(held, axis=0)
    for name in ("wdbc", "spambase", "pima", "golub_leukemia") if data else ():
        found = certify(*binary(data, name), GibbsRanker(progressbar=False), random_state=0)
        rows[name] = [found.auc_bound, found.holdout_bound, np.nan]
    return pd.DataFrame(rows, index=["PAC-Bayes bound", "hold-out bound", "share that held"]).T


SUITES = {
    "seeds": seeds,
    "selection": selection,
    "added_noise": added_noise,
    "paper": paper,
    "certificate": certificate,
}
