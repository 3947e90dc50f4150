"""A graph as a picture: all of a small one, a summary of a large one, or a part of it."""

import html
import itertools
from collections.abc import Iterator

from autodiff.core.backstage import seam
from autodiff.core.backstage.node import by_index
from autodiff.core.value import Value
from autodiff.output.notation import number, printable
from autodiff.pictures.canvas import Canvas
from autodiff.pictures.fold import fold
from autodiff.pictures.named_graph import NamedGraph
from autodiff.pictures.outline import outline
from autodiff.pictures.picture import Picture, can_render
from autodiff.pictures.player import Step
from autodiff.pictures.scope_tree import Branch
from autodiff.pictures.slide import Slide, model_of

MOST_NODES = 64
MOST_NODES_EVER = 500  # Graphviz takes minutes over more.
EDGES_A_NODE = 3
NODES_IN_FOCUS = 12
NODES_IN_A_PREVIEW = 20


def draw(
    root: Value | Step, *, focus: Value | str | None = None, max_nodes: int = MOST_NODES
) -> Picture:
    """A picture of a graph: each node's name, expression, value and adjoint; each edge's partial.

    A graph of more than `max_nodes` nodes is folded into a summary. To open a part of it, give a
    node or its name as `focus`: that draws the node and its nearest ancestors. A graph with scopes
    folds into a box for each, and a scope's name as `focus` opens that box.
    Given one of `ad.steps`, it draws the graph as that step leaves it.

    >>> x = Value(3.0, label="x")
    >>> "x * x" in draw(x * x).svg
    True
    """
    if isinstance(root, Step):
        return _draw_step(root, focus, max_nodes)
    graph = NamedGraph(root)
    canvas = Canvas(graph, graph.derivatives())
    count = len(graph.nodes)
    branch = graph.scopes.find(focus) if isinstance(focus, str) else None
    if branch and all(focus != node.label for node in graph.nodes if node.label):
        return _by_scopes(canvas, branch)
    if focus is not None:
        centre = _find(graph, focus)
        near = _around(graph, centre)
        canvas.add_nodes(near, NODES_IN_FOCUS)
        return canvas.finish(
            f"{graph.name(centre)} and its nearest ancestors: {len(near)} of {count:,} nodes"
        )
    if count <= max_nodes and graph.count_edges() <= EDGES_A_NODE * max_nodes:
        if count > MOST_NODES_EVER:
            raise ValueError(
                f"{count:,} nodes are too many to draw one by one; the most is {MOST_NODES_EVER}. "
                "Leave max_nodes out for a summary, and open its parts with focus="
            )
        canvas.add_nodes(graph.nodes)
        return canvas.finish()
    if graph.scopes.root.children:
        return _by_scopes(canvas, graph.scopes.root)
    parts, edges = fold(graph.nodes)
    canvas.add_parts(parts, edges)
    operations = [part for part in parts if part.nodes[0].op]
    largest = max(operations or parts, key=lambda part: len(part.nodes))
    example = graph.name(largest.nodes[-1])
    return canvas.finish(
        f"{count:,} nodes, folded into {len(parts)} boxes. "
        f"To open one, name a node in it: ad.draw(root, focus={example!r})"
    )


def _draw_step(step: Step, focus: Value | str | None, max_nodes: int) -> Picture:
    graph = NamedGraph(max(step.state, key=by_index))
    if step.kind == "adjoint":
        done = [node for node in graph.nodes if node.index >= step.node.index]
        reached = {graph.root, *(parent for node in done for parent in node.parents)}
    else:
        reached = {x for x in graph.nodes if x.op is None or x.index <= step.node.index}
    canvas = Canvas(graph, {step.kind: {node: step.state[node] for node in reached}})
    nodes = graph.nodes
    if focus is not None or len(nodes) > max_nodes:  # A folded picture could not show the step.
        nodes = _around(graph, step.node if focus is None else _find(graph, focus))
    canvas.add_nodes(nodes)
    if step.node in canvas.ids:
        canvas.point_at(step.node)
    return canvas.finish(*step.lines)


def _by_scopes(canvas: Canvas, top: Branch) -> Picture:
    """What was made in a scope: node by node if that is little, and otherwise folded."""
    graph = canvas.graph
    boxes, edges = outline(graph.scopes, top)
    held = {node for box in boxes for node in (*box.nodes, *box.weights)}
    note = f"{len(held):,} nodes"
    if model := model_of(boxes):
        note = f"{printable(model.title)}: {note}"
    if top.line:
        note = f"{printable(top.address, 60)}: {len(held):,} of {len(graph.nodes):,} nodes"
    if top.line and len(held) <= NODES_IN_FOCUS:
        canvas.add_nodes([node for node in graph.nodes if node in held], NODES_IN_FOCUS)
        return canvas.finish(note)
    slide = Slide(graph, canvas.derivatives)
    slide.add_outline(boxes, edges)
    made = [box for box in boxes if box.nodes]
    largest = max(made, key=lambda box: (box.branch is not None, len(box.nodes)))
    example = graph.name(largest.nodes[-1])
    if (branch := largest.branch) is not None:
        example = branch.title if graph.scopes.find(branch.title) is branch else branch.address
    return slide.finish(f"{note}. To look inside: ad.draw(root, focus={example!r})")


def preview_as_svg(value: Value) -> str | None:
    """For a notebook cell that ends in a Value: its graph, if small and Graphviz is here."""
    return draw(value).svg if _suits_a_preview(value) else None


def preview_as_html(value: Value) -> str | None:
    """For a cell that ends in any other Value: one line, made without walking the graph."""
    if _suits_a_preview(value):
        return None
    name = html.escape(printable(value.label or "Value"))
    origin = "a leaf"
    if value.op is not None:
        origin = f"made by {html.escape(printable(value.op.name))}; ad.draw shows its graph"
    return (
        f'<span class="tex2jax_ignore mathjax_ignore"><b>{name}</b> = {value.primal:.6g}, '
        f"grad {number(value.grad)} <small>({origin})</small></span>"
    )


seam.previews.update(svg=preview_as_svg, html=preview_as_html)


def _suits_a_preview(value: Value) -> bool:
    near = list(itertools.islice(_nearest_first(value, NODES_IN_A_PREVIEW), NODES_IN_A_PREVIEW + 1))
    narrow = all(len(node.operands) <= NODES_IN_A_PREVIEW for node in near)
    return 1 < len(near) <= NODES_IN_A_PREVIEW and narrow and can_render()


def _around(graph: NamedGraph, centre: Value) -> list[Value]:
    """A node and its nearest ancestors, in the graph's order."""
    near = set(itertools.islice(_nearest_first(centre, breadth=4), NODES_IN_FOCUS))
    return [node for node in graph.nodes if node in near]


def _nearest_first(centre: Value, breadth: int) -> Iterator[Value]:
    """A node and its ancestors, through at most `breadth` parents of each: its first and last."""
    nodes, seen = [centre], {centre}
    for node in nodes:  # The list grows while we walk it.
        yield node
        parents = node.parents
        for parent in parents[: breadth // 2] + parents[-breadth // 2 :]:
            if parent not in seen:
                seen.add(parent)
                nodes.append(parent)


def _find(graph: NamedGraph, focus: Value | str) -> Value:
    for node in reversed(graph.nodes):
        if node is focus or (isinstance(focus, str) and focus in (graph.name(node), node.label)):
            return node
    raise ValueError(
        f"the graph has no node {focus!r}: give one of its Values, a name from ad.table, "
        "or the name of a scope"
    )
