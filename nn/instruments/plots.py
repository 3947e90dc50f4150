"""A classifier's decision boundary, plotted under its data."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from nn import charts, frames
from nn.arrays import Floats
from nn.module import Module
from nn.training import data
from nn.training.prediction import predict

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_decision_boundary(model: Module, X: Any, y: Any, ax: Axes | None = None) -> Axes:
    """Plot a two-input classifier's regions under the data, and return the axes.

    A model with one output is split at 0; one with several picks its largest.
    """
    X, y = data.examples(X, y, frames.columns_of(model))
    if X.shape[1:] != (2,):
        raise ValueError(
            f"a decision boundary needs rows of two inputs, not of shape {X.shape[1:]}"
        )
    return _plot_regions(lambda grid: predict(model, grid), X, y, ax)


def _plot_regions(
    outputs_at: Callable[[Floats], Floats], X: Floats, y: Any, ax: Axes | None
) -> Axes:
    """Points in the plane by class, over the regions that a classifier gives to each class."""
    ax = charts.labelled_axes(ax, "$x_1$", "$x_2$")
    spans = np.ptp(X, axis=0)
    margins = np.where(spans > 0, 0.12 * spans, 1)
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
        colour = charts.COLOURS[i % len(charts.COLOURS)]
        marker = charts.MARKERS[i % len(charts.MARKERS)]
        # A class's region is where its score leads the best of the others.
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
