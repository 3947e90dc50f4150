"""`Module`: anything with parameters. It finds them by looking through its attributes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from autodiff import IdentityList, Value
from nn import frames, modes, storage
from nn.arrays import as_rows


class Module:
    """The base of every network. Keep leaf Values in attributes, and define `__call__`.

    >>> class Line(Module):
    ...     def __init__(self):
    ...         self.slope, self.bias = Value(2.0), Value(1.0)
    ...
    ...     def __call__(self, x):
    ...         return self.slope * x[0] + self.bias
    >>> [p.data for p in Line().parameters()]
    [2.0, 1.0]

    Attributes:
        training: Whether it is in training mode, which `train` and `eval` set.
        columns: The names of its inputs, if `fit` was given a data frame; otherwise None.
    """

    training = True
    columns: tuple[str, ...] | None = None

    def __call__(self, x: Any) -> Any:
        """The output for one example."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, x)")

    def batch(self, rows: Iterable[Any]) -> list[Any]:
        """The outputs for a training batch. A training `BatchNorm` inside sees all the rows."""
        rows = as_rows(frames.by_name(rows, self.columns))
        if modes.needs_whole_batches(self):
            return modes.on_whole_batch(self, rows)
        return [self(x) for x in rows]

    def parameters(self) -> list[Value]:
        """The leaves in attributes, sub-modules, lists, dicts and arrays, each once, in order."""
        return IdentityList(leaves_in(contents(self).values()))

    def modules(self) -> list[Module]:
        """This module and every module inside it, each once, in order."""
        return [part for part in contents(self).values() if isinstance(part, Module)]

    def train(self, mode: bool = True) -> Self:
        """Put this module and every module inside it in training mode."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """Put this module and every module inside it in evaluation mode."""
        return self.train(False)

    def zero_grad(self) -> None:
        """Clear every parameter's `.grad`."""
        for parameter in self.parameters():
            parameter.grad = 0.0

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the parameters and running statistics to an .npz file, whole or not at all."""
        storage.save(path, state_of(self))

    def load(self, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote for a model of this shape. On an error, nothing changes."""
        storage.load(path, state_of(self))
        return self

    def _state(self) -> dict[str, Any]:
        """What to save, by name."""
        return vars(self)

    def _mixes_examples(self) -> bool:
        """Whether an example's output in `batch` may depend on the other examples."""
        return type(self).batch is not Module.batch or modes.needs_whole_batches(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.parameters())} parameters)"


def contents(model: Module, parts: Callable[[Module], Mapping[str, Any]] = vars) -> dict[str, Any]:
    """Every module, leaf, and list or array of leaves in a model, under its dotted name."""
    found: dict[str, Any] = {}
    seen: dict[int, Any] = {}  # A module may be used twice, or refer to its owner.

    def visit(name: str, thing: Any) -> None:
        is_list = isinstance(thing, (list, tuple)) or (
            isinstance(thing, np.ndarray) and thing.dtype == object and thing.ndim > 0
        )
        if _is_leaf(thing) or (is_list and len(thing) and all(map(_is_leaf, _flat(thing)))):
            found[name] = thing
        elif (is_list or isinstance(thing, (Module, dict))) and id(thing) not in seen:
            seen[id(thing)] = thing
            if isinstance(thing, Module):
                found[name] = thing
                thing = parts(thing)
            for key, child in enumerate(thing) if is_list else thing.items():
                visit(f"{name}.{key}" if name else str(key), child)

    visit("", model)
    return found


def leaves_in(parts: Iterable[Any]) -> list[Value]:
    """The distinct leaves in some of a model's `contents`."""
    leaves: list[Value] = []
    for part in parts:
        if isinstance(part, Value):
            leaves.append(part)
        elif not isinstance(part, Module):
            leaves.extend(_flat(part))
    return list(dict.fromkeys(leaves))


def state_of(model: Module) -> dict[str, Any]:
    """A model's parameters and running statistics, as named arrays of leaves."""
    named = contents(model, lambda module: module._state()).items()
    return {name: np.asarray(part, object) for name, part in named if not isinstance(part, Module)}


def _is_leaf(thing: Any) -> bool:
    return isinstance(thing, Value) and thing.op is None


def _flat(things: Any) -> Any:
    return things.flat if isinstance(things, np.ndarray) else things
