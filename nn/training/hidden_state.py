"""What a model changes as it runs: noticing it, as compiling would freeze it, and undoing it."""

import contextlib
import inspect
import pickle
import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from nn.module import Module, leaves_in, state_of

GENERATORS = random.Random, np.random.Generator, np.random.RandomState


def hidden_state(model: Any, loss: Any) -> bytes:
    """The state of every random generator within easy reach, and the modules' plain numbers."""
    modules = model.modules() if isinstance(model, Module) else []
    attributes = [part for module in modules for part in vars(module).values()]
    steps = [step for part in attributes if isinstance(part, list) for step in part[:100]]
    near = [*attributes, *steps, model, loss, *(type(module).__call__ for module in modules)]
    near += [
        thing
        for function in dict.fromkeys(filter(inspect.isfunction, near))
        for thing in _used_by(function)
    ]
    generators = [thing for thing in near if isinstance(thing, GENERATORS)]
    numbers = [part for part in attributes if isinstance(part, (int, float))]
    return pickle.dumps([random.getstate(), np.random.get_state(), generators, numbers])


def _used_by(function: Any) -> Iterable[Any]:
    closure = inspect.getclosurevars(function).nonlocals
    return *closure.values(), *(function.__defaults__ or ()), *function.__globals__.values()


@contextlib.contextmanager
def undisturbed(model: Any) -> Iterator[None]:
    """Start from zero gradients, and afterwards put back the gradients and running statistics."""
    leaves = leaves_in(state_of(model).values()) if isinstance(model, Module) else []
    before = [(leaf, leaf.data, leaf.grad) for leaf in leaves]
    for leaf in leaves:
        leaf.grad = 0.0
    try:
        yield
    finally:
        for leaf, data, grad in before:
            leaf.data, leaf.grad = data, grad
