"""What some places held, and a check that they still do, which is quick enough for every call."""

import contextlib
import contextvars
import functools
import operator
from collections.abc import Callable
from itertools import chain
from typing import Any, NoReturn

from autodiff.compiler.recording.outside import places
from autodiff.compiler.recording.outside.leaves import Unnamed
from autodiff.compiler.recording.outside.places import MISSING, Place, is_same
from autodiff.core.backstage import seam
from autodiff.core.value import Value


class Snapshot:
    """A record of each place. A quick check, which may raise a false alarm, comes first."""

    def __init__(self, watched: list[Place], unnamed: list[Unnamed]) -> None:
        self._records = {place: place.read() for place in watched}
        self._unnamed = unnamed
        self._is_untouched: Callable[[], bool] = lambda: False  # Until it is first asked
        self._culprit: Place | None = None

    def change(self) -> str | None:
        """The path of something that is not as recorded, or None."""
        try:
            if self._is_untouched():
                return None
        except Exception:  # `==` met a new Value or a new array, or a name has gone.
            is_untouched = False
            with contextlib.suppress(Exception):
                is_untouched = self._is_untouched()
            if is_untouched:  # So it was a signal's handler that raised, as for a timeout.
                raise
        if self._culprit and (path := self._culprit.difference(self._records[self._culprit])):
            return path
        for place, old in self._records.items():
            if path := place.difference(old):
                self._culprit = place
                return path
        for attribute in self._unnamed:
            if attribute.has_gained_leaves():
                return attribute.path
        self._is_untouched = _quick_check(self._records, self._unnamed)
        return None

    def accept(self, place: Place, old: Any) -> None:
        """Count a place as unchanged, if it was so when it held `old`."""
        if self._records[place][0] == old[0]:
            self._records[place] = place.read()
            self._is_untouched = lambda: False


def _quick_check(records: dict[Place, Any], unnamed: list[Unnamed]) -> Callable[[], bool]:
    """A function that tells whether every place holds the very objects that it holds now."""
    variables: list[tuple[Any, str, Any]] = []
    absent: list[tuple[Any, str]] = []  # Such as a global that would hide a built-in function
    attributes: list[tuple[Any, str, Any]] = []
    equal: list[Any] = []  # Containers on which `==` cannot be fooled
    identical: list[Any] = []  # Containers whose items need `is`
    namespaces: list[Any] = []  # Those that must keep their names, and gain none
    others: list[Callable[[], Any]] = [attribute.has_gained_leaves for attribute in unnamed]
    for place, old in records.items():
        if isinstance(place, places.Variable) and old is MISSING:
            absent.append((place.thing, place.name))
        elif isinstance(place, places.Variable):
            variables.append((place.thing, place.name, place.read()))
        elif isinstance(place, places.Attribute) and old is not MISSING:
            attributes.append((place.thing, place.name, place.read()))
        elif isinstance(place, places.Namespace):
            if len(place.names) == len(old) and _equal_is_enough(place.names.values()):
                equal.append(place.names)
            else:
                variables += [(place.names, name, x) for name, x in place.read().items()]
                namespaces.append(place.names)
        elif isinstance(place, places.Entries):
            identical += [place.base.keys(place.thing), place.base.values(place.thing)]
        elif isinstance(place, places.Items):
            is_list = _equality(type(place.thing)) is list.__eq__
            (equal if is_list and _equal_is_enough(old) else identical).append(place.thing)
        else:
            others.append(functools.partial(place.difference, old))
    copies, their_names = list(map(_copy, equal)), list(map(list, namespaces))
    lengths, items = list(map(len, identical)), list(chain.from_iterable(identical))

    def is_untouched() -> bool:
        for names, name, old in variables:
            if names[name] is not old and not is_same(names[name], old):
                return False
        for names, name in absent:
            if name in names:
                return False
        for thing, name, old in attributes:
            if getattr(thing, name) is not old and not is_same(getattr(thing, name), old):
                return False
        if namespaces and list(map(list, namespaces)) != their_names:
            return False
        if equal and not _ALARMED.copy().run(operator.eq, equal, copies):
            return False
        if identical and not (
            list(map(len, identical)) == lengths
            and all(map(operator.is_, chain.from_iterable(identical), items))
        ):
            return False
        return not (others and any(map(operator.call, others)))

    return is_untouched


def _copy(container: Any) -> Any:
    return list.copy(container) if isinstance(container, list) else container.copy()


def _equal_is_enough(things: Any, depth: int = 3) -> bool:
    """Whether anything equal to one of these is as good as it. That is not so of 1, or of 0.0."""
    kinds = set(map(type, things))
    if kinds == {float}:
        return not any(map(float.is_integer, things))
    doubtful = {
        kind
        for kind in kinds
        if not (kind is str or _equality(kind) is object.__eq__ or issubclass(kind, Value))
    }
    if not doubtful:
        return True
    return depth > 0 and all(
        _equality(type(x)) in (list.__eq__, tuple.__eq__) and _equal_is_enough(x, depth - 1)
        for x in things
        if type(x) in doubtful
    )


def _equality(kind: Any) -> Any:
    return kind.__eq__


class _Alarm:
    """An observer. Containers skip identical items, so a Value that `==` reads is a new one."""

    def read(self, *_: Any) -> NoReturn:
        raise LookupError


_ALARMED = contextvars.Context()
_ALARMED.run(seam.observer.set, _Alarm())  # type: ignore[arg-type]
