"""What a node of the tape can apply, besides the rows of the catalogue."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autodiff.core import catalogue
from autodiff.core.operation import Operation

Nodes = NDArray[np.intp]

# The same number under a name of its own, so that it has an adjoint of its own.
leaf = Operation("leaf", operator.pos, None)
watched = Operation("watched", operator.pos, catalogue.pos.rules[0])
ALIASES = (leaf, watched, catalogue.stop_gradient)


class FixedPower(Operation):
    """`pow` with a constant exponent for which the back ends have faster code.

    It is `pow` in all else: the same value, the same rule, and the same errors.
    """

    def __init__(self, name: str, exponent: float) -> None:
        slope_in_base = catalogue.pow.rules[0]
        assert slope_in_base is not None
        super().__init__(
            name,
            lambda x: catalogue.pow.compute(x, exponent),
            lambda x, out: slope_in_base(x, exponent, out),
        )
        self.exponent = exponent

    def apply(self, operands: Sequence[Any]) -> Any:
        """Apply `pow`, so that a replay records what the user wrote."""
        return catalogue.pow.apply([*operands, self.exponent])

    def __reduce__(self) -> str:
        return self.name  # Pickled as the global of that name


square = FixedPower("square", 2.0)
root = FixedPower("root", 0.5)  # Not `sqrt`, which differs from it at -0.0 and at -inf.


def _position(index: float, count: float) -> float:
    if not (index.is_integer() and -count <= index < count):
        raise ValueError("no such position")
    return index % count


# An index into so many entries, checked, and counted from the start
position = Operation("position", _position, None, None)


@dataclass(eq=False)
class Source:
    """What stands in place of an operation on nodes whose numbers are given."""

    holds_values: bool = False  # Whether a derivative may be wanted in them


CONSTANT = Source()


@dataclass(frozen=True)
class Stack:
    """Into a loop: the node that is operand i on turn i."""

    axis: int


@dataclass(frozen=True)
class Total:
    """Out of a loop: the `sum`, or the `max`, of the operand over all turns."""

    axis: int
    op: Operation = catalogue.sum


@dataclass(frozen=True)
class Take:
    """A look-up: what the first operand is on the turn that the second names.

    The first has this axis alone, and the result has the second's axes.
    """

    axis: int


@dataclass(frozen=True)
class Scatter:
    """The reverse of look-ups: on each turn, the sum of the numbers that name that turn.

    The operands are the turns and then the numbers. It sums over their axes `over`, and has `axis`.
    """

    axis: int
    over: int


@dataclass(eq=False)
class Bulk:
    """An operation that makes all the nodes `out` at once."""

    out: Nodes

    @property
    def inputs(self) -> list[int]:
        """The nodes that it reads."""
        raise NotImplementedError


@dataclass(eq=False)
class Split(Bulk):
    """Out of a loop: `out[j, i]` is what node `wholes[j]` was on turn i."""

    axis: int
    wholes: list[int]

    @property
    def inputs(self) -> list[int]:
        """The nodes that it reads."""
        return self.wholes


@dataclass(eq=False)
class Product(Bulk):
    """The matrix product of the nodes `left` and `right`, which have the axes `over`.

    If the result has no axis, it is added up over them.
    """

    left: Nodes
    right: Nodes
    over: int

    @property
    def inputs(self) -> list[int]:
        """The nodes that it reads."""
        factors: list[int] = self.left.ravel().tolist() + self.right.ravel().tolist()
        return factors


@dataclass(eq=False)
class Recurrence(Bulk):
    """Carries: `out[i]` is `first[i]` on the first turn, and then what `following[i]` last was.

    That is a cycle, as `following` is computed from `out`. `finals` are what the last turn leaves.
    """

    axis: int
    first: list[int]
    is_reversed: bool = False
    following: list[int] = dataclasses.field(default_factory=list)
    finals: list[int] = dataclasses.field(default_factory=list)

    @property
    def inputs(self) -> list[int]:
        """The nodes that it reads. Its ending stands for the cycle, so both are live or neither."""
        return self.first + self.finals[:1]


@dataclass(eq=False)
class Ending(Bulk):
    """Out of a recurrence: its `finals`. On the tape it marks the end of the body."""

    recurrence: Recurrence

    @property
    def inputs(self) -> list[int]:
        """The nodes that it reads."""
        return [*self.recurrence.following, *self.recurrence.out.tolist()]
