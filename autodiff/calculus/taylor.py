"""Derivatives of any order, from truncated Taylor series. No operation needs a new rule.

If out = op(x), then out′ = partial · x′, where the partial is the catalogue's rule run on series.
Matching powers of t on both sides gives each coefficient of `out` from earlier ones.
"""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any

from autodiff.calculus.linearisation import as_node, results_of
from autodiff.calculus.transforms import grad, require_function, require_one_number
from autodiff.core.backstage import faults
from autodiff.core.backstage.coercion import as_float, is_number, number_in
from autodiff.core.backstage.shortcuts import ancestors
from autodiff.core.operation import Operation
from autodiff.core.scalar import Scalar
from autodiff.core.value import Value
from autodiff.errors import DomainError
from autodiff.functions.composite import expanded
from autodiff.functions.tracer import current_tracer

HIGHEST_ORDER = 100


class Series(Scalar):
    """A function of t near 0, as the coefficients of 1, t, t², … that are known so far.

    Attributes:
        order: The last coefficient that will be needed. A partial needs one fewer than its node.
        edges: Each operand that is a Series, with the partial in it.
    """

    __slots__ = ("primal", "expansion", "op", "operands", "order", "coefficients", "edges")
    rank = 3

    def __init__(self, expansion: Expansion, op: Any, operands: Sequence[Any], value: Any) -> None:
        self.expansion, self.op, self.operands = expansion, op, operands
        self.primal, self.coefficients, self.order = number_in(value), [value], expansion.order
        self.edges: list[tuple[Series, Any]] = []

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Any:
        return self.expansion.apply(op, operands)

    def _bare(self) -> float:
        return self.primal

    def _may_be_comparison(self) -> bool:
        return False

    def add_coefficient(self, k: int) -> None:
        """k·outₖ = Σⱼ j·xⱼ·partialₖ₋ⱼ, added up over the operands x."""
        total = 0.0
        for x, partial in self.edges:
            partials = partial.coefficients[:k] if type(partial) is Series else [partial]
            slopes = map(operator.mul, range(k, 0, -1), x.coefficients[k:0:-1])
            total += sum(map(operator.mul, slopes, partials))
        self.coefficients.append(total / k)


class Expansion:
    """The series of one computation. Each is made once, so rules that lead in a circle close it."""

    def __init__(self, order: int) -> None:
        self.order = order  # That of the series being made now
        self._series: list[Series] = []
        self._known: dict[Any, Any] = {}

    def apply(self, op: Operation, operands: Sequence[Any]) -> Any:
        """The result of an operation, of which only the value is known yet."""
        key = op, *(x if type(x) is float else (id(x),) for x in operands)
        if key not in self._known:
            result = op.apply([x.coefficients[0] if type(x) is Series else x for x in operands])
            if op.flows_to(operands, Series):
                result = Series(self, op, operands, result)
                self._series.append(result)
            self._known[key] = result, operands  # Kept alive, so that no id is used again
        return self._known[key][0]

    def complete(self) -> None:
        """Run the rules, and those of the series that they make; then find every coefficient."""
        highest = self.order
        for series in self._series:  # The list grows while we walk it.
            if series.order > 0:
                self.order = series.order - 1
                positions = series.op.flows_to(series.operands, Series)
                partials = series.op.partials(series.operands, series, positions)
                parents = [series.operands[i] for i in positions]
                series.edges = list(zip(parents, partials, strict=True))
        for k in range(1, highest + 1):
            for series in self._series:
                if series.order >= k:
                    series.add_coefficient(k)


def derivatives(f: Callable[[Any], Any], x: Any, order: int) -> list[Any]:
    """The list f(x), f′(x), f″(x), … up to this order, for a function of one number.

    >>> derivatives(lambda x: x**3, 2.0, 4)
    [8.0, 12.0, 12.0, 6.0, 0.0]
    """
    require_function(f)
    if not isinstance(order, numbers.Integral) or not 0 <= order <= HIGHEST_ORDER:
        raise ValueError(f"order is a whole number from 0 to {HIGHEST_ORDER}, not {order!r}")
    if not is_number(x):
        raise TypeError("derivatives takes one number. Along a line: lambda t: f(x + t * v), at 0")
    if current_tracer():  # The tape shares what repeats, so there nesting is no waste.
        return [f(x), *(derivatives(grad(f), x, order - 1) if order else [])]

    variable = +x if isinstance(x, Value) else Value(as_float(x))
    results, structure = results_of(f, [variable])
    require_one_number(structure)
    root = expanded(results[0])
    faults.check_result(root)
    nodes = ancestors([root, variable], since=variable.index)
    is_nested = nodes[0] is not variable  # Then the coefficients are Values too.

    expansion = Expansion(order)
    line = Series(expansion, None, (), variable if is_nested else variable.primal)
    line.coefficients += [1.0] + [0.0] * order
    series: dict[Value, Any] = {variable: line}

    def constant(operand: Any) -> Any:
        return operand if is_nested else number_in(operand)

    for node in nodes:
        if node.op and node is not variable and any(x in series for x in node.parents):
            operands = [series[x] if x in series else constant(x) for x in node.operands]
            series[node] = expansion.apply(node.op, operands)
    expansion.complete()

    known = getattr(series.get(root), "coefficients", [constant(root)] + [0.0] * order)
    found = [known[k] * math.factorial(k) if k > 1 else known[k] for k in range(order + 1)]
    for k, derivative in enumerate(found):
        if not faults.is_finite(derivative):
            raise _failure(k, series)
    return list(map(as_node, found)) if is_nested else found


def _failure(k: int, series: dict[Value, Any]) -> DomainError:
    for node, own in series.items():
        if not all(map(faults.is_finite, getattr(own, "coefficients", ())[: k + 1])):
            return DomainError(f"{faults.describe(node)} has no finite derivative of order {k}")
    return DomainError(f"the derivative of order {k} overflows")
