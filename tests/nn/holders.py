"""Models that keep a leaf in each of the odd ways. It runs on release 0.1.0 too."""

import functools
from collections import UserDict, deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

import nn
from autodiff import Value


class Scale:
    def __init__(self, a):
        self.a = a

    def __call__(self, z):
        return self.a * z

    def apply(self, z):
        return self.a * z


class ScaleModule(Scale, nn.Module):
    pass


class Slotted:
    __slots__ = ("__a", "unset")

    def __init__(self, a):
        self.__a = a

    def __call__(self, z):
        return self.__a * z


class SlottedModule(Slotted, nn.Module):
    pass


@dataclass(frozen=True, slots=True)
class Record:
    a: Value

    def __call__(self, z):
        return self.a * z


def first_of(box):
    return lambda z: box[0] * z


def through_a_global(a):
    return eval("lambda z: [a * z for _ in [0]][0]", {"a": a, "unread": Value(9.0)})


# name: from a leaf a, the function z -> a * z
HOLDERS = {
    "module": ScaleModule,
    "module with slots": SlottedModule,
    "object": Scale,
    "slots": Slotted,
    "dataclass": Record,
    "method": lambda a: Scale(a).apply,
    "closure": lambda a: lambda z: a * z,
    "default": lambda a: lambda z, a=a: a * z,
    "global": through_a_global,
    "partial": lambda a: functools.partial(Value.__mul__, a),
    "namespace": lambda a: functools.partial(lambda z, box: box.a * z, box=SimpleNamespace(a=a)),
    "module in a lambda": lambda a: lambda z, m=ScaleModule(a): m(z),  # noqa: B008
    "deque": lambda a: first_of(deque([a])),
    "mapping": lambda a: first_of(UserDict({0: a})),
    "wrapper": lambda a: lambda z, f=np.vectorize(Scale(a), [object]): f([z])[0],  # noqa: B008
}


class Everything(nn.Module):
    """Version 1 saved only the layers', `shared`, `neuron` and `keys["1"]`."""

    def __init__(self):
        layer, shared = nn.Layer(1, 2, ScaleModule(Value(1.0))), ScaleModule(Value(1.0))
        self.early = lambda x: layer(x)
        self.layer, self.second, self.shared = layer, nn.Layer(2, 1, shared), shared
        self.neuron = nn.Neuron(1, ScaleModule(Value(1.0)))
        self.keys = {1: Value(1.0), "1": Value(1.0)}
        self.steps = [hold(Value(1.0)) for name, hold in HOLDERS.items() if name != "module"]

    def __call__(self, x):
        z = self.neuron(self.second(self.early(x))) * self.keys[1] + self.keys["1"]
        for step in self.steps:
            z = step(z)
        return z
