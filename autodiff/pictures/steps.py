"""A sweep, one operation at a time. It calls the engine's own sweeps on one node after another."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, SupportsFloat, overload

from autodiff.core import sweeps
from autodiff.core.value import Value
from autodiff.output.files import write_atomically
from autodiff.output.notation import bracketed, number
from autodiff.pictures import player
from autodiff.pictures.named_graph import NamedGraph
from autodiff.pictures.player import Step

MOST_NODES = 150
MOST_EDGES = 450


class Steps(Sequence[Step]):
    """The steps of a sweep. They print as text, and show as a player in a notebook."""

    def __init__(self, graph: NamedGraph, kind: str, seed: Step, steps: list[Step]) -> None:
        self._graph, self._kind, self._seed, self._steps = graph, kind, seed, steps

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
        return player.fragment(self._graph, self._kind, [self._seed, *self])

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


class _Watched(dict[Value, Any]):
    """Adjoints that note each change that the sweep makes to them."""

    changes: list[tuple[float, float]]

    def __setitem__(self, node: Value, adjoint: float) -> None:
        self.changes.append((self[node], adjoint))
        super().__setitem__(node, adjoint)


def _reverse(graph: NamedGraph) -> Steps:
    sweeps.adjoints_of(graph.root)  # For its error, if there is no gradient.
    adjoints = _Watched({node: float(node is graph.root) for node in graph.nodes})
    start = f"Start: the adjoint of the result {graph.name(graph.root)} is 1, and all others are 0."
    seed, taken = Step(graph.root, dict(adjoints), [start]), []
    for node in reversed([node for node in graph.nodes if node.op]):
        adjoints.changes = []
        sweeps.reverse_sweep([node], adjoints)
        name = bracketed(graph.name(node))
        lines = [f"{graph.name(node)} = {graph.expression(node)}"]
        for (parent, partial), (before, after) in zip(node.edges(), adjoints.changes, strict=True):
            target = bracketed(graph.name(parent))
            lines.append(
                f"adjoint of {target} += adjoint of {name} × ∂{name}/∂{target}:"
                f"  {number(before)} + {_product(adjoints[node], partial)} = {number(after)}"
            )
        taken.append(Step(node, dict(adjoints), lines))
    return Steps(graph, "adjoint", seed, taken)


def _forward(graph: NamedGraph, direction: Mapping[Value, SupportsFloat]) -> Steps:
    final = sweeps.tangents_of(graph.root, direction)
    tangents = {node: final[node] for node in graph.nodes if node.op is None}
    zeros = dict.fromkeys(graph.nodes, 0.0)
    moving = [
        f"the tangent of {graph.name(leaf)} is {number(t)}, " for leaf, t in tangents.items() if t
    ]
    start = f"Start: {''.join(moving)}{'and all others' if moving else 'all tangents'} are 0."
    seed, taken = Step(graph.root, zeros | tangents, [start]), []
    for node in [node for node in graph.nodes if node.op]:
        sweeps.forward_sweep([node], tangents)
        name, edges = bracketed(graph.name(node)), node.edges()
        parents = [bracketed(graph.name(parent)) for parent, _ in edges]
        rule = [f"∂{name}/∂{x} × tangent of {x}" for x in parents]
        numbers = [_product(partial, tangents[parent]) for parent, partial in edges]
        lines = [
            f"{graph.name(node)} = {graph.expression(node)}",
            f"tangent of {name} = {' + '.join(rule) or 0}",
            f"= {' + '.join(numbers) or 0} = {number(tangents[node])}",
        ]
        taken.append(Step(node, zeros | tangents, lines, "tangent"))
    return Steps(graph, "tangent", seed, taken)


def _product(*factors: float) -> str:
    return " × ".join(f"({number(x)})" if x < 0 else number(x) for x in factors)
