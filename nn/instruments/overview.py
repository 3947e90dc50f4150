"""A model's modules as rows of boxes, which `nn.draw` puts above the neurons."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

from autodiff import Picture, Value
from nn.containers import Residual, Sequential
from nn.contents import Contents, Modules
from nn.initialisation import activation_name
from nn.module import Module
from nn.perceptron import MLP, Layer, Neuron

MOST_COLUMNS = 5
MOST_STAGES = 200
ACROSS, DOWN = 2.0, 1.3  # In inches, from one box to the next


class Stage(NamedTuple):
    """A module, or a function in a Sequential, with its attribute's path if a user gave it one."""

    path: str
    thing: Any
    parameters: list[Value]
    skips: int = 0  # A Residual's sum comes after the stages that it goes around.


def stages_of(thing: Any, path: str = "", around: tuple[int, ...] = ()) -> Iterator[Stage]:
    """What a model applies, in order. In a module of the user's, the order is its attributes'."""
    if not isinstance(thing, Module):
        yield Stage(path, thing, [])
        return
    if id(thing) in around:  # A module may refer to its owner.
        return
    around = (*around, id(thing))
    if type(thing).__call__ is Residual.__call__:
        inner = list(stages_of(vars(thing)["module"], path, around))
        yield from [*inner, Stage(path, thing, [], len(inner))]
    elif type(thing).__call__ in (MLP.__call__, Sequential.__call__):
        for part in vars(thing)["layers"]:
            yield from stages_of(part, path, around)
    elif thing.is_one_box or isinstance(thing, (Layer, Neuron)):
        yield Stage(path, thing, list(thing.parameters()))
    else:
        children = [part for part in Modules(thing).modules if len(part.route) == 1]
        own = {leaf for g in Contents(thing).groups if len(g.route) == 1 for leaf in g.leaves}
        if own or not children:
            yield Stage(path, thing, [leaf for leaf in thing.parameters() if leaf in own])
        for child in children:
            yield from stages_of(child.thing, f"{path}.{child.name}".lstrip("."), around)


def add_stages(graph: Any, stages: list[Stage], field: str, middle: float, bottom: float) -> None:
    """Draw a box for each stage. Arrows show the order, if no module of the user's hides it."""
    if len(stages) > MOST_STAGES:
        raise ValueError(f"nn.draw takes {MOST_STAGES} modules: draw a part of the model")
    is_chain = not any(stage.path for stage in stages)
    rows = math.ceil(len(stages) / MOST_COLUMNS)
    columns = math.ceil(len(stages) / rows)
    for place, stage in enumerate(stages):
        row, column = divmod(place, columns)
        if is_chain and row % 2:  # The chain winds down the page.
            column = columns - 1 - column
        x, y = middle + (column - (columns - 1) / 2) * ACROSS, bottom + (rows - 1 - row) * DOWN
        look = {"shape": "box", "width": "1.65", "height": "0.7", "margin": "0.05"}
        graph.node(f"m{place}", _label(stage, field), pos=f"{x:.3f},{y:.3f}!", **look)
        if is_chain and place:
            graph.edge(f"m{place - 1}", f"m{place}", arrowhead="normal", arrowsize="0.7")


def _label(stage: Stage, field: str) -> str:
    lines = [Picture.text(stage.path, 24)] if stage.path else []
    lines += [f"<b>{Picture.text(line)}</b>" for line in textwrap.wrap(_title(stage), 22)[:3]]
    if stage.skips:
        lines.append(f"adds the input of<br/>the last {stage.skips}")
    if stage.parameters:
        numbers = [getattr(parameter, field) for parameter in stage.parameters]
        size = math.hypot(*numbers) / math.sqrt(len(numbers))
        lines.append(f"{len(numbers):,} parameter{'s' * (len(numbers) > 1)}")
        lines.append(f"rms {'gradient ' * (field == 'grad')}{size:.2g}")
    return f"<{'<br/>'.join(lines) or ' '}>"


def _title(stage: Stage) -> str:
    thing = stage.thing
    if not isinstance(thing, Module):
        return activation_name(thing)
    is_brief = type(thing).__repr__ is not Module.__repr__ and not isinstance(thing, Residual)
    return repr(thing) if is_brief else type(thing).__name__
