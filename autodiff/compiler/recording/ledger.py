"""What each Value's `.data` and `.grad` are so far, in a trace. The Values themselves stay put."""

from __future__ import annotations

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from autodiff.compiler.tape import Tape
from autodiff.compiler.tape_ops import Source, leaf
from autodiff.core.backstage.node import next_index
from autodiff.core.backstage.seam import Part
from autodiff.core.catalogue import add
from autodiff.core.value import Value


class Ledger:
    """The tape's nodes for the Values that a function does not compute: leaves, and older ones.

    Attributes:
        first_data, first_grad: The source nodes for what a Value held before the call.
        data, grad: The nodes for what the function has set since.
        owners: For each node through which an operation read a Value, that Value.
    """

    def __init__(self, tape: Tape, start: int) -> None:
        self.tape, self.start = tape, start
        self.first_data: dict[Value, int] = {}
        self.first_grad: dict[Value, int] = {}
        self.data: dict[Value, int] = {}
        self.grad: dict[Value, int] = {}
        self.owners: dict[int, Value] = {}
        self._sources = {"data": Source(holds_values=True), "grad": Source()}
        self._aliases: dict[tuple[int, int], int] = {}
        # When each write of `.data` happened, what it wrote, and the same by Value once needed
        self._times: list[int] = []
        self._writes: list[Mapping[Value, int]] = []
        self._history: dict[Value, list[int]] = defaultdict(list)
        self._indexed = 0

    def is_outside(self, value: Value) -> bool:
        """Whether the Value was there before the call."""
        return value.index < self.start

    def data_of(self, values: Sequence[Value]) -> list[int]:
        """The nodes for these Values' `.data`, now."""
        self.sources_of(itertools.filterfalse(self.data.__contains__, values), "data")
        return _first_found(values, self.data, self.first_data)

    def grad_of(self, values: Sequence[Value]) -> list[int]:
        """The nodes for these Values' `.grad`, now."""
        self.sources_of(itertools.filterfalse(self.grad.__contains__, values), "grad")
        return _first_found(values, self.grad, self.first_grad)

    def sources_of(self, values: Iterable[Value], part: Part) -> list[int]:
        """The nodes for what these Values held before the function set anything."""
        values, nodes = list(values), self.first_data if part == "data" else self.first_grad
        new = list(dict.fromkeys(itertools.filterfalse(nodes.__contains__, values)))
        outside = [value for value in new if value.index < self.start]
        nodes.update(
            zip(outside, self.tape.sources(len(outside), self._sources[part]), strict=True)
        )
        if len(outside) < len(new):  # A leaf that the function made starts the same at every call.
            for value in itertools.filterfalse(nodes.__contains__, new):
                nodes[value] = self.tape.constant(value.primal if part == "data" else value.adjoint)
        return list(map(nodes.__getitem__, values))

    def set_data(self, new: Mapping[Value, int]) -> None:
        """Note the nodes that some leaves hold from now on."""
        self.data.update(new)
        self._times.append(next_index())
        self._writes.append(new)

    def add_to_grads(self, adjoints: Mapping[int, int]) -> list[Value]:
        """Give each leaf its adjoint from a sweep. Return the leaves that it reached."""
        nodes = list(filter(adjoints.__contains__, self.owners))
        leaves = list(map(self.owners.__getitem__, nodes))
        tape, grad = self.tape, self.grad
        before = self.grad_of(leaves)
        if set(before) == {tape.zero} and len(set(leaves)) == len(leaves):  # After a zero_grad()
            grad.update(zip(leaves, map(adjoints.__getitem__, nodes), strict=True))
        else:
            for value, node, old in zip(leaves, nodes, before, strict=True):
                grad[value] = tape.apply(add, grad.get(value, old), adjoints[node])
        return leaves

    def last_write_before(self, index: int) -> int:
        """The index at which `.data` was last set, as seen from a node with this one."""
        position = bisect.bisect(self._times, index)
        return self._times[position - 1] if position else 0

    def read(self, operands: Sequence[Any], index: int, known: dict[Any, int]) -> list[int]:
        """The nodes for the operands of the node with this index. `known` has those found."""
        nodes: list[Any] = list(map(known.get, operands))
        if self.data and not self.data.keys().isdisjoint(operands):
            for i, x in enumerate(operands):
                if x in self.data:
                    nodes[i] = self._as_of(x, index)
        if None not in nodes:
            return nodes
        unread = []
        for i, x in enumerate(operands):
            if nodes[i] is None and type(x) is float:
                nodes[i] = self.tape.constant(x)
                if x:  # To a dict, 0.0 is -0.0.
                    known[x] = nodes[i]
            elif nodes[i] is None:
                unread.append(x)
        if unread:
            known.update(self._first_reads(unread))
            nodes = [
                known[x] if node is None else node for x, node in zip(operands, nodes, strict=True)
            ]
        return nodes

    def _first_reads(self, values: list[Value]) -> dict[Value, int]:
        nodes = self.sources_of(values, "data")
        for i in [i for i, value in enumerate(values) if value.index > self.start]:
            nodes[i] = self._alias(values[i], nodes[i])
        self.owners.update(zip(nodes, values, strict=True))
        return dict(zip(values, nodes, strict=True))

    def _as_of(self, value: Value, index: int) -> int:
        if index > self._times[-1]:
            return self._alias(value, self.data[value])
        for position in range(self._indexed, len(self._writes)):
            for written in self._writes[position]:
                self._history[written].append(position)
        self._indexed = len(self._writes)
        positions = self._history[value]
        earlier = bisect.bisect(positions, index, key=self._times.__getitem__)
        if earlier:
            return self._alias(value, self._writes[positions[earlier - 1]][value])
        return self._first_reads([value])[value]

    def _alias(self, value: Value, node: int) -> int:
        """A node for this leaf alone, while it holds that one. The sweep stops there."""
        key = value.index, node
        if key not in self._aliases:
            self._aliases[key] = self.tape.alias(leaf, node)
            self.owners[self._aliases[key]] = value
        return self._aliases[key]


def _first_found(
    values: Sequence[Value], new: dict[Value, int], old: dict[Value, int]
) -> list[int]:
    return list(map(new.get, values, map(old.get, values)))  # type: ignore[arg-type]
