"""The player's steps, and its HTML: a still picture, and a script that swaps it for a live one."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from autodiff.core import catalogue
from autodiff.core.backstage.printing import for_stdout
from autodiff.core.value import Value
from autodiff.pictures import colours
from autodiff.pictures.canvas import Canvas
from autodiff.pictures.named_graph import NamedGraph
from autodiff.pictures.screenplay import Screenplay
from autodiff.pictures.spellings import JAVASCRIPT
from autodiff.pictures.title import title

ROOM_FOR_A_NUMBER = 57  # In points
SCRIPTS = ["player-numbers.js", "player-drawing.js", "player-camera.js", "player.js"]


@dataclass(frozen=True, repr=False)
class Step:
    """One operation's turn in a sweep.

    Attributes:
        node: The node whose turn it is.
        state: Every node's adjoint or tangent after this step, indexed by node.
        lines: The node's expression, and then the chain rule with this step's numbers in it.
        kind: What the state holds: "adjoint" or "tangent".
    """

    node: Value
    state: dict[Value, float]
    lines: list[str]
    kind: str = "adjoint"

    def __repr__(self) -> str:
        return for_stdout("\n    ".join(self.lines))


def fragment(graph: NamedGraph, seeds: Mapping[Value, float] | None, last: Step) -> str:
    """A player to put in any page: of the forward sweep from `seeds`, or else the reverse one."""
    kind = "adjoint" if seeds is None else "tangent"
    graph = _Changing(graph.root)
    canvas = Canvas(graph, {kind: last.state})
    canvas.number_width = ROOM_FOR_A_NUMBER
    canvas.add_nodes(graph.nodes)
    picture = canvas.finish()
    data = Screenplay(graph, seeds).as_data() | {
        "kind": kind,
        "title": title(graph),
        "svg": picture.svg,
        "style": _asset("player.css"),
        "colours": {
            "positive": colours.BLUE,
            "negative": colours.ORANGE,
            "zero": colours.ZERO,
            "paper": colours.PAPER,
            "decades": colours.DECADES,
        },
    }
    # With no "<" left in the data, no label can close its element.
    safe_json = json.dumps(data).replace("<", "\\u003c")
    still = picture.as_image(f"The graph, with every {kind}")
    return (
        '<div class="autodiff-player tex2jax_ignore mathjax_ignore">\n'
        f"{still}\n"
        "<p>This is the finished sweep. To step through it, run or trust this notebook, "
        "or allow scripts.</p>\n"
        f'<script type="application/json">{safe_json}</script>\n'
        f"<script>\n{_script()}</script>\n</div>"
    )


def page(player: str) -> str:
    """A whole web page around a player."""
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width">\n'
        '<meta name="color-scheme" content="light dark">\n<link rel="icon" href="data:,">\n'
        "<title>The chain rule, step by step</title>\n"
        f'</head>\n<body class="autodiff-page">\n{player}\n</body>\n</html>\n'
    )


class _Changing(NamedGraph):
    """A graph whose inputs may change, so that no expression may quote a node's value."""

    def expression(self, node: Value) -> str:
        if node.op is catalogue.stop_gradient:
            (operand,) = node.operands
            return f"stop_gradient({self.name(operand) if operand in set(self.nodes) else '…'})"
        return super().expression(node)


def _script() -> str:
    spellings = "".join(f"  {json.dumps(name)}: {code},\n" for name, code in JAVASCRIPT.items())
    parts = [f"const SPELLINGS = {{\n{spellings}}};\n", *map(_asset, SCRIPTS)]
    return "{\n" + "\n".join(parts) + "}\n"  # A block, as a page may hold several players.


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
