"""Where a compiled function's state is kept between calls.

Reading ten thousand leaves one by one takes far longer than computing with them. So a leaf that
compiled code uses moves into a `Store`, a pair of arrays. It moves back the moment that Python
touches it, and in again before the next call.
"""

from __future__ import annotations

import itertools
import operator
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from autodiff.compiler.pause import without_collecting
from autodiff.core.backstage.node import Node
from autodiff.core.backstage.seam import Part
from autodiff.core.value import Value
from autodiff.functions.state import Buffer, Leaves
from autodiff.functions.tracer import current_tracer

# A call to make, with its arguments. `commit` makes many with no Python code in between.
Write = tuple[Any, ...]

MANY = 16  # When one leaf in so many has been touched, all of them move back.
SLOTS = {"data": "primal", "grad": "adjoint"}
_set_primal = vars(Node)["primal"].__set__
_set_adjoint = vars(Node)["adjoint"].__set__
moving = threading.RLock()


def _moving_back(slot: str) -> property:
    def get(leaf: Value) -> Any:
        _move_back(leaf)
        return getattr(leaf, slot)

    def set_to(leaf: Value, number: Any) -> None:
        _move_back(leaf)
        setattr(leaf, slot, number)

    return property(get, set_to)


class Stored(Value):
    """What a leaf is while its numbers are in a Store. Any use makes it a plain Value again."""

    __slots__ = ()
    primal = _moving_back("primal")
    adjoint = _moving_back("adjoint")


def can_be_stored(value: Value) -> bool:
    """Whether this is a leaf, and not of a user's subclass."""
    return value.op is None and type(value) in (Value, Stored)


def _move_back(leaf: Value) -> None:
    with moving:
        if type(leaf) is Stored:
            store, position = leaf.home
            store.move_back(leaf, position)


class Store:
    """The numbers of some leaves, except those that are `away`, which hold their own.

    Its `version` goes up whenever the arrays change.
    """

    def __init__(self, leaves: list[Value]) -> None:
        self.leaves, self.away, self.version = leaves, list(leaves), 0
        self._moves_on_trust = 0
        self.data, self.grad = np.empty(len(leaves)), np.empty(len(leaves))
        for position, leaf in enumerate(leaves):
            leaf.home = self, position

    def move_back(self, leaf: Value, position: int) -> None:
        """Give a leaf its numbers. Once a good many have asked, the rest get theirs unasked."""
        are_many = MANY * len(self.away) >= len(self.leaves)
        if not (are_many or self._moves_on_trust):
            self._give([leaf], [self.data.item(position)], [self.grad.item(position)])
            return
        # A loop that touched them all is likely to do so again, but now and then we check.
        self._moves_on_trust = MANY if are_many else self._moves_on_trust - 1
        if self.away:
            self.move_in()
        self._give(self.leaves, self.data.tolist(), self.grad.tolist())

    def _give(self, leaves: list[Value], data: list[float], grad: list[float]) -> None:
        _exhaust(map(_set_primal, leaves, data))
        _exhaust(map(_set_adjoint, leaves, grad))
        self.away += leaves
        _set_class(leaves, Value)

    def move_in(self) -> None:
        """Take the numbers of the leaves that are away."""
        with moving:
            leaves = self.away
            if len(leaves) == len(self.leaves) and all(map(operator.is_, leaves, self.leaves)):
                places: Any = slice(None)
            else:
                places = [leaf.home[1] for leaf in leaves]
            _set_class(leaves, Value)  # In case Ctrl-C cut the last move short
            self.data[places] = [leaf.primal for leaf in leaves]
            self.grad[places] = [leaf.adjoint for leaf in leaves]
            _set_class(leaves, Stored)
            self.version += 1
            self.away = []


def _set_class(leaves: list[Value], kind: type) -> None:
    _exhaust(map(setattr, leaves, itertools.repeat("__class__"), itertools.repeat(kind)))


def _exhaust(calls: Iterable[Any]) -> None:
    deque(calls, maxlen=0)


def commit(writes: list[Write]) -> None:
    """Make all the writes or none: Python runs no signal handler inside one call into C."""
    list(itertools.starmap(operator.call, writes))


class StoredCells:
    """The `.data` or the `.grad` of some leaves, by way of their Stores."""

    def __init__(self, leaves: Sequence[Value], part: Part) -> None:
        with moving, without_collecting():
            if homeless := [leaf for leaf in leaves if leaf.home is None]:
                Store(homeless)
        homes = [leaf.home for leaf in leaves]
        stores = [store for store, _ in homes]
        positions = np.array([position for _, position in homes])
        numbers = {store: i for i, store in enumerate(dict.fromkeys(stores))}
        store_of = np.array(list(map(numbers.__getitem__, stores)))
        self._pieces: list[tuple[Store, Any, Any, Any]] = []
        for store, number in numbers.items():
            here = np.flatnonzero(store_of == number)
            there = positions[here]
            self._pieces.append((store, getattr(store, part), _index(there), _index(here)))

    def version(self) -> int | None:
        """A count that is the same for as long as the numbers are. Ask it before a `load`."""
        total = 0
        for store, _, _, _ in self._pieces:
            if store.away:
                store.move_in()
            total += store.version
        return total

    def load(self, into: Any, _values: Sequence[Value]) -> None:
        """Copy the numbers into an array."""
        for _, array, there, here in self._pieces:
            into[here] = array[there]

    def writes(self, new: Any, _values: Sequence[Value]) -> list[Write]:
        """What would set the numbers to those of an array."""
        writes: list[Write] = []
        for store, array, there, here in self._pieces:
            if store.away:
                store.move_in()
            writes.append((operator.setitem, array, there, new[here]))
            writes.append((setattr, store, "version", store.version + 1))
        return writes


def _index(positions: Any) -> Any:
    """The positions as a slice if they are consecutive, which is much quicker to copy by."""
    is_run = (np.diff(positions) == 1).all()
    return slice(positions.item(0), positions.item(-1) + 1) if is_run else positions


class LooseCells:
    """The `.data` or the `.grad` of Values that hold their own. An int is one of the arguments'."""

    def __init__(self, references: Sequence[Value | int], part: Part) -> None:
        self._references, self._slot = references, SLOTS[part]

    def version(self) -> int | None:
        """None, as nothing tells when the numbers change."""
        return None

    def load(self, into: Any, values: Sequence[Value]) -> None:
        """Copy the numbers into an array."""
        into[:] = [getattr(value, self._slot) for value in resolve(self._references, values)]

    def writes(self, new: Any, values: Sequence[Value]) -> list[Write]:
        """What would set the numbers to those of an array."""
        pairs = zip(resolve(self._references, values), new.tolist(), strict=True)
        return [(setattr, value, self._slot, number) for value, number in pairs]


class StoredLeaves(Leaves):
    """Leaves that stay in their Stores while they are read and set."""

    def __init__(self, values: Iterable[Value]) -> None:
        super().__init__(values)
        cells = StoredCells if all(map(can_be_stored, self.values)) else LooseCells
        self._cells = {"data": cells(self.values, "data"), "grad": cells(self.values, "grad")}

    def _read(self, part: Part) -> Any:
        if current_tracer():
            return super()._read(part)
        numbers = np.empty(len(self.values))
        with moving:
            self._cells[part].version()
            self._cells[part].load(numbers, ())
        return numbers

    def _write(self, part: Part, numbers: Any) -> None:
        if current_tracer():
            return super()._write(part, numbers)
        with moving:
            commit(self._cells[part].writes(np.broadcast_to(numbers, len(self.values)), ()))


def resolve(references: Iterable[Value | int], values: Sequence[Value]) -> list[Value]:
    """The Values that these stand for in a call whose arguments hold `values`."""
    return [values[x] if isinstance(x, int) else x for x in references]


class BufferCells:
    """The numbers of a Buffer."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer

    def version(self) -> int | None:
        """None, as nothing tells when the numbers change."""
        return None

    def load(self, into: Any, _values: Sequence[Value]) -> None:
        """Copy the numbers into an array of the Buffer's shape."""
        into[...] = self._buffer.numbers

    def writes(self, new: Any, _values: Sequence[Value]) -> list[Write]:
        """What would set the numbers to those of an array."""
        return [(setattr, self._buffer, "numbers", self._buffer.checked(new.copy()))]


AnyCells = StoredCells | LooseCells | BufferCells


class Mirror:
    """A part of the state in a program's memory. It is loaded only if it may be out of date."""

    def __init__(self, cells: AnyCells, window: Any, is_overwritten: bool) -> None:
        self._cells, self._window, self._is_overwritten = cells, window, is_overwritten
        self._version: int | None = None
        self._copy: Any = None

    def refresh(self, values: Sequence[Value]) -> None:
        """Bring it up to date, for a call whose arguments hold these Values."""
        version = self._cells.version()
        if version is None or version != self._version:
            self._copy = None
            self._cells.load(self._window, values)
            self._version = None if self._is_overwritten else version

    def copy(self) -> Any:
        """The numbers in an array that never changes. Calls share it while they are the same."""
        if self._copy is None:
            self._copy = self._window.copy()
        return self._copy
