"""A function's result: the numbers in it that change, and how to make it again from new ones."""

from __future__ import annotations

import dataclasses
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.arrays.array import array_of
from autodiff.compiler.recording.arguments import BY_VALUE
from autodiff.compiler.recording.standins import Plain, Vector, refuse
from autodiff.compiler.recording.turns import Turns
from autodiff.core.value import Value
from autodiff.functions.rows import Rows
from autodiff.functions.structure import like

# It makes a result from one call's plain numbers, as an array that it may not keep, and Values.
Maker = Callable[[Any, list[Value]], Any]


class Results:
    """Takes a result apart.

    Attributes:
        plain: The plain numbers in it, in order.
        values: The distinct Values in it, each with its position.
        make: What puts a result together again.
    """

    def __init__(self, result: Any, is_outside: Callable[[Any], bool], turns: Turns) -> None:
        self.plain: list[Plain] = []
        self.values: dict[Value, int] = {}
        self._is_outside, self._turns = is_outside, turns
        self.make = self._maker(result)

    def _maker(self, thing: Any) -> Maker:
        kind, start = type(thing), len(self.plain)
        if kind is Plain:
            self.plain.append(thing)
            convert = thing.kind
            if convert is float:
                return lambda numbers, _: numbers.item(start)
            return lambda numbers, _: convert(numbers.item(start))
        if isinstance(thing, Value):
            position = self.values.setdefault(self._turns.itself(thing), len(self.values))
            return lambda _, values: values[position]
        if kind is Vector:
            return self._array_maker(list(thing), (len(thing),))
        if isinstance(thing, np.ndarray):
            return self._array_maker(thing.ravel().tolist(), thing.shape, thing)
        if kind is list and thing and all(map(_is_float, thing)):
            self.plain += thing
            stop = len(self.plain)
            return lambda numbers, _: numbers[start:stop].tolist()
        if isinstance(thing, (list, tuple, dict)):
            return self._container_maker(thing)
        if isinstance(thing, Rows):
            make_list = self._maker(list(thing))
            return lambda numbers, values: Rows(make_list(numbers, values))
        if kind in BY_VALUE or isinstance(thing, np.generic) or self._is_outside(thing):
            return lambda *_: thing
        if dataclasses.is_dataclass(thing) or kind is types.SimpleNamespace:
            fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
            names = [field.name for field in fields] or list(vars(thing))
            makers = {name: self._maker(getattr(thing, name)) for name in names}
            return functools.partial(_make_record, kind, makers)
        refuse(f"returns a {kind.__name__}", "return numbers, in lists, tuples, dicts or arrays")

    def _container_maker(self, thing: Any) -> Maker:
        parts = list(thing.values() if isinstance(thing, dict) else thing)
        start = len(self.plain)
        makers = list(map(self._maker, parts))
        # Shortcuts for the usual results: value_and_grad's, any other pair, and a model's outputs
        if _is_value_and_gradient(thing):
            gradient = slice(start + 1, len(self.plain))
            return lambda numbers, _: (numbers.item(start), numbers[gradient].copy())
        if type(thing) is tuple and len(makers) == 2:
            first, second = makers
            return lambda numbers, values: (first(numbers, values), second(numbers, values))
        if type(thing) is list and all(isinstance(part, Value) for part in parts):
            positions = [self.values[self._turns.itself(part)] for part in parts]
            return lambda _, values: [values[position] for position in positions]
        empty = like(thing, [None] * len(parts))  # So that no stand-in is kept alive
        return lambda numbers, values: like(empty, [make(numbers, values) for make in makers])

    def _array_maker(self, entries: list[Any], shape: tuple[int, ...], array: Any = None) -> Maker:
        if array is not None and array.dtype != object:
            constant = array.copy()
            return lambda *_: constant.copy()
        kinds = {x.kind if type(x) is Plain else type(x) for x in entries}
        if not kinds <= {float, int, bool}:
            makers = list(map(self._maker, entries))
            return lambda numbers, values: array_of(
                (make(numbers, values) for make in makers), shape
            )
        start, dtype = len(self.plain), np.result_type(*kinds or [float])
        self.plain += entries
        stop = len(self.plain)
        return lambda numbers, _: numbers[start:stop].astype(dtype).reshape(shape)


def _is_float(thing: Any) -> bool:
    return type(thing) is Plain and thing.kind is float


def _is_value_and_gradient(thing: Any) -> bool:
    if type(thing) is not tuple or len(thing) != 2:
        return False
    value, gradient = thing
    is_vector = isinstance(gradient, np.ndarray) and gradient.ndim == 1 and gradient.size > 0
    return _is_float(value) and is_vector and all(map(_is_float, gradient))


def _make_record(kind: type, makers: dict[str, Maker], numbers: Any, values: list[Value]) -> Any:
    record = kind.__new__(kind)  # type: ignore[call-overload]
    for name, make in makers.items():
        object.__setattr__(record, name, make(numbers, values))
    return record
