"""A sweep, one operation at a time. It calls the engine's own sweeps on one node after another."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import SupportsFloat, overload

from autodiff.core import sweeps
from autodiff.core.value import Value
from autodiff.output.files import write_atomically
from autodiff.pictures import narration, player
from autodiff.pictures.named_graph import NamedGraph
from autodiff.pictures.player import Step

MOST_NODES = 150
MOST_EDGES = 450


class Steps(Sequence[Step]):
    """The steps of a sweep. They print as text, and show as a player in a notebook."""

    def __init__(
        self,
        graph: NamedGraph,
        tangents: Mapping[Value, float] | None,
        seed: Step,
        steps: list[Step],
    ) -> None:
        self._graph, self._tangents, self._seed, self._steps = graph, tangents, seed, steps

    @overload
    def __getitem__(self, position: int) -> Step: ...
    @overload
    def __getitem__(self, position: slice) -> list[Step]: ...
    def __getitem__(self, position: int | slice) -> Step | list[Step]:
        return self._steps[position]

    def __len__(self) -> int:
        return len(self._steps)

    @property
    def html(self) -> str:
        """The player as a whole web page, which needs no other file and no network."""
        return player.page(self._repr_html_())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the player to an .html file."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"the player is a web page: end {path} in .html")
        write_atomically(path, self.html.encode())

    def _repr_html_(self) -> str:
        return player.fragment(self._graph, self._tangents, [self._seed, *self][-1])

    def __repr__(self) -> str:
        return "\n".join([repr(self._seed), *(f"{i}. {step}" for i, step in enumerate(self, 1))])


def steps(root: Value, direction: Mapping[Value, SupportsFloat] | None = None) -> Steps:
    """The reverse sweep, or with `{leaf: tangent}` the forward one, step by step.

    It leaves every `.grad` and `.tangent` alone.

    >>> x = Value(3.0, label="x")
    >>> steps(x * x)
    Start: the adjoint of the result v2 is 1, and all others are 0.
    1. v2 = x * x
        adjoint of x += adjoint of v2 × ∂v2/∂x:  0 + 1 × 3 = 3
        adjoint of x += adjoint of v2 × ∂v2/∂x:  3 + 1 × 3 = 6
    """
    graph = NamedGraph(root)
    if len(graph.nodes) > MOST_NODES or graph.count_edges() > MOST_EDGES:
        raise ValueError(
            f"this graph has {len(graph.nodes):,} nodes and {graph.count_edges():,} edges; "
            f"the player takes {MOST_NODES} and {MOST_EDGES}. Step through a smaller example, "
            "such as one neuron on one row, or see this one folded with ad.draw"
        )
    return _reverse(graph) if direction is None else _forward(graph, direction)


def _reverse(graph: NamedGraph) -> Steps:
    sweeps.adjoints_of(graph.root)  # For its error, if there is no gradient.
    adjoints = narration.Watched({node: float(node is graph.root) for node in graph.nodes})
    seed, taken = Step(graph.root, dict(adjoints), narration.reverse_start(graph)), []
    for node in reversed([node for node in graph.nodes if node.op]):
        adjoints.changes = []
        sweeps.reverse_sweep([node], adjoints)
        partials = [partial for _, partial in node.edges()]
        lines = narration.reverse_step(graph, node, adjoints[node], partials, adjoints.changes)
        taken.append(Step(node, dict(adjoints), lines))
    return Steps(graph, None, seed, taken)


def _forward(graph: NamedGraph, direction: Mapping[Value, SupportsFloat]) -> Steps:
    final = sweeps.tangents_of(graph.root, direction)
    seeds = {node: final[node] for node in graph.nodes if node.op is None}
    tangents, zeros = dict(seeds), dict.fromkeys(graph.nodes, 0.0)
    seed, taken = Step(graph.root, zeros | seeds, narration.forward_start(graph, seeds)), []
    for node in [node for node in graph.nodes if node.op]:
        sweeps.forward_sweep([node], tangents)
        terms = [(partial, tangents[parent]) for parent, partial in node.edges()]
        lines = narration.forward_step(graph, node, tangents[node], terms)
        taken.append(Step(node, zeros | tangents, lines, "tangent"))
    return Steps(graph, seeds, seed, taken)
