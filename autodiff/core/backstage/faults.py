"""Finding the node to blame when a sweep meets a NaN or an infinity.

A sweep checks its results once, at the end. Only when that fails do we walk the graph.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from autodiff.core.backstage.coercion import number_in
from autodiff.errors import DomainError

MOST_OPERANDS_SHOWN = 8


def is_finite(x: Any) -> bool:
    """Whether a number of any kind is finite."""
    return math.isfinite(number_in(x))


def describe(node: Any) -> str:
    """A node as an error message calls it: `y = log(x=0.0)`."""
    if node.op is None:
        return f"the leaf {node.label or node.primal}"
    call = _call(node.op.name, [number_in(x) for x in node.operands], node.operands)
    return f"{node.label} = {call}" if node.label else call


def undefined(
    name: str, floats: Sequence[float], operands: Sequence[Any], cause: Exception
) -> DomainError:
    """The error for an operation that has no value at these floats."""
    problem = "overflows" if isinstance(cause, OverflowError) else "is undefined"
    return DomainError(f"{_call(name, floats, operands)} {problem}")


def check_result(result: Any) -> None:
    """If a result is not finite, name the node where that began."""
    node = result
    while not is_finite(node):
        causes = [x for x in node.operands if type(x) is not float and not is_finite(x)]
        if not causes:
            raise DomainError(
                f"the result is {result.primal}, as {describe(node)} is {node.primal}"
            )
        node = min(causes, key=lambda cause: cause.index)


def check_adjoints(nodes: Sequence[Any], adjoints: Mapping[Any, float]) -> None:
    """After a reverse sweep from the last node, refuse anything that is not finite."""
    check_result(nodes[-1])
    if not all(map(math.isfinite, adjoints.values())):
        raise in_reverse_sweep(nodes, adjoints)


def check_tangents(nodes: Sequence[Any], tangents: Mapping[Any, float]) -> None:
    """After a forward sweep to the last node, refuse a result that is not finite."""
    check_result(nodes[-1])
    if not math.isfinite(tangents[nodes[-1]]):
        raise in_forward_sweep(nodes, tangents)


def check_dual(
    name: str,
    floats: Sequence[float],
    operands: Sequence[Any],
    out: float,
    partials: Sequence[float],
    tangent: float,
) -> None:
    """Refuse a Dual that is not finite, as no later sweep will. A mask's -inf may pass."""
    if not math.isfinite(out) and (math.isnan(out) or all(map(math.isfinite, floats))):
        raise DomainError(f"{_call(name, floats, operands)} is {out}")
    if not math.isfinite(tangent):
        raise _no_derivative(_call(name, floats, operands), partials)


def in_reverse_sweep(nodes: Sequence[Any], adjoints: Mapping[Any, Any]) -> DomainError:
    """The error for the first step of a reverse sweep that gave no finite number."""
    for node in reversed(nodes):
        adjoint = number_in(adjoints[node])
        if not is_finite(adjoint):
            return DomainError(f"the adjoint of {describe(node)} is {adjoint}")
        for _, partial in node.edges():
            if not is_finite(adjoint * number_in(partial)):
                return _no_derivative(describe(node), [number_in(partial)])
    raise AssertionError("every adjoint is finite")


def in_forward_sweep(nodes: Sequence[Any], tangents: Mapping[Any, Any]) -> DomainError:
    """The error for the first step of a forward sweep that gave no finite number."""
    node = next(node for node in nodes if not is_finite(tangents[node]))
    if node.op is None:
        return DomainError(f"the tangent of {describe(node)} is {number_in(tangents[node])}")
    return _no_derivative(describe(node), [number_in(partial) for _, partial in node.edges()])


def _no_derivative(call: str, partials: Sequence[float]) -> DomainError:
    if all(map(math.isfinite, partials)):
        return DomainError(f"the derivative overflows at {call}")
    return DomainError(f"{call} has no finite slope, so the derivative does not exist there")


def _call(name: str, floats: Sequence[float], operands: Sequence[Any]) -> str:
    """One application of an operation: `div(x=1.0, 0.0)`."""
    labels = [getattr(operand, "label", "") for operand in operands]
    terms = [f"{label}={x}" if label else f"{x}" for label, x in zip(labels, floats, strict=True)]
    if len(terms) > MOST_OPERANDS_SHOWN:
        terms[MOST_OPERANDS_SHOWN - 1 :] = ["…"]
    return f"{name}({', '.join(terms)})"
