"""The checks of the course's exercises: a module for each notebook, and a function for each one."""

import functools
import linecache
import traceback


class Wrong(Exception):
    """What is wrong with an answer, and where to look."""


def require(condition, complaint):
    """Stop a check with this complaint, unless the condition holds."""
    if not condition:
        raise Wrong(complaint)


def check(judge):
    """Make a function print its verdict and never raise, so that a notebook runs on.

    The judge may return a remark. An answer of `...`, or one that raises NotImplementedError, is
    still to do.
    """

    @functools.wraps(judge)
    def verdict(*answers, **named):
        try:
            if any(answer is ... for answer in (*answers, *named.values())):
                raise NotImplementedError
            remark = judge(*answers, **named)
        except NotImplementedError:
            print("To do: fill in this cell, and run it again.")
        except Wrong as complaint:
            print(f"Not yet: {complaint}")
        except Exception as error:
            print(f"Not yet: trying your answer gave {type(error).__name__}: {error}{_at(error)}")
        else:
            print(f"Right. {remark or ''}".rstrip())

    return verdict


def _at(error):
    """The last line of the student's own that ran."""
    frames = traceback.walk_tb(error.__traceback__)
    own = [(frame, line) for frame, line in frames if frame.f_globals["__name__"] == "__main__"]
    if not own:
        return "\nIs it the kind of thing that the exercise asks for?"
    frame, line = own[-1]
    # JupyterLab shows no line numbers, so quote the line.
    text = linecache.getline(frame.f_code.co_filename, line).strip()
    return f"\nLook at this line of {frame.f_code.co_name}: {text}"
