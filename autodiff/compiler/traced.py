"""A trace at work: one call of it, or a call for each of many rows."""

from __future__ import annotations

import functools
import math
import threading
from typing import Any, NamedTuple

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


class Built(NamedTuple):
    """A runner, and how the state gets into its memory and out again."""

    runner: Runner
    mirrors: dict[int, stores.Mirror]  # For each part that is read, by its position
    changes: list[tuple[stores.AnyCells, Floats]]  # Each part that is set, and its new numbers


class Traced:
    """A trace, what it read from outside, and its executables, each built when first needed."""

    def __init__(self, trace: Trace, outside: Outside, name: str, backend: Backend) -> None:
        self.trace, self.outside, self._backend = trace, outside, backend
        self.size = len(trace.program.groups.tape.ops)
        self._has_effects = trace.has_effects
        self._cells = list(map(_cells_for, trace.holders))
        self._sets_state = any(part.new is not None for part in trace.program.state)
        self._calls = None
        if trace.made or trace.kept:
            self._calls = Calls(trace, name, functools.partial(Runner, backend=backend))
        self._runners: dict[int, Built] = {}
        self._passes = 0.0
        self._for_one_call: Built | None = None
        self._lock = threading.RLock()  # A call reads the state, and writes it, as one.

    def call(self, numbers: list[Any], values: list[Value], calls_to_come: float) -> Any:
        """The result for these arguments' numbers and Values, or TROUBLE."""
        if values and not self._suits(values):
            return TROUBLE
        with self._lock:
            built = self._for_one_call or self._built(1, 1, calls_to_come)
            runner, mirrors, changes = built
            if mirrors:
                for mirror in mirrors.values():
                    mirror.refresh(values)
            for position, argument in enumerate(numbers):
                runner.firsts[position][...] = argument
            if not (self._has_effects or self._calls):  # The same as below, but quicker
                return self.trace.make(runner.first_results, values) if runner.run(1) else TROUBLE
            if self.trace.draws:
                return self._draw_and_run(built, values)
            result = self._run(built, values)
            if changes and result is not TROUBLE:
                _commit(built, values, [])
            return result

    def _run(self, built: Built, values: list[Value]) -> Any:
        """The result of one pass, with the Values in it."""
        runner = built.runner
        if self._calls is None:
            return self.trace.make(runner.first_results, values) if runner.run(1) else TROUBLE
        given = [built.mirrors[i].copy() for i in self._calls.needed]
        given += [window.copy() for window in runner.firsts]
        if not runner.run(1):
            return TROUBLE
        made = self._calls.values(runner.first_results, given, values)
        return self.trace.make(runner.first_results, made)

    def _draw_and_run(self, built: Built, values: list[Value]) -> Any:
        with Bookmark(self.trace.draws) as bookmark:
            built.runner.firsts[-1][...] = draw(self.trace.draws, 1)[0]
            result = self._run(built, values)
            if result is not TROUBLE:
                _commit(built, values, [bookmark.removal()])
            return result

    def map(self, matrices: list[Any], results: Floats, calls_to_come: float) -> list[int]:
        """Fill in each row's plain results, as far as that goes well.

        It returns the rows that are left for a plain call each. With effects, that is all or none.
        """
        count = len(results)
        failed: list[int] = []
        with self._lock, Bookmark(self.trace.draws) as bookmark:
            built = self._built(self._rows_a_pass(count), count, calls_to_come)
            runner = built.runner
            for mirror in built.mirrors.values():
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
            _commit(built, [], [bookmark.removal()])
        return sorted(failed)

    def source(self, backend: Backend) -> str:
        """The program as this back end spells it."""
        return Runner(self.trace.program, backend).executable.source

    def built(self, calls_to_come: float) -> str:
        """Build the program now, for so many calls one after another. Return its source."""
        return self._built(1, 0, calls_to_come).runner.executable.source

    def _built(self, width: int, rows: int, calls_to_come: float) -> Built:
        """The executable for so many rows a pass. It is built again, native, once that pays."""
        self._passes += rows / width
        passes = max(self._passes, calls_to_come / width)
        built = self._runners.get(width)
        if built is None or (
            not built.runner.is_native
            and choice.takes_native(built.runner.plan, self._backend, passes)
        ):
            program = self.trace.program if width == 1 else self.trace.program.for_rows(width)
            built = self._runners[width] = self._connect(Runner(program, self._backend, passes))
        if width == 1 and (built.runner.is_native or passes == math.inf):
            self._for_one_call = built
        return built

    def _connect(self, runner: Runner) -> Built:
        mirrors, changes = {}, []
        parts = zip(self.trace.holders, self._cells, runner.before, runner.after, strict=True)
        for i, (holder, cells, before, after) in enumerate(parts):
            shape = holder.shape if isinstance(holder, Buffer) else (-1,)
            if before is not None:
                mirrors[i] = stores.Mirror(cells, before.reshape(shape), after is not None)
            if after is not None:
                changes.append((cells, after.reshape(shape)))
        return Built(runner, mirrors, changes)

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

    def _suits(self, values: list[Value]) -> bool:
        """Whether the trace holds for these arguments. Its stand-ins were like no other Value."""
        if self.outside.could_recognise(values):
            return False
        if not self._sets_state:
            return True
        return len(set(values)) == len(values) and self._outside_values.isdisjoint(values)

    @functools.cached_property
    def _outside_values(self) -> set[Any]:
        cells = [holder for holder in self.trace.holders if isinstance(holder, Cells)]
        return {value for holder in cells for value in holder.values}


def _commit(built: Built, values: list[Value], writes: list[stores.Write]) -> None:
    """Set the state to what a run has left, and make these other writes, all as one."""
    with stores.moving:
        for cells, new in built.changes:
            writes += cells.writes(new, values)
        stores.commit(writes)


def _cells_for(holder: Cells | Buffer) -> stores.AnyCells:
    if isinstance(holder, Buffer):
        return stores.BufferCells(holder)
    first = holder.values[0]
    if isinstance(first, Value) and stores.can_be_stored(first):
        return stores.StoredCells(holder.values, holder.part)  # type: ignore[arg-type]
    return stores.LooseCells(holder.values, holder.part)
