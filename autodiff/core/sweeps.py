"""The chain rule, in both directions, over the same nodes and the same recorded partials.

The two sweeps know no particular operation and no particular kind of number. They keep their
results in a dict, so a sweep that fails has changed nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from autodiff.core.backstage import faults
from autodiff.core.backstage.node import Fan, by_index, zeros_for_ancestors
from autodiff.core.operation import as_float

if TYPE_CHECKING:
    from autodiff.core.value import Value


class Still(float):
    """The tangent 0 of a number that depends on no moving input.

    It adds nothing, even through a missing slope. A tangent that merely comes to 0 is different:
    that of x ** 3 is 0 at 0, yet its cube root has slope 1.
    """


STILL = Still()


def seed(tangent: Any) -> Any:
    """An input's tangent, for a forward sweep. An input that is given 0 stands still."""
    return STILL if type(tangent) is float and tangent == 0 else tangent


def reverse_sweep(nodes: Sequence[Value], adjoints: dict[Value, Any]) -> None:
    """Last node first, add its adjoint times the local partial to each parent's adjoint."""
    for node in reversed(nodes):
        adjoint = adjoints[node]
        if node._dx is not None:
            adjoints[node._x] += adjoint * node._dx
        elif type(node._x) is Fan:
            for parent, partial in zip(node._x.parents, node._x.partials):  # noqa: B905
                adjoints[parent] += adjoint * partial
        if node._dy is not None:
            adjoints[node._y] += adjoint * node._dy


def forward_sweep(nodes: Iterable[Value], tangents: dict[Value, Any]) -> None:
    """First node first, make its tangent from its parents' tangents. The seeds are kept."""
    for node in nodes:
        if node not in tangents:
            tangents[node] = chain_rule(node._edges(), tangents)


def chain_rule(edges: Iterable[tuple[Any, Any]], tangents: Mapping[Any, Any]) -> Any:
    """The sum, over (parent, partial) edges, of the partial times the parent's tangent."""
    total = None
    for parent, partial in edges:
        tangent = tangents[parent]
        if tangent is not STILL:
            total = partial * tangent if total is None else total + partial * tangent
    return STILL if total is None else total


def checked_adjoints(root: Value) -> dict[Value, float]:
    """The root's derivative in every node, or a DomainError that names the fault."""
    faults.check_result(root)
    adjoints = zeros_for_ancestors([root])
    nodes = sorted(adjoints, key=by_index)
    adjoints[root] = 1.0
    reverse_sweep(nodes, adjoints)
    if not all(map(math.isfinite, adjoints.values())):
        raise faults.in_reverse_sweep(nodes, adjoints)
    return adjoints


def checked_tangents(nodes: Sequence[Value], direction: Mapping[Value, Any]) -> dict[Value, float]:
    """Every node's derivative along `direction`, or a DomainError that names the fault."""
    if not isinstance(direction, Mapping):
        raise TypeError("give the direction as a dict from leaves to tangents, such as {x: 1.0}")
    for leaf in direction:
        if getattr(leaf, "op", "no Value") is not None:
            raise ValueError(f"only a leaf Value can be given a tangent, not {leaf!r}")
    faults.check_result(nodes[-1])
    tangents = {leaf: seed(as_float(tangent)) for leaf, tangent in direction.items()}
    forward_sweep(nodes, tangents)
    if not math.isfinite(tangents[nodes[-1]]):
        raise faults.in_forward_sweep(nodes, tangents)
    return tangents
