"""Pickling a compiled function: as its Python function, to be compiled again where it lands."""

import io
import operator
import pickle
import sys
from typing import Any

import cloudpickle
import numpy as np

from autodiff.core.value import Value
from autodiff.functions.state import Buffer


def is_importable(function: Any) -> bool:
    """Whether a function can be found again by its module and its name, as a decorated one can."""
    try:
        module = sys.modules[function.__module__]
        return operator.attrgetter(function.__qualname__)(module) is function
    except (AttributeError, KeyError):
        return False


def pack(compiled: Any) -> tuple[Any, ...]:
    """What pickle stores for a compiled function, which may hold lambdas and closures.

    The Values, Buffers and generators in it are left to the outer pickler. So they stay shared
    with whatever else that stores, such as the model.
    """
    shared: dict[int, tuple[int, Any]] = {}

    class Packer(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, thing: Any) -> int | None:
            if isinstance(thing, (Value, Buffer, np.random.Generator)):
                return shared.setdefault(id(thing), (len(shared), thing))[0]
            return None

        def reducer_override(self, thing: Any) -> Any:
            # Made first and filled in later, as the function may lead back to it.
            if type(thing) is type(compiled) and not is_importable(thing):
                return object.__new__, (type(thing),), thing.__getstate__()
            return super().reducer_override(thing)

    file = io.BytesIO()
    Packer(file).dump(compiled)
    return _unpack, (file.getvalue(), [thing for _, thing in shared.values()])


def _unpack(content: bytes, shared: list[Any]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, position: int) -> Any:
            return shared[position]

    return Unpacker(io.BytesIO(content)).load()
