"""A model, and on request its optimiser, to and from an .npz file. The manual gives the format."""

from __future__ import annotations

import io
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Value
from nn import frames
from nn.archive import FORMAT_VERSION, Arrays, Unfit, read, section, text_in
from nn.arrays import data_of
from nn.contents import Contents, Part, Walkable, leaves_in
from nn.optimisers import Optimizer
from nn.resuming import Training


class State:
    """What there is to save of a model: its leaves, Buffers, activations and generators."""

    def __init__(self, model: Walkable) -> None:
        contents = Contents(model, lambda module: module._state())
        self.groups: dict[str, Part] = {}
        for group in reversed(contents.groups):
            # Two paths can read alike, as d[1] and d["1"] do. Version 1 kept only the last.
            while group.name in self.groups:
                group = group._replace(name=f"{group.name}'", direct=False)
            self.groups[group.name] = group
        self.groups = dict(reversed(self.groups.items()))
        self.buffers = {part.name: part.thing for part in contents.buffers}
        self.generators = {part.name: part.thing for part in contents.generators}
        self.activations = {
            f"{part.name}.{key}".lstrip("."): activation
            for part in contents.modules
            for key, activation in part.thing._activation_names().items()
        }

    def with_optimizer(self, optimizer: Optimizer) -> Training:
        """What else there is to save, for training to resume."""
        leaves = leaves_in(self.groups[name] for name in sorted(self.groups))
        return Training(optimizer, leaves, self.generators)


def save(path: str | os.PathLike[str], model: Walkable, optimizer: Optimizer | None) -> None:
    """Write the file."""
    state = State(model)
    arrays: Arrays = {"format_version": FORMAT_VERSION}
    for name, group in state.groups.items():
        # The prefix keeps users' names apart from ours, and from the keywords of np.savez.
        arrays[f"model.{name}"] = data_of(group.thing)
        if np.isinf(arrays[f"model.{name}"]).any() and not group.is_untrained:
            raise ValueError(f"{name} holds an infinite weight, so {path} was not written")
    arrays |= {f"buffer.{name}": buffer.numbers for name, buffer in state.buffers.items()}
    arrays["activations"] = np.array(list(state.activations.items()), str).reshape(-1, 2)
    arrays["columns"] = np.array(frames.columns_of(model) or (), str)
    if optimizer is not None:
        arrays |= state.with_optimizer(optimizer).arrays(path)
    file = io.BytesIO()
    np.savez(file, **arrays)
    ad.write_atomically(path, file.getvalue())


def load(path: str | os.PathLike[str], model: Walkable, optimizer: Optimizer | None) -> None:
    """Fill the model and the optimiser, once the whole file has proved to fit them."""
    state = State(model)
    try:
        version, arrays = read(Path(path).expanduser().read_bytes())
        weights = section(arrays, "model.")
        absent = [name for name in state.groups if name not in weights]
        # Version 1 saved only the direct parts.
        lacking = [name for name in absent if version > 1 or state.groups[name].direct]
        if lacking:
            raise _other_shape(f"the file lacks {lacking[0]}")
        data = _new_data(weights, state)
        columns, contents = frames.columns_of(model), {}
        if version == 1:
            absent += state.buffers
        else:
            contents = _new_contents(section(arrays, "buffer."), state)
            _check_activations(arrays, state)
            columns = tuple(text_in(arrays, "columns", ndim=1)) or None
        resume = None if optimizer is None else state.with_optimizer(optimizer).reader(arrays)
    except Unfit as problem:
        raise ValueError(f"{path} {problem}") from problem.__cause__
    if absent:
        warnings.warn(
            f"{path} has format version 1, which did not save {', '.join(absent)}. "
            "The model keeps its own numbers there",
            stacklevel=3,
        )
    frames.keep_columns(model, columns)
    for leaf, number in data.items():
        leaf.data = number
    for buffer, numbers in contents.items():
        buffer.data = numbers
    if resume is not None:
        resume()


def _new_data(weights: Arrays, state: State) -> dict[Value, float]:
    """The number that the file gives each leaf."""
    data: dict[Value, float] = {}
    for name, array in weights.items():
        if name not in state.groups:
            raise _other_shape(f"the model has no {name}")
        group = state.groups[name]
        present = data_of(group.thing)
        if array.shape != present.shape:
            raise _other_shape(
                f"{name} is {array.shape} in the file, and {present.shape} in the model"
            )
        if array.dtype.kind not in "iuf" or np.isnan(array).any():
            raise Unfit(f"is damaged: {name} holds something that is not a number")
        array = array.astype(float)
        # An infinity that the model was built with, as in a mask, is no damage.
        if (np.isinf(array) & (array != present)).any() and not group.is_untrained:
            raise Unfit(f"is damaged: {name} holds an infinite weight")
        for leaf, number in zip(group.leaves, array.ravel().tolist(), strict=True):
            if data.setdefault(leaf, number) != number:
                raise _other_shape(f"{name} shares its weights in the model, but not in the file")
    return data


def _new_contents(saved: Arrays, state: State) -> dict[ad.Buffer, Any]:
    """The numbers that the file gives each Buffer."""
    if odd := saved.keys() ^ state.buffers.keys():
        raise _other_shape(f"only one of the two has the Buffer {min(odd)}")
    for name, buffer in state.buffers.items():
        array = saved[name]
        if array.shape != buffer.shape:
            raise _other_shape(
                f"{name} is {array.shape} in the file, and {buffer.shape} in the model"
            )
        if array.dtype != float or (buffer.kind is int and not array.item().is_integer()):
            raise Unfit(f"is damaged: {name} does not fit its Buffer")
    return {buffer: saved[name] for name, buffer in state.buffers.items()}


def _check_activations(arrays: Arrays, state: State) -> None:
    for row in text_in(arrays, "activations", ndim=2):
        if len(row) != 2:
            raise Unfit("is damaged: its activations are not pairs")
        name, saved = row
        if state.activations.get(name, saved) != saved:
            raise Unfit(
                f"was saved from another model: {name} is {saved} in the file, and "
                f"{state.activations[name]} in the model. Build it with the same activation"
            )


def _other_shape(detail: str) -> Unfit:
    return Unfit(f"was saved from a model of another shape: {detail}")
