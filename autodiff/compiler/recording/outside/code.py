"""What a piece of code names, and whose code it is."""

import dis
import enum
import functools
import inspect
import itertools
import re
import sys
import types
from pathlib import Path
from typing import Any, NamedTuple

from autodiff.core.value import Value

REFLECTION = {"vars", "__dict__", "dir", "globals", "eval", "exec", "__getattribute__"}
BY_IDENTITY = {"id", "is_", "is_not"}
BY_NAME = {"getattr", "hasattr", "setattr", "delattr"}

# Libraries whose functions keep no state, and do no input or output
PURE = set(
    """builtins math cmath operator itertools functools numpy collections typing dataclasses abc
    contextlib contextvars enum numbers fractions statistics copy types string re heapq bisect
    weakref __future__""".split()  # noqa: SIM905
)


class Owner(enum.Enum):
    """Whose code something is, which decides how far the walk goes into it."""

    USER = enum.auto()
    NN = enum.auto()
    AUTODIFF = enum.auto()
    PURE = enum.auto()
    LIBRARY = enum.auto()


class Names(NamedTuple):
    """What some code names. If it `reflects`, it can read attributes that it does not name."""

    globals: tuple[str, ...]
    attributes: frozenset[str]
    imports: tuple[tuple[str, int], ...]  # A module, and the number of dots before it
    reflects: bool
    bypasses: bool  # Whether it reads or sets `.primal` or `.adjoint`
    identifies: bool  # Whether it can tell two objects apart, as by `is`
    tests_dtype: bool  # Whether it looks at an array's dtype, and does not only pass it on


@functools.lru_cache(maxsize=4096)
def names_in(code: types.CodeType) -> Names:
    """The names in a function's code, with its comprehensions and inner functions."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    variables, attributes, imports = [], set[str](), []
    reflects = not REFLECTION.isdisjoint(code.co_names)
    for i, step in enumerate(steps):
        if step.opname.endswith(("_GLOBAL", "_NAME")) and step.opname != "IMPORT_NAME":
            variables.append(step.argval)
            reflects |= step.argval in BY_NAME and not _passes_a_constant(steps[i + 1 :])
        elif step.opname == "IMPORT_NAME":
            module, dots, parts = step.argval, steps[i - 2].argval, steps[i - 1].argval
            imports.append((module, dots))
            attributes.update(parts or ())
        elif step.opname.endswith(("_ATTR", "_METHOD", "IMPORT_FROM")):
            attributes.add(step.argval)
        elif step.opname == "CONTAINS_OP" or step.argrepr.strip("bol()") in ("==", "!="):
            attributes.add("__eq__")
        elif step.opname.startswith("FORMAT_"):
            attributes.add("__repr__")
        reflects |= step.opname == "MATCH_CLASS"
    bypasses = not attributes.isdisjoint(["primal", "adjoint"])
    identifies = any(itertools.starmap(_tests_identity, itertools.pairwise(steps)))
    identifies |= not BY_IDENTITY.isdisjoint(code.co_names)
    tests_dtype = "issubdtype" in code.co_names or any(
        step.argval == "dtype" and step.opname == "LOAD_ATTR" and not _is_passed_on(steps[i + 1 :])
        for i, step in enumerate(steps)
    )
    if {"repr", "str", "format"}.intersection(code.co_names):
        attributes.add("__repr__")
    if {"type", "__class__"}.intersection(code.co_names):  # As in type(self)(...)
        attributes.update(["__init__", "__post_init__", "__new__"])
    for text in (constant for constant in code.co_consts if type(constant) is str):
        if text.isidentifier() or "{" in text:  # As in "{0.rate}".format(model)
            attributes.update(re.findall(r"\w+", text))
    for inner in map(names_in, filter(inspect.iscode, code.co_consts)):
        variables += inner.globals
        attributes |= inner.attributes
        imports += inner.imports
        reflects |= inner.reflects
        bypasses |= inner.bypasses
        identifies |= inner.identifies
        tests_dtype |= inner.tests_dtype
    named = tuple(dict.fromkeys(variables))
    return Names(
        named, frozenset(attributes), tuple(imports), reflects, bypasses, identifies, tests_dtype
    )


def _tests_identity(before: dis.Instruction, step: dis.Instruction) -> bool:
    """Whether this step is an `is`, other than with a constant such as None."""
    return step.opname == "IS_OP" and before.opname != "LOAD_CONST"


def _is_passed_on(steps: list[dis.Instruction]) -> bool:
    """Whether the steps after `x.dtype` only give it to a call, as in `np.zeros(n, x.dtype)`."""
    use = next(step for step in steps if not step.opname.startswith("LOAD_"))
    return steps[0].opname != "LOAD_ATTR" and use.opname.startswith(("KW_NAMES", "PRECALL", "CALL"))


def _passes_a_constant(steps: list[dis.Instruction]) -> bool:
    """Whether the steps after `getattr` are as plain as `(a.b, "name")` or `(a, "name", c)`."""
    rest = [step for step in steps[1:12] if step.opname not in ("LOAD_ATTR", "PRECALL")]
    if len(rest) < 3 or not steps[0].opname.startswith("LOAD_") or rest[0].opname != "LOAD_CONST":
        return False
    if rest[1].opname.startswith("LOAD_"):
        return (rest[2].opname, rest[2].arg) == ("CALL", 3)
    return (rest[1].opname, rest[1].arg) == ("CALL", 2)


def is_users_value(kind: type) -> bool:
    """Whether this is a subclass of Value that a user wrote, which may have attributes."""
    return issubclass(kind, Value) and owner_of(kind.__module__) is not Owner.AUTODIFF


def module_of(variables: dict[str, Any]) -> str:
    """The module with these globals. Those of a doctest or an `exec` count as the program's."""
    name = variables.get("__name__", "")
    return name if getattr(sys.modules.get(name), "__dict__", None) is variables else "__main__"


@functools.cache
def owner_of(module_name: str) -> Owner:
    """Whose a module is. An installed one that imports autodiff is the user's."""
    package = module_name.partition(".")[0]
    variables = getattr(sys.modules.get(module_name), "__dict__", {})
    file = Path(variables.get("__file__") or "")
    if package == "__main__":
        return Owner.USER
    if package in ("autodiff", "nn"):
        return Owner[package.upper()]
    if package.lstrip("_") in PURE or package in PURE:
        return Owner.LIBRARY if module_name.startswith("numpy.random") else Owner.PURE
    if {"site-packages", "dist-packages"}.intersection(file.parts):
        return Owner.USER if _imports_autodiff(variables) else Owner.LIBRARY
    is_pythons = not file.name or file.is_relative_to(Path(inspect.__file__).parent)
    return Owner.LIBRARY if is_pythons and package in sys.stdlib_module_names else Owner.USER


def _imports_autodiff(variables: dict[str, Any]) -> bool:
    for thing in list(variables.values()):
        if type(thing) is types.ModuleType:
            home = thing.__name__
        else:
            home = (
                thing if inspect.isfunction(thing) or type(thing) is type else type(thing)
            ).__module__
        if str(home).partition(".")[0] in ("autodiff", "nn"):
            return True
    return False
