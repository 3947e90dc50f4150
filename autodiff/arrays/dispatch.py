"""Telling arrays from numbers, and spreading a function of numbers over them.

NumPy is slow to import, so nothing here imports it until there is an array.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

MASKED_ENTRY = (
    "a masked entry has no number to use here: "
    "leave such entries out with .compressed(), or give them one with .filled(number)"
)


def unboxed(thing: Any) -> Any:
    """The object in an array of objects with no axes. Anything else comes back as it is."""
    is_box = getattr(thing, "ndim", None) == 0 and getattr(thing, "dtype", None) == "O"
    return thing.item() if is_box and not is_masked(thing) else thing


def is_array(thing: Any) -> bool:
    """Whether this is an array with at least one axis."""
    return getattr(thing, "ndim", 0) > 0


def is_masked(thing: Any) -> bool:
    """Whether this is one of NumPy's masked arrays."""
    return isinstance(thing, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def elementwise(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Apply a function of numbers across arrays, with NumPy's broadcasting and its masks."""
    from autodiff.arrays import broadcasting

    if any(map(is_masked, operands)):
        return broadcasting.where_visible(function, operands)
    return broadcasting.everywhere(function, operands)
