"""The second stage: gather independent nodes into groups, each of them one array operation."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from autodiff.compiler.tape import Product, Tape
from autodiff.core import catalogue
from autodiff.core.operation import Variadic

FEW_PRODUCTS = 64  # With more than these in one group, only the large ones are worth a step each.
PRODUCT_WORTH_A_STEP = 256  # Multiplications


class Groups:
    """A tape's nodes in groups, in an order in which they can run.

    Nodes share a group when they apply the same operation to the same groups. So none of them
    reads another, and a layer's neurons end up together, with no one having said what a layer is.
    """

    def __init__(self, tape: Tape, sources: Sequence[Sequence[int]]) -> None:
        self.tape = tape
        self.members: list[list[int]] = []
        self._group_of: dict[int, int] = defaultdict(int)  # Group 0 is the constants.
        self._count = 0
        for nodes in sources:
            self.add_sources(nodes)

    def add_sources(self, nodes: Sequence[int]) -> None:
        """Note some nodes that come from outside together, such as an argument's."""
        self._count += 1
        self._group_of.update(dict.fromkeys(nodes, self._count))

    def extend(self, roots: Iterable[int]) -> None:
        """Group the nodes that the roots need, where they have no group yet."""
        tape, group_of = self.tape, self._group_of
        groups: dict[Any, tuple[int, list[int]]] = {}
        for node in tape.live(roots):
            op = tape.ops[node]
            if op is None or node in group_of:
                continue
            operands = tape.operands[node]
            reads = map(group_of.__getitem__, operands)
            if type(op) is Product:
                key: Any = op
            elif type(op) is Variadic:
                key = op, len(operands), frozenset(reads)
            else:
                key = op, *reads
            if key not in groups:
                self._count += 1
                groups[key] = self._count, []
            group_of[node], members = groups[key]
            members.append(node)
        self.members += [members for _, members in groups.values()]

    def find_products(self) -> None:
        """Rewrite `dot`s on the tape: the rows that meet the same columns are a matrix product."""
        regrouped = []
        for nodes in self.members:
            if self.tape.ops[nodes[0]] is catalogue.dot:
                for product in products_among(self.tape, nodes):
                    regrouped.append(product.out.ravel().tolist())
                    for node in regrouped[-1]:
                        self.tape.ops[node], self.tape.operands[node] = product, ()
                nodes = [node for node in nodes if self.tape.ops[node] is catalogue.dot]
            if nodes:
                regrouped.append(nodes)
        self.members = regrouped


def products_among(tape: Tape, dots: list[int]) -> list[Product]:
    """The matrix products to be found in a group of `dot`s."""
    half = len(tape.operands[dots[0]]) // 2

    def is_batched(vector: tuple[int, ...]) -> bool:
        return any(map(tape.batched.__getitem__, vector))

    meetings: dict[tuple[int, ...], dict[tuple[int, ...], int]] = defaultdict(dict)
    for node in dots:
        row, column = tape.operands[node][:half], tape.operands[node][half:]
        if is_batched(row) and not is_batched(column):
            row, column = column, row  # Weights on the left, whichever way it was written.
        meetings[row].setdefault(column, node)
    rows_meeting: dict[tuple[tuple[int, ...], ...], list[tuple[int, ...]]] = defaultdict(list)
    for row, columns in meetings.items():
        rows_meeting[tuple(columns)].append(row)

    products = []
    for met, rows in rows_meeting.items():
        size = len(rows) * len(met)
        is_neuron = not is_batched(rows[0]) and len(rows_meeting) == 1
        if is_neuron or (
            size > 1 and (len(rows_meeting) <= FEW_PRODUCTS or size * half >= PRODUCT_WORTH_A_STEP)
        ):
            out = [list(meetings[row].values()) for row in rows]
            products.append(Product(np.array(rows), np.array(met).T, np.array(out)))
    return products
