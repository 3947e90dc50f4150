"""Loops whose body the compiler traces once, however many turns they take."""

from collections.abc import Callable, Iterable
from typing import Any

from autodiff.arrays.containers import rows_of
from autodiff.functions.tracer import current_tracer


def map(f: Callable[..., Any], *xs: Iterable[Any]) -> list[Any]:
    """`[f(*row) for row in zip(*xs, strict=True)]`. Compiled, `f` is traced once.

    >>> map(lambda x, y: x * y, [1, 2], [3, 4])
    [3, 8]
    """
    columns = [rows_of(x) for x in xs]
    if len({len(column) for column in columns}) > 1:
        raise ValueError(f"map needs lists of one length, not {[len(x) for x in columns]}")
    if tracer := current_tracer():
        return tracer.map(f, columns)
    return [f(*row) for row in zip(*columns, strict=True)]
