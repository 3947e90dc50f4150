"""The `.grad` of a Value that the traced function computed.

The tape merges nodes, so such a Value may have no adjoint of its own there. If its `.grad` is
wanted, the graph is written and swept once more, with that Value kept apart.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autodiff.compiler.lowering.backward import differentiate
from autodiff.compiler.recording.standins import refuse
from autodiff.compiler.tape import watched
from autodiff.core.backstage import shortcuts
from autodiff.core.value import Value


class InnerGrads:
    """A computed Value's `.grad` is that of the last sweep to reach it, unless it was set since."""

    def __init__(self, tracer: Any) -> None:
        self._tracer = tracer
        # Each sweep's root, and the adjoints found so far: None for a Value that it did not reach
        self._sweeps: list[tuple[Value, dict[Value, int | None]]] = []
        # The node that a `.grad` was set to, and how many sweeps came before that
        self._set: dict[Value, tuple[int, int]] = {}

    def note_sweep(self, root: Value) -> None:
        """Hear of `root.backward()`."""
        self._sweeps.append((root, {root: self._tracer.tape.one}))

    def write(self, value: Value, node: int) -> None:
        """Hear that a `.grad` is set."""
        self._set[value] = node, len(self._sweeps)

    def read(self, values: Sequence[Value], more_to_come: bool = False) -> list[int]:
        """The nodes for these Values' `.grad`. With more to come, one sweep serves them all."""
        grads = []
        for value in values:
            grad, since = self._set.get(value, (self._tracer.tape.zero, 0))
            for root, adjoints in reversed(self._sweeps[since:]):
                if value not in adjoints and value.index < root.index:
                    adjoints.update(self._sweep_again(root, values, more_to_come))
                if (adjoint := adjoints.get(value)) is not None:
                    grad = adjoint
                    break
            grads.append(grad)
        return grads

    def _sweep_again(
        self, root: Value, values: Sequence[Value], more_to_come: bool
    ) -> dict[Value, int | None]:
        tracer, tape = self._tracer, self._tracer.tape
        graph = shortcuts.ancestors([root], tracer.start)
        computed = {value for value in graph if value.op and value.index > tracer.start}
        given, fixed = computed & tracer.given_nodes.keys(), tracer.fixed_in(computed)
        if not fixed.isdisjoint(values):
            refuse(
                "needs the .grad of a Value that went into an ad.map or a transform",
                "take that derivative with ad.grad; or, in a result, return the Value's .data",
            )
        wanted = computed - fixed if more_to_come else computed.intersection(values)
        found: dict[Value, int | None] = dict.fromkeys(values)
        if wanted:
            writer = tracer.new_writer()
            for value in wanted & given:
                writer.nodes[value] = tape.alias(watched, writer.nodes[value])
            writer.write([root], wanted)
            nodes = {value: writer.nodes[value] for value in wanted}
            adjoints = differentiate(tracer.groups, {writer.nodes[root]: tape.one}, nodes.values())
            found.update({value: adjoints.get(node, tape.zero) for value, node in nodes.items()})
        return found
