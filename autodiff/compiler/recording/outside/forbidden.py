"""Refusing, before it happens, what cannot be put back: output, the clock, an iterator's step."""

import builtins
import contextlib
import datetime
import functools
import io
import logging
import os
import random
import sys
import threading
import time
import traceback
import types
import warnings
from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple

from autodiff.compiler.recording.outside.code import module_of
from autodiff.compiler.refusal import refusal
from autodiff.errors import TraceError

Deed = tuple[str, str]  # With its way out

PRINTS = "prints or logs", "return the numbers, and print them outside"
FILES = "uses a file or the terminal", "do that outside, and pass in or return the numbers"
CLOCK = "reads the clock", "read it outside, and pass the time as an argument"
ENTROPY = (
    "makes unseeded random numbers",
    "make a NumPy generator outside, and draw with ad.uniform(rng) or ad.normal(rng)",
)
CLOCKS = ["time", "perf_counter", "monotonic", "process_time", "thread_time", "clock_gettime"]
CLOCKS += [name + "_ns" for name in CLOCKS] + ["localtime", "gmtime", "ctime", "strftime", "sleep"]
BUILT_IN: dict[Any, Deed] = {
    **dict.fromkeys([builtins.print, warnings.warn], PRINTS),
    **dict.fromkeys([builtins.open, builtins.input, os.open, os.read, os.write, os.system], FILES),
    **dict.fromkeys([getattr(time, name) for name in CLOCKS if hasattr(time, name)], CLOCK),
    os.urandom: ENTROPY,
}
# What these modules do on the way, such as reading a source file, is no deed of the function's.
MACHINERY = {"importlib._bootstrap", "_frozen_importlib", "warnings", "_py_warnings", "linecache"}


class Guarded(NamedTuple):
    """Something that must not be used, and how to put another thing in its place."""

    thing: Any
    put: Callable[[Any], None]
    deed: Deed


def deed_of(function: Any) -> Deed | None:
    """What calling this built-in function does, if that is forbidden."""
    if type(function) is not types.BuiltinFunctionType:
        return None
    owner, name = function.__self__, function.__name__
    if name in ("now", "utcnow", "today") and isinstance(owner, type):
        return CLOCK if issubclass(owner, datetime.date) else None
    if name.startswith(("read", "write")) and issubclass(type(owner), io.IOBase):
        if owner in (sys.stdout, sys.stderr):
            return PRINTS
        return None if type(owner) in (io.StringIO, io.BytesIO) else FILES
    return BUILT_IN.get(function)


@contextlib.contextmanager
def refusing(
    guarded: list[Guarded], profile: bool, is_users: Callable[[str], bool], names: Container[str]
) -> Iterator[None]:
    """Refuse any use of what is `guarded`; and with `profile`, which is slow, forbidden calls."""
    refusals: list[TraceError] = []
    machinery = _depth_in_machinery(sys._getframe()) if profile else 0
    previous: Any = sys.getprofile()

    def refuse(deed: Deed) -> None:
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        frame = next((f for f in frames if is_users(module_of(f.f_globals))), sys._getframe())
        line = types.TracebackType(None, frame, frame.f_lasti, frame.f_lineno)
        refusals.append(refusal(*deed, Exception().with_traceback(line)))
        raise refusals[-1]

    def on_event(frame: types.FrameType, event: str, function: Any) -> None:
        if callable(previous):
            previous(frame, event, function)
        deed = _deed_of_call(frame) if event == "call" else event == "c_call" and deed_of(function)
        if not deed or _depth_in_machinery(frame) > machinery:
            return
        if deed is ENTROPY and "RandomState" in names:
            return  # It takes entropy even if it is seeded. The second trace will tell.
        if deed is CLOCK or function is warnings.warn:  # A library may time itself, or warn.
            module = module_of(frame.f_globals)
            if not is_users(module):
                return
        refuse(deed)

    with contextlib.ExitStack() as stack:
        for thing, put, deed in guarded:
            put(Guard(thing, functools.partial(refuse, deed)))
            stack.callback(put, thing)
        if profile:
            # A profiler written in C, as cProfile is, cannot be called, or set from Python.
            is_in_c = previous is not None and not callable(previous)
            stack.callback(previous.enable if is_in_c else lambda: sys.setprofile(previous))
            sys.setprofile(on_event)
        try:
            yield
        except Exception:
            if not refusals:
                raise
    if refusals:  # Even if the function caught it
        raise refusals[0]


def _deed_of_call(frame: types.FrameType) -> Deed | None:
    code = frame.f_code
    if code is logging.Logger._log.__code__:
        return PRINTS
    if code is random.Random.seed.__code__ and frame.f_locals["a"] is None:
        return ENTROPY
    return ENTROPY if code.co_name == "uuid1" else None


def _depth_in_machinery(frame: types.FrameType) -> int:
    return sum(f.f_globals.get("__name__") in MACHINERY for f, _ in traceback.walk_stack(frame))


class Guard:
    """Takes a thing's place during a trace, and refuses its use. Other threads get through."""

    def __init__(self, thing: Any, refuse: Callable[[], None]) -> None:
        self._thing, self._refuse, self._thread = thing, refuse, threading.get_ident()

    def _use(self) -> Any:
        if threading.get_ident() == self._thread:
            self._refuse()
        return self._thing

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return next(self._use())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the thing."""
        return self._use()(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._use(), name)
