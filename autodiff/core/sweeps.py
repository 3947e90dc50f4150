"""The chain rule, in both directions, over the same nodes and the same recorded partials.

The two sweeps know no particular operation and no particular kind of number. They keep their
results in a dict, so a sweep that fails has changed nothing.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from autodiff.core.backstage import coercion, faults
from autodiff.core.backstage.node import N


def ancestors(roots: Iterable[N]) -> list[N]:
    """The roots and all that they depend on, oldest first: so each parent before its children."""
    found = set(roots)
    stack = list(found)  # A stack of our own, as recursion would overflow on a deep graph.
    while stack:
        for parent in stack.pop().parents:
            if parent not in found:
                found.add(parent)
                stack.append(parent)
    return sorted(found, key=lambda node: node.index)


def reverse_sweep(nodes: Sequence[N], adjoints: dict[N, Any]) -> None:
    """Last node first, add its adjoint times the local partial to each parent's adjoint."""
    for node in reversed(nodes):
        for parent, partial in node.edges():
            adjoints[parent] += adjoints[node] * partial


def adjoints_of(root: N) -> dict[N, float]:
    """The root's derivative in every node, or a DomainError that names the node at fault."""
    nodes = ancestors([root])
    adjoints = dict.fromkeys(nodes, 0.0)
    adjoints[root] = 1.0
    reverse_sweep(nodes, adjoints)
    faults.check_adjoints(nodes, adjoints)
    return adjoints


class Still(float):
    """The tangent 0 of a number that depends on no moving input.

    It adds nothing, even through a missing slope. A tangent that merely comes to 0 is different:
    that of x ** 3 is 0 at 0, yet its cube root has slope 1.
    """


STILL = Still()


def seed(tangent: Any) -> Any:
    """An input's tangent, for a forward sweep. An input that is given 0 stands still."""
    return STILL if type(tangent) is float and tangent == 0 else tangent


def chain_rule(edges: Iterable[tuple[Any, Any]], tangents: Mapping[Any, Any]) -> Any:
    """The sum, over (parent, partial) edges, of the partial times the parent's tangent."""
    total = STILL
    for parent, partial in edges:
        tangent = tangents[parent]
        if type(tangent) is not Still:
            total = partial * tangent if total is STILL else total + partial * tangent
    return total


def forward_sweep(nodes: Iterable[N], tangents: dict[N, Any]) -> None:
    """First node first, make its tangent from its parents' tangents. The seeds are kept."""
    for node in nodes:
        if node not in tangents:
            tangents[node] = chain_rule(node.edges(), tangents)


def tangents_of(root: N, direction: Mapping[N, Any]) -> dict[N, float]:
    """Every node's derivative along `{leaf: tangent}`, or a DomainError that names the fault."""
    nodes = ancestors([root])
    tangents = {leaf: seed(tangent) for leaf, tangent in coercion.as_direction(direction).items()}
    forward_sweep(nodes, tangents)
    faults.check_tangents(nodes, tangents)
    return tangents
