"""Rows of different shapes, and grouping them so that one program serves each group."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nn import checks


class Ragged:
    """Checked rows, kept as one array for each shape. It is indexed as an array of rows is.

    Attributes:
        kinds: For each row, the number of its shape.
    """

    def __init__(self, name: str, data: Any) -> None:
        rows = list(data)
        by_shape: dict[tuple[int, ...], list[int]] = {}
        for number, row in enumerate(rows):
            by_shape.setdefault(_shape_of(row, name, number), []).append(number)
        self.kinds, self._places = np.zeros((2, len(rows)), int)
        self._tables = []
        for kind, (shape, numbers) in enumerate(by_shape.items()):
            if len(shape) != np.ndim(rows[0]):
                raise ValueError(f"the rows of {name} differ in shape: see row {numbers[0]}")
            self.kinds[numbers], self._places[numbers] = kind, range(len(numbers))
            self._tables.append(checks.finite_rows(name, [rows[i] for i in numbers], numbers))

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, rows: Any) -> Any:
        """One row, or an array of some rows that have one shape."""
        return self._tables[self.kinds[rows].flat[0]][self._places[rows]]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))


def is_ragged(*columns: Any) -> bool:
    """Whether the rows differ in shape, in any of the columns."""
    return any(isinstance(column, Ragged) for column in columns)


def kinds_of(*columns: Any) -> Any:
    """A number for each row, which is the same for rows of the same shape in every column."""
    kinds = np.zeros(len(columns[0]), int)
    for column in filter(is_ragged, columns):
        kinds = kinds * (column.kinds.max() + 1) + column.kinds
    return kinds


def grouped(rows: Any, kinds: Any) -> list[Any]:
    """These row numbers, split by kind. Within a group they keep their order."""
    rows = rows[np.argsort(kinds[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(kinds[rows])) + 1)


def groups_of(*columns: Any) -> list[Any]:
    """The numbers of all the rows, split by shape."""
    return grouped(np.arange(len(columns[0])), kinds_of(*columns))


def _shape_of(row: Any, name: str, number: int) -> tuple[int, ...]:
    try:
        shape = np.shape(row)
    except ValueError:
        raise ValueError(f"the parts of row {number} of {name} differ in shape") from None
    if 0 in shape:
        raise ValueError(f"{name} has an empty sequence in row {number}: drop that row")
    return tuple(shape)
