"""Teaching instruments: backpropagation layer by layer, and how the gradient fares with depth."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import autodiff as ad
from autodiff import Value
from nn import checks, plots
from nn.arrays import Floats, as_vector, data_of, grad_of
from nn.compiled import Compile, Compiler
from nn.containers import Sequential
from nn.hidden_state import undisturbed
from nn.module import Module
from nn.perceptron import MLP, Layer
from nn.recorded import Loss, check_fit, mean_loss

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Beyond this |z|, the slope is under a twentieth of its peak.
SATURATION: dict[Any, float] = {
    ad.tanh: math.acosh(math.sqrt(20)),
    ad.sigmoid: 2 * math.acosh(math.sqrt(20)),
}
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
        dead: The share of its ReLU units that are off for every row.
        saturated: The share of its tanh or sigmoid outputs whose slope is under 5% of the peak.
    """

    layers: list[str]
    norms: Floats
    dead: Floats
    saturated: Floats

    def plot(self, ax: Axes | None = None, label: str = "") -> Axes:
        """Plot the norms against the layer, and return the axes."""
        return plots.plot_norms(self.norms, ax, label)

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
    X, y = checks.examples(X, y)
    check_fit(model, loss, X, y)
    layers = [module for module in model.modules() if isinstance(module, Layer)]
    if not layers:
        raise ValueError("gradient_flow reports on a model's Layers, and this one has none")

    weights = [[w for neuron in layer.neurons for w in neuron.w] for layer in layers]
    leaves = list(dict.fromkeys(w for part in weights for w in part))
    # Examples that affect each other make one graph, and compiling that would gain nothing.
    compiler = Compiler(not model._mixes_examples() and compile, model, loss)
    mean = compiler.attempt(ad.compile_mean, lambda x, y: loss(model(x), y), (X[0], y[0]), leaves)
    if mean is not None:
        gradient = mean.value_and_grad(X, y)[1]
        activity = compiler.mapper(lambda x, y: _activity(layers, loss(model(x), y)), X, y)().mean(
            axis=0
        )
    else:
        activity = 0.0
        with undisturbed(model):
            for start in range(0, len(X), ROWS_AT_ONCE):
                rows = slice(start, start + ROWS_AT_ONCE)
                share = len(X[rows]) / len(X)
                part = share * mean_loss(model, loss, X[rows], y[rows])
                part.backward()
                activity += share * data_of(_activity(layers, part))
            gradient = grad_of(leaves)
    partial_in = dict(zip(leaves, gradient.tolist(), strict=True))
    norms = [math.hypot(*map(partial_in.__getitem__, part)) for part in weights]

    ends = np.cumsum([len(layer.neurons) for layer in layers])
    shares = list(zip(layers, np.split(activity, ends[:-1]), strict=True))
    dead = [np.mean(share == 0) * (layer.activation is ad.relu) for layer, share in shares]
    saturated = [np.mean(share) * (layer.activation in SATURATION) for layer, share in shares]
    return GradientFlow(list(map(repr, layers)), *map(np.array, (norms, dead, saturated)))


def _activity(layers: list[Layer], loss: Value) -> list[Any]:
    """For each neuron, the share of its uses in a graph in which it is on (ReLU) or saturated."""
    uses: dict[Any, list[Value]] = {}
    for node in loss.nodes():
        if node.op is not None and node.op.name == "dot":
            bias = node.operands[len(node.operands) // 2 - 1]
            uses.setdefault(id(bias), []).append(node)

    shares = []
    for neuron in (neuron for layer in layers for neuron in layer.neurons):
        zs, limit = uses.get(id(neuron.b), []), SATURATION.get(neuron.activation)
        shares.append(ad.mean([z > 0 if limit is None else abs(z) > limit for z in zs] or [0]))
    return shares
