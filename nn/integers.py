"""Rows of integers, which can be indexes and can also be scaled."""

from collections.abc import Iterator
from typing import Any

import numpy as np


class Entry(int):
    """An `int` that also has the methods of an array's entry, such as `item` and `astype`."""

    def item(self) -> int:
        """The plain `int`."""
        return int(self)

    tolist = item

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # NumPy must not take it for one of its own.
            raise AttributeError(name)
        return getattr(np.float64(self), name)


class Integers(np.ndarray[Any, Any]):
    """An array that computes as floats do, but gives each whole entry as a Python `int`.

    In NumPy's own integer arrays, `x[0] = 0.5` stores 0, products wrap around, and `x /= 2` fails.

    >>> x = np.array([3.0, 4.0]).view(Integers)
    >>> "abcde"[x[0]]
    'd'
    >>> x /= 2
    >>> x.tolist()
    [1.5, 2]
    """

    def __getitem__(self, place: Any) -> Any:
        entry = super().__getitem__(place)
        return Entry(entry) if isinstance(entry, float) and entry.is_integer() else entry

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """A total, such as `x.sum()`, is a number, and not an array with no axes."""
        return array[()] if array.ndim == 0 else super().__array_wrap__(array, context)

    def tolist(self) -> Any:
        """The entries, in nested lists."""
        return [part.tolist() for part in self]


def for_a_model(array: Any) -> Any:
    """An array of integers as `Integers`. Any other array comes back as it is."""
    return array.astype(float).view(Integers) if array.dtype.kind == "i" else array
