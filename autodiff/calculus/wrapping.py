"""What goes around a transform's work: its result's name, and what `f` returns on the side."""

import copy
from collections.abc import Callable
from typing import Any

from autodiff.arrays.dispatch import is_array
from autodiff.core.backstage.node import next_index
from autodiff.core.backstage.shortcuts import ancestors
from autodiff.core.value import Value
from autodiff.functions.structure import Structure, as_array

Function = Callable[..., Any]


def named(result: Function, transform: str, f: Function, what: str) -> Function:
    """A transform's result, with a name such as `grad(f)`, a docstring, and `f`'s signature."""
    name = getattr(f, "__name__", None) or getattr(f, "name", type(f).__name__)
    result.__name__ = result.__qualname__ = f"{transform}({name})"
    result.__doc__ = f"{what} of `{name}`, whose arguments it takes."
    vars(result)["__wrapped__"] = f  # `inspect.signature` follows this.
    return result


class Aside:
    """A function that returns a pair, as one that returns the first part and keeps the second."""

    def __init__(self, f: Function) -> None:
        self._f, self._start = f, next_index()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The first part."""
        pair = self._f(*args, **kwargs)
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError("with has_aux=True, the function must return a pair: (result, aux)")
        self._aux = pair[1]
        return pair[0]

    def aux(self) -> Any:
        """The second part. Its Values become floats, unless they depend on one from outside."""
        values: list[Value] = []
        _replaced(self._aux, values.append)
        graph = ancestors(values, since=self._start)
        is_nested = any(node.index < self._start for node in graph)
        return self._aux if is_nested else _replaced(self._aux, lambda value: value.data)


def _replaced(thing: Any, change: Callable[[Value], Any]) -> Any:
    """A copy of nested containers, with each Value changed. Anything else stays as it is."""
    if isinstance(thing, Value):
        return change(thing)
    if isinstance(thing, dict):
        twin = copy.copy(thing)
        twin.update({key: _replaced(part, change) for key, part in thing.items()})
        return twin
    if isinstance(thing, (list, tuple)):
        return Structure(type(thing)).holding([_replaced(part, change) for part in thing])
    entries = list(getattr(thing, "flat", ())) if is_array(thing) else []
    if any(isinstance(entry, Value) for entry in entries):
        return as_array([_replaced(entry, change) for entry in entries], thing.shape)
    return thing
