"""What `fit` returns: the losses and the metrics, epoch by epoch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from nn import charts

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(repr=False)
class History:
    """How training went.

    Attributes:
        loss: Each epoch's mean loss over its batches, without the weight decay.
        validation_loss: The mean loss on the validation data after each epoch, if it was given.
        metrics: Each metric's means, by its name, from the same outputs as `loss`.
        validation_metrics: Likewise, from the same outputs as `validation_loss`.
    """

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    metrics: dict[str, list[float]] = field(default_factory=dict)
    validation_metrics: dict[str, list[float]] = field(default_factory=dict)

    @property
    def best_epoch(self) -> int | None:
        """The first epoch with the least validation loss, counting from 1, if there is any."""
        losses = self.validation_loss
        return losses.index(min(losses)) + 1 if losses else None

    def plot(self, ax: Axes | None = None, label: str = "") -> Axes:
        """Plot the losses against the epoch, and return their axes. Each metric goes below."""
        ax = charts.labelled_axes(ax, "epoch", "mean loss", panels=1 + len(self.metrics))
        colour = charts.next_colour(ax)
        _plot_pair(ax, self.loss, self.validation_loss, label, colour)
        for name, panel in charts.panels_below(ax, list(self.metrics)).items():
            _plot_pair(panel, self.metrics[name], self.validation_metrics.get(name), label, colour)
        return charts.finish_curves(ax)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """A pickle from version 0.1.0 has no metrics."""
        vars(self).update(vars(History()) | attributes)

    def __repr__(self) -> str:
        change = f", loss {self.loss[0]:.4g} -> {self.loss[-1]:.4g}" if self.loss else ""
        return f"History({len(self.loss)} epochs{change})"


def _plot_pair(
    ax: Axes, training: list[float], validation: list[float] | None, label: str, colour: str
) -> None:
    epochs = range(1, len(training) + 1)
    marker = "o" if len(epochs) == 1 else None  # One point makes no line.
    style: dict[str, Any] = {"color": colour, "marker": marker}
    if validation:
        ax.plot(epochs, training, label=label or "training", **style)
        ax.plot(epochs, validation, "--", label=f"{label} validation".strip(), **style)
    else:
        ax.plot(epochs, training, label=label or None, **style)
