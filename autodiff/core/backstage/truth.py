"""What a comparison of Values or Duals returns: a bool in all but `~`, which here means "not".

Python's own `~True` is -2, which is true again. A subclass of `int` could mend that, but NumPy
would take a list of those for positions and not for a mask.
"""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any


def _as_bool(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others: function(self._holds, *others)


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: function(other, self._holds)


def _comparison(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Truth, other: Any) -> Any:
        answer = function(self._holds, other)
        return truth(answer) if type(answer) is bool else answer

    return method


def _logic(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Truth, other: Any) -> Any:
        if is_truth(other):
            return truth(function(self._holds, bool(other)))
        if isinstance(other, numbers.Real):
            raise not_logic()
        return NotImplemented  # An array, or a comparison being compiled, knows what to do.

    return method


class Truth:
    """True or false in an `if`, 1 or 0 in arithmetic, and a bool to NumPy.

    >>> ~TRUE | FALSE, TRUE + TRUE
    (False, 2)
    """

    __slots__ = ("_holds",)

    def __init__(self, holds: bool) -> None:
        self._holds = holds

    def __bool__(self) -> bool:
        return self._holds

    def __invert__(self) -> Truth:
        return truth(not self._holds)

    __and__ = __rand__ = _logic(operator.and_)
    __or__ = __ror__ = _logic(operator.or_)
    __xor__ = __rxor__ = _logic(operator.xor)

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    __add__, __radd__ = _as_bool(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _as_bool(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _as_bool(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _as_bool(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _as_bool(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _as_bool(operator.mod), _reflected(operator.mod)
    __pow__, __rpow__ = _as_bool(operator.pow), _reflected(operator.pow)
    __neg__, __pos__, __abs__ = _as_bool(operator.neg), _as_bool(operator.pos), _as_bool(abs)
    __int__ = __index__ = _as_bool(int)
    __float__, __round__, __hash__ = _as_bool(float), _as_bool(round), _as_bool(hash)
    __repr__, __format__ = _as_bool(repr), _as_bool(format)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        import numpy as np

        return np.array(self._holds, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return bool, (self._holds,)  # A saved answer should open without this package.


numbers.Real.register(Truth)
TRUE, FALSE = Truth(True), Truth(False)


def truth(holds: Any) -> Truth:
    """TRUE or FALSE."""
    return TRUE if holds else FALSE


def is_truth(thing: Any) -> bool:
    """Whether this is one true or false: ours, Python's or NumPy's."""
    if isinstance(thing, (Truth, bool)):
        return True
    return getattr(thing, "ndim", None) == 0 and type(thing.item()) is bool


def not_logic() -> TypeError:
    """The error for logic on a number that is no comparison."""
    return TypeError(
        "~, &, | and ^ work only on comparisons, each in its own brackets: (x > 0) & (n != 0). "
        "On a comparison of plain floats, Python's ~ gives an integer: write (x > 0) ^ True. "
        "And in Python a power is x ** 2, not x ^ 2"
    )
