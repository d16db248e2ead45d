"""Draw the explanations of a consensus fit."""

from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from concordant._text import plain

if TYPE_CHECKING:
    import pandas as pd

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_BLUE, _ORANGE = "#0072B2", "#E69F00"
# Bars are cut off at this multiple of the median error, or an outlier would hide the rest.
_CUTOFF = 4


def draw_estimators(summary: "pd.DataFrame", measure: str, ax: Axes | None) -> Axes:
    """Draw each estimator's error as a bar labelled with its influence; the consensus is last."""
    if ax is None:
        ax = plt.subplots(figsize=(7, 1.2 + 0.45 * len(summary)), layout="constrained")[1]
    errors, influences = summary["error"].to_numpy(), summary["influence"].to_numpy()
    cap = _CUTOFF * np.median(errors) or np.inf
    shown, places = np.minimum(errors, cap), np.arange(len(errors))
    bars = ax.barh(places, shown, color=[_BLUE] * (len(errors) - 1) + [_ORANGE])
    labels = [
        f"{error:.4g}"
        + (" (cut off)" if error > cap else "")
        + ("" if np.isnan(influence) else f"\ninfluence {influence:.0%}")
        for error, influence in zip(errors, influences, strict=True)
    ]
    ax.bar_label(bars, labels, padding=4, fontsize="small")
    ax.set_yticks(places, [plain(name, 28) for name in summary.index])
    ax.set(xlim=(0, 1.55 * shown.max() or 1), ylim=(len(errors) - 0.4, -0.6))
    ax.set(xlabel=f"Held-out {measure}", ylabel="Base estimator")
    return ax


def draw_error_surface(
    surface: tuple[np.ndarray, np.ndarray, np.ndarray],
    fitted: tuple[float, float],
    measure: str,
    flat: bool,
    ax: Axes | None,
) -> Axes:
    """Draw the error over the two bandwidths, and mark the fitted pair."""
    if ax is None:
        ax = plt.subplots(figsize=(6.4, 4.8), layout="constrained")[1]
    alphas, betas, errors = surface
    # The root spreads the colours over the differences near the minimum, which matter most.
    colours = PowerNorm(0.5, errors.min(), max(errors.max(), 1.01 * errors.min()))
    mesh = ax.pcolormesh(_edges(alphas), _edges(betas), errors.T, cmap="viridis_r", norm=colours)
    ax.figure.colorbar(mesh, ax=ax, label=f"Held-out {measure}")
    star = np.minimum(fitted, [alphas[-1], betas[-1]])
    ax.plot(*star, "*", color="white", markeredgecolor="black", markersize=16, label="Fitted")
    ax.legend(loc="upper right")
    ax.set(xscale="log", xlabel="alpha: bandwidth of the inputs (larger matters less)")
    ax.set(yscale="log", ylabel="beta: bandwidth of the predictions")
    if flat:
        ax.set_title("No local correction helped, so neither bandwidth matters", fontsize="medium")
    return ax


def _edges(centres: np.ndarray) -> np.ndarray:
    half_step = np.sqrt(centres[1] / centres[0])
    return np.append(centres / half_step, centres[-1] * half_step)
