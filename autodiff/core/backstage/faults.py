"""Finding the node to blame when a sweep meets a NaN or an infinity.

A sweep checks its results once, at the end. Only when that fails do we walk the graph.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from autodiff.core.backstage.node import by_index
from autodiff.core.scalar import number_in
from autodiff.errors import DomainError

if TYPE_CHECKING:
    from autodiff.core.value import Value


def is_finite(x: Any) -> bool:
    """Whether a number of any kind is finite."""
    return math.isfinite(number_in(x))


def describe(node: Value) -> str:
    """A node as an error message calls it: `y = log(x=0.0)`."""
    if node.op is None:
        return f"the leaf {node.label or node.primal}"
    call = node.op.describe([number_in(x) for x in node.operands], node.operands)
    return f"{node.label} = {call}" if node.label else call


def check_result(result: Value) -> None:
    """If a result is not finite, name the node where that began."""
    node = result
    while not is_finite(node):
        causes = [x for x in node.operands if type(x) is not float and not is_finite(x)]
        if not causes:
            raise DomainError(
                f"the result is {result.primal}, as {describe(node)} is {node.primal}"
            )
        node = min(causes, key=by_index)


def in_reverse_sweep(nodes: Sequence[Value], adjoints: Mapping[Value, Any]) -> DomainError:
    """The error for the first step of a reverse sweep that gave no finite number."""
    for node in reversed(nodes):
        adjoint = number_in(adjoints[node])
        if not is_finite(adjoint):
            return DomainError(f"the adjoint of {describe(node)} is {adjoint}")
        for _, partial in node._edges():
            if not is_finite(adjoint * number_in(partial)):
                return at(describe(node), number_in(partial))
    raise AssertionError("every adjoint is finite")


def in_forward_sweep(nodes: Sequence[Value], tangents: Mapping[Value, Any]) -> DomainError:
    """The error for the first step of a forward sweep that gave no finite number."""
    node = next(node for node in nodes if not is_finite(tangents[node]))
    if node.op is None:
        return DomainError(f"the tangent of {describe(node)} is {number_in(tangents[node])}")
    return at(describe(node), *(number_in(partial) for _, partial in node._edges()))


def at(step: str, *partials: float) -> DomainError:
    """The error for a step with these local partials, whose derivative is not finite."""
    if all(map(math.isfinite, partials)):
        return DomainError(f"the derivative overflows at {step}")
    return DomainError(f"{step} has no finite slope, so the derivative does not exist there")
