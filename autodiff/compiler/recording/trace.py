"""Running a function once, on stand-ins for its arguments, to get a program."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from autodiff.arrays.advice import MASKING, advise, is_about_a_mask
from autodiff.arrays.array import array_of
from autodiff.compiler.lowering.program import Program, State
from autodiff.compiler.pause import without_collecting
from autodiff.compiler.recording import arguments, limit
from autodiff.compiler.recording.outside import Outside
from autodiff.compiler.recording.results import Maker, Results
from autodiff.compiler.recording.standins import Argument, Plain, is_value
from autodiff.compiler.recording.tracer import Tracer
from autodiff.compiler.refusal import refusal
from autodiff.compiler.stores import can_be_stored
from autodiff.compiler.tape_ops import Source
from autodiff.core.backstage import seam, shortcuts
from autodiff.core.backstage.copying import inside_a_transform
from autodiff.core.backstage.node import by_index
from autodiff.core.backstage.seam import Part
from autodiff.core.value import Value
from autodiff.errors import TraceError
from autodiff.functions.state import Buffer
from autodiff.functions.structure import Structure, flatten

MOST_TRACES = 4  # Of one call, to find the Values whose `.grad` it needs

# A Value from outside the function, or the position of one among the Values in its arguments
Reference = Value | int


class Cells(NamedTuple):
    """The `.data` or the `.grad` of some Values."""

    values: list[Reference]
    part: Part


class Made(NamedTuple):
    """A Value in the result that the function made. Its numbers are two of the program's outputs.

    It is `shared` if another Value in the result was computed from it. If it came out of a loop,
    its `origin` is the node that has its whole adjoint, with a turn of each of that node's axes.
    """

    position: int
    data: int
    grad: int
    label: str
    node: int
    is_leaf: bool
    shared: bool
    origin: tuple[int, dict[int, int]] | None


@dataclass
class Trace:
    """A function as a program, and how that program's numbers tie in with Python's objects.

    Attributes:
        holders: Where each part of the program's state is kept between calls.
        draws: The random numbers in its last input, as (generator, method, count).
        make: What puts the result together, from the outputs and the Values in it.
        kept: The Values in the result that were there before the call, by position.
        made: The other Values in it, oldest first.
        parents: What those depend on, each with the nodes through which the tape reads it.
        structure: The result's, if it is made of plain numbers alone.
        size: How many plain numbers it has. They are the first outputs.
        needs_plain_numbers: Whether it would go otherwise with Values for its plain arguments.
    """

    program: Program
    holders: list[Cells | Buffer]
    draws: list[tuple[Any, str, int]]
    make: Maker
    kept: dict[int, Reference]
    made: list[Made]
    parents: list[tuple[Reference, list[int]]]
    structure: Structure | None
    size: int
    needs_plain_numbers: bool

    @property
    def has_effects(self) -> bool:
        """Whether a call changes anything."""
        return bool(self.draws) or any(state.new is not None for state in self.program.state)

    def content(self) -> tuple[object, ...]:
        """What two traces have in common if they are the same program."""
        tape = self.program.groups.tape
        names = tuple(getattr(op, "name", type(op)) for op in tape.ops)
        constants, outputs = tuple(tape.constants.items()), tuple(self.program.outputs)
        return names, tuple(tape.operands), constants, outputs


@without_collecting()
def trace(
    f: Callable[..., Any], args: Sequence[Any], static: Sequence[bool], outside: Outside
) -> Trace:
    """Trace `f(*args)`. The arguments that are `static` are passed as they are."""
    limit.check_arguments(args)
    apart: set[int] = set()
    for _ in range(MOST_TRACES):
        result, missed = _trace_once(f, args, static, outside, apart)
        if not missed:
            return result
        apart |= missed
    raise TraceError(
        "the function needs the .grad of Values that it computes, and they cannot be told from "
        "those that another thread is making meanwhile: take that derivative with ad.grad"
    )


def _trace_once(
    f: Callable[..., Any],
    args: Sequence[Any],
    static: Sequence[bool],
    outside: Outside,
    apart: set[int],
) -> tuple[Trace, set[int]]:
    """A trace in which the Values of some ages are kept `apart`, and the ages that it missed."""
    changing = [arg for arg, is_static in zip(args, static, strict=True) if not is_static]
    # Made before the tracer, these count as older than the call.
    argument_values = [Argument.from_parts(math.nan) for _ in arguments.values_in(changing)]
    tracer = Tracer(outside, apart)
    stand_ins, inputs = _stand_ins(tracer, args, static, iter(argument_values))

    tokens = seam.observer.set(tracer), inside_a_transform.set(True)
    try:
        quietly = np.errstate(invalid="ignore")  # NumPy would warn of the NaNs in our Values.
        with outside.watching(), Outside({"an argument": stand_ins}).watching(), quietly:
            result = f(*stand_ins)
        if tracer.refused is None:
            return _finish(tracer, inputs, argument_values, result), tracer.inner_grads.missed
    except AttributeError as error:
        if isinstance(error.obj, Plain):
            deed = f"asks for .{error.name} of a number that changes"
            raise refusal(deed, "keep to arithmetic and ad's functions", error) from None
        raise
    except Exception as error:
        if tracer.refused is None and is_about_a_mask(error):
            raise refusal("selects by a mask or positions that change", MASKING, error) from None
        if tracer.refused is None:
            advise(error)
            raise
    finally:
        seam.observer.reset(tokens[0])
        inside_a_transform.reset(tokens[1])
    raise tracer.refused  # Even if the function, or NumPy, caught it and did something else


def _stand_ins(
    tracer: Tracer, args: Sequence[Any], static: Sequence[bool], values: Any
) -> tuple[list[Any], list[Any]]:
    """What the function gets for each argument, and the source nodes of each one's numbers."""
    tape, stand_ins, inputs = tracer.tape, [], []

    def stand_in(thing: Any) -> Any:
        if isinstance(thing, Value):
            value = next(values)
            value.label = thing.label
            tracer.computed.update([value] if thing.op else [])
            return value
        if not isinstance(thing, np.ndarray):
            return Plain(tracer, tape.sources(1, source)[0], _kind_of(np.asarray(thing).dtype))
        tracer.outside.require_no_test_of_dtype()
        nodes, kinds = tape.sources(thing.size, source), itertools.repeat(_kind_of(thing.dtype))
        numbers = map(Plain, itertools.repeat(tracer), nodes, kinds)
        array = array_of(numbers, thing.shape)
        return array if thing.ndim else array.item()

    for arg, is_static in zip(args, static, strict=True):
        first, source = len(tape.ops), Source()
        stand_ins.append(arg if is_static else arguments.substitute(arg, stand_in))
        nodes = np.arange(first, len(tape.ops))
        is_whole = type(arg) is float or (type(arg) is np.ndarray and arg.dtype.kind in "fiub")
        inputs.append(nodes.reshape(np.shape(arg)) if is_whole and not is_static else nodes)
    return stand_ins, inputs


def _kind_of(dtype: np.dtype[Any]) -> type:
    return {"b": bool, "i": int, "u": int}.get(dtype.kind, float)


def _finish(tracer: Tracer, inputs: list[Any], values: list[Argument], result: Any) -> Trace:
    """Write the rest of the graph, and gather what the function gave and did."""
    ledger, positions = tracer.ledger, {value: i for i, value in enumerate(values)}

    def reference(value: Value) -> Reference:
        return positions[value] if type(value) is Argument else value

    results = Results(result, tracer.outside.__contains__, tracer.turns)
    new = sorted((x for x in results.values if not ledger.is_outside(x)), key=by_index)
    graph = shortcuts.ancestors([parent for x in new for parent in x.parents], tracer.start)
    outputs, made = _outputs(tracer, results, new, graph)

    readers: dict[Value, list[int]] = {x: [] for x in graph if ledger.is_outside(x)}
    if readers:
        for node, value in ledger.owners.items():
            if value in readers:
                readers[value].append(node)

    holders, states = _states(tracer, reference)
    draws = [(rng, method) for draw in tracer.draws for rng, method in draw.how]
    inputs.append(np.concatenate([np.zeros(0, int), *(draw.nodes for draw in tracer.draws)]))
    return Trace(
        Program(
            tracer.groups, states, inputs, outputs + sorted(set(tracer.checked) - set(outputs))
        ),
        holders,
        [(*how, len(list(run))) for how, run in itertools.groupby(draws)],
        results.make,
        {i: reference(x) for x, i in results.values.items() if ledger.is_outside(x)},
        made,
        [(reference(value), nodes) for value, nodes in readers.items()],
        _structure_of(result, len(results.plain)),
        len(results.plain),
        tracer.needs_plain_numbers,
    )


def _outputs(
    tracer: Tracer, results: Results, new: list[Value], graph: list[Value]
) -> tuple[list[int], list[Made]]:
    """The nodes of a result's plain numbers, and then of each new Value's `.data` and `.grad`."""
    shared = set(graph).intersection(new)
    tracer.inner_grads.require_apart(value for value in shared if value.op)
    nodes = tracer.nodes_of(new)

    outputs, made = tracer.plain_nodes_of(results.plain), []
    for value, node in zip(new, nodes, strict=True):
        is_leaf = value.op is None
        places = results.values[value], len(outputs), len(outputs) + 1
        origin = _origin_of(tracer, value) if len(new) > 1 and value in tracer.turns else None
        made.append(Made(*places, value.label, node, is_leaf, value in shared, origin))
        outputs += [node, tracer.grad_of(value)]
    return outputs, made


def _origin_of(tracer: Tracer, value: Value) -> tuple[int, dict[int, int]] | None:
    """Where the adjoint of a loop's result is, with the part that comes from inside the loop."""
    origin, turns = tracer.turns.origin(value)
    if not is_value(origin) or origin.op is None or tracer.ledger.is_outside(origin):
        return None
    tracer.inner_grads.require_apart([origin])
    return tracer.nodes_of([origin])[0], turns


def _states(
    tracer: Tracer, reference: Callable[[Value], Reference]
) -> tuple[list[Cells | Buffer], list[State]]:
    """The program's state, in parts that are each read or not, and written or not."""
    ledger = tracer.ledger
    holders: list[Cells | Buffer] = []
    states = []

    def add(values: list[Value], part: Part, is_read: bool) -> None:
        first, new = (
            (ledger.first_data, ledger.data) if part == "data" else (ledger.first_grad, ledger.grad)
        )
        if values:
            old = ledger.sources_of(values, part) if is_read else None
            is_written = not new.keys().isdisjoint(values)
            now = list(map(new.get, values, map(first.get, values))) if is_written else None
            holders.append(Cells(list(map(reference, values)), part))
            states.append(State(old, now))  # type: ignore[arg-type]

    def in_order(*found: Any) -> tuple[list[Value], list[Value]]:
        """The plain leaves from outside, which a Store can keep, and all the other Values."""
        every = {value for values in found for value in values if value.index < tracer.start}
        ordered = dict.fromkeys(filter(every.__contains__, tracer.order))
        ordered.update(dict.fromkeys(sorted(every.difference(ordered), key=by_index)))
        others = [value for value in ordered if not can_be_stored(value)]
        return list(filter(can_be_stored, ordered)) if others else list(ordered), others

    for values in in_order(ledger.first_data, ledger.data):
        add(values, "data", is_read=True)
    for values in in_order(ledger.first_grad):
        add(values, "grad", is_read=True)
    for values in in_order(ledger.grad.keys() - ledger.first_grad.keys()):
        add(values, "grad", is_read=False)
    buffers = tracer.buffers.states()
    return [*holders, *buffers], [*states, *buffers.values()]


def _structure_of(result: Any, count: int) -> Structure | None:
    try:
        numbers, structure = flatten(result)
    except TypeError:
        return None
    return structure if len(numbers) == count else None
