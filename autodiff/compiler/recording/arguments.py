"""A call's arguments: the shape that picks a trace, the numbers to run it on, and stand-ins.

Numbers, and the Values among them, are another at each call. All else is part of the shape.
"""

from __future__ import annotations

import itertools
import types
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from autodiff.arrays.array import Array, array_of
from autodiff.arrays.containers import require_no_masked_entry
from autodiff.compiler.recording.outside.code import is_users_value
from autodiff.core.backstage.truth import Truth
from autodiff.core.value import Value
from autodiff.functions.structure import like

# Nested tuples of types, sizes and keys. Calls of equal shapes can share a trace.
Shape = Any

_INTEGERS = [np.dtype(code).type for code in np.typecodes["AllInteger"]]
NUMBERS = frozenset([float, int, Fraction, np.float64, np.float32, np.float16, *_INTEGERS])
IN_A_LIST = NUMBERS | {bool, np.bool_, Truth}  # A list of bools is data; a lone one is a switch.
BY_VALUE = IN_A_LIST | {str, bytes, type(None), complex, range, frozenset, type}
FLOAT = np.dtype(float)
ROWS = (frozenset([list]), frozenset([tuple]))


class Same:
    """An object as a part of a shape: it equals only itself."""

    __slots__ = ("thing", "_key")

    def __init__(self, thing: Any) -> None:
        is_method = type(thing) is types.MethodType  # Each `a.f` makes a new one.
        self.thing = thing
        self._key = (id(thing.__self__), id(thing.__func__)) if is_method else id(thing)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return type(other) is Same and other._key == self._key


def describe(arg: Any, values: list[Value]) -> tuple[Shape, Any]:
    """An argument's shape, and its plain numbers in order. Its Values are added to `values`."""
    kind = type(arg)
    if kind is float:
        return kind, arg
    if kind is np.ndarray:
        if arg.dtype is FLOAT:  # The usual type is left out, as it is slow to hash.
            return arg.shape, arg
        if arg.dtype.kind in "fiub":
            return (arg.shape, arg.dtype), arg
    pieces: list[Any] = []
    shape = _describe(arg, pieces, values)
    if len(pieces) > 1:
        return shape, np.concatenate(pieces)
    return shape, pieces[0] if pieces else ()


def _describe(thing: Any, pieces: list[Any], values: list[Value]) -> Shape:
    kind = type(thing)
    if kind in NUMBERS:
        pieces.append((thing,))
        return kind
    if _is_plain_value(thing):
        values.append(thing)
        return Value, thing.op is None
    if isinstance(thing, (list, tuple)):
        kinds = frozenset(map(type, thing))
        if kinds <= IN_A_LIST and _is_data(thing):
            pieces.append(thing)
            return kind, len(thing), kinds
        if kinds in ROWS and _is_data(thing):  # The same as below, but quick on a table.
            numbers = list(itertools.chain.from_iterable(thing))
            if (inner := frozenset(map(type, numbers))) <= IN_A_LIST:
                pieces.append(numbers)
                return kind, kinds, tuple(map(len, thing)), inner
        return kind, *[_describe(part, pieces, values) for part in thing]
    if isinstance(thing, dict):
        return kind, tuple(thing), *[_describe(part, pieces, values) for part in thing.values()]
    if _is_array(thing):
        if thing.dtype == object:
            return thing.shape, *[_describe(part, pieces, values) for part in thing.flat]
        pieces.append(np.asarray(thing).ravel())
        return thing.shape, thing.dtype
    return describe_static(thing)


def describe_static(thing: Any) -> Shape:
    """The shape of an argument whose numbers are part of it."""
    kind = type(thing)
    if kind in BY_VALUE:
        return kind, repr(thing) if kind is float else thing  # 0.0 is not -0.0.
    if isinstance(thing, (list, tuple)):
        return kind, *map(describe_static, thing)
    if isinstance(thing, dict):
        return kind, tuple(thing), *map(describe_static, thing.values())
    if kind is np.ndarray and thing.dtype != object:
        return thing.shape, thing.dtype, thing.tobytes()
    return Same(thing)


def values_in(things: Any) -> list[Value]:
    """The Values anywhere in some arguments, in `describe`'s order."""
    values: list[Value] = []
    for thing in things:
        describe(thing, values)
    return values


def substitute(thing: Any, stand_in: Callable[[Any], Any]) -> Any:
    """An argument with `stand_in(x)` for each number and Value, in `describe`'s order.

    It gives `stand_in` a numeric array whole.
    """
    if type(thing) in NUMBERS or _is_plain_value(thing):
        return stand_in(thing)
    if isinstance(thing, (list, tuple)):
        kinds = frozenset(map(type, thing))
        if kinds <= IN_A_LIST and _is_data(thing):
            return like(thing, [stand_in(part) for part in thing])
        return like(thing, [substitute(part, stand_in) for part in thing])
    if isinstance(thing, dict):
        return like(thing, [substitute(part, stand_in) for part in thing.values()])
    if _is_array(thing):
        if thing.dtype != object:
            return stand_in(thing)
        parts = (substitute(part, stand_in) for part in thing.flat)
        return array_of(parts, thing.shape)
    return thing


def _is_plain_value(thing: Any) -> bool:
    """One of a user's subclass is part of the shape, as a stand-in would lack its attributes."""
    return type(thing) is Value or (isinstance(thing, Value) and not is_users_value(type(thing)))


def _is_data(things: Any) -> bool:
    """A namedtuple is a record, whose bools are switches. A list holds data."""
    return not hasattr(things, "_fields")


def _is_array(thing: Any) -> bool:
    if type(thing) is np.ma.MaskedArray:
        require_no_masked_entry(thing)
    elif type(thing) not in (np.ndarray, np.memmap, Array):
        return False
    return thing.dtype.kind in "fiubO"


def objects_in(shape: Any) -> list[Any]:
    """The objects that a shape holds by identity."""
    if type(shape) is Same:
        return [shape.thing]
    return [x for part in shape for x in objects_in(part)] if type(shape) is tuple else []
