"""The `.grad` of a Value that the function computed.

The tape merges nodes, so such a Value has an adjoint of its own only if it is kept apart from the
start. A trace notes the Values that should have been, and the function is traced once more.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Set

from autodiff.compiler.tape import Tape
from autodiff.compiler.tape_ops import leaf, watched
from autodiff.core.value import Value


class InnerGrads:
    """Values are known from one trace to the next by their age: their index, less the first.

    Attributes:
        nodes: The node of each Value that is kept apart.
        sweeps: How many sweeps have reached each of those.
        missed: The ages of the Values that should have been, and were not.
    """

    def __init__(
        self, tape: Tape, start: int, ages: Set[int], axes_around: Callable[[Value], int]
    ) -> None:
        self._tape, self._start, self._axes_around = tape, start, axes_around
        self._indexes = {start + age for age in ages}
        self.nodes: dict[Value, int] = {}
        self.sweeps = Counter[Value]()
        self.missed: set[int] = set()
        self._grads: dict[Value, int] = {}
        self._known: set[Value] = set()  # Those whose `.grad` was set since the last sweep
        self._newest_root = 0

    def to_keep_apart(self, values: Iterable[Value]) -> set[Value]:
        """Those of the Values that an earlier trace missed."""
        return {x for x in values if x.index in self._indexes} if self._indexes else set()

    def keep_apart(self, value: Value, node: int) -> int:
        """A node for this Value alone, if it needs one, in place of the node that computes it."""
        if value.index in self._indexes:
            node = self.nodes[value] = self._tape.alias(watched, node, self._axes_around(value))
        return node

    def require_apart(self, values: Iterable[Value]) -> None:
        """Note that these Values need adjoints of their own."""
        self.missed.update(x.index - self._start for x in values if x.index not in self._indexes)

    def note_sweep(self, root: Value, adjoints: Mapping[int, int]) -> None:
        """Take on the adjoints from a `backward()`."""
        reached = {value: adjoints[node] for value, node in self.nodes.items() if node in adjoints}
        self._grads.update(reached)
        self.sweeps.update(reached.keys())
        self._known, self._newest_root = set(), max(self._newest_root, root.index)
        self.write(root, self._tape.one)

    def write(self, value: Value, node: int) -> None:
        """Note what a Value's `.grad` was set to."""
        self._grads[value] = node
        self._known.add(value)

    def was_set(self, value: Value) -> bool:
        """Whether a Value's `.grad` was set since the last sweep."""
        return value in self._known

    def read(self, value: Value) -> int:
        """The node for a Value's `.grad`. If the Value was missed, it only holds the place."""
        if not self.was_set(value) and value.index <= self._newest_root:
            self.require_apart([value])
        # Never a constant, so that the function makes the same Values in both traces.
        return self._tape.alias(leaf, self._grads.get(value, self._tape.zero))
