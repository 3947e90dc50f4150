"""A function of numbers across arrays. Nothing is computed on a masked entry."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.arrays.array import unwrapped, wrapped


def _operator(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return (
        lambda self, other: where_visible(function, (self, other)),
        lambda self, other: where_visible(function, (other, self)),
    )


class MaskedNumbers(np.ma.MaskedArray[Any, Any]):
    """A masked array of Values or Duals. NumPy's own `/` and `**` work only on plain numbers."""

    __add__, __radd__ = _operator(operator.add)
    __sub__, __rsub__ = _operator(operator.sub)
    __mul__, __rmul__ = _operator(operator.mul)
    __truediv__, __rtruediv__ = _operator(operator.truediv)
    __pow__, __rpow__ = _operator(operator.pow)


def everywhere(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Apply a function of numbers across plain arrays. Plain results make an array of floats."""
    with np.errstate(all="ignore"):  # The function raises its own, better errors.
        results = np.frompyfunc(function, len(operands), 1)(*map(unwrapped, operands))
    are_plain = all(type(result) is float for result in np.ravel(results))
    return results.astype(float) if are_plain else wrapped(results)


def where_visible(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Apply a function of numbers across arrays. The result is masked wherever an operand is."""
    arrays = [np.ma.asarray(unwrapped(operand)) for operand in operands]
    hidden = np.any(np.broadcast_arrays(*map(np.ma.getmaskarray, arrays)), axis=0)
    visible = [np.broadcast_to(np.asarray(array), hidden.shape)[~hidden] for array in arrays]
    results = everywhere(function, visible)
    entries = np.ones(hidden.shape, results.dtype)
    entries[~hidden] = results
    kind = MaskedNumbers if results.dtype == object else np.ma.MaskedArray
    return kind(entries, hidden)
