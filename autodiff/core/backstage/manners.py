"""How a number behaves towards Python and NumPy, and what it says to a student who slips."""

from typing import Any, NoReturn, SupportsFloat

from autodiff.arrays.advice import FILLING
from autodiff.arrays.dispatch import is_masked
from autodiff.arrays.overloaded import Overloaded
from autodiff.core import catalogue
from autodiff.core.backstage import seam
from autodiff.core.backstage.comparing import Comparing
from autodiff.core.operation import Operation


class Manners(Comparing, Overloaded):
    """The part of `Scalar` that is not arithmetic."""

    __slots__ = ()

    def _defer(self, op: Operation, x: Any, y: Any) -> Any:
        """The answer to an operator whose other operand is not one number."""
        if is_masked(x) or is_masked(y):
            return op(x, y)
        return NotImplemented  # An array may know what to do.

    def __bool__(self) -> bool:
        seam.look("branches on a Value", "use ad.where(test, a, b), ad.max or ad.maximum")
        return self.primal != 0

    def __format__(self, spec: str) -> str:
        seam.look("turns a Value into text", "return it, and print it outside")
        return format(self.primal, spec) if spec else repr(self)

    def __float__(self) -> NoReturn:
        way_out = "use ad.exp(v), ad.sin(v), … in place of the functions of math"
        seam.look("turns a Value into a float", f"{way_out}. {FILLING}")
        raise TypeError(
            "turning this number into a float would lose its derivative. "
            f"For the number alone use v.data; to keep the derivative, {way_out}. {FILLING}"
        )

    def __round__(self, other: object = None) -> NoReturn:
        raise TypeError(
            "round() would lose the derivative: use v.data, f'{v:.3f}' to print, "
            "or ad.floor(v + 0.5), whose slope is 0"
        )

    def _binary(self, op: Operation, x: Any, y: Any) -> Any:
        raise NotImplementedError

    # The rarer operators

    def __mod__(self, other: SupportsFloat) -> Any:
        return self._binary(catalogue.mod, self, other)

    def __rmod__(self, other: SupportsFloat) -> Any:
        return self._binary(catalogue.mod, other, self)

    def __floordiv__(self, other: SupportsFloat) -> Any:
        return self._binary(catalogue.floordiv, self, other)

    def __rfloordiv__(self, other: SupportsFloat) -> Any:
        return self._binary(catalogue.floordiv, other, self)

    def __divmod__(self, other: SupportsFloat) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: SupportsFloat) -> tuple[Any, Any]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __floor__(self) -> Any:
        return self._unary(catalogue.floor)

    def __ceil__(self) -> Any:
        return self._unary(catalogue.ceil)

    # On a plain array of objects, np.arctan calls each entry's method of that name.

    def arcsin(self) -> Any:
        """`asin`, for `np.arcsin`."""
        return self._unary(catalogue.asin)

    def arccos(self) -> Any:
        """`acos`, for `np.arccos`."""
        return self._unary(catalogue.acos)

    def arctan(self) -> Any:
        """`atan`, for `np.arctan`."""
        return self._unary(catalogue.atan)

    def arcsinh(self) -> Any:
        """`asinh`, for `np.arcsinh`."""
        return self._unary(catalogue.asinh)

    def arccosh(self) -> Any:
        """`acosh`, for `np.arccosh`."""
        return self._unary(catalogue.acosh)

    def arctanh(self) -> Any:
        """`atanh`, for `np.arctanh`."""
        return self._unary(catalogue.atanh)

    def arctan2(self, x: SupportsFloat) -> Any:
        """The angle of the point (x, self), for `np.arctan2`."""
        return catalogue.atan2(self, x)

    def hypot(self, y: SupportsFloat) -> Any:
        """The length of the vector (self, y), for `np.hypot`."""
        return catalogue.hypot(self, y)

    def conjugate(self) -> Any:
        """The number itself, as it is real. `np.var` and `np.std` ask for it."""
        return self
