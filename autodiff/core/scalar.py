"""Python's operators and the method forms of the functions, shared by every kind of number.

Nothing is computed here: each operator only names its row of the catalogue.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any, NoReturn, Self, SupportsFloat, TypeVar

from autodiff import tracing
from autodiff.core import catalogue
from autodiff.core.backstage.truth import FALSE, TRUE, is_truth, not_logic
from autodiff.core.catalogue import add, div, mul, sub
from autodiff.core.operation import Number, Operation, as_float, is_array, is_masked

S = TypeVar("S", bound="Scalar")


def _method(op: Operation) -> Callable[[S], S]:
    def method(self: S) -> S:
        return self._unary(op)

    method.__name__, method.__qualname__, method.__doc__ = op.name, op.name, op.__doc__
    return method


def _is_number(thing: Any) -> bool:
    return isinstance(thing, (float, Number, numbers.Real)) or getattr(thing, "ndim", None) == 0


class Scalar(Number):
    """A number with all of the catalogue's operations. A subclass supplies `_apply`."""

    __slots__ = ()
    primal: float

    def _binary(self, op: Operation, x: Any, y: Any) -> Self:
        if _is_number(x) and _is_number(y):
            return self._apply(op, (x, y))
        if is_masked(x) or is_masked(y):
            return op(x, y)  # type: ignore[no-any-return]
        return NotImplemented  # type: ignore[no-any-return]  # An array may know what to do.

    def _compare(self, op: Operation, x: Any, y: Any) -> Any:
        if not (_is_number(x) and _is_number(y)):
            return NotImplemented
        a = x.primal if isinstance(x, Scalar) else as_float(x)
        b = y.primal if isinstance(y, Scalar) else as_float(y)
        return TRUE if op.compute(a, b) else FALSE

    def __add__(self, other: SupportsFloat) -> Self:
        return self._binary(add, self, other)

    def __radd__(self, other: SupportsFloat) -> Self:
        return self._binary(add, other, self)

    def __sub__(self, other: SupportsFloat) -> Self:
        return self._binary(sub, self, other)

    def __rsub__(self, other: SupportsFloat) -> Self:
        return self._binary(sub, other, self)

    def __mul__(self, other: SupportsFloat) -> Self:
        return self._binary(mul, self, other)

    def __rmul__(self, other: SupportsFloat) -> Self:
        return self._binary(mul, other, self)

    def __truediv__(self, other: SupportsFloat) -> Self:
        return self._binary(div, self, other)

    def __rtruediv__(self, other: SupportsFloat) -> Self:
        return self._binary(div, other, self)

    def __pow__(self, other: SupportsFloat) -> Self:
        return self._binary(catalogue.pow, self, other)

    def __rpow__(self, other: SupportsFloat) -> Self:
        return self._binary(catalogue.pow, other, self)

    def __lt__(self, other: SupportsFloat) -> Any:
        return self._compare(catalogue.less, self, other)

    def __gt__(self, other: SupportsFloat) -> Any:
        return self._compare(catalogue.less, other, self)

    def __le__(self, other: SupportsFloat) -> Any:
        return self._compare(catalogue.less_equal, self, other)

    def __ge__(self, other: SupportsFloat) -> Any:
        return self._compare(catalogue.less_equal, other, self)

    def __eq__(self, other: object) -> Any:
        return self._compare(catalogue.equal, self, other)

    def __ne__(self, other: object) -> Any:
        return self._compare(catalogue.not_equal, self, other)

    # Where a comparison is itself a number, 0 or 1, logic on it makes another comparison.

    def _may_be_comparison(self) -> bool:
        return True  # For the numbers that only run rules. Python checked those on floats.

    def _logic(self, other: Any, combine: Operation) -> Any:
        if is_array(other):
            return NotImplemented
        fits = other._may_be_comparison() if isinstance(other, Scalar) else is_truth(other)
        if not (fits and self._may_be_comparison()):
            raise not_logic()
        return self._apply(catalogue.not_equal, (combine(self, other), 0.0))

    def __and__(self, other: Any) -> Any:
        return self._logic(other, mul)

    def __or__(self, other: Any) -> Any:
        return self._logic(other, add)

    def __xor__(self, other: Any) -> Any:
        return self._logic(other, sub)

    def __invert__(self) -> Any:
        return self ^ True

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    # Two nodes may hold equal numbers, so sets and dicts go by identity.
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return self.primal != 0

    def __format__(self, spec: str) -> str:
        return format(self.primal, spec) if spec else repr(self)

    def __float__(self) -> NoReturn:
        way_out = "use ad.exp(v), ad.sin(v), … in place of the functions of math"
        tracing.forbid("turns a Value into a float", way_out)
        raise TypeError(
            "turning this number into a float would lose its derivative. "
            f"For the number alone use v.data; to keep the derivative, {way_out}"
        )

    def __round__(self, other: object = None) -> NoReturn:
        raise TypeError("rounding has no useful slope: use v.data, or f'{v:.3f}' to print")

    __mod__ = __floordiv__ = __round__

    __neg__ = _method(catalogue.neg)
    __pos__ = _method(catalogue.pos)
    __abs__ = abs = _method(catalogue.abs)
    sqrt = _method(catalogue.sqrt)
    exp = _method(catalogue.exp)
    expm1 = _method(catalogue.expm1)
    log = _method(catalogue.log)
    log2 = _method(catalogue.log2)
    log10 = _method(catalogue.log10)
    log1p = _method(catalogue.log1p)
    sin = _method(catalogue.sin)
    cos = _method(catalogue.cos)
    tan = _method(catalogue.tan)
    sinh = _method(catalogue.sinh)
    cosh = _method(catalogue.cosh)
    tanh = _method(catalogue.tanh)
    sigmoid = _method(catalogue.sigmoid)
    softplus = _method(catalogue.softplus)
    erf = _method(catalogue.erf)
    relu = _method(catalogue.relu)

    # NumPy's functions call the method of their own name: np.arctan(v) is v.arctan().
    asin = arcsin = _method(catalogue.asin)
    acos = arccos = _method(catalogue.acos)
    atan = arctan = _method(catalogue.atan)

    def arctan2(self, x: SupportsFloat) -> Self:
        """The angle of the point (x, self), for `np.arctan2`."""
        return self._binary(catalogue.atan2, self, x)

    def hypot(self, y: SupportsFloat) -> Self:
        """The length of the vector (self, y), for `np.hypot`."""
        return self._binary(catalogue.hypot, self, y)

    def conjugate(self) -> Self:
        """The number itself, as it is real. `np.var` and `np.std` ask for it."""
        return self


def number_in(x: Any) -> Any:
    """The plain number inside a number of any kind."""
    return x.primal if isinstance(x, Scalar) else x
