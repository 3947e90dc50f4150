"""Pickling a compiled function: as its Python function, to be compiled again where it lands."""

import io
import operator
import pickle
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle

from autodiff.core.value import Value
from autodiff.functions.state import Buffer


def is_importable(function: Any) -> bool:
    """Whether a function can be found again by its module and its name, as a decorated one can."""
    try:
        return (
            operator.attrgetter(function.__qualname__)(sys.modules[function.__module__]) is function
        )
    except (AttributeError, KeyError):
        return False


def pack(make: Callable[..., Any], parts: tuple[Any, ...]) -> tuple[Any, ...]:
    """What pickle stores for `make(*parts)`, where the parts may hold lambdas and closures.

    The Values, Buffers and generators in them are left to the outer pickler. So they stay shared
    with whatever else it stores, such as the model.
    """
    shared: dict[int, tuple[int, Any]] = {}

    class Packer(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, thing: Any) -> int | None:
            if isinstance(thing, (Value, Buffer)) or type(thing).__name__ == "Generator":
                return shared.setdefault(id(thing), (len(shared), thing))[0]
            return None

    file = io.BytesIO()
    Packer(file).dump(parts)
    return _unpack, (make, file.getvalue(), [thing for _, thing in shared.values()])


def _unpack(make: Callable[..., Any], content: bytes, shared: list[Any]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return shared[position]

    return make(*Unpacker(io.BytesIO(content)).load())
