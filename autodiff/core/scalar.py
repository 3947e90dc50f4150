"""Python's operators, for every kind of number. Each only names its row of the catalogue."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, SupportsFloat

from autodiff.core import catalogue
from autodiff.core.backstage.coercion import is_number
from autodiff.core.backstage.manners import Manners
from autodiff.core.operation import Operation


class Scalar(Manners):
    """A number that has all of the catalogue's operations. A subclass supplies `_apply`.

    Attributes:
        primal: The plain float that it stands for.
    """

    __slots__ = ()

    def _unary(self, op: Operation) -> Self:
        return self._apply(op, (self,))

    def _binary(self, op: Operation, x: Any, y: Any) -> Self:
        result: Self = op.apply((x, y)) if is_number(x) and is_number(y) else self._defer(op, x, y)
        return result

    def __add__(self, other: SupportsFloat) -> Self:
        return self._binary(catalogue.add, self, other)

    def __radd__(self, other: SupportsFloat) -> Self:
        return self._binary(catalogue.add, other, self)

    def __sub__(self, other: SupportsFloat) -> Self:
        return self._binary(catalogue.sub, self, other)

    def __rsub__(self, other: SupportsFloat) -> Self:
        return self._binary(catalogue.sub, other, self)

    def __mul__(self, other: SupportsFloat) -> Self:
        return self._binary(catalogue.mul, self, other)

    def __rmul__(self, other: SupportsFloat) -> Self:
        return self._binary(catalogue.mul, other, self)

    def __truediv__(self, other: SupportsFloat) -> Self:
        return self._binary(catalogue.div, self, other)

    def __rtruediv__(self, other: SupportsFloat) -> Self:
        return self._binary(catalogue.div, other, self)

    def __pow__(self, other: SupportsFloat) -> Self:
        return self._binary(catalogue.pow, self, other)

    def __rpow__(self, other: SupportsFloat) -> Self:
        return self._binary(catalogue.pow, other, self)

    def __neg__(self) -> Self:
        return self._unary(catalogue.neg)

    def __pos__(self) -> Self:
        return self._unary(catalogue.pos)

    def __abs__(self) -> Self:
        return self._unary(catalogue.abs)

    if TYPE_CHECKING:  # A type checker cannot see the methods that are added below.

        def __getattr__(self, name: str) -> Callable[[], Self]: ...


def _method(op: Operation) -> Callable[[Scalar], Scalar]:
    def method(self: Scalar) -> Scalar:
        return self._unary(op)

    method.__name__, method.__qualname__, method.__doc__ = op.name, op.name, op.__doc__
    return method


# Each function of one operand is a method too: x.exp() is exp(x).
for _op in catalogue.FUNCTIONS.values():
    if len(_op.rules) == 1:
        setattr(Scalar, _op.name, _method(_op))
