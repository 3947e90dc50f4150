"""How graphs and operations are pickled and deep-copied.

Pickle follows references by recursion, which a long chain of nodes would overflow. So a node
first lists its ancestors, oldest first: by the time each is written, its operands already are.
"""

from __future__ import annotations

import copyreg
import io
import threading
import weakref
from typing import TYPE_CHECKING, Any

from autodiff import tracing
from autodiff.core import catalogue
from autodiff.core.backstage.node import history, next_index
from autodiff.core.catalogue import OPERATIONS
from autodiff.core.operation import Operation

if TYPE_CHECKING:
    from autodiff.core.value import Value

_FIELDS = ("primal", "grad", "tangent", "label", "op", "_x", "_y", "_dx", "_dy")
_thread = threading.local()


class _Listed:
    """The nodes that the running pickler has been given. Its memo is what keeps this alive."""

    def __init__(self) -> None:
        self.nodes: set[Value] = set()
        self.in_use = False

    def __reduce__(self) -> tuple[Any, ...]:
        if self.in_use:  # A pickler asks only once, so this is a new one.
            self.nodes.clear()
        self.in_use = True
        return tuple, ()


def reduce_node(node: Value) -> tuple[Any, ...]:
    """What pickle and deepcopy store for a node."""
    if tracing.inside_a_transform.get():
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
    return _rebuild_node, (type(node), listed, earlier, *fields), getattr(node, "__dict__", None)


def _rebuild_node(kind: type[Value], _listed: object, _earlier: object, *fields: Any) -> Value:
    node = object.__new__(kind)
    for field, content in zip(_FIELDS, fields, strict=True):
        setattr(node, field, content)
    node._index = next_index()  # The old index means nothing in another process.
    return node


def _reduce_operation(op: Operation) -> tuple[Any, ...]:
    if catalogue.has(op):
        return _from_catalogue, (op.name,)

    import cloudpickle  # A user's rules are usually lambdas, which pickle itself refuses.

    class ByValue(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, thing: Any) -> Any:
            if type(thing) is Operation and not catalogue.has(thing):
                return object.__new__, (Operation,), vars(thing)  # Its rules may refer to it.
            return super().reducer_override(thing)

    file = io.BytesIO()
    ByValue(file).dump(op)
    return cloudpickle.loads, (file.getvalue(),)


def _from_catalogue(name: str) -> Operation:
    return OPERATIONS[name]


for _kind in {type(op) for op in OPERATIONS.values()}:
    copyreg.pickle(_kind, _reduce_operation)
