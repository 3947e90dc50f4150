"""What an elementary operation is.

An operation knows its value on floats, and a rule for each local partial. Called on plain numbers,
it computes. Called on any other kind of number, it hands itself to that number's `_apply`: a
`Value` then records a node, and a `Dual` carries a tangent along.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any

from autodiff.core.backstage import calling, coercion, faults
from autodiff.errors import UNDEFINED

# A rule is plain arithmetic, so it runs on any kind of number.
Rule = Callable[..., Any]


class Operation(calling.Function):
    """An elementary operation: a name, its value on floats, and one rule per operand.

    A rule takes the operands and then the result, and returns that operand's local partial.
    `None` in place of a rule means that no derivative flows to the operand.
    Calling it, as in `exp(x)`, is `exp.apply([x])`.
    """

    def __init__(
        self,
        name: str,
        compute: Callable[..., float],
        *rules: Rule | None,
        symbol: str = "",
        doc: str = "",
    ) -> None:
        self.name = name
        self.compute = compute
        self.rules = rules
        self.symbol = symbol
        self.__doc__ = doc

    def apply(self, operands: Sequence[Any]) -> Any:
        """Apply the operation to numbers of any kind."""
        leader, operands = coercion.settle(operands)  # The first Value, say, and 2.0 for 2.
        if leader is None:
            return self.evaluate(operands, operands)
        return leader._apply(self, operands)

    def evaluate(self, floats: Sequence[float], operands: Sequence[Any]) -> float:
        """The value at `floats`. If there is none, the error names the `operands`."""
        try:
            return self.compute(*floats)
        except UNDEFINED as cause:
            if any(map(math.isnan, floats)):  # Not known yet, as while a function is compiled
                return math.nan
            raise faults.undefined(self.name, floats, operands, cause) from None

    def flows_to(self, operands: Sequence[Any], kind: type) -> list[int]:
        """The positions of the operands of this `kind` that have a rule."""
        return [i for i, x in enumerate(operands) if isinstance(x, kind) and self.rules[i]]

    def partials(self, operands: Sequence[Any], out: Any, positions: Iterable[int]) -> list[Any]:
        """The local partials at these positions, with NaN for a slope that does not exist."""
        partials = []
        for position in positions:
            rule = self.rules[position]
            assert rule is not None
            try:
                partials.append(rule(*operands, out))
            except UNDEFINED:
                partials.append(math.nan)
            except TypeError as error:
                error.add_note(f"This happened in a rule of {self.name}, which runs on any number.")
                raise
        return partials

    def parents_and_partials(
        self, operands: Sequence[Any], floats: Sequence[float], out: float
    ) -> tuple[list[Any], list[Any]]:
        """The operands that get a derivative, and the local partial in each."""
        positions = self.flows_to(operands, coercion.Number)
        return [operands[i] for i in positions], self.partials(floats, out, positions)


class Variadic(Operation):
    """An operation on any number of operands. Its one rule returns all the partials at once."""

    def __init__(self, name: str, compute: Callable[..., float], rule: Rule) -> None:
        super().__init__(name, compute)
        self.rule = rule

    def flows_to(self, operands: Sequence[Any], kind: type) -> list[int]:
        """The positions of the operands of this `kind`."""
        return [i for i, x in enumerate(operands) if isinstance(x, kind)]

    def partials(self, operands: Sequence[Any], out: Any, positions: Iterable[int]) -> list[Any]:
        """The local partials at these positions."""
        every_partial = self.rule(operands, out)
        return [every_partial[position] for position in positions]

    def parents_and_partials(
        self, operands: Sequence[Any], floats: Sequence[float], out: float
    ) -> tuple[list[Any], list[Any]]:
        """The same as for any operation, but with no loop in Python: a neuron has many operands."""
        is_parent = list(map(operator.is_not, operands, floats))  # A constant is its own float.
        every_partial = self.rule(floats, out)
        return list(compress(operands, is_parent)), list(compress(every_partial, is_parent))
