"""Taking nested lists, tuples, dicts and arrays of numbers apart, and rebuilding them."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from numbers import Real
from typing import Any, NamedTuple

from autodiff.arrays.containers import plain_array, require_plain_meaning
from autodiff.arrays.dispatch import is_array, unboxed
from autodiff.core.backstage.coercion import Number, as_float
from autodiff.core.value import Value
from autodiff.functions.rows import Rows


class Structure(NamedTuple):
    """Nested containers with the numbers taken out."""

    kind: Any  # A container's type, or "number", or "array"
    keys: tuple[Any, ...] = ()  # A dict's keys, or an array's shape
    children: tuple[Structure, ...] = ()

    def rebuild(self, numbers: Iterable[Any]) -> Any:
        """Containers of this structure, holding these numbers."""
        return self.take_from(iter(numbers))

    def take_from(self, numbers: Iterator[Any]) -> Any:
        """The same, using up only as many of the numbers as it has room for."""
        if self.kind == "number":
            return next(numbers)
        if self.kind == "nothing":
            return None
        if self.kind == "array":
            return as_array(list(itertools.islice(numbers, math.prod(self.keys))), self.keys)
        return self.holding([child.take_from(numbers) for child in self.children])

    def holding(self, children: list[Any]) -> Any:
        """A container of this kind, with these children."""
        if self.kind is dict:
            return dict(zip(self.keys, children, strict=True))
        return self.kind(*children) if hasattr(self.kind, "_fields") else self.kind(children)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The shape of the array that holds the same numbers; None for a dict or a ragged list."""
        if self.kind in ("number", "array"):
            return self.keys
        if self.kind == "nothing":
            return None
        shapes = {child.shape for child in self.children}
        if self.kind is dict or len(shapes) > 1:
            return None
        inner = shapes.pop() if shapes else ()
        return None if inner is None else (len(self.children), *inner)

    def paths(self) -> list[str]:
        """How to reach each number: `['w'][0]`."""
        if self.kind in ("number", "array"):
            places = itertools.product(*map(range, self.keys))
            return [str(list(place)) if place else "" for place in places]
        steps = zip(self.keys or range(len(self.children)), self.children, strict=True)
        return [f"[{key!r}]{path}" for key, child in steps for path in child.paths()]

    def match(self, thing: Any, what: str) -> list[Any]:
        """The numbers of `thing`, which must be shaped like this. A list may stand for an array."""
        numbers, other = flatten(thing)
        if other == self or (self.shape is not None and other.shape == self.shape):
            return numbers
        if self.kind is dict and other.kind is dict and set(self.keys) == set(other.keys):
            parts = [thing[key] for key in self.keys]
        elif isinstance(thing, (list, tuple)) and self.kind is not dict and self.shape is None:
            parts = list(thing)
        else:
            parts = []
        if not parts or len(parts) != len(self.children):
            raise ValueError(f"{what} should be {self}, but is {other}")
        pairs = zip(self.children, parts, strict=True)
        return [number for child, part in pairs for number in child.match(part, what)]

    def __str__(self) -> str:
        if self.shape is not None:
            return f"of shape {self.shape}" if self.shape else "one number"
        if self.kind == "nothing":
            return "None"
        if self.kind is dict:
            return f"a dict with keys {list(self.keys)}"
        return f"a {self.kind.__name__} of {len(self.children)} parts"


NUMBER, NOTHING = Structure("number"), Structure("nothing")


def flatten(
    thing: Any, *, for_a_call: bool = False, as_they_are: bool = False
) -> tuple[list[Any], Structure]:
    """The numbers inside nested containers, as floats or Values, and their structure.

    `for_a_call` says that a user's function will get the rebuilt containers in place of these.
    `as_they_are` leaves ints and bools so, and takes None for a container with nothing in it.
    """
    numbers: list[Any] = []

    def visit(part: Any) -> Structure:
        if type(part) is float or isinstance(part, Number):
            numbers.append(part)
            return NUMBER
        if as_they_are and part is None:
            return NOTHING
        if as_they_are and type(part) in (int, bool):
            numbers.append(part)
            return NUMBER
        if isinstance(part, dict):
            return Structure(dict, tuple(part), tuple(map(visit, part.values())))
        if isinstance(part, (list, tuple)):
            return Structure(type(part), (), tuple(map(visit, part)))
        if isinstance(part, Rows):
            return Structure(Rows, (), tuple(map(visit, part)))
        if is_array(part):
            if for_a_call:
                require_plain_meaning(part)
            array = plain_array(part)
            for element in array.ravel().tolist():
                is_kept = isinstance(element, Number) or (
                    as_they_are and type(element) in (int, bool)
                )
                numbers.append(element if is_kept else as_float(element))
            return Structure("array", array.shape)
        part = unboxed(part)
        numbers.append(part if isinstance(part, Number) else as_float(part))
        return NUMBER

    return numbers, visit(thing)


def like(container: Any, parts: list[Any]) -> Any:
    """A list, a tuple or a dict of the same type as this one, with these parts in it."""
    if not isinstance(container, dict):
        return Structure(type(container)).holding(parts)
    twin = copy.copy(container)
    for key, part in zip(container, parts, strict=True):  # A Counter's `update` would add.
        twin[key] = part
    return twin


def with_values_changed(thing: Any, change: Callable[[Value], Any]) -> Any:
    """A copy of nested containers, with `change(v)` for each Value. All else stays as it is."""
    if issubclass(type(thing), Number):  # A traced number is slow to say what it is an instance of.
        return change(thing) if issubclass(type(thing), Value) else thing
    if isinstance(thing, (list, tuple, dict)):
        parts = thing.values() if isinstance(thing, dict) else thing
        return like(thing, [with_values_changed(part, change) for part in parts])
    entries = list(thing.flat) if hasattr(thing, "flat") and thing.dtype == object else []
    kinds = set(map(type, entries))
    if kinds and all(issubclass(kind, (Number, Real)) for kind in kinds):
        return as_array([with_values_changed(entry, change) for entry in entries], thing.shape)
    return thing


def as_array(numbers: list[Any], shape: tuple[int, ...]) -> Any:
    """An array of floats, or an Array if the numbers are Values."""
    import numpy as np

    from autodiff.arrays.array import array_of

    if any(isinstance(number, Number) for number in numbers):
        return array_of(numbers, shape)
    return np.fromiter(numbers, float, len(numbers)).reshape(shape)
