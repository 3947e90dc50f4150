"""A program, from (state, inputs) to (state, outputs), and how it becomes a plan."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from autodiff.compiler.lowering import layout, names, stretches, updates
from autodiff.compiler.lowering.groups import Chain, Groups, is_single, is_wide
from autodiff.compiler.lowering.memory import Memory
from autodiff.compiler.lowering.plan import Plan, View
from autodiff.compiler.tape import Nodes, Stack, Tape
from autodiff.core.operation import Operation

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
    groups = _single_numbers_first(
        tape, _with_chains_joined(tape, program.groups.needed_for(roots))
    )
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

    _add_steps(memory, program, groups, roots, for_native)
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


def _with_chains_joined(tape: Tape, groups: list[list[int]]) -> list[list[int]]:
    """The groups, with neighbouring chains as one. A narrow program of single numbers is all one."""
    are_single = [type(nodes) is Chain or is_single(tape, nodes) for nodes in groups]
    is_narrow = all(are_single) and not is_wide(tape, groups)
    joined: list[list[int]] = []
    for are_chains, run in itertools.groupby(groups, lambda x: is_narrow or type(x) is Chain):
        joined += [Chain(sorted(itertools.chain(*run)))] if are_chains else run
    return joined


def _single_numbers_first(tape: Tape, groups: list[list[int]]) -> list[list[int]]:
    """Among elementwise steps, those with no axis go first, so that the others can share a loop."""
    ordered = []
    for are_plain, run in itertools.groupby(groups, lambda nodes: _is_plain(tape, nodes)):
        ordered += sorted(run, key=lambda nodes: are_plain and bool(tape.domains[nodes[0]]))
    return ordered


def _is_plain(tape: Tape, nodes: list[int]) -> bool:
    return isinstance(tape.ops[nodes[0]], Operation) and type(nodes) is not Chain


def _add_steps(
    memory: Memory, program: Program, groups: list[list[int]], roots: list[int], for_native: bool
) -> None:
    """Array steps where the groups are wide enough to pay for them, and else straight-line code."""
    tape, plan = memory.tape, memory.plan
    reserved = _reserve_stacks(memory, groups)
    group_names = names.name_groups(program.groups, groups, program.inputs)
    read_later = _read_after_chains(tape, groups, roots)
    for nodes, name in zip(groups, group_names, strict=True):
        if name.heading:
            plan.headings[len(plan.steps)] = name.heading
        if type(nodes) is Chain:
            stretches.add_straight_code(memory, nodes, read_later.pop(), for_native)
        elif nodes[0] in reserved:
            memory.collect(np.array(tape.operands[nodes[0]]), reserved[nodes[0]])
            memory.place[nodes[0]] = reserved[nodes[0]]
        else:
            layout.add_group(memory, nodes, name.result)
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
            if len(parts) >= LONG_STACK and tape.is_computed(parts[0]):
                reserved[node] = memory.reserve(np.array(parts), "stack")
    return reserved


def _read_after_chains(tape: Tape, groups: list[list[int]], roots: list[int]) -> list[set[int]]:
    """For each chain, last first, those of its nodes that something after it reads."""
    first = next((i for i, nodes in enumerate(groups) if type(nodes) is Chain), len(groups))
    read, found = set(roots), []
    for position in reversed(range(first, len(groups))):
        if type(groups[position]) is Chain:
            found.append(read.intersection(groups[position]))
        if position > first:
            read.update(*map(tape.reads, groups[position]))
    return found
