"""The order of a graph's nodes, and how to find them without recursion."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autodiff.core.value import Value

# Nodes are numbered as they are made. A parent is older than its child, so sorting by this
# number puts any graph in topological order.
next_index = itertools.count().__next__
by_index = operator.attrgetter("_index")


@dataclass(slots=True)
class Fan:
    """Any number of operands, those of them that are parents, and the partial in each parent."""

    operands: Sequence[Any]
    parents: Sequence[Value]
    partials: Sequence[Any]


def ancestors(roots: Iterable[Value], since: int = 0) -> list[Value]:
    """The roots and all that they depend on, oldest first."""
    return sorted(zeros_for_ancestors(roots, since), key=by_index)


def zeros_for_ancestors(roots: Iterable[Value], since: int = 0) -> dict[Value, Any]:
    """The roots and all that they depend on, each with a 0 for a reverse sweep to add to.

    A node older than index `since` is included, but the search does not go past it.
    """
    found = dict.fromkeys(roots, 0.0)
    stack = list(found)
    while stack:
        node = stack.pop()
        if node._index < since:
            continue
        if node._dx is not None:
            if node._x not in found:
                found[node._x] = 0.0
                stack.append(node._x)
        elif type(node._x) is Fan:
            for parent in itertools.filterfalse(found.__contains__, node._x.parents):
                found[parent] = 0.0
                stack.append(parent)
        if node._dy is not None and node._y not in found:
            found[node._y] = 0.0
            stack.append(node._y)
    return found


def history(roots: Iterable[Value], since: int = 0, known: set[Value] | None = None) -> list[Value]:
    """Like `ancestors`, but also through operands that get no derivative (a comparison's, say).

    Nodes in `known` are left out unless they are roots, and those found are added to it.
    """
    known = set() if known is None else known
    nodes = list(dict.fromkeys(roots))
    known.update(nodes)
    for node in nodes:
        if node._index >= since:
            for operand in node._operands():
                if type(operand) is not float and operand not in known:
                    known.add(operand)
                    nodes.append(operand)
    nodes.sort(key=by_index)
    return nodes
