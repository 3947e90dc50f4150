"""What a function or a plain object holds, so that the leaves in it can be found."""

import dataclasses
import dis
import functools
import inspect
import sys
import sysconfig
import types
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

OURS = ("autodiff", "nn")


def held_by(thing: Any, packages: Collection[str]) -> Mapping[Any, Any]:
    """What this thing holds, by name. Installed libraries stay shut, other than these packages.

    A logger or a progress bar leads, in the end, to every variable of the program.
    """
    if isinstance(thing, types.FunctionType):
        shut = is_library(thing.__globals__.get("__name__", ""), packages)
        return _enclosed(thing) | ({} if shut else globals_of(thing))
    if isinstance(thing, types.MethodType):
        return {"self": thing.__self__, "function": thing.__func__}
    if isinstance(thing, functools.partial):
        return {"function": thing.func, **dict(enumerate(thing.args)), **thing.keywords}
    if isinstance(thing, (type, types.ModuleType)):
        return {}
    if isinstance(thing, (deque, UserList)):
        return dict(enumerate(thing))
    if isinstance(thing, (UserDict, ChainMap, types.MappingProxyType)):
        return thing
    is_record = isinstance(thing, types.SimpleNamespace) or dataclasses.is_dataclass(thing)
    if is_record or not is_library(type(thing).__module__, packages):
        return attributes_of(thing)
    if callable(thing):  # A wrapper, such as np.vectorize(f) or ad.compile(f, x)
        return {name: part for name, part in attributes_of(thing).items() if callable(part)}
    return {}


def attributes_of(thing: Any) -> dict[str, Any]:
    """An object's attributes, those in `__slots__` too."""
    return {**getattr(thing, "__dict__", {}), **slots_of(thing)}


def slots_of(thing: Any) -> dict[str, Any]:
    """The attributes in an object's `__slots__` that have been set."""
    return {
        name: getattr(thing, name) for name in slot_names(thing.__class__) if hasattr(thing, name)
    }


def globals_of(function: types.FunctionType) -> dict[str, Any]:
    """The global variables that a function's code reads."""
    known = function.__globals__
    return {name: known[name] for name in _global_names(function.__code__) if name in known}


@functools.cache
def package_of(module_name: str) -> str:
    """The top-level package of a Python module."""
    return module_name.partition(".")[0]


def _enclosed(function: types.FunctionType) -> dict[str, Any]:
    """A function's default arguments, its attributes and the variables that it closes over."""
    code = function.__code__
    arguments = code.co_varnames[: code.co_argcount]
    held = dict(zip(reversed(arguments), reversed(function.__defaults__ or ()), strict=False))
    held |= (function.__kwdefaults__ or {}) | vars(function)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            held[name] = cell.cell_contents
        except ValueError:  # The variable has not been set yet.
            continue
    return held


@functools.lru_cache(maxsize=1024)
def _global_names(code: types.CodeType) -> list[str]:
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    for inner in filter(inspect.iscode, code.co_consts):  # Comprehensions and inner functions
        names += _global_names(inner)
    return names


@functools.lru_cache(maxsize=1024)
def slot_names(kind: type) -> list[str]:
    """The names in the `__slots__` of a class and its bases."""
    slotted = [base for base in kind.__mro__ if "__slots__" in vars(base)]
    members = [member for base in slotted for member in vars(base).items()]
    return [name for name, member in members if inspect.ismemberdescriptor(member)]


def is_library(module_name: str, packages: Collection[str]) -> bool:
    """Whether a module is ours or an installed one, and in none of these packages."""
    package = package_of(module_name)
    return package in OURS or (package not in packages and _is_installed(package))


@functools.cache
def _is_installed(package: str) -> bool:
    if package == "__main__":
        return False
    file = Path(getattr(sys.modules.get(package), "__file__", None) or "")
    in_python = file.is_relative_to(sysconfig.get_path("stdlib"))
    return in_python or "site-packages" in file.parts or "dist-packages" in file.parts
