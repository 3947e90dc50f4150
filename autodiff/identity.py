"""A list of nodes that is searched by identity, since `==` on Values compares their numbers."""

import sys
from typing import Any, Self, SupportsIndex, TypeVar

T = TypeVar("T")


class IdentityList(list[T]):
    """A list in which `in`, `index`, `count` and `remove` look for the very object.

    >>> from autodiff import Value
    >>> Value(0.0) in IdentityList([Value(0.0)])
    False
    """

    def __contains__(self, thing: object) -> bool:
        return id(thing) in map(id, self)

    def index(self, thing: T, start: SupportsIndex = 0, stop: SupportsIndex = sys.maxsize) -> int:
        """The position of this very object."""
        try:
            return list(map(id, self)).index(id(thing), start, stop)
        except ValueError:
            raise ValueError(f"{thing!r} is not in the list") from None

    def count(self, thing: T) -> int:
        """How often this very object occurs."""
        return list(map(id, self)).count(id(thing))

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
