"""The tracer: the core's observer while a function runs once, to be written on a tape.

The function builds its graph of Values as ever. Only when a number is needed, as by `.data` or
`backward()`, is the graph so far written on the tape. No Value from outside changes meanwhile.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence, Set
from typing import Any, NoReturn

import numpy as np

from autodiff.compiler.lowering.backward import differentiate
from autodiff.compiler.lowering.groups import Groups
from autodiff.compiler.recording import limit, lockstep, loops
from autodiff.compiler.recording.buffers import Buffers
from autodiff.compiler.recording.inner import InnerGrads
from autodiff.compiler.recording.ledger import Ledger
from autodiff.compiler.recording.linearisation import TracedLinearisation
from autodiff.compiler.recording.outside import Outside
from autodiff.compiler.recording.scans import trace_scan
from autodiff.compiler.recording.standins import Plain, StandIn, Vector, is_value, refuse
from autodiff.compiler.recording.tables import Tables
from autodiff.compiler.recording.turns import Entered, Turns, on_turns
from autodiff.compiler.recording.writer import Writer
from autodiff.compiler.refusal import refusal
from autodiff.compiler.tape import Tape
from autodiff.compiler.tape_ops import Source
from autodiff.core import catalogue
from autodiff.core.backstage.coercion import as_float
from autodiff.core.backstage.node import Fan, as_data, next_index
from autodiff.core.backstage.seam import Part
from autodiff.core.operation import Operation
from autodiff.core.value import Value
from autodiff.errors import TraceError
from autodiff.functions.rows import Rows
from autodiff.functions.state import Buffer, Leaves
from autodiff.functions.structure import Structure

# The operation of a Value that is on the tape already, such as a loop's result
ON_THE_TAPE = Operation("traced", math.fabs)


class Tracer:
    """One run of a function.

    Attributes:
        draws: The random numbers that it takes, in order.
        checked: Nodes that must be finite, though nothing may read them.
        order: The leaves that it read in bulk, in the order in which it did.
        loops: The loops whose body is running.
        turns: What the Values that go into loops, and come out of them, stand for.
        computed: The Values from outside, or among the arguments, that are no leaves.
        needs_plain_numbers: Whether it would go otherwise with Values for its plain arguments.
        refused: The first refusal, which stands even if the function caught it.
    """

    def __init__(self, outside: Outside, apart: Set[int]) -> None:
        self.outside, self.start = outside, next_index()
        self.tape = Tape()
        self.groups = Groups(self.tape)
        self.ledger = Ledger(self.tape, self.start)
        self.buffers = Buffers(self)
        self.turns = Turns(lambda value: self.tape.domain_of(self.nodes_of([value])))
        self.inner_grads = InnerGrads(self.tape, self.start, apart, self.turns.axes_around)
        self.writer = Writer(self.tape, self.ledger, self.inner_grads)
        self._picked: set[Value] = set()
        self.draws: list[loops.Draw] = []
        self.checked: list[int] = []
        self.order: list[Value] = []
        self.loops: list[loops.Loop] = []
        self.computed: set[Value] = set()
        self.needs_plain_numbers = False
        self.refused: TraceError | None = None
        self.grow = limit.Size().grow
        self._tables = Tables(self)

    # What the core tells its observer

    def read(self, thing: Any, part: Part) -> Any:
        """What `.data` or `.grad` gives, on a Value, on Leaves or on a Buffer."""
        if isinstance(thing, Buffer):
            return self.buffers.read(thing)
        if isinstance(thing, Leaves):
            self._require_leaves(thing.values)
            self.order += thing.values if not self.order else []
            read = self.ledger.data_of if part == "data" else self.ledger.grad_of
            size = len(thing.values)
            if not size:
                return np.zeros(0)
            node = self.tape.stack(self.tape.axis_along(size), read(thing.values))
            return Vector(self, node, size)
        if part == "grad":
            self._require_own_grad(thing)
            self._require_one_sweep(thing)
            return self.plain(self.grad_of(thing))
        if self._is_in_ledger(thing):
            return self.plain(self.ledger.data_of([thing])[0])
        return Plain(self, None, float, thing)

    def write(self, thing: Any, part: Part, number: Any) -> None:
        """What setting `.data` or `.grad` does."""
        self.needs_plain_numbers = True
        if isinstance(thing, Buffer):
            self.require_outside_loops(thing.index)
            self.buffers.write(thing, number)
            return
        if isinstance(thing, Leaves):
            values = thing.values
            self._require_leaves(values)
            vector = Vector(self, self.node_of_vector(number, len(values)), len(values))
            new = dict(zip(values, self.elements(vector), strict=True)) if values else {}
        else:
            values = [thing]
            if not isinstance(number, StandIn):
                number = as_data(number) if part == "data" else as_float(number)
            new = {thing: self.node_of(number)}
        if self.loops:
            self.require_outside_loops(min(value.index for value in values))
        if part == "data":
            self._require_leaves(values)
            self.ledger.set_data(new)
        elif isinstance(thing, Leaves):
            self.ledger.grad.update(new)
        else:
            self._require_own_grad(thing)
            self._set_grad(thing, new[thing])

    def backward(self, root: Value) -> None:
        """Write the reverse sweep on the tape, and note what it adds to each leaf's `.grad`."""
        self.needs_plain_numbers = True
        self.require_outside_loops(0)
        (node,) = self.nodes_of([root])
        self.checked.append(node)
        inputs = itertools.chain(self.ledger.owners, self.inner_grads.nodes.values())
        adjoints = differentiate(self.groups, {node: self.tape.one}, inputs)
        reached = self.ledger.add_to_grads(adjoints)
        if not self.computed.isdisjoint(reached) or any(leaf.op for leaf in reached):
            refuse(
                "sweeps back into a Value that was computed before the call",
                "compute that Value inside the function, or call backward() outside it",
            )
        self.inner_grads.note_sweep(self.turns.itself(root), adjoints)

    def look(self, deed: str, way_out: str) -> NoReturn:
        """Refuse whatever needs a number that is not known yet."""
        error = refusal(deed, way_out)
        self.refused = self.refused or error
        raise error

    # What the functions with a compiled form ask

    def draw(self, rng: Any, method: str) -> Plain:
        """A number that each call draws anew."""
        if rng not in self.outside:
            refuse("draws from a generator that it made itself", "make the generator outside")
        return Plain(self, loops.draw(self, rng, method), float)

    def map(self, f: Callable[..., Any], columns: Sequence[Rows]) -> Rows:
        """`ad.map`, from one call of `f`."""
        return loops.trace_map(self, f, columns)

    def across(self, rows: Rows) -> Any:
        """`Batch.across`, with Batches that are one number each."""
        return lockstep.across(self, rows)

    def apart(self, numbers: list[Any], structure: Structure, size: int) -> Rows | None:
        """The rows that such Batches hold."""
        return lockstep.apart(self, numbers, structure, size)

    def row_by_row(self, f: Callable[..., Any], operands: Sequence[Any]) -> Rows | None:
        """An operation on such Batches."""
        return lockstep.row_by_row(self, f, operands)

    def total(self, rows: Sequence[Any]) -> Any:
        """The sum of such a Batch's rows."""
        return lockstep.total(self, rows)

    def scan(self, f: Callable[..., Any], carry: Any, steps: Sequence[Any]) -> Any:
        """`ad.scan`, from one call of `f`."""
        return trace_scan(self, f, carry, steps)

    def look_up(self, rows: Sequence[Sequence[Any]], index: Any) -> list[Any] | None:
        """`ad.pick` on a table, as a look-up."""
        row = self._tables.look_up(rows, index)
        self._picked.update(x for x in row or () if type(x) is Value)
        return row

    def insist_on(self, number: Any) -> None:
        """Compute a number at each call, though nothing may use it."""
        (node,) = self.nodes_of([number])
        self.checked.append(self.tape.total(self.tape.domains[node], node))

    def linearise(self, f: Callable[..., Any], args: Sequence[Any]) -> TracedLinearisation:
        """What a transform works on."""
        return TracedLinearisation(self, f, args)

    # A Value's `.grad`

    def grad_of(self, value: Value) -> int:
        """The tape's node for a Value's `.grad`, now."""
        value = self.turns.itself(value)
        origin, turns = self.turns.origin(value)
        if not is_value(origin) or self.inner_grads.was_set(value):
            origin, turns = value, {}
        elif isinstance(link := self.turns.get(origin), Entered):
            grads = self.plain_nodes_of([x.grad for x in link.column])
            return on_turns(self.tape, self.tape.stack(link.axis, grads), turns)
        elif link:
            refuse("uses the .grad of a scan's carry inside its body", "use Python's for")
        if self._is_in_ledger(origin):
            return on_turns(self.tape, self.ledger.grad_of([origin])[0], turns)
        return on_turns(self.tape, self.inner_grads.read(origin), turns)

    def _set_grad(self, value: Value, node: int) -> None:
        if self.turns.is_stand_in(value):
            self.require_outside_loops(0)
        value = self.turns.itself(value)
        if self._is_in_ledger(value):
            self.ledger.grad[value] = node
        else:
            self.inner_grads.write(value, node)

    def _is_in_ledger(self, value: Value) -> bool:
        return value.op is None or self.ledger.is_outside(value)

    # From numbers to nodes

    def nodes_of(self, numbers: Sequence[Any]) -> list[int]:
        """The tape's nodes for numbers of any kind. No derivative flows back to a plain one."""
        operands: list[Any] = [x if type(x) is float else self._as_operand(x) for x in numbers]
        self.writer.write([x for x in operands if type(x) is not float])
        return self.ledger.read(operands, next_index(), self.writer.nodes)

    def node_of(self, number: Any) -> int:
        """The tape's node for a plain number."""
        if type(number) is not Plain:
            return self.tape.constant(as_float(number))
        if number.tracer is not self:
            refuse("uses a number kept from an earlier call", "return it, or pass it in")
        if number.node is None:
            (number.node,) = self.nodes_of([number.value])
        return number.node

    def plain_nodes_of(self, numbers: Sequence[Any]) -> list[int]:
        """The tape's nodes for many plain numbers, whose graphs are written together."""
        self.writer.write([x.value for x in numbers if type(x) is Plain and x.node is None])
        return list(map(self.node_of, numbers))

    def node_of_vector(self, numbers: Any, size: int) -> int:
        """The tape's node for one plain number, or for an array of so many."""
        if type(numbers) is not Vector and np.ndim(numbers) == 0:
            return self.node_of(numbers)
        if len(numbers) != size or (type(numbers) is not Vector and np.ndim(numbers) > 1):
            raise ValueError(f"expected one number or {size} of them, but got {len(numbers)}")
        if type(numbers) is Vector:
            return numbers.node
        entries = numbers.tolist() if isinstance(numbers, np.ndarray) else numbers
        return self.tape.stack(self.tape.axis_along(size), self.plain_nodes_of(entries))

    def elements(self, vector: Vector) -> Sequence[int]:
        """The node for each of a Vector's numbers."""
        return self.tape.split(self.tape.axis_along(vector.size), [vector.node])[0]

    # From nodes to numbers

    def plain(self, node: int, kind: type = float) -> Plain:
        """The plain number that is on the tape as this node."""
        return Plain(self, node, kind)

    def given(self, node: int, parents: Sequence[Value], kind: type[Value] = Value) -> Value:
        """The Value that is on the tape as this node, and depends on these others."""
        value = kind.from_parts(math.nan, ON_THE_TAPE, (0.0, *parents), parents, parents)
        self.writer.nodes[value] = self.inner_grads.keep_apart(value, node)
        return value

    def apply(self, op: Operation, operands: Sequence[Any], kind: type) -> Any:
        """An operation on plain numbers gives another; if a Value takes part, it gives a Value."""
        if any(type(x) is not Plain and type(x) is not float for x in operands):
            values = [None if type(x) is Plain else x for x in operands]
            parents = [operands[i] for i in op.flows_to(values, Value)]
            graph = [self._as_operand(x) if type(x) is Plain else x for x in operands]
            return Value.from_parts(math.nan, op, graph, parents, [math.nan] * len(parents))
        graph = [x if type(x) is float else self._as_value(x) for x in operands]
        return Plain(self, None, kind, Value.from_parts(math.nan, op, graph))

    def apply_to_floats(self, op: Operation, *operands: Any) -> Plain:
        """`apply`, where no Value takes part and the result is a float."""
        graph = [self._as_value(x) if type(x) is Plain else float(x) for x in operands]
        return Plain(self, None, float, Value.from_fan(math.nan, op, Fan(graph, (), ())))

    def _as_value(self, plain: Plain) -> Value:
        if plain.value is None or plain.tracer is not self:
            plain.value = self._holding(self.node_of(plain))
        return plain.value  # type: ignore[no-any-return]

    def _as_operand(self, x: Any) -> Any:
        if type(x) is not Plain:
            return x if isinstance(x, Value) else as_float(x)
        if x.operand is None or x.tracer is not self:
            op = None if x.node is None else self.tape.ops[self.node_of(x)]
            if type(op) is Source and not op.holds_values:
                x.operand = self._as_value(x)
            else:
                x.operand = Value.from_parts(math.nan, catalogue.stop_gradient, [self._as_value(x)])
        return x.operand

    def _holding(self, node: int) -> Value:
        value = Value.from_parts(math.nan)
        self.writer.nodes[value] = node
        return value

    def _require_leaves(self, values: Sequence[Value]) -> None:
        if any(value.op for value in values) or not self.computed.isdisjoint(values):
            refuse("treats a computed Value as a leaf", "make a leaf with Value(v.data)")

    def require_outside_loops(self, index: int) -> None:
        """Refuse a change to what was made at this index, if that was before the running loop."""
        if self.loops and index < self.loops[-1].start:
            refuse(
                "changes state from inside the body of a loop that is traced once",
                "return what is new from the body, and set it after the loop; or use Python's for",
            )

    def _require_own_grad(self, value: Value) -> None:
        """Uncompiled, a picked row holds the table's own Values, with their own `.grad`."""
        is_picked = value.op is catalogue.pick or value in self._picked
        if is_picked and not self._is_in_ledger(value):
            refuse("uses the .grad of what ad.pick gave", "pick among the entries' .grad instead")

    def _require_one_sweep(self, value: Value) -> None:
        """A sweep sets the `.grad` of every turn. Uncompiled, it leaves those that it misses."""
        origin, turns = self.turns.origin(value)
        is_swept_twice = turns and is_value(origin) and self.inner_grads.sweeps[origin] > 1
        if is_swept_twice and not self.inner_grads.was_set(value):
            refuse(
                "reads the .grad of a loop's result after a second backward()", "use Python's for"
            )
