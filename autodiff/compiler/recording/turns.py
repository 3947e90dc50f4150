"""Which Value a loop's stand-ins and results would be, had the loop gone turn by turn.

That matters for `.grad`: a result that the next turn also used has an adjoint from there too.
"""

import bisect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from autodiff.compiler.recording.standins import is_value
from autodiff.compiler.tape import Tape
from autodiff.core.backstage.node import next_index
from autodiff.core.value import Value


class Entered(NamedTuple):
    """A body's stand-in for `column[turn]`."""

    axis: int
    column: Sequence[Any]


class Carried(NamedTuple):
    """A body's stand-in for `first`, and after that for what `following` was on the turn before."""

    axis: int
    first: Any
    following: Any
    is_following_shared: bool = False  # Whether that is one Value from outside the loop


class Left(NamedTuple):
    """A loop's result: what the body's Value `inside` was on this turn."""

    axis: int
    inside: Value
    turn: int


class Shared(NamedTuple):
    """A loop's result that the body did not make: on every turn it is this Value."""

    value: Value


class Turns(dict[Value, Entered | Carried | Left | Shared]):
    """What each such Value stands for. `domain_of` gives the axes of a Value's node."""

    def __init__(self, domain_of: Callable[[Value], int]) -> None:
        self._domain_of = domain_of
        self._since, self._open = [0], [0]  # From each of these indexes on, those axes were open.

    def note_open(self, axes: int) -> None:
        """Note the axes of the loops whose body is running from now on."""
        self._since.append(next_index())
        self._open.append(axes)

    def note_results(self, axis: int, inside: Value, results: list[Value]) -> None:
        """Note what a loop's results stand for, given the body's Value."""
        inside = self.itself(inside)
        if self.is_shared(inside, axis):
            self.update(dict.fromkeys(results, Shared(inside)))
        elif inside.op or self._domain_of(inside) & axis:
            # The leaves that the turns make of one same number have a single `.grad` between them.
            self.update((x, Left(axis, inside, turn)) for turn, x in enumerate(results))

    def axes_around(self, value: Value) -> int:
        """The axes of the loops in whose body a Value was made."""
        return self._open[bisect.bisect(self._since, value.index) - 1]

    def is_shared(self, value: Value, axis: int) -> bool:
        """Whether a Value that a body has is the very same one on every turn."""
        is_its_own = self.axes_around(value) & axis or self.is_stand_in(value, axis)
        return not (is_its_own or self._domain_of(value) & axis)

    def origin(self, value: Value) -> tuple[Any, dict[int, int]]:
        """The number that this one is; and if a body made it, on which turn of each axis."""
        number: Any = value
        turns: dict[int, int] = {}
        while is_value(number) and (link := self.get(number)):
            if isinstance(link, Shared):
                number = link.value
            elif isinstance(link, Left):
                number, turns[link.axis] = link.inside, link.turn
            elif link.axis not in turns:  # The body is asking, on every turn at once.
                break
            elif isinstance(link, Entered):
                number = link.column[turns.pop(link.axis)]
            elif turns[link.axis] == 0 or link.following is number:
                number = link.first
                del turns[link.axis]
            elif link.is_following_shared:
                number = link.following
                del turns[link.axis]
            else:
                number = link.following
                turns[link.axis] -= 1
        return number, turns

    def itself(self, value: Value) -> Value:
        """The Value that only passed through a loop to become this one; or else this one."""
        origin, turns = self.origin(value)
        return origin if not turns and is_value(origin) else value

    def is_stand_in(self, value: Value, axis: int | None = None) -> bool:
        """Whether a body was given this Value: that of any loop, or of one along this axis."""
        link = self.get(value)
        return isinstance(link, (Entered, Carried)) and axis in (None, link.axis)


def on_turns(tape: Tape, node: int, turns: Mapping[int, int]) -> int:
    """The node for what this one is on these turns."""
    for axis, turn in turns.items():
        node = tape.split(axis, [node])[0][turn]
    return node
