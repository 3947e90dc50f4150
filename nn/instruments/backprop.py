"""Backpropagation as the textbook writes it: layer by layer, in vectors and matrices."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from nn.arrays import Floats, as_vector, data_of, grad_of
from nn.containers import Sequential
from nn.module import Module
from nn.perceptron import MLP, Layer
from nn.snapshot import undisturbed
from nn.training.step import Loss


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
    with undisturbed(model):
        for layer in layers:
            z = [neuron.preactivation(h) for neuron in layer.neurons]
            h = [neuron.activate(z_i) for neuron, z_i in zip(layer.neurons, z, strict=True)]
            passes.append((layer, z, h))
        loss(h[0] if len(h) == 1 else h, y).backward()
        return [
            LayerRecord(data_of(z), data_of(h), grad_of(z), layer.weight_grad, layer.bias_grad)
            for layer, z, h in passes
        ]
