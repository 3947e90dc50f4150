"""Saying why a function cannot be compiled, and on which of the user's lines."""

import functools
import os
import traceback

import numpy as np

from autodiff import errors
from autodiff.errors import TraceError


def refusal(deed: str, way_out: str, cause: Exception | None = None) -> TraceError:
    """A TraceError that names the user's line: the one running now, or where `cause` arose."""
    stack = traceback.extract_tb(cause.__traceback__) if cause else traceback.extract_stack()
    frame = next((frame for frame in reversed(stack) if is_users(frame.filename)), stack[-1])
    code = f" (`{frame.line}`)" if frame.line else ""
    return TraceError(
        f"{frame.filename}, line {frame.lineno}{code} {deed}, which cannot be compiled: {way_out}"
    )


@functools.cache
def is_users(filename: str) -> bool:
    """Whether a source file lies outside this project's two packages, NumPy and Python's own."""
    ours = os.path.dirname(os.path.dirname(errors.__file__))
    folders = [os.path.join(ours, package, "") for package in ("autodiff", "nn")]
    is_pythons = os.path.dirname(filename) == os.path.dirname(os.__file__) or "<frozen" in filename
    is_numpys = filename.startswith(os.path.join(os.path.dirname(np.__file__), ""))
    return not (filename.startswith(tuple(folders)) or is_pythons or is_numpys)


def users_stack_level() -> int:
    """The `stacklevel` with which the caller's warning names the user's line."""
    frames = reversed(traceback.extract_stack()[:-1])
    return next((level for level, frame in enumerate(frames, 1) if is_users(frame.filename)), 1)
