"""What a table and a picture both need to know about a graph."""

from autodiff.core.value import Value
from autodiff.output.notation import expression, inputs_first, namer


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
        self.name = namer(self.nodes)

    def derivatives(self) -> dict[str, dict[Value, float]]:
        """Each node's tangent and adjoint, as far as those sweeps have run."""
        found = {}
        if self.root.tangent is not None:
            found["tangent"] = {node: node.tangent or 0.0 for node in self.nodes}
        if self.root.grad:  # Other nodes may hold what is left over from another graph's sweep.
            found["adjoint"] = {node: node.grad for node in self.nodes}
        return found

    def count_edges(self) -> int:
        """How many edges the graph has."""
        return sum(len(node.parents) for node in self.nodes)

    def expression(self, node: Value) -> str:
        """What the node computes, in terms of its parents' names."""
        return expression(node, self.name)
