"""`scope`: a name for the nodes that a stretch of code makes.

A node does not know its scope, which would cost every node time and room. But nodes are numbered
as they are made, so each thread notes the number at which it enters or leaves a scope.
"""

from __future__ import annotations

import bisect
import threading
import weakref
from array import array
from collections import Counter
from collections.abc import Iterable
from typing import Protocol

from autodiff.core.backstage import seam
from autodiff.core.backstage.node import next_index
from autodiff.core.value import Value

MOST_NOTES = 2**16  # Then the older half is forgotten, so that a long run does not fill the memory.
_tracer = seam.observer.get


class Owner(Protocol):
    """What a picture asks of the object whose work a scope is, such as a module.

    Attributes:
        is_one_box: Whether the scopes inside its own show only under `focus=`.
    """

    is_one_box: bool

    def names_of_parts(self, counts: Counter[str]) -> Iterable[tuple[object, str, object]]:
        """(part, name, holder) for its leaves and inner owners. `counts` is for numbering them."""


class scope:  # noqa: N801  (It is used as a function is.)
    """`with scope("attention"):` names the nodes made inside, for `draw`. Scopes nest.

    >>> from autodiff import draw, sum
    >>> with scope("squares"):
    ...     total = sum([Value(i) ** 2 for i in range(50)])
    >>> "squares" in draw(total).dot
    True

    Scopes of one name in one place share a box, unless they have different `owner`s.
    """

    __slots__ = ("name", "owner")

    def __init__(self, name: str, owner: Owner | None = None) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a scope's name is text, not {type(name).__name__}: ad.scope('loss')")
        self.name = name
        self.owner = None if owner is None else weakref.ref(owner)

    def __enter__(self) -> None:
        if _tracer() is None:  # Traced code leaves no nodes to draw.
            starts, paths = _thread.notes
            if len(paths) > MOST_NOTES:
                del starts[1 : MOST_NOTES // 2], paths[1 : MOST_NOTES // 2]
            starts.append(next_index())
            paths.append(paths[-1] + (self,))

    def __exit__(self, *_: object) -> None:
        if _tracer() is None:
            starts, paths = _thread.notes
            path = paths[-1]
            starts.append(next_index())
            if path and path[-1] is self:
                paths.append(path[:-1])
            else:  # A generator may be paused inside a scope, and leave it out of turn.
                paths.append(tuple(other for other in path if other is not self))


Path = tuple[scope, ...]  # The scopes that are open, the outermost first


class _Thread(threading.local):
    """Its notes are `starts` and `paths`: from the index `starts[i]` on, `paths[i]` was open."""

    def __init__(self) -> None:
        self.notes: tuple[array[int], list[Path]] = array("q", [0]), [()]


_thread = _Thread()


def path_of(node: Value) -> Path:
    """The scopes that this thread had open when the node was made."""
    starts, paths = _thread.notes
    return paths[bisect.bisect(starts, node.index) - 1]
