"""What `fit` returns: the losses, epoch by epoch."""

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
    """

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)

    def plot(self, ax: Axes | None = None, label: str = "") -> Axes:
        """Plot the losses against the epoch, and return the axes."""
        ax = charts.labelled_axes(ax, "epoch", "mean loss")
        epochs = range(1, len(self.loss) + 1)
        marker = "o" if len(epochs) == 1 else None  # One point makes no line.
        style: dict[str, Any] = {"color": charts.next_colour(ax), "marker": marker}
        if self.validation_loss:
            ax.plot(epochs, self.loss, label=label or "training", **style)
            dashed_label = f"{label} validation".strip()
            ax.plot(epochs, self.validation_loss, "--", label=dashed_label, **style)
        else:
            ax.plot(epochs, self.loss, label=label or None, **style)
        return charts.finish_curves(ax)

    def __repr__(self) -> str:
        change = f", loss {self.loss[0]:.4g} -> {self.loss[-1]:.4g}" if self.loss else ""
        return f"History({len(self.loss)} epochs{change})"
