"""Getting a function's arguments into an executable, and its results out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.compiler import batches
from autodiff.compiler.backends import choice
from autodiff.compiler.backends.choice import Backend
from autodiff.compiler.backends.executable import Executable
from autodiff.compiler.lowering.plan import Floats
from autodiff.compiler.lowering.program import Program
from autodiff.compiler.recording.arguments import NAN, numbers_of
from autodiff.compiler.recording.trace import Trace
from autodiff.core.backstage.coercion import Number
from autodiff.core.value import Value


class Runner:
    """An executable, and where in its buffers a function's arguments and results lie."""

    def __init__(
        self,
        program: Program,
        batch: int,
        backend: Backend,
        recorded: Trace,
        passes: float = math.inf,
    ) -> None:
        self._plan = None
        self.executable: Executable
        if program.wide:
            plan, self._places, _ = program.lay_out(batch)
            self.executable = choice.build_plan(plan, backend, passes)
            if not choice.native_pays(plan, passes):
                self._plan = plan
        else:
            batch = 1
            self.executable, self._places = choice.build_straight(program, backend)
        self._batch, self._buffers, self.run = batch, self.executable.buffers, self.executable.run
        self.first_results: Floats = self._buffers.results[0]
        self._slots = []
        for place, structure in zip(self._places, recorded.argument_structures, strict=True):
            slot, shape = self._buffers.feed[0, place], structure.shape
            self._slots.append((slot if shape is None else slot.reshape(shape), shape, structure))

    def would_gain(self, passes: int) -> bool:
        """Whether it runs on NumPy, and native code would pay for so many passes."""
        return self._plan is not None and choice.native_pays(self._plan, passes)

    def read(self, leaves: list[Value]) -> None:
        """Copy the closed-over leaves' numbers into memory."""
        self._buffers.memory[: len(leaves)] = [leaf.primal for leaf in leaves]

    def load(self, args: Sequence[Any]) -> bool:
        """Copy one call's arguments into the feed. False if they are not all plain numbers."""
        if len(args) != len(self._slots):
            raise TypeError(f"expected {len(self._slots)} argument(s), but got {len(args)}")
        for position, (slot, shape, structure) in enumerate(self._slots):
            arg = args[position]
            is_array = type(arg) is np.ndarray and arg.dtype.kind in "fiub"
            if arg.shape == shape if is_array else type(arg) is float and shape == ():
                slot[...] = arg
                # `argmax` stops at a NaN, and is several times quicker than `isnan(slot).any()`.
                if slot.size and math.isnan(slot.item(slot.argmax()) if is_array else arg):
                    raise ValueError(NAN)
            else:
                numbers = numbers_of(structure, arg, f"argument {position + 1}")
                if any(isinstance(number, Number) for number in numbers):
                    return False
                self._buffers.feed[0, self._places[position]] = numbers
        return True

    def map(self, matrices: list[Any], results: Floats) -> list[int]:
        """Fill in the results, and return the numbers of the rows that this failed for."""
        failed: list[int] = []
        count, at_once = len(results), len(self._buffers.feed) * self._batch
        for start in range(0, count, at_once):
            size = min(at_once, count - start)
            passes = math.ceil(size / self._batch)
            # The last pass is padded with repeats of the last row.
            rows = np.arange(start, start + passes * self._batch).clip(max=count - 1)
            batches.fill(self._buffers.feed, self._places, matrices, rows.reshape(passes, -1))
            if self.run(passes):
                columns = self._buffers.results[:passes].reshape(passes, -1, self._batch)
                by_row = columns.transpose(0, 2, 1).reshape(len(rows), -1)
                results[start : start + size] = by_row[:size]
            else:
                failed += range(start, start + size)
        return failed
