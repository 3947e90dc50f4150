"""The first stage: run a function once on Values, and write what it did on a tape."""

from __future__ import annotations

import itertools
import math
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from autodiff.calculus.linearisation import results_of
from autodiff.compiler.recording import limit
from autodiff.compiler.recording.arguments import numbers_of, require_plain
from autodiff.compiler.recording.refusal import is_users, refusal
from autodiff.compiler.tape import Tape
from autodiff.core import catalogue
from autodiff.core.backstage import seam
from autodiff.core.backstage.coercion import as_float, number_in
from autodiff.core.backstage.node import history, next_index, operands_of
from autodiff.core.catalogue import add, mul
from autodiff.core.value import Value
from autodiff.errors import DomainError, TraceError
from autodiff.functions import many as functions
from autodiff.functions.structure import Structure, flatten


@dataclass
class Trace:
    """A recorded function.

    Attributes:
        arguments: The source nodes of each argument.
        leaves: The Values from outside that the function reads, each with its source node.
        outputs: The nodes of the result.
        assignments: The node of the new value, for each leaf given to `assign`.
    """

    tape: Tape
    arguments: list[list[int]]
    argument_structures: list[Structure]
    leaves: dict[Value, int]
    outputs: list[int]
    output_structure: Structure
    assignments: dict[Value, int]

    def replay(self, args: Sequence[Any], leaves: Sequence[Any]) -> Any:
        """Run the tape on numbers of any kind, one operation at a time, through the engine."""
        numbers: dict[int, Any] = dict(self.tape.constants)
        numbers.update(zip(self.leaves.values(), leaves, strict=True))
        for nodes, structure, arg in zip(
            self.arguments, self.argument_structures, args, strict=True
        ):
            numbers.update(zip(nodes, numbers_of(structure, arg, "an argument"), strict=True))
        for node in self.tape.live(self.outputs):
            if node not in numbers:
                op, operands = self.tape.ops[node], [numbers[i] for i in self.tape.operands[node]]
                if op is catalogue.where:
                    numbers[node] = functions.where(*operands)
                elif op is catalogue.pick:
                    numbers[node] = functions.pick(operands[1:], operands[0])
                else:
                    numbers[node] = op.apply(operands)
        return self.output_structure.rebuild(numbers[node] for node in self.outputs)

    def is_repeated_by(self, f: Callable[..., Any]) -> bool:
        """Whether `f` would record the same program again: it draws nothing and nothing changed."""
        args = [structure.rebuild(itertools.repeat(0.5)) for structure in self.argument_structures]
        return trace(f, args, list(self.leaves))._content() == self._content()

    def _content(self) -> tuple[Any, ...]:
        tape = self.tape
        return tape.ops, tape.operands, tape.constants, self.outputs, list(map(id, self.leaves))


def trace(
    f: Callable[..., Any], example_args: Sequence[Any], first_leaves: Sequence[Value] = ()
) -> Trace:
    """Record `f` on arguments shaped like the examples. Its leaves begin with `first_leaves`."""
    require_plain(example_args)
    limit.check_examples(example_args)
    try:
        return _trace(f, example_args, first_leaves, lambda x: as_float(number_in(x)))
    except DomainError:  # The examples give only the shapes, and NaN is inside every domain.
        return _trace(f, example_args, first_leaves, lambda _: math.nan)


def _trace(
    f: Callable[..., Any],
    example_args: Sequence[Any],
    first_leaves: Sequence[Value],
    number_for: Callable[[Any], float],
) -> Trace:
    start = next_index()
    flat = [flatten(arg) for arg in example_args]
    inputs = [[Value.from_parts(number_for(x)) for x in numbers] for numbers, _ in flat]
    structures = [structure for _, structure in flat]
    tracer = _Tracer()
    assignments = tracer.assignments
    args = list(map(Structure.rebuild, structures, inputs))
    token = seam.observer.set(tracer)
    try:
        _set_class(inputs, _Argument)
        results, output_structure = results_of(f, args)
    except IndexError as error:
        if "only integers" not in str(error):  # NumPy's words, in place of our TraceError.
            raise
        raise refusal("indexes an array by a Value", "use ad.pick(xs, i)", error) from None
    finally:
        seam.observer.reset(token)
        _set_class(inputs, Value)

    roots = results + [new for _, new in assignments]
    nodes = history(roots, since=start)
    outside = [node for node in nodes if node.index < start]
    made = [node for node in nodes[len(outside) :] if node.op is not None]
    _check_assignments(assignments, made)

    tape = Tape()
    leaves = list(dict.fromkeys([*first_leaves, *(leaf for leaf, _ in assignments), *outside]))
    leaf_nodes = dict(zip(leaves, tape.sources(len(leaves), batched=False), strict=True))
    arguments = [tape.sources(len(values), batched=True) for values in inputs]
    numbering = _Numbering(tape, leaf_nodes)
    numbering.update(zip(itertools.chain(*inputs), itertools.chain(*arguments), strict=True))
    _write(made, roots, tape, numbering)
    outputs = [numbering[result] for result in results]
    new_values = {leaf: numbering[new] for leaf, new in assignments}
    return Trace(tape, arguments, structures, leaf_nodes, outputs, output_structure, new_values)


class _Tracer(limit.Size):
    """The core's observer while a function is traced. It refuses whatever would be frozen."""

    def __init__(self) -> None:
        super().__init__()
        self.assignments: list[tuple[Value, Value]] = []

    def read(self, node: Value, part: seam.Part) -> Any:
        if part == "grad":
            return node.adjoint
        if is_users(sys._getframe(2).f_code.co_filename):
            self.look("reads .data", "use ad.stop_gradient(v), and ad.max or ad.where to choose")
        return node  # A comparison of it, or a choice on it, becomes a node.

    def write(self, node: Value, part: seam.Part, number: Any) -> None:
        if part == "grad":
            node.adjoint = number
        elif sys._getframe(2).f_code is functions.assign.__code__:
            self.assignments.append((node, catalogue.pos(number)))
        elif math.isnan(node.primal) and not isinstance(number, Value):  # A new leaf
            node.primal = as_float(number)
        else:
            self.look("sets .data", "set it outside the function")

    def backward(self, root: Value) -> None:
        self.look("calls backward()", "use ad.grad")

    def look(self, deed: str, way_out: str) -> None:
        raise refusal(deed, way_out)


class _Argument(Value):
    """An argument, while the function runs. Looking it up in a dict would be a hidden branch."""

    __slots__ = ()

    def __hash__(self) -> int:
        if is_users(sys._getframe(1).f_code.co_filename):
            seam.look("looks a Value up in a dict or a set", "use ad.pick(xs, i) or ad.where")
        return super().__hash__()


def _set_class(inputs: list[list[Value]], kind: type[Value]) -> None:
    for node in itertools.chain(*inputs):
        node.__class__ = kind


class _Numbering(dict[Any, int]):
    """Each Value's node on the tape. A float, or a leaf that the function made, is a constant."""

    def __init__(self, tape: Tape, known: dict[Value, int]) -> None:
        super().__init__(known)
        self.tape = tape

    def __missing__(self, constant: Any) -> int:
        return self.tape.constant(number_in(constant))


def _write(nodes: list[Value], roots: list[Value], tape: Tape, numbering: _Numbering) -> None:
    """Put the nodes on the tape. A running sum, `total += term`, becomes one wide node."""
    operand_lists = [operands_of(node) for node in nodes]
    side_of_total = _running_sums(nodes, operand_lists, roots)
    unfinished = {operands_of(node)[side] for node, side in side_of_total.items()}
    terms_so_far: dict[Value, list[int]] = {}
    for node, operands in zip(nodes, operand_lists, strict=True):
        assert node.op is not None
        if node.op is add:
            if node in side_of_total:
                side = side_of_total[node]
                terms = terms_so_far.pop(operands[side])
                terms.append(numbering[operands[1 - side]])
            else:
                terms = [numbering[x] for x in operands]
            if node in unfinished:
                terms_so_far[node] = terms
            else:
                numbering[node] = _sum_or_dot(tape, terms)
        elif node.op is catalogue.sum:
            numbering[node] = _sum_or_dot(tape, [numbering[x] for x in operands])
        else:
            numbering[node] = tape.apply(node.op, *map(numbering.__getitem__, operands))


def _running_sums(
    nodes: list[Value], operand_lists: list[Sequence[Any]], roots: list[Value]
) -> dict[Value, int]:
    """For each addition that carries on a running sum, which of its operands is the total so far.

    The total stays on one side, and nothing else reads it. Any other sum is a term in brackets.
    """
    additions = {node for node in nodes if node.op is add}
    uses = Counter(filter(additions.__contains__, itertools.chain(roots, *operand_lists)))
    side_of_total: dict[Value, int] = {}
    for node, operands in zip(nodes, operand_lists, strict=True):
        if node.op is add:
            for side, x in enumerate(operands):
                if uses[x] == 1 and side_of_total.get(x, side) == side:
                    side_of_total[node] = side
                    break
    return side_of_total


def _sum_or_dot(tape: Tape, terms: list[int]) -> int:
    """A sum of products, with perhaps a bias, is a `dot`, however it was written."""
    if len(terms) > 2:
        terms = [term for term in terms if term != tape.zero] or terms
        pairs = [tape.operands[term] for term in terms if tape.ops[term] is mul]
        if len(terms) > 2 and len(pairs) >= len(terms) - 1:
            pairs += [(term, tape.one) for term in terms if tape.ops[term] is not mul]
            return tape.apply(catalogue.dot, *(x for x, _ in pairs), *(y for _, y in pairs))
    return tape.add_up(terms)


def _check_assignments(assignments: list[tuple[Value, Value]], nodes: list[Value]) -> None:
    """Compiled code assigns at the end of a step, so nothing may read a leaf after its `assign`."""
    when: dict[Value, int] = {}
    for leaf, new in assignments:
        when.setdefault(leaf, new.index)
    for node in nodes if when else ():
        if any(when[x] < node.index for x in when.keys() & node.operands):
            raise TraceError("a leaf is read after ad.assign set it, as by a BatchNorm used twice")
