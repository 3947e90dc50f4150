"""Gathering independent nodes into groups, each of them one array operation."""

from __future__ import annotations

import copy
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from autodiff.compiler.tape import Tape
from autodiff.compiler.tape_ops import Product, Recurrence, Stack, Take
from autodiff.core import catalogue
from autodiff.core.operation import Operation, Variadic

WORK_A_STEP = 24  # An array step costs about as much as this many operands in straight-line code.
FEW_GROUPS = 64  # With no more groups than this, any matrix product is worth showing as one.
FEWEST_IN_A_CHAIN = 16  # Groups. Fewer than these stay array steps, however narrow.
FEW_PRODUCTS = 64  # With more than these in one group, only the large ones are worth a step each.
WORTH_A_STEP = 256  # Multiplications in a product


class Chain(list[int]):
    """Single numbers that mostly wait for one another, in order. They become straight-line code."""


class Groups:
    """A tape's nodes in groups, in an order in which they can run.

    Nodes are of one *kind* when they apply the same operation to the same kinds. So none of them
    reads another, and a layer's neurons end up together, with no one having said what a layer is.
    A Bulk is a group of its own, for which its first node stands.
    """

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self._members: list[list[int]] = []
        self._kinds: list[Any] = []  # By node. That of a given node is its Source.
        self._grouped: set[int] = set()
        self._chain_of: dict[int, range] = {}
        self._count = 0
        # For naming the steps: the nodes' adjoints, and where on the tape the first sweep began
        self.adjoints: dict[int, int] = {}
        self.backward_from: float = math.inf

    def needed_for(self, roots: Iterable[int]) -> list[list[int]]:
        """The groups that these nodes need, without the members that they do not."""
        roots, first_time = list(roots), not self._members
        self._extend(roots)
        if first_time:
            return list(self._members)
        is_live = set(self.tape.live(roots)).__contains__
        live = (type(members)(filter(is_live, members)) for members in self._members)
        return list(filter(None, live))

    def complete(self, recurrence: Recurrence) -> None:
        """Group a recurrence that just ended, if a transform in its body grouped the carries."""
        if recurrence.out.item(0) in self._grouped:
            self._extend(recurrence.finals)

    def mark_as_chain(self, nodes: range) -> None:
        """Say that some new nodes are a Chain, which saves finding that out."""
        self._chain_of.update(dict.fromkeys(nodes, nodes))

    def unchain(self) -> None:
        """Put the chains' nodes in groups after all, as is right once they have an axis."""
        members, self._members, self._chain_of = self._members, [], {}
        for nodes in members:
            self._members += self._in_groups(nodes) if type(nodes) is Chain else [nodes]

    def in_order(self, roots: Iterable[int]) -> list[int]:
        """The computed nodes that the roots need, in an order in which they can run.

        It groups no more of them.
        """
        others = [node for node in self.tape.live(roots) if node not in self._grouped]
        return [*itertools.chain(*self._members), *others]

    def copy(self) -> Groups:
        """These groups on a copy of the tape, which can grow without changing this one."""
        twin = copy.copy(self)
        vars(twin).update({name: copy.copy(part) for name, part in vars(self).items()})
        twin.tape = self.tape.copy()
        return twin

    def _extend(self, roots: list[int]) -> None:
        tape = self.tape
        self._kinds += tape.ops[len(self._kinds) :]
        nodes = tape.live(roots, self._grouped)
        self._grouped.update(nodes)
        groups = self._in_groups(nodes)
        wants_products = len(groups) <= FEW_GROUPS or is_wide(tape, groups)
        regrouped: list[list[int]] = []
        for members in groups:
            if wants_products and tape.ops[members[0]] is catalogue.dot and type(members) is list:
                regrouped += self._with_products(members)
            else:
                regrouped.append(members)
        for are_single, alike in itertools.groupby(regrouped, lambda nodes: is_single(tape, nodes)):
            run = list(alike)
            if are_single and len(run) >= FEWEST_IN_A_CHAIN and not is_wide(tape, run):
                self._members.append(Chain(sorted(itertools.chain(*run))))
            else:
                self._members += run

    def _in_groups(self, nodes: list[int]) -> list[list[int]]:
        ops, operands_of, domains = self.tape.ops, self.tape.operands, self.tape.domains
        kinds, chain_of, array_axes = self._kinds, self._chain_of, self.tape.array_axes
        found: dict[Any, tuple[int, list[int]]] = {}
        for node in nodes:
            op, operands, domain = ops[node], operands_of[node], domains[node]
            key: Any
            if node in chain_of:
                kinds[node] = -node  # Like no other
                if chain_of[node] not in found:
                    found[chain_of[node]] = 0, Chain()
                found[chain_of[node]][1].append(node)
                continue
            if not operands:  # A Bulk
                found[op] = 0, [node]
                continue
            if domain & array_axes:
                key = node  # A whole array is work enough, and such steps can share a loop.
            elif type(op) is Variadic or type(op) is Stack:
                # Sums of any length go together, as attention's over 1, 2, 3, … tokens must.
                length = len(operands) if op is catalogue.pick else 0
                key = op, domain, length, frozenset(map(kinds.__getitem__, operands))
            elif type(op) is Take:
                key = op, domain, operands[0], kinds[operands[1]]
            elif len(operands) <= 2:  # The same as below, but quicker
                key = op, domain, kinds[operands[0]], kinds[operands[-1]]
            else:
                key = op, domain, *map(kinds.__getitem__, operands)
            if key not in found:
                self._count += 1
                found[key] = self._count, []
            kinds[node], members = found[key]
            members.append(node)
        return [members for _, members in found.values()]

    def _with_products(self, dots: list[int]) -> Iterator[list[int]]:
        """Rewrite `dot`s on the tape: the rows that meet the same columns are a matrix product."""
        for product in _products_among(self.tape, dots):
            self.tape.rewrite(product)
            self._grouped.add(product.out.item(0))
            yield [product.out.item(0)]
        if others := [node for node in dots if self.tape.ops[node] is catalogue.dot]:
            yield others


def is_single(tape: Tape, nodes: list[int]) -> bool:
    """Whether a group applies an operation to single numbers, as straight-line code can."""
    return (
        type(nodes) is list
        and isinstance(tape.ops[nodes[0]], Operation)
        and not tape.domains[nodes[0]]
    )


def is_wide(tape: Tape, groups: list[list[int]]) -> bool:
    """Whether these groups do enough work each to be faster as array steps than one by one."""
    work = 0
    for nodes in groups:
        op, node = tape.ops[nodes[0]], nodes[0]
        if type(nodes) is Chain:
            work -= WORK_A_STEP * len(nodes) // 2
        elif isinstance(op, Operation):
            width = tape.width(tape.domains[node]) if tape.domains[node] else 1
            work += len(nodes) * len(tape.operands[node]) * width
    return work >= WORK_A_STEP * len(groups)


def _products_among(tape: Tape, dots: list[int]) -> Iterator[Product]:
    over = tape.domains[dots[0]]
    meetings: dict[tuple[int, ...], dict[tuple[int, ...], int]] = defaultdict(dict)
    for node in dots:
        half = len(tape.operands[node]) // 2
        row, column = tape.operands[node][:half], tape.operands[node][half:]
        if over and tape.domains[row[0]] and not tape.domain_of(column):
            row, column = column, row  # Weights on the left, whichever way it was written.
        meetings[row].setdefault(column, node)
    rows_meeting: dict[tuple[tuple[int, ...], ...], list[tuple[int, ...]]] = defaultdict(list)
    for row, columns in meetings.items():
        rows_meeting[tuple(columns)].append(row)

    # Where the products are many and small, one step for all the dots is faster.
    is_worth_a_step = len(rows_meeting) <= (FEW_PRODUCTS if over else 4)
    for met, rows in rows_meeting.items():
        size = len(rows) * len(met)
        is_neuron = over and len(rows_meeting) == 1 and not tape.domain_of(rows[0])
        if is_neuron or (size > 1 and (is_worth_a_step or size * len(rows[0]) >= WORTH_A_STEP)):
            out = [list(meetings[row].values()) for row in rows]
            yield Product(np.array(out), _as_array(rows), _as_array(met).T, over)


def _as_array(rows: Any) -> Any:
    flat = np.fromiter(itertools.chain.from_iterable(rows), np.intp, len(rows) * len(rows[0]))
    return flat.reshape(len(rows), -1)
