"""Lists and tuples of nodes, searched by identity, since `==` on Values compares their numbers."""

import numbers
import sys
from collections.abc import Iterable
from typing import Any, Self, SupportsIndex, TypeVar

from autodiff.core.backstage import seam

T = TypeVar("T")

STAND_IN = "name its argument in static=, use Python's for, or choose with ad.where"


def _key(thing: Any) -> Any:
    return (thing,) if isinstance(thing, numbers.Real) else id(thing)  # A constant has no identity.


class _ByIdentity:
    """`in`, `index` and `count` that look for the very object."""

    __slots__ = ()

    def __contains__(self, thing: object) -> bool:
        return _key(thing) in self._keys_like(thing)

    def index(self, thing: Any, start: SupportsIndex = 0, stop: SupportsIndex = sys.maxsize) -> int:
        """The position of this very object."""
        try:
            return list(self._keys_like(thing)).index(_key(thing), start, stop)
        except ValueError:
            raise ValueError(f"{thing!r} is not in the list") from None

    def count(self, thing: Any) -> int:
        """How often this very object occurs."""
        return list(self._keys_like(thing)).count(_key(thing))

    def _keys_like(self: Any, thing: object) -> Iterable[Any]:
        if seam.observer.get() and any(hasattr(type(x), "stands_in") for x in (thing, *self)):
            seam.look("looks for a Value that changes in a list", STAND_IN)
        return map(_key if isinstance(thing, numbers.Real) else id, self)  # id is far quicker.


class IdentityTuple(_ByIdentity, tuple[T, ...]):
    """A tuple in which `in`, `index` and `count` look for the very node."""

    __slots__ = ()

    def __getitem__(self, place: Any) -> Any:
        part = super().__getitem__(place)
        return type(self)(part) if isinstance(place, slice) else part

    def __add__(self, other: Any) -> Any:
        return type(self)([*self, *other]) if isinstance(other, tuple) else NotImplemented


class IdentityList(_ByIdentity, list[T]):
    """A list in which `in`, `index`, `count` and `remove` look for the very node.

    >>> from autodiff import Value
    >>> Value(0.0) in IdentityList([Value(0.0)])
    False
    """

    def remove(self, thing: T) -> None:
        """Take out the first occurrence of this very object."""
        del self[self.index(thing)]

    # A list made from one of these goes by identity too.

    def copy(self) -> Self:
        """A shallow copy."""
        return type(self)(self)

    def __getitem__(self, place: Any) -> Any:
        part = super().__getitem__(place)
        return type(self)(part) if isinstance(place, slice) else part

    def __add__(self, other: Any) -> Any:
        return type(self)([*self, *other]) if isinstance(other, list) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return type(self)([*other, *self]) if isinstance(other, list) else NotImplemented
