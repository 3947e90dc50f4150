"""`compile`: a function, recorded once and then run as generated code."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.calculus.transforms import require_function, require_one_number, value_and_grad
from autodiff.compiler import batches
from autodiff.compiler.backends import choice
from autodiff.compiler.backends.choice import Backend
from autodiff.compiler.lowering.plan import Floats
from autodiff.compiler.lowering.program import Program
from autodiff.compiler.recording.trace import Trace, trace
from autodiff.compiler.runner import Runner
from autodiff.core.backstage import seam
from autodiff.core.backstage.coercion import Number, number_in
from autodiff.core.backstage.copying import inside_a_transform
from autodiff.core.value import Value
from autodiff.errors import TraceError
from autodiff.functions.structure import Structure, flatten

LARGEST_BATCH = 128  # Rows in one pass of `map`
DEEP = 1000  # Nodes
LARGEST_BLOCK = 2**23  # Floats of memory for one pass


def compile(f: Callable[..., Any], *example_args: Any, backend: Backend = "auto") -> Compiled:
    """Record `f` once, on arguments shaped like the examples, and return a fast version of it.

    Plain numbers, arrays and random draws that `f` closes over are fixed now. Values that it
    closes over are read at each call. A Python branch on a Value raises a TraceError.

    >>> fast = compile(lambda x: x[0] * x[1].sin(), [1.0, 1.0])
    >>> fast.value_and_grad([2.0, 0.0])
    (0.0, [0.0, 2.0])
    """
    require_function(f)
    choice.check(backend)
    try:
        recorded = trace(f, example_args)
    except TypeError as error:
        if "positional argument" in str(error):
            error.add_note("ad.compile needs an example of each argument: ad.compile(f, x0)")
        raise
    if recorded.assignments:
        raise TraceError(
            "the function calls ad.assign (as BatchNorm's batch() does), which only training "
            "repeats: use nn.fit or ad.compile_mean, or call the model on one example"
        )
    return Compiled(recorded, backend, f)


class Compiled:
    """A compiled function. Each of its programs is built when it is first needed."""

    def __init__(
        self, recorded: Trace, backend: Backend, f: Callable[..., Any] | None = None
    ) -> None:
        self._trace, self._backend, self._f = recorded, backend, f
        self._leaves = list(recorded.leaves)
        self._built: dict[Any, Runner] = {}
        self._passes_mapped = 0
        self._lock = threading.Lock()  # The buffers serve one call at a time.

    def __call__(self, *args: Any) -> Any:
        """The function's value, as floats. Given Values, it records a graph as `f` would."""
        results = self._run(False, args)
        if results is not None:
            return _rebuild(self._trace.output_structure, results)
        if self._is_being_recorded(args):
            return self._trace.replay(args, self._leaves)
        return _plain(self._through_the_engine()(*args))

    def value_and_grad(self, *args: Any) -> tuple[Any, Any]:
        """The function's value, and its gradient in the first argument."""
        results = self._run(True, args)
        if results is not None:
            if type(args[0]) is np.ndarray:
                return results.item(0), results[1:].reshape(args[0].shape)
            like = self._trace.argument_structures[0]
            return results.item(0), _rebuild(
                like if like.shape is None else flatten(args[0])[1], results[1:]
            )
        if self._is_being_recorded(args):
            return value_and_grad(self)(*args)  # type: ignore[no-any-return]
        return _plain(value_and_grad(self._through_the_engine())(*args))  # type: ignore[no-any-return]

    def map(self, *args: Any) -> Any:
        """The function on each row of a batch. The arguments and the result get a leading axis."""
        seam.look("calls map", "call the compiled function on each row")
        if self._leaves and inside_a_transform.get():
            raise TypeError(
                "map gives floats, so a derivative in the Values that the function closes over "
                "would be lost: call the compiled function on each row"
            )
        structures = self._trace.argument_structures
        matrices = batches.as_matrices(structures, args)
        count = len(matrices[0])
        results = np.empty((count, len(self._trace.outputs)))
        with self._lock:
            runner = self._mapper(count)
            runner.read(self._leaves)
            failed = runner.map(matrices, results)
        f = self._through_the_engine() if failed else self
        for row in failed:
            results[row] = flatten(_plain(f(*batches.one_row(structures, matrices, row))))[0]
        return batches.from_matrix(self._trace.output_structure, results)

    @property
    def source(self) -> str:
        """The program as Python, with the backward pass if the function has a gradient.

        The native back end runs the same steps; `llvm` shows how it spells them.
        """
        return self._source_for("numpy")

    @property
    def llvm(self) -> str:
        """The same program as the native back end's LLVM IR."""
        choice.check("native")
        return self._source_for("native")

    def is_repeatable(self) -> bool:
        """Whether the function, recorded again now, gives the program that was compiled."""
        return self._f is not None and self._trace.is_repeated_by(self._f)

    def _run(self, with_gradient: bool, args: Sequence[Any]) -> Floats | None:
        """The results in a new array, or None if this call must go through the engine."""
        with self._lock:
            runner = self._built.get(with_gradient)
            if runner is None:
                runner = Runner(self._program(with_gradient, 1), 1, self._backend, self._trace)
                self._built[with_gradient] = runner
            if self._leaves:
                if inside_a_transform.get():  # It may be differentiating in those leaves.
                    return None
                runner.read(self._leaves)
            if runner.load(args) and runner.run(1):
                return runner.first_results.copy()
        return None

    def _program(self, with_gradient: bool, batch: int) -> Program:
        program = Program(self._trace, batch)
        if with_gradient:
            require_one_number(self._trace.output_structure)
            if not program.arguments:
                raise TypeError("the gradient is in the first argument, and this function has none")
            program.outputs += program.gradient(program.arguments[0], program.tape.one)
        return program

    def _mapper(self, count: int) -> Runner:
        """The runner for a batch: one of a few sizes, rebuilt as native code once that pays."""
        fitting = max(1, LARGEST_BLOCK // max(1, len(self._trace.tape.ops) - len(self._leaves)))
        batch = min(
            LARGEST_BATCH, 1 << (fitting.bit_length() - 1), 1 << max(0, count - 1).bit_length()
        )
        if choice.allows_native(self._backend) and self._is_deep:
            batch = 1  # Straight-line native code, row by row, beats thousands of array steps.
        self._passes_mapped += math.ceil(count / batch)
        runner = self._built.get(("map", batch))
        if runner is None or (self._backend == "auto" and runner.would_gain(self._passes_mapped)):
            runner = Runner(
                self._program(False, batch), batch, self._backend, self._trace, self._passes_mapped
            )
            self._built["map", batch] = runner
        return runner

    @functools.cached_property
    def _is_deep(self) -> bool:
        return len(self._trace.tape.ops) > DEEP and not Program(self._trace).wide

    def _source_for(self, backend: Backend) -> str:
        has_gradient = self._trace.output_structure.shape == () and bool(self._trace.arguments)
        return Runner(self._program(has_gradient, 1), 1, backend, self._trace).executable.source

    def _is_being_recorded(self, args: Sequence[Any]) -> bool:
        return inside_a_transform.get() or any(isinstance(x, Number) for x in flatten(args)[0])

    def _through_the_engine(self) -> Callable[..., Any]:
        """The function on a recorded graph, which gives the right answer or the right error.

        That is `f` itself, unless something that it closes over has changed since it was compiled.
        """
        f = self._f if self.is_repeatable() else None

        def on_values(*args: Any) -> Any:
            numbers, structure = flatten(args)
            values = structure.rebuild(x if isinstance(x, Value) else Value(x) for x in numbers)
            return f(*values) if f else self._trace.replay(values, self._leaves)

        return on_values

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._trace, self._backend)  # Machine code is built again where it lands.

    def __repr__(self) -> str:
        arguments = ", ".join(map(str, self._trace.argument_structures))
        return f"<compiled function; arguments: {arguments or 'none'}; see its .source>"


def _rebuild(structure: Structure, numbers: Floats) -> Any:
    return (
        numbers.reshape(structure.keys)
        if structure.kind == "array"
        else structure.rebuild(numbers.tolist())
    )


def _plain(result: Any) -> Any:
    numbers, structure = flatten(result)
    return structure.rebuild(map(number_in, numbers))
