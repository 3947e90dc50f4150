"""Refusing an argument that means more to the function than its numbers in a row can say."""

from typing import Any

import numpy as np

from autodiff.arrays.containers import require_no_masked_entry, require_plain_meaning
from autodiff.arrays.dispatch import is_array
from autodiff.functions.structure import Structure

NAN = "a compiled function cannot take NaN: check the computation that gave this argument"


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


def numbers_of(example: Structure, arg: Any, what: str) -> list[Any]:
    """The numbers of one call's argument, which must be shaped like the example."""
    require_plain(arg)
    require_same_names(example, arg)
    numbers = example.match(arg, what)
    if any(type(number) is float and number != number for number in numbers):
        raise ValueError(NAN)
    return numbers
