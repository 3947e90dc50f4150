<<<<<<< Updated upstream
"""Saying why a function cannot be compiled, and on which of the user's lines."""

import os
import traceback

from autodiff import errors
from autodiff.errors import TraceError


def refusal(deed: str, way_out: str, cause: Exception | None = None) -> TraceError:
    """A TraceError that names the user's line: the one running now, or where `cause` arose."""
=======
"""The core's one concession to the compiler: it notices when a function is being recorded.

Compiled code repeats the recorded operations on new numbers. Whatever looks at a number behind
the graph's back would be frozen at its first answer, so it is refused while recording.
"""

import os
from contextvars import ContextVar
from typing import Any

from autodiff.errors import TraceError

# While recording, the list of (leaf, new value) that `assign` has been given. Otherwise None.
assignments: ContextVar[list[tuple[Any, Any]] | None] = ContextVar("assignments", default=None)
inside_a_transform = ContextVar("inside_a_transform", default=False)


def active() -> bool:
    """Whether this thread is recording a function for the compiler."""
    return assignments.get() is not None


def forbid(deed: str, way_out: str) -> None:
    """Raise a TraceError if a function is being recorded. Otherwise do nothing."""
    if assignments.get() is not None:
        raise refusal(deed, way_out)


def refusal(deed: str, way_out: str, cause: Exception | None = None) -> TraceError:
    """A TraceError that names the user's line: the one running now, or where `cause` arose."""
    import traceback

>>>>>>> Stashed changes
    stack = traceback.extract_tb(cause.__traceback__) if cause else traceback.extract_stack()
    frame = next((frame for frame in reversed(stack) if is_users(frame.filename)), stack[-1])
    code = f" (`{frame.line}`)" if frame.line else ""
    return TraceError(
        f"{frame.filename}, line {frame.lineno}{code} {deed}, which cannot be compiled: {way_out}"
    )


def is_users(filename: str) -> bool:
    """Whether a source file lies outside this package and NumPy."""
<<<<<<< Updated upstream
    folder = os.path.dirname(errors.__file__) + os.sep
=======
    folder = os.path.dirname(__file__) + os.sep
>>>>>>> Stashed changes
    return not filename.startswith(folder) and f"{os.sep}numpy{os.sep}" not in filename
