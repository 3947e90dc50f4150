"""The reverse sweep, written on the tape as more nodes.

The local partials come from the catalogue's rules, run on Symbols. All that is added here is how
an adjoint passes back through a matrix product or a look-up, and into or out of a loop.
"""

import itertools
from collections.abc import Iterable, Mapping

import numpy as np

from autodiff.compiler.lowering import partials
from autodiff.compiler.lowering.adjoints import Adjoints
from autodiff.compiler.lowering.groups import Chain, Groups
from autodiff.compiler.tape import Tape
from autodiff.compiler.tape_ops import (
    Bulk,
    Ending,
    Nodes,
    Product,
    Recurrence,
    Scatter,
    Split,
    Stack,
    Take,
    Total,
)
from autodiff.core.operation import Operation, Variadic

MOST_ROUNDS = 4  # Of finding which carries vary, one by one. After that, all of them do.


def differentiate(
    groups: Groups, seeds: Mapping[int, int], inputs: Iterable[int]
) -> dict[int, int]:
    """The node of each node's adjoint, given the seeds' adjoints.

    A node that the sweep does not reach, or that does not depend on the inputs, has none.
    """
    members = groups.needed_for(seeds)
    groups.backward_from = min(groups.backward_from, len(groups.tape.ops))
    sweep = Sweep(groups, depending_on(groups.tape, members, inputs))
    sweep.adjoints.update(seeds)
    for nodes in reversed(members):
        sweep.pass_back(nodes)
    sweep.finish_weights()
    groups.adjoints = groups.adjoints or sweep.adjoints
    return sweep.adjoints


def depending_on(tape: Tape, members: list[list[int]], inputs: Iterable[int]) -> set[int]:
    """The inputs, and the nodes to which a derivative can flow from them."""
    varying = set(inputs)
    endings = [op for op in (tape.ops[nodes[0]] for nodes in members) if type(op) is Ending]
    for tries in itertools.count():
        _spread(tape, members, varying)
        # What varies at the end of a turn varies at the start of the next, so go round again.
        more = set()
        for recurrence in (ending.recurrence for ending in endings):
            pairs = zip(recurrence.out.tolist(), recurrence.following, strict=True)
            late = {carry for carry, node in pairs if node in varying} - varying
            more |= set(recurrence.out.tolist()) if late and tries >= MOST_ROUNDS else late
        if not more:
            break
        varying |= more
    return varying


def _spread(tape: Tape, members: list[list[int]], varying: set[int]) -> None:
    ops, operands = tape.ops, tape.operands
    for nodes in members:
        op = ops[nodes[0]]
        if type(nodes) is Chain:
            for node in nodes:
                if not varying.isdisjoint(operands[node]) and _has_rules(ops[node]):
                    varying.add(node)
        elif type(op) is Recurrence:
            varying.update(itertools.compress(op.out.tolist(), map(varying.__contains__, op.first)))
        elif type(op) is Ending:
            carries = map(varying.__contains__, op.recurrence.out.tolist())
            varying.update(list(itertools.compress(op.out.tolist(), carries)))
        elif isinstance(op, Bulk):
            if not varying.isdisjoint(op.inputs):
                varying.update(op.out.ravel().tolist())
        elif not isinstance(op, Operation) or _has_rules(op):
            varying.update([x for x in nodes if not varying.isdisjoint(operands[x])])


def _has_rules(op: Operation) -> bool:
    return any(op.rules) or type(op) is Variadic


class Sweep:
    """A reverse sweep, a group at a time."""

    def __init__(self, groups: Groups, varying: set[int]) -> None:
        self.groups, self.tape, self.varying = groups, groups.tape, varying
        self.adjoints = Adjoints(self.tape, varying)
        self._reverses: dict[Recurrence, tuple[Recurrence, list[int]]] = {}
        self._uses: dict[tuple[bytes, int, int], list[tuple[Nodes, Nodes, Nodes]]] = {}

    def pass_back(self, nodes: list[int]) -> None:
        """Add what one group's adjoints contribute to those of the nodes that it reads."""
        tape, adjoints, op = self.tape, self.adjoints, self.tape.ops[nodes[0]]
        if type(nodes) is Chain:
            self._through_chain(nodes)
            return
        if type(op) is Ending:
            self._enter_recurrence(op.recurrence)
            return
        if type(op) is Recurrence:
            self._leave_recurrence(op)
            return
        if isinstance(op, Bulk):
            if nodes[0] in self.varying and not adjoints.keys().isdisjoint(op.out.ravel().tolist()):
                self._through_bulk(op)
            return
        reached = list(filter(self.varying.__contains__, filter(adjoints.__contains__, nodes)))
        if not reached:
            return
        domain, deltas = tape.domains[nodes[0]], list(map(adjoints.__getitem__, reached))
        operands = list(map(tape.operands.__getitem__, reached))
        if type(op) is Stack:
            turns = itertools.chain(*tape.split(op.axis, deltas))
            adjoints.add(itertools.chain(*operands), turns, domain & ~op.axis)
        elif type(op) is Total:
            slopes = [partials.of_total(tape, node) for node in reached]
            adjoints.add_products([x for (x,) in operands], deltas, slopes, domain | op.axis)
        elif type(op) is Take:
            term = tape.scatter(op.axis, [turn for _, turn in operands], deltas, domain)
            adjoints.add(operands[0][:1], [term], op.axis)
        elif type(op) is Scatter:
            half = len(operands[0]) // 2
            terms = [tape.take(op.axis, deltas[0], turn) for turn in operands[0][:half]]
            adjoints.add(operands[0][half:], terms, op.over)
        elif _has_rules(op):
            for edges in partials.of_group(tape, reached, deltas, self.varying):
                adjoints.add_products(*edges, domain)

    def _through_chain(self, chain: Chain) -> None:
        """The textbook's sweep, a node at a time. What it writes is a chain too."""
        tape, adjoints, varying = self.tape, self.adjoints, self.varying
        start = len(tape.ops)
        for node in reversed(chain):
            if node in adjoints and node in varying:
                for parent, partial in partials.of_node(tape, node, varying):
                    adjoints.add_one(parent, adjoints.times(adjoints[node], partial))
        self.groups.mark_as_chain(range(start, len(tape.ops)))

    def _enter_recurrence(self, forward: Recurrence) -> None:
        """The carries' adjoints are the carries of a recurrence that runs the other way."""
        tape, carries = self.tape, forward.out.tolist()
        places = [i for i, carry in enumerate(carries) if carry in self.varying]
        if places:
            domain = tape.domains[carries[0]]
            first = [self.adjoints.get(forward.finals[i], tape.zero) for i in places]
            backward = tape.begin_recurrence(forward.axis, first, domain, not forward.is_reversed)
            self.adjoints.add([forward.following[i] for i in places], backward.out.tolist(), domain)
            self._reverses[forward] = backward, places

    def _leave_recurrence(self, forward: Recurrence) -> None:
        if forward in self._reverses:
            tape, (backward, places) = self.tape, self._reverses[forward]
            following = [self.adjoints.get(forward.out.item(i), tape.zero) for i in places]
            tape.end_recurrence(backward, following)
            first = [forward.first[i] for i in places]
            self.adjoints.add(first, backward.finals, tape.domains[backward.finals[0]])

    def _through_bulk(self, op: Bulk) -> None:
        tape, zeros = self.tape, itertools.repeat(self.tape.zero)
        flat = map(self.adjoints.get, op.out.ravel().tolist(), zeros)
        delta = np.fromiter(flat, np.intp, op.out.size).reshape(op.out.shape)
        if isinstance(op, Split):
            is_reached = (delta != tape.zero).any(axis=1)
            stacks = [tape.stack(op.axis, row) for row in delta[is_reached].tolist()]
            wholes = itertools.compress(op.wholes, is_reached)
            self.adjoints.add(wholes, stacks, tape.domains[op.out.item(0)] | op.axis)
        elif isinstance(op, Product):
            # For Z = W·X and Z's adjoint δ, the adjoint of W is δ·Xᵀ, and that of X is Wᵀ·δ.
            if tape.are_given(op.left.ravel().tolist()):  # Those pass nothing further back.
                key = op.left.tobytes(), len(op.left), op.over
                self._uses.setdefault(key, []).append((op.left, delta, op.right.T))
            else:
                self._through_factor(op.left, delta, op.right.T, op.over)
            self._through_factor(op.right, op.left.T, delta, op.over)

    def finish_weights(self) -> None:
        """Weights that many products use, as a recurrent network's, get one product for all."""
        for (_, _, domain), uses in self._uses.items():
            weights, deltas, inputs = zip(*uses, strict=True)
            self._through_factor(weights[0], np.hstack(deltas), np.vstack(inputs), domain)

    def _through_factor(self, factor: Nodes, left: Nodes, right: Nodes, domain: int) -> None:
        tape, parents = self.tape, factor.ravel().tolist()
        if self.varying.isdisjoint(parents):
            return
        summed = bool(domain) and not tape.domain_of(parents)
        if summed:  # Unless the terms are the same on every turn, and so must be counted
            summed = tape.domain_of(left.ravel().tolist() + right.ravel().tolist()) == domain
        terms = tape.product(left, right, summed).ravel().tolist()
        self.adjoints.add(parents, terms, 0 if summed else domain)
