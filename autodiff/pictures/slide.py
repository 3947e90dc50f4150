"""The picture of an outline: its boxes in rows that wind down the page, to fit a slide."""

import math
import textwrap
from collections.abc import Sequence

from autodiff.output.notation import number, printable
from autodiff.pictures.canvas import Canvas, text
from autodiff.pictures.colours import FAINT_INK
from autodiff.pictures.fold import Part
from autodiff.pictures.outline import Box
from autodiff.pictures.scope_tree import Branch

MOST_COLUMNS = 5
ACROSS, WIDTH = 2.0, 1.6  # In inches: from one box to the next, and a box
LINE_HEIGHT, GAP = 0.2, 0.42
LEAST_LINES = 5
LETTERS, MOST_LETTERS = 16, 20  # In a line of a title; in one of small print, or of one word


class Slide(Canvas):
    """A canvas for the boxes of an outline."""

    def add_outline(self, boxes: Sequence[Box], edges: Sequence[tuple[Box, Box]]) -> None:
        """Draw the boxes in order: left to right, then right to left in the row below."""
        model = model_of(boxes)
        contents = [(self._heading(box, model), *self._rows_and_fill(box)) for box in boxes]
        lines = max(LEAST_LINES, *(len(heading) + len(rows) for heading, rows, _ in contents))
        down = GAP + LINE_HEIGHT * lines
        columns = math.ceil(len(boxes) / math.ceil(len(boxes) / MOST_COLUMNS))
        for place, (box, (heading, rows, fill)) in enumerate(zip(boxes, contents, strict=True)):
            row, column = divmod(place, columns)
            if row % 2:
                column = columns - 1 - column
            look = {"pos": f"{column * ACROSS:.2f},{-row * down:.2f}!", "width": str(WIDTH)}
            if box.branch:
                look |= {"shape": "box3d", "style": "filled"}
            self._add_box(box, "<br/>".join(heading), rows, fillcolor=fill, margin="0.06", **look)
        for source, target in edges:
            self.dot.edge(self.ids[source], self.ids[target])
        if not _fits_one_row(boxes, edges):  # Only neato keeps the boxes where they were put.
            self.dot.attr(layout="neato", splines="ortho")

    def _heading(self, box: Box, model: Branch | None) -> list[str]:
        """The scopes around the box, its title, and what kind of thing it is."""
        around = [branch.title for branch in box.inside]
        if box.inside and box.inside[0] is model:
            del around[0]
        lines = [_faint(line) for line in _wrapped(" › ".join(around[-3:]), MOST_LETTERS)]
        lines += [f"<b>{text(line)}</b>" for line in _wrapped(box.title, LETTERS) or [""]]
        if box.branch and not box.title.startswith(box.branch.name):
            lines += map(_faint, _wrapped(box.branch.name, MOST_LETTERS))
        return lines

    def _rows_and_fill(self, box: Box) -> tuple[list[tuple[str, str]], str]:
        sizes, fill = self.size_and_fill(Part(box.title, box.nodes or box.weights))
        rows = [("nodes", f"{len(box.nodes):,}")] if box.nodes else []
        if len(box.nodes) == 1:
            (node,) = box.nodes
            rows = [("value", number(node.primal))]
            sizes = [(self.kind, number(self.colouring[node]))] if self.kind else []
        if box.weights:
            stems = list(dict.fromkeys(self.graph.name(w).partition("[")[0] for w in box.weights))
            names = ", ".join(stems) if len(stems) <= 2 else f"{stems[0]} … {stems[-1]}"
            rows.append((text(names if len(names) < 12 else "weights"), f"{len(box.weights):,}"))
        return rows + sizes[:1], fill


def model_of(boxes: Sequence[Box]) -> Branch | None:
    """The one model that has been opened, whose name would otherwise be on nearly every box."""
    outermost = [*{box.inside[0] for box in boxes if box.inside}]
    return outermost[0] if len(outermost) == 1 and outermost[0].owner is not None else None


def _fits_one_row(boxes: Sequence[Box], edges: Sequence[tuple[Box, Box]]) -> bool:
    """Whether a few boxes, with every edge going to the right, take no more than a row's width."""
    if len(boxes) > 2 * MOST_COLUMNS:
        return False
    columns = dict.fromkeys(boxes, 1)
    for _ in boxes:
        for source, target in edges:
            columns[target] = max(columns[target], columns[source] + 1)
    return max(columns.values()) <= MOST_COLUMNS


def _wrapped(words: str, letters: int) -> list[str]:
    line = printable(words)
    longest = max(map(len, line.split()), default=0)
    return textwrap.wrap(line, min(max(letters, longest), MOST_LETTERS))


def _faint(words: str) -> str:
    return f'<font point-size="10.5" color="{FAINT_INK}">{text(words)}</font>'
