"""Checks of users' settings and data, with errors that name the cause."""

import math
import numbers
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import autodiff as ad
from nn.arrays import Floats, has_masked, set_data

LARGEST_EXACT = 2**53  # A float holds every integer up to this one.


class UnevenRowsError(ValueError):
    """The rows differ in shape, so they make no array."""


def count(name: str, value: Any, least: int = 1) -> int:
    """A whole number, no smaller than `least`."""
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def amount(name: str, value: Any, below: float = math.inf) -> float:
    """A real number from 0 up to, but not including, `below`."""
    if not isinstance(value, (float, numbers.Real)) or not 0 <= float(value) < below:
        limit = "" if below == math.inf else f" and below {below:g}"
        raise ValueError(f"{name} must be a number of at least 0{limit}, not {value!r}")
    return float(value)


def checked(x: Any, is_valid: Any, complaint: Callable[[], str]) -> Any:
    """`x`, if it is valid. Otherwise a ValueError."""
    if not ad.is_known(is_valid):
        # Compiled code notices a pick out of range. It then calls the plain function, which raises.
        return x * ad.pick([0.0, 1.0], ad.where(is_valid, 1, 2))
    if not is_valid:
        raise ValueError(complaint())
    return x


def finite_array(name: str, data: Any) -> Floats:
    """Lists, an array or a data frame, as a float array with at least one row."""
    return np.asarray(finite_rows(name, data), float)


def finite_rows(name: str, data: Any, row_numbers: Sequence[int] = range(sys.maxsize)) -> Any:
    """The same, but integers stay integers. An error calls the rows by these numbers."""
    if has_masked(data):
        row = next(i for i, row in enumerate(data) if has_masked(row)) if np.iterable(data) else 0
        raise ValueError(f"{name} has a masked entry in row {row}: drop that row, or fill it in")
    try:
        array = np.asarray(data)
    except ValueError:
        sizes = [np.size(np.asarray(row, object)) for row in data]
        odd = next((i for i, size in enumerate(sizes) if size != sizes[0]), 0)
        raise UnevenRowsError(f"the rows of {name} differ in shape: see row {odd}") from None
    if array.ndim == 0:
        raise ValueError(f"{name} must be a list or an array of rows, not {type(data).__name__}")
    if array.size == 0:
        raise ValueError(f"{name} has no rows" if len(array) == 0 else f"{name} has empty rows")
    if array.dtype.kind not in "biuf":
        for place, entry in np.ndenumerate(np.asarray(data, object)):
            row = row_numbers[place[0]]
            if isinstance(entry, (str, bytes)):
                raise ValueError(
                    f"{name} has the text {entry!r} in row {row}. Use numbers; "
                    "np.unique(labels, return_inverse=True) turns labels into class indices"
                )
            if not isinstance(entry, (numbers.Real, np.bool_)):
                raise ValueError(f"{name} has {entry!r} in row {row}, which is no real number")
    if array.dtype.kind in "iu" and max(-int(array.min()), int(array.max())) <= LARGEST_EXACT:
        return array.astype(np.int64, order="C", copy=False)
    floats = array.astype(float, order="C", copy=False)
    # min and max see a NaN or an infinity without making a second large array.
    if not (math.isfinite(floats.min()) and math.isfinite(floats.max())):
        first = tuple(np.argwhere(~np.isfinite(floats))[0])
        what = "NaN" if np.isnan(floats[first]) else floats[first]
        row = row_numbers[first[0]]
        raise ValueError(f"{name} has {what} in row {row}: drop that row, or fill it in")
    return floats


def fill(leaves: Any, numbers: Any, name: str, owner: object) -> None:
    """Give an array of leaves these numbers, which must be finite and of its shape."""
    array = finite_array(f"the {name}", np.atleast_1d(numbers))
    if array.shape != leaves.shape:
        raise ValueError(f"the {name} of {owner} has shape {leaves.shape}, not {array.shape}")
    set_data(leaves.flat, array)
