"""Which of a function's arguments make the shape that picks a trace."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from autodiff.compiler.recording.arguments import Shape, describe, describe_static
from autodiff.core.value import Value

# The names of some parameters, and the positions at which they can be passed
Places = frozenset[str | int]
# The arguments' shape, each one's plain numbers, and their Values
Described = tuple[Shape, list[Any], list[Value]]


def places_of(f: Callable[..., Any], names: Iterable[str]) -> Places:
    """The places of the parameters that `static=` names."""
    places: set[str | int] = set()
    for name in names:
        parameters = list(inspect.signature(f).parameters)
        if name not in parameters:
            raise ValueError(f"static= names {name!r}, but the parameters are {parameters}")
        places |= {name, parameters.index(name)}
    return frozenset(places)


def describe_call(args: Sequence[Any], kwargs: dict[str, Any], static: Places) -> Described:
    """Take a call's arguments apart."""
    values: list[Value] = []
    if len(args) == 1 and not (kwargs or static):  # The same as below, but quicker
        part, plain = describe(args[0], values)
        return (part,), [plain], values
    shape: list[Shape] = []
    numbers: list[Any] = []
    if kwargs or static:
        for place, arg in (*enumerate(args), *kwargs.items()):
            part, plain = (describe_static(arg), ()) if place in static else describe(arg, values)
            shape.append((place, part))
            numbers.append(plain)
    else:
        for arg in args:
            part, plain = describe(arg, values)
            shape.append(part)
            numbers.append(plain)
    return tuple(shape), numbers, values
