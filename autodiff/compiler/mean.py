"""`compile_mean`: a function's mean over a batch, with its gradient in given leaves.

It is `backward()` on an `ad.map`, compiled. The leaves are lent to it, and put back afterwards.
"""

from __future__ import annotations

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff.calculus.transforms import require_one_number
from autodiff.compiler.backends.choice import Backend
from autodiff.compiler.batches import ArgumentRows
from autodiff.compiler.compiled import Compiled, compile
from autodiff.compiler.examples import Examples, refuse_nan
from autodiff.compiler.lowering.plan import Floats
from autodiff.compiler.recording.standins import Vector
from autodiff.compiler.recording.trace import Cells
from autodiff.compiler.stores import StoredLeaves
from autodiff.core.backstage import seam
from autodiff.core.value import Value
from autodiff.errors import TraceError
from autodiff.functions import loops
from autodiff.functions.many import dot
from autodiff.functions.state import Buffer, Leaves
from autodiff.functions.structure import flatten
from autodiff.functions.tracer import is_known

Update = Callable[[Any, Any, Sequence[Any], Any, Callable[[Any], Any]], tuple[Any, Sequence[Any]]]

LARGEST_CHUNK = 160  # Rows. A larger batch goes through in chunks, which stay in the cache.
NUMBERS_AT_ONCE = 2**21  # Of the data, which is copied in the order of the batches

_lending = threading.RLock()


def compile_mean(
    f: Callable[..., Any], leaves: Sequence[Value], *example_args: Any, backend: Backend = "auto"
) -> CompiledMean:
    """Trace `f` on one example, to take its mean over batches and the gradient in `leaves`.

    >>> w = Value(3.0)
    >>> mean = compile_mean(lambda x, y: (w * x - y) ** 2, [w], 0.0, 0.0)
    >>> mean.value_and_grad([1.0, 2.0], [3.0, 4.0])
    (2.0, array([4.]))
    """
    leaves = list(leaves)
    if not 0 < len(leaves) == len(set(leaves)) or not all(
        isinstance(x, Value) and x.op is None for x in leaves
    ):
        raise ValueError("leaves must be a list of one or more distinct leaf Values")
    return CompiledMean(f, leaves, Examples(example_args, ()), backend)


class _Reach(NamedTuple):
    """The leaves of the gradient, all the Values that a function uses, and those that it sets."""

    leaves: StoredLeaves
    used: StoredLeaves
    assigned: set[Value]


class CompiledMean:
    """What `compile_mean` returns. Gradients are flat vectors, in the order of its leaves."""

    _reached: tuple[Any, _Reach] | None = None  # For the last trace

    def __init__(
        self, f: Callable[..., Any], leaves: list[Value], examples: Examples, backend: Backend
    ) -> None:
        def one_number(*args: Any) -> Any:
            result = f(*args)
            require_one_number(flatten(result)[1])
            return result

        self._leaves, self._examples, self._backend = Leaves(leaves), examples, backend
        self._one_row = compile(one_number, *examples.args, backend=backend)
        self._sweep = functools.partial(_sweep, self._one_row, examples)
        self._fast = compile(self._sweep, backend=backend)
        self._reach()

    def value_and_grad(self, *args: Any) -> tuple[float, Floats]:
        """The mean over the leading axis of the arguments, and its gradient. It assigns nothing."""
        batch = ArgumentRows(args, self._examples, ())
        if batch.count == 0:
            raise ValueError("a mean needs at least one row")
        with self._lent(keep_assigned=False) as leaves:
            rows = np.arange(batch.count)
            mean = _in_chunks(self._fast, batch, rows, self._width(batch.count))
            return mean, leaves.grad

    def descent(
        self, update: Update, memory: int, batch_size: int, steps: float = math.inf
    ) -> Descent:
        """Compile whole training steps: the gradient on a batch, and then `update`.

        `update(weight, grad, remembered, step, total)` is arithmetic on one leaf, and returns its
        new weight and the new `memory` numbers that it remembers. `step` counts from 1, and
        `total(x)` adds x up over all leaves. `steps`, the number expected, guides the back end.
        """
        if self._reach().assigned and batch_size > 1:
            raise TraceError("ad.assign cannot run for several examples at once: put it in batch()")
        return Descent(self, update, memory, batch_size, steps)

    def is_repeatable(self) -> bool:
        """Whether all that the function read from outside is as it was when it was last traced."""
        return self._one_row.is_repeatable()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_reached": None}

    def _reach(self) -> _Reach:
        trace = self._one_row.trace_for(*self._examples.args).trace
        if self._reached and self._reached[0] is trace:
            return self._reached[1]
        used: list[Any] = list(self._leaves.values)
        assigned: set[Any] = set()
        for cells, state in zip(trace.holders, trace.program.state, strict=True):
            if isinstance(cells, Cells):
                used += cells.values
                if cells.part == "data" and state.new is not None:
                    places = np.flatnonzero(np.array(state.old) != state.new)
                    assigned.update(cells.values[i] for i in places)
        used += trace.kept.values()
        if any(value.op for value in used):
            raise TraceError(
                "the function uses a Value that was computed from others before the call, and "
                "would not follow them as they change: compute it inside the function"
            )
        if not assigned.isdisjoint(self._leaves.values):
            raise TraceError(
                "the function assigns to one of the leaves that it is differentiated in"
            )
        leaves = StoredLeaves(self._leaves.values)
        self._reached = trace, _Reach(leaves, StoredLeaves(dict.fromkeys(used)), assigned)
        return self._reached[1]

    def _width(self, count: int) -> int:
        """How many of a batch's rows go at once. Padding must neither draw nor assign."""
        if self._one_row.trace_for(*self._examples.args).trace.has_effects:
            return 1
        chunks = math.ceil(count / LARGEST_CHUNK)
        return count if chunks == 1 else 8 * math.ceil(count / chunks / 8)  # Whole vectors

    @contextlib.contextmanager
    def _lent(self, keep_assigned: bool) -> Iterator[Leaves]:
        """Give the leaves, with zero gradients, and afterwards put every Value back as it was."""
        with _lending:
            leaves, used, assigned = self._reach()
            data, grad = used.data, used.grad
            try:
                used.grad = 0.0
                yield leaves
                if keep_assigned and assigned:
                    data = np.where([x in assigned for x in used.values], used.data, data)
            finally:
                used.data, used.grad = data, grad


class Descent:
    """Compiled training steps. `CompiledMean` makes it.

    Attributes:
        source: The generated program: Python, or LLVM IR if it runs as native code.
    """

    def __init__(
        self, mean: CompiledMean, update: Update, memory: int, batch_size: int, steps: float
    ) -> None:
        leaves, sweep, size = mean._leaves, mean._sweep, len(mean._leaves.values)
        self._mean, self._batch_size, self._width = mean, batch_size, mean._width(batch_size)
        self._remembered = remembered = Buffer(np.zeros((memory, size)))
        self._steps = counter = Buffer(0)

        def total(x: Any) -> Any:
            return x.sum() if isinstance(x, Vector) else x * size

        def move(_: Any) -> None:
            counter.data += 1
            new = update(leaves.data, leaves.grad, list(remembered.data), counter.data, total)
            leaves.data, remembered.data, leaves.grad = new[0], list(new[1]), 0.0

        def step(shares: Any, *matrices: Any) -> Any:
            leaves.grad = 0.0
            loss = sweep(shares, *matrices)
            move(None)
            return loss

        self._is_whole = self._width == batch_size
        self._first = compile(
            _only_traced(step if self._is_whole else sweep), backend=mean._backend
        )
        self._move = compile(_only_traced(move), backend=mean._backend)
        self._first.calls_to_come = steps * math.ceil(batch_size / self._width)
        self._move.calls_to_come = steps
        sizes = [len(flatten(arg)[0]) for arg in mean._examples.args]
        row = np.zeros(self._width), *(np.zeros((self._width, size)) for size in sizes)
        self.source = self._first._on_floats.trace_for(*row).built(self._first.calls_to_come)
        if not self._is_whole:
            self._move.map(np.zeros(0))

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
        batch, rows = ArgumentRows(args, self._mean._examples, ()), np.asarray(rows)
        if rows.ndim != 2 or rows.shape[1] != self._batch_size or (rows[:, 0] < 0).any():
            raise ValueError(
                f"rows must have shape (steps, {self._batch_size}), and no empty batch"
            )
        shape = 1 + self._remembered.shape[0], len(self._mean._leaves.values)
        if np.shape(state) != shape:
            raise ValueError(f"state must have shape {shape}")
        refuse_nan(batch.matrices)
        if not np.isfinite(state).all():
            return None
        with contextlib.suppress(_TroubleError), self._mean._lent(keep_assigned=True) as leaves:
            leaves.data, self._remembered.data, self._steps.data = state[0], state[1:], taken
            if self._is_whole:
                present = rows >= 0
                means = _map(self._first, batch, rows, present / present.sum(axis=1, keepdims=True))
            else:
                means = np.array([self._step_in_chunks(batch, row[row >= 0]) for row in rows])
            state[:] = np.vstack([leaves.data, self._remembered.data])
            return means
        return None

    def _step_in_chunks(self, batch: ArgumentRows, rows: Any) -> float:
        mean = _in_chunks(self._first, batch, rows, self._width)
        self._move.map(np.zeros(1))
        return mean


class _TroubleError(Exception):
    """Compiled code met trouble, and asked for a plain call."""


def _only_traced(f: Callable[..., Any]) -> Callable[..., Any]:
    def descent(*args: Any) -> Any:
        if is_known(np.ravel(args[0])[0]):
            raise _TroubleError
        return f(*args)

    return descent


def _sweep(f: Compiled, examples: Examples, shares: Any, *matrices: Any) -> Any:
    """Sweep back from the sum of each row's share of `f`, and return that sum."""

    def on_a_row(*rows: Any) -> Any:
        parts = zip(examples.structures, examples.args, rows, strict=True)
        return f(*(arg if kind is None else kind.rebuild(row.tolist()) for kind, arg, row in parts))

    mean = dot(shares.tolist(), loops.map(on_a_row, *matrices))
    if isinstance(mean, Value):  # Otherwise no leaf took part.
        mean.backward()
    return mean


def _in_chunks(sweep: Compiled, batch: ArgumentRows, rows: Any, width: int) -> float:
    """The mean over these rows, taken so many at a time."""
    chunks = np.pad(rows, (0, -len(rows) % width), constant_values=-1).reshape(-1, width)
    return float(_map(sweep, batch, chunks, (chunks >= 0) / len(rows)).sum())


def _map(fast: Compiled, batch: ArgumentRows, rows: Any, shares: Floats) -> Floats:
    """A call for each row of row numbers, where -1 pads."""
    # Padding repeats a row of its own batch, so it can bring no new domain error.
    rows, results = np.where(rows < 0, rows[:, :1], rows), np.empty(len(rows))
    numbers_a_call = rows.shape[1] * (1 + sum(matrix.shape[1] for matrix in batch.matrices))
    at_once = math.ceil(NUMBERS_AT_ONCE / numbers_a_call)
    for start in range(0, len(rows), at_once):
        block = slice(start, start + at_once)
        matrices = [matrix[rows[block]].astype(float, copy=False) for matrix in batch.matrices]
        results[block] = fast.map(shares[block], *matrices)
    return results
