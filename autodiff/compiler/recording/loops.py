"""Tracing a loop's body once, on numbers that each stand for every turn."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.compiler.recording.outside import Outside
from autodiff.compiler.recording.outside.code import is_users_value
from autodiff.compiler.recording.standins import Argument, Plain, is_value, refuse
from autodiff.compiler.recording.turns import Entered
from autodiff.compiler.tape_ops import Nodes, Source
from autodiff.core.backstage.node import next_index
from autodiff.core.value import Value
from autodiff.functions.rows import Rows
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


class TracedRows(Rows):
    """Rows as the numbers of one row, which have an axis. They come apart when they are read."""

    def __init__(self, tracer: Any, axis: int, structure: Structure, numbers: list[Any]) -> None:
        self.tracer, self.axis, self.structure, self.numbers = tracer, axis, structure, numbers
        self.is_one_number = structure is NUMBER
        self._rows = []

    def row(self) -> Any:
        """The row that stands for them all."""
        return self.structure.rebuild(self.numbers)

    def contents(self) -> Any:
        """The rows, one by one."""
        self._rows = self._rows or leaving(self.tracer, self.axis, self.row())
        return self._rows

    def __len__(self) -> int:
        return int(self.tracer.tape.sizes[self.axis])


def trace_map(tracer: Any, f: Callable[..., Any], xs: Sequence[Rows]) -> Rows:
    """`ad.map`. A lone row, or rows that differ in more than their numbers, take a call each."""
    entered = as_one_row(tracer, xs)
    rows_apart = (row for x in xs if not isinstance(x, TracedRows) for row in x)
    if entered is None or (outside := outside_of(f)).could_recognise(values_among(rows_apart)):
        return Rows([f(*row) for row in zip(*xs, strict=True)])
    axis, rows = entered
    with body(tracer, outside, axis), Outside({"a row": rows}).watching():
        result = f(*rows)
    numbers, structure = _numbers_of_result(result)
    return TracedRows(tracer, axis, structure, numbers)


def outside_of(f: Callable[..., Any]) -> Outside:
    """All that a loop's body can reach."""
    return Outside({getattr(f, "__name__", "the loop's body"): f})


def values_among(rows: Iterable[Any]) -> Iterator[Value]:
    """The Values in some rows. It looks at none until it is asked."""
    for row in rows:
        yield from filter(is_value, numbers_in(row)[0])


def as_one_row(tracer: Any, xs: Sequence[Rows]) -> tuple[int, list[Any]] | None:
    """An axis, and for each of the xs the row that stands for every row; or None, if none can."""
    if not xs or len(xs[0]) < 2:
        return None
    axis = axis_of(tracer, xs) or free_axis(tracer, len(xs[0]))
    rows = []
    for x in xs:
        if isinstance(x, TracedRows) and x.axis == axis:
            rows.append(x.row())
        elif (table := columns_of(x.contents())) is not None:
            rows.append(entering(tracer, axis, table))
        else:
            return None
    return axis, rows


def axis_of(tracer: Any, xs: Sequence[Any]) -> int | None:
    """An axis that one of these has already, unless a running loop means its own turns by it."""
    axes = (x.axis for x in xs if isinstance(x, TracedRows))
    return next((axis for axis in axes if not axis & open_axes(tracer)), None)


def free_axis(tracer: Any, count: int) -> int:
    """An axis of so many turns that no running loop has."""
    axes = (tracer.tape.axis(count, depth) for depth in itertools.count(len(tracer.loops)))
    return int(next(axis for axis in axes if not axis & open_axes(tracer)))


def open_axes(tracer: Any) -> int:
    """The axes of the loops whose body is running."""
    return sum(loop.axis for loop in tracer.loops)


@contextlib.contextmanager
def body(tracer: Any, outside: Outside, axis: int) -> Iterator[int]:
    """Open a loop along an axis."""
    count, first_draw = tracer.tape.sizes[axis], len(tracer.draws)
    tracer.loops.append(Loop(axis, next_index()))
    tracer.turns.note_open(open_axes(tracer))
    try:
        with outside.watching():
            yield axis
    except Exception:  # The first turn would have raised it, so no other turn draws.
        for draw in tracer.draws[first_draw:]:
            draw.nodes = draw.nodes[..., 0, :]
        raise
    finally:
        tracer.loops.pop()
        tracer.turns.note_open(open_axes(tracer))
    if draws := tracer.draws[first_draw:]:  # A turn takes all of its numbers before the next does.
        nodes = np.concatenate([draw.nodes for draw in draws], axis=-1)
        how = [pair for draw in draws for pair in draw.how] * count
        tracer.draws[first_draw:] = [Draw(nodes.reshape(*nodes.shape[:-2], -1), how)]


def columns_of(rows: Any) -> Table | None:
    """The rows as columns; or None, if they differ in more than their numbers."""
    table = _columns_of(rows)
    kinds = set(map(type, itertools.chain(*table[1]))) if table else ()
    return None if any(map(is_users_value, kinds)) else table


def _columns_of(rows: Any) -> Table | None:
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


def _numbers_of_result(result: Any) -> tuple[list[Any], Structure]:
    numbers, structure = numbers_in(result)
    if structure is None:
        refuse("loops over a function that returns more than numbers", "use Python's for")
    return numbers, structure


def _are_numbers(things: Sequence[Any]) -> bool:
    return all(issubclass(kind, (Plain, Value, float, int)) for kind in set(map(type, things)))


def entering(tracer: Any, axis: int, table: Table) -> Any:
    """The row that stands for every row."""
    structure, columns = table
    return structure.rebuild([_entering(tracer, axis, column) for column in columns])


def _entering(tracer: Any, axis: int, column: Sequence[Any]) -> Any:
    """The number that is `column[i]` on turn i."""
    kinds = set(map(type, column))
    if any(issubclass(kind, Value) for kind in kinds):
        parents = list(filter(is_value, column))
        value = tracer.given(tracer.tape.stack(axis, tracer.nodes_of(column)), parents, Argument)
        tracer.turns[value] = Entered(axis, column)
        return value
    if kinds == {Plain}:
        kinds = {x.kind for x in column}
    node = tracer.tape.stack(axis, tracer.plain_nodes_of(column))
    return tracer.plain(node, kinds.pop() if kinds in ({int}, {bool}) else float)


def leaving(tracer: Any, axis: int, result: Any, also: Sequence[Value] = ()) -> list[Any]:
    """The body's result on each turn. Its Values depend on what they did, and `also` these."""
    count = tracer.tape.sizes[axis]
    if result is None:
        return [None] * count
    numbers, structure = _numbers_of_result(result)
    values = list(filter(is_value, numbers))
    tracer.nodes_of(values)
    nodes = [tracer.nodes_of([x])[0] if is_value(x) else tracer.node_of(x) for x in numbers]
    columns: list[Any] = []
    for x, turns in zip(numbers, tracer.tape.split(axis, nodes), strict=True):
        if type(x) is Plain:
            columns.append(map(Plain, itertools.repeat(tracer), turns, itertools.repeat(x.kind)))
        elif isinstance(x, Value):
            columns.append([tracer.given(node, [x, *also]) for node in turns])
            tracer.turns.note_results(axis, x, columns[-1])
        else:
            columns.append([x] * count)
    if structure is NUMBER:
        return list(columns[0])
    return [
        structure.rebuild(row) for row in (zip(*columns, strict=True) if columns else [()] * count)
    ]
