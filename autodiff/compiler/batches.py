"""Arguments and results with a leading batch axis, as matrices with a row per example."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.compiler.lowering.plan import Floats
from autodiff.compiler.recording.arguments import NAN, require_plain, require_same_names
from autodiff.core.backstage.coercion import as_float
from autodiff.functions.structure import Structure


def as_matrices(structures: Sequence[Structure], args: Sequence[Any]) -> list[Any]:
    """Each batched argument as a matrix. They must have one number of rows."""
    if len(args) != len(structures) or not args:
        raise TypeError(f"expected {len(structures) or 'some'} argument(s), but got {len(args)}")
    require_plain(args, is_batch=True)
    matrices = list(map(_as_matrix, structures, args))
    _require_one_length(matrices)
    return matrices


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


def one_row(structures: Sequence[Structure], matrices: Sequence[Any], row: int) -> list[Any]:
    """The arguments for one example."""
    pairs = zip(structures, matrices, strict=True)
    return [structure.rebuild(matrix[row].astype(float).tolist()) for structure, matrix in pairs]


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


def fill(feed: Floats, places: Sequence[slice], matrices: Sequence[Any], rows: Any) -> None:
    """Put these rows, numbered by (pass, place in the batch), into a feed: one column each."""
    passes, batch = rows.shape
    columns = feed[:passes].reshape(passes, -1, batch)
    for place, matrix in zip(places, matrices, strict=False):
        taken = matrix.take(rows, 0)
        if np.isnan(taken).any():
            raise ValueError(NAN)
        columns[:, place] = taken.transpose(0, 2, 1)
