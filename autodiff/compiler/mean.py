"""`compile_mean`: a function's mean over a batch, with its gradient in given leaves."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.calculus.transforms import require_function, require_one_number, value_and_grad
from autodiff.compiler import batches
from autodiff.compiler.backends import choice
from autodiff.compiler.backends.choice import Backend
from autodiff.compiler.descent import LARGEST_PASS, Descent, Objective
from autodiff.compiler.lowering.plan import Floats
from autodiff.compiler.lowering.update import Update
from autodiff.compiler.recording.trace import Trace, trace
from autodiff.core.value import Value
from autodiff.errors import TraceError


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
    choice.check(backend)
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
        self._f, self._trace, self._size = f, recorded, size
        self._objective = Objective(recorded, size, backend)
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
            self._gatherers[batch] = Descent(
                self._objective, _add_to_memory, 1, batch, 1, assigns=False
            )
        state = np.array([numbers[: self._size], np.zeros(self._size)])
        rows = np.pad(np.arange(count), (0, -count % batch), constant_values=-1).reshape(-1, batch)
        means = self._gatherers[batch]._run(state, 0, matrices, rows, (rows >= 0) / count)
        if means is not None:
            return float(means.sum()), state[1]

        def on_a_row(weights: list[Any], row: int) -> Any:
            arguments = batches.one_row(self._trace.argument_structures, matrices, row)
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
        if self._trace.assignments and batch_size > 1:
            raise TraceError("ad.assign cannot run for several examples at once: put it in batch()")
        return Descent(self._objective, update, memory, batch_size, steps, assigns=True)

    def is_repeatable(self) -> bool:
        """Whether the function, recorded again now, gives the program that was compiled."""
        return self._trace.is_repeated_by(self._f)


def _add_to_memory(
    weight: Any, grad: Any, remembered: Sequence[Any], *_: Any
) -> tuple[Any, list[Any]]:
    return weight, [remembered[0] + grad]
