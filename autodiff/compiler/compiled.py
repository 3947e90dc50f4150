"""`compile`: a function, traced once for each shape of its arguments, and run as generated code.

The law is that a compiled function does what the function does. Whenever generated code meets
trouble, it changes nothing, and the function itself is called: that cannot break the law.
"""

from __future__ import annotations

import contextlib
import functools
import math
import threading
import types
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, overload

import numpy as np

from autodiff.calculus.transforms import require_function, value_and_grad
from autodiff.compiler import batches, examples, shipping
from autodiff.compiler.backends import choice
from autodiff.compiler.backends.choice import Backend
from autodiff.compiler.cache import Cache
from autodiff.compiler.method import Method
from autodiff.compiler.recording.arguments import objects_in
from autodiff.compiler.recording.outside import Outside
from autodiff.compiler.recording.trace import trace
from autodiff.compiler.signature import Described, describe_call, places_of
from autodiff.compiler.traced import TROUBLE, Traced
from autodiff.core.backstage import seam
from autodiff.core.backstage.coercion import Number
from autodiff.core.backstage.copying import inside_a_transform
from autodiff.core.value import Value
from autodiff.errors import DomainError, TraceError
from autodiff.functions.structure import NUMBER, flatten

Function = Callable[..., Any]
Static = str | Iterable[str]


@overload
def compile(
    f: Function, *example_args: Any, backend: Backend = "auto", static: Static = ()
) -> Compiled: ...
@overload
def compile(
    *, backend: Backend = "auto", static: Static = ()
) -> Callable[[Function], Compiled]: ...
def compile(
    f: Function | None = None, *example_args: Any, backend: Backend = "auto", static: Static = ()
) -> Any:
    """`f`, faster: the same results, and the same effects on Values. It works as a decorator.

    `f` is traced at its first call, and again for each new shape of its arguments, or when
    something that it reads from outside has changed. What cannot be repeated, such as a Python
    branch on a Value, raises a TraceError that names the line and the way out.

    Args:
        example_args: If given, `f` is traced at once, and takes only arguments of these shapes.
        backend: "numpy", "native", or "auto" for whichever is faster.
        static: The names of the parameters whose numbers are part of the shape, as for `range(n)`.

    >>> w = Value(0.0)
    >>> @compile
    ... def step(x, y):
    ...     loss = (w * x - y) ** 2
    ...     w.grad = 0.0
    ...     loss.backward()
    ...     w.data -= 0.25 * w.grad
    ...     return loss.data
    >>> [step(1.0, 4.0) for _ in range(3)], w.data
    ([16.0, 4.0, 1.0], 3.5)
    """
    if f is None and not example_args:
        return functools.partial(compile, backend=backend, static=static)
    compiled = Compiled(f, backend, example_args, static)  # type: ignore[arg-type]
    if example_args:
        compiled._check_examples()
    return compiled


class Compiled:
    """What `compile` returns.

    Attributes:
        calls_to_come: How many calls to expect, which tells "auto" whether machine code will pay
            for its build. By default a call expects no end of them, and `map` only its own rows.
    """

    def __init__(
        self, f: Function, backend: Backend, example_args: Sequence[Any] = (), static: Static = ()
    ) -> None:
        require_function(f)
        choice.check(backend)
        functools.update_wrapper(self, f, updated=())
        self.calls_to_come: float | None = None
        self._f, self._backend = f, backend
        self._name = str(getattr(f, "__name__", getattr(f, "name", type(f).__name__)))
        self._static = [static] if isinstance(static, str) else list(static)
        self._static_places = places_of(f, self._static)
        self._examples = (
            examples.Examples(example_args, self._static_places) if example_args else None
        )
        self._cache = Cache(self._name)
        self._tracing = threading.RLock()
        self._last: tuple[Sequence[Any], dict[str, Any]] | None = None
        self._needs_plain_numbers = not example_args

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """`f(*args, **kwargs)`."""
        if inside_a_transform.get():  # Or inside a trace. Either needs to see every operation.
            return self._call_plainly(args, kwargs)
        return self._call(args, kwargs, describe_call(args, kwargs, self._static_places))

    def _call(self, args: Sequence[Any], kwargs: dict[str, Any], described: Described) -> Any:
        shape, numbers, values = described
        traces = self._cache.traces.get(shape)
        if traces and traces[0].outside.change() is None:
            traced = traces[0]
        elif any(map(_is_another_kind_of_number, objects_in(shape))):
            return self._f(*args, **kwargs)
        else:
            if self._examples:
                args = self._examples.conform(args, kwargs)
                shape, numbers, values = describe_call(args, kwargs, self._static_places)
            try:
                traced = self._traced(shape, args, kwargs)
            except DomainError:  # In the outside's present numbers. The call will meet it, or not.
                return self._call_plainly(args, kwargs)
        calls_to_come = self.calls_to_come or (1 if self._cache.is_restless else math.inf)
        result = traced.call(numbers, values, calls_to_come)
        return self._call_plainly(args, kwargs) if result is TROUBLE else result

    def value_and_grad(self, /, *args: Any, **kwargs: Any) -> Any:
        """The function's value and its gradient in the first argument, as floats.

        Given Values, or inside a transform, it is `ad.value_and_grad` of the function.
        """
        described = describe_call(args, kwargs, self._static_places)
        if described[2] or inside_a_transform.get():
            return value_and_grad(self)(*args, **kwargs)
        self._both.calls_to_come = self.calls_to_come
        both = self._both._call(args, kwargs, described)
        if self._examples and type(args[0]) is not type(both[1]):
            return both[0], examples.shaped_like(args[0], both[1])
        return both

    def map(self, *args: Any) -> Any:
        """The function on each row of a batch in turn, as floats.

        The arguments and the result get a leading axis, but for those that are part of the shape.
        """
        seam.look("calls a compiled function's map", "use ad.map")
        batch = batches.ArgumentRows(args, self._examples, self._static_places)
        rows = self._on_floats
        traced = rows.trace_for(*batch.row(None))
        if traced.trace.structure is None and traced.trace.size:
            raise TypeError("map needs a function that returns numbers, or nothing")
        if inside_a_transform.get() and traced.trace.holders:
            raise TypeError(
                "map gives floats, so a derivative in the Values that the function closes over "
                "would be lost: call the compiled function on each row"
            )
        results = np.empty((batch.count, traced.trace.size))
        self._map_rows(traced, batch, results, 0)
        return traced.trace.structure and batches.from_matrix(traced.trace.structure, results)

    def trace_for(self, /, *args: Any, **kwargs: Any) -> Traced:
        """Trace the function for these arguments, unless that is done. It does not call it."""
        if self._examples:
            args = self._examples.conform(args, kwargs)
        return self._traced(describe_call(args, kwargs, self._static_places)[0], args, kwargs)

    @property
    def source(self) -> str:
        """The program for the last shape traced, as Python. Native code runs the same steps.

        A function of numbers that returns one and changes nothing comes with its backward pass.
        """
        return self._for_reading().source("numpy")

    @property
    def llvm(self) -> str:
        """The same program as the native back end's LLVM IR."""
        choice.check("native")
        return self._for_reading().source("native")

    def is_repeatable(self) -> bool:
        """Whether all that the function read from outside is as it was when it was last traced."""
        traces = self._last_traces() or ([self.trace_for(*self._last[0])] if self._last else [])
        return any(traced.outside.change() is None for traced in traces)

    def draws(self) -> bool:
        """Whether the function called `ad.uniform` or `ad.normal`, as it was last traced."""
        return any(traced.trace.draws for traced in self._last_traces())

    # Tracing

    def _check_examples(self) -> None:
        """Raise now what tracing would. If `f` runs on Values, as most do, write no tape yet."""
        assert self._examples is not None
        args, static = self._examples.args, self._static_places
        self._last = args, {}
        try:
            outside = self._outside_for(describe_call(args, {}, static)[0])
            rehearsal = examples.rehearsal(self._f, args, static)
            if not trace(rehearsal, (), (), outside).needs_plain_numbers:
                return
        except (
            TypeError,
            ArithmeticError,
        ):  # It may want plain numbers, or the leaves' present ones.
            pass
        with contextlib.suppress(DomainError):
            self.trace_for(*args)

    def _traced(self, shape: Hashable, args: Sequence[Any], kwargs: dict[str, Any]) -> Traced:
        with self._tracing:
            if traced := self._cache.find(shape):
                return traced
            places = [*range(len(args)), *kwargs]
            static = [place in self._static_places for place in places]

            def f(*every: Any) -> Any:
                by_name = zip(kwargs, every[len(args) :], strict=True)
                return self._f(*every[: len(args)], **dict(by_name))

            outside, every = self._outside_for(shape), [*args, *kwargs.values()]
            first = trace(f, every, static, outside)
            if (
                outside.calls_libraries
                and trace(f, every, static, outside).content() != first.content()
            ):
                raise TraceError(
                    f"{self._name} does something else each time, so it cannot be compiled: "
                    "a library that it calls keeps some state. "
                    "Make that call outside, and pass its result in"
                )
            self._needs_plain_numbers |= first.needs_plain_numbers
            self._last = args, kwargs
            traced = Traced(first, outside, self._name, self._backend)
            self._cache.add(shape, traced)
            return traced

    def _outside_for(self, shape: Hashable) -> Outside:
        """All that the function can reach. Traces share it while nothing there changes."""
        objects = objects_in(shape)
        for other, traces in self._cache.traces.items():
            is_alike = list(map(id, objects_in(other))) == list(map(id, objects))
            if is_alike and traces[0].outside.change() is None:
                return traces[0].outside
        roots = {}
        for thing in objects:
            name = f"the {type(thing).__name__} argument"
            while name in roots:
                name += "'"
            roots[name] = thing
        return Outside({self._name: self._f, **roots})

    def _last_traces(self) -> list[Traced]:
        """The trace that was last used for each shape, by a call, `value_and_grad` or `map`."""
        twins = [vars(self)[name] for name in ("_both", "_on_floats") if name in vars(self)]
        return [traces[0] for twin in (self, *twins) for traces in twin._cache.traces.values()]

    def _call_plainly(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if self._examples:
            args = self._examples.conform(args, kwargs)
        if seam.observer.get() is None:
            examples.refuse_nan(describe_call(args, kwargs, self._static_places)[1])
        if self._needs_plain_numbers:
            return self._f(*args, **kwargs)
        return examples.call_on_values(self._f, args, self._static_places)

    # The functions behind `value_and_grad` and `map`

    @functools.cached_property
    def _both(self) -> Compiled:
        return self._like(examples.giving_floats(value_and_grad(self._f)))

    @functools.cached_property
    def _both_on_method(self) -> Compiled:
        return self._like(examples.giving_floats(value_and_grad(self._f, argnums=1)))

    @functools.cached_property
    def _on_floats(self) -> Compiled:
        return self._like(examples.giving_floats(self._f))

    def _like(self, f: Function) -> Compiled:
        twin = Compiled(f, self._backend)
        twin._name, twin._examples, twin._cache = self._name, self._examples, Cache(self._name)
        twin._static, twin._static_places = self._static, self._static_places
        twin._needs_plain_numbers = self._needs_plain_numbers
        return twin

    def _map_rows(
        self, traced: Traced, batch: batches.ArgumentRows, results: Any, start: int
    ) -> None:
        """Fill in the results of the rows from `start` on."""
        count = len(results)
        matrices = [matrix[start : start + count] for matrix in batch.matrices]
        failed = traced.map(matrices, results, self.calls_to_come or 0) if count else []
        if failed and traced.trace.has_effects and count > 1:  # None is done: find the culprit.
            self._map_rows(traced, batch, results[: count // 2], start)
            self._map_rows(traced, batch, results[count // 2 :], start + count // 2)
            return
        for row in failed:
            result = self._on_floats._call_plainly(batch.row(start + row), {})
            results[row] = () if result is None else flatten(result)[0]

    def _for_reading(self) -> Traced:
        """The trace for the last arguments: with its gradient, if it has one to show."""
        last = self._last or self._both._last or self._on_floats._last
        if last is None:
            raise ValueError(f"{self._name} is compiled at its first call: call it, and then look")
        args, kwargs = last
        traced: Traced = self._on_floats.trace_for(*args, **kwargs)
        takes_numbers = bool(args) and traced.trace.program.inputs[0].size > 0
        if takes_numbers and traced.trace.structure == NUMBER and not traced.trace.has_effects:
            traced = self._both.trace_for(*args, **kwargs)
        return traced

    # Towards Python

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else Method(self, instance)

    def __reduce__(self) -> Any:
        if shipping.is_importable(self):
            return self.__qualname__  # type: ignore[attr-defined]
        if isinstance(self._f, types.MethodType):  # A copy of its object gets a copy's method.
            return Compiled, self.__getstate__()
        return shipping.pack(self)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._f, self._backend, self._examples.args if self._examples else (), self._static

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Compiled.__init__(self, *state)

    def __repr__(self) -> str:
        return f"<compiled function {self._name}; see its .source>"


def _is_another_kind_of_number(thing: Any) -> bool:
    """Whether this is a Dual or the like, whose arithmetic only the function itself can do."""
    return isinstance(thing, Number) and not isinstance(thing, Value)
