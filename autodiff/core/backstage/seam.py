"""The one place where the rest of the package can look into the core.

An observer is told whenever a Value's number is looked at or written behind the graph's back. The
compiler is the only one. What it allows or refuses is its own business.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal, Protocol

# The observer hears of one node in so many. The shortcuts tell it only of those that hold NaN, as
# a number that is not known yet does: so the engine pays next to nothing.
GROWTH = 2**16

Part = Literal["data", "grad"]


class Observer(Protocol):
    """What stands between a thread's code and its Values' numbers."""

    def read(self, node: Any, part: Part) -> Any:
        """What `node.data` or `node.grad` gives."""

    def write(self, node: Any, part: Part, number: Any) -> None:
        """What setting `node.data` or `node.grad` does."""

    def backward(self, root: Any) -> None:
        """What `root.backward()` does."""

    def look(self, deed: str, way_out: str) -> None:
        """Hear of a use that needs the very number, such as a branch, and of what would not."""

    def grow(self, nodes: int, operands: int) -> None:
        """Hear that about so many more nodes have been made, or a node with so many operands."""


observer: ContextVar[Observer | None] = ContextVar("observer", default=None)

# How a notebook shows a Value, by format. `autodiff.pictures` fills this in.
previews: dict[str, Callable[[Any], str | None]] = {}


def look(deed: str, way_out: str) -> None:
    """Tell the observer, if there is one, of a use that needs the very number."""
    if watching := observer.get():
        watching.look(deed, way_out)


def grow(nodes: int) -> None:
    """Tell the observer, if there is one, how much the graph has grown."""
    if watching := observer.get():
        watching.grow(nodes, 0)
