"""What each step says. Its numbers are floats for printing, or symbols for the player's script."""

from collections.abc import Mapping, Sequence
from typing import Any

from autodiff.core.value import Value
from autodiff.output.notation import bracketed, number
from autodiff.pictures.named_graph import NamedGraph
from autodiff.pictures.tape import Symbol

# These stand around a symbol's slot, for the script to fill in. No name has a control character.
NUMBER, FACTOR = "\x01", "\x02"


class Watched(dict[Any, Any]):
    """Adjoints that note each change that the sweep makes to them, as (before, after)."""

    changes: list[tuple[Any, Any]]

    def __setitem__(self, node: Any, adjoint: Any) -> None:
        self.changes.append((self[node], adjoint))
        super().__setitem__(node, adjoint)


def evaluation(graph: NamedGraph, node: Value, value: Any, partials: Sequence[Any]) -> list[str]:
    """A node gets its value and its local partials."""
    name = _term(graph, node)
    slopes = [
        f"∂{name}/∂{_term(graph, parent)} = {_number(partial)}"
        for parent, partial in zip(node.parents, partials, strict=True)
    ]
    return [f"{_heading(graph, node)} = {_number(value)}", ",   ".join(slopes)]


def reverse_start(graph: NamedGraph) -> list[str]:
    """The seed of the reverse sweep."""
    return [
        f"Start: the adjoint of the result {graph.name(graph.root)} is 1, and all others are 0."
    ]


def reverse_step(
    graph: NamedGraph,
    node: Value,
    adjoint: Any,
    partials: Sequence[Any],
    changes: Sequence[tuple[Any, Any]],
    brief: bool = False,
) -> list[str]:
    """A node passes its adjoint back to its parents. If `brief`, the rule is stated only once."""
    name, lines = _term(graph, node), [_heading(graph, node)]

    def rule(target: str) -> str:
        return f"adjoint of {target} += adjoint of {name} × ∂{name}/∂{target}"

    if brief:
        lines.append(f"{rule('u')}, for each u:")
    for parent, partial, (before, after) in zip(node.parents, partials, changes, strict=True):
        target = _term(graph, parent)
        lines.append(
            f"{target if brief else rule(target)}:"
            f"  {_number(before)} + {_factor(adjoint)} × {_factor(partial)} = {_number(after)}"
        )
    return lines


def forward_start(graph: NamedGraph, seeds: Mapping[Value, float]) -> list[str]:
    """The seeds of the forward sweep."""
    moving = [f"the tangent of {graph.name(x)} is {number(t)}, " for x, t in seeds.items() if t]
    return [f"Start: {''.join(moving)}{'and all others' if moving else 'all tangents'} are 0."]


def forward_step(
    graph: NamedGraph,
    node: Value,
    tangent: Any,
    terms: Sequence[tuple[Any, Any]],
    brief: bool = False,
) -> list[str]:
    """A node gets its tangent from the terms: each a local partial and that parent's tangent."""
    name = _term(graph, node)
    rule = [f"∂{name}/∂{_term(graph, x)} × tangent of {_term(graph, x)}" for x in node.parents]
    if brief:
        rule = [f"the sum of ∂{name}/∂u × tangent of u, over each parent u"]
    numbers = [" × ".join(map(_factor, term)) for term in terms]
    return [
        _heading(graph, node),
        f"tangent of {name} = {' + '.join(rule) or 0}",
        f"= {' + '.join(numbers) or 0} = {_number(tangent)}",
    ]


def _heading(graph: NamedGraph, node: Value) -> str:
    return f"{graph.name(node)} = {graph.expression(node)}"


def _term(graph: NamedGraph, node: Value) -> str:
    return bracketed(graph.name(node))


def _number(x: Any) -> str:
    return f"{NUMBER}{x.slot}{NUMBER}" if isinstance(x, Symbol) else number(x)


def _factor(x: Any) -> str:
    if isinstance(x, Symbol):
        return f"{FACTOR}{x.slot}{FACTOR}"
    return f"({number(x)})" if x < 0 else number(x)
