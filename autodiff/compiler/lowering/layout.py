"""Turning each group of nodes into a step of a plan."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from autodiff.compiler.lowering.memory import Memory
from autodiff.compiler.lowering.plan import (
    Elementwise,
    LookUp,
    MatrixProduct,
    Reduction,
    ScatterAdd,
    View,
)
from autodiff.compiler.tape_ops import ALIASES, Nodes, Product, Scatter, Split, Stack, Take, Total
from autodiff.core import catalogue
from autodiff.core.operation import Variadic

MOST_PADDING = 3  # Sums of different lengths share a step while it grows by no more than this.


def add_group(memory: Memory, members: list[int], name: str) -> None:
    """Add the steps that compute a group, and give its nodes their places."""
    tape = memory.tape
    op, domain = tape.ops[members[0]], tape.domains[members[0]]
    if op in ALIASES:
        op, members = catalogue.pos, memory.add_aliases(np.array(members)).tolist()
    if not members:
        return
    if type(op) is Product:
        _add_product(memory, op, name, domain)
    elif type(op) is Split:
        _add_split(memory, op, name, domain)
    elif type(op) is Take:
        nodes, operands = _in_order(memory, members, [tape.operands[x][1:] for x in members])
        table = memory.rows(np.array(tape.operands[members[0]][:1]), op.axis).axes(1)
        positions = memory.flat(operands[0], domain)
        out = View.dense(memory.add_block(nodes, name, domain).offset, *positions.shape)
        memory.plan.steps.append(LookUp(out, (table, positions)))
    elif type(op) is Scatter:
        named, numbers = np.split(np.array(tape.operands[members[0]]), 2)
        order = np.argsort(memory.place[named], kind="stable")
        over = op.over & ~tape.hidden
        pair = memory.flat(named[order], over), memory.flat(numbers[order], over)
        out = memory.add_block(np.array(members), name, domain).axes(1)
        memory.plan.steps.append(ScatterAdd(out, pair))
    elif type(op) is Variadic:
        for alike in _of_like_length(members, tape.operands):
            _add_reduction(memory, op, alike, name, domain)
    else:
        nodes, operands = _in_order(memory, members, [tape.operands[node] for node in members])
        if type(op) is Stack:
            turns = memory.view(operands.T, domain & ~op.axis)
            source = _move_axis(
                turns, 1, 1 + tape.axes_in(domain).index(op.axis), domain == op.axis
            )
            _alias_or_copy(memory, source, nodes, name, domain)
        elif type(op) is Total:
            terms = memory.view(operands[0], domain | op.axis)
            position = 1 + tape.axes_in(domain | op.axis).index(op.axis)
            terms = _move_axis(terms, position, 0)
            if not domain:
                terms = View(terms.offset, (*terms.shape, 1), (*terms.strides, 0))
            out = memory.add_block(nodes, name, domain)
            memory.plan.steps.append(Reduction(op.op, out, (terms,)))
        else:
            views = tuple(memory.view(column, domain) for column in operands)
            out = memory.add_block(nodes, name, domain)
            memory.plan.steps.append(Elementwise(op, out, views))


def _in_order(
    memory: Memory, members: list[int], operands: Sequence[Sequence[int]]
) -> tuple[Nodes, Nodes]:
    """A group's nodes and a row for each operand, sorted by the operand that varies most.

    That one then needs no gathering.
    """
    nodes, table = np.array(members), np.array(operands).T
    if len(members) == 1:
        return nodes, table
    leader = max(memory.place[table[:3]], key=lambda places: len(set(places.tolist())))
    order = np.argsort(leader, kind="stable")
    return nodes[order], table[:, order]


def _of_like_length(members: list[int], operands: list[tuple[int, ...]]) -> Iterator[list[int]]:
    lengths = [len(operands[node]) for node in members]
    if max(lengths) * len(members) <= MOST_PADDING * sum(lengths):
        yield members
        return
    ordered = sorted(members, key=lambda node: len(operands[node]))
    for _, alike in itertools.groupby(ordered, lambda node: len(operands[node]).bit_length()):
        yield list(alike)


def _add_reduction(
    memory: Memory, op: Variadic, members: list[int], name: str, domain: int
) -> None:
    tape = memory.tape
    longest = max(len(tape.operands[node]) for node in members)

    def padded(operands: tuple[int, ...]) -> tuple[int, ...]:
        missing, half = longest - len(operands), len(operands) // 2
        if op is catalogue.dot:
            zeros = (tape.zero,) * (missing // 2)
            return operands[:half] + zeros + operands[half:] + zeros
        return operands + (operands[0] if op is catalogue.max else tape.zero,) * missing

    nodes, operands = _in_order(memory, members, [padded(tape.operands[x]) for x in members])
    if op is catalogue.pick:
        parts = [operands[0], operands[1:]]
    else:
        parts = np.split(operands, 2 if op is catalogue.dot else 1)
    views = tuple(memory.view(part, domain) for part in parts)
    memory.plan.steps.append(Reduction(op, memory.add_block(nodes, name, domain), views))


def _add_split(memory: Memory, split: Split, name: str, domain: int) -> None:
    tape, wholes = memory.tape, np.array(split.wholes)
    position = 1 + tape.axes_in(domain | split.axis).index(split.axis)
    source = _move_axis(memory.view(wholes, domain | split.axis), position, 1)
    if source.strides[2:] == View.dense(0, *source.shape[2:]).strides:
        whole, turn = np.indices(split.out.shape)
        memory.place[split.out] = (
            source.offset + source.strides[0] * whole + source.strides[1] * turn
        )
    else:
        offset = memory.add_block(split.out.ravel(), name, domain).offset
        memory.copy(source, View.dense(offset, *source.shape))


def _alias_or_copy(memory: Memory, source: View, nodes: Nodes, name: str, domain: int) -> None:
    if source.strides[1:] == View.dense(0, *source.shape[1:]).strides:
        memory.add_stacks(nodes, source)
    else:
        memory.copy(source, memory.add_block(nodes, name, domain))


def _move_axis(view: View, start: int, end: int, drop_last: bool = False) -> View:
    order = list(range(len(view.shape) - drop_last))
    order.insert(end, order.pop(start))
    return view.axes(*order)


def _add_product(memory: Memory, product: Product, name: str, domain: int) -> None:
    over = product.over & ~memory.tape.hidden
    if over != domain:
        # Summed over its loops, whose axes so join the one that the product sums along.
        left = _matrix(memory, product.left, over)
        right = _matrix(memory, product.right.T, over).axes(1, 0)
    elif memory.domain_of(product.left):
        left, right = memory.rows(product.left, over), memory.rows(product.right, over)
    else:
        # The same left factor on every turn: the right factors stand side by side.
        left = memory.rows(product.left, 0).axes(0, 1)
        right = _matrix(memory, product.right, over)
    offset = memory.add_block(product.out.ravel(), name, domain).offset
    out = View.dense(offset, len(product.out), *right.shape[1:])
    memory.plan.steps.append(MatrixProduct(out, (left, right)))


def _matrix(memory: Memory, nodes: Nodes, domain: int) -> View:
    matrix = memory.rows(nodes, domain).merged(1) or memory.gathered(nodes, domain).merged(1)
    assert matrix is not None
    return matrix
