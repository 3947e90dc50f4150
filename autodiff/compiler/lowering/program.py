"""A program, from (state, inputs) to (state, outputs), and how it becomes a plan."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from autodiff.compiler.lowering import cycles, layout, names, schedule, stretches, updates
from autodiff.compiler.lowering.groups import Chain, Groups
from autodiff.compiler.lowering.memory import Memory
from autodiff.compiler.lowering.plan import Plan, View
from autodiff.compiler.tape_ops import Nodes, Stack

LONG_STACK = 32  # Nodes. From here on they are computed where the stack wants them.


@dataclass
class State:
    """Nodes that outlast a call: as they come, if they are read, and as they go, if they change."""

    old: Sequence[int] | None
    new: Sequence[int] | None
    domain: int = 0


@dataclass
class Program:
    """A tape, with the nodes that are given and those that are wanted.

    Attributes:
        inputs: The source nodes of each argument, in its shape.
        domain: The axis of the inputs and the outputs, if a pass takes many rows at once.
    """

    groups: Groups
    state: list[State]
    inputs: list[Nodes]
    outputs: list[int]
    domain: int = 0

    def for_rows(self, count: int) -> Program:
        """The same program on so many rows at once. It must not change its state."""
        groups = self.groups.copy()
        sources = [node for nodes in self.inputs for node in nodes.ravel().tolist()]
        axis = groups.tape.add_axis(sources, groups.in_order(self.outputs), count)
        groups.unchain()
        return replace(self, groups=groups, domain=axis)


class Places(NamedTuple):
    """Where a plan takes its state and leaves it, and where it takes each input, by row."""

    before: list[View | None]
    after: list[View | None]
    inputs: list[View]


def lower(program: Program, for_native: bool) -> tuple[Plan, Places]:
    """The plan for a program. The state comes first in memory, and then the inputs."""
    tape = program.groups.tape
    roots = [*program.outputs, *(node for part in program.state for node in part.new or ())]
    groups = program.groups.needed_for(roots)
    ops = [tape.ops[nodes[0]] for nodes in groups]
    memory = Memory(tape, groups)
    plan = memory.plan

    before = [
        None
        if part.old is None
        else _flat(memory.add_block(np.array(part.old), "state", part.domain))
        for part in program.state
    ]
    start = plan.allocate(0, "x")
    stacks = [nodes for nodes, op in zip(groups, ops, strict=True) if type(op) is Stack]
    stacked = {tape.operands[node][:2] for nodes in stacks for node in nodes}
    inputs = [
        _add_input(memory, nodes, names.name_of_argument(i), program.domain, stacked)
        for i, nodes in enumerate(program.inputs)
    ]
    plan.inputs = slice(start, plan.size)
    outputs = np.array(program.outputs, int)
    plan.outputs = slice(memory.reserve(outputs, "result", program.domain), plan.size)
    plan.kept.append(slice(0, plan.size))

    _Steps(memory, program, groups, roots, for_native).add_all()
    memory.collect(outputs, plan.outputs.start, program.domain)
    changes = [(view, part) for view, part in zip(before, program.state, strict=True) if part.new]
    changed = iter(updates.add_updates(memory, [(view, x.new, x.domain) for view, x in changes]))
    after = [next(changed) if part.new else None for part in program.state]
    plan.kept += [view.span for view in after if view]
    plan.checked = [view for view in after if view]
    return plan, Places(before, after, inputs)


def _flat(block: View) -> View:
    return View.dense(block.offset, block.span.stop - block.offset)


def _add_input(
    memory: Memory, nodes: Nodes, name: str, domain: int, stacked: set[tuple[int, ...]]
) -> View:
    """A block for an argument, by column if a loop runs down its rows. Return it by row."""
    width = memory.tape.width(domain)
    rows = nodes.reshape(len(nodes), -1) if nodes.ndim > 1 and nodes.size else None
    if rows is None or tuple(rows[:2, 0].tolist()) not in stacked:
        block = View.dense(
            memory.add_block(nodes.ravel(), name, domain).offset, *nodes.shape, width
        )
        return block.axes(nodes.ndim, *range(nodes.ndim))
    offset = memory.add_block(rows.T.ravel(), name, domain).offset
    block = View.dense(offset, *nodes.shape[1:], len(nodes), width)
    return block.axes(nodes.ndim, nodes.ndim - 1, *range(nodes.ndim - 1))


class _Steps:
    """Adds array steps where groups are wide enough to pay, and else straight-line code."""

    def __init__(
        self,
        memory: Memory,
        program: Program,
        groups: list[list[int]],
        roots: list[int],
        for_native: bool,
    ) -> None:
        self._memory, self._roots, self._for_native = memory, roots, for_native
        self._items = schedule.with_cycles(memory.tape, groups)
        self._reserved = _reserve_stacks(memory, groups)
        group_names = names.name_groups(program.groups, groups, program.inputs)
        self._names = {nodes[0]: name for nodes, name in zip(groups, group_names, strict=True)}

    def add_all(self) -> None:
        self._add(self._memory, self._items)

    @functools.cached_property
    def _readers(self) -> schedule.Readers:
        return schedule.Readers(self._memory.tape, self._items, self._roots)

    def _add(self, memory: Memory, items: list[schedule.Item]) -> None:
        plan = memory.plan
        for item in schedule.tidied(memory.tape, items):
            if isinstance(item, schedule.Cycle):
                cycles.add_cycle(memory, item, self._readers.needed_outside(item), self._add)
                continue
            name = self._names.get(item[0], names.GroupName("t"))
            if name.heading and memory is self._memory:
                plan.headings[len(plan.steps)] = name.heading
            if type(item) is Chain:
                needed = np.array(self._readers.needed_outside(item), int)
                wanted = {*needed.tolist(), *memory.origins(needed).tolist()}
                stretches.add_straight_code(memory, item, wanted, self._for_native)
            elif item[0] in self._reserved:
                memory.collect(np.array(memory.tape.operands[item[0]]), self._reserved[item[0]])
                memory.place[item[0]] = self._reserved[item[0]]
            else:
                layout.add_group(memory, item, name.result)
                if name.weights:
                    weights = plan.steps[-1].operands[0]
                    plan.name(weights.offset, weights.span.stop - weights.offset, name.weights)


def _reserve_stacks(memory: Memory, groups: list[list[int]]) -> dict[int, int]:
    """Room for each long vector of computed nodes, such as the gradient, by its Stack's node."""
    tape, reserved = memory.tape, {}
    for node, *others in groups:
        op = tape.ops[node]
        if type(op) is Stack and not others and tape.domains[node] == op.axis:
            parts = tape.operands[node]
            if len(parts) >= LONG_STACK and tape.is_computed(
                memory.origins(np.array(parts[0])).item()
            ):
                reserved[node] = memory.reserve(np.array(parts), "stack")
    return reserved
