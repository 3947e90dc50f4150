"""The local partials of a tape's nodes, from the catalogue. A rule runs once for a group."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from autodiff.compiler.symbols import Symbol, node_of, symbol_for
from autodiff.compiler.tape import Tape
from autodiff.core import catalogue
from autodiff.core.operation import Operation, Variadic

# Parents, with the adjoint of each one's child and the partial between them
Edges = tuple[Sequence[int], Sequence[int], Sequence[int]]


class Column(Symbol):
    """A number that is a node's name for each member of a group."""

    __slots__ = ("nodes",)

    def __init__(self, tape: Tape, nodes: Sequence[int]) -> None:
        self.tape, self.nodes = tape, nodes

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Column:
        columns = [_nodes_of(self.tape, x, len(self.nodes)) for x in operands]
        return Column(self.tape, self.tape.apply_each(op, *columns))

    def _binary(self, op: Operation, x: Any, y: Any) -> Column:
        return self._apply(op, (x, y))


class Turns(Symbol):
    """A number that stands for all the operands of a Total, one on each turn of its axis."""

    __slots__ = ("axis",)
    rank = Symbol.rank + 1

    def __init__(self, tape: Tape, node: int, axis: int) -> None:
        self.tape, self.node, self.axis = tape, node, axis

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Turns:
        tape, axis = self.tape, self.axis
        nodes = [x.node if type(x) is Turns else node_of(tape, x) for x in operands]
        if op is not catalogue.sum:
            return Turns(tape, tape.apply(op, *nodes), axis)
        terms = [tape.total(tape.domains[node] & axis, node) for node in nodes]
        return Turns(tape, tape.add_up(terms), axis)

    def _binary(self, op: Operation, x: Any, y: Any) -> Turns:
        return self._apply(op, (x, y))


def _nodes_of(tape: Tape, number: Any, count: int) -> Sequence[int]:
    return number.nodes if type(number) is Column else [node_of(tape, number)] * count


def of_group(
    tape: Tape, nodes: list[int], adjoints: list[int], varying: set[int]
) -> Iterator[Edges]:
    """The edges to a group's first operands, to its second, and so on. A wide node's are one."""
    op = tape.ops[nodes[0]]
    if type(op) is Variadic:
        edges = [_of_wide_node(tape, node) for node in nodes]
        repeated = map(itertools.repeat, adjoints, map(len, edges))
        parents = itertools.chain(*map(tape.operands.__getitem__, nodes))
        yield list(parents), list(itertools.chain(*repeated)), list(itertools.chain(*edges))
        return
    columns = list(zip(*map(tape.operands.__getitem__, nodes), strict=True))
    symbols = [
        tape.constants[xs[0]] if xs[0] in tape.constants and len(set(xs)) == 1 else Column(tape, xs)
        for xs in columns
    ]
    positions = [i for i in op.flows_to(symbols, Column) if not varying.isdisjoint(columns[i])]
    for i, partial in zip(
        positions, op.partials(symbols, Column(tape, nodes), positions), strict=True
    ):
        yield columns[i], adjoints, _nodes_of(tape, partial, len(nodes))


def of_node(tape: Tape, node: int, varying: set[int]) -> Iterator[tuple[int, int]]:
    """Each varying parent of one node, and the partial in it."""
    op, operands = tape.ops[node], tape.operands[node]
    if type(op) is Variadic:
        edges = zip(operands, _of_wide_node(tape, node), strict=True)
        yield from (edge for edge in edges if edge[0] in varying)
        return
    for position, answer in enumerate(_ready_answers(op)):
        if operands[position] not in varying or op.rules[position] is None:
            continue
        if type(answer) is float:
            yield operands[position], tape.constant(answer)
        elif type(answer) is int:
            yield operands[position], (*operands, node)[answer]
        else:
            symbols = [symbol_for(tape, operand) for operand in operands]
            (partial,) = op.partials(symbols, Symbol(tape, node), [position])
            yield operands[position], node_of(tape, partial)


def of_total(tape: Tape, node: int) -> int:
    """A Total's partial in its operand, on each turn."""
    total, (operand,) = tape.ops[node], tape.operands[node]
    (partial,) = total.op.rule([Turns(tape, operand, total.axis)], Symbol(tape, node))
    return partial.node if type(partial) is Turns else node_of(tape, partial)


def _of_wide_node(tape: Tape, node: int) -> Sequence[int]:
    op, operands = tape.ops[node], tape.operands[node]
    if op is catalogue.dot:  # Its rule only moves its operands about, so it runs on their names.
        return op.rule(operands, node)  # type: ignore[no-any-return]
    symbols = operands if op is catalogue.sum else [symbol_for(tape, x) for x in operands]
    partials = op.rule(symbols, Symbol(tape, node))
    if op is catalogue.sum:
        return [node_of(tape, partials[0])] * len(partials)
    return [node_of(tape, partial) for partial in partials]


@functools.lru_cache(maxsize=256)
def _ready_answers(op: Operation) -> list[float | int | None]:
    """Each rule's answer if it needs no arithmetic: a constant, or a place in (*operands, out)."""
    answers: list[float | int | None] = [None] * len(op.rules)
    if catalogue.has(op):
        tape = Tape()
        symbols = [Symbol(tape, tape.alias(op, tape.one)) for _ in range(len(op.rules) + 1)]
        for position, rule in enumerate(op.rules):
            answer = rule(*symbols) if rule else math.nan
            places = [i for i, symbol in enumerate(symbols) if symbol is answer]
            answers[position] = answer if type(answer) is float else places[0] if places else None
    return answers
