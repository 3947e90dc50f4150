"""The player's steps, and its HTML: a still picture, and a script that swaps it for a live one."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autodiff.core.backstage.printing import for_stdout
from autodiff.core.value import Value
from autodiff.output.notation import number
from autodiff.pictures.canvas import Canvas
from autodiff.pictures.colours import PAPER, Scale
from autodiff.pictures.named_graph import NamedGraph

POINTS_A_DIGIT = 7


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


def fragment(graph: NamedGraph, kind: str, frames: Sequence[Step]) -> str:
    """A player to put in any page. The first frame is the seed, and each other is a step."""
    canvas = Canvas(graph, {kind: frames[-1].state})
    every_number = [x for frame in frames for x in frame.state.values()]
    canvas.scale = Scale(every_number)
    canvas.number_width = POINTS_A_DIGIT * max(len(number(x)) for x in set(every_number))
    canvas.add_nodes(graph.nodes)
    picture = canvas.finish()

    # The script is sent only what changes at each step. A node not yet reached stays pale.
    start = [graph.root] if kind == "adjoint" else [node for node in graph.nodes if node.op is None]
    script_frames = []
    for frame in frames:
        is_seed = frame is frames[0]
        if is_seed:
            changed = start
        elif kind == "adjoint":
            changed = list(frame.node.parents)
        else:
            changed = [frame.node]
        script_frames.append(
            {
                "node": None if is_seed else canvas.ids[frame.node],
                "lines": frame.lines,
                "changes": {
                    canvas.ids[node]: [
                        number(frame.state[node]),
                        canvas.scale.fill(frame.state[node]),
                    ]
                    for node in changed
                },
            }
        )
    data = {
        "svg": picture.svg,
        "frames": script_frames,
        "blank": ["0", PAPER],
        "style": _asset("player.css"),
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
        f"<script>\n{_asset('player.js')}</script>\n</div>"
    )


def page(player: str) -> str:
    """A whole web page around a player."""
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width">\n'
        '<meta name="color-scheme" content="light dark">\n<link rel="icon" href="data:,">\n'
        "<title>The chain rule, step by step</title>\n"
        f"</head>\n<body>\n{player}\n</body>\n</html>\n"
    )


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
