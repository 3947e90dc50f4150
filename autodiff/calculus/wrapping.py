"""What goes around a transform's work: its result's name, and what `f` returns on the side."""

from collections.abc import Callable
from typing import Any

from autodiff.core.backstage.node import next_index
from autodiff.core.backstage.shortcuts import ancestors
from autodiff.core.value import Value
from autodiff.functions.structure import with_values_changed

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
        with_values_changed(self._aux, values.append)
        graph = ancestors(values, since=self._start)
        if any(node.index < self._start for node in graph):
            return self._aux
        return with_values_changed(self._aux, lambda value: value.data)
