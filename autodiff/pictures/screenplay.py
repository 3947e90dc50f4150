"""All that the player shows, in two acts: the evaluation, and then a sweep.

Every number is a slot of the tape, and every node is its position in the graph.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from autodiff.core import sweeps
from autodiff.core.value import Value
from autodiff.output.notation import abridged
from autodiff.pictures import narration
from autodiff.pictures.changes import changes_among
from autodiff.pictures.named_graph import NamedGraph
from autodiff.pictures.tape import CannotFollow, Tape, fixed_twins, following_twins

MOST_RULES_IN_FULL = 4


class Screenplay:
    """The frames of the forward sweep from `seeds`, or without them of the reverse sweep."""

    def __init__(self, graph: NamedGraph, seeds: Mapping[Value, float] | None) -> None:
        self.graph, self.tape, self.why_fixed = graph, Tape(), ""
        try:
            self.twins = following_twins(graph.nodes, self.tape)
        except CannotFollow as reason:
            self.tape, self.why_fixed = Tape(), str(reason)
            self.twins = fixed_twins(graph.nodes, self.tape)
        self.places = {node: place for place, node in enumerate(graph.nodes)}
        self.operations = [node for node in graph.nodes if node.op]
        self.frames: list[dict[str, Any]] = []
        self._evaluate()
        self.sweep_starts = len(self.frames)
        if seeds is None:
            self._reverse()
        else:
            self._forward(seeds)

    def as_data(self) -> dict[str, Any]:
        """What the script needs, ready for JSON."""
        nodes = [
            {
                "name": self.graph.name(node),
                "expression": self.graph.expression(node),
                "isInput": node.op is None,
                "value": self.twins[node].value.slot,
                "parents": [self.places[parent] for parent in node.parents],
                "partials": [partial.slot for partial in self.twins[node].partials],
            }
            for node in self.graph.nodes
        ]
        return {
            "tape": self.tape.entries,
            "nodes": nodes,
            "frames": self.frames,
            "sweepStarts": self.sweep_starts,
            "canChange": not self.why_fixed,
            "note": self._note(),
        }

    def _note(self) -> str:
        changed = abridged(list(changes_among(self.graph.nodes)), self.graph.name, ", ")
        if self.why_fixed:
            note = f"The inputs are fixed, as {self.why_fixed}."
            consequence = "the other numbers do not follow from it"
        else:
            note = "Change an input. The graph stays the one that was recorded: "
            note += "no branch is chosen again."
            consequence = "the numbers here follow from the inputs as they are now"
        if changed:
            note += f" A .data has changed since the recording (see {changed}): {consequence}."
        return note

    def _evaluate(self) -> None:
        opening = [
            "Start: only the inputs are known.",
            "Each step finds one node's value, and its local partials.",
        ]
        self._add_frame(None, opening, {})
        for node in self.operations:
            twin = self.twins[node]
            lines = narration.evaluation(self.graph, node, twin.value, twin.partials)
            self._add_frame(node, lines, {})

    def _reverse(self) -> None:
        graph, twins = self.graph, self.twins
        adjoints = narration.Watched({twins[x]: float(x is graph.root) for x in graph.nodes})
        self._add_frame(None, narration.reverse_start(graph), {graph.root: 1.0})
        for node in reversed(self.operations):
            twin: Any = twins[node]
            adjoints.changes = []
            sweeps.reverse_sweep([twin], adjoints)
            lines = narration.reverse_step(
                graph, node, adjoints[twin], twin.partials, adjoints.changes, _is_wide(node)
            )
            self._add_frame(node, lines, {x: adjoints[twins[x]] for x in node.parents})

    def _forward(self, seeds: Mapping[Value, float]) -> None:
        tangents: dict[Any, Any] = {self.twins[x]: sweeps.seed(t) for x, t in seeds.items()}
        self._add_frame(None, narration.forward_start(self.graph, seeds), seeds)
        for node in self.operations:
            twin: Any = self.twins[node]
            sweeps.forward_sweep([twin], tangents)
            terms = [(partial, tangents[parent]) for parent, partial in twin.edges()]
            lines = narration.forward_step(self.graph, node, tangents[twin], terms, _is_wide(node))
            self._add_frame(node, lines, {node: tangents[twin]})

    def _add_frame(
        self, node: Value | None, lines: Sequence[str], derivatives: Mapping[Value, Any]
    ) -> None:
        changes = {self.places[x]: self.tape.symbol(new).slot for x, new in derivatives.items()}
        place = None if node is None else self.places[node]
        self.frames.append({"node": place, "lines": lines, "changes": changes})


def _is_wide(node: Value) -> bool:
    return len(node.parents) > MOST_RULES_IN_FULL
