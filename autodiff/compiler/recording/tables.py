"""`ad.pick` on a table, as a look-up whose cost does not grow with the table."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from autodiff.compiler.recording.standins import Plain
from autodiff.compiler.tape_ops import position
from autodiff.core.backstage.node import next_index
from autodiff.core.catalogue import mul
from autodiff.core.value import Value


class Table(NamedTuple):
    """A table on the tape, row after row along one axis. `whole` stands for its Values, if any."""

    entries: list[Any]
    node: int
    whole: Value | None


class Tables:
    """The tables of one trace, each put on the tape once."""

    def __init__(self, tracer: Any) -> None:
        self.tracer = tracer
        self._known: dict[Any, Table] = {}

    def look_up(self, rows: Sequence[Sequence[Any]], index: Any) -> list[Any] | None:
        """`list(rows[index])`; or None, unless the rows hold numbers that no loop varies."""
        tracer, tape, width = self.tracer, self.tracer.tape, len(rows[0])
        table = self._table(list(itertools.chain(*rows))) if type(index) is Plain else None
        if table is None:
            return None
        axis = tape.axis_along(len(table.entries))
        row = tape.apply(position, tracer.node_of(index), tape.constant(float(len(rows))))
        start = tape.apply(mul, row, tape.constant(float(width)))
        turns = [tape.step_from(start, column) for column in range(width)]
        nodes = [tape.take(axis, table.node, turn) for turn in turns]
        if table.whole is None:
            return [tracer.plain(node) for node in nodes]
        return [tracer.given(node, [table.whole]) for node in nodes]

    def _table(self, entries: list[Any]) -> Table | None:
        tracer, tape = self.tracer, self.tracer.tape
        key = tuple(map(id, entries)), tracer.ledger.last_write_before(next_index())
        if key not in self._known:
            kinds = set(map(type, entries))
            if not all(issubclass(kind, (Value, Plain, float, int)) for kind in kinds):
                return None
            nodes = tracer.nodes_of(entries)
            if len(set(nodes)) < 2 or tape.domain_of(nodes):
                return None
            node = tape.stack(tape.axis_along(len(nodes)), nodes)
            values = [x for x in entries if type(x) is not Plain and isinstance(x, Value)]
            whole = tracer.given(node, values) if values else None
            self._known[key] = Table(entries, node, whole)
        return self._known[key]
