"""`ad.scan`: a loop that is traced once, though each turn starts from what the last one left."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from autodiff.compiler.recording import loops
from autodiff.compiler.recording.outside import Outside
from autodiff.compiler.recording.standins import Argument, Plain, is_value, refuse
from autodiff.compiler.recording.turns import Carried, Left
from autodiff.compiler.tape_ops import Recurrence
from autodiff.core.value import Value
from autodiff.functions.loops import carry_and_y, scan_plainly
from autodiff.functions.structure import Structure

# A carry that starts as one of these may become a later one, as 0 + x does.
KINDS: list[type] = [bool, int, float, Value]
MOST_TRIES = 4


def trace_scan(tracer: Any, f: Callable[..., Any], carry: Any, steps: Sequence[Any]) -> Any:
    """`ad.scan`. A lone step, or steps that differ in more than their numbers, take a call each."""
    has_xs = any(x is not None for x in steps)
    table = loops.columns_of(steps) if has_xs and len(steps) > 1 else None
    numbers, structure = loops.numbers_in(carry)
    if len(steps) < 2 or (has_xs and table is None) or structure is None:
        return scan_plainly(f, carry, steps)
    outside = loops.outside_of(f)
    if outside.could_recognise(loops.values_among(itertools.chain([carry], steps))):
        return scan_plainly(f, carry, steps)

    # The body is traced again until each carry is of the kind that it stays.
    kinds, draws = list(map(_kind_of, numbers)), list(tracer.draws)
    for tries in range(MOST_TRIES + 1):
        tracer.draws[:] = draws
        recurrence, carries, following, y = _trace_body(
            tracer, f, outside, numbers, structure, kinds, table, len(steps)
        )
        later = [
            max(kind, _kind_of(x), key=KINDS.index)
            for kind, x in zip(kinds, following, strict=True)
        ]
        if later == kinds:
            break
        kinds = later if tries < MOST_TRIES - 1 else [Value] * len(kinds)

    # Through the carry, any result may depend on any Value that went into it.
    values = [x for x in (*numbers, *following) if _kind_of(x) is Value]
    whole = [tracer.given(tracer.tape.zero, values)] if values else []
    finals = [
        tracer.given(node, whole) if kind is Value else tracer.plain(node, kind)
        for node, kind in zip(recurrence.finals, kinds, strict=False)
    ]
    axis = recurrence.axis
    for first, inside, after, final in zip(numbers, carries, following, finals, strict=True):
        if is_value(final):
            after = tracer.turns.itself(after) if is_value(after) else after
            is_shared = is_value(after) and tracer.turns.is_shared(after, axis)
            tracer.turns[inside] = Carried(axis, first, after, is_shared)
            tracer.turns[final] = Left(axis, inside, len(steps))
    return structure.rebuild(finals), loops.leaving(tracer, axis, y, whole)


def _trace_body(
    tracer: Any,
    f: Callable[..., Any],
    outside: Outside,
    first: list[Any],
    structure: Structure,
    kinds: list[type],
    table: Any,
    count: int,
) -> tuple[Recurrence, list[Any], list[Any], Any]:
    """Put the recurrence on the tape. Return it, this carry's numbers, the next's, and `y`."""
    tape, first_nodes = tracer.tape, tracer.nodes_of(first)
    with loops.body(tracer, outside, loops.free_axis(tracer, count)) as axis:
        x = None if table is None else loops.entering(tracer, axis, table)
        recurrence = tape.begin_recurrence(axis, first_nodes, loops.open_axes(tracer))
        carries = [
            tracer.given(node, [], Argument) if kind is Value else tracer.plain(node, kind)
            for node, kind in zip(recurrence.out.tolist(), kinds, strict=False)
        ]
        for inside in filter(is_value, carries):
            tracer.turns[inside] = Carried(axis, None, None)  # The body will tell the rest.
        given = structure.rebuild(carries)
        with Outside({"x": x}).watching():
            carry, y = carry_and_y(f(given, x))
        if list(map(id, loops.numbers_in(given)[0])) != list(map(id, carries)):
            # Uncompiled, that would also change the first carry, and every y that holds it.
            refuse("scans with a body that changes its carry in place", "make a new one: c = c + 1")
        following, shape = loops.numbers_in(carry)
        if shape is None or not (shape == structure or shape.shape == structure.shape is not None):
            refuse(
                f"scans with a carry that starts as {structure} "
                f"but becomes {shape or 'another thing'}",
                "keep its shape, and return what grows as y",
            )
        tape.end_recurrence(recurrence, tracer.nodes_of(following))
    tracer.groups.complete(recurrence)
    return recurrence, carries, following, y


def _kind_of(number: Any) -> type:
    if type(number) is Plain:
        return number.kind
    return Value if isinstance(number, Value) else type(number) if type(number) in KINDS else float
