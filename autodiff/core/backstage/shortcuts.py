"""Faster twins of the plain code. Each gives the same bits, and a test holds it to that.

A twin handles the usual case alone. When anything is unusual, it calls the plain code.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

from autodiff.core.backstage import copying, faults
from autodiff.core.backstage.coercion import as_float
from autodiff.core.backstage.node import N, Node, by_index, next_index
from autodiff.core.backstage.seam import GROWTH, grow
from autodiff.core.scalar import Scalar
from autodiff.core.sweeps import STILL, seed
from autodiff.errors import UNDEFINED

_UNUSUAL = (TypeError, *UNDEFINED)
_allocate = object.__new__


class QuickNode(Node):
    """The twins of `Value._apply` for one operand and for two."""

    __slots__ = ()
    _kind: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        if QuickNode in cls.__bases__:  # Arithmetic on a subclass of Value makes Values too.
            cls._kind = cls

    __reduce__ = copying.reduce_node

    def _unary(self, op: Any) -> Self:
        node: Self = _allocate(self._kind)
        try:
            node.primal = out = op.compute(self.primal)
            node._dx = op.rules[0](self.primal, out)
        except _UNUSUAL:
            return self._apply(op, (self,))
        node._x = self
        node.op = op
        node.adjoint = 0.0
        node.label = ""
        node.index = next_index()
        if out != out and not node.index % GROWTH:
            grow(GROWTH)
        node.tangent = node._y = node._dy = None
        return node

    def _binary(self, op: Any, x: Any, y: Any) -> Self:
        kind = self._kind
        node: Self = _allocate(kind)
        try:
            if not isinstance(x, kind):
                node._x = a = x if type(x) is float else as_float(x)
                node._y, b = y, y.primal
                node.primal = out = op.compute(a, b)
                node._dx, node._dy = None, op.rules[1](a, b, out)
            elif not isinstance(y, kind):
                node._x, a = x, x.primal
                node._y = b = y if type(y) is float else as_float(y)
                node.primal = out = op.compute(a, b)
                node._dx, node._dy = op.rules[0](a, b, out), None
            else:
                node._x, a = x, x.primal
                node._y, b = y, y.primal
                node.primal = out = op.compute(a, b)
                node._dx, node._dy = op.rules[0](a, b, out), op.rules[1](a, b, out)
        except _UNUSUAL:
            return super()._binary(op, x, y)
        node.op = op
        node.adjoint = 0.0
        node.label = ""
        node.index = next_index()
        if out != out and not node.index % GROWTH:
            grow(GROWTH)
        node.tangent = None
        return node


class QuickDual(Scalar):
    """The twin of `Dual._apply` for two operands, and what tells a Dual from other numbers."""

    __slots__ = ()
    rank = 1  # Above a Value, so that it is the Dual that refuses to mix with one.
    tangent: float
    _kind: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        if QuickDual in cls.__bases__:  # Arithmetic on a subclass of Dual makes Duals too.
            cls._kind = cls

    def __setstate__(self, state: tuple[dict[str, Any] | None, dict[str, Any]]) -> None:
        attributes, slots = state
        if "_data" in slots:  # As 0.1.0 pickled it, when every tangent of 0 stood still
            slots["primal"], slots["tangent"] = slots.pop("_data"), seed(slots["tangent"])
        for name, content in {**(attributes or {}), **slots}.items():
            setattr(self, name, content)

    def _binary(self, op: Any, x: Any, y: Any) -> Any:
        kind, rules = self._kind, op.rules
        result: Any = _allocate(kind)
        try:
            a = x.primal if type(x) is kind else as_float(x)
            b = y.primal if type(y) is kind else as_float(y)
            result.primal = out = op.compute(a, b)
            tangent: float = STILL
            if type(x) is kind and x.tangent is not STILL:
                tangent = rules[0](a, b, out) * x.tangent
            if type(y) is kind and y.tangent is not STILL:
                term = rules[1](a, b, out) * y.tangent
                tangent = term if tangent is STILL else tangent + term
            if math.isfinite(out + tangent):
                result.tangent = tangent
                return result
        except _UNUSUAL:
            pass
        return super()._binary(op, x, y)

    def _bare(self) -> float:
        return self.primal

    def _may_be_comparison(self) -> bool:
        return False


def ancestors(roots: Iterable[N], since: int = 0) -> list[N]:
    """`sweeps.ancestors`. A node older than index `since` is included, but not searched past."""
    return sorted(_zeros_for_ancestors(roots, since), key=by_index)


def adjoints_of(root: N) -> dict[N, float]:
    """`sweeps.adjoints_of`."""
    adjoints = _zeros_for_ancestors([root])
    nodes = sorted(adjoints, key=by_index)
    adjoints[root] = 1.0
    reverse_sweep(nodes, adjoints)
    faults.check_adjoints(nodes, adjoints)
    return adjoints


def reverse_sweep(nodes: Sequence[N], adjoints: dict[N, Any]) -> None:
    """`sweeps.reverse_sweep`, reading each node's edges where they lie."""
    for node in reversed(nodes):
        adjoint = adjoints[node]
        if node._dx is not None:
            adjoints[node._x] += adjoint * node._dx
            if node._dy is not None:
                adjoints[node._y] += adjoint * node._dy
        elif node._dy is not None:
            adjoints[node._y] += adjoint * node._dy
        elif node._x is not None:
            node._x.pass_back(adjoint, adjoints)


def _zeros_for_ancestors(roots: Iterable[N], since: int = 0) -> dict[N, Any]:
    """The dict of adjoints doubles as the set of nodes found, which saves building a second."""
    found = dict.fromkeys(roots, 0.0)
    stack, last = list(found), None
    while stack:
        node = stack.pop()
        if node.index < since:
            continue
        if node._dy is not None and node._y not in found:
            found[node._y] = 0.0
            stack.append(node._y)
        if node._dx is not None:
            if node._x not in found:
                found[node._x] = 0.0
                stack.append(node._x)
        elif node._dy is None and node._x is not None and node._x.parents is not last:
            last = node._x.parents  # The results of a compiled call share one long list.
            for parent in itertools.filterfalse(found.__contains__, last):
                found[parent] = 0.0
                stack.append(parent)
    return found
