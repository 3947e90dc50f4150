"""What an optimiser keeps in dicts, nested lists and objects, as JSON: a file holds no pickle.

A dict may be keyed by parameter, or by its `id`. The file has its position in place of either.
Code is not saved. The optimiser that is being filled has its own, in the same place.
"""

import copy
import itertools
import json
import numbers
import types
from collections import deque
from typing import Any

import numpy as np

from autodiff import Buffer, Value
from nn.holders import is_library
from nn.optimisers import Optimizer


class Memories:
    """Writes and reads the attributes of one optimiser."""

    def __init__(self, optimizer: Optimizer) -> None:
        self._params = optimizer.params
        self._positions = {id(parameter): i for i, parameter in enumerate(self._params)}
        self._open = {id(optimizer)}  # The objects being written, which a part may refer back to
        self._has_numbers = False
        self._states: list[tuple[Any, dict[str, Any]]] = []

    def as_text(self, memory: Any) -> str | None:
        """An attribute as JSON; or None, if there is no number in it."""
        self._has_numbers = False
        text = json.dumps(self._encoded(memory))
        return text if self._has_numbers else None

    def from_text(self, text: str, old: Any) -> Any:
        """The attribute, in containers like the `old` one's: a defaultdict stays one."""
        return self._decoded(json.loads(text), old)

    def fill_objects(self) -> None:
        """Give the objects what `from_text` has read. The user may hold them, so they stay."""
        for thing, state in self._states:
            getattr(thing, "__setstate__", vars(thing).update)(state)

    def _encoded(self, thing: Any) -> Any:
        if thing is None or isinstance(thing, str):
            return thing
        if id(thing) in self._positions:
            return {"parameter": self._positions[id(thing)]}
        if type(thing) is int and thing in self._positions:
            return {"id": self._positions[thing]}
        if isinstance(thing, dict):
            return {"dict": [list(map(self._encoded, pair)) for pair in thing.items()]}
        if isinstance(thing, (list, tuple, deque)):
            parts = list(map(self._encoded, thing))
            if isinstance(thing, deque):
                return {"deque": [parts, thing.maxlen]}
            return {"tuple": parts} if isinstance(thing, tuple) else parts
        if isinstance(thing, (Value, Buffer)):
            return {"buffer" if isinstance(thing, Buffer) else "leaf": self._encoded(thing.data)}
        is_array = isinstance(thing, np.ndarray) and thing.dtype.kind in "biuf"
        if is_array or isinstance(thing, (numbers.Real, np.bool_)):
            self._has_numbers = True
            return {"array": thing.tolist()} if is_array else np.asarray(thing).item()
        if not _is_record(thing) or id(thing) in self._open:
            return {"code": None}
        self._open.add(id(thing))
        attributes = self._encoded(thing.__getstate__() or {})
        self._open.remove(id(thing))
        return {"namespace" if type(thing) is types.SimpleNamespace else "object": attributes}

    def _decoded(self, thing: Any, old: Any = None) -> Any:
        match thing:
            case list():
                olds = old if isinstance(old, (list, tuple, deque)) else ()
                padded = itertools.chain(olds, itertools.repeat(None))
                return list(map(self._decoded, thing, padded))
            case {"tuple": parts}:
                return getattr(old, "_make", tuple)(self._decoded(parts, old))
            case {"deque": [parts, longest]}:
                return deque(self._decoded(parts, old), longest)
            case {"dict": pairs}:
                return self._dict(pairs, old if isinstance(old, dict) else {})
            case {"parameter": position}:
                return self._params[position]
            case {"id": position}:
                return id(self._params[position])
            case {"array": entries}:
                return np.array(entries)
            case {"leaf": number}:
                return Value(number)
            case {"buffer": data}:
                return Buffer(self._decoded(data))
            case {"namespace": attributes}:
                return types.SimpleNamespace(
                    **self._decoded(attributes, getattr(old, "__dict__", {}))
                )
            case {"code": _} | {"object": _} if old is None:
                raise LookupError("it holds a function or an object that __init__ did not make")
            case {"code": _}:
                return old
            case {"object": attributes}:
                self._states.append((old, self._decoded(attributes, old.__getstate__())))
                return old
        return thing

    def _dict(self, pairs: Any, old: dict[Any, Any]) -> dict[Any, Any]:
        new = copy.copy(old)
        new.clear()
        for key, part in pairs:
            key = self._decoded(key)
            new[key] = self._decoded(part, old.get(key))
        return new


def _is_record(thing: Any) -> bool:
    """Whether it is an object whose attributes may be state, and not code, a model or a logger."""
    if isinstance(thing, (Optimizer, types.SimpleNamespace)):
        return True
    is_users = not is_library(type(thing).__module__, packages=())
    return is_users and hasattr(thing, "__dict__") and not hasattr(thing, "parameters")
