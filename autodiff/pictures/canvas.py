"""The DOT text of a graph's picture: how a node, a folded part, an edge and the legend look."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence

from autodiff.core.backstage.node import by_index
from autodiff.core.value import Value
from autodiff.output.notation import number, printable
from autodiff.pictures import colours
from autodiff.pictures.colours import FAINT_INK, INK, LINE, PAPER, Scale, tint
from autodiff.pictures.fold import Part
from autodiff.pictures.long_edges import edges_to_cut
from autodiff.pictures.named_graph import NamedGraph
from autodiff.pictures.picture import Picture

MOST_INPUTS_IN_A_COLUMN = 8  # With more, each input stands next to the node that reads it.
MOST_EDGES_TO_POLISH = 500  # With more, Graphviz is told to try less hard.
LONGEST_LINE = 22
# A longer term breaks at a space, so that its box fits the screen of a phone.
_NARROW = textwrap.TextWrapper(42, break_long_words=False, break_on_hyphens=False)
text = Picture.text


class Canvas:
    """A picture in the making.

    `derivatives` has, under "tangent" or "adjoint", each node's number. The last one gives colour.
    """

    def __init__(self, graph: NamedGraph, derivatives: Mapping[str, Mapping[Value, float]]) -> None:
        import graphviz

        self.graph, self.derivatives = graph, derivatives
        self.kind, self.colouring = [("", {}), *derivatives.items()][-1]
        self.scale = Scale(self.colouring.values())
        self.number_width = 1  # In points, at least. The player needs room for numbers to come.
        self.ids: dict[object, str] = {}
        self._values: dict[Value, str] = {}
        self._warning = ""
        font = {"fontname": Picture.FONT, "fontcolor": INK}
        self.dot = graphviz.Digraph(
            graph_attr=font
            | {
                "rankdir": "LR",
                "bgcolor": "transparent",
                "nodesep": "0.3",
                "ranksep": "0.45",
                "pad": "0.1",
                "fontsize": "10.5",
            },
            node_attr=font
            | {
                "shape": "box",
                "style": "rounded,filled",
                "color": LINE,
                "fillcolor": PAPER,
                "fontsize": "12",
                "margin": "0.1,0.04",
            },
            edge_attr=font
            | {"color": LINE, "fontsize": "10.5", "arrowsize": "0.7", "penwidth": "1.3"},
        )

    def add_nodes(self, nodes: Sequence[Value], most_edges: int | None = None) -> None:
        """Draw these nodes and the edges between them, and say where parents are left out."""
        self._values, self._warning = self.graph.values(nodes)
        for node in nodes:
            self._add_node(node, node)
        inputs = [node for node in nodes if node.op is None]
        in_a_column = len(nodes) == len(self.graph.nodes) and len(inputs) <= MOST_INPUTS_IN_A_COLUMN
        cut = edges_to_cut(nodes, in_a_column)
        if cut:  # So that the whole edges run straight, and the tags give way
            self.dot.attr("edge", weight="5")
        if sum(len(node.parents) for node in nodes) > MOST_EDGES_TO_POLISH:
            self.dot.attr(mclimit="0.1", nslimit="0.5", splines="polyline")
        for node in nodes:
            edges = node.edges()
            shown = [edge for edge in edges if edge[0] in self.ids][:most_edges]
            for i, (parent, partial) in enumerate(shown):
                self._add_edge(parent, node, i, partial, is_cut=(parent, node) in cut)
            if len(shown) < len(edges):
                stub = f"{self.ids[node]}_rest"
                words = text(f"{len(edges) - len(shown):,} more")
                self.dot.node(
                    stub, f"<{words}>", style="rounded,filled,dotted", fontsize="10.5", height="0.3"
                )
                self.dot.edge(stub, self.ids[node], style="dotted")
        if in_a_column:
            with self.dot.subgraph(graph_attr={"rank": "source"}) as column:
                for node in inputs:
                    column.node(self.ids[node])

    def add_parts(self, parts: Sequence[Part], edges: Sequence[tuple[Part, Part]]) -> None:
        """Draw a folded graph."""
        self.dot.attr(ranksep="0.3")
        alone = [part.nodes[0] for part in parts if len(part.nodes) == 1]
        self._values, self._warning = self.graph.values(alone)
        for part in parts:
            if len(part.nodes) == 1:
                self._add_node(part, part.nodes[0])
            else:
                self._add_part(part)
        for source, target in edges:
            weight = "1" if source.nodes[0].op is None else "10"  # Keeps the main line straight.
            self.dot.edge(self.ids[source], self.ids[target], weight=weight)

    def point_at(self, node: Value) -> None:
        """Outline a node that has been drawn."""
        self.dot.node(self.ids[node], color=colours.PURPLE, penwidth="4")

    def finish(self, *notes: str) -> Picture:
        """The picture, with a legend and some notes underneath."""
        rows = [self._legend()] if self.kind else []
        for note in filter(None, [*notes, self._warning]):
            rows.append(f'<td width="{5 * len(note)}">{text(note, 300)}</td>')
        if rows:
            cards = "".join(f"<tr><td>{_card(f'<tr>{row}</tr>')}</td></tr>" for row in rows)
            self.dot.attr(label=f'<<table border="0"><tr><td height="8"></td></tr>{cards}</table>>')
        return Picture(self.dot.source)

    def _add_node(self, key: object, node: Value) -> None:
        heading = f"<b>{text(self.graph.name(node))}</b>"
        if node.op is not None:
            # A long sum breaks before a plus sign, or it would make the whole picture wide.
            terms = re.split(r" (?=\+ )", self.graph.expression(node))
            terms = [line for term in terms for line in _NARROW.wrap(term)]
            joiner = "<br/>" if sum(map(len, terms)) > LONGEST_LINE else " "
            heading += " = " + joiner.join(text(term, 100) for term in terms)
        rows = [("value", self._values[node])]
        rows += [(kind, number(xs[node])) for kind, xs in self.derivatives.items() if node in xs]
        if node in self.colouring:
            self._add_box(key, heading, rows, fillcolor=self.scale.fill(self.colouring[node]))
        elif self.kind:  # The sweep has yet to reach it.
            self._add_box(key, heading, rows, style="rounded,filled,dotted")
        else:
            self._add_box(key, heading, rows, fillcolor=PAPER)

    def _add_part(self, part: Part) -> None:
        last = max(part.nodes, key=by_index)
        rows = [("nodes", f"{len(part.nodes):,}"), ("the last", self.graph.name(last))]
        sizes, fill = self.size_and_fill(part)
        rows += sizes
        lines = printable(part.title, 80).replace(": ", ":\n").splitlines()
        heading = "<br/>".join(f"<b>{text(line, 80)}</b>" for line in lines)
        self._add_box(part, heading, rows, fillcolor=fill, shape="box3d", style="filled")

    def size_and_fill(self, part: Part) -> tuple[list[tuple[str, str]], str]:
        """The rows that tell how large a part's derivatives are, and its colour."""
        rows = []
        fill = PAPER
        if self.kind:
            numbers = [self.colouring[node] for node in part.nodes]
            size = math.hypot(*numbers) / math.sqrt(len(numbers))
            rows.append((f"rms {self.kind}", number(float(f"{size:.2g}"))))
            if 0 < numbers.count(0) < len(numbers):
                rows.append(("exactly 0", f"{numbers.count(0) / len(numbers):.0%}"))
            mixed = min(numbers) < 0 < max(numbers)
            fill = self.scale.fill(-size if min(numbers) < 0 else size, colours.PURPLE * mixed)
        return rows, fill

    def _add_box(self, key: object, heading: str, rows: list[tuple[str, str]], **look: str) -> None:
        self.ids[key] = f"n{len(self.ids)}"
        cells = "".join(
            f'<tr><td align="left"><font point-size="10.5" color="{FAINT_INK}">{name}  </font></td>'
            f'<td align="right" width="{self.number_width}">{text(content)}</td></tr>'
            for name, content in rows
        )
        label = (
            '<<table border="0" cellspacing="0" cellpadding="1">'
            f'<tr><td colspan="2" align="left" balign="left">{heading}</td></tr>{cells}</table>>'
        )
        self.dot.node(self.ids[key], label, id=self.ids[key], **look)

    def _add_edge(self, parent: Value, node: Value, i: int, partial: float, is_cut: bool) -> None:
        source = self.ids[parent]
        if is_cut:  # It starts from a tag with the parent's name, close by.
            source = f"{source}_for_{self.ids[node]}"
            look = {"shape": "cds", "style": "filled", "height": "0.35", "width": "0.45"}
            self.dot.node(source, f"<{text(self.graph.name(parent))}>", id=source, **look)
        carried = self.colouring.get(parent if self.kind == "tangent" else node, 1.0) * partial
        cell = f'<td width="{self.number_width * 2 // 3 or 1}">{number(partial)}</td>'
        self.dot.edge(
            source,
            self.ids[node],
            f"<{_card(f'<tr>{cell}</tr>')}>",
            style="solid" if carried else "dashed",
            weight="1" if is_cut else None,
            id=f"{self.ids[node]}_{i}",
        )

    def _legend(self) -> str:
        swatches = [
            (colours.BLUE, "positive"),
            (colours.ORANGE, "negative"),
            *[(colours.PURPLE, "both")] * any(isinstance(key, Part) for key in self.ids),
            (tint(colours.BLUE, 0), "tiny"),
            (colours.ZERO, "zero"),
        ]
        cells = "".join(f'<td bgcolor="{fill}"> {words} </td>' for fill, words in swatches)
        return f"<td> {self.kind} </td>{cells}"


def _card(rows: str) -> str:
    look = f'border="0" cellspacing="0" cellpadding="2" bgcolor="{PAPER}" style="rounded"'
    return f"<table {look}>{rows}</table>"
