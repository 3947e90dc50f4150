"""What an elementary operation is, and how it finds the kind of number it is called on.

An operation knows its value on floats and a rule for each local partial. Called on plain
numbers, it computes. Called on any other kind of number, it hands itself to that number: a
`Value` then records a node, and a `Dual` carries a tangent along.
"""

from __future__ import annotations

import functools
import math
import numbers
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any, Self, TypeVar, overload

from autodiff.errors import DomainError

# A rule is plain arithmetic, so it runs on any kind of number.
Rule = Callable[..., Any]

# How Python says that a result does not exist: 1 / 0, math.exp(1000), math.log(-1).
UNDEFINED = (ArithmeticError, ValueError)

MASKED_ENTRY = (
    "a masked entry has no number to use here: "
    "leave such entries out with .compressed(), or give them one with .filled(number)"
)


class Number:
    """A kind of number that decides for itself what applying an operation means."""

    __slots__ = ()

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Self:
        raise NotImplementedError

    def _unary(self, op: Operation) -> Self:
        return self._apply(op, (self,))

    def _is_traced(self) -> bool:
        """Whether it stands for any number, so that a choice must be recorded and not made."""
        return False


N = TypeVar("N", bound=Number)


class Operation:
    """An elementary operation: a name, its value on floats, and one rule per operand.

    A rule takes the operands and then the result, and returns that operand's local partial.
    `None` in place of a rule means that no derivative flows to the operand.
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
        self.__doc__ = doc or f"The operation {name}."

    @overload
    def __call__(self, x: N, /, *others: N | float) -> N: ...
    @overload
    def __call__(self, x: float, y: N, /, *others: N | float) -> N: ...
    @overload
    def __call__(self, *operands: float) -> float: ...
    @overload
    def __call__(self, *operands: Any) -> Any: ...
    def __call__(self, *operands: Any) -> Any:
        """Apply the operation to numbers of any kind, or to each one in arrays or lists."""
        if len(operands) != len(self.rules):
            raise TypeError(f"{self.name} takes {len(self.rules)} operand(s), not {len(operands)}")
        if len(operands) == 1 and isinstance(operands[0], Number):
            return operands[0]._unary(self)
        for operand in operands:
            if type(operand) is not float and is_array(operand):
                return elementwise(self, operands)
            if isinstance(operand, list):
                return elementwise(self, operands).tolist()
        return self.apply(operands)

    def apply(self, operands: Sequence[Any]) -> Any:
        """Apply the operation to a sequence of numbers of any kind."""
        for operand in operands:
            if isinstance(operand, Number):
                return operand._apply(self, operands)
        return self.evaluate(list(map(as_float, operands)), operands)

    def evaluate(self, floats: Sequence[float], operands: Sequence[Any]) -> float:
        """The value at `floats`. An error calls them by the labels of `operands`."""
        try:
            return self.compute(*floats)
        except UNDEFINED as cause:
            problem = "overflows" if isinstance(cause, OverflowError) else "is undefined"
            raise DomainError(f"{self.describe(floats, operands)} {problem}") from None

    def flows_to(self, operands: Sequence[Any], kind: type) -> list[int]:
        """The positions of the operands of this `kind` that have a partial."""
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

    def edges(
        self, operands: Sequence[Any], floats: Sequence[float], out: float
    ) -> tuple[list[Any], list[Any]]:
        """The operands that are more than floats and get a derivative, and the partial in each."""
        positions = self.flows_to(operands, Number)
        return [operands[i] for i in positions], self.partials(floats, out, positions)

    def describe(self, floats: Sequence[float], operands: Sequence[Any]) -> str:
        """One application of the operation, for an error message: `div(x=1.0, 0.0)`."""
        labels = [getattr(operand, "label", "") for operand in operands]
        terms = [
            f"{label}={x}" if label else f"{x}" for label, x in zip(labels, floats, strict=True)
        ]
        return f"{self.name}({', '.join(terms if len(terms) <= 8 else [*terms[:7], '…'])})"

    def __repr__(self) -> str:
        return f"<operation {self.name}>"

    def __deepcopy__(self, memo: object) -> Self:
        return self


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

    def edges(
        self, operands: Sequence[Any], floats: Sequence[float], out: float
    ) -> tuple[list[Any], list[Any]]:
        """The same as for any operation, but with no loop in Python: a neuron has many operands."""
        varies = list(map(operator.is_not, operands, floats))
        return list(compress(operands, varies)), list(compress(self.rule(floats, out), varies))


# A graph may hold the constant 2 a million times. One float object will do for them all.
_shared_float = functools.lru_cache(maxsize=256)(float)


def as_float(number: Any) -> float:
    """Any real number as a Python float. Unlike `float`, this refuses text."""
    if type(number) is int:
        return _shared_float(number)
    if isinstance(number, (float, numbers.Real)):
        return float(number)
    if getattr(number, "ndim", None) == 0 and isinstance(number.item(), numbers.Real):
        if is_masked(number) and number.mask:
            raise ValueError(MASKED_ENTRY)
        return float(number.item())
    if isinstance(number, Number):
        raise TypeError(
            f"expected a plain real number, not a {type(number).__name__}. Its number is `.data`. "
            "Values and Duals do not mix or nest: for a derivative of a derivative use ad.jvp "
            "and ad.grad, which nest"
        )
    many = isinstance(number, (list, tuple)) or is_array(number)
    raise TypeError(
        "expected one real number (int, float, bool, Fraction or NumPy scalar), not "
        + (f"a {type(number).__name__}: take them one at a time" if many else f"{number!r:.40}")
    )


def is_array(thing: Any) -> bool:
    """Whether this is an array with at least one axis. It asks without importing NumPy."""
    return getattr(thing, "ndim", 0) > 0


def is_masked(thing: Any) -> bool:
    """Whether this is one of NumPy's masked arrays. It asks without importing NumPy."""
    return isinstance(thing, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def elementwise(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Apply a function of numbers across arrays, with NumPy's broadcasting."""
    import numpy as np

    if any(map(is_masked, operands)):
        from autodiff.arrays.masked import where_visible

        return where_visible(function, operands)
    with np.errstate(all="ignore"):  # The function raises its own, better errors.
        results = np.frompyfunc(function, len(operands), 1)(*operands)
    return (
        results if any(isinstance(x, Number) for x in np.ravel(results)) else results.astype(float)
    )
