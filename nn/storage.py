"""A model, and on request its optimiser, to and from an .npz file. The manual gives the format."""

from __future__ import annotations

import copy
import io
import json
import numbers
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Value
from nn import frames
from nn.arrays import data_of
from nn.contents import Contents, Part, Walkable, leaves_in
from nn.optimisers import Optimizer

FORMAT_VERSION = 2
ELSEWHERE = -1  # The position of a parameter that is not the model's, such as one of the loss

Arrays = dict[str, Any]


class Unfit(Exception):
    """What is wrong with a file, as the rest of a sentence that begins with the file's name."""


class State:
    """What there is to save of a model: its groups of leaves, activations and generators."""

    def __init__(self, model: Walkable) -> None:
        contents = Contents(model, lambda module: module._state())
        self.groups: dict[str, Part] = {}
        for group in reversed(contents.groups):
            # Two paths can read alike, as d[1] and d["1"] do. Version 1 kept only the last.
            while group.name in self.groups:
                group = group._replace(name=f"{group.name}'", direct=False)
            self.groups[group.name] = group
        self.groups = dict(reversed(self.groups.items()))
        self.generators = sorted(contents.generators, key=lambda part: part.name)
        self.activations = {
            f"{part.name}.{key}".lstrip("."): activation
            for part in contents.modules
            for key, activation in part.thing._activation_names().items()
        }

    def positions(self, optimizer: Optimizer) -> list[int]:
        """Where each of an optimiser's parameters is, among the leaves in the order of names."""
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"optimizer must be an nn.Optimizer, not {type(optimizer).__name__}")
        leaves = leaves_in(self.groups[name] for name in sorted(self.groups))
        places = {leaf: place for place, leaf in enumerate(leaves)}
        if places.keys().isdisjoint(optimizer.params):
            raise ValueError("the optimiser holds parameters that are not this model's")
        return [places.get(parameter, ELSEWHERE) for parameter in optimizer.params]

    def others(self, optimizer: Optimizer) -> list[Value]:
        """The optimiser's parameters that are not the model's."""
        pairs = zip(optimizer.params, self.positions(optimizer), strict=True)
        return [parameter for parameter, position in pairs if position == ELSEWHERE]


def save(path: str | os.PathLike[str], model: Walkable, optimizer: Optimizer | None) -> None:
    """Write the file."""
    state = State(model)
    arrays: Arrays = {"format_version": FORMAT_VERSION}
    for name, group in state.groups.items():
        # The prefix keeps users' names apart from ours, and from the keywords of np.savez.
        arrays[f"model.{name}"] = data_of(group.thing)
        if np.isinf(arrays[f"model.{name}"]).any() and not group.is_untrained:
            raise ValueError(f"{name} holds an infinite weight, so {path} was not written")
    arrays["activations"] = np.array(list(state.activations.items()), str).reshape(-1, 2)
    arrays["columns"] = np.array(frames.columns_of(model) or (), str)
    if optimizer is not None:
        arrays["optimizer.params"] = state.positions(optimizer)
        arrays["optimizer"] = type(optimizer).__name__
        arrays |= {f"optimizer.{name}": array for name, array in _numbers_of(optimizer).items()}
        arrays["resume.scheduled"] = optimizer._lr_function is not None
        arrays["resume.others"] = ad.Leaves(state.others(optimizer)).data
        if np.isinf(arrays["resume.others"]).any():
            raise ValueError(f"the optimiser holds an infinite weight, so {path} was not written")
        rows = [(part.name, _as_json(part.thing)) for part in state.generators]
        arrays["resume.generators"] = np.array(rows, str).reshape(-1, 2)
    file = io.BytesIO()
    np.savez(file, **arrays)
    ad.write_atomically(path, file.getvalue())


def load(path: str | os.PathLike[str], model: Walkable, optimizer: Optimizer | None) -> None:
    """Fill the model and the optimiser, once the whole file has proved to fit them."""
    state = State(model)
    try:
        version, arrays = _read(Path(path).expanduser().read_bytes())
        weights = _section(arrays, "model.")
        absent = [name for name in state.groups if name not in weights]
        # Version 1 saved only the direct parts.
        lacking = [name for name in absent if version > 1 or state.groups[name].direct]
        if lacking:
            raise _other_shape(f"the file lacks {lacking[0]}")
        data = _new_data(weights, state)
        columns = frames.columns_of(model)
        if version > 1:
            _check_activations(arrays, state)
            columns = tuple(_text(arrays, "columns", ndim=1)) or None
        settings, generators = {}, []
        if optimizer is not None:
            settings = _new_settings(arrays, state, optimizer)
            _check_schedule(arrays, optimizer)
            data |= _new_others(arrays, state.others(optimizer))
            generators = _new_generators(arrays, state)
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
    for generator, generator_state in generators:
        generator.bit_generator.state = generator_state
    if optimizer is not None and optimizer._lr_function is not None:
        optimizer._lr.data = settings.pop("lr")  # Setting `lr` would end the schedule.
    for name, setting in settings.items():
        if isinstance(buffer := getattr(optimizer, name), ad.Buffer):
            buffer.data = setting
        else:
            setattr(optimizer, name, setting)


def _read(content: bytes) -> tuple[int, Arrays]:
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            version = file["format_version"].item()
            if version < 1 or version != int(version):
                raise ValueError(f"there is no format version {version}")
            since_2 = ("optimizer", "resume.", "activations", "columns") if version > 1 else ()
            ours = ("model.", *since_2)
            names = [name for name in file if name.startswith(ours) and version <= FORMAT_VERSION]
            arrays = {name: np.asarray(file[name]) for name in names}
    except Exception as error:  # A damaged archive fails in many ways, in zipfile, zlib and NumPy.
        raise Unfit("is truncated, damaged, or not a file that save() wrote") from error
    if version > FORMAT_VERSION:
        raise Unfit(
            f"has format version {version}, but this release reads up to version "
            f"{FORMAT_VERSION}: upgrade scalar-autodiff"
        )
    return version, arrays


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


def _check_activations(arrays: Arrays, state: State) -> None:
    for row in _text(arrays, "activations", ndim=2):
        if len(row) != 2:
            raise Unfit("is damaged: its activations are not pairs")
        name, saved = row
        if state.activations.get(name, saved) != saved:
            raise Unfit(
                f"was saved from another model: {name} is {saved} in the file, and "
                f"{state.activations[name]} in the model. Build it with the same activation"
            )


def _numbers_of(optimizer: Optimizer) -> Arrays:
    """An optimiser's attributes that are numbers, or arrays or flat lists of numbers."""
    arrays = {"lr": np.asarray(optimizer.lr)}
    for name, part in optimizer.__getstate__().items():
        part = part.data if isinstance(part, ad.Buffer) else part
        entries = part if isinstance(part, (list, tuple)) else [part]
        is_array = isinstance(part, np.ndarray)
        if name != "_lr" and (is_array or all(isinstance(x, numbers.Real) for x in entries)):
            arrays[name] = np.asarray(part)
    return {name: array for name, array in arrays.items() if array.dtype.kind in "biuf"}


def _new_settings(arrays: Arrays, state: State, optimizer: Optimizer) -> dict[str, Any]:
    """The value that the file gives each of the optimiser's attributes."""
    positions = state.positions(optimizer)
    if "optimizer" not in arrays:
        raise Unfit("holds no optimiser: load it without one, or save(path, optimizer)")
    kind = _text(arrays, "optimizer", ndim=0)
    if kind != type(optimizer).__name__:
        raise Unfit(f"holds the state of {kind}, not of {type(optimizer).__name__}")
    saved, present = _section(arrays, "optimizer."), _numbers_of(optimizer)
    if not np.array_equal(saved.pop("params", ()), positions):
        raise Unfit("holds an optimiser of other parameters, or of these in another order")
    unset = {name for name, part in vars(optimizer).items() if part is None}
    if odd := (saved.keys() ^ present.keys()) - unset:
        raise Unfit(f"holds another kind of {kind}: only one of the two has {min(odd)}")
    settings = {}
    for name, array in saved.items():
        old = getattr(optimizer, name)
        may_grow = old is None or isinstance(old, list)
        fits = array.dtype.kind in "biuf" and (may_grow or array.shape == present[name].shape)
        if not fits or np.isnan(array).any() or not _is_in_range(name, array):
            raise Unfit(f"is damaged: its {name} does not fit the optimiser")
        if isinstance(old, (list, tuple)):
            settings[name] = type(old)(array.ravel().tolist())
        else:
            settings[name] = array if array.ndim else array.item()
    return settings


def _check_schedule(arrays: Arrays, optimizer: Optimizer) -> None:
    """A schedule is code, which the file cannot hold."""
    was_scheduled = np.array_equal(arrays.get("resume.scheduled"), True)  # type: ignore[arg-type]
    if was_scheduled != (optimizer._lr_function is not None):
        kind = "the same function" if was_scheduled else "a number"
        raise Unfit(
            f"was saved {'with' if was_scheduled else 'without'} a schedule: make the optimiser "
            f"with {kind} as its lr. To change that, set optimizer.lr after loading"
        )


def _new_others(arrays: Arrays, others: list[Value]) -> dict[Value, float]:
    """The number that the file gives each parameter that is not the model's."""
    array = arrays.get("resume.others", np.zeros(0))
    if array.shape != (len(others),) or array.dtype != float or not np.isfinite(array).all():
        raise Unfit("is damaged: resume.others does not fit the optimiser")
    return dict(zip(others, array.tolist(), strict=True))


def _as_json(generator: np.random.Generator) -> str:
    return json.dumps(generator.bit_generator.state, default=np.ndarray.tolist)


def _new_generators(arrays: Arrays, state: State) -> list[tuple[Any, Any]]:
    """Each of the model's generators, with the state that the file gives it."""
    rows = _text(arrays, "resume.generators", ndim=2)
    if any(len(row) != 2 for row in rows):
        raise Unfit("is damaged: its generators are not pairs")
    saved, present = [name for name, _ in rows], [part.name for part in state.generators]
    if saved != present:
        raise Unfit(
            f"has the random generators {saved}, but the model has {present}. "
            "Build it in the same way, with the same parts sharing an rng"
        )
    pairs = []
    for part, (name, text) in zip(state.generators, rows, strict=True):
        trial = copy.deepcopy(part.thing.bit_generator)
        try:
            trial.state = json.loads(text)
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            kind = type(trial).__name__
            raise Unfit(f"holds no state of a {kind} generator for {name}") from error
        pairs.append((part.thing, trial.state))
    return pairs


def _is_in_range(name: str, array: Any) -> bool:
    """Whether our own optimisers could hold this. A subclass's attributes may be anything."""
    if name in ("lr", "steps", "eps", "momentum", "betas") and (array < 0).any():
        return False
    if name == "steps" and (array != array.round()).any():
        return False
    return name not in ("lr", "steps", "state") or bool(np.isfinite(array).all())


def _section(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def _text(arrays: Arrays, name: str, ndim: int) -> Any:
    if name not in arrays or arrays[name].dtype.kind != "U" or arrays[name].ndim != ndim:
        raise Unfit(f"is damaged: the entry {name} is missing, or is not text")
    return arrays[name].tolist()


def _other_shape(detail: str) -> Unfit:
    return Unfit(f"was saved from a model of another shape: {detail}")
