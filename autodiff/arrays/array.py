"""`Array`: what a function gets for an array, inside a transform or while it is being compiled."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from autodiff.arrays.overloaded import Overloaded


class Array(Overloaded, np.ndarray[Any, Any]):
    """An array of numbers of any kind, on which NumPy's functions keep the derivative."""

    __array_priority__ = 1.0  # So that `plain.dot(array)` is an Array too

    # NumPy's own versions of these methods would not ask for an overload.

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        """As NumPy's, but numbers that stand for floats stay as they are."""
        if self.dtype == object and np.dtype(dtype) == float:
            return self * 1.0 if is_mask(self) else self.copy()
        if self.dtype == object and np.dtype(dtype).kind == "i" and is_mask(self):
            return self * 1
        if self.dtype == object and np.dtype(dtype) == bool:
            return self != 0
        return wrapped(np.asarray(self).astype(dtype, *args, **options))

    def clip(self, min: Any = None, max: Any = None, *args: Any, **options: Any) -> Any:
        """`np.clip`."""
        return np.clip(self, min, max, *args, **options)

    def dot(self, other: Any, out: Any = None) -> Any:
        """`np.dot`."""
        return np.dot(self, other, out)

    def std(self, *args: Any, **options: Any) -> Any:
        """`np.std`."""
        return np.std(self, *args, **options)

    def __setitem__(self, place: Any, numbers: Any) -> None:
        is_unknown_mask = type(place) is Array and place.shape == self.shape and is_mask(place)
        if is_unknown_mask and np.ndim(numbers) == 0:  # x[x < 0] = 0, while it is being compiled
            place, numbers = ..., np.where(place, numbers, self)
        elif self.dtype == object and is_mask(np.asarray(numbers)) and not is_mask(self):
            numbers = wrapped(np.asarray(numbers) * 1.0)  # Or the array might turn into a mask.
        super().__setitem__(place, numbers)


def array_of(numbers: Iterable[Any], shape: tuple[int, ...]) -> Any:
    """An Array of these numbers."""
    return np.fromiter(numbers, object).reshape(shape).view(Array)


def wrapped(result: Any) -> Any:
    """What NumPy gave, with an Array for an array of objects, and a number for one with no axes."""
    if type(result) in (np.ndarray, Array) and result.dtype.kind == "O":
        return result.view(Array) if result.ndim else result.item()
    return result


def unwrapped(operand: Any) -> Any:
    """An Array or one of our numbers as a plain array, for which NumPy asks for no overload."""
    return np.asarray(operand) if is_ours(type(operand)) else operand


def is_ours(kind: type) -> bool:
    """Whether this type leaves NumPy's functions to the overloads."""
    return getattr(kind, "__array_ufunc__", None) is Overloaded.__array_ufunc__


def is_mask(array: Any) -> bool:
    """Whether an array holds only bools, or comparisons that are being compiled."""
    if array.dtype.kind != "O" or not array.size:
        return bool(array.dtype.kind == "b")
    # The first entry nearly always settles it, and is far quicker to ask alone.
    return _is_true_or_false(array.item(0)) and all(map(_is_true_or_false, array.flat))


def _is_true_or_false(entry: Any) -> bool:
    # A comparison that is being compiled says that it is a bool. A known one converts to one.
    if isinstance(entry, bool):
        return True
    return hasattr(entry, "__array__") and np.asarray(entry).dtype == bool
