"""The third stage: write the reverse sweep on the tape, as more nodes.

The local partials come from the catalogue's rules, run on Symbols. All that is added here is how
an adjoint passes back through a matrix product, and back to a node that a whole batch shares.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from autodiff.compiler.tape import Nodes, Product, Symbol, Tape, batch_sum
from autodiff.core.catalogue import add, div, mul


def differentiate(
    tape: Tape, groups: Sequence[Sequence[int]], output: int, seed: int, inputs: Sequence[int]
) -> dict[int, int]:
    """The node of each node's adjoint, when the output's adjoint is the node `seed`."""
    varying = _depending_on(tape, groups, inputs)
    adjoints: dict[int, int] = {}

    def accumulate(node: int, term: int) -> None:
        if tape.batched[term] and not tape.batched[node]:
            term = tape.apply(batch_sum, term)
        adjoints[node] = tape.apply(add, adjoints[node], term) if node in adjoints else term

    accumulate(output, seed)
    for nodes in reversed(groups):
        op = tape.ops[nodes[0]]
        reached = [node for node in nodes if node in adjoints and node in varying]
        terms: dict[int, list[int]] = defaultdict(list)
        if type(op) is not Product:
            for node in reached:
                operands = tape.operands[node]
                symbols = list(map(tape.symbol, operands))
                positions = [i for i in op.flows_to(symbols, Symbol) if operands[i] in varying]
                partials = op.partials(symbols, Symbol(tape, node), positions)
                for position, partial in zip(positions, partials, strict=True):
                    term = _times(tape, adjoints[node], tape.node_of(partial))
                    terms[operands[position]].append(term)
        elif reached:
            # For Z = W·X and Z's adjoint δ, the adjoint of W is δ·Xᵀ, and that of X is Wᵀ·δ.
            delta = np.reshape([adjoints.get(node, tape.zero) for node in nodes], op.out.shape)
            for factor, left, right in (op.left, delta, op.right.T), (op.right, op.left.T, delta):
                parents = factor.ravel().tolist()
                if not varying.isdisjoint(parents):
                    summed = not any(map(tape.batched.__getitem__, parents))
                    for parent, term in zip(
                        parents, multiply(tape, left, right, summed), strict=True
                    ):
                        if parent in varying:
                            terms[parent].append(term)
        for parent, its_terms in terms.items():
            if len(its_terms) == 1:
                accumulate(parent, its_terms[0])
                continue
            # A term that is summed over the batch already must not be summed over it again.
            for batched in (False, True):
                if alike := [term for term in its_terms if tape.batched[term] == batched]:
                    accumulate(parent, tape.add_up(alike))
    return adjoints


def multiply(tape: Tape, left: Nodes, right: Nodes, summed: bool) -> list[int]:
    """The nodes of a new matrix product, row by row. If `summed`, it is added up over the batch."""
    batched = not summed and any(tape.batched[node] for node in (*left.flat, *right.flat))
    shape = len(left), right.shape[1]
    out = len(tape.ops) + np.arange(shape[0] * shape[1]).reshape(shape)
    return tape.sources(out.size, batched, Product(left, right, out))


def _times(tape: Tape, adjoint: int, partial: int) -> int:
    if tape.ops[partial] is div and tape.operands[partial][0] == tape.one:
        return tape.apply(div, adjoint, tape.operands[partial][1])  # One step, in place of two
    return tape.apply(mul, adjoint, partial)


def _depending_on(tape: Tape, groups: Sequence[Sequence[int]], inputs: Sequence[int]) -> set[int]:
    varying = set(inputs)
    for nodes in groups:
        op = tape.ops[nodes[0]]
        if type(op) is Product:
            if not (varying.isdisjoint(op.left.flat) and varying.isdisjoint(op.right.flat)):
                varying.update(nodes)
        elif not op.rules or any(op.rules):
            varying.update(node for node in nodes if not varying.isdisjoint(tape.operands[node]))
    return varying
