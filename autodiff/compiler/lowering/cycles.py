"""A recurrence as a loop in a plan.

Inside the loop, a node has no axis for the turns: its one place is used again on each. So each turn
first copies in its slice of what was computed ahead, and then copies out what is needed afterwards.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from autodiff.compiler.lowering import updates
from autodiff.compiler.lowering.memory import MOST_COPIES, Memory
from autodiff.compiler.lowering.plan import Loop, ScalarLoop, TurnCopy, View
from autodiff.compiler.lowering.schedule import Cycle, Item, is_narrow, made_by, read_by
from autodiff.compiler.lowering.stretches import as_stretch
from autodiff.compiler.tape_ops import Nodes

LONGEST_SCALAR_LOOP = 2000  # Nodes


def add_cycle(
    memory: Memory,
    cycle: Cycle,
    needed: list[int],
    add_items: Callable[[Memory, list[Item]], None],
) -> None:
    """Add a loop, and give places to the nodes in it that are `needed` afterwards."""
    recurrence, tape = cycle.recurrence, memory.tape
    inner = memory.inside(recurrence.axis)
    made = set(made_by(tape, cycle))
    read = np.array(sorted(set(read_by(tape, cycle)[len(recurrence.first) :]) - made), int)
    stored = np.array(sorted(set(needed) - set(recurrence.finals)), int)
    is_scalar = not inner.tape.domains[recurrence.out.item(0)] and is_narrow(
        inner.tape, cycle.items
    )
    if is_scalar and len(made) <= LONGEST_SCALAR_LOOP:
        _add_scalar_loop(memory, cycle, read.tolist(), stored)
        return

    plan, domain = memory.plan, inner.tape.domains[recurrence.out.item(0)]
    block = inner.add_block(recurrence.out, "carry", domain)
    carries = View.dense(block.offset, len(recurrence.out), tape.width(domain))
    memory.copy(memory.rows(np.array(recurrence.first), domain), carries)
    plan.kept.append(carries.span)
    loads = list(_loads(memory, inner, recurrence.axis, read))

    outer_steps, plan.steps = plan.steps, list(loads)
    add_items(inner, cycle.items)
    origins = np.unique(memory.origins(stored))
    stores, afterwards = _stores(memory, inner, recurrence.axis, origins)
    plan.steps += stores
    updates.add_updates(inner, [(carries, recurrence.following, domain)])
    outer_steps.append(
        Loop(tape.sizes[recurrence.axis], recurrence.is_reversed, plan.steps, carries)
    )
    plan.steps = outer_steps

    for source, target in afterwards:
        memory.copy(source, target)
    memory.place[stored] = memory.place[memory.origins(stored)]
    memory.place[recurrence.finals] = inner.place[recurrence.out]


def _loads(memory: Memory, inner: Memory, axis: int, read: Nodes) -> Iterator[TurnCopy]:
    """Give the body its places for what it reads from outside: as they are, or a turn's slice."""
    tape, origins = memory.tape, np.unique(memory.origins(read))
    inner.place[origins] = memory.place[origins]
    changing = np.array([node for node in origins.tolist() if tape.domains[node] & axis], int)
    for nodes in _in_runs(memory, changing):
        domain = tape.domains[nodes[0]]
        source = _by_turn(memory, memory.view(nodes, domain), domain, axis)
        if not _is_quick_to_slice(source):
            staged = View.dense(memory.plan.allocate(source.size, "by_turn"), *source.shape)
            memory.copy(source, staged)
            source = staged
        target = inner.add_block(nodes, "turn", domain & ~axis)
        yield TurnCopy(_on_every_turn(target, source), (source,))
    inner.place[read] = inner.place[memory.origins(read)]


def _stores(
    memory: Memory, inner: Memory, axis: int, stored: Nodes
) -> tuple[list[TurnCopy], list[tuple[View, View]]]:
    """The steps that keep each turn's numbers, and the (source, target) copies to make last."""
    steps, afterwards = [], []
    for nodes in _in_runs(inner, stored):
        domain = memory.tape.domains[nodes[0]]
        source = inner.view(nodes, domain & ~axis)
        block = memory.add_block(nodes, "turns", domain)
        target = _by_turn(memory, block, domain, axis)
        if not _is_quick_to_slice(target):
            staged = View.dense(memory.plan.allocate(target.size, "by_turn"), *target.shape)
            order = _order_by_turn(memory, domain, axis)
            afterwards.append((staged.axes(*np.argsort(order).tolist()), block))
            target = staged
        steps.append(TurnCopy(target, (_on_every_turn(source, target),)))
    return steps, afterwards


def _in_runs(memory: Memory, nodes: Nodes) -> Iterator[Nodes]:
    """The nodes, in a few runs that each have one domain and, if they can, lie side by side."""
    domain_of = memory.tape.domains.__getitem__
    for domain, alike in itertools.groupby(sorted(nodes.tolist(), key=domain_of), domain_of):
        run = np.array(list(alike))
        run = run[np.argsort(memory.place[run], kind="stable")]
        ends = np.flatnonzero(np.diff(memory.place[run]) != memory.tape.width(domain)) + 1
        yield from np.split(run, ends) if len(ends) < 4 * MOST_COPIES else [run]


def _order_by_turn(memory: Memory, domain: int, axis: int) -> list[int]:
    """The axes of a view of some nodes, with the turns' first."""
    order = list(range(1 + len(memory.shape(domain))))
    order.insert(0, order.pop(1 + memory.tape.axes_in(domain).index(axis)))
    return order


def _by_turn(memory: Memory, view: View, domain: int, axis: int) -> View:
    return view.axes(*_order_by_turn(memory, domain, axis))


def _is_quick_to_slice(view: View) -> bool:
    return view.strides[-1] == 1 or view.shape[1:] == (1,)


def _on_every_turn(view: View, like: View) -> View:
    """A view inside the loop, with an axis in front along which it stays where it is."""
    return View(view.offset, like.shape, (0, *view.strides[: len(like.shape) - 1]))


def _add_scalar_loop(memory: Memory, cycle: Cycle, read: list[int], stored: Nodes) -> None:
    """A loop of straight-line code, whose carries never leave the processor's registers."""
    tape, plan, recurrence = memory.tape, memory.plan, cycle.recurrence
    carries, turns = recurrence.out.tolist(), tape.sizes[recurrence.axis]
    memory.store_constants([*recurrence.first, *read])
    changing = [node for node in read if tape.domains[node]]
    steady = [node for node in read if not tape.domains[node]]
    nodes = sorted(itertools.chain(*cycle.items))  # type: ignore[arg-type]
    results = recurrence.following + stored.tolist()
    code, _ = as_stretch(tape, nodes, results, inputs=carries + changing + steady)
    table = memory.place[recurrence.first + changing + steady].tolist()
    finals = View.dense(memory.append(recurrence.finals, "carry"), len(carries))
    kept = memory.add_block(stored, "turns", recurrence.axis)
    memory.place[stored] = kept.offset + turns * np.arange(len(stored))
    plan.steps.append(ScalarLoop(code, len(changing), recurrence.is_reversed, kept, finals, table))
    origins = memory.origins(stored)
    memory.place[origins] = memory.place[stored]
