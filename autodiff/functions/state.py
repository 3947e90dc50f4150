"""State that a compiled function may change: Values in bulk, buffers, and random generators."""

from collections.abc import Iterable
from typing import Any

from autodiff.core.backstage.node import next_index
from autodiff.core.backstage.seam import Part
from autodiff.core.value import Value
from autodiff.functions.tracer import current_tracer


class Leaves:
    """The `.data` and the `.grad` of many leaves at once, as arrays. Each is a copy; set it whole.

    Compiled, arithmetic on those arrays is traced once, not once a leaf.

    >>> leaves = Leaves([Value(1.0), Value(2.0)])
    >>> leaves.grad = 10
    >>> leaves.data -= 0.5 * leaves.grad
    >>> leaves.values[1]
    Value(data=-3.0, grad=10.0)
    """

    def __init__(self, values: Iterable[Value]) -> None:
        self.values = list(values)

    @property
    def data(self) -> Any:
        """The leaves' numbers. Set it to an array, or to one number for them all."""
        return self._read("data")

    @data.setter
    def data(self, numbers: Any) -> None:
        self._write("data", numbers)

    @property
    def grad(self) -> Any:
        """The leaves' gradients. Set it to an array, or to one number for them all."""
        return self._read("grad")

    @grad.setter
    def grad(self, numbers: Any) -> None:
        self._write("grad", numbers)

    def _read(self, part: Part) -> Any:
        import numpy as np

        if tracer := current_tracer():
            return tracer.read(self, part)
        if part == "data":
            return np.array([value.primal for value in self.values], float)
        return np.array([value.adjoint for value in self.values], float)

    def _write(self, part: Part, numbers: Any) -> None:
        import numpy as np

        if tracer := current_tracer():
            return tracer.write(self, part, numbers)
        array = np.empty(len(self.values))
        array[:] = numbers
        pairs = zip(self.values, array.tolist(), strict=True)
        if part == "grad":
            for value, number in pairs:
                value.adjoint = number
        elif np.isnan(array).any():
            raise ValueError("a Value cannot hold NaN: check the computation of these numbers")
        else:
            for value, number in pairs:
                value.primal = number


class Buffer:
    """A number, a vector or a matrix that changes from call to call, and has no derivative.

    A compiled function may read and set its `.data`, as it may not a plain variable. Setting it
    between calls costs no new trace. It keeps its shape, and an `int` stays one.

    >>> steps = Buffer(0)
    >>> steps.data += 1
    >>> steps
    Buffer(1)

    Attributes:
        shape: The shape of `.data`.
        kind: `int` or `float`.
        numbers: Where `.data` is kept, as an array of floats.
        index: When it was made, counted as Values are.
    """

    def __init__(self, data: Any) -> None:
        import numpy as np

        self.shape: tuple[int, ...] = np.shape(data)
        if len(self.shape) > 2:
            raise ValueError(f"a Buffer has at most two axes, not the shape {self.shape}")
        self.kind: type = int if type(data) is int else float
        self.numbers: Any = np.zeros(self.shape)
        self.index = next_index()
        self.data = data

    @property
    def data(self) -> Any:
        """The number, or the array."""
        if tracer := current_tracer():
            return tracer.read(self, "data")
        return self.numbers if self.shape else self.kind(self.numbers)

    @data.setter
    def data(self, data: Any) -> None:
        import numpy as np

        if tracer := current_tracer():
            return tracer.write(self, "data", data)
        numbers = np.empty(self.shape)
        if numbers.size:
            numbers[...] = data
        self.numbers = self.checked(numbers)

    def checked(self, numbers: Any) -> Any:
        """This array of floats, if the Buffer can hold it."""
        if self.kind is int and not numbers.item().is_integer():
            raise ValueError(f"this Buffer began as an int, so it cannot hold {numbers}")
        return numbers

    def __reduce__(self) -> tuple[Any, ...]:
        return Buffer, (self.data,)

    def __repr__(self) -> str:
        return f"Buffer({self.data!r})"


def uniform(rng: Any) -> Any:
    """`rng.random()` for a NumPy `Generator`, in a form that compiles: a new draw at each call.

    >>> import numpy as np
    >>> uniform(np.random.default_rng(0)) == np.random.default_rng(0).random()
    True
    """
    return _draw(rng, "random")


def normal(rng: Any) -> Any:
    """`rng.normal()` for a NumPy `Generator`, in a form that compiles: a new draw at each call."""
    return _draw(rng, "normal")


def _draw(rng: Any, method: str) -> Any:
    if not hasattr(rng, "bit_generator"):
        raise TypeError(
            f"expected a NumPy Generator, not {type(rng).__name__}: "
            "make one with np.random.default_rng(seed), once, and keep it"
        )
    tracer = current_tracer()
    return getattr(rng, method)() if tracer is None else tracer.draw(rng, method)
