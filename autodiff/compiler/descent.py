"""Whole training steps as compiled code: the gradient of a mean, and then an update."""

import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.compiler import batches
from autodiff.compiler.backends import choice
from autodiff.compiler.backends.choice import Backend
from autodiff.compiler.lowering.backward import multiply
from autodiff.compiler.lowering.plan import Elementwise, Floats, View
from autodiff.compiler.lowering.program import Program
from autodiff.compiler.lowering.update import Update, add_update
from autodiff.compiler.recording.trace import Trace
from autodiff.core import catalogue
from autodiff.core.backstage import seam

LARGEST_PASS = 160  # Rows. A larger batch goes through in chunks, which stay in the cache.


class Objective:
    """The program for a trace's mean over a batch, and its gradient in the first `size` leaves."""

    def __init__(self, recorded: Trace, size: int, backend: Backend) -> None:
        self.trace, self.size, self.backend = recorded, size, backend
        self.program = program = Program(recorded, batch=None)
        # Each row's share of the mean seeds the sweep. A share of 0 pads a short batch.
        share = program.add_argument()
        gradient = program.gradient(program.leaves[:size], share)
        mean = multiply(program.tape, np.array([program.outputs]), np.array([[share]]), summed=True)
        program.outputs = []
        assigned = list(recorded.assignments.values())
        self.totals = [("mean", mean), ("gradient", gradient), ("assigned", assigned)]


class Descent:
    """Compiled training steps, on buffers that are allocated once. `CompiledMean` makes it."""

    def __init__(
        self,
        objective: Objective,
        update: Update,
        memory: int,
        batch_size: int,
        steps: float,
        assigns: bool,
    ) -> None:
        recorded, size = objective.trace, objective.size
        self._structures, self._size = recorded.argument_structures, size
        self._others = list(recorded.leaves)[size:]  # Those that are assigned to come first.
        self._assigned = self._others[: len(recorded.assignments)] if assigns else []

        self._batch_size = self._width = batch_size
        if batch_size > LARGEST_PASS:
            even = batch_size / math.ceil(batch_size / LARGEST_PASS)
            self._width = 8 * math.ceil(even / 8)  # Whole vectors
        self._chunks = math.ceil(batch_size / self._width)

        plan, self._places, blocks = objective.program.lay_out(self._width, objective.totals)
        mean, gradient, new_values = (block.axes(0) for block in blocks)
        plan.outputs, plan.period = mean.span, self._chunks
        self._state, self._counters = add_update(plan, update, gradient, memory)
        if self._assigned:
            targets = View.dense(size, len(self._assigned))
            plan.final_steps.append(Elementwise(catalogue.pos, targets, (new_values,)))
        self._executable = choice.build_plan(plan, objective.backend, steps * self._chunks)
        self._lock = threading.Lock()

    @property
    def source(self) -> str:
        """The generated program: Python, or LLVM IR if it runs as native code."""
        return self._executable.source

    def run(self, state: Floats, taken: int, args: Sequence[Any], rows: Any) -> Floats | None:
        """Take a step for each row of `rows`, and return each step's mean; or None, on any trouble.

        Args:
            state: The weights, and below them what `update` remembers, of shape (1 + memory,
                leaves). It is updated in place if all the steps succeed, and untouched if not.
            taken: The number of steps before these.
            args: The data: the function's arguments, each with a leading axis.
            rows: Row numbers, of shape (steps, batch_size). A short batch ends in -1s.
        """
        seam.look("runs a descent", "call it outside the function")
        matrices, rows = batches.as_matrices(self._structures, args), np.asarray(rows)
        if rows.ndim != 2 or rows.shape[1] != self._batch_size or (rows[:, 0] < 0).any():
            raise ValueError(
                f"rows must have shape (steps, {self._batch_size}), and no empty batch"
            )
        if np.shape(state) != (len(self._state), self._size):
            raise ValueError(f"state must have shape {len(self._state), self._size}")
        if padding := self._chunks * self._width - self._batch_size:
            rows = np.pad(rows, [(0, 0), (0, padding)], constant_values=-1)
        present = rows >= 0
        shares = present / present.sum(axis=1, keepdims=True)
        return self._run(state, taken, matrices, rows, shares)

    def _run(
        self, state: Floats, taken: int, matrices: list[Any], rows: Any, shares: Floats
    ) -> Floats | None:
        # Padding repeats a row of its own batch, so it can bring no new domain error.
        rows = np.where(rows < 0, rows[:, :1], rows).reshape(-1, self._width)
        shares, means = shares.reshape(rows.shape), np.empty(len(rows))
        memory, feed, results = self._executable.buffers
        feed_shares = feed.reshape(len(feed), -1, self._width)[:, self._places[-1].start]
        working_state = [memory[place] for place in self._state]
        others = memory[self._size : self._size + len(self._others)]
        new_values = others[: len(self._assigned)]
        with self._lock:
            others[:] = [leaf.primal for leaf in self._others]
            memory[self._counters] = 0
            memory[self._counters.start] = taken
            for working, numbers in zip(working_state, state, strict=True):
                working[:] = numbers

            for start in range(0, len(rows), len(feed)):
                block = slice(start, start + len(feed))
                passes = len(rows[block])
                batches.fill(feed, self._places, matrices, rows[block])
                feed_shares[:passes] = shares[block]
                if not self._executable.run(passes):
                    return None
                means[block] = results[:passes, 0]

            # A NaN or an infinity in any gradient has reached the state, and stayed there.
            if not all(np.isfinite(part).all() for part in (*working_state, new_values)):
                return None
            np.stack(working_state, out=state)
            for leaf, number in zip(self._assigned, new_values.tolist(), strict=True):
                leaf.data = number
        totals: Floats = means.reshape(-1, self._chunks).sum(axis=1)
        return totals
