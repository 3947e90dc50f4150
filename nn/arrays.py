"""Going between NumPy arrays and nested lists of Values."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autodiff import Dual, Value

Floats = NDArray[np.float64]


def data_of(numbers: Any) -> Floats:
    """The plain numbers in nested lists of Values and constants, as an array."""
    array = np.asarray(numbers, object)
    floats = [x.data if isinstance(x, Value) else x for x in array.flat]
    return np.array(floats, float).reshape(array.shape)


def set_data(leaves: Iterable[Value], numbers: Any) -> None:
    """Give the leaves the numbers of an array, in order."""
    for leaf, number in zip(leaves, numbers.ravel().tolist(), strict=True):
        leaf.data = number


def grad_of(leaves: Any) -> Floats:
    """The `.grad` of nested lists of Values, as an array."""
    array = np.asarray(leaves, object)
    return np.array([leaf.grad for leaf in array.flat], float).reshape(array.shape)


def as_list(x: Any) -> list[Any]:
    """An example as a list, nested or flat. One number makes a list of one."""
    if isinstance(x, (Value, Dual, int, float)) or getattr(x, "ndim", None) == 0:
        return [x]
    if x is None or isinstance(x, str):
        raise TypeError(f"expected numbers, not {x!r}")
    return np.asarray(x).tolist() if hasattr(x, "__array__") else list(x)


def is_nested(x: list[Any]) -> bool:
    """Whether a list holds rows, and not numbers."""
    return bool(x) and (isinstance(x[0], (list, tuple)) or getattr(x[0], "ndim", 0) > 0)


def as_vector(x: Any, size: int, owner: object) -> list[Any]:
    """An example as a flat list, which must have this size."""
    vector = as_list(x)
    if is_nested(vector):
        raise ValueError(f"{owner} takes a flat vector of {size} numbers, not a list of rows")
    if len(vector) != size:
        raise ValueError(f"{owner} takes {size} inputs, but got {len(vector)}")
    return vector
