"""`Value`: a number that remembers the operation that made it, and that step's local partials."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, SupportsFloat

from autodiff import pickling, tracing
from autodiff.core import catalogue, sweeps
from autodiff.core.backstage.identity import IdentityList, IdentityTuple
from autodiff.core.backstage.node import Fan, ancestors, next_index
from autodiff.core.dual import Dual
from autodiff.core.operation import UNDEFINED, Operation, as_float
from autodiff.core.scalar import Scalar
from autodiff.errors import DomainError


class Value(Scalar):
    """A node of a computation graph. `Value(data, label)` makes a leaf; arithmetic makes the rest.

    >>> x1, x2 = Value(1.0, label="x1"), Value(1.0, label="x2")
    >>> f = x1 * x2 + (x1 - x2).exp()
    >>> f.backward()
    >>> x1.grad, x2.grad
    (2.0, 0.0)
    >>> f.forward({x1: 1.0})
    Dual(2.0, 2.0)

    Attributes:
        grad: The adjoint, that is the result's derivative in this node, after `backward`.
        tangent: This node's derivative along the direction given to `forward`; None before.
        label: The node's name in pictures and errors.
        op: The operation that made the node; None on a leaf.
    """

    # Most nodes have one or two operands. They sit in _x and _y, and their partials in _dx and
    # _dy (None for a constant), which is far faster than a tuple per node. Any other
    # node keeps a Fan in _x.
    __slots__ = ("primal", "grad", "tangent", "label", "op", "_index", "_x", "_y", "_dx", "_dy")
    grad: float
    tangent: float | None
    label: str
    op: Operation | None
    _index: int
    _x: Any
    _y: Any
    _dx: Any
    _dy: Any

    def __init__(self, data: SupportsFloat, label: str = "") -> None:
        if not isinstance(label, str):
            raise TypeError(f"a label is text, not {type(label).__name__}: Value(1.0, label='x')")
        self.primal = _checked(data)
        self.grad, self.label, self._index = 0.0, label, next_index()
        self.op = self.tangent = self._x = self._y = self._dx = self._dy = None

    # Recording

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Value:
        if not _USUAL_TYPES.issuperset(map(type, operands)):
            operands = [x if isinstance(x, Value) else as_float(x) for x in operands]
        floats = [x if type(x) is float else x.primal for x in operands]
        try:
            out = op.evaluate(floats, operands)
        except DomainError:
            if not tracing.active():
                raise
            out = math.nan  # The compiler's example arguments give only the shapes.
        parents, partials = op.edges(operands, floats, out)
        return make_node(out, op, Fan(operands, parents, partials))

    # The next two are shortcuts for `_apply`, which takes over when anything is unusual.

    def _unary(self, op: Operation) -> Value:
        try:
            out = op.compute(self.primal)
            return make_node(out, op, self, op.rules[0](self.primal, out))  # type: ignore[misc]
        except (TypeError, *UNDEFINED):
            return self._apply(op, (self,))

    def _binary(self, op: Operation, x: Any, y: Any) -> Value:
        rules: Any = op.rules
        try:
            if not isinstance(x, Value):
                a, b = x if type(x) is float else as_float(x), y.primal
                out = op.compute(a, b)
                return make_node(out, op, a, None, y, rules[1](a, b, out))
            if not isinstance(y, Value):
                a, b = x.primal, y if type(y) is float else as_float(y)
                out = op.compute(a, b)
                return make_node(out, op, x, rules[0](a, b, out), b)
            a, b = x.primal, y.primal
            out = op.compute(a, b)
            return make_node(out, op, x, rules[0](a, b, out), y, rules[1](a, b, out))
        except (TypeError, *UNDEFINED):
            return super()._binary(op, x, y)

    # Reading the graph

    @property
    def data(self) -> float:
        """The number. Setting it does not change the nodes already made from it."""
        tracing.forbid("reads .data", "use ad.stop_gradient(v), and ad.max or ad.where to choose")
        return self.primal

    @data.setter
    def data(self, data: SupportsFloat) -> None:
        tracing.forbid("sets .data", "set it outside the function")
        if isinstance(data, Value):
            raise TypeError(".data takes a plain number, not a Value: write p.data -= lr * p.grad")
        self.primal = _checked(data)

    @property
    def operands(self) -> tuple[Any, ...]:
        """Everything the operation was applied to, in order: Values and constants."""
        return IdentityTuple(self._operands())

    def _operands(self) -> Sequence[Any]:
        if type(self._x) is Fan:
            return self._x.operands
        return () if self._x is None else (self._x,) if self._y is None else (self._x, self._y)

    @property
    def parents(self) -> tuple[Value, ...]:
        """The operands that are Values, in order."""
        if type(self._x) is Fan:
            return IdentityTuple(self._x.parents)
        return IdentityTuple(parent for parent, _ in self._edges())

    @property
    def partials(self) -> tuple[float, ...]:
        """The recorded local partial in each parent. NaN stands for a slope that does not exist."""
        tracing.forbid("reads .partials", "use ad.grad")
        return tuple(float(partial) for _, partial in self._edges())

    def _edges(self) -> list[tuple[Value, Any]]:
        if type(self._x) is Fan:
            return list(zip(self._x.parents, self._x.partials, strict=True))
        edges = (self._x, self._dx), (self._y, self._dy)
        return [edge for edge in edges if edge[1] is not None]

    def nodes(self) -> list[Value]:
        """Every node that this one depends on, in creation order, and itself last."""
        return IdentityList(ancestors([self]))

    # Differentiating

    def backward(self) -> None:
        """Run the reverse sweep. Leaves add the result to `.grad`; inner nodes replace theirs."""
        tracing.forbid("calls backward()", "use ad.grad")
        for node, adjoint in sweeps.checked_adjoints(self).items():
            node.grad = (node.grad or 0.0) + adjoint if node.op is None else adjoint

    def forward(self, direction: Mapping[Value, SupportsFloat]) -> Dual:
        """Run the forward sweep from `{leaf: tangent}`. It sets `.tangent` on every node."""
        tracing.forbid("calls forward()", "use ad.jvp")
        tangents = sweeps.checked_tangents(self.nodes(), direction)
        for node, tangent in tangents.items():
            node.tangent = float(tangent)
        return Dual._computed(self.primal, tangents[self])

    def zero_grad(self) -> None:
        """Clear `.grad` on every node that this one depends on, and on itself."""
        for node in self.nodes():
            node.grad = 0.0

    # While a function is being compiled, a comparison is a node, and a branch is refused.

    def _is_traced(self) -> bool:
        return tracing.active()

    def _compare(self, op: Operation, x: Any, y: Any) -> Any:
        if tracing.active():
            return Scalar._binary(self, op, x, y)
        return Scalar._compare(self, op, x, y)

    def _may_be_comparison(self) -> bool:
        return self.op in _COMPARISONS

    def __bool__(self) -> bool:
        tracing.forbid("branches on a Value", "use ad.where(test, a, b), ad.max or ad.maximum")
        return self.primal != 0

    def __index__(self) -> NoReturn:
        tracing.forbid("uses a Value as an integer", "use ad.pick(xs, index)")
        raise TypeError("a Value is not an integer: use int(v.data), or ad.pick(xs, v) to index")

    def __repr__(self) -> str:
        label = f", label={self.label!r}" if self.label else ""
        op = f", op={self.op.name!r}" if self.op else ""
        return f"Value(data={self.primal}, grad={self.grad}{label}{op})"

    __reduce__ = pickling.reduce_node


def make_node(
    data: float, op: Operation | None, x: Any = None, dx: Any = None, y: Any = None, dy: Any = None
) -> Value:
    """A node from its parts, unchecked. `x` is the first operand, or a Fan of them all."""
    node = _allocate(Value)
    node.primal = data
    node.grad = 0.0
    node.tangent = None
    node.label = ""
    node.op = op
    node._index = next_index()
    node._x = x
    node._dx = dx
    node._y = y
    node._dy = dy
    return node


_allocate = object.__new__
_COMPARISONS = (catalogue.less, catalogue.less_equal, catalogue.equal, catalogue.not_equal)
_USUAL_TYPES = frozenset([Value, float])


def _checked(data: SupportsFloat) -> float:
    number = data if type(data) is float else as_float(data)
    if math.isnan(number):
        raise ValueError("a Value cannot hold NaN: check the computation that gave this number")
    return number
