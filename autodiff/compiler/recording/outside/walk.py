"""From a function to all the places that it can read or change."""

import argparse
import collections
import contextvars
import copy
import dataclasses
import datetime
import functools
import gc
import importlib.util
import inspect
import io
import logging
import operator
import os
import random
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from autodiff.arrays.array import Array
from autodiff.compiler.recording.outside import forbidden, places
from autodiff.compiler.recording.outside.code import (
    Owner,
    is_users_value,
    module_of,
    names_in,
    owner_of,
)
from autodiff.compiler.recording.outside.leaves import Unnamed, holds_leaves, is_nns
from autodiff.compiler.recording.outside.places import MISSING, PLAIN, Namespace, Place
from autodiff.core.backstage.coercion import Number
from autodiff.core.operation import Operation
from autodiff.core.value import Value
from autodiff.functions.state import Leaves

Put = Callable[[Any], None] | None  # How to put another thing where this one was found

CONSTRUCTORS = ("__init__", "__post_init__", "__new__")
# Special methods that count only if some code asks for them. All others count as reached.
ON_DEMAND = {*CONSTRUCTORS, "__repr__", "__eq__", "__hash__", "__init_subclass__", "__del__"}
ON_DEMAND |= {"__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__deepcopy__"}
REFLECTING: list[Any] = [copy.copy, copy.deepcopy, operator.attrgetter, operator.methodcaller]
REFLECTING += [dataclasses.asdict, dataclasses.astuple, dataclasses.replace, inspect.getmembers]
NUMPY_FILES = {"load", "loadtxt", "genfromtxt", "fromfile", "save", "savez", "savetxt", "tofile"}
RECORDS = (types.SimpleNamespace, argparse.Namespace)
FIELD: type = type(forbidden.Guarded.put)  # What gives a namedtuple's item by name
CONSTANTS = (types.CodeType, FIELD, np.dtype, datetime.date, datetime.timedelta, forbidden.Guard)
# Python's wrappers, and the attributes in which they keep what they wrap
WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinFunctionType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    type(functools.cache(len)): ("__wrapped__",),
}
VIEWS: tuple[type, ...] = (
    types.MappingProxyType,
    type({}.keys()),
    type({}.values()),
    type({}.items()),
    np.ufunc,
)


class Walk:
    """All that some roots lead to. An attribute is followed once any code reached names it.

    Attributes:
        reached: Every object met, by id. Numbers in containers are left out.
        places: Where something can change.
        generators: The random generators, whose state matters only during a trace.
        unnamed: The attributes that matter only if they gain leaves.
        guarded: The iterators, and the like.
        names: The attributes that the user's code names.
        not_imported: Modules that some code imports, but has not yet.
        identifies: Whether the user's code can tell one Value from another of the same number.
        dtype_tester: Some code of the user's that looks at an array's dtype, if any does.
        may_do_io: Whether a forbidden call is within reach.
        objection: Why the roots cannot be traced at all, if so.
    """

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.reached: dict[int, Any] = {}
        self.places: list[Place] = []
        self.generators: list[Place] = []
        self.unnamed: list[Unnamed] = []
        self.guarded: list[forbidden.Guarded] = []
        self.names: set[str] = set()
        self.not_imported: list[str] = []
        self.calls_libraries = self.may_do_io = self.identifies = False
        self.dtype_tester: types.CodeType | None = None
        self.objection: str | None = None
        self._nn_names: set[str] = set()
        self._reflects = self._seeks_leaves = False
        self._among_values: list[Iterable[Any]] = []  # Each collection that holds a Value
        self._bypasser: types.CodeType | None = None
        self._packages = set(map(_package_of, roots.values()))
        self._variables: set[tuple[int, str]] = set()
        self._namespaces: dict[int, Namespace] = {}
        self._libraries: list[tuple[str, types.ModuleType]] = []
        self._slots: list[places.Attribute] = []
        self._queue: collections.deque[tuple[str, Any, Put]] = collections.deque()

        self._queue += [(path, thing, None) for path, thing in roots.items()]
        self._patches = {name: x for name, x in vars(Value).items() if self._is_patch(x)}
        while self._queue:
            while self._queue:
                self._visit(*self._queue.popleft())
            self._follow_names()
        self._finish()

    @functools.cached_property
    def values(self) -> set[Value]:
        """The Values that were reached."""
        return {x for parts in self._among_values for x in parts if issubclass(type(x), Value)}

    def is_users(self, module_name: str) -> bool:
        """Whether a module is the user's."""
        return self._owner(module_name) is Owner.USER

    def _owner(self, module_name: Any) -> Owner:
        owner = owner_of(str(module_name))
        is_own = owner is Owner.LIBRARY and module_name.partition(".")[0] in self._packages
        return Owner.USER if is_own else owner

    def _is_patch(self, member: Any) -> bool:
        """Whether the user gave this to the class, as by `Value.leaky = lambda self: ...`."""
        function = getattr(member, "fget", member)
        return inspect.isfunction(function) and self.is_users(module_of(function.__globals__))

    def _add(self, path: str, thing: Any, put: Put = None) -> None:
        if type(thing) not in PLAIN:
            self._queue.append((path, thing, put))

    def _watch(self, place: places.Attribute) -> None:
        self.places.append(place)
        self._add(place.path, place.read(), place.write)

    def _meet(self, module_name: Any) -> None:
        """Note that code of this module may be called."""
        self.calls_libraries |= self._owner(module_name) is Owner.LIBRARY

    # Each kind of thing

    def _visit(self, path: str, thing: Any, put: Put) -> None:
        kind: Any = type(thing)  # `isinstance` would believe a stand-in's `__class__`.
        if issubclass(kind, Number):
            self._among_values += [[thing]] if issubclass(kind, Value) else []
            if not is_users_value(kind):
                return
        if deed := self._deed_of(path, thing):
            self._guard(path, thing, put, deed)
        if id(thing) in self.reached or thing is MISSING or thing is sys.modules:
            return
        self.reached[id(thing)] = thing
        if deed or kind in PLAIN or issubclass(kind, CONSTANTS):
            return
        if callable(thing):
            self._reflects |= any(x is thing or x is kind for x in REFLECTING)
        if kind is types.FunctionType:
            self._visit_function(path, thing)
        elif issubclass(kind, types.ModuleType):
            self._visit_module(path, thing)
        elif issubclass(kind, type):
            self._visit_class(thing, CONSTRUCTORS)
        elif issubclass(kind, (list, tuple, dict, set, frozenset, collections.deque)):
            self._visit_container(path, thing)
        elif kind in (np.ndarray, np.memmap, Array):
            self.places.append(places.Array(path, thing))
            if thing.dtype == object:
                self._add_items(f"{path}.flat", None, thing.ravel().tolist())
        elif kind in WRAPPERS:
            self._visit_wrapper(path, thing)
        elif kind in VIEWS:
            for part in gc.get_referents(thing):
                if kind is not np.ufunc or inspect.isfunction(part):
                    self._add(path, part)
        elif kind is weakref.ref:
            self._add(f"{path}()", thing())
        elif issubclass(kind, places.GENERATORS):
            if issubclass(kind, random.SystemRandom):
                self.may_do_io = True
            else:
                self.generators.append(places.RandomState(path, thing))
        else:
            self._visit_object(path, thing)

    def _deed_of(self, path: str, thing: Any) -> forbidden.Deed | None:
        """What using this thing would do, if that can be neither put back nor seen as a call."""
        kind = type(thing)
        if kind is functools.partial:
            return forbidden.deed_of(thing.func)
        if not hasattr(kind, "__next__") or kind is forbidden.Guard:
            return None
        if issubclass(kind, io.IOBase) and (thing.closed or thing.writable() or thing is sys.stdin):
            return None
        if self._owner(kind.__module__) in (Owner.USER, Owner.NN):
            return None
        return f"advances {path}", "take the next item outside, and pass it as an argument"

    def _guard(self, path: str, thing: Any, put: Put, deed: forbidden.Deed) -> None:
        if put:
            self.guarded.append(forbidden.Guarded(thing, put, deed))
        else:
            self.objection = "the function {}, which cannot be compiled: {}".format(*deed)

    def _visit_function(self, path: str, function: types.FunctionType) -> None:
        code, module = function.__code__, module_of(function.__globals__)
        owner = self._owner(module)
        self._meet(module)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            place = places.Attribute(name, cell, "cell_contents")
            if name == "__class__":  # As for super()
                continue
            if owner in (Owner.USER, Owner.NN):
                self._watch(place)
            elif owner is Owner.AUTODIFF or callable(place.read()):
                self._add(name, place.read())
        self._add(path, vars(function).get("__wrapped__"))
        if function is os.getenv:
            self._add("os.environ", os.environ)
        if owner is Owner.NN:
            self._read_nn(function)
        elif owner is Owner.USER:
            self._read_users(path, function)

    def _read_nn(self, function: types.FunctionType) -> None:
        """`nn`'s globals are its code, its constants and its caches: none is the user's state."""
        names = names_in(function.__code__)
        self._nn_names |= names.attributes - ON_DEMAND
        self._seeks_leaves |= names.reflects
        for name in names.globals:
            thing = function.__globals__.get(name)
            parts = [thing]
            if inspect.ismodule(thing):
                parts = [vars(thing).get(attribute) for attribute in names.attributes]
            for part in filter(callable, parts):
                if self._owner(getattr(part, "__module__", "")) in (Owner.NN, Owner.USER):
                    self._add(name, part)

    def _read_users(self, path: str, function: types.FunctionType) -> None:
        code, variables = function.__code__, function.__globals__
        names = names_in(code)
        self.names |= names.attributes
        self._reflects |= names.reflects
        self.identifies |= names.identifies
        self.dtype_tester = self.dtype_tester or (code if names.tests_dtype else None)
        self._bypasser = self._bypasser or (code if names.bypasses else None)
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self._watch(places.Attribute(f"{path}.{name}", function, name))
        self._open(path, function)
        named = names.globals
        if {"globals", "eval", "exec"}.intersection(named):
            named += tuple(name for name in variables if not name.startswith("__"))
            self.may_do_io = True
        for name in named:
            if (id(variables), name) not in self._variables:
                self._variables.add((id(variables), name))
                self._watch(places.Variable(name, variables, name))
                self.may_do_io |= name in ("print", "open", "input", "breakpoint")
        for name, dots in names.imports:
            package = variables.get("__package__")
            whole = importlib.util.resolve_name("." * dots + name, package) if package else name
            for module in (whole, whole.partition(".")[0]):
                self._add(module, sys.modules.get(module))
                if module not in sys.modules:
                    self.not_imported.append(module)
                    self.calls_libraries = True

    def _visit_module(self, path: str, module: types.ModuleType) -> None:
        self._meet(module.__name__)
        if self.is_users(module.__name__):
            self._open(path, module)
        else:
            self._libraries.append((path, module))

    def _visit_class(self, kind: type, also: Iterable[str] = ()) -> None:
        for base in kind.__mro__:
            if self._owner(base.__module__) in (Owner.USER, Owner.NN):
                self._open(base.__name__, base)
                for name in also:
                    self._add(f"{base.__name__}.{name}", vars(base).get(name))
            else:
                self._meet(base.__module__)

    def _visit_container(self, path: str, thing: Any) -> None:
        if isinstance(thing, dict):
            self.places.append(place := places.Entries(path, thing))
            self._add_items(path, None, list(dict.keys(thing)))
            self._add_items(path, place.base, dict.values(thing), thing)
            if isinstance(thing, collections.defaultdict):
                self._add(path, thing.default_factory)
        elif isinstance(thing, (tuple, frozenset)):
            self._add_items(path, None, thing)
        else:
            base = next(x for x in (list, set, collections.deque) if isinstance(thing, x))
            self.places.append(places.Items(path, thing, base))
            self._add_items(path, list if base is list else None, thing, thing)
        if self.is_users(type(thing).__module__):
            self._visit_instance(path, thing)

    def _add_items(self, path: str, base: Any, parts: Iterable[Any], holder: Any = None) -> None:
        """Go on to a container's items. If they can be set, `base` is its built-in class."""
        kinds = set(map(type, parts)) - PLAIN
        numbers = {kind for kind in kinds if issubclass(kind, Number)}
        if any(issubclass(kind, Value) for kind in numbers):
            self._among_values.append(parts)
        if others := kinds - numbers | set(filter(is_users_value, numbers)):
            for key, part in dict.items(holder) if isinstance(holder, dict) else enumerate(parts):
                if type(part) in others:
                    put = base and functools.partial(base.__setitem__, holder, key)
                    self._add(places.item_path(path, key), part, put)

    def _visit_wrapper(self, path: str, thing: Any) -> None:
        if type(thing) is types.BuiltinFunctionType:
            self.may_do_io |= forbidden.deed_of(thing) is not None
            if inspect.ismodule(thing.__self__):
                return self._meet(thing.__self__.__name__)
        for name in WRAPPERS[type(thing)]:
            suffix = f".{name}" if name in ("args", "keywords") else ""
            self._add(path + suffix, getattr(thing, name))

    def _visit_object(self, path: str, thing: Any) -> None:
        kind = type(thing)
        owner = self._owner(kind.__module__)
        if owner in (Owner.USER, Owner.NN) or kind in RECORDS or kind.__module__ == "collections":
            self._visit_instance(path, thing)
        elif kind is Leaves:
            self._watch(places.Variable(f"{path}.values", vars(thing), "values"))
        elif owner is Owner.AUTODIFF:  # An operation's rules, or what a compiled function wraps
            for name, part in getattr(thing, "__dict__", {}).items():
                if isinstance(thing, Operation) or name in ("_f", "__func__", "__self__"):
                    self._add(path, part)
        elif thing is os.environ:
            self.places.append(places.Environment(path, thing))
        elif kind is contextvars.ContextVar:
            self.places.append(places.Setting(path, functools.partial(thing.get, MISSING)))
            self._add(f"{path}.get()", thing.get(None))
        elif isinstance(thing, logging.Logger):
            self.places.append(places.Setting(f"{path}'s level", thing.getEffectiveLevel))
            self.may_do_io = True
        elif isinstance(thing, io.IOBase) and kind not in (io.StringIO, io.BytesIO):
            self.may_do_io = True
        elif kind.__module__ not in ("builtins", "typing") or kind is bytearray:
            self._meet(kind.__module__)
            pickled, kept = places.pickle_of(thing)
            if pickled and pickled == places.pickle_of(thing)[0]:
                self.places.append(places.Pickled(path, thing))
            for part in (
                *kept,
                *filter(inspect.isroutine, getattr(thing, "__dict__", {}).values()),
            ):
                self._add(path, part)

    def _visit_instance(self, path: str, thing: Any) -> None:
        kind = type(thing)
        if id(kind) not in self._namespaces:
            self._visit_class(kind)
        if kind.__dictoffset__:
            self._open(path, thing)
        for base in kind.__mro__:
            has_slots = "__slots__" in vars(base) and base not in Value.__mro__
            for name, member in vars(base).items() if has_slots else ():
                if type(member) is types.MemberDescriptorType:
                    self._slots.append(places.Attribute(f"{path}.{name}", thing, name))

    # Attributes

    def _open(self, path: str, thing: Any) -> None:
        if id(thing) not in self._namespaces:
            self._namespaces[id(thing)] = Namespace(path, thing, self._test_for(thing))

    def _test_for(self, thing: Any) -> Callable[[str, Any], bool]:
        """What tells whether an attribute of this object matters, from its name and its value."""
        is_class = issubclass(type(thing), type)
        has_methods = is_class or type(thing) is types.ModuleType
        kind: Any = thing if is_class else type(thing)
        is_read_by_nn = is_nns(kind)
        is_read_unseen = not is_class and kind not in RECORDS and _has_library_base(kind)

        def is_wanted(name: str, part: Any) -> bool:
            if name in self.names:
                return name not in ("__dict__", "__slotnames__", "__annotations__", "__builtins__")
            if name.startswith("__") and name.endswith("__"):
                is_code = type(part) in (types.FunctionType, *WRAPPERS) or callable(part)
                return has_methods and is_code and name not in ON_DEMAND
            if self._reflects or is_read_unseen:
                return name != "_abc_impl"
            if name in self._nn_names and (is_read_by_nn or callable(part)):
                return True
            return self._seeks_leaves and not has_methods and holds_leaves(part)

        return is_wanted

    def _follow_names(self) -> None:
        for space in list(self._namespaces.values()):
            if len(space.followed) < len(space.names):
                for name, part in space.read().items():
                    if name not in space.followed:
                        space.followed.add(name)
                        self._add(f"{space.path}.{name}", part, functools.partial(space.put, name))
        for name in [x for x in self._patches if x in self.names or x.startswith("__")]:
            self.places.append(
                places.Setting(f"Value.{name}", functools.partial(vars(Value).get, name))
            )
            self._add(f"Value.{name}", self._patches.pop(name))
        slots, self._slots = self._slots, []
        for slot in slots:
            if self._test_for(slot.thing)(slot.name, slot.read()):
                self._watch(slot)
            else:
                self._slots.append(slot)
        for path, module in self._libraries:
            variables = vars(module)
            for name in self.names & variables.keys():
                if (id(variables), name) not in self._variables and not name.startswith("__"):
                    self._variables.add((id(variables), name))
                    self._watch(places.Variable(f"{path}.{name}", variables, name))

    def _finish(self) -> None:
        for space in self._namespaces.values():
            is_function = type(space.thing) is types.FunctionType
            if space.followed or not is_function:
                self.places.append(space)
            if self._seeks_leaves and type(space.names) is dict and not is_function:
                for name in space.names.keys() - space.followed:
                    if not name.startswith("__") and type(space.thing) is not types.ModuleType:
                        self.unnamed.append(Unnamed(f"{space.path}.{name}", space.names, name))
        self.may_do_io |= self.calls_libraries or not NUMPY_FILES.isdisjoint(self.names)
        if "label" in self.names and self._among_values:
            values = list(self.values)
            self.places.append(
                places.Setting("a Value's label", lambda: tuple(x.label for x in values))
            )
        if self._among_values and (code := self._bypasser):
            self.objection = (
                f"{code.co_filename}, line {code.co_firstlineno}: {code.co_name} uses .primal or "
                ".adjoint, which cannot be compiled: use .data and .grad"
            )


def _package_of(root: Any) -> str | None:
    """The package in which a function was written, unless that is Python's own or NumPy."""
    function = getattr(root, "__func__", root) if type(root) is types.MethodType else root
    if type(function) is not types.FunctionType:
        return None
    package = str(function.__module__).partition(".")[0]
    return None if package in sys.stdlib_module_names or package == "numpy" else package


@functools.lru_cache(maxsize=1024)
def _has_library_base(kind: type) -> bool:
    """Whether methods that the walk does not read may use any attribute of an instance."""
    modules = [base.__module__ for base in kind.__mro__]
    return "collections" in modules or Owner.LIBRARY in map(owner_of, modules)
