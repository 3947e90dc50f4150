"""Functions for the steps that run along an axis: matrix products, sum, dot, max and pick.

All of them are out[o, i, j] = combine over k of the operands at [k, o, i, j], where o stands for
any number of outer axes. The result is worked out a tile at a time, whose running totals stay in
registers for the whole loop over k.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

from autodiff.compiler.backends.native.ir import Function, Module
from autodiff.compiler.backends.native.kernels import width_for, with_fewest_axes
from autodiff.compiler.backends.native.machine import WIDTH
from autodiff.compiler.backends.native.spellings import PAIRWISE, apply, is_at
from autodiff.compiler.lowering.plan import MatrixProduct, Reduction, View
from autodiff.core import catalogue
from autodiff.core.operation import Operation

REGISTERS_FOR_TOTALS = 16 if WIDTH == 8 else 8
TILE_ROWS = 4

# The operations that have code here, each with its total before the first term
TILED: dict[Operation, float] = {
    catalogue.sum: 0.0,
    catalogue.dot: 0.0,
    catalogue.max: -math.inf,
    catalogue.pick: math.nan,
}


def reduction(module: Module, step: Reduction | MatrixProduct) -> str:
    """The function for a step. It takes the result, and then the operands."""
    op = catalogue.dot if isinstance(step, MatrixProduct) else step.op
    out, *operands = _on_common_axes(step)
    count, *outer, rows, columns = out.shape

    # Vectors run along j, unless the operands lie along k and not along j.
    along_k = (
        op is not catalogue.pick
        and count > 2
        and all(view.strides[0] == 1 for view in operands)
        and (columns == 1 or any(view.strides[-1] > 1 for view in operands))
    )
    code = Function(module, width_for(count if along_k else columns))
    width = code.width
    if along_k:  # A register for each cell
        tile_columns = width
        tile_rows = max(1, REGISTERS_FOR_TOTALS // min(columns, width))
    else:  # A register for each `width` cells of a row
        vectors_a_row = min(REGISTERS_FOR_TOTALS // TILE_ROWS, math.ceil(columns / width))
        tile_columns, tile_rows = width * vectors_a_row, TILE_ROWS

    def tile(
        o: Sequence[str], i: tuple[str, int], height: int, j: tuple[str, int], breadth: int
    ) -> None:
        def corner(position: int, view: View) -> str:
            _, *far, down, across = view.strides
            plane = zip(o, far, strict=True)
            within = (i[0], down), (i[1], down), (j[0], across), (j[1], across)
            return code.pointer(f"%p{position}", *plane, *within)

        target, *corners = itertools.starmap(corner, enumerate([out, *operands], start=1))
        cells = list(itertools.product(range(height), range(0, breadth, 1 if along_k else width)))

        def advance(k: str, *totals: str) -> list[str]:
            starts = [
                code.pointer(c, (k, view.strides[0]))
                for c, view in zip(corners, operands, strict=True)
            ]
            if along_k:
                code.keep_lanes(k, count)

            @functools.cache  # The tile's cells share most of what they load.
            def load(n: int, offset: int, lanes: int) -> str:
                if not along_k:
                    code.keep_lanes("0", lanes)
                return code.load(
                    code.pointer(starts[n], (offset, 1)), operands[n].strides[0 if along_k else -1]
                )

            def numbers(row: int, column: int) -> list[str]:
                loaded = []
                for n, view in enumerate(operands):
                    down, across = view.strides[-2:]
                    may_be_short = across != 0 and not along_k
                    lanes = min(width, breadth - column) if may_be_short else width
                    loaded.append(load(n, row * down + column * across, lanes))
                return loaded

            return [
                _combine(code, op, k, count, code.mask if along_k else None, total, numbers(*cell))
                for total, cell in zip(totals, cells, strict=True)
            ]

        start = code.constant(TILED[op])
        totals = code.loop(count, width if along_k else 1, advance, [start] * len(cells))
        if along_k:
            by_row = [totals[row * breadth : (row + 1) * breadth] for row in range(height)]
            totals = [_across_lanes(code, op, vectors) for vectors in by_row]
            cells = [(row, 0) for row in range(height)]
        for total, (row, column) in zip(totals, cells, strict=True):
            code.keep_lanes("0", min(width, breadth - column))
            value = code.check(total) if op is catalogue.pick else total
            code.store(value, code.pointer(target, (row * out.strides[-2] + column, 1)))

    def planes(*o: str) -> None:
        if len(o) < len(outer):
            code.loop(outer[len(o)], 1, functools.partial(planes, *o))
            return

        def strip(j: tuple[str, int], breadth: int) -> None:
            in_tiles(code, rows, tile_rows, lambda i, height: tile(o, i, height, j, breadth))

        in_tiles(code, columns, tile_columns, strip)

    planes()
    return code.define(len(operands) + 2)


def _on_common_axes(step: Reduction | MatrixProduct) -> list[View]:
    """The result and the operands, each spread over the axes k, o, i and j."""

    def spread(view: View, axes: Sequence[int | None], shape: tuple[int, ...]) -> View:
        # Each new axis is one of the view's, or None to repeat the view along it.
        strides = tuple(0 if axis is None else view.strides[axis] for axis in axes)
        return View(view.offset, shape, strides)

    rank = len(step.out.shape)
    if isinstance(step, MatrixProduct):
        left, right = step.operands
        shape, batch = (left.shape[1], *step.out.shape), [2] * (rank - 2)
        operands = [
            spread(left, [1, 0, None, *batch], shape),
            spread(right, [0, None, 1, *batch], shape),
        ]
    else:
        shape = step.operands[-1].shape
        operands = [
            view if len(view.shape) > rank else spread(view, [None, *range(rank)], shape)
            for view in step.operands
        ]
    views = with_fewest_axes([spread(step.out, [None, *range(rank)], shape), *operands], first=1)
    # A result with fewer than two axes gets an i, or an i and a j, of length 1.
    count, *lengths = views[0].shape
    missing = max(0, 2 - len(lengths))
    shape = count, *[1] * missing, *lengths
    axes = [0, *[None] * missing, *range(1, len(lengths) + 1)]
    return [spread(view, axes, shape) for view in views]


def in_tiles(
    code: Function, count: int, size: int, body: Callable[[tuple[str, int], int], None]
) -> None:
    """Call `body(start, size)` in a loop for the whole tiles, and once more for what is left.

    A start is a register plus a constant.
    """
    whole, left = divmod(count, size)
    if whole:
        code.loop(whole * size, size, lambda index: body((index, 0), size))
    if left:
        body(("0", whole * size), left)


def _combine(
    code: Function,
    op: object,
    k: str,
    count: int,
    counted: str | None,
    total: str,
    numbers: list[str],
) -> str:
    """A total with one more term. Lanes that are not `counted` hold 0, which a max must skip."""
    if op is catalogue.dot:
        return code.intrinsic("fmuladd", *numbers, total)
    if op is catalogue.pick:
        index, option = numbers
        position = code.broadcast("double", code.emit(f"sitofp i64 {k} to double"))
        return code.select(is_at(code, index, position, count), option, total)
    if op is catalogue.sum:
        return apply(code, catalogue.add, total, *numbers)
    larger = apply(code, catalogue.maximum, total, *numbers)
    return code.select(counted, larger, total) if counted else larger


def _across_lanes(code: Function, op: Operation, vectors: Sequence[str]) -> str:
    """A vector whose lane n is the sum, or the max, of all the lanes of vector n."""
    pairwise = PAIRWISE.get(op, catalogue.add)  # A dot adds too.

    def join_neighbours(a: str, b: str) -> str:
        halves = [code.lanes("i32", range(first, 2 * code.width, 2)) for first in (0, 1)]
        shuffle = f"shufflevector {code.type} {a}, {code.type} {b}, {code.vector_of('i32')}"
        return apply(code, pairwise, *(code.emit(f"{shuffle} {half}") for half in halves))

    for _ in range(int(math.log2(code.width))):  # Each round halves the lanes left to join.
        pairs = itertools.zip_longest(vectors[::2], vectors[1::2], fillvalue=code.constant(0))
        vectors = list(itertools.starmap(join_neighbours, pairs))
    return vectors[0]
