"""A plan: one flat memory, and a list of array steps on views of it. Both back ends run this."""

from __future__ import annotations

import bisect
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autodiff.core import catalogue
from autodiff.core.operation import Operation

Floats = NDArray[np.float64]

PRODUCT, GATHER = "product", "gather"

# Powers for which the back ends have a faster spelling, by their constant exponent
SQUARE = Operation("square", lambda x: math.pow(x, 2), None)
POWERS: dict[float | None, Operation] = {2.0: SQUARE, 0.5: catalogue.sqrt}


class View(NamedTuple):
    """Evenly spaced places in memory, counted in floats. A stride of 0 repeats a number."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def dense(offset: int, *shape: int) -> View:
        """Consecutive places, the last axis running fastest."""
        return View(offset, shape, tuple(math.prod(shape[i + 1 :]) for i in range(len(shape))))

    @property
    def span(self) -> slice:
        """The stretch of memory from its lowest place to its highest."""
        reaches = [
            (size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)
        ]
        below, above = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
        return slice(self.offset + below, self.offset + above + 1)

    def axes(self, *order: int) -> View:
        """The same places, with just these axes, in this order."""
        return View(
            self.offset, tuple(self.shape[i] for i in order), tuple(self.strides[i] for i in order)
        )

    def plain(self) -> View:
        """The same places, with stride 0 on every axis of length 1, so that equal views are ==."""
        strides = (
            stride * (size > 1) for size, stride in zip(self.shape, self.strides, strict=True)
        )
        return View(self.offset, self.shape, tuple(strides))

    def merged(self, axis: int) -> View | None:
        """The same places with this axis and the next as one, if they are evenly spaced so."""
        (outer, inner), (far, near) = self.shape[axis : axis + 2], self.strides[axis : axis + 2]
        if outer > 1 and inner > 1 and far != inner * near:
            return None
        shape = *self.shape[:axis], outer * inner, *self.shape[axis + 2 :]
        strides = *self.strides[:axis], near if inner > 1 else far, *self.strides[axis + 2 :]
        return View(self.offset, shape, strides)


class Stretch(NamedTuple):
    """Straight-line code on single numbers. Its nodes count from 0, and its inputs from -1 down."""

    nodes: tuple[tuple[Operation, tuple[int, ...]], ...]
    inputs: int
    results: tuple[int, ...]


class Step(NamedTuple):
    """One array operation. The last axis is the batch. What the operands are depends on `op`:

    - an operation of fixed arity: views of the shape of `out`;
    - `sum`, `max`, `dot` and `pick`: the same, with one more axis in front for their many operands
      (`pick`'s index has none);
    - PRODUCT: two matrices, or two stacks of them with the batch last;
    - GATHER: the rows to choose from; `table` has the number of each row to take;
    - a Stretch: the start of memory. It runs once per row of `out`, and `table` has the places of
      its inputs for each run in turn.
    """

    op: Operation | Stretch | str
    out: View
    operands: tuple[View, ...]
    table: Any = None


@dataclass
class Plan:
    """What to run on each pass over a batch of rows.

    Attributes:
        size: The number of floats in memory.
        contents: The constants, by their offset.
        inputs: The memory that each pass first fills from its row of the feed.
        outputs: The memory that each pass finally copies to its row of the results.
        kept: The memory that may be read from outside, or by a later pass.
        final_steps: Steps to run after each `period` passes, such as an optimiser's.
        headings: A comment for people, by the position of the step that it stands before.
    """

    size: int = 0
    contents: dict[int, Floats] = field(default_factory=dict)
    inputs: slice = field(default_factory=lambda: slice(0, 0))
    outputs: slice = field(default_factory=lambda: slice(0, 0))
    kept: list[slice] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    final_steps: list[Step] = field(default_factory=list)
    period: int = 1
    headings: dict[int, str] = field(default_factory=dict)
    _names: dict[int, tuple[str, int]] = field(default_factory=dict)
    _starts: list[int] = field(default_factory=list)

    def allocate(self, count: int, name: str, align: int = 8) -> int:
        """The offset of so many new floats. Eight of them make a cache line."""
        offset = -(-self.size // align) * align
        self.size = offset + count
        self.name(offset, count, name)
        return offset

    def block_at(self, place: int) -> tuple[str, slice]:
        """The name and the extent of the block that a place lies in."""
        start = self._starts[bisect.bisect_right(self._starts, place) - 1]
        name, size = self._names[start]
        return name, slice(start, start + size)

    def name(self, start: int, size: int, name: str) -> None:
        """Name a block of memory, for people."""
        bisect.insort(self._starts, start)
        self._names[start] = name, size

    def store(self, numbers: Any, align: int = 8) -> int:
        """The offset of new memory that holds these constants."""
        flat = np.ravel(numbers)
        offset = self.allocate(flat.size, "constants", align)
        self.contents[offset] = flat
        return offset

    def constant_at(self, view: View) -> float | None:
        """The number in every place of a view, if that is one constant."""
        numbers = self.contents.get(view.offset)
        return (
            None if numbers is None or len(numbers) == 0 or any(view.strides) else float(numbers[0])
        )

    def step_for(self, op: Operation, out: View, *operands: View) -> Step:
        """The step that applies an operation, or a faster one that does the same."""
        out, operands = out.plain(), tuple(map(View.plain, operands))
        if op is catalogue.pow and (faster := POWERS.get(self.constant_at(operands[1]))):
            return Step(faster, out, operands[:1])
        return Step(op, out, operands)

    def new_memory(self) -> Floats:
        """Memory for running the plan, aligned to a cache line, with the constants in it."""
        spare = np.zeros(self.size + 8)
        memory = spare[-spare.ctypes.data % 64 // 8 :][: self.size]
        for offset, numbers in self.contents.items():
            memory[offset : offset + len(numbers)] = numbers
        return memory
