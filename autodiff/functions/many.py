"""Functions of many numbers, and the choices that a compiled function can make."""

import math
import sys
from collections.abc import Iterable
from typing import Any

from autodiff.arrays import containers
from autodiff.arrays.dispatch import elementwise, is_array
from autodiff.core import catalogue
from autodiff.core.backstage.choosing import choose
from autodiff.core.backstage.coercion import Number, bare
from autodiff.core.operation import Operation
from autodiff.core.value import Value
from autodiff.errors import DomainError
from autodiff.functions.tracer import current_tracer, is_known

LONG_TABLE = 64  # Among fewer numbers, compiled code is quicker to try each than to look one up.


def sum(xs: Iterable[Any]) -> Any:
    """The sum of the numbers, as a single node.

    >>> sum([Value(1.0), Value(2.0), 3])
    Value(data=6.0, grad=0.0, op='sum')
    """
    return _reduce(catalogue.sum, containers.every_number(xs) or [0.0])


def max(xs: Iterable[Any]) -> Any:
    """The largest of the numbers, as a single node. Those that tie share the slope equally.

    It takes one list. For two numbers, there is `maximum(x, y)`.
    """
    return _reduce(catalogue.max, _some_numbers(xs, "max"))


def min(xs: Iterable[Any]) -> Any:
    """The smallest of the numbers, as a single node. Those that tie share the slope equally."""
    return _reduce(catalogue.min, _some_numbers(xs, "min"))


def norm(xs: Iterable[Any]) -> Any:
    """The length of a vector, as a single node that cannot overflow. The slope at the origin is 0.

    >>> norm([Value(3.0), 4])
    Value(data=5.0, grad=0.0, op='norm')
    """
    return catalogue.norm.apply(containers.every_number(xs) or [0.0])


def clip(x: Any, low: Any, high: Any) -> Any:
    """`x`, kept from `low` to `high`, of which one may be None. At a bound they share the slope."""
    x = x if low is None else catalogue.maximum(x, low)
    return x if high is None else catalogue.minimum(x, high)


def dot(xs: Iterable[Any], ys: Iterable[Any]) -> Any:
    """The dot product of two vectors, as a single node.

    >>> dot([Value(1.0), Value(2.0)], [3, 4])
    Value(data=11.0, grad=0.0, op='dot')
    """
    if type(xs) is not list or type(ys) is not list:
        xs, ys = containers.paired(xs, ys)
    if len(xs) != len(ys):
        raise containers.unequal_lengths(xs, ys)
    return catalogue.dot.apply(xs + ys) if xs else 0.0


def mean(xs: Iterable[Any]) -> Any:
    """The mean of the numbers."""
    xs = _some_numbers(xs, "mean")
    return sum(xs) / len(xs)


def logsumexp(xs: Iterable[Any]) -> Any:
    """log(Σ exp(x)), with no overflow. A term of -inf has no effect, even if all are -inf.

    >>> logsumexp([0, 900])
    900.0
    """
    xs = _some_numbers(xs, "logsumexp")
    # Any shift gives the same function, so no derivative needs to flow through this one.
    top = shift = catalogue.stop_gradient(max(xs))
    may_be_infinite = isinstance(bare(top), Number) or math.isinf(bare(top))
    if may_be_infinite:  # inf - inf is NaN, so shift by the nearest finite number.
        shift = catalogue.minimum(catalogue.maximum(top, -sys.float_info.max), sys.float_info.max)
    total = sum([catalogue.exp(x - shift) for x in xs])
    if may_be_infinite:  # log(0) does not exist, and -inf + log(1) is the same -inf.
        total = total + (total == 0)
    return top + catalogue.log(total)


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, in a form that compiles. The other branch's slopes have no effect.

    >>> x = Value(0.0)
    >>> where(x > 0, x.sqrt(), 2 * x).backward()
    >>> x.grad
    2.0
    """
    if is_array(condition) or is_array(a) or is_array(b):
        for operand in (condition, a, b):
            containers.require_no_masked_entry(operand)
        return elementwise(where, (condition, a, b))
    if type(condition) is int and condition in (-1, -2):
        raise TypeError(
            f"the condition is {condition}, which is what Python's ~ makes of a comparison of "
            "plain numbers. Write (x > 0) ^ True, or x <= 0; to test an integer, write n != 0"
        )
    test = bare(condition)
    if isinstance(test, Number):
        return catalogue.where(test, a, b)
    return choose(catalogue.where, test, [a, b], 0 if test else 1)


def pick(xs: Iterable[Any], index: Any) -> Any:
    """`xs[index]`, in a form that compiles when the index is a Value. A row comes as a list.

    >>> pick([[1, 2], [3, 4]], Value(1.0))
    [3, 4]
    """
    entries = containers.by_position(xs)
    has_rows = len(entries) > 0 and (isinstance(entries[0], (list, tuple)) or is_array(entries[0]))
    position, size = bare(index), len(entries)
    if isinstance(position, Number):
        rows = list(map(containers.by_position, entries)) if has_rows else []
        if len(set(map(len, rows))) > 1:
            raise ValueError("to be compiled, pick needs rows of one length")
        if (tracer := current_tracer()) and (has_rows or size >= LONG_TABLE):
            row = tracer.look_up(rows or [[entry] for entry in entries], position)
            if row is not None:
                return row if has_rows else row[0]
        if not has_rows:
            return catalogue.pick.apply([position, *entries])
        return [pick(column, position) for column in zip(*rows, strict=True)]
    if not (position.is_integer() and -size <= position < size):
        raise IndexError(
            f"cannot pick position {position:g} out of {size} {'rows' if has_rows else 'numbers'}"
        )
    if has_rows:
        return list(containers.by_position(entries[int(position)]))
    return choose(catalogue.pick, position % size, list(entries), int(position) % size)


def assign(leaf: Value, new: Any) -> None:
    """`leaf.data = new.data`, in a form that compiled training repeats at every step."""
    number = bare(new)
    if type(number) is float and not math.isfinite(number):
        raise DomainError(f"cannot assign {number} to {leaf!r}")
    leaf.data = number


def _reduce(op: Operation, xs: list[Any]) -> Any:
    # The compiler gets a node even for one number, so that it sees like lists treated alike.
    is_alone = len(xs) == 1 and isinstance(xs[0], Number) and is_known(xs[0])
    return xs[0] if is_alone else op.apply(xs)


def _some_numbers(xs: Any, function: str) -> list[Any]:
    numbers = containers.every_number(xs)
    if not numbers:
        raise ValueError(f"{function} needs at least one number")
    return numbers
