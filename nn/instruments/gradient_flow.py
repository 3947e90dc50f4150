"""How the gradient fares with depth."""

from __future__ import annotations

import functools
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

import autodiff as ad
from nn import charts, frames
from nn.arrays import Floats, grad_of
from nn.instruments.activity import activity_of
from nn.instruments.shifts import Shifts
from nn.module import Module
from nn.perceptron import Layer, Neuron
from nn.snapshot import on_trial, undisturbed
from nn.training import data, ragged
from nn.training.compiled import Compile, Compiler
from nn.training.programs import identity
from nn.training.step import Loss, batch_sizes, losses_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ROWS_AT_ONCE = 256


@dataclass(frozen=True, repr=False)
class GradientFlow:
    """The size of the gradient in each layer, first layer first. It prints as a table.

    Attributes:
        layers: Each layer's description.
        norms: The Frobenius norm of the mean loss's gradient in the layer's weights.
        dead: The share of its units whose output and slope are 0 for every row, as a ReLU's can be.
        saturated: The share of its tanh or sigmoid outputs whose slope is under 5% of the peak.
        by_step: For each time step, the norm of that gradient in a shift of the recurrent modules'
            state just after it. It is empty if the model has no such module.
    """

    layers: list[str]
    norms: Floats
    dead: Floats
    saturated: Floats
    by_step: Floats = field(default_factory=lambda: np.zeros(0))

    def plot(self, ax: Axes | None = None, label: str = "") -> Axes:
        """Plot the norms against the layer, and return the axes."""
        ax = charts.labelled_axes(ax, "layer", "norm of the weights' gradient")
        depths = range(1, len(self.norms) + 1)
        ax.plot(depths, self.norms, "o-", color=charts.next_colour(ax), label=label or None)
        return charts.finish_curves(ax)

    def plot_by_step(self, ax: Axes | None = None, label: str = "") -> Axes:
        """Plot `by_step` against the time step, and return the axes."""
        if not len(self.by_step):
            raise ValueError("this model has no RNN or LSTM, so it has no time steps to plot")
        ax = charts.labelled_axes(ax, "time step", "norm of the state's gradient")
        steps = range(1, len(self.by_step) + 1)
        ax.plot(steps, self.by_step, ".-", color=charts.next_colour(ax), label=label or None)
        return charts.finish_curves(ax)

    def _table(self) -> ad.Table:
        columns = zip(self.layers, self.norms, self.dead, self.saturated, strict=True)
        rows = [
            [str(i), layer, f"{norm:.3g}", f"{dead:.0%}", f"{saturated:.0%}"]
            for i, (layer, norm, dead, saturated) in enumerate(columns, start=1)
        ]
        for step in sorted({1, len(self.by_step)}) if len(self.by_step) else ():
            rows.append(["", f"state at step {step}", f"{self.by_step[step - 1]:.3g}", "", ""])
        return ad.Table([["layer", "", "gradient norm", "dead", "saturated"], *rows])

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """A pickle from version 0.1.0 has no `by_step`."""
        vars(self).update({"by_step": np.zeros(0)} | attributes)

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table().html


def gradient_flow(
    model: Module, X: Any, y: Any, loss: Loss, *, compile: Compile = True
) -> GradientFlow:
    """How large the mean loss's gradient is in each `Layer`. The model does not change."""
    data.check_model(model)
    X, y = data.examples(X, y, frames.columns_of(model))
    with on_trial(model):
        data.check_fit(model, loss, X, y)
    layers = [module for module in model.modules() if isinstance(module, Layer)]
    if not layers:
        raise ValueError("gradient_flow reports on a model's Layers, and this one has none")

    neurons = [neuron for layer in layers for neuron in layer.neurons]
    weights = [[w for neuron in layer.neurons for w in neuron.w] for layer in layers]
    leaves = list(dict.fromkeys(w for part in weights for w in part))
    compiler = Compiler(compile)
    with undisturbed(model), Shifts(model, X) as shifts:
        sweep = _sweep_batches if model._mixes_examples() else _sweep_rows
        key = "gradient_flow", sweep, identity(loss), tuple(map(id, neurons)), shifts.key
        activity = sweep(model, loss, neurons, X, y, functools.partial(compiler.mapper, model, key))
        gradient = grad_of(leaves)
    partial_in = dict(zip(leaves, gradient.tolist(), strict=True))
    norms = [math.hypot(*(partial_in[w] for w in part)) for part in weights]

    alive, saturated = np.split(activity, 2)
    boundaries = np.cumsum([len(layer.neurons) for layer in layers])[:-1]
    return GradientFlow(
        layers=[repr(layer) for layer in layers],
        norms=np.array(norms),
        dead=np.array([np.mean(part == 0) for part in np.split(alive, boundaries)]),
        saturated=np.array([np.mean(part) for part in np.split(saturated, boundaries)]),
        by_step=shifts.norms(),
    )


def _sweep_rows(
    model: Module, loss: Loss, neurons: list[Neuron], X: Any, y: Any, mapper: Any
) -> Any:
    """Add the mean loss's gradient to each `.grad`, and return the neurons' mean activity."""

    def sweep(x: Any, target: Any, share: Any) -> Any:
        row_loss, activity = activity_of(neurons, lambda: loss(model(x), target))
        (share * row_loss).backward()
        return activity

    return mapper(sweep, X, y, np.full(len(X), 1 / len(X)))().mean(axis=0)


def _sweep_batches(
    model: Module, loss: Loss, neurons: list[Neuron], X: Any, y: Any, mapper: Any
) -> Any:
    """The same for a model whose examples affect each other."""

    def sweep(rows: Any, targets: Any, share: Any) -> Any:
        losses, activity = activity_of(neurons, losses_of, model, loss, rows, targets)
        (share * ad.sum(losses)).backward()
        return activity

    total = np.zeros(2 * len(neurons))
    for rows in ragged.groups_of(X, y):
        for size, count in Counter(batch_sizes(model, len(rows), ROWS_AT_ONCE)).items():
            batches, rows = rows[: count * size].reshape(count, size), rows[count * size :]
            columns = X[batches], y[batches], np.full(count, 1 / len(X))
            try:
                total += size * mapper(sweep, *columns, name=None)().sum(axis=0)
            except (ValueError, IndexError):
                data.find_bad_row(model, loss, X, y, batches.ravel())
                raise
    return total / len(X)
