"""Where each node lies in memory, and how a step gets at the nodes that it reads.

A block has a row for each node, and in that row a number for each turn of the node's loops. A step
reads its operands in place where they are evenly spaced, and gathers them where they are not.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.compiler.lowering.plan import CACHE_LINE, Elementwise, Gather, Plan, View
from autodiff.compiler.tape import Tape
from autodiff.compiler.tape_ops import ALIASES, Nodes, Product, Split, Stack
from autodiff.core import catalogue

NOWHERE = -1
MOST_COPIES = 16  # Nodes that lie in more stretches than this are gathered in one step.


class Memory:
    """The places of a tape's nodes in a plan, to which it adds the steps that move them."""

    def __init__(self, tape: Tape, groups: Sequence[list[int]]) -> None:
        self.tape, self.plan = tape, Plan()
        self.place = np.full(len(tape.ops), NOWHERE)
        self._wanted_at = np.full(len(tape.ops), NOWHERE)
        self._domain = np.array(tape.domains, np.int64 if len(tape.sizes) < 63 else object)
        self._is_constant = np.zeros(len(tape.ops), bool)
        self._is_constant[list(tape.constants)] = True
        self._insides: dict[int, Memory] = {}
        self._rows: dict[Any, View] = {}

        # Another name for a node needs no place of its own.
        self._origin = np.arange(len(tape.ops))
        ops = [tape.ops[nodes[0]] for nodes in groups]
        for nodes, op in zip(groups, ops, strict=True):
            if op in ALIASES and type(nodes) is list:
                named = np.array([tape.operands[node][0] for node in nodes])
                fits = self._domain[named] == tape.domains[nodes[0]]
                self._origin[np.array(nodes)[fits]] = self._origin[named[fits]]

        self._splits = [op for op in ops if type(op) is Split]

        # A product whose last row is all ones (the biases') finds them right after its operand.
        self._ones_wanted = np.zeros(len(tape.ops), int)
        for right in (op.right for op in ops if type(op) is Product):
            if self._ends_in_ones(right):
                np.maximum.at(self._ones_wanted, self._origin[right[-2, 0]], right.shape[1])
        for node in reversed(np.flatnonzero(self._ones_wanted).tolist()):
            if type(tape.ops[node]) is Stack:  # It will lie where its operands do.
                count = self._ones_wanted[node] * len(tape.operands[node])
                np.maximum.at(self._ones_wanted, self._origin[tape.operands[node][0]], count)
        self._ones_after = np.full(len(tape.ops), NOWHERE)

    def inside(self, axis: int) -> Memory:
        """The places of the same nodes on one turn of a loop, in the same plan."""
        if axis not in self._insides:
            inner = self._insides[axis] = copy.copy(self)
            inner.tape, inner._domain, inner._insides = (
                self.tape.without(axis),
                self._domain & ~axis,
                {},
            )
            inner.place, inner._wanted_at, inner._ones_after = np.full(
                (3, len(self.place)), NOWHERE
            )
        self._insides[axis]._rows = {}
        return self._insides[axis]

    def origins(self, nodes: Nodes) -> Nodes:
        """The nodes that these are other names for, or else themselves."""
        return self._origin[nodes]

    # Making room

    def add_block(self, nodes: Nodes, name: str, domain: int) -> View:
        """New memory for these nodes, in this order: a reserved stretch, if one fits them."""
        width = self.tape.width(domain)
        wanted, rows = self._wanted_at[nodes], width * np.arange(len(nodes))
        if len(nodes) and wanted[0] != NOWHERE and np.array_equal(wanted, wanted[0] + rows):
            offset = int(wanted[0])
            self.plan.name(offset, len(nodes) * width, name)
        else:
            offset = self._allocate(len(nodes), width, name)
            if ones := int(self._ones_wanted[nodes].max(initial=0)) * width:
                self._ones_after[nodes] = self.plan.store(np.ones(ones), align=1)
        self.place[nodes] = offset + rows
        return View.dense(offset, len(nodes), *self.shape(domain))

    def add_stacks(self, nodes: Nodes, source: View) -> None:
        """Let some Stacks lie where their operands do, each in one stretch of `source`."""
        self.place[nodes] = source.offset + source.strides[0] * np.arange(len(nodes))
        firsts = self._origin[[self.tape.operands[node][0] for node in nodes.tolist()]]
        self._ones_after[nodes] = self._ones_after[firsts]

    def add_aliases(self, nodes: Nodes) -> Nodes:
        """Give these other names for nodes their places. Return those that need a copy instead."""
        origins = self._origin[nodes]
        self.store_constants(list(set(origins[self._is_constant[origins]].tolist())))
        self.place[nodes] = self.place[origins]
        lacking: Nodes = nodes[origins == nodes]
        return lacking

    def append(self, nodes: list[int], name: str) -> int:
        """The offset of new memory for some single numbers, right after all that there is."""
        offset = self.plan.allocate(len(nodes), name, align=1)
        self.place[nodes] = np.arange(offset, offset + len(nodes))
        return offset

    def in_wanted_order(self, nodes: list[int]) -> list[int]:
        """These nodes in the order of the places that are reserved for them."""
        return sorted(nodes, key=self._wanted_at.item)

    def reserve(self, nodes: Nodes, name: str, domain: int = 0) -> int:
        """The offset of a block in which these nodes should end up. `collect` completes it."""
        width = self.tape.width(domain)
        offset, nodes = self._allocate(len(nodes), width, name), self._origin[nodes]
        fits = self._domain[nodes] == domain
        self._wanted_at[nodes[fits]] = offset + width * np.flatnonzero(fits)
        for split in self._splits if not domain else ():  # A vector is wanted where its turns are.
            for whole, places in zip(split.wholes, self._wanted_at[split.out], strict=True):
                if self._domain[whole] == split.axis and (np.diff(places) == 1).all():
                    self._wanted_at[whole] = places[0]
        return offset

    def collect(self, nodes: Nodes, offset: int, domain: int = 0) -> None:
        """Copy into a reserved block those of its nodes that could not be computed there."""
        for target, source in self.moves(nodes, offset, domain):
            self.plan.name(target.offset, target.span.stop - target.offset, "result")
            self.copy(source, target)
        block = View.dense(offset, len(nodes), self.tape.width(domain))
        self._rows[nodes.shape, self._origin[nodes].tobytes(), domain] = block

    def moves(self, nodes: Nodes, offset: int, domain: int) -> list[tuple[View, View]]:
        """The (target, source) pairs of the copies that would bring these nodes to a block."""
        width, nodes = self.tape.width(domain), self._origin[nodes]
        shift = self.place[nodes] - offset - width * np.arange(len(nodes))
        shift[self._is_constant[nodes] | (self._domain[nodes] != domain)] = self.plan.size
        astray = np.flatnonzero(shift)
        ends = np.flatnonzero((np.diff(astray) > 1) | (np.diff(shift[astray]) != 0)) + 1
        runs = np.split(astray, ends) if len(ends) < MOST_COPIES else [astray]
        spans = [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]
        return [
            (View.dense(offset + a * width, b - a, width), self.rows(nodes[a:b], domain))
            for a, b in spans
        ]

    def copy(self, source: View, target: View) -> None:
        """Add a step that copies."""
        self.plan.steps.append(Elementwise(catalogue.pos, target, (source,)))

    def store_constants(self, nodes: Sequence[int]) -> None:
        """Give a place to those of these nodes that are constants and have none."""
        new = [x for x in nodes if x in self.tape.constants and self.place[x] == NOWHERE]
        if new:
            offset = self.plan.store([self.tape.constants[node] for node in new])
            self.place[new] = offset + np.arange(len(new))

    def _allocate(self, count: int, width: int, name: str) -> int:
        # Rows that start at multiples of their width are the quickest to gather.
        return self.plan.allocate(count * width, name, width if width > 1 else CACHE_LINE)

    # Reading

    def shape(self, domain: int) -> tuple[int, ...]:
        """The sizes of a domain's axes. With none, there is one of size 1."""
        return tuple(self.tape.sizes[axis] for axis in self.tape.axes_in(domain)) or (1,)

    def view(self, nodes: Nodes, domain: int) -> View:
        """These nodes, then the domain's axes. A node repeats along an axis that it lacks."""
        own = self.domain_of(nodes)
        rows = self.rows(nodes, own)
        own_strides = View.dense(0, *self.shape(own)).strides
        stride_of = dict(zip(self.tape.axes_in(own), own_strides, strict=False))
        strides = [stride_of.get(axis, 0) for axis in self.tape.axes_in(domain)] or [0]
        return View(
            rows.offset, (*nodes.shape, *self.shape(domain)), (*rows.strides[:-1], *strides)
        )

    def flat(self, nodes: Nodes, domain: int) -> View:
        """Every number of a list of nodes, along one axis."""
        flat = self.rows(nodes, domain).merged(0) or self.gathered(nodes, domain).merged(0)
        assert flat is not None
        return flat

    def domain_of(self, nodes: Nodes) -> int:
        """Every axis that any of these nodes has."""
        return int(np.bitwise_or.reduce(self._domain[nodes], axis=None))

    def rows(self, nodes: Nodes, domain: int) -> View:
        """These nodes, followed by one axis that runs over the whole domain."""
        nodes = self._origin[nodes]
        key = nodes.shape, nodes.tobytes(), domain
        if key not in self._rows:
            transposed = self._rows.get((nodes.T.shape, nodes.T.tobytes(), domain))
            if nodes.ndim == 2 and transposed:
                return transposed.axes(1, 0, 2)
            self._rows[key] = self._in_place(nodes, domain) or self.gathered(nodes, domain)
        return self._rows[key]

    def _in_place(self, nodes: Nodes, domain: int) -> View | None:
        shape = *nodes.shape, self.tape.width(domain)
        constant = self._is_constant[nodes]
        if constant.all():
            if (nodes == nodes.flat[0]).all():
                number = self.tape.constants[nodes.item(0)]
                return View(self.plan.store(number, 1), shape, (0,) * len(shape))
            numbers = list(map(self.tape.constants.__getitem__, nodes.ravel().tolist()))
            dense = View.dense(self.plan.store(numbers), *nodes.shape)
            return View(dense.offset, shape, (*dense.strides, 0))

        places, domains = self.place[nodes], self._domain[nodes]
        if self._ends_in_ones(nodes):
            host = nodes[-2, 0]
            if self._ones_after[host] != NOWHERE and nodes.shape[1] <= self._ones_wanted[host]:
                spacing = self.tape.width(domains[-2, 0])
                places[-1] = self._ones_after[host] + spacing * np.arange(nodes.shape[1])
                constant[-1], domains[-1] = False, domains[-2, 0]
        own = domains.flat[0]
        if constant.any() or own not in (0, domain) or (domains != own).any():
            return None
        strides = _even_spacing(places)
        return None if strides is None else View(places.item(0), shape, (*strides, int(own != 0)))

    def gathered(self, nodes: Nodes, domain: int) -> View:
        """A copy of these nodes in a new block, each spread over the whole domain."""
        flat, width = self._origin[nodes.ravel()], self.tape.width(domain)
        places, domains, is_constant = self.place[flat], self._domain[flat], self._is_constant[flat]
        # Constants, and nodes that lack an axis, first need whole rows of their own.
        lacking = [(domains == own) & ~is_constant for own in set(domains.tolist()) - {domain}]
        for kind in (is_constant, *lacking):
            if kind.any():
                distinct, position = np.unique(flat[kind], return_inverse=True)
                places[kind] = self._spread(distinct, domain) + width * position
        low = int(places.min())
        spacing = math.gcd(width, int(np.gcd.reduce(places - low)))
        rows = View(low, ((int(places.max()) - low) // spacing + 1, width), (spacing, 1))
        name = f"{self.plan.block_at(places.item(0))[0]}_gathered"
        out = View.dense(self._allocate(flat.size, width, name), flat.size, width)
        self.plan.steps.append(Gather(out, (rows,), (places - low) // spacing))
        return View.dense(out.offset, *nodes.shape, width)

    def _spread(self, nodes: Nodes, domain: int) -> int:
        width = self.tape.width(domain)
        if self._is_constant[nodes[0]]:
            numbers = [self.tape.constants[node] for node in nodes.tolist()]
            return self.plan.store(np.repeat(numbers, width), align=width)
        source = self.view(nodes, domain)
        target = View.dense(self._allocate(len(nodes), width, "spread"), *source.shape)
        self.copy(source, target)
        return target.offset

    def _ends_in_ones(self, nodes: Nodes) -> bool:
        return nodes.ndim == 2 and len(nodes) > 1 and bool((nodes[-1] == self.tape.one).all())


def _even_spacing(places: Nodes) -> list[int] | None:
    """The distance between neighbours along each axis, if it is the same everywhere."""
    strides = []
    for axis in range(places.ndim):
        distances = np.diff(places, axis=axis)
        strides.append(int(distances.flat[0]) if distances.size else 0)
        if (distances != strides[-1]).any():
            return None
    return strides
