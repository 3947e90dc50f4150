"""`compile_mean`: a function's mean over a batch, with its gradient in given leaves."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff import catalogue, tracing
from autodiff.compiler import backends, batches
from autodiff.compiler.backends import Backend
from autodiff.compiler.backward import multiply
from autodiff.compiler.plan import Floats, Step, View
from autodiff.compiler.program import Program
from autodiff.compiler.trace import Trace, trace
from autodiff.compiler.update import Update, add_update
from autodiff.errors import TraceError
from autodiff.transforms import require_function, require_one_number, value_and_grad
from autodiff.value import Value

LARGEST_PASS = 160  # Rows. A larger batch goes through in chunks, which stay in the cache.


def compile_mean(
    f: Callable[..., Any], leaves: Sequence[Value], *example_args: Any, backend: Backend = "auto"
) -> CompiledMean:
    """Record `f` on one example, to take its mean over batches and the gradient in `leaves`.

    >>> w = Value(3.0)
    >>> mean = compile_mean(lambda x, y: (w * x - y) ** 2, [w], 0.0, 0.0)
    >>> mean.value_and_grad([1.0, 2.0], [3.0, 4.0])
    (2.0, array([4.]))
    """
    require_function(f)
    backends.check(backend)
    leaves = list(leaves)
    if not 0 < len(leaves) == len(set(leaves)) or not all(
        isinstance(x, Value) and x.op is None for x in leaves
    ):
        raise ValueError("leaves must be a list of one or more distinct leaf Values")
    recorded = trace(f, example_args, leaves)
    require_one_number(recorded.output_structure)
    if any(leaf.op is not None for leaf in recorded.leaves):
        raise TraceError(
            "the function uses a Value that was computed from others before the call, and would "
            "not follow them as they change: compute it inside the function"
        )
    if not set(recorded.assignments).isdisjoint(leaves):
        raise TraceError("the function assigns to one of the leaves that it is differentiated in")
    return CompiledMean(f, recorded, len(leaves), backend)


class CompiledMean:
    """What `compile_mean` returns. Gradients are flat vectors, in the order of its leaves."""

    def __init__(self, f: Callable[..., Any], recorded: Trace, size: int, backend: Backend) -> None:
        self._f, self._trace, self._size, self._backend = f, recorded, size, backend
        self._program = program = Program(recorded, batch=None)
        # Each row's share of the mean seeds the sweep. A share of 0 pads a short batch.
        self._output, share = program.outputs[0], program.add_argument()
        gradient = program.gradient(program.leaves[:size], share)
        mean = multiply(program.tape, np.array([[self._output]]), np.array([[share]]), summed=True)
        program.outputs = []
        self._totals = [
            ("mean", mean),
            ("gradient", gradient),
            ("assigned", list(recorded.assignments.values())),
        ]
        self._gatherers: dict[int, Descent] = {}

    def value_and_grad(self, *args: Any) -> tuple[float, Floats]:
        """The mean over the leading axis of the arguments, and its gradient. It assigns nothing."""
        matrices = batches.as_matrices(self._trace.argument_structures, args)
        count, numbers = len(matrices[0]), [leaf.data for leaf in self._trace.leaves]
        if count == 0:
            raise ValueError("a mean needs at least one row")
        # One step of a descent whose update only remembers the gradient.
        batch = min(LARGEST_PASS, count)
        if batch not in self._gatherers:
            self._gatherers[batch] = Descent(self, _add_to_memory, 1, batch, 1, assigns=False)
        state = np.array([numbers[: self._size], np.zeros(self._size)])
        rows = np.pad(np.arange(count), (0, -count % batch), constant_values=-1).reshape(-1, batch)
        means = self._gatherers[batch]._run(state, 0, matrices, rows, (rows >= 0) / count)
        if means is not None:
            return float(means.sum()), state[1]

        def on_a_row(weights: list[Any], row: int) -> Any:
            arguments = [
                s.rebuild(m[row].tolist())
                for s, m in zip(self._trace.argument_structures, matrices, strict=True)
            ]
            return self._trace.replay(arguments, [*weights, *numbers[self._size :]])

        total, gradient = 0.0, np.zeros(self._size)
        for row in range(count):
            value, partials = value_and_grad(on_a_row)(numbers[: self._size], row)
            total, gradient = total + value / count, gradient + np.divide(partials, count)
        return total, gradient

    def descent(
        self, update: Update, memory: int, batch_size: int, steps: float = math.inf
    ) -> Descent:
        """Compile whole training steps: the gradient on a batch, and then `update`.

        `update(weight, grad, remembered, step, total)` is arithmetic on one leaf, and returns its
        new weight and the new `memory` numbers that it remembers. `step` counts from 1, and
        `total(x)` adds x up over all leaves. `steps`, the number expected, guides the back end.
        """
        return Descent(self, update, memory, batch_size, steps)

    def is_repeatable(self) -> bool:
        """Whether the function, recorded again now, gives the program that was compiled."""
        return self._trace.is_repeated_by(self._f)


class Descent:
    """Compiled training steps, on buffers that are allocated once."""

    def __init__(
        self,
        mean: CompiledMean,
        update: Update,
        memory: int,
        batch_size: int,
        steps: float,
        assigns: bool = True,
    ) -> None:
        self._structures, self._size, self._batch_size = (
            mean._trace.argument_structures,
            mean._size,
            batch_size,
        )
        self._others = list(mean._trace.leaves)[mean._size :]
        self._assigned = len(mean._trace.assignments) if assigns else 0
        if self._assigned and batch_size > 1:
            raise TraceError(
                "ad.assign cannot run for several examples at once: call it in batch()"
            )
        self._chunks = math.ceil(batch_size / LARGEST_PASS)
        self._width = (
            batch_size if self._chunks == 1 else math.ceil(batch_size / self._chunks / 8) * 8
        )
        self._chunks = math.ceil(batch_size / self._width)

        plan, self._places, (loss, gradient, assigned) = mean._program.lay_out(
            self._width, mean._totals
        )
        plan.outputs, plan.period = loss.span, self._chunks
        self._rows, self._counter = add_update(plan, update, gradient.axes(0), memory)
        if self._assigned:
            plan.final_steps.append(
                Step(catalogue.pos, View.dense(self._size, self._assigned), (assigned.axes(0),))
            )
        self._executable = backends.build_plan(plan, mean._backend, steps * self._chunks)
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
        tracing.forbid("runs a descent", "call it outside the function")
        matrices, rows = batches.as_matrices(self._structures, args), np.asarray(rows)
        if rows.ndim != 2 or rows.shape[1] != self._batch_size or (rows[:, 0] < 0).any():
            raise ValueError(
                f"rows must have shape (steps, {self._batch_size}), and no empty batch"
            )
        if np.shape(state) != (len(self._rows), self._size):
            raise ValueError(f"state must have shape {len(self._rows), self._size}")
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
        others = memory[self._size : self._size + len(self._others)]
        with self._lock:
            others[:] = [leaf._data for leaf in self._others]
            memory[self._counter] = 0
            memory[self._counter.start] = taken
            for place, numbers in zip(self._rows, state, strict=True):
                memory[place] = numbers
            for start in range(0, len(rows), len(feed)):
                block = slice(start, start + len(feed))
                passes = len(rows[block])
                batches.fill(feed, self._places, matrices, rows[block])
                feed.reshape(len(feed), -1, self._width)[:passes, self._places[-1].start] = shares[
                    block
                ]
                if not self._executable.run(passes):
                    return None
                means[block] = results[:passes, 0]
            # A NaN or an infinity in any gradient has reached the state, and stayed there.
            if not all(
                np.isfinite(part).all()
                for part in (*(memory[place] for place in self._rows), others[: self._assigned])
            ):
                return None
            np.stack([memory[place] for place in self._rows], out=state)
            for leaf, number in zip(self._others, others[: self._assigned].tolist(), strict=False):
                leaf.data = number
        totals: Floats = means.reshape(-1, self._chunks).sum(axis=1)
        return totals


def _add_to_memory(
    weight: Any, grad: Any, remembered: Sequence[Any], *_: Any
) -> tuple[Any, list[Any]]:
    return weight, [remembered[0] + grad]
