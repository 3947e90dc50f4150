"""Saying why a function cannot be compiled, and on which of the user's lines."""

import os
import traceback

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


def is_users(filename: str) -> bool:
    """Whether a source file lies outside this package and NumPy."""
    folder = os.path.dirname(errors.__file__) + os.sep
    return not filename.startswith(folder) and f"{os.sep}numpy{os.sep}" not in filename
