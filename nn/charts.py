"""The plots of `nn`, in one look. Each takes matplotlib axes, or makes them, and returns them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nn.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999", "#F0E442"]
MARKERS = "os^DvP*X"


def plot_losses(
    loss: Sequence[float], validation: Sequence[float], ax: Axes | None, label: str
) -> Axes:
    """Losses against the epoch; the validation loss is dashed."""
    ax = _axes(ax, "epoch", "mean loss")
    style: dict[str, Any] = {"color": _next_colour(ax), "marker": "o" if len(loss) == 1 else None}
    ax.plot(
        range(1, len(loss) + 1), loss, label=label or ("training" if validation else None), **style
    )
    if validation:
        ax.plot(
            range(1, len(loss) + 1), validation, "--", label=f"{label} validation".strip(), **style
        )
    return _finish_curves(ax)


def plot_norms(norms: Floats, ax: Axes | None, label: str) -> Axes:
    """Gradient norms against the layer."""
    ax = _axes(ax, "layer", "norm of the weights' gradient")
    ax.plot(range(1, len(norms) + 1), norms, "o-", color=_next_colour(ax), label=label or None)
    return _finish_curves(ax)


def plot_regions(
    outputs_at: Callable[[Floats], Floats], X: Floats, y: Any, ax: Axes | None
) -> Axes:
    """Points in the plane by class, over the regions that a classifier gives to each class."""
    ax = _axes(ax, "$x_1$", "$x_2$")
    margins = 0.12 * np.ptp(X, axis=0) + (np.ptp(X, axis=0) == 0)
    ticks = np.linspace(X.min(axis=0) - margins, X.max(axis=0) + margins, 150)
    grid = np.stack(np.meshgrid(*ticks.T), axis=-1)
    scores = outputs_at(grid.reshape(-1, 2)).reshape(*grid.shape[:2], -1)
    classes = np.arange(scores.shape[-1])
    if len(classes) == 1:
        classes = np.array([-1 if y.min() < 0 else 0, 1])
        scores = np.concatenate([-scores, scores], axis=-1)
    if y.ndim > 1 or not np.isin(y, classes).all():
        raise ValueError(f"for this model, y must hold the labels {classes.tolist()}")

    for i, label in enumerate(classes):
        colour, marker = COLOURS[i % len(COLOURS)], MARKERS[i % len(MARKERS)]
        lead = scores[..., i] - np.delete(scores, i, axis=-1).max(axis=-1)
        if lead.max() > 0:
            ax.contourf(*ticks.T, lead, [0, lead.max()], colors=[colour], alpha=0.18)
        if lead.min() < 0 < lead.max():
            ax.contour(*ticks.T, lead, [0], colors="grey", linewidths=1)
        points = X[y == label]
        ax.scatter(
            points[:, 0],
            points[:, 1],
            28,
            colour,
            marker=marker,
            edgecolors="white",
            linewidths=0.5,
            label=str(label),
            zorder=3,
        )
    ax.grid(False)
    ax.legend(title="class", frameon=False)
    return ax


def _axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        try:
            import matplotlib.pyplot as plt
        except ImportError:
            raise ImportError("plots need matplotlib: run `pip install matplotlib`") from None
        ax = plt.subplots(figsize=(6, 3.8), layout="constrained")[1]
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    return ax


def _next_colour(ax: Axes) -> str:
    return COLOURS[len({str(line.get_color()) for line in ax.lines}) % len(COLOURS)]


def _finish_curves(ax: Axes) -> Axes:
    heights = np.concatenate([np.asarray(line.get_ydata(), float) for line in ax.lines])
    if len(heights) and heights.min() > 0 and heights.max() > 20 * heights.min():
        ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True)
    if ax.get_legend_handles_labels()[1]:
        ax.legend(frameon=False)
    return ax
