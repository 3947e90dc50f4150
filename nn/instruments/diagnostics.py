"""Teaching instruments: backpropagation layer by layer, and how the gradient fares with depth."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import autodiff as ad
from nn import charts, checks
from nn.arrays import Floats, as_vector, data_of, grad_of
from nn.containers import Sequential
from nn.instruments.activity import activity_of
from nn.module import Module
from nn.perceptron import MLP, Layer
from nn.training.compiled import Compile, Compiler
from nn.training.hidden_state import undisturbed
from nn.training.step import Loss, batch_sizes, check_fit, check_model, mean_loss

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class LayerRecord:
    """One layer's part in backpropagation, for one example.

    Attributes:
        z: The preactivations, W·h + b of the layer before.
        h: The outputs, activation(z).
        delta: The adjoints of z.
        weight_grad: The loss's gradient in W, which is the outer product of delta and the input.
        bias_grad: The loss's gradient in b, which is delta.
    """

    z: Floats
    h: Floats
    delta: Floats
    weight_grad: Floats
    bias_grad: Floats


def backprop(model: Module, x: Any, y: Any, loss: Loss) -> list[LayerRecord]:
    """Each layer's numbers, read off the adjoints of one reverse sweep. No `.grad` changes.

    >>> import nn
    >>> model = nn.MLP.from_arrays([[[1, -1], [0.5, 1]], [[2, -1]]], [[0.5, -1], [0.5]])
    >>> [record.delta for record in backprop(model, [1, 2], 1, nn.squared_error)]
    [array([0., 2.]), array([-2.])]
    """
    is_a_chain = type(model).__call__ in (MLP.__call__, Sequential.__call__)
    layers = getattr(model, "layers", []) if is_a_chain else []
    if not layers or not all(isinstance(layer, Layer) for layer in layers):
        raise TypeError("backprop takes an MLP; for other models, see gradient_flow and ad.table")
    h = as_vector(x, len(layers[0].neurons[0].w), layers[0])
    passes = []
    for layer in layers:
        z = [neuron.preactivation(h) for neuron in layer.neurons]
        h = [neuron.activate(z_i) for neuron, z_i in zip(layer.neurons, z, strict=True)]
        passes.append((layer, z, h))
    with undisturbed(model):
        loss(h[0] if len(h) == 1 else h, y).backward()
        return [
            LayerRecord(data_of(z), data_of(h), grad_of(z), layer.weight_grad, layer.bias_grad)
            for layer, z, h in passes
        ]


@dataclass(frozen=True, repr=False)
class GradientFlow:
    """The size of the gradient in each layer, first layer first. It prints as a table.

    Attributes:
        layers: Each layer's description.
        norms: The Frobenius norm of the mean loss's gradient in the layer's weights.
        dead: The share of its units whose output and slope are 0 for every row, as a ReLU's can be.
        saturated: The share of its tanh or sigmoid outputs whose slope is under 5% of the peak.
    """

    layers: list[str]
    norms: Floats
    dead: Floats
    saturated: Floats

    def plot(self, ax: Axes | None = None, label: str = "") -> Axes:
        """Plot the norms against the layer, and return the axes."""
        return charts.plot_norms(self.norms, ax, label)

    def _table(self) -> ad.Table:
        columns = zip(self.layers, self.norms, self.dead, self.saturated, strict=True)
        rows = [
            [str(i), layer, f"{norm:.3g}", f"{dead:.0%}", f"{saturated:.0%}"]
            for i, (layer, norm, dead, saturated) in enumerate(columns, start=1)
        ]
        return ad.Table([["layer", "", "gradient norm", "dead", "saturated"], *rows])

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()


def gradient_flow(
    model: Module, X: Any, y: Any, loss: Loss, *, compile: Compile = True
) -> GradientFlow:
    """How large the mean loss's gradient is in each `Layer`. The model does not change."""
    check_model(model)
    X, y = checks.examples(X, y, model.columns)
    check_fit(model, loss, X, y)
    layers = [module for module in model.modules() if isinstance(module, Layer)]
    if not layers:
        raise ValueError("gradient_flow reports on a model's Layers, and this one has none")

    neurons = [neuron for layer in layers for neuron in layer.neurons]
    weights = [[w for neuron in layer.neurons for w in neuron.w] for layer in layers]
    leaves = list(dict.fromkeys(w for part in weights for w in part))
    # Examples that affect each other make one graph, and compiling that would gain nothing.
    compiler = Compiler(not model._mixes_examples() and compile, model, loss)
    mean = compiler.attempt(ad.compile_mean, lambda x, y: loss(model(x), y), (X[0], y[0]), leaves)
    if mean is not None:
        gradient = mean.value_and_grad(X, y)[1]
        each_row = compiler.mapper(lambda x: activity_of(neurons, model, x)[1], X)
        activity = each_row().mean(axis=0)
    else:
        activity = np.zeros(2 * len(neurons))
        ends = np.cumsum(batch_sizes(model, len(X), ROWS_AT_ONCE))
        with undisturbed(model):
            for rows in np.split(np.arange(len(X)), ends[:-1]):
                share = len(rows) / len(X)
                part, shares = activity_of(neurons, mean_loss, model, loss, X[rows], y[rows])
                (share * part).backward()
                activity += share * data_of(shares)
            gradient = grad_of(leaves)
    partial_in = dict(zip(leaves, gradient.tolist(), strict=True))
    norms = [math.hypot(*map(partial_in.__getitem__, part)) for part in weights]

    ends = np.cumsum([len(layer.neurons) for layer in layers])
    alive, saturation = (np.split(half, ends[:-1]) for half in np.split(activity, 2))
    dead = [np.mean(part == 0) for part in alive]
    saturated = [np.mean(part) for part in saturation]
    return GradientFlow(list(map(repr, layers)), *map(np.array, (norms, dead, saturated)))
