"""Operations that users add."""

import math
from collections.abc import Callable
from typing import Any

from autodiff.core.backstage.coercion import Number, as_float
from autodiff.core.operation import Operation, Rule


def primitive(name: str, function: Callable[..., float], *partials: Rule) -> Operation:
    """A new elementary operation, from its value on floats and one partial per operand.

    Each partial is a function of the operands and then the result. Write it with arithmetic and
    this package's functions (`ad.cos`, not `math.cos`), and the operation works in both modes, to
    any order, in pictures, in the counter and in `compile`.

    >>> from autodiff import grad
    >>> cbrt = primitive("cbrt", math.cbrt, lambda x, out: 1 / (3 * out * out))
    >>> cbrt(8.0), grad(cbrt)(1.0)
    (2.0, 0.3333333333333333)
    """
    import inspect

    if not (isinstance(name, str) and partials and all(map(callable, (function, *partials)))):
        raise TypeError(
            "primitive takes a name, a function, and one function per operand's partial"
        )
    for partial in filter(inspect.isfunction, partials):
        try:
            inspect.signature(partial).bind(*range(len(partials) + 1))
        except TypeError:
            raise TypeError(
                f"{name} has {len(partials)} partial(s), one per operand, so each must take "
                f"{len(partials) + 1} arguments: the operands and then the result"
            ) from None
    return Operation(name, _real(function), *map(_real, partials), doc=function.__doc__ or "")


def _real(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a user's function fail as those of `math` do, where it gives no finite real number."""

    def checked(*operands: Any) -> Any:
        if any(type(x) is float and x != x for x in operands):  # As while it is being compiled
            return math.nan
        result = function(*operands)
        if isinstance(result, Number):
            return result
        if isinstance(result, complex) or math.isnan(result := as_float(result)):
            raise ValueError("not a real number")
        if math.isinf(result):
            raise OverflowError("not finite")
        return result

    return checked
