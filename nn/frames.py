"""Data frames, whose columns go by name and whose rows have an index. No pandas is imported."""

from collections import Counter
from typing import Any

import numpy as np

Names = tuple[str, ...]


def names_of(data: Any) -> Names | None:
    """A data frame's column names, as text. Other data has none."""
    return tuple(map(str, data.columns)) if hasattr(data, "columns") else None


def columns_of(model: Any) -> Names | None:
    """The names of a model's inputs. A user's module may keep layers or a width in `columns`."""
    names = getattr(model, "columns", None)
    if isinstance(names, (tuple, list)) and all(isinstance(name, str) for name in names):
        return tuple(names) or None
    return None


def keep_columns(model: Any, names: Names | None) -> None:
    """Give a model the names of its inputs, unless it keeps something else in `columns`."""
    present = columns_of(model)
    if names != present and (present is not None or model.columns is None):
        model.columns = names


def by_name(data: Any, names: Names | None, what: str = "X") -> Any:
    """A frame's numbers with the columns in this order. Data with no names goes by position."""
    if names is None:
        return data
    if isinstance(data, (list, tuple)):
        return [_row_by_name(row, names, what) for row in data]
    given = names_of(data)
    if given is None or given == names:
        return data
    return np.asarray(data)[:, _positions(given, names, what)]


def check_same_order(X: Any, y: Any, prefix: str = "") -> None:
    """Refuse targets that have the examples' index in another order: rows pair up by position."""
    if not (_has_index(X) and _has_index(y)) or X.index.equals(y.index):
        return
    labels, target_labels = list(X.index), list(y.index)
    if labels != target_labels and Counter(labels) == Counter(target_labels):
        raise ValueError(
            f"{prefix}y has the index of {prefix}X in another order, so the rows would not match. "
            "Pass y.loc[X.index] to pair them by index, or y.to_numpy() to pair them by position"
        )


def _has_index(data: Any) -> bool:
    return hasattr(data, "iloc")  # A list has an `index` too, but that is a method.


def _row_by_name(row: Any, names: Names, what: str) -> Any:
    """A row taken from a frame has the column names for its index."""
    if not _has_index(row) or row.ndim != 1:
        return row
    return np.asarray(row)[_positions(tuple(map(str, row.index)), names, what)]


def _positions(given: Names, names: Names, what: str) -> list[int]:
    """Where each of the names is among those given."""
    if given == names:
        return list(range(len(names)))
    if sorted(given) != sorted(names):
        raise ValueError(
            f"{what} has the columns {list(given)}, but the model is trained on {list(names)}. "
            "Select or rename them, or pass .to_numpy() to go by position"
        )
    position = {name: i for i, name in enumerate(given)}
    if len(position) < len(given):
        raise ValueError(
            f"{what} has the columns {list(given)}, which repeat a name, "
            f"so they must come in the order {list(names)}"
        )
    return [position[name] for name in names]
