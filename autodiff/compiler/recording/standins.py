"""What a function gets in place of plain numbers and arrays, while it is being traced."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from autodiff.arrays.advice import FILLING
from autodiff.compiler.refusal import is_users
from autodiff.core import catalogue
from autodiff.core.backstage import seam
from autodiff.core.backstage.coercion import as_float, is_number
from autodiff.core.backstage.comparing import COMPARISONS
from autodiff.core.backstage.identity import STAND_IN
from autodiff.core.operation import Operation
from autodiff.core.scalar import Scalar
from autodiff.core.value import Value
from autodiff.errors import TraceError
from autodiff.functions.many import clip, where
from autodiff.functions.overloads.ufuncs import ON_NUMBERS

_WHOLE = "add sub mul neg abs mod floordiv"
KEEPS_INTEGERS = {catalogue.OPERATIONS[name] for name in _WHOLE.split()}
KEEPS_MASKS = {catalogue.add, catalogue.mul, catalogue.maximum, catalogue.minimum}


def refuse(deed: str, way_out: str) -> NoReturn:
    """Stop the trace, naming the user's line."""
    seam.look(deed, way_out)
    raise TraceError(
        "this number was kept from a function that was being compiled, so it has no value: "
        "return it from the function instead"
    )


class StandIn(Scalar):
    """A number that is not known yet, so whatever needs its value is refused."""

    __slots__ = ("tracer", "node")
    primal = math.nan
    tracer: Any

    def __bool__(self) -> NoReturn:
        refuse("branches on a number that changes", _or_static("ad.where(test, a, b) or ad.max"))

    def __index__(self) -> NoReturn:
        refuse("uses a number that changes as an integer", _or_static("ad.pick(xs, index)"))

    def __hash__(self) -> NoReturn:
        refuse("looks a number that changes up in a dict or a set", _or_static("ad.pick(xs, i)"))

    def __float__(self) -> NoReturn:
        way_out = "ad.exp(x) and its like in place of math's, and an ad.Buffer to keep numbers in"
        refuse("turns a number that changes into a float", f"{_or_static(way_out)}. {FILLING}")

    def __round__(self, other: object = None) -> NoReturn:
        refuse("rounds a number that changes", _or_static("it outside the function"))

    def __format__(self, spec: str) -> NoReturn:
        refuse("turns a number that changes into text", "return it, and print it outside")

    def __repr__(self) -> str:
        return format(self) if seam.observer.get() else "<a number that was being traced>"

    __int__ = __index__


def _or_static(way_out: str) -> str:
    return f"use {way_out}; or, if it is an argument that seldom changes, name it in static="


class Plain(StandIn):
    """A plain number: an argument, a `.data`, a `.grad`, a draw, or what is computed from those.

    It is on the tape as `node`, or else it is `value` in a graph that has yet to be written there.
    """

    __slots__ = ("kind", "value", "operand")
    rank = 2

    def __init__(self, tracer: Any, node: int | None, kind: type, value: Any = None) -> None:
        self.tracer, self.node, self.kind, self.value = tracer, node, kind, value
        self.operand: Value | None = None  # What a Value's operation gets in its place

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Any:
        return self.tracer.apply(op, operands, bool if op in COMPARISONS else float)

    def _unary(self, op: Operation) -> Any:
        is_whole = self.kind is not float and op in KEEPS_INTEGERS
        return self.tracer.apply(op, (self,), int if is_whole else float)

    def _binary(self, op: Operation, x: Any, y: Any) -> Any:
        if self.kind is float and type(x) in _USUAL and type(y) in _USUAL:  # A shortcut
            return self.tracer.apply_to_floats(op, x, y)
        if type(x) is Value or type(y) is Value:
            return self.tracer.apply(op, (x, y), float)
        is_whole_power = op is catalogue.pow and type(y) is int and y >= 0
        if _is_whole(x) and _is_whole(y) and (op in KEEPS_INTEGERS or is_whole_power):
            operands = [v if type(v) is Plain else as_float(v) for v in (x, y)]
            return self.tracer.apply(op, operands, int)
        return super()._binary(op, x, y)

    def __floor__(self) -> Any:
        return self.tracer.apply(catalogue.floor, (self,), int)

    def __ceil__(self) -> Any:
        return self.tracer.apply(catalogue.ceil, (self,), int)

    def _may_be_comparison(self) -> bool:
        return self.kind is bool

    def item(self) -> Plain:
        """The number itself, as for one of NumPy's."""
        return self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks this, so it answers as it would for the number itself."""
        if is_users(sys._getframe(1).f_code.co_filename):
            self.tracer.needs_plain_numbers = True
        return self.kind


_USUAL = (Plain, float, int)


def is_value(x: Any) -> bool:
    """`isinstance(x, Value)`, without asking a Plain what it stands for."""
    return type(x) is not Plain and isinstance(x, Value)


def _is_whole(x: Any) -> bool:
    return (x.kind if type(x) is Plain else type(x)) in (int, bool)


class Argument(Value):
    """A Value that is another at each call, or on each turn: it has no one label, and is no key."""

    __slots__ = ("_label",)
    stands_in = True  # For an IdentityList, which would never find it

    @property
    def label(self) -> str:
        """For errors and pictures, but not for the function."""
        _refuse_to_users("reads the label of a Value that changes")
        return self._label

    @label.setter
    def label(self, label: str) -> None:
        _refuse_to_users("sets the label of a Value that changes")
        self._label = label

    def __hash__(self) -> int:
        _refuse_to_users("looks a Value up in a dict or a set")
        return super().__hash__()


def _refuse_to_users(deed: str) -> None:
    if is_users(sys._getframe(2).f_code.co_filename):
        refuse(deed, STAND_IN)


def _in_place(op: Operation) -> Callable[[Vector, Any], Vector]:
    def method(self: Vector, other: Any) -> Vector:
        self.node = self._apply(op, (self, other)).node
        return self

    return method


class Vector(StandIn):
    """An array of plain numbers, such as `Leaves.data`: one node, with an axis along the array."""

    __slots__ = ("size", "is_mask", "_whole", "_entries")
    rank = 3

    def __init__(self, tracer: Any, node: int, size: int, is_mask: bool = False) -> None:
        self.tracer, self.node, self.size, self.is_mask = tracer, node, size, is_mask

    @property
    def node(self) -> int:
        """Its node. Entries that were set one by one are put together only when it is needed."""
        if self._entries is not None:
            self.node = self.tracer.node_of_vector(self._entries, self.size)
        return self._whole

    @node.setter
    def node(self, node: int) -> None:
        self._whole = node
        self._entries: list[Any] | None = None

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Vector:
        nodes = [self.tracer.node_of_vector(x, self.size) for x in operands]
        node = self.tracer.tape.apply(op, *nodes)
        are_masks = all(isinstance(x, Vector) and x.is_mask for x in operands)
        if are_masks and op is catalogue.add:  # To NumPy, True + True is True.
            node = self.tracer.tape.apply(catalogue.maximum, *nodes)
        is_mask = op in COMPARISONS or (are_masks and op in KEEPS_MASKS)
        return Vector(self.tracer, node, self.size, is_mask)

    def _may_be_comparison(self) -> bool:
        return self.is_mask

    __iadd__, __isub__ = _in_place(catalogue.add), _in_place(catalogue.sub)
    __imul__, __itruediv__ = _in_place(catalogue.mul), _in_place(catalogue.div)
    __ipow__ = _in_place(catalogue.pow)

    def __matmul__(self, other: Any) -> Any:
        return np.matmul(self, other)

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Plain]:
        return (Plain(self.tracer, node, float) for node in self.tracer.elements(self))

    def __getitem__(self, position: Any) -> Any:
        if not isinstance(position, (int, np.integer)):
            self._unsupported("slices")
        if self._entries is not None:
            return self._entries[position]
        return Plain(self.tracer, self.tracer.elements(self)[position], float)

    def __setitem__(self, place: Any, numbers: Any) -> None:
        if isinstance(place, (int, np.integer)):
            self.tracer.require_outside_loops(0)
            self._entries = self._entries or list(self)
            self._entries[place] = numbers * 1.0 if type(numbers) is Plain else as_float(numbers)
        elif place is Ellipsis or (isinstance(place, slice) and place == slice(None)):
            self.node = self.tracer.node_of_vector(numbers, self.size)
        else:
            self._unsupported("sets a part of")

    def copy(self) -> Vector:
        """The same numbers in an array of their own."""
        return Vector(self.tracer, self.node, self.size, self.is_mask)

    def sum(self) -> Plain:
        """The sum of the numbers."""
        total = self.tracer.tape.total(self.tracer.tape.axis_along(self.size), self.node)
        return Plain(self.tracer, total, float)

    def mean(self) -> Any:
        """The mean of the numbers."""
        return self.sum() / self.size

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "reduce" and ufunc is np.hypot and not options:
            return _norm(self)
        function = _dot if ufunc is np.matmul else ON_NUMBERS.get(ufunc)
        if method != "__call__" or options or function is None:
            self._unsupported(f"calls np.{ufunc.__name__} on")
        return function(*map(self._like, inputs))

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        if function not in _FUNCTIONS or options or len(args) != _FUNCTIONS[function][0]:
            self._unsupported(f"calls np.{function.__name__} on")
        return _FUNCTIONS[function][1](*(self._like(x) for x in args))

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        self._unsupported("converts")

    def _like(self, x: Any) -> Any:
        if type(x) is Vector or x is None:
            return x
        if is_number(x):  # NumPy's own would hand an operator back to NumPy.
            return x.item() if isinstance(x, (np.generic, np.ndarray)) else x
        is_mask = np.asarray(x).dtype == bool
        return Vector(self.tracer, self.tracer.node_of_vector(x, self.size), self.size, is_mask)

    def _unsupported(self, deed: str) -> NoReturn:
        refuse(f"{deed} an array that changes", "keep to arithmetic, ad's functions and sums on it")


def _norm(x: Any) -> Any:
    return catalogue.sqrt((x * x).sum())


def _dot(x: Any, y: Any) -> Any:
    return (x * y).sum()


# Each with its number of arguments
_FUNCTIONS: dict[Any, tuple[int, Callable[..., Any]]] = {
    np.sum: (1, Vector.sum),
    np.mean: (1, Vector.mean),
    np.linalg.norm: (1, _norm),
    np.dot: (2, _dot),
    np.where: (3, where),
    np.clip: (3, clip),
}
