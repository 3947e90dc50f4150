"""How a node lies in memory, and the named parts through which everything else reads it."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Self, SupportsFloat, TypeVar

from autodiff.core.backstage import seam
from autodiff.core.backstage.coercion import as_float
from autodiff.core.backstage.identity import IdentityTuple
from autodiff.core.backstage.printing import for_stdout
from autodiff.core.operation import Operation
from autodiff.core.scalar import Scalar

next_index = itertools.count().__next__
by_index = operator.attrgetter("index")
_observer = seam.observer.get


@dataclass(slots=True)
class Fan:
    """Any number of operands, those of them that are parents, and the partial in each parent."""

    operands: Sequence[Any]
    parents: Sequence[Any]
    partials: Sequence[Any]

    def pass_back(self, adjoint: Any, adjoints: dict[Any, Any]) -> None:
        """This node's step of the reverse sweep. A compiled call has a quicker way."""
        for parent, partial in zip(self.parents, self.partials):  # noqa: B905
            adjoints[parent] += adjoint * partial


def _from_micrograd(name: str, ours: str) -> property:
    def refuse(*_: object) -> NoReturn:
        raise AttributeError(f"{name} is micrograd's. Here, use {ours}")

    return property(refuse, refuse)


class Node(Scalar):
    """The storage of a `Value`, whose docstring describes the parts."""

    # Most nodes have one or two operands. They sit in _x and _y, and their partials in _dx and
    # _dy (None for a constant), which is far faster than a tuple per node. Any other
    # node keeps a Fan in _x.
    __slots__ = ("primal", "adjoint", "tangent", "label", "op", "index", "_x", "_y", "_dx", "_dy")
    adjoint: float
    tangent: float | None
    label: str
    op: Operation | None
    index: int
    _x: Any
    _y: Any
    _dx: Any
    _dy: Any

    def _start_as_leaf(self, data: SupportsFloat, label: str) -> None:
        if not isinstance(label, str):
            raise TypeError(f"a label is text, not {type(label).__name__}: Value(1.0, label='x')")
        self.adjoint, self.label, self.index = 0.0, label, next_index()
        self.op = self.tangent = self._x = self._y = self._dx = self._dy = None
        self.primal = data if type(data) is float else math.nan
        if self.primal != self.primal:  # Anything but a usual float needs a closer look.
            self.data = data

    @classmethod
    def from_parts(
        cls,
        primal: float,
        op: Operation | None = None,
        operands: Sequence[Any] = (),
        parents: Sequence[Any] = (),
        partials: Sequence[Any] = (),
    ) -> Self:
        """A node with these parts, which are not checked."""
        node = object.__new__(cls)
        node.primal, node.adjoint, node.op = primal, 0.0, op
        node.label, node.index = "", next_index()
        node._x = Fan(operands, parents, partials) if operands else None
        node.tangent = node._y = node._dx = node._dy = None
        if observer := _observer():
            observer.grow(0 if node.index % seam.GROWTH else seam.GROWTH, len(operands))
        return node

    @classmethod
    def from_fan(cls, primal: float, op: Operation, fan: Fan) -> Self:
        """A node with these edges."""
        node = object.__new__(cls)
        node.primal, node.adjoint, node.op, node._x = primal, 0.0, op, fan
        node.label, node.index = "", next_index()
        node.tangent = node._y = node._dx = node._dy = None
        return node

    # The numbers

    @property
    def data(self) -> float:
        """The number. Setting it does not change the nodes already made from it."""
        observer = _observer()
        return self.primal if observer is None else observer.read(self, "data")

    @data.setter
    def data(self, data: SupportsFloat) -> None:
        observer = _observer()
        if observer is not None:
            observer.write(self, "data", data)
        elif type(data) is float and data == data:
            self.primal = data
        else:
            self.primal = as_data(data)

    @property
    def grad(self) -> float:
        """The result's derivative in this node, after `backward`."""
        observer = _observer()
        return self.adjoint if observer is None else observer.read(self, "grad")

    @grad.setter
    def grad(self, grad: float | None) -> None:
        observer = _observer()
        if observer is not None:
            observer.write(self, "grad", 0.0 if grad is None else grad)
        else:
            self.adjoint = 0.0 if grad is None else grad

    def _bare(self) -> Any:
        return self.data

    def _may_be_comparison(self) -> bool:
        return False

    @property
    def home(self) -> Any:
        """Where compiled code keeps a leaf's numbers, if it does. A leaf has a slot to spare."""
        return self._y

    @home.setter
    def home(self, home: Any) -> None:
        self._y = home

    # The edges

    @property
    def operands(self) -> tuple[Any, ...]:
        """Everything the operation was applied to, in order: Values and constants."""
        return IdentityTuple(operands_of(self))

    @property
    def parents(self) -> tuple[Self, ...]:
        """The operands that get a derivative, in order."""
        if self._dx is not None:
            return IdentityTuple((self._x,) if self._dy is None else (self._x, self._y))
        if self._dy is not None:
            return IdentityTuple((self._y,))
        return IdentityTuple(self._x.parents if self.op else ())

    @property
    def partials(self) -> tuple[float, ...]:
        """The recorded local partial in each parent. NaN stands for a slope that does not exist."""
        seam.look("reads .partials", "use ad.grad")
        return tuple(float(partial) for _, partial in self.edges())

    def edges(self) -> list[tuple[Self, Any]]:
        """Each parent, with the local partial in it."""
        if self._dx is not None:
            first = self._x, self._dx
            return [first] if self._dy is None else [first, (self._y, self._dy)]
        if self._dy is not None:
            return [(self._y, self._dy)]
        return list(zip(self._x.parents, self._x.partials, strict=True)) if self.op else []

    # Towards Python and notebooks

    _prev = _from_micrograd("_prev", "v.parents")
    _op = _from_micrograd("_op", "v.op.name; a leaf's op is None")
    _backward = _from_micrograd("_backward", "v.propagate(), or ad.primitive for a new operation")

    def __index__(self) -> NoReturn:
        seam.look("uses a Value as an integer", "use ad.pick(xs, index)")
        raise TypeError("a Value is not an integer: use int(v.data), or ad.pick(xs, v) to index")

    def __repr__(self) -> str:
        seam.look("turns a Value into text", "return it, and print it outside")
        label = f", label={self.label!r}" if self.label else ""
        op = f", op={self.op.name!r}" if self.op else ""
        return for_stdout(f"Value(data={self.primal}, grad={self.adjoint}{label}{op})")

    def _repr_svg_(self) -> str | None:
        return seam.previews["svg"](self)

    def _repr_html_(self) -> str | None:
        return seam.previews["html"](self)


N = TypeVar("N", bound=Node)


def as_data(data: Any) -> float:
    """What a user gave as a Value's number, as a float."""
    if isinstance(data, Node):
        raise TypeError(
            "expected a plain real number, not a Value. Its number is `.data`, "
            "and an update is p.data -= lr * p.grad"
        )
    number = as_float(data)
    if math.isnan(number):
        raise ValueError("a Value cannot hold NaN: check the computation that gave this number")
    return number


def operands_of(node: Node) -> Sequence[Any]:
    """`node.operands` with no copy, for loops over a whole graph."""
    x = node._x
    if x is None:
        return ()
    if isinstance(x, Fan):
        return x.operands
    return (x,) if node._y is None else (x, node._y)


def fan_of(node: Node) -> Fan:
    """The edges of a node that was made from a Fan."""
    fan: Fan = node._x
    return fan


def history(roots: Iterable[N], since: int = 0, known: set[N] | None = None) -> list[N]:
    """The roots and all that they were computed from, oldest first, derivative or no derivative.

    A node older than index `since` is included, but the search does not go past it. Nodes in
    `known` are left out unless they are roots, and those found are added to it.
    """
    known = set() if known is None else known
    nodes = list(dict.fromkeys(roots))
    known.update(nodes)
    for node in nodes:  # The list grows while we walk it.
        if node.index >= since:
            for operand in operands_of(node):
                if type(operand) is not float and operand not in known:
                    known.add(operand)
                    nodes.append(operand)
    nodes.sort(key=by_index)
    return nodes
