"""Attributes that no code names, but in which `nn` looks for leaves and modules."""

import functools
import gc
import types
from typing import Any

import numpy as np

from autodiff.compiler.recording.outside.code import Owner, module_of, names_in, owner_of
from autodiff.compiler.recording.outside.places import PLAIN
from autodiff.core.backstage.coercion import Number
from autodiff.core.value import Value
from autodiff.functions.state import Buffer


@functools.lru_cache(maxsize=1024)
def is_nns(kind: type) -> bool:
    """Whether a class is one of `nn`'s, or comes from one."""
    return any(owner_of(base.__module__) is Owner.NN for base in kind.__mro__)


def holds_leaves(thing: Any) -> bool:
    """Whether there is a leaf, a Buffer or a module in this thing, however deep."""
    found, seen = [thing], set()
    for part in found:  # The list grows while we walk it.
        kind: Any = type(part)
        if kind in PLAIN or id(part) in seen:
            continue
        seen.add(id(part))
        if issubclass(kind, Number):
            if issubclass(kind, Value) and part.op is None:
                return True
        elif kind is Buffer or (is_nns(kind) and callable(part)):
            return True
        elif not PLAIN.issuperset(map(type, parts := _parts_of(part))):
            found += parts
    return False


def _parts_of(thing: Any) -> list[Any]:
    if isinstance(thing, np.ndarray):
        return list(thing.flat) if thing.dtype == object else []
    if isinstance(thing, types.FunctionType):
        is_users = owner_of(module_of(thing.__globals__)) is Owner.USER
        named = names_in(thing.__code__).globals if is_users else ()
        enclosed = [thing.__closure__, thing.__defaults__, thing.__kwdefaults__, vars(thing)]
        return enclosed + [thing.__globals__.get(name) for name in named]
    if isinstance(thing, (type, types.ModuleType, types.FrameType, types.GeneratorType)):
        return []
    if owner_of(type(thing).__module__) in (Owner.LIBRARY, Owner.AUTODIFF):
        if isinstance(thing, (list, tuple)):
            return list(thing)
        return list(filter(callable, getattr(thing, "__dict__", {}).values()))
    return gc.get_referents(thing)


class Unnamed:
    """An attribute with no leaves in it, such as a list of losses. It may change, but gain none."""

    def __init__(self, path: str, names: Any, name: str) -> None:
        self.path, self._names, self._name = path, names, name
        self._part = names[name]
        self._size = _size_of(self._part)

    def has_gained_leaves(self) -> bool:
        """Whether something with leaves has been put in its place, or added to it."""
        part = self._names.get(self._name)
        size = _size_of(part)
        if part is self._part and size == self._size:
            return False
        has_grown = part is self._part and type(part) is list and size > self._size
        if holds_leaves(part[self._size :] if has_grown else part):
            return True
        self._part, self._size = part, size
        return False


def _size_of(thing: Any) -> int:
    if issubclass(type(thing), (list, dict, set)):
        return len(thing)
    return len(vars(thing)) if type(thing) is types.SimpleNamespace else 0
