"""Going between NumPy arrays and nested lists of Values."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autodiff import Batch, Dual, Value, pick, where
from nn.integers import Integers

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
    if isinstance(x, (Value, Dual, Batch, int, float)):
        return [x]
    if x is None or isinstance(x, (str, Mapping, Set)):
        raise TypeError(f"expected numbers, or a list or an array of them, not {x!r:.60}")
    if hasattr(x, "__array__"):
        _refuse_masked(x)
        array = x if isinstance(x, Integers) else np.asarray(x)
        return array.tolist() if array.ndim else [x]
    parts = list(x)
    _refuse_masked(parts)
    return parts


def as_rows(rows: Iterable[Any]) -> list[Any]:
    """A copy of each example in a batch. A data frame or an np.matrix gives plain arrays."""
    if isinstance(rows, (str, Mapping, Set)):
        raise TypeError(f"a batch is a list or an array of rows, not a {type(rows).__name__}")
    if hasattr(rows, "__array__"):
        _refuse_masked(rows)
        return list(np.array(rows))
    copies = [copy_of(row) for row in rows]
    _refuse_masked(copies)
    return copies


def copy_of(x: Any) -> Any:
    """An example that a step may change in place, as `x /= 2` does, with no harm to its owner."""
    if type(x) is list:
        return [copy_of(part) for part in x] if is_nested(x) else x.copy()
    return x.copy() if hasattr(x, "__array__") and hasattr(x, "copy") else x


def has_masked(data: Any) -> bool:
    """Whether an entry is masked, in an array or in lists of arrays. np.asarray would unmask it."""
    if isinstance(data, (list, tuple)):
        kinds = set(map(type, data))  # Most lists hold only numbers, and this tells quickly.
        may_hide_one = any(issubclass(kind, (list, tuple, np.ma.MaskedArray)) for kind in kinds)
        return may_hide_one and any(map(has_masked, data))
    return isinstance(data, np.ma.MaskedArray) and bool(np.ma.is_masked(data))


def _refuse_masked(data: Any) -> None:
    if has_masked(data):
        raise ValueError("the data has a masked entry: drop its row, or fill it in with .filled()")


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


def entry_at(options: list[Any], position: Any) -> Any:
    """`options[position]`, but a negative position is out of range: -1 is not the last class."""
    return pick(options, where(position < 0, len(options), position))
