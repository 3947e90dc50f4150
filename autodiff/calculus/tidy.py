"""An adjoint for a nested sweep, whose arithmetic records no `1 * v` and no `0 + v`."""

from __future__ import annotations

from typing import Any

from autodiff.core.backstage.coercion import Number
from autodiff.core.backstage.faults import is_finite
from autodiff.core.catalogue import neg


class Tidy:
    """A float or a Value, that leaves out the operations that would change nothing."""

    __slots__ = ("number",)

    def __init__(self, number: Any) -> None:
        self.number = number

    def __add__(self, other: Tidy) -> Tidy:
        x, y = self.number, other.number
        return other if _is(x, 0) else self if _is(y, 0) else Tidy(x + y)

    def __mul__(self, partial: Any) -> Tidy:
        for x, y in (self.number, partial), (partial, self.number):
            if isinstance(y, Number):
                if _is(x, 1):
                    return Tidy(y)
                if _is(x, -1):
                    return Tidy(neg(y))
                if _is(x, 0) and is_finite(y):
                    return Tidy(0.0)
        return Tidy(self.number * partial)


def _is(x: Any, constant: int) -> bool:
    return not isinstance(x, Number) and bool(x == constant)
