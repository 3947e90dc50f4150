"""A plan: one flat memory, and a list of array steps on views of it. Both back ends run this."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autodiff.core.operation import Operation

Floats = NDArray[np.float64]

Table = Sequence[int] | NDArray[np.intp]

CACHE_LINE = 8  # Floats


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

    @property
    def size(self) -> int:
        """How many places it has."""
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        """Whether its places are consecutive, the last axis running fastest."""
        return self.plain() == View.dense(self.offset, *self.shape).plain()

    def on(self, memory: Floats) -> Floats:
        """These places of a memory, as an array that shares them."""
        if 0 in self.shape:
            return np.zeros(self.shape)
        size = memory.itemsize  # NumPy counts in bytes.
        strides = [size * stride for stride in self.strides]
        return np.ndarray(self.shape, float, memory, size * self.offset, strides)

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


def overlap(a: slice, b: slice) -> bool:
    """Whether two stretches of memory share a place."""
    return bool(a.start < b.stop and b.start < a.stop)


class Stretch(NamedTuple):
    """Straight-line code on single numbers. Its nodes count from 0, and its inputs from -1 down."""

    nodes: tuple[tuple[Operation, tuple[int, ...]], ...]
    inputs: int
    results: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Elementwise:
    """out = op(*operands), place by place. The operands have the shape of `out`, of any rank."""

    op: Operation
    out: View
    operands: tuple[View, ...]


@dataclass(frozen=True, eq=False)
class Reduction:
    """An operation on many terms, such as `sum`, `max`, `dot` or `pick`.

    An operand has the shape of `out`, with one more axis in front for the terms. `dot` has two
    such operands. `pick`'s first is the index, which has no such axis.
    """

    op: Operation
    out: View
    operands: tuple[View, ...]


@dataclass(frozen=True, eq=False)
class MatrixProduct:
    """out = left @ right, for two matrices, or for two stacks of them with the batch last."""

    out: View
    operands: tuple[View, View]


@dataclass(frozen=True, eq=False)
class Gather:
    """out[i] = rows[table[i]]. The one operand is the rows, each dense. They may overlap."""

    out: View
    operands: tuple[View]
    table: Table


@dataclass(frozen=True, eq=False)
class LookUp:
    """out = table[positions], for the operands (table, positions). All three have one axis."""

    out: View
    operands: tuple[View, View]


@dataclass(frozen=True, eq=False)
class ScatterAdd:
    """out = 0, and then out[positions[i]] += numbers[i], for the operands (positions, numbers)."""

    out: View
    operands: tuple[View, View]


@dataclass(frozen=True, eq=False)
class StraightLine:
    """Code that runs once per row of `out`.

    The one operand is the start of memory. `table` has the places of each run's inputs in turn.
    """

    code: Stretch
    out: View
    operands: tuple[View]
    table: Table


@dataclass(frozen=True, eq=False)
class Loop:
    """Steps to repeat, last turn first if `is_reversed`. `out` is what they carry along."""

    turns: int
    is_reversed: bool
    steps: list[Instruction]
    out: View
    operands: tuple[View, ...] = ()


@dataclass(frozen=True, eq=False)
class TurnCopy:
    """out[turn] = operand[turn], on each turn of the Loop that it is in."""

    out: View
    operands: tuple[View]


@dataclass(frozen=True, eq=False)
class ScalarLoop:
    """A loop of straight-line code. `out` has a row for each number that it keeps from every turn.

    The code takes the carries, then so many `changing` numbers, then those that stay the same. It
    gives the next carries, and then what is to be kept. `table` has the inputs' first places.
    """

    code: Stretch
    changing: int
    is_reversed: bool
    out: View
    finals: View
    table: Table
    operands: tuple[View, ...] = ()


# One step of a plan. Its `out` is dense, and the operands may have any strides.
Instruction = (
    Loop
    | TurnCopy
    | ScalarLoop
    | Elementwise
    | Reduction
    | MatrixProduct
    | Gather
    | LookUp
    | ScatterAdd
    | StraightLine
)


def places_read(step: Instruction) -> list[slice]:
    """Stretches of memory that hold all that a step reads."""
    if isinstance(step, StraightLine):
        return [slice(min(step.table), max(step.table) + 1)]
    if isinstance(step, ScalarLoop):
        return [slice(min(step.table), max(step.table) + step.out.shape[1])]
    if isinstance(step, Loop):
        return [span for inner in step.steps for span in places_read(inner)]
    return [view.span for view in step.operands]


def every_step(steps: Sequence[Instruction], times: int = 1) -> Iterator[tuple[Instruction, int]]:
    """The steps, and in place of a Loop its own, each with how often it runs."""
    for step in steps:
        if isinstance(step, Loop):
            yield from every_step(step.steps, times * step.turns)
        else:
            yield step, times


def with_plain_views(step: Instruction) -> Instruction:
    """The same step, in which two views of the same places are ==."""
    if isinstance(step, Elementwise | Reduction):
        return type(step)(step.op, step.out.plain(), tuple(map(View.plain, step.operands)))
    return step


def aligned_zeros(size: int) -> Floats:
    """New memory that starts at a cache line."""
    spare = np.zeros(size + CACHE_LINE)
    address = spare.ctypes.data // spare.itemsize
    start = -address % CACHE_LINE  # How far it is to the next line
    return spare[start : start + size]


@dataclass
class Plan:
    """What to run on each pass. A pass is one call, or a call for each of several rows.

    Attributes:
        size: The number of floats in memory.
        contents: The constants, by their offset.
        inputs: The memory that each pass first fills from its row of the feed.
        outputs: The memory that each pass finally copies to its row of the results.
        kept: The memory that may be read from outside, or by a later pass.
        checked: What must be finite after the last pass, as the outputs must after each.
        headings: A comment for people, by the position of the step that it stands before.
    """

    size: int = 0
    contents: dict[int, Floats] = field(default_factory=dict)
    inputs: slice = field(default_factory=lambda: slice(0, 0))
    outputs: slice = field(default_factory=lambda: slice(0, 0))
    kept: list[slice] = field(default_factory=list)
    steps: list[Instruction] = field(default_factory=list)
    checked: list[View] = field(default_factory=list)
    headings: dict[int, str] = field(default_factory=dict)
    _names: dict[int, tuple[str, int]] = field(default_factory=dict)
    _starts: list[int] = field(default_factory=list)

    def allocate(self, count: int, name: str, align: int = CACHE_LINE) -> int:
        """The offset of so many new floats. It is a multiple of `align`."""
        offset = math.ceil(self.size / align) * align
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

    def store(self, numbers: Any, align: int = CACHE_LINE) -> int:
        """The offset of new memory that holds these constants."""
        flat = np.ravel(numbers)
        offset = self.allocate(flat.size, "constants", align)
        self.contents[offset] = flat
        return offset

    def constant_at(self, view: View) -> float | None:
        """The number in every place of a view, if that is one constant."""
        numbers = self.contents.get(view.offset)
        if numbers is None or len(numbers) == 0 or any(view.strides):
            return None
        return float(numbers[0])

    def new_memory(self) -> Floats:
        """Memory for running the plan, aligned to a cache line, with the constants in it."""
        memory = aligned_zeros(self.size)
        for offset, numbers in self.contents.items():
            memory[offset : offset + len(numbers)] = numbers
        return memory
