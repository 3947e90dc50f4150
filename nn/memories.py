"""An optimiser's dicts and nested lists as JSON, since a file holds no pickle.

They may be keyed by parameter, or by its `id`. The file has its position in place of either.
"""

import copy
import json
import numbers
from collections import deque
from typing import Any

import numpy as np

from autodiff import Buffer, Value

KINDS = list, tuple, deque, dict, Value


class Memories:
    """Writes and reads the attributes of an optimiser that has these parameters."""

    def __init__(self, params: list[Value]) -> None:
        self._params = params
        self._positions = {id(parameter): i for i, parameter in enumerate(params)}

    def as_text(self, name: str, memory: Any) -> str | None:
        """An attribute as JSON; or None, if it holds code or modules, and no number of its own."""
        self._has_numbers, self._strangers = False, list[Any]()
        text = json.dumps(self._encoded(memory))
        if self._strangers and self._has_numbers:
            raise TypeError(
                f"the optimiser's {name} holds {self._strangers[0]!r:.40}, which cannot "
                "be saved: keep its numbers in lists, tuples, dicts and arrays"
            )
        return None if self._strangers else text

    def from_text(self, text: str, old: Any) -> Any:
        """The attribute, in a container like the `old` one: a defaultdict stays one."""
        new = self._decoded(json.loads(text))
        if not (isinstance(old, (dict, deque)) and isinstance(new, (dict, list))):
            return new
        twin: Any = copy.copy(old)
        twin.clear()
        (twin.update if isinstance(old, dict) else twin.extend)(new)
        return twin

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
            return {"tuple": parts} if isinstance(thing, tuple) else parts
        if isinstance(thing, (Value, Buffer)):
            return {"buffer" if isinstance(thing, Buffer) else "leaf": self._encoded(thing.data)}
        is_array = isinstance(thing, np.ndarray) and thing.dtype.kind in "biuf"
        if is_array or isinstance(thing, (numbers.Real, np.bool_)):
            self._has_numbers = True
            return {"array": thing.tolist()} if is_array else np.asarray(thing).item()
        self._strangers.append(thing)
        return None

    def _decoded(self, thing: Any) -> Any:
        match thing:
            case list():
                return list(map(self._decoded, thing))
            case {"parameter": position}:
                return self._params[position]
            case {"id": position}:
                return id(self._params[position])
            case {"dict": pairs}:
                return dict(self._decoded(pairs))
            case {"tuple": parts}:
                return tuple(self._decoded(parts))
            case {"array": entries}:
                return np.array(entries)
            case {"leaf": number}:
                return Value(number)
            case {"buffer": data}:
                return Buffer(self._decoded(data))
        return thing
