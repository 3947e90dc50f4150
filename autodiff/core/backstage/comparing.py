"""Comparisons, which look at the number and have no derivative; and `~ & | ^` on them."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

from autodiff.arrays.dispatch import is_array
from autodiff.core import catalogue
from autodiff.core.backstage.coercion import Number, bare, is_number
from autodiff.core.backstage.truth import FALSE, TRUE, is_truth, not_logic
from autodiff.core.operation import Operation

COMPARISONS: Sequence[Operation] = (
    catalogue.less,
    catalogue.less_equal,
    catalogue.equal,
    catalogue.not_equal,
)


def _compare(op: Operation, x: Any, y: Any) -> Any:
    if isinstance(x, Number) and isinstance(y, Number):  # The usual case, as in sorting
        a, b = x._bare(), y._bare()
    elif is_number(x) and is_number(y):
        a, b = bare(x), bare(y)
    else:
        return NotImplemented
    if type(a) is float and type(b) is float:
        return TRUE if op.compute(a, b) else FALSE
    return op.apply((a, b))  # There is no one answer yet, so it is a number: 0 or 1.


class Comparing(Number):
    """The part of `Scalar` that compares."""

    __slots__ = ()

    def __lt__(self, other: SupportsFloat) -> Any:
        return _compare(catalogue.less, self, other)

    def __gt__(self, other: SupportsFloat) -> Any:
        return _compare(catalogue.less, other, self)

    def __le__(self, other: SupportsFloat) -> Any:
        return _compare(catalogue.less_equal, self, other)

    def __ge__(self, other: SupportsFloat) -> Any:
        return _compare(catalogue.less_equal, other, self)

    def __eq__(self, other: object) -> Any:
        return _compare(catalogue.equal, self, other)

    def __ne__(self, other: object) -> Any:
        return _compare(catalogue.not_equal, self, other)

    # Two nodes may hold equal numbers, so sets and dicts go by identity.
    __hash__ = object.__hash__

    def _may_be_comparison(self) -> bool:
        return True  # For the numbers that only run rules. Python checked those on floats.

    def _logic(self, other: Any, combine: Operation) -> Any:
        if is_array(other):
            return NotImplemented
        fits = other._may_be_comparison() if isinstance(other, Comparing) else is_truth(other)
        if not (fits and self._may_be_comparison()):
            raise not_logic()
        return combine(self, other) != 0

    def __and__(self, other: Any) -> Any:
        return self._logic(other, catalogue.mul)

    def __or__(self, other: Any) -> Any:
        return self._logic(other, catalogue.add)

    def __xor__(self, other: Any) -> Any:
        return self._logic(other, catalogue.sub)

    def __invert__(self) -> Any:
        return self ^ True

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
