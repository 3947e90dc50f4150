"""The functions that were compiled for a model. They stay with it, for the next call."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from nn.module import PROGRAMS, Module

Kept = TypeVar("Kept")

MOST_PROGRAMS = 8


class Programs:
    """A model's programs, by what they are for, the last used last. A copy has none."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.by_key: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Programs, (None,)


def kept_with(model: Any, key: Hashable, make: Callable[[], Kept]) -> Kept:
    """What `make()` gave when this model last met this key, or else what it gives now."""
    if not isinstance(model, Module):
        return make()
    programs = vars(model).get(PROGRAMS)
    if programs is None or programs.model is not model:
        programs = vars(model)[PROGRAMS] = Programs(model)
    kept: Kept = programs.by_key.pop(key, None) or make()
    programs.by_key[key] = kept
    for oldest in list(programs.by_key)[:-MOST_PROGRAMS]:
        programs.by_key.pop(oldest, None)
    return kept


def identity(function: Any) -> Hashable:
    """A key for a function that the program holds. Each `a.f` is a new object, but the same."""
    return id(getattr(function, "__self__", None)), id(getattr(function, "__func__", function))
