"""The order in which groups run, and which of them must run once for each turn of a recurrence."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from autodiff.compiler.lowering.groups import Chain, is_single, is_wide
from autodiff.compiler.tape import Tape
from autodiff.compiler.tape_ops import Bulk, Ending, Recurrence
from autodiff.core.operation import Operation

FEWEST_JOINED = 4  # Steps on one number. Straight-line code costs about as much as three.


@dataclass
class Cycle:
    """A recurrence, and the groups that lead from its carries to the next turn's.

    The rest of its body waits for no turn or is awaited by none, so it runs on all turns at once.
    """

    recurrence: Recurrence
    items: list[Item]


Item = list[int] | Cycle


def with_cycles(tape: Tape, groups: list[list[int]]) -> list[Item]:
    """The groups in an order in which they can run, with each recurrence's cycle as one item."""
    open_lists: list[list[Item]] = [[]]
    for nodes in groups:
        op = tape.ops[nodes[0]]
        if type(op) is Recurrence:
            open_lists.append([])
        elif type(op) is Ending:
            body = open_lists.pop()
            open_lists[-1] += _around_the_cycle(tape, op.recurrence, body)
        else:
            open_lists[-1].append(nodes)
    (items,) = open_lists
    return items


def _around_the_cycle(tape: Tape, recurrence: Recurrence, body: list[Item]) -> list[Item]:
    before: list[Item] = []
    waiting, dependent = [], set(recurrence.out.tolist())
    for item in body:
        if dependent.isdisjoint(read_by(tape, item)):
            before.append(item)
        else:
            waiting.append(item)
            dependent.update(made_by(tape, item))
    cycle: list[Item] = []
    after, awaited = [], set(recurrence.following)
    for item in reversed(waiting):
        if awaited.isdisjoint(made_by(tape, item)):
            after.append(item)
        else:
            cycle.append(item)
            awaited.update(read_by(tape, item))
    return [*before, Cycle(recurrence, cycle[::-1]), *reversed(after)]


def made_by(tape: Tape, item: Item) -> list[int]:
    """The nodes that an item computes."""
    if isinstance(item, Cycle):
        own = item.recurrence.out.tolist() + item.recurrence.finals
        return [*own, *itertools.chain(*(made_by(tape, part) for part in item.items))]
    op = tape.ops[item[0]]
    return op.out.ravel().tolist() if isinstance(op, Bulk) else item


def read_by(tape: Tape, item: Item) -> list[int]:
    """The nodes that an item reads, as often as it does."""
    if isinstance(item, Cycle):
        own = item.recurrence.first + item.recurrence.following
        return [*own, *itertools.chain(*(read_by(tape, part) for part in item.items))]
    return list(itertools.chain.from_iterable(map(tape.reads, item)))


class Readers:
    """How often each node is read, to tell which of an item's nodes are needed outside it."""

    def __init__(self, tape: Tape, items: Iterable[Item], roots: list[int]) -> None:
        reads = itertools.chain(roots, *(read_by(tape, item) for item in items))
        self._tape = tape
        self._counts = np.bincount(np.fromiter(reads, np.intp), minlength=len(tape.ops))

    def needed_outside(self, item: Item) -> list[int]:
        """Those of an item's nodes that something else reads."""
        made, read = np.array(made_by(self._tape, item)), np.sort(read_by(self._tape, item))
        inside = np.searchsorted(read, made, "right") - np.searchsorted(read, made, "left")
        return list(made[self._counts[made] > inside].tolist())


def is_narrow(tape: Tape, items: list[Item]) -> bool:
    """Whether all are operations on single numbers, too few at a time for array steps to pay."""
    groups = [item for item in items if not isinstance(item, Cycle)]
    are_single = all(type(nodes) is Chain or is_single(tape, nodes) for nodes in groups)
    return len(groups) == len(items) and are_single and not (groups and is_wide(tape, groups))


def tidied(tape: Tape, items: list[Item]) -> list[Item]:
    """The same items, in an order and in pieces that make fewer steps."""
    all_in_one = is_narrow(tape, items)
    joined: list[Item] = []
    for are_chains, run in itertools.groupby(items, lambda x: all_in_one or type(x) is Chain):
        pieces = list(run)
        joined += [Chain(sorted(itertools.chain(*pieces)))] if are_chains else pieces  # type: ignore[arg-type]

    # Among elementwise steps, those with no axis go first, so that the others can share a loop.
    def has_an_axis(item: Item) -> bool:
        return type(item) is list and tape.domains[item[0]] != 0

    def is_elementwise(item: Item) -> bool:
        return type(item) is list and isinstance(tape.ops[item[0]], Operation)

    ordered: list[Item] = []
    for are_elementwise, run in itertools.groupby(joined, is_elementwise):
        pieces = list(run)
        ordered += sorted(pieces, key=has_an_axis) if are_elementwise else pieces
    return _with_short_chains(tape, ordered)


def _with_short_chains(tape: Tape, items: list[Item]) -> list[Item]:
    """Join steps that make one number each, such as a loss's last few, into straight-line code."""

    def is_lone(item: Item) -> bool:
        return type(item) is list and len(item) == 1 and is_narrow(tape, [item])

    joined: list[Item] = []
    for are_lone, run in itertools.groupby(items, is_lone):
        pieces = list(run)
        if are_lone and len(pieces) >= FEWEST_JOINED:
            pieces = [Chain(sorted(node for item in pieces for node in made_by(tape, item)))]
        joined += pieces
    return joined
