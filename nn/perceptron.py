"""Neurons, layers of them, and the multilayer perceptron."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Value
from nn import checks, modes
from nn.arrays import Floats, as_list, as_vector, data_of, grad_of, is_nested
from nn.holders import attributes_of
from nn.initialisation import (
    Activation,
    Init,
    Rng,
    activation_function,
    activation_name,
    check_size,
    default_init,
    draw_weights,
    generator,
)
from nn.module import Module

# While an instrument sets this, it is told (neuron, z, h) at each activation.
watcher: ContextVar[Callable[[Neuron, Any, Any], None] | None] = ContextVar("watcher", default=None)


class Neuron(Module):
    """activation(w·x + b). The sum is a single `dot` node, with b as the weight of a constant 1.

    `nonlin=False`, as in micrograd, means `activation=None`.
    """

    _always_leaves = ("w", "b")
    _is_tiny = True

    def __init__(
        self,
        nin: int,
        activation: Activation = "relu",
        *,
        init: Init = None,
        rng: Rng = None,
        nonlin: bool = True,
    ) -> None:
        self.activation = activation_function(activation if nonlin else None)
        weights = draw_weights(nin, 1, self.activation, init, rng)[0]
        self.w: list[Value] = ad.IdentityList(map(Value, weights.tolist()))
        self.b = Value(0.0)

    def __call__(self, x: Any) -> Any:
        """The output for one input vector."""
        return self.activate(self.preactivation(as_vector(x, len(self.w), self)))

    def preactivation(self, x: Sequence[Any]) -> Any:
        """z = w·x + b."""
        return ad.dot([*self.w, self.b], [*x, 1.0])

    def activate(self, z: Any) -> Any:
        """h = activation(z)."""
        if self.activation is None:
            return z
        h = self.activation(z)
        watch = watcher.get()
        if watch is not None:
            watch(self, z, h)
        return h

    def _symbols(self) -> dict[str, Any]:
        return {"w": self.w, "b": self.b}

    def _activation_names(self) -> dict[str, str]:
        return {**super()._activation_names(), "activation": activation_name(self.activation)}

    def __repr__(self) -> str:
        return f"Neuron({len(self.w)}, {activation_name(self.activation)})"


class Layer(Module):
    """`nout` neurons on the same `nin` inputs. It returns a list, or a Value if `nout` is 1.

    Given a list of vectors, such as a sequence's tokens, it acts on each.
    """

    def __init__(
        self,
        nin: int,
        nout: int,
        activation: Activation = "relu",
        *,
        init: Init = None,
        rng: Rng = None,
        nonlin: bool = True,
    ) -> None:
        activation = activation if nonlin else None
        weights = draw_weights(nin, nout, activation, init, rng)
        unused = generator(0)  # The neurons' own draws give way to the layer's.
        self.neurons = [Neuron(nin, activation, rng=unused) for _ in weights]
        self.weight = weights

    def __call__(self, x: Any) -> Any:
        """The outputs for one example."""
        x = as_list(x)
        if is_nested(x):
            return list(modes.on_each_row(lambda row: as_list(self(row)), x))
        x = as_vector(x, len(self.neurons[0].w), self)
        outputs = [neuron.activate(neuron.preactivation(x)) for neuron in self.neurons]
        return outputs[0] if len(outputs) == 1 else outputs

    @property
    def activation(self) -> Callable[[Any], Any] | None:
        """The neurons' activation function; None in a linear layer."""
        return self.neurons[0].activation

    @property
    def weight(self) -> Floats:
        """A copy of the weights, of shape (nout, nin). Assign an array to set them."""
        return data_of(self._arrays()["weight"])

    @weight.setter
    def weight(self, numbers: Any) -> None:
        checks.fill(self._arrays()["weight"], numbers, "weight", self)

    @property
    def bias(self) -> Floats:
        """A copy of the biases. Assign an array to set them."""
        return data_of(self._arrays()["bias"])

    @bias.setter
    def bias(self, numbers: Any) -> None:
        checks.fill(self._arrays()["bias"], numbers, "bias", self)

    @property
    def weight_grad(self) -> Floats:
        """The weights' `.grad`, of shape (nout, nin)."""
        return grad_of(self._arrays()["weight"])

    @property
    def bias_grad(self) -> Floats:
        """The biases' `.grad`."""
        return grad_of(self._arrays()["bias"])

    def _arrays(self) -> dict[str, Any]:
        weights = np.fromiter((w for neuron in self.neurons for w in neuron.w), object)
        biases = np.fromiter((neuron.b for neuron in self.neurons), object)
        return {"weight": weights.reshape(len(biases), -1), "bias": biases}

    def _symbols(self) -> dict[str, Any]:
        return {"W": [n.w for n in self.neurons], "b": [n.b for n in self.neurons]}

    def _state(self) -> dict[str, Any]:
        # Whatever else the neurons hold, such as an activation with a parameter, is an indirect
        # part: if the model also keeps it in an attribute, it is saved under that name.
        rest = SimpleNamespace()
        for i, neuron in enumerate(self.neurons):
            held = attributes_of(neuron).items()
            setattr(rest, str(i), {name: part for name, part in held if name not in ("w", "b")})
        return {**self._arrays(), **vars(self), "neurons": rest}

    def _activation_names(self) -> dict[str, str]:
        names = [activation_name(neuron.activation) for neuron in self.neurons]
        return {"activation": names[0] if len(set(names)) == 1 else ", ".join(names)}

    def __repr__(self) -> str:
        nin, nout = len(self.neurons[0].w), len(self.neurons)
        return f"Layer({nin}, {nout}, {activation_name(self.activation)})"


class MLP(Module):
    """A multilayer perceptron with `nin` inputs and layers of widths `nouts`. The last is linear.

    >>> model = MLP(2, [16, 16, 1], rng=0)
    >>> len(model.parameters())
    337
    >>> model([1.0, -2.0])
    Value(data=..., grad=0.0, op='dot')
    """

    def __init__(
        self,
        nin: int,
        nouts: Iterable[int],
        activation: Activation = "relu",
        *,
        init: Init = None,
        rng: Rng = None,
    ) -> None:
        sizes = [nin, *as_list(nouts)]
        if len(sizes) < 2:
            raise ValueError("an MLP needs at least one layer: MLP(2, [16, 1])")
        check_size(itertools.pairwise(sizes))
        activations = [activation_function(activation)] * (len(sizes) - 2) + [None]
        init, rng = default_init(activation) if init is None else init, generator(rng)
        self.layers = [
            Layer(n, m, function, init=init, rng=rng)
            for (n, m), function in zip(itertools.pairwise(sizes), activations, strict=True)
        ]

    @classmethod
    def from_arrays(
        cls, Ws: Sequence[Any], bs: Sequence[Any], activation: Activation = "relu"
    ) -> MLP:
        """The MLP with these weight matrices, each of shape (out, in), and these biases.

        >>> xor = MLP.from_arrays([[[1, 1], [1, 1]], [[1, -2]]], [[0, -1], [0]])
        >>> [xor(x).data for x in ([0, 0], [0, 1], [1, 0], [1, 1])]
        [0.0, 1.0, 1.0, 0.0]
        """
        if len(Ws) != len(bs) or len(Ws) == 0 or any(np.ndim(W) != 2 for W in Ws):
            raise ValueError("give one matrix of shape (out, in) and one bias vector per layer")
        model = cls(np.shape(Ws[0])[1], [len(W) for W in Ws], activation, rng=0)
        for layer, W, b in zip(model.layers, Ws, bs, strict=True):
            layer.weight, layer.bias = W, b
        return model

    def __call__(self, x: Any) -> Any:
        """The last layer's outputs for one example."""
        for layer in self.layers:
            x = layer(x)
        return x

    def __repr__(self) -> str:
        return f"MLP({', '.join(map(repr, self.layers))})"


def relu_interpolant(f: Callable[[float], Any], a: float, b: float, pieces: int) -> MLP:
    """A ReLU network with one hidden layer that, on [a, b], is the polyline through points of `f`.

    Each hidden unit switches on at a knot, and adds the change of slope there.

    >>> relu_interpolant(lambda x: x * x, 0, 2, pieces=2)(1.5).data
    2.5
    """
    if not a < b:
        raise ValueError(f"the interval needs a < b, not a = {a} and b = {b}")
    check_size([(1, checks.count("pieces", pieces)), (pieces, 1)])
    knots = np.linspace(a, b, pieces + 1)
    heights = checks.finite_array("f at the knots", data_of([f(x) for x in knots.tolist()]))
    slopes = np.diff(heights) / np.diff(knots)
    return MLP.from_arrays(
        [np.ones((pieces, 1)), [np.diff(slopes, prepend=0)]], [-knots[:-1], heights[:1]]
    )
