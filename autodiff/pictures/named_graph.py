"""What a table and a picture both need to know about a graph."""

import math
from collections.abc import Sequence

from autodiff.core import sweeps
from autodiff.core.backstage import shortcuts
from autodiff.core.value import Value
from autodiff.errors import DomainError
from autodiff.output.notation import expression, inputs_first, namer, number
from autodiff.pictures.changes import changes_among
from autodiff.pictures.scope_tree import ScopeTree


class NamedGraph:
    """A graph's nodes in the textbook's order, their names, and which sweeps have run."""

    def __init__(self, root: Value) -> None:
        if not isinstance(root, Value):
            raise TypeError(
                f"expected the Value at the end of a graph, not a {type(root).__name__}. Call a "
                "function on Values first; add several results up with ad.sum; "
                "draw a model with nn.draw"
            )
        self.root = root
        self.nodes = inputs_first(root.nodes())
        self.scopes = ScopeTree(self.nodes)
        self.name = self.scopes.naming(namer(self.nodes))

    def derivatives(self) -> dict[str, dict[Value, float]]:
        """Each node's tangent and adjoint, as far as those sweeps have run; or else its `.grad`."""
        found = {}
        if self.root.tangent is not None:
            tangents = {node: node.tangent or 0.0 for node in self.nodes}
            found["tangent" if self._are_of_one_sweep(tangents) else ".tangent"] = tangents
        if self.root.grad:  # Other nodes may hold what is left over from another graph's sweep.
            found |= self._adjoints_and_grads()
        return found

    def _are_of_one_sweep(self, tangents: dict[Value, float]) -> bool:
        """A later sweep, of another graph that shares nodes with this one, may have set some."""
        swept = {node: sweeps.seed(tangents[node]) for node in self.nodes if node.op is None}
        sweeps.forward_sweep(self.nodes, swept)
        return all(math.isclose(swept[node], tangents[node]) for node in self.nodes)

    def _adjoints_and_grads(self) -> dict[str, dict[Value, float]]:
        """A `.grad` passes for the adjoint only if it is that. A leaf's adds up many sweeps."""
        grads = {node: node.grad for node in self.nodes}
        try:
            adjoints = shortcuts.adjoints_of(self.root)
        except DomainError:
            return {".grad": grads}
        others = {x: grad for x, grad in grads.items() if not math.isclose(grad, adjoints[x])}
        if any(node.op or not grad for node, grad in others.items()):  # No sweep left it so.
            return {".grad": grads}
        return {".grad": others, "adjoint": adjoints} if others else {"adjoint": adjoints}

    def values(self, nodes: Sequence[Value]) -> tuple[dict[Value, str], str]:
        """Each of these nodes' value as text, and a note if any was set since it was used."""
        changes = changes_among(nodes)
        texts = {x: number(x.primal) + (f" ({changes[x]})" if x in changes else "") for x in nodes}
        note = "A .data has changed since this graph was recorded. The rest is as it was then."
        return texts, note if changes else ""

    def count_edges(self) -> int:
        """How many edges the graph has."""
        return sum(len(node.parents) for node in self.nodes)

    def expression(self, node: Value) -> str:
        """What the node computes, in terms of its parents' names."""
        return expression(node, self.name)
