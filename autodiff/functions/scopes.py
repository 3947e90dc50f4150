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

from autodiff.core.backstage.node import next_index
from autodiff.core.value import Value
from autodiff.functions.tracer import current_tracer

MOST_NOTES = 2**16  # Then the older half is forgotten, so that a long run does not fill the memory.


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
        if current_tracer() is None:  # Traced code leaves no nodes to draw.
            notes = _thread.notes
            notes.move_to((*notes.paths[-1], self))

    def __exit__(self, *_: object) -> None:
        notes = _thread.notes
        path = notes.paths[-1]
        if self in path and current_tracer() is None:
            place = len(path) - 1 - path[::-1].index(self)  # The last, but for a paused generator
            notes.move_to(path[:place] + path[place + 1 :])


Path = tuple[scope, ...]  # The scopes that are open, the outermost first


class _Notes:
    """From the index `starts[i]` on, nodes were made in `paths[i]`."""

    def __init__(self) -> None:
        self.starts = array("q", [0])
        self.paths: list[Path] = [()]

    def move_to(self, path: Path) -> None:
        self.starts.append(next_index())
        self.paths.append(path)
        if len(self.paths) > MOST_NOTES:
            del self.starts[1 : MOST_NOTES // 2], self.paths[1 : MOST_NOTES // 2]


class _Thread(threading.local):
    def __init__(self) -> None:
        self.notes = _Notes()


_thread = _Thread()


def path_of(node: Value) -> Path:
    """The scopes that this thread had open when the node was made."""
    notes = _thread.notes
    return notes.paths[bisect.bisect(notes.starts, node.index) - 1]
