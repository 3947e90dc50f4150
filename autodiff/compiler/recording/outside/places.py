"""The kinds of place in which something can change. Each can be read, compared and put back."""

# ruff: noqa: D102  (`Place` describes the methods.)

import contextlib
import io
import operator
import os
import pickle
import random
import types
from collections import OrderedDict
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from autodiff.core.backstage.coercion import Number
from autodiff.functions.state import Buffer

MISSING: Any = object()
PLAIN = frozenset(
    [float, int, bool, complex, str, bytes, type(None), range, *np.sctypeDict.values()]
)
PLAIN -= {np.void, np.object_}
GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)


def is_same(a: Any, b: Any) -> bool:
    """Whether no code could tell two things apart, other than by `is`. 1 is not 1.0 or True."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(is_same, a, b))
    if type(a) is types.MethodType:
        return bool(a == b)
    return type(a) in PLAIN and (a == b if type(a) is int else repr(a) == repr(b))


def item_path(path: str, key: Any) -> str:
    """The path of an item. A Value cannot be asked for its text while a function is traced."""
    return f"{path}[{key!r}]" if type(key) in PLAIN else f"{path}[...]"


class Place:
    """A part of `thing` that can change."""

    verb = "changes"
    way_out = (
        "return what is new and store it outside, pass it as an argument, "
        "or keep a number in an ad.Buffer or in a Value's .data"
    )

    def __init__(self, path: str, thing: Any) -> None:
        self.path, self.thing = path, thing

    def read(self) -> Any:
        """A record of what is here now."""
        raise NotImplementedError

    def difference(self, old: Any) -> str | None:
        """The path of something that is not as in this record."""
        return None if self.read() == old else self.path

    def write(self, old: Any) -> None:
        """Make it as in this record."""

    def only_filled_caches(self, old: Any) -> bool:
        """Whether the difference from this record is a library's own business."""
        return False


class Setting(Place):
    """What a function of no arguments gives, such as a logger's level."""

    def read(self) -> Any:
        return self.thing()

    def difference(self, old: Any) -> str | None:
        return None if is_same(self.read(), old) else self.path


class Attribute(Place):
    """One attribute that is in no dict: a slot, a cell's contents, a function's code."""

    def __init__(self, path: str, thing: Any, name: str) -> None:
        self.path, self.thing, self.name = path, thing, name

    def read(self) -> Any:
        try:
            return object.__getattribute__(self.thing, self.name)
        except (AttributeError, ValueError):  # An empty cell raises the second.
            return MISSING

    def difference(self, old: Any) -> str | None:
        return None if is_same(self.read(), old) else self.path

    def write(self, old: Any) -> None:
        if old is MISSING:
            object.__delattr__(self.thing, self.name)
        else:
            object.__setattr__(self.thing, self.name, old)


class Variable(Attribute):
    """One name in a module's globals."""

    def read(self) -> Any:
        return self.thing.get(self.name, MISSING)

    def write(self, old: Any) -> None:
        if old is MISSING:
            del self.thing[self.name]
        else:
            self.thing[self.name] = old


class Namespace(Place):
    """Those attributes in the dict of an object, a class or a module that are `wanted`."""

    def __init__(self, path: str, thing: Any, wanted: Callable[[str, Any], bool]) -> None:
        self.path, self.thing, self.wanted = path, thing, wanted
        is_class = issubclass(type(thing), type)
        self.names: Any = vars(thing) if is_class else object.__getattribute__(thing, "__dict__")
        self.followed: set[str] = set()

    def read(self) -> Any:
        followed, every = self.followed, self.names.copy()
        if every.keys() <= followed:
            return every
        return {name: x for name, x in every.items() if name in followed or self.wanted(name, x)}

    def difference(self, old: Any) -> str | None:
        return next((f"{self.path}.{name}" for name in self._changed(old)), None)

    def write(self, old: Any) -> None:
        for name in self._changed(old):
            self.put(name, old.get(name, MISSING))

    def put(self, name: str, part: Any) -> None:
        """Set or delete an attribute, and run none of the user's code."""
        if type(self.names) is dict:
            Variable(name, self.names, name).write(part)
        elif part is MISSING:
            type.__delattr__(self.thing, name)
        else:
            type.__setattr__(self.thing, name, part)

    def _changed(self, old: Any) -> list[str]:
        new = self.read()
        if type(self.thing) is types.ModuleType:  # An import adds a module to its package.
            new = {n: x for n, x in new.items() if n in old or type(x) is not types.ModuleType}
        return [n for n in old | new if not is_same(old.get(n, MISSING), new.get(n, MISSING))]


class Items(Place):
    """All that is in a list, a deque or a set."""

    def __init__(self, path: str, thing: Any, base: Any) -> None:
        self.path, self.thing, self.base = path, thing, base  # A subclass's methods are not run.

    def read(self) -> Any:
        return list.copy(self.thing) if self.base is list else list(self.base.__iter__(self.thing))

    def difference(self, old: Any) -> str | None:
        new = self.read()
        if len(new) != len(old):
            return self.path
        if all(map(operator.is_, new, old)):
            return None
        changed = (i for i in range(len(old)) if not is_same(new[i], old[i]))
        return next((self._path_of(old, i) for i in changed), None)

    def write(self, old: Any) -> None:
        self.base.clear(self.thing)
        (set.update if self.base is set else self.base.extend)(self.thing, old)

    def _path_of(self, old: Any, i: int) -> str:
        return self.path if self.base is set else f"{self.path}[{i}]"


class Entries(Items):
    """All that is in a dict, in order: the keys, and then the values."""

    def __init__(self, path: str, thing: Any) -> None:
        super().__init__(path, thing, OrderedDict if isinstance(thing, OrderedDict) else dict)

    def read(self) -> Any:
        return [*self.base.keys(self.thing), *self.base.values(self.thing)]

    def write(self, old: Any) -> None:
        self.base.clear(self.thing)
        for key, part in zip(old, old[len(old) // 2 :], strict=False):
            self.base.__setitem__(self.thing, key, part)

    def _path_of(self, old: Any, i: int) -> str:
        return item_path(self.path, old[i % (len(old) // 2)])


class Array(Place):
    """An array's bytes. So NaN equals itself, and objects go by their addresses."""

    def read(self) -> Any:
        array = self.thing
        kept = array.copy() if array.dtype.hasobject else None
        return array.shape, array.dtype, array.tobytes(), kept

    def difference(self, old: Any) -> str | None:
        array, (shape, dtype, contents, _) = self.thing, old
        if array.shape != shape or array.dtype != dtype:
            return self.path
        is_large = len(contents) > 4096 and array.flags.c_contiguous  # Then a copy is dear.
        return None if contents.startswith(array if is_large else array.tobytes()) else self.path

    def write(self, old: Any) -> None:
        shape, dtype, contents, kept = old
        if self.thing.shape != shape:
            self.thing.resize(shape, refcheck=False)
        if self.thing.flags.writeable:  # If not, it is a view of an array that is put back too.
            self.thing[...] = np.ndarray(shape, dtype, contents) if kept is None else kept


class Environment(Place):
    """The environment variables."""

    def read(self) -> Any:
        return self.thing._data.copy()  # A hundred times quicker than decoding them

    def write(self, old: Any) -> None:
        variables = {os.fsdecode(name): os.fsdecode(text) for name, text in old.items()}
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)


class RandomState(Place):
    """The state of a random generator, or of the one behind `random` or `np.random`."""

    verb = "draws from"
    way_out = "draw with ad.uniform(rng) or ad.normal(rng), or pass the draws as an argument"

    def read(self) -> Any:
        rng = getattr(self.thing, "bit_generator", self.thing)
        if rng is random or isinstance(rng, random.Random):
            return pickle.dumps(rng.getstate())
        is_legacy = self.thing is np.random or isinstance(rng, np.random.RandomState)
        return pickle.dumps(self.thing.get_state(legacy=False) if is_legacy else rng.state)

    def write(self, old: Any) -> None:
        state = pickle.loads(old)
        if hasattr(self.thing, "setstate"):
            self.thing.setstate(state)
        elif hasattr(self.thing, "set_state"):
            self.thing.set_state(state)
        else:
            getattr(self.thing, "bit_generator", self.thing).state = state


class Pickled(Place):
    """A library's object, known by its pickle. One that has none is known only by identity."""

    def read(self) -> Any:
        attributes = getattr(self.thing, "__dict__", {})
        filled = {name: x for name, x in attributes.items() if not self._is_empty_cache(name, x)}
        return *pickle_of(self.thing), set(filled), pickle_of(filled)[0]

    def difference(self, old: Any) -> str | None:
        return None if old[0] is None or pickle_of(self.thing)[0] == old[0] else self.path

    def write(self, old: Any) -> None:
        twin = _Unpickler(old[0], old[1]).load()
        if isinstance(self.thing, np.ndarray):
            self.thing[...] = twin
        elif hasattr(twin, "__dict__"):
            vars(self.thing).clear()
            vars(self.thing).update(vars(twin))
        elif hasattr(twin, "__setitem__"):  # A bytearray, or an array.array
            self.thing[:] = twin

    def only_filled_caches(self, old: Any) -> bool:
        attributes = getattr(self.thing, "__dict__", {})
        rest = {n: x for n, x in attributes.items() if n in old[2] or not self._is_private(n)}
        is_filled = len(rest) < len(attributes)
        return is_filled and old[3] is not None and pickle_of(rest)[0] == old[3]

    def _is_private(self, name: str) -> bool:
        return name[0] == "_" or isinstance(getattr(type(self.thing), name, None), cached_property)

    def _is_empty_cache(self, name: str, part: Any) -> bool:
        return self._is_private(name) and (part is None or (type(part) is dict and not part))


def _kept(address: int) -> None:
    """Stands in a pickle for something that is kept beside it."""


class _Pickler(pickle.Pickler):
    """Leaves out Values, generators and functions, which the walk treats in its own way."""

    apart = (Number, Buffer, *GENERATORS, types.FunctionType, types.ModuleType, np.ufunc, type)
    kept: list[Any]

    def reducer_override(self, thing: Any) -> Any:
        if thing is _kept or not issubclass(type(thing), self.apart):
            return NotImplemented
        self.kept.append(thing)
        return _kept, (id(thing),)


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, kept: list[Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._kept = {id(thing): thing for thing in kept}

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._kept.get if found is _kept else found


def pickle_of(thing: Any) -> tuple[bytes | None, list[Any]]:
    """A pickle to compare, if the thing has one, and the parts that were left out of it."""
    pickler = _Pickler(file := io.BytesIO(), protocol=5)
    pickler.kept = []
    with contextlib.suppress(Exception):  # An object may refuse in any way at all.
        pickler.dump(thing)
        return file.getvalue(), pickler.kept
    return None, pickler.kept
