"""A program that has been built, and the windows on its memory through which numbers pass."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.compiler.backends import choice
from autodiff.compiler.backends.choice import Backend
from autodiff.compiler.lowering.plan import Floats, View
from autodiff.compiler.lowering.program import Program, lower
from autodiff.compiler.pause import without_collecting


class Runner:
    """An executable for a program.

    Attributes:
        before, after: For each part of the state, where to put it and where to find it; or None.
        inputs: For each input, where to put it, by pass and by row of that pass.
        firsts: The same for the first row alone.
        results: Where to find the outputs, by pass and by row.
    """

    @without_collecting()
    def __init__(self, program: Program, backend: Backend, passes: float = math.inf) -> None:
        self.plan, places = lower(program, for_native=choice.allows_native(backend))
        self.width = program.groups.tape.width(program.domain)
        self.is_native = choice.takes_native(self.plan, backend, passes)
        self.executable = choice.build(self.plan, self.is_native)
        self.run, self._lock = self.executable.run, threading.RLock()
        memory, feed, results = self.executable.buffers
        self.before = [view and view.on(memory) for view in places.before]
        self.after = [view and view.on(memory) for view in places.after]
        self.inputs = []
        for view in places.inputs:
            offset = view.offset - self.plan.inputs.start
            by_pass = View(offset, (len(feed), *view.shape), (feed.shape[1], *view.strides))
            self.inputs.append(by_pass.on(feed))
        self.firsts = [window[0, 0, ...] for window in self.inputs]
        self.results = results.reshape(len(results), -1, self.width).transpose(0, 2, 1)
        self.first_results: Floats = self.results[0, 0]

    def evaluate(self, given: Sequence[Any]) -> list[float] | None:
        """The outputs for this state followed by these inputs; or None, on any trouble."""
        with self._lock:
            for window, numbers in zip([*self.before, *self.firsts], given, strict=True):
                window[...] = numbers  # type: ignore[index]
            return self.first_results.tolist() if self.run(1) else None

    def run_rows(self, matrices: Sequence[Any], results: Floats) -> bool:
        """Run on as many rows as fit at once, or fewer. False, on any trouble."""
        count = len(results)
        passes = math.ceil(count / self.width)
        for window, rows in zip(self.inputs, matrices, strict=True):
            if window.size:
                if count % self.width:  # The last pass is filled up with the last row.
                    rows = rows[np.arange(passes * self.width).clip(max=count - 1)]
                window[:passes] = rows.reshape(passes, *window.shape[1:])
        if not self.run(passes):
            return False
        by_row = self.results[:passes].reshape(passes * self.width, self.results.shape[-1])
        results[:] = by_row[:count, : results.shape[1]]
        return True

    @property
    def capacity(self) -> int:
        """How many rows fit at once."""
        return len(self.results) * self.width
