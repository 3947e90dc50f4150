"""Loops whose body the compiler traces once, however many turns they take."""

import operator
from collections.abc import Callable, Iterable
from typing import Any, overload

from autodiff.arrays.containers import rows_of
from autodiff.functions.rows import Rows
from autodiff.functions.tracer import current_tracer


@overload
def map(f: Callable[..., Any], first: Rows, /, *xs: Iterable[Any]) -> Rows: ...  # type: ignore[overload-overlap]
@overload
def map(f: Callable[..., Any], *xs: Iterable[Any]) -> list[Any]: ...
def map(f: Callable[..., Any], *xs: Iterable[Any]) -> Any:
    """`[f(*row) for row in zip(*xs, strict=True)]`. Compiled, `f` is traced once.

    The result is a list, or `Rows` if the first of the `xs` is.

    >>> map(lambda x, y: x * y, [1, 2], [3, 4])
    [3, 8]
    """
    columns = [x if isinstance(x, Rows) else Rows(x) for x in xs]
    if len({len(column) for column in columns}) > 1:
        raise ValueError(f"map needs lists of one length, not {[len(x) for x in columns]}")
    if tracer := current_tracer():
        results = tracer.map(f, columns)
    else:
        results = Rows([f(*row) for row in zip(*columns, strict=True)])
    return results if xs and isinstance(xs[0], Rows) else list(results)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    carry: Any,
    xs: Iterable[Any] | None = None,
    length: int | None = None,
) -> tuple[Any, list[Any]]:
    """The loop `carry, y = f(carry, x)`. It returns the last carry and the list of `y`s.

    With no `xs` it takes `length` steps, and `x` is None. Compiled, `f` is traced once, so the
    carry must keep its shape.

    >>> scan(lambda total, x: (total + x, total), 0, [1, 2, 3])
    (6, [0, 1, 3])
    """
    steps = _steps(xs, length)
    if tracer := current_tracer():
        return tracer.scan(f, carry, steps)
    return scan_plainly(f, carry, steps)


def scan_plainly(f: Callable[..., Any], carry: Any, steps: Iterable[Any]) -> tuple[Any, list[Any]]:
    """`scan`, a call of `f` for each step."""
    ys = []
    for x in steps:
        carry, y = carry_and_y(f(carry, x))
        ys.append(y)
    return carry, ys


def carry_and_y(result: Any) -> tuple[Any, Any]:
    """What the body of a `scan` returned, which must be a pair."""
    if not (isinstance(result, (tuple, list)) and len(result) == 2):
        raise TypeError("the body of a scan returns a pair: `return carry, y`, where y may be None")
    return result[0], result[1]


def _steps(xs: Iterable[Any] | None, length: int | None) -> Any:
    if xs is None and length is None:
        raise TypeError("scan needs xs to step through, or a length")
    if length is not None and operator.index(length) < 0:
        raise ValueError(f"scan cannot take {length} steps")
    steps = [None] * operator.index(length or 0) if xs is None else rows_of(xs)
    if length is not None and len(steps) != length:
        raise ValueError(f"scan was given {len(steps)} xs, but length={length}")
    return steps
