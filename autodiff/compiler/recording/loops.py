"""Tracing a loop's body once, on numbers that each stand for every turn."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.compiler.recording.outside import Outside
from autodiff.compiler.recording.standins import Plain, refuse
from autodiff.compiler.tape import Nodes, Source
from autodiff.core.backstage.coercion import Number
from autodiff.core.backstage.node import next_index
from autodiff.core.value import Value
from autodiff.functions.structure import NUMBER, Structure, flatten

DRAWS = Source()

# The one structure of some rows, and for each number in it, that number in every row
Table = tuple[Structure, Sequence[Sequence[Any]]]


@dataclass
class Loop:
    """A loop whose body is running: its axis, and the index of the first Value made in it."""

    axis: int
    start: int


@dataclass
class Draw:
    """Random numbers: their source nodes, with an axis for each loop that is still open.

    Along the last axis they are drawn one after another, each by the (generator, method) in `how`.
    """

    nodes: Nodes
    how: list[tuple[Any, str]]


def draw(tracer: Any, rng: Any, method: str) -> int:
    """The node for a random number, which is another on each turn of each loop."""
    tape, axes = tracer.tape, [loop.axis for loop in tracer.loops]
    nodes = tape.next_nodes(*map(tape.sizes.__getitem__, axes), 1)
    tape.sources(nodes.size, DRAWS)
    tracer.draws.append(Draw(nodes, [(rng, method)]))
    turns = nodes.ravel().tolist()
    for axis in reversed(axes):
        size = tape.sizes[axis]
        turns = [tape.stack(axis, turns[i : i + size]) for i in range(0, len(turns), size)]
    return int(turns[0])


def trace_map(tracer: Any, f: Callable[..., Any], xs: Sequence[Any]) -> list[Any]:
    """`ad.map`. A lone row, or rows that differ in more than their numbers, take a call each."""
    count = len(xs[0]) if xs else 0
    tables = [table for table in map(columns_of, xs) if table is not None] if count > 1 else []
    if count < 2 or len(tables) < len(xs):
        return [f(*row) for row in zip(*xs, strict=True)]
    with body(tracer, f, count) as axis:
        rows = [entering(tracer, axis, table) for table in tables]
        with Outside({"a row": rows}).watching():
            result = f(*rows)
    return leaving(tracer, axis, result)


def open_axes(tracer: Any) -> int:
    """The axes of the loops whose body is running."""
    return sum(loop.axis for loop in tracer.loops)


@contextlib.contextmanager
def body(tracer: Any, f: Callable[..., Any], count: int) -> Iterator[int]:
    """Open a loop, and give its axis."""
    axis, first_draw = tracer.tape.axis(count, len(tracer.loops)), len(tracer.draws)
    tracer.loops.append(Loop(axis, next_index()))
    try:
        with Outside({getattr(f, "__name__", "the loop's body"): f}).watching():
            yield axis
    finally:
        tracer.loops.pop()
    if draws := tracer.draws[first_draw:]:  # A turn takes all of its numbers before the next does.
        nodes = np.concatenate([draw.nodes for draw in draws], axis=-1)
        how = [pair for draw in draws for pair in draw.how] * count
        tracer.draws[first_draw:] = [Draw(nodes.reshape(*nodes.shape[:-2], -1), how)]


def columns_of(rows: Any) -> Table | None:
    """The rows as columns; or None, if they differ in more than their numbers."""
    if isinstance(rows, np.ndarray):
        columns: list[Any] = rows.reshape(len(rows), -1).T.tolist()
        structure = Structure("array", rows.shape[1:]) if rows.ndim > 1 else NUMBER
        return (structure, columns) if all(map(_are_numbers, columns)) else None
    if _are_numbers(rows):
        return NUMBER, [rows]
    if set(map(type, rows)) in ({list}, {tuple}) and len(set(map(len, rows))) == 1:
        columns = list(zip(*rows, strict=True))
        if all(map(_are_numbers, columns)):
            return Structure(type(rows[0]), (), (NUMBER,) * len(columns)), columns
    table, structures = zip(*map(numbers_in, rows), strict=True)
    is_uniform = structures[0] is not None and all(
        structure == structures[0] for structure in structures
    )
    return (structures[0], list(zip(*table, strict=True))) if is_uniform else None


def numbers_in(thing: Any) -> tuple[list[Any], Structure | None]:
    """The numbers in nested containers, ints as ints, and their structure; or no structure."""
    try:
        numbers, structure = flatten(thing, as_they_are=True)
    except TypeError:
        return [], None
    return (numbers, structure) if _are_numbers(numbers) else ([], None)


def _are_numbers(things: Sequence[Any]) -> bool:
    return all(issubclass(kind, (Plain, Value, float, int)) for kind in set(map(type, things)))


def _is_value(x: Any) -> bool:
    return type(x) is not Plain and isinstance(x, Value)


def entering(tracer: Any, axis: int, table: Table) -> Any:
    """The row that stands for every row."""
    structure, columns = table
    return structure.rebuild([_entering(tracer, axis, column) for column in columns])


def _entering(tracer: Any, axis: int, column: Sequence[Any]) -> Any:
    """The number that is `column[i]` on turn i."""
    kinds = set(map(type, column))
    if any(issubclass(kind, Value) for kind in kinds):
        parents = list(filter(_is_value, column))
        return tracer.given(tracer.tape.stack(axis, tracer.nodes_of(column)), parents)
    if kinds == {Plain}:
        kinds = {x.kind for x in column}
    node = tracer.tape.stack(axis, tracer.plain_nodes_of(column))
    return tracer.plain(node, kinds.pop() if kinds in ({int}, {bool}) else float)


def leaving(tracer: Any, axis: int, result: Any, also: Sequence[Value] = ()) -> list[Any]:
    """The body's result on each turn. Its Values depend on what they did, and `also` these."""
    count = tracer.tape.sizes[axis]
    if result is None:
        return [None] * count
    numbers, structure = numbers_in(result)
    if structure is None:
        refuse("loops over a function that returns more than numbers", "use Python's for")
    values = list(filter(_is_value, numbers))
    tracer.nodes_of(values)
    nodes = [tracer.nodes_of([x])[0] if _is_value(x) else tracer.node_of(x) for x in numbers]
    columns: list[Any] = []
    for x, turns in zip(numbers, tracer.tape.split(axis, nodes), strict=True):
        if type(x) is Plain:
            columns.append(map(Plain, itertools.repeat(tracer), turns, itertools.repeat(x.kind)))
        elif isinstance(x, Number):
            columns.append([tracer.given(node, [x, *also]) for node in turns])
        else:
            columns.append([x] * count)
    if structure is NUMBER:
        return list(columns[0])
    return [
        structure.rebuild(row) for row in (zip(*columns, strict=True) if columns else [()] * count)
    ]
