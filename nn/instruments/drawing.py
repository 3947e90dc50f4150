"""A network as neurons and edges."""

import itertools
from typing import Any, Literal

import numpy as np

from autodiff import Picture
from nn.arrays import Floats
from nn.containers import Residual, Sequential
from nn.module import Module
from nn.perceptron import MLP, Layer, Neuron, activation_name

MOST_NEURONS = 8  # In a column. A wider layer shows its first and last few.
MOST_LAYERS = 60
MOST_LABELLED_EDGES = 12
PAPER, LINE = "#f6f8fa", "#848d97"
SIGNS = {1: "#3d97dd", -1: "#ee8a1f", 0: LINE}


def draw(model: Module, by: Literal["weight", "gradient"] = "weight") -> Picture:
    """A picture of a model's dense layers. An edge's colour is its sign, and its width its size.

    With `by="gradient"`, the edges show the `.grad` that the last `backward()` left.
    """
    import graphviz

    if by not in ("weight", "gradient"):
        raise ValueError(f"by is 'weight' or 'gradient', not {by!r}")
    steps = _steps(model)
    layers = _dense_layers(steps)
    numbers = [_numbers(neurons, "data" if by == "weight" else "grad") for neurons in layers]
    largest = max(abs(matrix[:, :-1]).max() for matrix in numbers)
    if by == "gradient" and not any(parameter.grad for parameter in model.parameters()):
        raise ValueError("every gradient is 0: call loss.backward() before drawing")
    labelled = sum(matrix[:, :-1].size for matrix in numbers) <= MOST_LABELLED_EDGES

    font = {"fontname": Picture.FONT, "fontsize": "10.5"}
    graph = graphviz.Digraph(
        graph_attr=font
        | {"layout": "neato", "bgcolor": "transparent", "outputorder": "edgesfirst", "pad": "0.1"},
        node_attr=font | {"style": "filled,rounded", "fillcolor": PAPER, "color": LINE},
        edge_attr={"arrowhead": "none"},
    )
    sizes = [len(layers[0][0].w), *map(len, layers)]
    titles = ["inputs", *(activation_name(neurons[0].activation) for neurons in layers)]
    if labelled:  # In inches: between columns, between rows, and a neuron's size
        across, down, diameter = 2.2, 1.3, "0.62"
    else:
        across, down, diameter = 1.35, 0.46, "0.32"
    bottom = -down * (min(max(sizes), MOST_NEURONS) - 1) / 2 - 0.65

    def place(name: str, words: str, x: float, y: float, **look: str) -> None:
        label = f"<{Picture.text(words, 200)}>"
        graph.node(
            name,
            label,
            pos=f"{x:.3f},{y:.3f}!",
            **{
                "shape": "box",
                "height": "0.25",
                "width": "0",
                "penwidth": "0",
                "margin": "0.05,0.02",
                **look,
            },
        )

    positions = {}
    for column, size in enumerate(sizes):
        units = _shown(size)
        for row, unit in enumerate(units):
            middle_row = (len(units) - 1) / 2
            x, y = column * across, (middle_row - row) * down
            positions[column, unit] = x, y
            if unit is None:
                place(f"rest{column}", f"{size - len(units) + 1} more", x, y)
                continue
            words = f"x{unit + 1}" if column == 0 else f"b {numbers[column - 1][unit, -1]:.2g}"
            circle = {"shape": "circle", "fixedsize": "true", "width": diameter, "height": diameter}
            place(f"n{column}_{unit}", words if labelled else "", x, y, penwidth="1.2", **circle)
        place(f"title{column}", f"{size} {titles[column]}", column * across, bottom)

    for column, matrix in enumerate(numbers):
        for j, i in itertools.product(_shown(sizes[column]), _shown(sizes[column + 1])):
            if i is None or j is None:
                continue
            # Gradients differ by powers of ten, and a root keeps the small ones in sight.
            strength = (abs(matrix[i, j]) / (largest or 1)) ** (1 if by == "weight" else 0.4)
            opacity = round(70 + 185 * strength)  # Out of 255
            colour = SIGNS[int(np.sign(matrix[i, j]))] + f"{opacity:02x}"
            graph.edge(
                f"n{column}_{j}",
                f"n{column + 1}_{i}",
                color=colour,
                penwidth=f"{0.4 + 4 * strength:.2f}",
            )
            if labelled:  # A third of the way along, where crossing edges are apart.
                ends = [positions[column, j], positions[column + 1, i]]
                x, y = np.average(ends, axis=0, weights=[2, 1])
                place(f"w{column}_{i}_{j}", f"{matrix[i, j]:.3g}", x, y)

    key = f"{by}s: blue is positive, orange negative; width shows size, up to {largest:.3g}"
    place("key", key + _left_out(steps), len(layers) * across / 2, bottom - 0.4)
    return Picture(graph.source)


def _steps(model: Any) -> list[Any]:
    """What a model applies, in order. A residual connection is listed before what it wraps."""
    if isinstance(model, Residual):
        return [model, *_steps(model.module)]
    if isinstance(model, (MLP, Sequential)):
        return [step for part in model.layers for step in _steps(part)]
    return [model]


def _dense_layers(steps: list[Any]) -> list[list[Neuron]]:
    layers = [
        getattr(step, "neurons", [step]) for step in steps if isinstance(step, (Layer, Neuron))
    ]
    chained = all(len(a) == len(b[0].w) for a, b in itertools.pairwise(layers))
    if not (layers and chained):
        raise ValueError(
            "nn.draw shows dense layers that feed one another. List them in order, as in "
            "nn.draw(nn.Sequential(model.first, model.second)), or see any graph with ad.draw(loss)"
        )
    if len(layers) > MOST_LAYERS:
        raise ValueError(f"nn.draw takes {MOST_LAYERS} layers: draw nn.Sequential(*some_of_them)")
    return layers


def _numbers(neurons: list[Neuron], field: str) -> Floats:
    """A row per neuron: a number for each weight, and then one for the bias."""
    return np.array([[getattr(p, field) for p in (*neuron.w, neuron.b)] for neuron in neurons])


def _shown(size: int) -> list[int | None]:
    """The units to draw. None stands for those left out."""
    if size <= MOST_NEURONS:
        return list(range(size))
    return [*range(MOST_NEURONS // 2), None, *range(size - MOST_NEURONS // 2 + 1, size)]


def _left_out(steps: list[Any]) -> str:
    others = [step for step in steps if not isinstance(step, (Layer, Neuron))]
    names = [type(s).__name__ if isinstance(s, Module) else activation_name(s) for s in others]
    return f". Not drawn: {', '.join(dict.fromkeys(names))}" if names else ""
