"""The tape: a program as a flat list of numbered nodes, with no numbers in it but constants.

A loop does not repeat its nodes. It has an *axis*, and a node inside it stands for one number per
turn. A node's *domain* is the set of its axes, kept as the bits of an integer; most have none.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Container, Iterable, Sequence
from typing import Any

import numpy as np

from autodiff.compiler.tape_ops import (
    CONSTANT,
    Bulk,
    Ending,
    Nodes,
    Product,
    Recurrence,
    Scatter,
    Source,
    Split,
    Stack,
    Take,
    Total,
    root,
    square,
)
from autodiff.core import catalogue
from autodiff.core.catalogue import add, div, mul, neg, pos, sub
from autodiff.core.operation import Operation
from autodiff.errors import UNDEFINED

FEWEST_IN_BULK = 8  # Nodes. Fewer are quicker to write one by one.
SHORT_DOT = 128  # Terms
LONG_MAX = 256  # Operands. From here on they get an axis, so that the rule runs once for them all.


class Tape:
    """Node i applies `ops[i]` to the nodes `operands[i]`, and has the axes `domains[i]`."""

    def __init__(self) -> None:
        self.ops: list[Any] = []
        self.operands: list[tuple[int, ...]] = []
        self.domains: list[int] = []
        self.constants: dict[int, float] = {}
        self.sizes: dict[int, int] = {}  # The number of turns, by axis
        self.array_axes = 0
        self.hidden = 0  # The axes that `domains` leaves out, inside a loop of a plan
        self._sequential = 0
        # The node that stands for each in a search: itself, the first of its Bulk, or 0 if given.
        self._heads: list[int] = []
        self._known: dict[Any, int] = {}
        self._axes: dict[tuple[int, int], int] = {}
        self.zero, self.one, self.minus_one = map(self.constant, (0.0, 1.0, -1.0))

    # Axes

    def axis(self, size: int, depth: int) -> int:
        """The axis of a loop with so many turns, inside so many others."""
        axis = self._axes.setdefault((size, depth), 1 << len(self._axes))
        self.sizes[axis] = size
        return axis

    def axis_along(self, size: int) -> int:
        """The axis of an array of this size, such as a vector of weights. It is no loop's."""
        axis = self.axis(size, depth=-1)
        self.array_axes |= axis
        return axis

    def axes_in(self, domain: int) -> list[int]:
        """A domain's axes in the order of memory.

        A recurrence's comes first, so a turn is one stretch. The longest is last, to vectorise.
        """
        axes = [axis for axis in reversed(self.sizes) if axis & domain]
        return sorted(axes, key=lambda axis: 0 if axis & self._sequential else self.sizes[axis])

    def without(self, axis: int) -> Tape:
        """The tape as one turn of a loop sees it. It is for reading only."""
        turn = copy.copy(self)
        turn.domains, turn.hidden = [domain & ~axis for domain in self.domains], self.hidden | axis
        return turn

    def width(self, domain: int) -> int:
        """How many numbers a node of this domain stands for."""
        return math.prod(map(self.sizes.__getitem__, self.axes_in(domain)))

    def domain_of(self, nodes: Iterable[int]) -> int:
        """Every axis that any of these nodes has."""
        return functools.reduce(operator.or_, set(map(self.domains.__getitem__, nodes)), 0)

    def can_take_an_axis(self, computed: Iterable[int], sources: Iterable[int]) -> bool:
        """Whether `add_axis` would be right. A table, or a sum over all axes, cannot have more."""
        tables = []
        for node in computed:
            op = self.ops[node]
            if type(op) is Scatter or (type(op) is Product and op.over != self.domains[node]):
                return False
            if type(op) is Take:
                tables.append(self.operands[node][0])
        return set(sources).isdisjoint(itertools.chain(*map(self.reads, self.live(tables))))

    def add_axis(self, sources: Iterable[int], computed: Iterable[int], size: int) -> int:
        """Give a new axis to some sources, and to those computed nodes that depend on them.

        The computed nodes come in an order in which they can run. It returns the axis.
        """
        axis, domains = self.axis(size, depth=-2), self.domains
        for node in sources:
            domains[node] |= axis
        for node in computed:
            if self.domain_of(self.reads(node)) & axis or type(self.ops[node]) is Recurrence:
                op = self.ops[node]
                if type(op) is Product:
                    op = dataclasses.replace(op, over=op.over | axis)
                    self.rewrite(op)
                for out in op.out.ravel().tolist() if isinstance(op, Bulk) else [node]:
                    domains[out] |= axis
        return axis

    # Writing

    def sources(self, count: int, source: Source, domain: int = 0) -> range:
        """New nodes whose numbers are given."""
        return self._extend(count, source, domain, head=0)

    def constant(self, number: float) -> int:
        """The node for a constant."""
        key = number if number and number == number else repr(number)  # 0.0 is not -0.0.
        node = self._known.get(key)
        if node is None:
            node = self._known[key] = self.sources(1, CONSTANT)[0]
            self.constants[node] = number
        return node

    def apply(self, op: Operation, *operands: int) -> int:
        """The node for an operation. What is known already, or does nothing, adds no node."""
        key = op, operands
        node = self._known.get(key)
        if node is None:
            node = self._simplified(op, operands)
            if node is None:
                domain = 0
                if self.sizes:
                    for operand in operands:
                        domain |= self.domains[operand]
                node = self._append(op, operands, domain)
            self._known[key] = node
        return node

    def apply_each(self, op: Operation, *columns: Sequence[int]) -> list[int]:
        """`apply` to each row of some columns, with no loop in Python where none simplifies."""
        rows = list(zip(*columns, strict=True))
        if len(rows) < FEWEST_IN_BULK or self._simplified(op, rows[0]) is not None:
            return [self.apply(op, *row) for row in rows]
        keys = list(zip(itertools.repeat(op), rows))
        new = list(dict.fromkeys(itertools.filterfalse(self._known.__contains__, keys)))
        operands = list(map(operator.itemgetter(1), new))
        nodes = self._extend(len(new), op, 0, head=0)
        self.operands[nodes.start :], self._heads[nodes.start :] = operands, nodes
        for column in zip(*operands, strict=True) if self.sizes else ():
            domains = map(self.domains.__getitem__, column)
            self.domains[nodes.start :] = map(operator.or_, self.domains[nodes.start :], domains)
        self._known.update(zip(new, nodes, strict=True))
        return list(map(self._known.__getitem__, keys))

    def alias(self, op: Operation, node: int, domain: int = 0) -> int:
        """A new node for the same number, which is never merged with another."""
        return self._append(op, (node,), self.domains[node] | domain)

    def aliases(self, op: Operation, nodes: Sequence[int], domain: int) -> range:
        """`alias` for each of many nodes."""
        new = self._extend(len(nodes), op, 0, head=0)
        self.operands[new.start :], self._heads[new.start :] = zip(nodes), new
        self.domains[new.start :] = [self.domains[node] | domain for node in nodes]
        return new

    def add_up(self, terms: Sequence[int]) -> int:
        """The node for a sum: a few additions, or one `sum` of many terms."""
        if len(terms) > 4:
            return self.apply(catalogue.sum, *terms)
        total = terms[0]
        for term in terms[1:]:
            total = self.apply(add, total, term)
        return total

    def stack(self, axis: int, nodes: Sequence[int]) -> int:
        """The node that is `nodes[i]` on turn i."""
        key = Stack(axis), tuple(nodes)
        node = self._known.get(key)
        if node is None:
            is_constant = nodes[0] == nodes[-1] and len(set(nodes)) == 1
            node = nodes[0] if is_constant else self._append(*key, self.domain_of(nodes) | axis)
            self._known[key] = node
        return node

    def split(self, axis: int, wholes: Sequence[int]) -> list[Sequence[int]]:
        """For each of these nodes, a node for each turn."""
        size, op = self.sizes[axis], Stack(axis)
        turns: dict[int, Sequence[int]] = {}
        by_domain: dict[int, list[int]] = {}
        for node in dict.fromkeys(wholes):
            if not self.domains[node] & axis:
                turns[node] = [node] * size
            elif self.ops[node] == op:
                turns[node] = self.operands[node]
            elif (Split, axis, node) in self._known:
                turns[node] = self._rows_of_split(axis, node)
            else:
                by_domain.setdefault(self.domains[node], []).append(node)
        for domain, alike in by_domain.items():
            split = Split(self.next_nodes(len(alike), size), axis, alike)
            self.add_bulk(split, domain & ~axis)
            for node, first in zip(alike, split.out[:, 0].tolist(), strict=True):
                self._known[Split, axis, node] = first
                turns[node] = self._rows_of_split(axis, node)
                self._known[op, tuple(turns[node])] = node
        return [turns[node] for node in wholes]

    def _rows_of_split(self, axis: int, whole: int) -> range:
        first = self._known[Split, axis, whole]
        return range(first, first + self.sizes[axis])

    def total(self, domain: int, node: int) -> int:
        """The node for a sum over all the turns of these axes."""
        if self.ops[node] is neg:
            return self.apply(neg, self.total(domain, self.operands[node][0]))
        for axis in self.axes_in(domain):
            key = Total(axis), (node,)
            if not self.domains[node] & axis:
                node = self.apply(mul, self.constant(float(self.sizes[axis])), node)
            elif key in self._known:
                node = self._known[key]
            else:
                node = self._known[key] = self._append(*key, self.domains[node] & ~axis)
        return node

    def begin_recurrence(
        self, axis: int, first: list[int], domain: int, is_reversed: bool = False
    ) -> Recurrence:
        """New carries, of this domain. There is always at least one."""
        first = first or [self.zero]
        recurrence = Recurrence(self.next_nodes(len(first)), axis, first, is_reversed)
        self.add_bulk(recurrence, domain)
        self._sequential |= axis
        return recurrence

    def end_recurrence(self, recurrence: Recurrence, following: list[int]) -> None:
        """Close the cycle, and add the nodes for what its last turn leaves."""
        ending = Ending(self.next_nodes(len(recurrence.out)), recurrence)
        self.add_bulk(ending, self.domains[recurrence.out.item(0)] & ~recurrence.axis)
        recurrence.following, recurrence.finals = following or [self.zero], ending.out.tolist()

    def take(self, axis: int, table: int, turn: int) -> int:
        """The node for what `table`, which has no other axis, is on the turn that a node names."""
        if not self.domains[table]:
            return table
        key = Take(axis), (table, turn)
        if key not in self._known:
            self._known[key] = self._append(*key, self.domains[turn])
        return self._known[key]

    def step_from(self, start: int, offset: int) -> int:
        """The node for start + offset. Even with 0 it is an addition, to group with the rest."""
        key = add, (start, self.constant(float(offset)))
        if self._known.get(key, start) == start:
            self._known[key] = self._append(*key, self.domains[start])
        return self._known[key]

    def scatter(self, axis: int, turns: Sequence[int], numbers: Sequence[int], over: int) -> int:
        """The node that has, on each turn, the sum of the numbers that name that turn."""
        return self._append(Scatter(axis, over), (*turns, *numbers), axis)

    def product(self, left: Nodes, right: Nodes, summed: bool) -> Nodes:
        """The nodes of a new matrix product. If `summed`, it is added up over all its axes."""
        product = Product(self.next_nodes(len(left), right.shape[1]), left, right, 0)
        product.over = self.domain_of(product.inputs) if self.sizes else 0
        self.add_bulk(product, 0 if summed else product.over)
        return product.out

    def next_nodes(self, *shape: int) -> Nodes:
        """The numbers that the next nodes will get, for the `out` of a Bulk."""
        return len(self.ops) + np.arange(math.prod(shape)).reshape(shape)

    def add_bulk(self, bulk: Bulk, domain: int) -> None:
        """Add the nodes of a Bulk."""
        self._extend(bulk.out.size, bulk, domain, head=len(self.ops))

    def rewrite(self, bulk: Bulk) -> None:
        """Let a Bulk compute nodes that were computed one by one."""
        nodes = bulk.out.ravel().tolist()
        for node in nodes:
            self.ops[node], self.operands[node], self._heads[node] = bulk, (), nodes[0]

    def _append(self, op: Any, operands: tuple[int, ...], domain: int) -> int:
        node = len(self.ops)
        self.ops.append(op)
        self.operands.append(operands)
        self.domains.append(domain)
        self._heads.append(node)
        return node

    def _extend(self, count: int, op: Any, domain: int, head: int) -> range:
        self.ops += [op] * count
        self.operands += [()] * count
        self.domains += [domain] * count
        self._heads += [head] * count
        return range(len(self.ops) - count, len(self.ops))

    def _simplified(self, op: Operation, operands: tuple[int, ...]) -> int | None:
        x, y = operands[0], operands[-1]
        if x in self.constants and all(map(self.constants.__contains__, operands)):
            with contextlib.suppress(*UNDEFINED):
                return self.constant(op.compute(*map(self.constants.__getitem__, operands)))
        if op is mul:
            if y == self.one or y == self.minus_one:
                x, y = y, x
            if x == self.one or x == self.minus_one:
                return y if x == self.one else self.apply(neg, y)
            if self.ops[x] is neg:  # A sign moves outward, until an addition takes it in.
                return self.apply(neg, self.apply(mul, self.operands[x][0], y))
            return None
        if op is add:
            if y == self.zero or self.ops[y] is neg:
                x, y = y, x
            if self.ops[x] is neg:
                return self.apply(sub, y, self.operands[x][0])
            return y if x == self.zero else None
        if op is catalogue.pow:
            for power in (square, root):
                if self.constants.get(y) == power.exponent:
                    return self.apply(power, x)
        if op is catalogue.less and y == self.zero and self._is_never_negative(x):
            return self.zero
        if op is catalogue.where and x in self.constants:
            return operands[1] if self.constants[x] else y
        if op is neg and self.ops[x] is neg:
            return self.operands[x][0]
        if op is catalogue.pick and self.constants.get(x) in range(len(operands) - 1):
            return operands[1 + int(self.constants[x])]
        if op is catalogue.sum or op is catalogue.dot:
            return self._inside_its_loop(op, operands)
        if op is catalogue.min:  # So that back ends need fast code for only one of the two
            return self.apply(
                neg, self.apply(catalogue.max, *[self.apply(neg, x) for x in operands])
            )
        if op is catalogue.max and len(operands) >= LONG_MAX and not self.domain_of(operands):
            axis = self.axis(len(operands), depth=0)
            vector = self.stack(axis, operands)
            return self._append(Total(axis, op), (vector,), 0) if self.domains[vector] else vector
        return x if op is pos or (y == self.one and op in (div, catalogue.pow)) else None

    def _is_never_negative(self, node: int) -> bool:
        """Whether a node is `where(x < 0, c, x)` for some c ≥ 0, as a checked label is."""
        if self.ops[node] is catalogue.stop_gradient:
            (node,) = self.operands[node]
        if self.ops[node] is not catalogue.where:
            return False
        test, instead, x = self.operands[node]
        is_test = self.ops[test] is catalogue.less and self.operands[test] == (x, self.zero)
        return is_test and self.constants.get(instead, -1) >= 0

    def _inside_its_loop(self, op: Operation, operands: tuple[int, ...]) -> int | None:
        """A sum over a loop's results, as a Total: they need not leave the loop one by one."""
        half = len(operands) // 2
        vectors = [operands] if op is catalogue.sum else [operands[:half], operands[half:]]
        for vector in vectors:
            split = self.ops[vector[0]]
            if type(split) is Split and (Stack(split.axis), vector) in self._known:
                if any(self.domain_of(other) & split.axis for other in vectors):
                    return None  # This is inside a later loop with the same axis.
                if op is catalogue.dot and half <= SHORT_DOT and self.domains[vector[0]]:
                    return None  # With its like it may be a matrix product, as in attention.
                factors = [self.stack(split.axis, vector) for vector in vectors]
                term = factors[0] if op is catalogue.sum else self.apply(mul, *factors)
                return self.total(split.axis, term)
        return None

    # Reading

    def live(self, roots: Iterable[int], done: Container[int] = ()) -> list[int]:
        """The computed nodes that the roots need, in order. A Bulk's first stands for them all.

        The search stops at the nodes in `done`, and leaves them out.
        """
        heads, ops, operands = self._heads, self.ops, self.operands
        found = {0, *map(heads.__getitem__, roots)}
        live = [node for node in found if node and node not in done]
        for node in live:  # The list grows while we walk it.
            read = operands[node]
            if not 0 < len(read) < FEWEST_IN_BULK:  # Most of a long list are weights, or known.
                read = set(map(heads.__getitem__, read or ops[node].inputs))  # type: ignore[assignment]
            for operand in read:
                head = heads[operand]
                if head not in found:
                    found.add(head)
                    if head not in done:
                        live.append(head)
        live.sort()
        return live

    def is_computed(self, node: int) -> bool:
        """Whether a node is neither a source nor a constant."""
        return self._heads[node] != 0

    def are_given(self, nodes: Iterable[int]) -> bool:
        """Whether none of these nodes is computed."""
        return not any(map(self._heads.__getitem__, nodes))

    def count_numbers(self, nodes: Iterable[int]) -> int:
        """How many numbers these computed nodes stand for."""
        widths = functools.cache(self.width)
        ops, domains = self.ops, self.domains
        return sum(
            widths(domains[x]) * (ops[x].out.size if isinstance(ops[x], Bulk) else 1) for x in nodes
        )

    def reads(self, node: int) -> Sequence[int]:
        """The nodes that a computed node reads."""
        return self.operands[node] or self.ops[node].inputs

    def copy(self) -> Tape:
        """A tape that can grow without changing this one."""
        twin = copy.copy(self)
        vars(twin).update({name: copy.copy(part) for name, part in vars(self).items()})
        return twin
