"""Reading numbers out of other people's containers, without changing what they mean.

Iterating over a dict gives its keys, and over a data frame its column labels. `np.asarray` drops
a mask, the labels of a Series, and the meaning of a matrix's `*`.
"""

import sys
from collections.abc import Mapping
from typing import Any

from autodiff.arrays.dispatch import MASKED_ENTRY, is_array, is_masked


def every_number(xs: Any) -> list[Any]:
    """All the entries of a container of any shape, but for those that are masked."""
    if type(xs) is list:
        return xs.copy()  # A node keeps its operands, and the caller may change the list.
    _require_container(xs)
    if not hasattr(xs, "ndim"):
        return list(xs)
    import numpy as np

    return list(np.asarray(xs.compressed() if is_masked(xs) else xs).ravel().tolist())


def paired(xs: Any, ys: Any) -> tuple[list[Any], list[Any]]:
    """The entries of two vectors, but for the pairs in which one is masked."""
    if getattr(xs, "ndim", 1) > 1 or getattr(ys, "ndim", 1) > 1:
        raise ValueError("dot takes two vectors; for matrices use the @ operator")
    if _has_labels(xs) and _has_labels(ys) and not xs.index.equals(ys.index):
        raise ValueError("the two Series have different labels: align them, or use .to_numpy()")
    _require_order(xs)
    _require_order(ys)
    if not (is_masked(xs) or is_masked(ys)):
        return every_number(xs), every_number(ys)
    import numpy as np

    xs, ys = (np.ma.asarray(v if is_array(v) else every_number(v)) for v in (xs, ys))
    if len(xs) != len(ys):
        raise unequal_lengths(xs, ys)
    visible = ~(np.ma.getmaskarray(xs) | np.ma.getmaskarray(ys))
    return xs[visible].tolist(), ys[visible].tolist()


def unequal_lengths(xs: Any, ys: Any) -> ValueError:
    """The error for two vectors that cannot be paired."""
    return ValueError(f"dot needs two vectors of one length, not {len(xs)} and {len(ys)}")


def by_position(xs: Any) -> Any:
    """The entries or the rows of a container, as something that a position can index."""
    if isinstance(xs, (list, tuple)):
        return xs
    _require_container(xs)
    _require_order(xs)
    if _has_labels(xs) and (xs.ndim > 1 or list(xs.index) != list(range(len(xs)))):
        raise TypeError(
            f"pick goes by position, and a {type(xs).__name__} by label: use .to_numpy()"
        )
    return plain_array(xs) if is_array(xs) else list(xs)


def rows_of(xs: Any) -> Any:
    """The rows of a container, as something with a length. A data frame gives its rows' values."""
    _require_container(xs)
    if isinstance(xs, (list, tuple)):
        return xs
    return plain_array(xs) if is_array(xs) else list(xs)


def plain_array(array: Any) -> Any:
    """Any kind of array as a plain one, unless that would uncover a masked entry."""
    import numpy as np

    require_no_masked_entry(array)
    return np.asarray(array)


def require_no_masked_entry(array: Any) -> None:
    """Refuse an array in which an entry is masked."""
    if is_masked(array) and array.count() < array.size:
        raise ValueError(MASKED_ENTRY)


def require_plain_meaning(array: Any) -> None:
    """Refuse an argument that its function would treat differently as a plain array."""
    import numpy as np

    if isinstance(array, np.matrix):
        raise TypeError(
            "the function would get this np.matrix as an array, whose * means something else: "
            "pass np.asarray(matrix), and multiply with @"
        )
    if _has_labels(array):
        raise TypeError(
            f"the function would get this {type(array).__name__} as an array, with no labels: "
            "pass its .to_numpy(), or its .to_dict() to keep the labels"
        )


def _has_labels(xs: Any) -> bool:
    pandas = sys.modules.get("pandas")  # If nobody imported it, this is none of its containers.
    return pandas is not None and isinstance(xs, (pandas.Series, pandas.DataFrame))


def _require_container(xs: Any) -> None:
    if isinstance(xs, (int, float)) or (hasattr(xs, "primal") and not hasattr(xs, "__len__")):
        raise TypeError("expected a list of numbers, not one number")
    if isinstance(xs, Mapping):
        raise TypeError(
            f"expected a list of numbers, not a {type(xs).__name__}: pass its .values()"
        )


def _require_order(xs: Any) -> None:
    if isinstance(xs, (set, frozenset)):
        raise TypeError("a set has no order, so its numbers have no positions: use a list")
