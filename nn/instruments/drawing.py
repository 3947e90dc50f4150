"""A network as neurons and edges."""

import itertools
from typing import Any, Literal

import numpy as np

from autodiff import Picture
from nn.arrays import Floats
from nn.containers import Sequential
from nn.initialisation import activation_name
from nn.instruments.overview import Stage, add_stages, stages_of
from nn.module import Module
from nn.perceptron import MLP, Layer, Neuron

MOST_NEURONS = 8  # In a column. A wider layer shows its first and last few.
MOST_LAYERS = 60
MOST_LABELLED_EDGES = 12
NUMBER_SIZE = (0.75, 0.27)  # In inches, with a margin
SHARES = (0.3, 0.7, 0.22, 0.78, 0.38, 0.62, 0.46, 0.54)  # Edges cross in the middle.
FIELDS = {"weight": "data", "gradient": "grad"}
PAPER, LINE = "#f6f8fa", "#848d97"
SIGNS = {1: "#3d97dd", -1: "#ee8a1f", 0: LINE}


def draw(model: Module, by: Literal["weight", "gradient"] = "weight") -> Picture:
    """A picture of a model: a box for each module, and its dense layers as neurons and edges.

    An edge's colour is its sign, and its width its size.
    With `by="gradient"`, the edges show the `.grad` that the last `backward()` left.
    """
    import graphviz

    if by not in ("weight", "gradient"):
        raise ValueError(f"by is 'weight' or 'gradient', not {by!r}")
    if not isinstance(model, Module):
        raise TypeError(f"nn.draw takes a Module, not a {type(model).__name__}: see ad.draw")
    if by == "gradient" and not any(parameter.grad for parameter in model.parameters()):
        raise ValueError("every gradient is 0: call loss.backward() before drawing")
    font = {"fontname": Picture.FONT, "fontsize": "10.5"}
    graph = graphviz.Digraph(
        graph_attr=font
        | {"layout": "neato", "bgcolor": "transparent", "outputorder": "edgesfirst", "pad": "0.1"},
        node_attr=font | {"style": "filled,rounded", "fillcolor": PAPER, "color": LINE},
        edge_attr={"arrowhead": "none", "color": LINE},
    )
    stages = list(stages_of(model)) or [Stage("", model, [])]
    layers = _dense_layers(model, stages)
    middle, top = _add_neurons(graph, layers, by) if layers else (0.0, 0.0)
    if len(layers) < len(stages):
        add_stages(graph, stages, FIELDS[by], middle, top + 1)
    return Picture(graph.source)


def _add_neurons(graph: Any, layers: list[list[Neuron]], by: str) -> tuple[float, float]:
    """Draw a column for each layer. Return where the middle of the drawing's top is."""
    numbers = [_numbers(neurons, FIELDS[by]) for neurons in layers]
    largest = max(abs(matrix[:, :-1]).max() for matrix in numbers)
    labelled = sum(matrix[:, :-1].size for matrix in numbers) <= MOST_LABELLED_EDGES
    sizes = [len(layers[0][0].w), *map(len, layers)]
    titles = ["inputs", *(activation_name(neurons[0].activation) for neurons in layers)]
    if labelled:  # In inches: between columns, between rows, and a neuron's size
        across, down, diameter = 3.2, 1.1, "0.8"
    else:
        across, down, diameter = 1.35, 0.46, "0.32"
    bottom = -down * (min(max(sizes), MOST_NEURONS) - 1) / 2 - 0.7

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

    edges, weights = [], []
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
            edges.append(np.array([positions[column, j], positions[column + 1, i]]))
            weights.append(matrix[i, j])
    for count, (x, y) in enumerate(_spots(edges) if labelled else []):
        place(f"w{count}", f"{weights[count]:.3g}", x, y)

    key = f"{by}s: blue is positive, orange negative; width shows size, up to {largest:.3g}"
    place("key", key, len(layers) * across / 2, bottom - 0.4)
    return len(layers) * across / 2, -bottom - 0.4


def _dense_layers(model: Module, stages: list[Stage]) -> list[list[Neuron]]:
    """The dense layers, if they are known to feed one another."""
    dense = [stage for stage in stages if isinstance(stage.thing, (Layer, Neuron))]
    layers = [getattr(stage.thing, "neurons", [stage.thing]) for stage in dense]
    chained = all(len(a) == len(b[0].w) for a, b in itertools.pairwise(layers))
    listed = isinstance(model, (MLP, Sequential))  # A subclass's own __call__ is taken to follow.
    in_order = all(not s.path or (listed and s.path.startswith("layers.")) for s in dense)
    if not (chained and in_order):
        return []
    if len(layers) > MOST_LAYERS:
        raise ValueError(f"nn.draw takes {MOST_LAYERS} layers: draw nn.Sequential(*some_of_them)")
    return layers


def _spots(edges: list[Floats]) -> list[Floats]:
    """A point on each edge for its number: clear of the other numbers, and far from other edges."""
    spots: list[Floats] = []

    def room(spot: Floats) -> tuple[float, float]:
        from_numbers = [max(abs(spot - other) / NUMBER_SIZE) for other in spots]
        beside = [edge for edge in edges if edge[0, 0] < spot[0] < edge[1, 0]]
        from_edges = sorted(abs(np.interp(spot[0], *edge.T) - spot[1]) for edge in beside)
        return min([1.0, *from_numbers]), min([NUMBER_SIZE[1], *from_edges[1:]])  # Not its own

    for start, end in edges:
        spots.append(max((start + share * (end - start) for share in SHARES), key=room))
    return spots


def _numbers(neurons: list[Neuron], field: str) -> Floats:
    """A row per neuron: a number for each weight, and then one for the bias."""
    return np.array([[getattr(p, field) for p in (*neuron.w, neuron.b)] for neuron in neurons])


def _shown(size: int) -> list[int | None]:
    """The units to draw. None stands for those left out."""
    if size <= MOST_NEURONS:
        return list(range(size))
    return [*range(MOST_NEURONS // 2), None, *range(size - MOST_NEURONS // 2 + 1, size)]
