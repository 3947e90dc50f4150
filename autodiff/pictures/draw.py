"""A graph as a picture: inputs on the left, the result on the right."""

from autodiff.notation import number
from autodiff.pictures.picture import Picture
from autodiff.pictures.view import View
from autodiff.value import Value


def draw(root: Value) -> Picture:
    """A picture of each node's name, expression, value and adjoint, and each edge's partial."""
    import graphviz

    view = View(root)
    graph = graphviz.Digraph(graph_attr={"rankdir": "LR"}, node_attr={"shape": "box"})
    ids = {node: f"n{place}" for place, node in enumerate(view.nodes)}
    for node in view.nodes:
        lines = [f"{view.name(node)} = {view.expression(node)}", f"value {number(node.data)}"]
        lines += [f"adjoint {number(node.grad)}"] * view.has_adjoints
        graph.node(ids[node], "<" + "<br/>".join(Picture.text(line, 200) for line in lines) + ">")
        for parent, partial in node._edges():
            graph.edge(ids[parent], ids[node], number(partial))
    return Picture(graph.source)
