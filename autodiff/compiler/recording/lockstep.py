"""`ad.lockstep` in a trace: a Batch's rows are one number with an axis, as in a loop's body.

No loop is open, though. The function runs once for the batch, so it may draw and assign as ever.
"""

from collections.abc import Callable, Sequence
from typing import Any

from autodiff.compiler.recording import loops
from autodiff.compiler.recording.loops import TracedRows
from autodiff.compiler.recording.standins import Plain
from autodiff.core.value import Value
from autodiff.functions.lockstep import Batch
from autodiff.functions.rows import Rows
from autodiff.functions.structure import NUMBER, Structure, flatten


def across(tracer: Any, rows: Rows) -> Any:
    """`Batch.across`; or None, for a lone row or for rows that differ in more than numbers."""
    if (entered := loops.as_one_row(tracer, [rows])) is None:
        return None
    axis, (row,) = entered
    numbers, structure = flatten(row)
    floats = [tracer.plain(tracer.node_of(x)) if type(x) is Plain else x for x in numbers]
    return structure.rebuild(Batch(TracedRows(tracer, axis, NUMBER, [x])) for x in floats)


def apart(tracer: Any, numbers: list[Any], structure: Structure, size: int) -> Rows | None:
    """Rows that stay one row; or None, unless a Batch of this size has an axis for them."""
    batches = [x.rows for x in numbers if isinstance(x, Batch) and x.size == size]
    if (axis := loops.axis_of(tracer, batches)) is None:
        return None
    return TracedRows(tracer, axis, structure, [_on_every_turn(tracer, axis, x) for x in numbers])


def row_by_row(tracer: Any, f: Callable[..., Any], operands: Sequence[Any]) -> Rows | None:
    """An operation on Batches, done once; or None, unless one of them has an axis to do it on."""
    axis = loops.axis_of(tracer, [x.rows for x in operands if isinstance(x, Batch)])
    if axis is None:
        return None
    result = f(*(_on_every_turn(tracer, axis, x) for x in operands))
    return TracedRows(tracer, axis, NUMBER, [result])


def total(tracer: Any, rows: Sequence[Any]) -> Any:
    """The sum of a Batch's rows, which has no such axis; or None, unless they are one number."""
    if not isinstance(rows, TracedRows):
        return None
    (x,) = rows.numbers
    if type(x) is Plain:
        return tracer.plain(tracer.tape.total(rows.axis, tracer.node_of(x)))
    if isinstance(x, Value):
        return tracer.given(tracer.tape.total(rows.axis, tracer.nodes_of([x])[0]), [x])
    return x * len(rows)


def _on_every_turn(tracer: Any, axis: int, x: Any) -> Any:
    """The number that is a Batch's row i on turn i. All the turns share any other number."""
    if not isinstance(x, Batch):
        return x
    if x.size != tracer.tape.sizes[axis]:
        raise ValueError(f"a Batch of {x.size} rows cannot meet one of {tracer.tape.sizes[axis]}")
    if isinstance(x.rows, TracedRows) and x.rows.axis == axis:
        return x.rows.numbers[0]
    return loops.entering(tracer, axis, (NUMBER, [list(x.rows)]))
