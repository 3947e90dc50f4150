"""The one look that all the plots of `nn` share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999", "#F0E442"]
MARKERS = "os^DvP*X"
PANELS = "_nn_panels"  # Where axes keep the room that they had, and the panels that share it


def labelled_axes(ax: Axes | None, xlabel: str, ylabel: str, panels: int = 1) -> Axes:
    """The given axes, or new ones with room for so many panels, in our style."""
    if ax is None:
        try:
            import matplotlib.pyplot as plt
        except ImportError:
            raise ImportError("plots need matplotlib: run `pip install matplotlib`") from None
        ax = plt.subplots(figsize=(6, 2.4 + 1.4 * panels), layout="constrained")[1]
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    return ax


def panels_below(ax: Axes, names: list[str]) -> dict[str, Axes]:
    """A panel for each name, in the room that `ax` had. A later call finds the same panels."""
    if not names:
        return {}
    figure = ax.figure
    if PANELS not in vars(ax):
        room = ax.get_subplotspec()
        if room is None:  # The axes were placed by hand.
            left, bottom, right, top = ax.get_position().extents
            room = figure.add_gridspec(left=left, bottom=bottom, right=right, top=top)[0]
        vars(ax)[PANELS] = room, {}
    room, panels = vars(ax)[PANELS]
    for name in names:
        if name not in panels:
            panels[name] = labelled_axes(figure.add_subplot(room, sharex=ax), "epoch", name)
            panels[name].yaxis.label.set_parse_math(False)  # A name may have dollar signs.
    column = [ax, *panels.values()]
    grid = room.subgridspec(len(column), 1)
    for row, panel in enumerate(column):
        panel.set_subplotspec(grid[row])
    for panel in column[:-1]:
        panel.set_xlabel("")
        panel.tick_params(labelbottom=False)
    return {name: panels[name] for name in names}


def next_colour(ax: Axes) -> str:
    """A colour for one more curve."""
    used = {str(line.get_color()) for line in ax.lines}
    return COLOURS[len(used) % len(COLOURS)]


def finish_curves(ax: Axes) -> Axes:
    """Add a legend if any curve has a label, and a log scale if the heights vary widely."""
    heights = np.concatenate([np.asarray(line.get_ydata(), float) for line in ax.lines])
    if len(heights) and heights.min() > 0 and heights.max() > 20 * heights.min():
        ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True)
    if ax.get_legend_handles_labels()[1]:
        ax.legend(frameon=False)
    return ax
