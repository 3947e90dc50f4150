"""A compiled function's traces: one for each shape of its arguments and state of its outside."""

import warnings
from collections import Counter
from collections.abc import Hashable

from autodiff.compiler.refusal import users_stack_level
from autodiff.compiler.traced import Traced

MOST_TRACES = 128
MOST_NODES = 2_000_000  # In all but the newest two traces
MOST_A_SHAPE = 4  # So that going back and forth between train() and eval() costs nothing
CHANGES_BEFORE_A_WARNING = 3


class Cache:
    """When it is full, the shapes that were traced longest ago go first.

    Attributes:
        traces: Those for each shape, the last used first.
        is_restless: Whether something outside keeps changing, so that traces do not last.
    """

    def __init__(self, name: str) -> None:
        self.traces: dict[Hashable, list[Traced]] = {}
        self.is_restless = False
        self._name, self._changes = name, Counter[Hashable]()

    def find(self, shape: Hashable) -> Traced | None:
        """The trace for this shape whose outside is as it was."""
        traces = self.traces.get(shape, [])
        for traced in traces:
            if traced.outside.change() is None:
                self.traces[shape] = [traced, *(other for other in traces if other is not traced)]
                return traced
        return None

    def add(self, shape: Hashable, traced: Traced) -> None:
        """Keep a new trace. If its shape has needed many, say what keeps changing."""
        older = self.traces.pop(shape, [])
        self.traces[shape] = [traced, *older[: MOST_A_SHAPE - 1]]
        while len(self.traces) > 2 and self._is_full():
            oldest = next(iter(self.traces))
            del self.traces[oldest], self._changes[oldest]
        if older:
            self._changes[shape] += 1
            if self._changes[shape] >= CHANGES_BEFORE_A_WARNING and not self.is_restless:
                self.is_restless = True
                warnings.warn(
                    f"{self._name} is compiled again and again, which is slow, as "
                    f"{older[0].outside.change() or 'something outside it'} keeps changing. "
                    "Pass that as an argument, or keep it in an ad.Buffer",
                    stacklevel=users_stack_level(),
                )

    def _is_full(self) -> bool:
        every = [traced for traces in self.traces.values() for traced in traces]
        return len(every) > MOST_TRACES or sum(traced.size for traced in every[:-2]) > MOST_NODES
