"""Running a tape through the engine, one scalar operation at a time: the slow and sure way."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from autodiff.compiler.tape import Tape
from autodiff.compiler.tape_ops import (
    Ending,
    Product,
    Recurrence,
    Scatter,
    Split,
    Stack,
    Take,
    Total,
    leaf,
)
from autodiff.core import catalogue
from autodiff.core.operation import Operation
from autodiff.functions import many

# A node on one turn of each of its loops, as (node, ((axis, turn), …))
Instance = tuple[int, tuple[tuple[int, int], ...]]


def replay(tape: Tape, given: Mapping[int, Any], roots: Iterable[int]) -> list[Any]:
    """The numbers of some nodes that have no axis, given those of the sources that they need.

    A source with an axis is given as a list. The numbers may be of any kind: Values give a graph.
    """
    numbers: dict[Instance, Any] = {}
    wanted: list[Instance] = [(root, ()) for root in roots]
    stack = list(wanted)
    while stack:  # A stack of our own, as a tape may be deep.
        node, turns = instance = stack[-1]
        if instance in numbers:
            stack.pop()
        elif node in given:
            numbers[instance] = given[node][turns[0][1]] if turns else given[node]
        elif node in tape.constants:
            numbers[instance] = tape.constants[node]
        else:
            op, operands = _expand(tape, node, dict(turns))
            if missing := [x for x in operands if x not in numbers]:
                stack += reversed(missing)
            else:
                numbers[instance] = apply(op, [numbers[x] for x in operands])
    return [numbers[instance] for instance in wanted]


def _expand(tape: Tape, node: int, turns: dict[int, int]) -> tuple[Any, list[Instance]]:
    """What one instance of a node computes, and from which. With no operation, it is a copy."""

    def at(x: int, more: Mapping[int, int] = {}) -> Instance:
        every = {**turns, **more}
        return x, tuple((axis, every[axis]) for axis in tape.axes_in(tape.domains[x]))

    op, operands = tape.ops[node], tape.operands[node]
    if type(op) is Stack:
        return None, [at(operands[turns[op.axis]])]
    if type(op) is Total:
        return op.op, [at(operands[0], turn) for turn in _every_turn(tape, op.axis)]
    if type(op) is Take:
        entries = [at(operands[0], turn) for turn in _every_turn(tape, op.axis)]
        return catalogue.pick, [at(operands[1]), *entries]
    if type(op) is Scatter:
        every = [at(x, turn) for x in operands for turn in _every_turn(tape, op.over)]
        return _named(turns[op.axis]), every
    if type(op) is Recurrence:
        carry, order = node - op.out.item(0), _order_of_turns(tape, op)
        if turns[op.axis] == order[0]:
            return None, [at(op.first[carry])]
        return None, [at(op.following[carry], {op.axis: turns[op.axis] - order.step})]
    if type(op) is Ending:
        last = {op.recurrence.axis: _order_of_turns(tape, op.recurrence)[-1]}
        return None, [at(op.recurrence.following[node - op.out.item(0)], last)]
    if type(op) is Split:
        whole, turn = divmod(node - op.out.item(0), tape.sizes[op.axis])
        return None, [at(op.wholes[whole], {op.axis: turn})]
    if type(op) is Product:
        ((i, j),) = np.argwhere(op.out == node)
        summed = list(_every_turn(tape, op.over & ~tape.domains[node]))
        factors = op.left[i].tolist(), op.right[:, j].tolist()
        return catalogue.dot, [at(x, turn) for xs in factors for turn in summed for x in xs]
    return op, list(map(at, operands))


def _named(turn: int) -> Callable[[list[Any]], Any]:
    """What a Scatter computes on one turn, from its turns followed by its numbers."""

    def total(operands: list[Any]) -> Any:
        pairs = zip(operands, operands[len(operands) // 2 :], strict=False)
        return many.sum([number for named, number in pairs if named == turn])

    return total


def _order_of_turns(tape: Tape, recurrence: Recurrence) -> range:
    return range(tape.sizes[recurrence.axis])[:: -1 if recurrence.is_reversed else 1]


def _every_turn(tape: Tape, domain: int) -> Iterator[dict[int, int]]:
    axes = tape.axes_in(domain)
    for turns in itertools.product(*(range(tape.sizes[axis]) for axis in axes)):
        yield dict(zip(axes, turns, strict=True))


def apply(op: Any, operands: list[Any]) -> Any:
    """What a node of the tape computes, on numbers of any kind."""
    if op is None:
        return operands[0]
    if op is leaf or op is catalogue.stop_gradient:
        return getattr(operands[0], "primal", operands[0])
    if op is catalogue.where:
        return many.where(*operands)
    if op is catalogue.pick:
        return many.pick(operands[1:], operands[0])
    return op.apply(operands) if isinstance(op, Operation) else op(operands)
