"""Compiling where that can be done, and otherwise running recorded, with one warning."""

import inspect
import math
import os
import traceback
import warnings
from collections.abc import Callable, Hashable
from typing import Any, Literal

import numpy as np

import autodiff as ad
from nn.arrays import Floats, as_list, data_of
from nn.training.programs import kept_with
from nn.training.step import own, rows_of

Compile = bool | Literal["numpy", "native"]


class Compiler:
    """Compiles for one call of `fit`, `predict` or `gradient_flow`, until something cannot be."""

    def __init__(self, compile: Compile) -> None:
        if compile not in (True, False, "numpy", "native"):
            raise ValueError(f"compile is True, False, 'numpy' or 'native', not {compile!r}")
        self.enabled = bool(compile)
        self.backend: Any = compile if isinstance(compile, str) else "auto"
        self._reason: object = None

    def prepare(self, fast: ad.Compiled, *columns: Any, calls: float) -> None:
        """Trace a function for so many more calls on rows like these; or give up."""
        if not self.enabled:
            return
        fast.calls_to_come = (fast.calls_to_come or 0) + calls
        try:
            fast.map(*(column[:0] for column in columns))  # With no rows, it only traces.
        except Exception as error:  # Code for floats can fail on stand-ins in any way at all.
            self.give_up(error)

    def give_up(self, reason: object) -> None:
        """Run nothing more compiled. `warn` will say why."""
        if isinstance(reason, Exception) and not isinstance(reason, ad.TraceError):
            frames = traceback.extract_tb(reason.__traceback__)
            frame = next(filter(_is_users, reversed(frames)), frames[-1])
            reason = f"{frame.filename}, line {frame.lineno}: {reason}"
        self.enabled, self._reason = False, reason

    def warn(self) -> None:
        """Say once why it gave up. Call it after a recorded run, which shows any plain mistake."""
        reason, self._reason = self._reason, None
        if reason is not None:
            callers = enumerate(reversed(traceback.extract_stack()), start=1)
            warnings.warn(
                f"this model runs on the recorded graph, which is far slower: {reason}. "
                "With compile=False it does so without this warning",
                stacklevel=next((level for level, frame in callers if _is_users(frame)), 1),
            )

    def mapper(
        self, model: Any, key: Hashable, f: Callable[..., Any], *columns: Any, times: int = 1
    ) -> Callable[[], Floats]:
        """A function, to be called so many `times`, that gives `f` on each row of the columns.

        The program is kept with the model. Functions with one key must do the same.
        """

        def on_a_row(*row: Any) -> list[Any]:
            return as_list(f(*map(own, row)))

        if self.enabled:
            fast = kept_with(
                model, (key, self.backend), lambda: ad.compile(on_a_row, backend=self.backend)
            )
            self.prepare(fast, *columns, calls=times * len(columns[0]))

        def on_every_row() -> Floats:
            if self.enabled:
                return _require_finite(fast.map(*columns))
            results = []
            for row in zip(*map(rows_of, columns), strict=True):
                results.append(data_of(on_a_row(*row)))
                self.warn()
            return _require_finite(np.array(results))

        return on_every_row


def _require_finite(results: Floats) -> Floats:
    if not (math.isfinite(results.min()) and math.isfinite(results.max())):
        row = np.argwhere(~np.isfinite(results))[0, 0]
        raise ad.DomainError(f"the model's output for row {row} is not finite")
    return results


def _is_users(frame: traceback.FrameSummary) -> bool:
    ours = os.path.dirname(os.path.dirname(__file__)), os.path.dirname(inspect.getfile(ad))
    folders = (folder + os.sep for folder in ours)
    return not frame.filename.startswith(tuple(folders))
