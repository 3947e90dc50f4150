"""The limit on a traced graph's size, which stops a recording before it fills the memory.

Nodes are counted only while some thread is recording, so the engine pays nothing at other times.
"""

import contextlib
import math
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from autodiff.core import value
from autodiff.core.backstage.node import Fan
from autodiff.core.value import Value, make_node
from autodiff.errors import TraceError

MOST_NODES = 5_000_000
MOST_OPERANDS = 40_000_000  # Of the wide nodes, such as `dot` and `sum`


@dataclass(slots=True)
class _Size:
    nodes: int = 0
    operands: int = 0


_size: ContextVar[_Size | None] = ContextVar("size", default=None)
_lock = threading.Lock()
_recordings = 0


@contextlib.contextmanager
def enforced() -> Iterator[None]:
    """Raise a TraceError as soon as this thread's operations on Values pass the limit."""
    token = _size.set(_Size())
    _count_recordings(+1)
    try:
        yield
    finally:
        _count_recordings(-1)
        _size.reset(token)


def check_examples(examples: Any) -> None:
    """Refuse example arguments whose numbers alone would pass the limit."""
    if _count(examples) > MOST_NODES:
        raise _refusal()


def _count(thing: Any) -> int:
    if isinstance(thing, (dict, list, tuple)):
        return sum(map(_count, thing.values() if isinstance(thing, dict) else thing))
    return math.prod(getattr(thing, "shape", ()))


def _refusal() -> TraceError:
    return TraceError(
        f"the function is too large to compile: the limit is {MOST_NODES:,} nodes and "
        f"{MOST_OPERANDS:,} operands. Compile one example or one step, and repeat that"
    )


def _count_recordings(change: int) -> None:
    global _recordings
    with _lock:
        _recordings += change
        value.make_node = _make_counted_node if _recordings else make_node


def _make_counted_node(
    data: float, op: Any, x: Any = None, dx: Any = None, y: Any = None, dy: Any = None
) -> Value:
    size = _size.get()
    if size is not None:
        size.nodes += 1
        if type(x) is Fan:
            size.operands += len(x.operands)
        if size.nodes > MOST_NODES or size.operands > MOST_OPERANDS:
            raise _refusal()
    return make_node(data, op, x, dx, y, dy)
