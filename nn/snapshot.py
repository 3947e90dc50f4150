"""Putting back what running or training a model has changed."""

import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from autodiff import Buffer, Leaves, Value
from nn.contents import Modules, Walkable, leaves_in
from nn.storage import State


class Snapshot(contextlib.AbstractContextManager["Snapshot"]):
    """Some leaves, and the Buffers and generators among some things. `with` puts them back."""

    def __init__(self, leaves: Leaves, things: list[Any]) -> None:
        self.leaves, self._numbers = leaves, (leaves.data, leaves.grad)
        self._buffers = [(x, x.numbers.copy()) for x in things if isinstance(x, Buffer)]
        sources = [x.bit_generator for x in things if isinstance(x, np.random.Generator)]
        self._states = [(source, source.state) for source in sources]

    def restore(self) -> None:
        """Put it all back."""
        self.leaves.data, self.leaves.grad = self._numbers
        for buffer, numbers in self._buffers:
            buffer.data = numbers
        for source, state in self._states:
            source.state = state

    def __exit__(self, *_: object) -> None:
        self.restore()


def every_leaf(model: Walkable, others: Iterable[Value] = ()) -> Leaves:
    """A model's parameters and the leaves that it does not train, with any others."""
    return Leaves(dict.fromkeys([*others, *leaves_in(State(model).groups.values())]))


def buffers_and_generators(model: Walkable) -> list[Any]:
    """What else a call of a model may change."""
    contents = Modules(model)
    return [part.thing for part in (*contents.buffers, *contents.generators)]


def undisturbed(model: Walkable) -> Snapshot:
    """Start from zero gradients, and afterwards put back all that running the model changes."""
    snapshot = Snapshot(every_leaf(model), buffers_and_generators(model))
    snapshot.leaves.grad = 0.0
    return snapshot


def on_trial(model: Walkable) -> Snapshot:
    """Afterwards, it is as if the model had drawn and counted nothing."""
    return Snapshot(Leaves([]), buffers_and_generators(model))
