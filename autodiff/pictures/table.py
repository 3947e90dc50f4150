"""A graph as a table: one row per node."""

import html

from autodiff.core.backstage.printing import for_stdout
from autodiff.core.value import Value
from autodiff.output.notation import abridged, columns, number
from autodiff.pictures.named_graph import NamedGraph

MOST_ROWS = 60


class Table:
    """Rows of text. It prints aligned in a terminal, and shows as HTML in a notebook.

    Attributes:
        rows: The cells, the headings first.
        note: What was left out, if anything.
    """

    def __init__(self, rows: list[list[str]], note: str = "") -> None:
        self.rows = rows
        self.note = note

    def __repr__(self) -> str:
        return f"{columns(self.rows)}\n{for_stdout(self.note)}".rstrip()

    def _repr_html_(self) -> str:
        return self.html

    @property
    def html(self) -> str:
        """The table as HTML."""

        def line(cells: list[str], tag: str) -> str:
            parts = (
                f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>' for cell in cells
            )
            return f"<tr>{''.join(parts)}</tr>"

        body = "\n".join(line(cells, "td") for cells in self.rows[1:])
        note = f"<p>{html.escape(self.note)}</p>" if self.note else ""
        # These classes stop a notebook from typesetting a label that has $ signs in it.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table><thead>{line(self.rows[0], "th")}'
            f"</thead>\n<tbody>{body}</tbody></table>{note}</div>"
        )


def table(root: Value, max_rows: int = MOST_ROWS) -> Table:
    """One row per node: its name, expression, value, local partials and, after a sweep, adjoint.

    Of a graph with more than `max_rows` nodes, it lists the first and the last.

    >>> x = Value(3.0, label="x")
    >>> y = 2 * x.log()
    >>> y.backward()
    >>> table(y)
    node  expression  value  local partials  adjoint
    ----  ----------  -----  --------------  -------
    x     input       3                      0.6667
    v2    log(x)      1.099  x: 0.3333       2
    v3    2 * v2      2.197  v2: 2           1
    """
    graph = NamedGraph(root)
    derivatives = graph.derivatives()
    headings = ["node", "expression", "value", "local partials", *derivatives]

    count = len(graph.nodes)
    first, last = graph.nodes, []
    if count > max_rows:
        first, last = graph.nodes[: max_rows // 2], graph.nodes[count - (max_rows + 1) // 2 :]
    values, note = graph.values(first + last)

    def row(node: Value) -> list[str]:
        partials = abridged(
            node.edges(), lambda edge: f"{graph.name(edge[0])}: {number(edge[1])}", ", "
        )
        cells = [graph.name(node), graph.expression(node), values[node], partials]
        return cells + [number(xs[node]) if node in xs else "" for xs in derivatives.values()]

    if count <= max_rows:
        return Table([headings, *map(row, first)], note)
    return Table(
        [headings, *map(row, first), ["…"] * len(headings), *map(row, last)],
        f"{note} {count - max_rows:,} of {count:,} nodes are left out. ".lstrip()
        + f"For all of them: ad.table(root, max_rows={count})",
    )
