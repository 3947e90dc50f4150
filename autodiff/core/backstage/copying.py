"""How a graph is pickled and deep-copied.

Pickle follows references by recursion, which a long chain of nodes would overflow. So a node
first lists its ancestors, oldest first: by the time each is written, its operands already are.
"""

import threading
import weakref
from contextvars import ContextVar
from typing import Any

from autodiff.core.backstage.node import Node, history, next_index

# Whether this thread is running a function that a transform or the compiler is following
inside_a_transform = ContextVar("inside_a_transform", default=False)

_FIELDS = ("primal", "adjoint", "tangent", "label", "op", "_x", "_y", "_dx", "_dy")
_thread = threading.local()


class _Listed:
    """The nodes that the running pickler has been given. Its memo is what keeps this alive."""

    def __init__(self) -> None:
        self.nodes: set[Node] = set()
        self.in_use = False

    def __reduce__(self) -> tuple[Any, ...]:
        if self.in_use:  # A pickler asks only once, so this is a new one.
            self.nodes.clear()
        self.in_use = True
        return tuple, ()


def reduce_node(node: Node) -> tuple[Any, ...]:
    """What pickle and deepcopy store for a node."""
    if inside_a_transform.get():
        raise TypeError(
            "a copy of a Value has no link to the original, so the derivative would be lost. "
            "Values need no copying: copy only their container, with list(xs) or xs.copy()"
        )
    listed = _thread.listed() if hasattr(_thread, "listed") else None
    if listed is None:
        listed = _Listed()
        _thread.listed = weakref.ref(listed)
    earlier = history([node], known=listed.nodes)[:-1] or None
    fields = [getattr(node, field) for field in _FIELDS]
    if node.op is None:
        fields[_FIELDS.index("_y")] = None  # A copy has no `home` yet.
    return _rebuild_node, (type(node), listed, earlier, *fields), _attributes_of(node)


def _attributes_of(node: Node) -> Any:
    """What a user's subclass keeps, in a dict or in slots."""
    if type(node).__basicsize__ == Node.__basicsize__:
        return getattr(node, "__dict__", None)
    state: Any = object.__getstate__(node)
    attributes, slots = state
    return attributes, {name: x for name, x in slots.items() if name not in Node.__slots__}


def _rebuild_node(kind: type[Node], _listed: object, _earlier: object, *fields: Any) -> Node:
    node = object.__new__(kind)
    for field, content in zip(_FIELDS, fields, strict=True):
        setattr(node, field, content)
    node.adjoint = node.adjoint or 0.0  # An older pickle may hold a `.grad` of None.
    node.index = next_index()  # The old index means nothing in another process.
    return node
