"""A trace at work: one call of it, or a call for each of many rows."""

from __future__ import annotations

import functools
import math
import threading
from typing import Any

from autodiff.compiler import stores
from autodiff.compiler.backends import choice
from autodiff.compiler.backends.choice import Backend
from autodiff.compiler.call import Calls
from autodiff.compiler.draws import Bookmark, draw
from autodiff.compiler.lowering.groups import is_wide
from autodiff.compiler.lowering.plan import Floats
from autodiff.compiler.recording.outside import Outside
from autodiff.compiler.recording.trace import Cells, Trace
from autodiff.compiler.runner import Runner
from autodiff.core.value import Value
from autodiff.functions.state import Buffer

MOST_ROWS_A_PASS = 128
LARGEST_PASS = 2**23  # Floats of memory

# What a call gives if it met a domain error or a number that is not finite. It has changed nothing.
TROUBLE: Any = object()

Mirrors = dict[int, stores.Mirror]  # For each part of the state that is read, by its position


class Traced:
    """A trace, what it read from outside, and its executables, each built when first needed."""

    def __init__(self, trace: Trace, outside: Outside, name: str, backend: Backend) -> None:
        self.trace, self.outside, self._backend = trace, outside, backend
        self.size = len(trace.program.groups.tape.ops)
        self._has_effects = trace.has_effects
        self._holders = list(map(_cells_for, trace.holders))
        parts = list(enumerate(trace.program.state))
        self._read = [i for i, part in parts if part.old is not None]
        self._written = [i for i, part in parts if part.new is not None]
        self._calls = None
        if trace.made or trace.kept:
            self._calls = Calls(trace, name, functools.partial(Runner, backend=backend))
        self._runners: dict[int, tuple[Runner, Mirrors]] = {}
        self._passes = 0.0
        self._for_one_call: tuple[Runner, Mirrors] | None = None
        self._lock = threading.RLock()  # A call reads the state, and writes it, as one.

    def call(self, numbers: list[Any], values: list[Value], calls_to_come: float) -> Any:
        """The result for these arguments' numbers and Values, or TROUBLE."""
        if values and self._written and not self._are_apart(values):
            return TROUBLE
        with self._lock:
            runner, mirrors = self._for_one_call or self._runner(1, 1, calls_to_come)
            if mirrors:
                for mirror in mirrors.values():
                    mirror.refresh(values)
            for position, argument in enumerate(numbers):
                runner.firsts[position][...] = argument
            if self._has_effects:
                return self._run_and_commit(runner, mirrors, values)
            if self._calls:
                return self._run(runner, mirrors, values)
            return self.trace.make(runner.first_results, values) if runner.run(1) else TROUBLE

    def _run(self, runner: Runner, mirrors: Mirrors, values: list[Value]) -> Any:
        """The result of one pass, with the Values in it."""
        if self._calls is None:
            return self.trace.make(runner.first_results, values) if runner.run(1) else TROUBLE
        given = [mirrors[i].copy() for i in self._calls.needed]
        given += [window.copy() for window in runner.firsts]
        if not runner.run(1):
            return TROUBLE
        made = self._calls.values(runner.first_results, given, values)
        return self.trace.make(runner.first_results, made)

    def _run_and_commit(self, runner: Runner, mirrors: Mirrors, values: list[Value]) -> Any:
        with Bookmark(self.trace.draws) as bookmark:
            if self.trace.draws:
                runner.firsts[-1][...] = draw(self.trace.draws, 1)[0]
            result = self._run(runner, mirrors, values)
            if result is not TROUBLE:
                self._commit(runner, values, bookmark)
            return result

    def map(self, matrices: list[Any], results: Floats, calls_to_come: float) -> list[int]:
        """Fill in each row's plain results, as far as that goes well.

        It returns the rows that are left for a plain call each. With effects, that is all or none.
        """
        count = len(results)
        failed: list[int] = []
        with self._lock, Bookmark(self.trace.draws) as bookmark:
            runner, mirrors = self._runner(self._rows_a_pass(count), count, calls_to_come)
            for mirror in mirrors.values():
                mirror.refresh([])
            spans = [(i, min(i + runner.capacity, count)) for i in range(0, count, runner.capacity)]
            for start, stop in spans:  # The list grows while we walk it.
                rows = [matrix[start:stop] for matrix in matrices]
                rows.append(draw(self.trace.draws, stop - start))
                if runner.run_rows(rows, results[start:stop]):
                    continue
                if self._has_effects:
                    return list(range(count))
                if stop - start == 1:
                    failed.append(start)
                else:  # Halve it until the rows at fault stand alone.
                    spans += [(start, (start + stop) // 2), ((start + stop) // 2, stop)]
            self._commit(runner, [], bookmark)
        return sorted(failed)

    def source(self, backend: Backend) -> str:
        """The program as this back end spells it."""
        return Runner(self.trace.program, backend).executable.source

    def built(self, calls_to_come: float) -> str:
        """Build the program now, for so many calls one after another. Return its source."""
        return self._runner(1, 0, calls_to_come)[0].executable.source

    def _runner(self, width: int, rows: int, calls_to_come: float) -> tuple[Runner, Mirrors]:
        """The executable for so many rows a pass. It is built again, native, once that pays."""
        self._passes += rows / width
        passes = max(self._passes, calls_to_come / width)
        runner, mirrors = self._runners.get(width, (None, {}))
        if runner is None or (
            not runner.is_native and choice.takes_native(runner.plan, self._backend, passes)
        ):
            program = self.trace.program if width == 1 else self.trace.program.for_rows(width)
            runner = Runner(program, self._backend, passes)
            mirrors = {
                i: stores.Mirror(self._holders[i], runner.before[i], i in self._written)
                for i in self._read
            }
            self._runners[width] = runner, mirrors
        if width == 1 and (runner.is_native or passes == math.inf):
            self._for_one_call = runner, mirrors
        return runner, mirrors

    def _rows_a_pass(self, count: int) -> int:
        """One of a few sizes. Calls with effects go one after another."""
        if self._has_effects or count == 1:
            return 1
        fitting = max(1, LARGEST_PASS // self._work) if self._work else 1
        return min(MOST_ROWS_A_PASS, 1 << (fitting.bit_length() - 1), 1 << (count - 1).bit_length())

    @functools.cached_property
    def _work(self) -> int:
        """The numbers computed for one row, or 0 if rows are better taken one at a time."""
        program = self.trace.program
        tape = program.groups.tape
        nodes = tape.live(program.outputs)
        inputs = [x for xs in program.inputs for x in xs.ravel().tolist()]
        if not tape.can_take_an_axis(nodes, inputs):
            return 0
        if len(nodes) > 1000 and choice.allows_native(self._backend):
            groups = program.groups.needed_for(program.outputs)
            if not is_wide(tape, groups):
                return 0  # Straight-line native code beats thousands of array steps.
        return tape.count_numbers(nodes) + sum(nodes.size for nodes in program.inputs)

    def _commit(self, runner: Runner, values: list[Value], bookmark: Bookmark) -> None:
        with stores.moving:
            writes: list[stores.Write] = [(setattr, bookmark, "states", {})]
            for i in self._written:
                writes += self._holders[i].writes(runner.after[i], values)
            stores.commit(writes)

    def _are_apart(self, values: list[Value]) -> bool:
        """Whether each Value in the arguments is there once, and is not also read from outside."""
        return len(set(values)) == len(values) and self._outside_values.isdisjoint(values)

    @functools.cached_property
    def _outside_values(self) -> set[Any]:
        cells = [holder for holder in self.trace.holders if isinstance(holder, Cells)]
        return {value for holder in cells for value in holder.values}


def _cells_for(holder: Cells | Buffer) -> stores.AnyCells:
    if isinstance(holder, Buffer):
        return stores.BufferCells(holder)
    first = holder.values[0]
    if isinstance(first, Value) and stores.can_be_stored(first):
        return stores.StoredCells(holder.values, holder.part)  # type: ignore[arg-type]
    return stores.LooseCells(holder.values, holder.part)
