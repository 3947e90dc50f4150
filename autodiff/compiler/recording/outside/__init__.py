"""All that a function can reach besides its arguments' numbers, and whether that has changed.

`code` tells what a piece of code names, `walk` follows those names to `places`, a `snapshot`
remembers what the places hold, and `forbidden` refuses what leaves nothing to compare.
"""

import contextlib
import random
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from autodiff.compiler.recording.outside import forbidden
from autodiff.compiler.recording.outside.places import Place, RandomState
from autodiff.compiler.recording.outside.snapshot import Snapshot
from autodiff.compiler.recording.outside.walk import Walk
from autodiff.core.backstage import seam
from autodiff.core.value import Value
from autodiff.errors import TraceError


class Outside:
    """What can be reached from some named roots, as it is now.

    >>> rates = [0.1]
    >>> outside = Outside({"f": lambda x: rates[0] * x})
    >>> rates[0] = 0.2
    >>> outside.change()
    'rates[0]'

    Attributes:
        calls_libraries: Whether it reaches code that is not walked, and not known to be pure.
        change: A function that gives the path of something that differs now, or else None.
    """

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self._roots, self.calls_libraries = roots, False
        self._is_watching = False
        self._look()

    def _look(self) -> None:
        self._walk = Walk(self._roots)
        self._snapshot = Snapshot(self._walk.places, self._walk.unnamed)
        self.change = self._snapshot.change
        self.calls_libraries |= self._walk.calls_libraries

    def __contains__(self, thing: object) -> bool:
        return id(thing) in self._walk.reached

    def could_recognise(self, values: Iterable[Value]) -> bool:
        """Whether code here could tell these Values from stand-ins, by `is` or by `.op`."""
        if not self._walk.names.isdisjoint(["op", "parents", "operands"]):
            return next(iter(values), None) is not None
        if not self._walk.identifies:
            return False
        values = list(values)
        return len(set(values)) < len(values) or not self._walk.values.isdisjoint(values)

    def require_no_test_of_dtype(self) -> None:
        """Refuse code that would see that an array's stand-in holds objects."""
        if code := self._walk.dtype_tester:
            raise TraceError(
                f"{code.co_filename}, line {code.co_firstlineno}: {code.co_name} tests an array's "
                "dtype, which cannot be compiled: convert the array outside, and pass that in"
            )

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Refuse code that changes anything here, or prints, or the like, and undo its changes."""
        walk = self._walk
        if walk.objection:
            raise TraceError(walk.objection)
        places = [
            *walk.places,
            *walk.generators,
            RandomState("the random module's generator", random),
            RandomState("np.random's generator", np.random),
        ]
        before = [place.read() for place in places]
        was_watching, self._is_watching = self._is_watching, True
        guarded = [] if was_watching else walk.guarded  # Then their guards are in place.
        try:
            with forbidden.refusing(guarded, walk.may_do_io, walk.is_users, walk.names):
                yield
        except BaseException as error:
            change = self._put_back(places, before)
            if change is None or isinstance(error, TraceError) or not isinstance(error, Exception):
                raise
        else:
            change = self._put_back(places, before)
        finally:
            self._is_watching = was_watching
        if change:
            seam.look(*change)
            raise TraceError("the function {}, which cannot be compiled: {}".format(*change))
        if any(name in sys.modules for name in walk.not_imported):  # Now they can be followed.
            self._look()

    def _put_back(self, places: list[Place], before: list[Any]) -> tuple[str, str] | None:
        """Undo every change. Return the first as a deed and a way out."""
        first = None
        for place, old in zip(places, before, strict=True):
            if (path := place.difference(old)) is None:
                continue
            if place.only_filled_caches(old):
                self._snapshot.accept(place, old)
                continue
            place.write(old)
            first = first or (f"{place.verb} {path}", place.way_out)
        return first
