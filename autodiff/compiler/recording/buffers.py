"""What each `Buffer` holds so far, in a trace."""

from typing import Any

import numpy as np

from autodiff.compiler.lowering.program import State
from autodiff.compiler.recording.standins import Vector
from autodiff.compiler.tape_ops import Source
from autodiff.functions.state import Buffer


class Matrix(list[Any]):
    """A Buffer's rows, each a Vector. As for an array, `m[i, j]` is `m[i][j]`."""

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, tuple) and len(place) == 2 and not isinstance(place[0], slice):
            return self[place[0]][place[1]]
        return super().__getitem__(place)

    def __setitem__(self, place: Any, numbers: Any) -> None:
        if isinstance(place, tuple) and len(place) == 2 and not isinstance(place[0], slice):
            self[place[0]][place[1]] = numbers
        elif isinstance(place, slice):
            super().__setitem__(place, numbers)
        else:
            self[place][:] = numbers  # A copy, so that two rows never become one object


class Buffers:
    """A Buffer is a node for each row, and a row has an axis. One number is a node with none."""

    def __init__(self, tracer: Any) -> None:
        self.tracer = tracer
        self._first: dict[Buffer, list[int]] = {}
        self._contents: dict[Buffer, Any] = {}  # As the function sees them, and may change them

    def read(self, buffer: Buffer) -> Any:
        """A plain number, a Vector, or a list of Vectors."""
        if buffer not in self._contents:
            if buffer.index > self.tracer.start:
                self.write(buffer, buffer.numbers)
            else:
                count = buffer.shape[0] if len(buffer.shape) == 2 else 1
                self._first[buffer] = nodes = list(
                    self.tracer.tape.sources(count, Source(), self._domain(buffer))
                )
                self._contents[buffer] = self._as_contents(buffer, nodes)
        return self._contents[buffer]

    def write(self, buffer: Buffer, data: Any) -> None:
        """Note what it holds from now on."""
        self._contents[buffer] = self._as_contents(buffer, self._nodes(buffer, data))

    def states(self) -> dict[Buffer, State]:
        """What the function did to each Buffer that was there before the call."""
        states = {}
        for buffer, contents in self._contents.items():
            if buffer.index < self.tracer.start and buffer.numbers.size:
                old, new = self._first.get(buffer), self._nodes(buffer, contents)
                states[buffer] = State(old, None if new == old else new, self._domain(buffer))
        return states

    def _domain(self, buffer: Buffer) -> int:
        return self.tracer.tape.axis_along(buffer.shape[-1]) if buffer.shape else 0

    def _nodes(self, buffer: Buffer, data: Any) -> list[int]:
        if not buffer.shape:
            return [self.tracer.node_of(data)]
        rows = [data]
        if len(buffer.shape) == 2:
            is_one_row = type(data) is Vector or (
                not isinstance(data, (list, tuple)) and np.ndim(data) < 2
            )
            rows = [data] * buffer.shape[0] if is_one_row else list(data)
            if len(rows) != buffer.shape[0]:
                raise ValueError(f"a Buffer of shape {buffer.shape} cannot take {len(rows)} rows")
        return [self.tracer.node_of_vector(row, buffer.shape[-1]) for row in rows]

    def _as_contents(self, buffer: Buffer, nodes: list[int]) -> Any:
        if not buffer.shape:
            return self.tracer.plain(nodes[0], buffer.kind)
        vectors = [Vector(self.tracer, node, buffer.shape[-1]) for node in nodes]
        return Matrix(vectors) if len(buffer.shape) == 2 else vectors[0]
