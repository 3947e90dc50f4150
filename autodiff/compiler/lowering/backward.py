"""The reverse sweep, written on the tape as more nodes.

The local partials come from the catalogue's rules, run on Symbols. All that is added here is how
an adjoint passes back through a matrix product, and into or out of a loop.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from autodiff.compiler.lowering.groups import Groups
from autodiff.compiler.symbols import Symbol, node_of, symbol_for
from autodiff.compiler.tape import Bulk, Nodes, Product, Scatter, Split, Stack, Take, Total, leaf
from autodiff.core import catalogue
from autodiff.core.catalogue import add, div, mul

MOST_ADDITIONS = 4  # More terms than this for one parent make a `dot`.

# For each parent, the (adjoint, partial) pairs that its children in one group send it
Terms = dict[int, list[tuple[int, int]]]


def differentiate(
    groups: Groups, seeds: Mapping[int, int], inputs: Iterable[int]
) -> dict[int, int]:
    """The node of each node's adjoint, given the seeds' adjoints.

    A node that the sweep does not reach, or that does not depend on the inputs, has none.
    """
    members = groups.needed_for(seeds)
    groups.backward_from = min(groups.backward_from, len(groups.tape.ops))
    sweep = _Sweep(groups, members, inputs)
    sweep.adjoints.update(seeds)
    for nodes in reversed(members):
        sweep.pass_back(nodes)
    sweep.finish_weights()
    groups.adjoints = groups.adjoints or sweep.adjoints
    return sweep.adjoints


class _Sweep:
    def __init__(self, groups: Groups, members: list[list[int]], inputs: Iterable[int]) -> None:
        self.tape = tape = groups.tape
        self.adjoints: dict[int, int] = {}
        self._uses: dict[tuple[bytes, int, int], list[tuple[Nodes, Nodes, Nodes]]] = {}
        self.varying = varying = set(inputs)
        for nodes in members:
            op = tape.ops[nodes[0]]
            if isinstance(op, Bulk):
                if not varying.isdisjoint(op.inputs):
                    varying.update(op.out.ravel().tolist())
            elif type(op) is Take:
                varying.update(nodes if tape.operands[nodes[0]][0] in varying else ())
            elif not getattr(op, "rules", None) or any(op.rules):
                varying.update([x for x in nodes if not varying.isdisjoint(tape.operands[x])])

    def pass_back(self, nodes: list[int]) -> None:
        """Add what one group's adjoints contribute to those of the nodes that it reads."""
        tape, op = self.tape, self.tape.ops[nodes[0]]
        if isinstance(op, Bulk):
            if nodes[0] in self.varying and not self.adjoints.keys().isdisjoint(op.out.flat):
                self._through_bulk(op)
            return
        reached = [node for node in nodes if node in self.adjoints and node in self.varying]
        if not reached or op is leaf:
            return
        domain = tape.domains[nodes[0]]
        if type(op) is Stack:
            turns = tape.split(op.axis, [self.adjoints[node] for node in reached])
            parents = itertools.chain(*(tape.operands[node] for node in reached))
            self._add_each(parents, itertools.chain(*turns), domain & ~op.axis)
        elif type(op) is Total:
            parents = itertools.chain(*(tape.operands[node] for node in reached))
            self._add_each(parents, map(self.adjoints.__getitem__, reached), domain | op.axis)
        elif type(op) is Take:
            table, turns = tape.operands[nodes[0]][0], [tape.operands[x][1] for x in reached]
            term = tape.scatter(op.axis, turns, [self.adjoints[x] for x in reached], domain)
            self._add_each([table], [term], op.axis)
        elif type(op) is Scatter:
            operands = tape.operands[nodes[0]]
            named, numbers = operands[: len(operands) // 2], operands[len(operands) // 2 :]
            terms = [tape.take(op.axis, self.adjoints[nodes[0]], turn) for turn in named]
            self._add_each(numbers, terms, op.over)
        else:
            for side in self._by_the_rules(reached):
                self._add(side, domain)

    def _by_the_rules(self, nodes: list[int]) -> list[Terms]:
        """The terms for the first operands, for the second, and so on. A wide node's go together."""
        tape, varying = self.tape, self.varying
        count = len(tape.ops[nodes[0]].rules)
        sides: list[Terms] = [defaultdict(list) for _ in range(count or 1)]
        for node in nodes:
            op, operands, adjoint = tape.ops[node], tape.operands[node], self.adjoints[node]
            symbols = [symbol_for(tape, operand) for operand in operands]
            positions = [i for i in op.flows_to(symbols, Symbol) if operands[i] in varying]
            partials = op.partials(symbols, Symbol(tape, node), positions)
            for position, partial in zip(positions, partials, strict=True):
                terms = sides[position if count else 0]
                terms[operands[position]].append((adjoint, node_of(tape, partial)))
        return sides

    def _through_bulk(self, op: Bulk) -> None:
        tape, zeros = self.tape, itertools.repeat(self.tape.zero)
        flat = map(self.adjoints.get, op.out.ravel().tolist(), zeros)
        delta = np.fromiter(flat, np.intp, op.out.size).reshape(op.out.shape)
        if isinstance(op, Split):
            is_reached = (delta != tape.zero).any(axis=1)
            stacks = [tape.stack(op.axis, row) for row in delta[is_reached].tolist()]
            wholes = itertools.compress(op.wholes, is_reached)
            self._add_each(wholes, stacks, tape.domains[op.wholes[0]])
        elif isinstance(op, Product):
            # For Z = W·X and Z's adjoint δ, the adjoint of W is δ·Xᵀ, and that of X is Wᵀ·δ.
            if not tape.live(op.left.ravel().tolist()):  # Given nodes pass nothing further back.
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
        is_shared = bool(domain) and not tape.domain_of(parents)
        summed = is_shared and tape.domain_of([*left.flat, *right.flat]) == domain
        terms = tape.product(left, right, summed).ravel().tolist()
        self._add_each(parents, terms, 0 if summed else domain)

    def _add_each(self, parents: Iterable[int], terms: Iterable[int], domain: int) -> None:
        """Add one finished term to each parent."""
        parents = list(parents)
        varies = list(map(self.varying.__contains__, parents))
        parents = list(itertools.compress(parents, varies))
        terms = list(itertools.compress(terms, varies))
        firsts = dict(zip(parents, terms, strict=True))
        has_domain = not domain or set(map(self.tape.domains.__getitem__, parents)) == {domain}
        if len(firsts) == len(parents) and has_domain and self.adjoints.keys().isdisjoint(firsts):
            self.adjoints.update(firsts)  # The same as below, with no loop over a million weights.
            return
        pairs: Terms = defaultdict(list)
        for parent, term in zip(parents, terms, strict=True):
            pairs[parent].append((term, self.tape.one))
        self._add(pairs, domain)

    def _add(self, terms: Terms, domain: int) -> None:
        """Add the terms from children of this domain to their parents' adjoints."""
        tape, adjoints = self.tape, self.adjoints
        # All parents are treated alike, so that the new nodes fall into few groups too.
        are_many = max(map(len, terms.values()), default=0) > MOST_ADDITIONS
        are_ones = are_many and all(y == tape.one for pairs in terms.values() for _, y in pairs)
        for parent, pairs in terms.items():
            if are_many:
                xs, ys = zip(*pairs, strict=True)
                term = (
                    tape.apply(catalogue.sum, *xs)
                    if are_ones
                    else tape.apply(catalogue.dot, *xs, *ys)
                )
            else:
                term = tape.add_up([self._times(*pair) for pair in pairs])
            if domain and tape.domains[parent] != domain:  # The parent serves every turn.
                term = tape.total(domain & ~tape.domains[parent], term)
            adjoints[parent] = (
                tape.apply(add, adjoints[parent], term) if parent in adjoints else term
            )

    def _times(self, adjoint: int, partial: int) -> int:
        tape = self.tape
        if tape.ops[partial] is div and tape.operands[partial][0] == tape.one:
            return tape.apply(div, adjoint, tape.operands[partial][1])  # One step, in place of two
        return tape.apply(mul, adjoint, partial)
