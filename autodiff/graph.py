"""The order of a graph's nodes, and how to find them without recursion."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from autodiff.value import Value

# Nodes are numbered as they are made. A parent is older than its child, so sorting by this
# number puts any graph in topological order.
next_index = itertools.count().__next__
by_index = operator.attrgetter("_index")


class Fan(NamedTuple):
    """Any number of operands, those of them that are parents, and the partial in each parent."""

    operands: Sequence[Any]
    parents: Sequence[Value]
    partials: Sequence[Any]


def ancestors(roots: Iterable[Value], since: int = 0) -> list[Value]:
    """The roots and all that they depend on, oldest first.

    A node older than index `since` is listed, but the search does not go past it.
    """
    seen = set(roots)
    nodes = list(seen)
    for node in nodes:  # The list grows while we walk it.
        if node._index < since:
            continue
        if node._dx is not None:
            if node._x not in seen:
                seen.add(node._x)
                nodes.append(node._x)
        elif type(node._x) is Fan and not seen.issuperset(node._x.parents):
            unseen = set(node._x.parents) - seen
            seen |= unseen
            nodes += unseen
        if node._dy is not None and node._y not in seen:
            seen.add(node._y)
            nodes.append(node._y)
    nodes.sort(key=by_index)
    return nodes


def history(roots: Iterable[Value], since: int = 0, known: set[Value] | None = None) -> list[Value]:
    """Like `ancestors`, but also through operands that get no derivative (a comparison's, say).

    Nodes in `known` are left out unless they are roots, and those found are added to it.
    """
    known = set() if known is None else known
    nodes = list(dict.fromkeys(roots))
    known.update(nodes)
    for node in nodes:
        if node._index >= since:
            for operand in node.operands:
                if type(operand) is not float and operand not in known:
                    known.add(operand)
                    nodes.append(operand)
    nodes.sort(key=by_index)
    return nodes
