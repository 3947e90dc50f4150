"""Taking the numbers that people pass, of whatever type, for what they are."""

import functools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from autodiff.arrays.dispatch import MASKED_ENTRY, is_array, is_masked, unboxed


class Number:
    """A kind of number that decides for itself what applying an operation means.

    Attributes:
        primal: The float in it.
        rank: Where two kinds meet in an operation, the one of higher rank applies it.
    """

    __slots__ = ()
    primal: float
    rank: ClassVar[int] = 0

    def _apply(self, op: Any, operands: Sequence[Any]) -> Self:
        raise NotImplementedError

    def _unary(self, op: Any) -> Self:
        raise NotImplementedError

    def _bare(self) -> Any:
        return self  # Most kinds stand for many floats, or for none yet.


def bare(x: Any) -> Any:
    """A number with no derivative attached, for making a choice on.

    That is a float if there is one. In a batch, or in a function that is being compiled, it is a
    Number, and the choice must be recorded and not made.
    """
    return x._bare() if isinstance(x, Number) else as_float(x)


def number_in(x: Any) -> Any:
    """The `primal` of a Number, and a plain number as it is."""
    return x.primal if isinstance(x, Number) else x


def is_number(thing: Any) -> bool:
    """Whether this is one number, of any kind."""
    return isinstance(thing, (float, Number, numbers.Real)) or getattr(thing, "ndim", None) == 0


def settle(operands: Sequence[Any]) -> tuple[Number | None, Sequence[Any]]:
    """The operand that is to apply an operation, if any; and the operands, plain ones as floats."""
    kinds = set(map(type, operands))
    kinds.discard(float)
    if not kinds:  # As when a rule calls an operation
        return None, operands
    if len(kinds) == 1:  # The usual case, in which nothing needs converting or comparing.
        for operand in operands:
            if isinstance(operand, Number):
                return operand, operands
    try:
        settled = [x if isinstance(x, Number) else as_float(x) for x in operands]
    except TypeError:  # An array with no axes may hold a Number.
        if all(unboxed(x) is x for x in operands):
            raise
        return settle(list(map(unboxed, operands)))
    candidates = [x for x in operands if isinstance(x, Number)]
    return max(candidates, key=lambda x: x.rank, default=None), settled


# A graph may hold the constant 2 a million times. One float object will do for them all.
_shared_float = functools.lru_cache(maxsize=256)(float)


def as_float(number: Any) -> float:
    """Any real number as a Python float. Unlike `float`, this refuses text."""
    if type(number) is float:
        return number
    if type(number) is int:
        return _shared_float(number)
    if isinstance(number, Number):
        raise TypeError(
            f"expected a plain real number, not a {type(number).__name__}. Its number is `.data`. "
            "Values and Duals do not mix or nest: for a derivative of a derivative use ad.jvp "
            "and ad.grad, which nest"
        )
    if isinstance(number, (float, numbers.Real)):
        return float(number)
    if getattr(number, "ndim", None) == 0 and isinstance(number.item(), numbers.Real):
        if is_masked(number) and number.mask:
            raise ValueError(MASKED_ENTRY)
        return float(number.item())
    many = isinstance(number, (list, tuple)) or is_array(number)
    raise TypeError(
        "expected one real number (int, float, bool, Fraction or NumPy scalar), not "
        + (f"a {type(number).__name__}: take them one at a time" if many else f"{number!r:.40}")
    )


def as_direction(direction: Any) -> dict[Any, float]:
    """What a user gave to `forward`, as a dict from leaves to floats."""
    if not isinstance(direction, Mapping):
        raise TypeError("give the direction as a dict from leaves to tangents, such as {x: 1.0}")
    for leaf in direction:
        if getattr(leaf, "op", "no Value") is not None:
            raise ValueError(f"only a leaf Value can be given a tangent, not {leaf!r}")
    return {leaf: as_float(tangent) for leaf, tangent in direction.items()}
