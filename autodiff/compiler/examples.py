"""Example arguments, which fix the shapes that a compiled function takes.

With examples, a list may stand for an array and an int for a float, and the function may treat
its arguments as Values, as in `x.sin()`.
"""

import functools
import itertools
import math
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from autodiff.arrays.array import array_of
from autodiff.arrays.containers import require_no_masked_entry, require_plain_meaning
from autodiff.arrays.dispatch import is_array
from autodiff.compiler.recording import limit
from autodiff.compiler.recording.arguments import substitute
from autodiff.compiler.recording.standins import Argument, Plain
from autodiff.core.backstage import seam
from autodiff.core.backstage.coercion import is_number
from autodiff.core.backstage.node import history, next_index
from autodiff.core.value import Value
from autodiff.functions.structure import Structure, flatten, with_values_changed

NAN = "a compiled function cannot take NaN: check the computation that gave this argument"


class Examples:
    """The shapes of some example arguments.

    Attributes:
        structures: Each argument's; None for one that is part of the shape, such as text.
        args: Arguments of these shapes.
    """

    def __init__(self, args: Sequence[Any], static: Container[Any]) -> None:
        limit.check_arguments(args)
        require_plain(args)
        self.structures = [
            None if i in static or not holds_numbers(arg) else flatten(arg)[1]
            for i, arg in enumerate(args)
        ]
        self.args = [
            arg if structure is None else structure.rebuild(itertools.repeat(0.5))
            for arg, structure in zip(args, self.structures, strict=True)
        ]

    def conform(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The arguments in the examples' containers, or an error if they have other shapes."""
        if len(args) != len(self.structures) or kwargs:
            raise TypeError(
                f"expected {len(self.structures)} positional argument(s), like the examples, "
                f"but got {len(args)}" + (f" and {list(kwargs)}" if kwargs else "")
            )
        conformed = []
        for position, (arg, structure) in enumerate(zip(args, self.structures, strict=True), 1):
            if structure is not None:
                require_plain(arg)
                require_same_names(structure, arg)
                is_numeric = type(arg) is np.ndarray and arg.dtype.kind in "fiub"
                if is_numeric and structure == Structure("array", arg.shape):
                    arg = arg.astype(float, copy=False)
                else:
                    arg = structure.rebuild(structure.match(arg, f"argument {position}"))
            conformed.append(arg)
        return tuple(conformed)


def holds_numbers(arg: Any) -> bool:
    """Whether an argument is a number, or a container for them."""
    return is_number(arg) or is_array(arg) or isinstance(arg, (list, tuple, dict))


def shaped_like(arg: Any, gradient: Any) -> Any:
    """A gradient in the containers that the caller used for the argument."""
    structure = flatten(arg)[1]
    return gradient if structure.shape is None else structure.rebuild(flatten(gradient)[0])


def refuse_nan(numbers: Sequence[Any]) -> None:
    """Refuse a NaN among any of the arguments' numbers."""
    if any(np.isnan(np.asarray(part, float)).any() for part in numbers):
        raise ValueError(NAN)


def call_on_values(f: Callable[..., Any], args: Sequence[Any], static: Container[Any]) -> Any:
    """`f` with a new leaf for each plain number. What depends on those alone comes back plain."""
    start = next_index()

    def as_value(x: Any) -> Any:
        if isinstance(x, np.ndarray):
            return array_of(map(Value, x.flat), x.shape)
        return x if isinstance(x, Value) else Value(x)

    # In a trace, a plain number has a Value's methods already.
    convert = _as_traced if seam.observer.get() else as_value
    result = f(*(arg if i in static else substitute(arg, convert) for i, arg in enumerate(args)))
    if seam.observer.get():
        return result
    values, linked = list[Value](), set[Value]()
    with_values_changed(result, values.append)
    for node in history(values, since=start):
        if node.index < start or not linked.isdisjoint(node.parents):
            linked.add(node)
    return with_values_changed(result, lambda value: value if value in linked else value.data)


def rehearsal(f: Callable[..., Any], args: Sequence[Any], static: Container[Any]) -> Any:
    """A function that calls `f` with a Value of no number for each of the arguments', in vain."""

    def unknown(x: Any) -> Any:
        if isinstance(x, np.ndarray):
            return array_of(map(unknown, x.flat), x.shape)
        return Argument.from_parts(math.nan)

    def rehearse() -> None:
        f(*(arg if i in static else substitute(arg, unknown) for i, arg in enumerate(args)))

    return rehearse


def _as_traced(x: Any) -> Any:
    tracer: Any = seam.observer.get()
    if isinstance(x, np.ndarray):
        return array_of(map(_as_traced, x.flat), x.shape)
    if type(x) is Plain and x.kind is float:
        return x
    return x if isinstance(x, Value) else Plain(tracer, tracer.node_of(x), float)


def giving_floats(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, with the `.data` of each Value in its result."""

    @functools.wraps(f)
    def on_floats(*args: Any, **kwargs: Any) -> Any:
        result = with_values_changed(f(*args, **kwargs), lambda value: value.data)
        return substitute(result, _as_traced) if seam.observer.get() else result

    return on_floats


def require_plain(arg: Any, is_batch: bool = False) -> None:
    """Refuse, at any depth, a mask, an np.matrix or labels. A batch may be a data frame's rows."""
    if isinstance(arg, (dict, list, tuple)):
        for part in arg.values() if isinstance(arg, dict) else arg:
            if type(part) is not float:
                require_plain(part, is_batch)
    elif isinstance(arg, np.ndarray) or (is_array(arg) and not is_batch):
        require_no_masked_entry(arg)
        require_plain_meaning(arg)


def require_same_names(example: Structure, arg: Any) -> None:
    """Refuse keys or fields in another order. The function may have gone by name or by position."""
    names = example.keys if example.kind is dict else getattr(example.kind, "_fields", None)
    given = tuple(arg) if isinstance(arg, dict) else getattr(type(arg), "_fields", None)
    if names and given and names != given:
        raise ValueError(
            f"an argument should have {list(names)}, in the example's order, but has {list(given)}"
        )
    if isinstance(arg, (dict, list, tuple)):
        parts = arg.values() if isinstance(arg, dict) else arg
        for child, part in zip(example.children, parts, strict=False):
            if child.children:
                require_same_names(child, part)
