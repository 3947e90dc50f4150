"""What a file holds besides the model, so that training resumes exactly."""

import copy
import json
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Value
from nn.archive import Arrays, Unfit, section, text_in
from nn.memories import Memories
from nn.optimisers import Optimizer

ELSEWHERE = -1  # The position of a parameter that is not the model's, such as one of the loss


class Training:
    """An optimiser, with its model's leaves in the order of their names, and its generators."""

    def __init__(
        self, optimizer: Optimizer, leaves: list[Value], generators: dict[str, Any]
    ) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"optimizer must be an nn.Optimizer, not {type(optimizer).__name__}")
        places = {leaf: place for place, leaf in enumerate(leaves)}
        if places.keys().isdisjoint(optimizer.params):
            raise ValueError("the optimiser holds parameters that are not this model's")
        self._optimizer, self._generators = optimizer, dict(generators)
        for name, part in vars(optimizer).items():
            if isinstance(part, np.random.Generator) and part not in generators.values():
                self._generators[f"optimizer.{name}"] = part
        self._positions = [places.get(parameter, ELSEWHERE) for parameter in optimizer.params]
        self._others = ad.Leaves(leaf for leaf in optimizer.params if leaf not in places)

    def arrays(self, path: object) -> Arrays:
        """What to write."""
        optimizer = self._optimizer
        if np.isinf(self._others.data).any():
            raise ValueError(f"the optimiser holds an infinite weight, so {path} was not written")
        generators = [(name, _as_json(self._generators[name])) for name in sorted(self._generators)]
        plain = _numbers_of(optimizer)
        memories = _memories_of(optimizer, but=plain)
        return {
            "optimizer.params": self._positions,
            "optimizer": type(optimizer).__name__,
            **{f"optimizer.{name}": array for name, array in plain.items()},
            **{f"resume.memory.{name}": text for name, text in memories.items()},
            "resume.scheduled": optimizer._lr_function is not None,
            "resume.others": self._others.data,
            "resume.generators": np.array(generators, str).reshape(-1, 2),
        }

    def reader(self, arrays: Arrays) -> Callable[[], None]:
        """Check that a file fits. Return the function that takes on its numbers."""
        optimizer = self._optimizer
        memories = Memories(optimizer)
        settings = _new_settings(arrays, optimizer, self._positions, memories)
        _check_schedule(arrays, optimizer)
        others = arrays.get("resume.others", np.zeros(0))
        fits = others.shape == (len(self._others.values),) and others.dtype == float
        if not (fits and np.isfinite(others).all()):
            raise Unfit("is damaged: resume.others does not fit the optimiser")
        generators = _new_generators(arrays, self._generators)

        def resume() -> None:
            self._others.data = others
            memories.fill_objects()
            for generator, state in generators:
                generator.bit_generator.state = state
            if optimizer._lr_function is not None:
                optimizer._lr.data = settings.pop("lr")  # Setting `lr` would end the schedule.
            for name, setting in settings.items():
                if isinstance(buffer := getattr(optimizer, name), ad.Buffer):
                    buffer.data = setting
                else:
                    setattr(optimizer, name, setting)

        return resume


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


def _memories_of(optimizer: Optimizer, but: Arrays) -> dict[str, str]:
    """Its other attributes that have numbers in them, as JSON."""
    memories, done = Memories(optimizer), {"params", "_lr", *but}
    others = {name: x for name, x in optimizer.__getstate__().items() if name not in done}
    texts = {name: memories.as_text(part) for name, part in others.items()}
    return {name: text for name, text in texts.items() if text is not None}


def _new_memories(arrays: Arrays, optimizer: Optimizer, memories: Memories) -> dict[str, Any]:
    attributes, new = optimizer.__getstate__(), {}
    for name, text in section(arrays, "resume.memory.").items():
        try:
            new[name] = memories.from_text(text.item(), attributes.get(name))
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise Unfit(f"has an optimiser whose {name} does not fit this one: {error}") from error
    return new


def _new_settings(
    arrays: Arrays, optimizer: Optimizer, positions: list[int], memories: Memories
) -> dict[str, Any]:
    """The value that the file gives each of the optimiser's attributes."""
    if "optimizer" not in arrays:
        raise Unfit("holds no optimiser: load it without one, or save(path, optimizer)")
    kind = text_in(arrays, "optimizer", ndim=0)
    if kind != type(optimizer).__name__:
        raise Unfit(f"holds the state of {kind}, not of {type(optimizer).__name__}")
    saved, present = section(arrays, "optimizer."), _numbers_of(optimizer)
    if not np.array_equal(saved.pop("params", ()), positions):
        raise Unfit("holds an optimiser of other parameters, or of these in another order")
    # What is None, or an empty container, may have become another kind of thing as it trained.
    settings, attributes = _new_memories(arrays, optimizer, memories), optimizer.__getstate__()
    unset = {name for name, x in attributes.items() if x is None or isinstance(x, (list, dict))}
    odd = (saved.keys() ^ present.keys()) - unset
    odd |= settings.keys() - attributes.keys()
    if odd:
        raise Unfit(f"holds another kind of {kind}: only one of the two has {min(odd)}")
    for name, array in saved.items():
        old = getattr(optimizer, name)
        may_grow = name not in present or isinstance(old, list)
        fits = array.dtype.kind in "biuf" and (may_grow or array.shape == present[name].shape)
        if not fits or np.isnan(array).any() or not _is_in_range(name, array):
            raise Unfit(f"is damaged: its {name} does not fit the optimiser")
        if isinstance(old, (list, tuple)):
            settings[name] = type(old)(array.ravel().tolist())
        else:
            settings[name] = array if array.ndim else array.item()
    return settings


def _is_in_range(name: str, array: Any) -> bool:
    """Whether our own optimisers could hold this. A subclass's attributes may be anything."""
    if name in ("lr", "steps", "eps", "momentum", "betas") and (array < 0).any():
        return False
    if name == "steps" and (array != array.round()).any():
        return False
    return name not in ("lr", "steps", "state") or bool(np.isfinite(array).all())


def _check_schedule(arrays: Arrays, optimizer: Optimizer) -> None:
    """A schedule is code, which the file cannot hold."""
    was_scheduled = np.array_equal(arrays.get("resume.scheduled"), True)  # type: ignore[arg-type]
    if was_scheduled != (optimizer._lr_function is not None):
        kind = "the same function" if was_scheduled else "a number"
        raise Unfit(
            f"was saved {'with' if was_scheduled else 'without'} a schedule: make the optimiser "
            f"with {kind} as its lr. To change that, set optimizer.lr after loading"
        )


def _as_json(generator: np.random.Generator) -> str:
    return json.dumps(generator.bit_generator.state, default=np.ndarray.tolist)


def _new_generators(arrays: Arrays, generators: dict[str, Any]) -> list[tuple[Any, Any]]:
    """Each of the model's generators, with the state that the file gives it."""
    rows = text_in(arrays, "resume.generators", ndim=2)
    if any(len(row) != 2 for row in rows):
        raise Unfit("is damaged: its generators are not pairs")
    saved, present = [name for name, _ in rows], sorted(generators)
    if saved != present:
        raise Unfit(
            f"has the random generators {saved}, but the model has {present}. "
            "Build it in the same way, with the same parts sharing an rng"
        )
    pairs = []
    for name, text in rows:
        trial = copy.deepcopy(generators[name].bit_generator)
        try:
            trial.state = json.loads(text)
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            kind = type(trial).__name__
            raise Unfit(f"holds no state of a {kind} generator for {name}") from error
        pairs.append((generators[name], trial.state))
    return pairs
