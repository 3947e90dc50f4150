"""Arguments and results with a leading batch axis, as matrices with a row per example."""

import math
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from autodiff.compiler.examples import Examples, holds_numbers, require_plain, require_same_names
from autodiff.compiler.lowering.plan import Floats
from autodiff.core.backstage.coercion import as_float
from autodiff.functions.structure import NUMBER, Structure, flatten


class ArgumentRows:
    """Arguments with a leading axis, except for those that are part of the shape.

    Attributes:
        matrices: Each argument's numbers, with a row for each call.
        count: How many rows there are.
    """

    def __init__(
        self, args: Sequence[Any], examples: Examples | None, static: Container[Any]
    ) -> None:
        require_plain(args, is_batch=True)
        self._args = args
        if examples is None:
            self._structures = [
                None
                if i in static or isinstance(arg, bool) or not holds_numbers(arg)
                else _row_of(arg)
                for i, arg in enumerate(args)
            ]
        elif len(args) == len(examples.structures):
            self._structures = examples.structures
        else:
            raise TypeError(f"expected {len(examples.structures)} argument(s), but got {len(args)}")
        pairs = list(zip(self._structures, args, strict=True))
        matrices = {i: _as_matrix(s, arg) for i, (s, arg) in enumerate(pairs) if s is not None}
        if not matrices:
            raise TypeError("map needs an argument with rows")
        _require_one_length(list(matrices.values()))
        self.count = len(next(iter(matrices.values())))
        self.matrices = [matrices.get(i, np.zeros((self.count, 0))) for i in range(len(args))]

    def row(self, number: int | None) -> list[Any]:
        """The arguments for one call. With no number, they only have the shape."""
        row = []
        for structure, matrix, arg in zip(self._structures, self.matrices, self._args, strict=True):
            if structure is not None:
                numbers = (
                    np.zeros(matrix.shape[1], matrix.dtype) if number is None else matrix[number]
                )
                if structure.kind == "array":
                    arg = numbers.reshape(structure.keys).copy()
                else:
                    arg = structure.rebuild(numbers.tolist())
            row.append(arg)
        return row


def _row_of(arg: Any) -> Structure:
    """The structure of one row of an argument."""
    if isinstance(arg, dict):
        return Structure(dict, tuple(arg), tuple(map(_row_of, arg.values())))
    if hasattr(arg, "_fields"):
        return Structure(type(arg), (), tuple(map(_row_of, arg)))
    if isinstance(arg, (list, tuple)) and arg:
        return flatten(arg[0])[1]
    shape = np.shape(arg)[1:]
    return Structure("array", shape) if shape else NUMBER


def _as_matrix(structure: Structure, arg: Any) -> Any:
    has_named_columns = hasattr(structure.kind, "_fields") and hasattr(type(arg), "_fields")
    if structure.shape is not None and not has_named_columns:
        if structure.children and isinstance(arg, (list, tuple)):
            for row in arg:
                require_same_names(structure, row)
        array = np.asarray(arg)
        if array.shape[1:] != structure.shape or array.ndim == 0:
            raise ValueError(
                f"each row should be {structure}, but the batch has shape {array.shape}"
            )
        if array.dtype.kind not in "biuf":
            array = np.array(list(map(as_float, array.ravel().tolist())))
        # `take` would copy all of any other layout, such as a data frame's, at every call.
        return np.ascontiguousarray(array).reshape(len(arg), math.prod(structure.shape))
    keys = structure.keys or range(len(structure.children))
    if (
        len(arg) != len(keys)
        or isinstance(arg, dict) != (structure.kind is dict)
        or (isinstance(arg, dict) and set(arg) != set(keys))
    ):
        raise ValueError(f"the batch should be {structure}, with a leading axis on each part")
    require_same_names(Structure(structure.kind, structure.keys), arg)  # Each part checks its own.
    parts = [
        _as_matrix(child, arg[key]) for key, child in zip(keys, structure.children, strict=True)
    ]
    _require_one_length(parts)
    return np.hstack(parts)


def _require_one_length(matrices: list[Any]) -> None:
    if len(set(map(len, matrices))) > 1:
        raise ValueError(f"the batches differ in length: {list(map(len, matrices))}")


def from_matrix(structure: Structure, matrix: Floats) -> Any:
    """Results of this structure, with a leading batch axis on each of its arrays."""
    used = 0

    def take(part: Structure) -> Any:
        nonlocal used
        if part.shape is None:
            return part.holding([take(child) for child in part.children])
        start, used = used, used + math.prod(part.shape)
        return matrix[:, start:used].reshape(len(matrix), *part.shape)

    return take(structure)
