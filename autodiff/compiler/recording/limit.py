"""The limit on a traced graph's size, which stops a recording before it fills the memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.errors import TraceError

MOST_NODES = 5_000_000
MOST_OPERANDS = 40_000_000  # Of the wide nodes, such as `dot` and `sum`


@dataclass(slots=True)
class Size:
    """How large a graph has grown so far."""

    nodes: int = 0
    operands: int = 0

    def grow(self, nodes: int, operands: int) -> None:
        """Count so many more, and refuse past the limit."""
        self.nodes += nodes
        self.operands += operands
        if self.nodes > MOST_NODES or self.operands > MOST_OPERANDS:
            raise _refusal()


def check_arguments(args: Any) -> None:
    """Refuse arguments whose numbers alone would pass the limit."""
    if _count(args) > MOST_NODES:
        raise _refusal()


def _count(thing: Any) -> int:
    if isinstance(thing, (dict, list, tuple)):
        return sum(map(_count, thing.values() if isinstance(thing, dict) else thing))
    return thing.size if isinstance(thing, np.ndarray) else 1


def _refusal() -> TraceError:
    return TraceError(
        f"the function is too large to compile: the limit is {MOST_NODES:,} nodes and "
        f"{MOST_OPERANDS:,} operands. Compile one example or one step, and repeat that"
    )
