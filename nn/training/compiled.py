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
from nn.training.bad_rows import is_refusal, naming
from nn.training.programs import kept_with
from nn.training.ragged import groups_of, is_ragged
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
        self,
        model: Any,
        key: Hashable,
        f: Callable[..., Any],
        *columns: Any,
        times: int = 1,
        name: str | None = "the data",
    ) -> Callable[[], Any]:
        """A function, to be called so many `times`, that gives `f` on each row of the columns.

        It gives an array, or a list of arrays if their shapes differ. If the data has a `name`, an
        error names the row. The programs, one for each shape, are kept with the model. Functions
        with one key must do the same.
        """

        def on_a_row(*row: Any) -> list[Any]:
            return as_list(f(*map(own, row)))

        numbers: list[Any] = [range(len(columns[0]))]
        groups = [list(columns)]
        if is_ragged(*columns):
            numbers = groups_of(*columns)
            groups = [[column[rows] for column in columns] for rows in numbers]
        programs = []
        if self.enabled:
            kept: dict[Hashable, ad.Compiled] = kept_with(model, (key, self.backend), dict)
            for group in groups:
                shapes = tuple(column.shape[1:] for column in group)
                if shapes not in kept:
                    kept[shapes] = ad.compile(on_a_row, backend=self.backend)
                programs.append(kept[shapes])
                self.prepare(kept[shapes], *group, calls=times * len(group[0]))

        def on_a_group(position: int) -> Floats:
            group, rows = groups[position], numbers[position]
            if self.enabled:
                return _require_finite(_map(programs[position], group, rows, name), rows)
            results = []
            for number, *row in zip(rows, *map(rows_of, group), strict=True):
                with naming(number, name):
                    results.append(data_of(on_a_row(*row)))
            return _require_finite(np.array(results), rows)

        def on_every_row() -> Any:
            results = list(map(on_a_group, range(len(groups))))
            self.warn()
            return results[0] if len(groups) == 1 else _in_order(results, numbers)

        return on_every_row


def _map(fast: ad.Compiled, columns: list[Any], numbers: Any, name: str | None) -> Any:
    """`fast.map` on the rows with these numbers. If one is refused, halving them finds it."""
    if len(numbers) == 1:
        with naming(numbers[0], name):
            return fast.map(*columns)
    try:
        return fast.map(*columns)
    except (ValueError, IndexError) as error:
        refusal = error
    if name and is_refusal(refusal):
        for half in (slice(len(numbers) // 2), slice(len(numbers) // 2, None)):
            _map(fast, [column[half] for column in columns], numbers[half], name)
    raise refusal


def _in_order(results: list[Floats], groups: list[Any]) -> Any:
    """The groups' results, in the order of the rows."""
    places = np.argsort(np.concatenate(groups))
    if len({part.shape[1:] for part in results}) == 1:
        return np.concatenate(results)[places]
    rows = [row for part in results for row in part]
    return [rows[place] for place in places]


def _require_finite(results: Floats, numbers: Any) -> Floats:
    if not (math.isfinite(results.min()) and math.isfinite(results.max())):
        row = numbers[np.argwhere(~np.isfinite(results))[0, 0]]
        raise ad.DomainError(f"the model's output for row {row} is not finite")
    return results


def _is_users(frame: traceback.FrameSummary) -> bool:
    ours = os.path.dirname(os.path.dirname(__file__)), os.path.dirname(inspect.getfile(ad))
    folders = (folder + os.sep for folder in ours)
    return not frame.filename.startswith(tuple(folders))
