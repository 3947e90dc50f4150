"""Cutting large steps into parts that different threads can work on.

The cuts depend on the step alone, and never run across a sum. So the result is the same however
many threads there are, and whichever takes which part.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from autodiff.compiler.backends.native.folds import Fold
from autodiff.compiler.backends.native.products import TILE_ROWS
from autodiff.compiler.lowering.plan import (
    CACHE_LINE,
    Elementwise,
    Gather,
    Instruction,
    MatrixProduct,
    Reduction,
    View,
)

MOST_PARTS = 16
NUMBERS_A_PART = 2**13  # Some microseconds of work, to pay for handing it over
MULTIPLICATIONS_A_NUMBER = 16  # So many of a product's take as long as one number of another step.
LINES_A_PART = 64  # Of a product. Each part reads one factor whole, so it should use it often.


def work_in(step: Instruction) -> int:
    """The work that a step has to share out, counted in numbers read. A small step has none."""
    if isinstance(step, MatrixProduct) and len(step.out.shape) == 2:
        work = step.out.size * step.operands[0].shape[1] // MULTIPLICATIONS_A_NUMBER
    elif isinstance(step, Reduction) and step.out.size > CACHE_LINE:
        work = step.operands[-1].size
    elif isinstance(step, Fold):
        work = step.out.size * step.terms
    else:
        work = step.out.size if isinstance(step, Elementwise | Gather) else 0
    return work if work >= 2 * NUMBERS_A_PART else 0


def parts_of(run: list[Instruction]) -> list[list[Instruction]]:
    """Some fused steps, or a single one, as parts that together do the same."""
    step, shape = run[0], run[0].out.shape
    count = work_in(step) // NUMBERS_A_PART
    if count == 0:
        return [run]
    if isinstance(step, MatrixProduct):
        axis = int(shape[1] > shape[0])
        count = min(count, max(4, shape[axis] // LINES_A_PART))
    else:
        axis = 0 if isinstance(step, Gather) else _outermost_long_axis(shape)
    in_tiles = isinstance(step, MatrixProduct) and axis == 0
    cuts = _cuts(shape[axis], count, TILE_ROWS if in_tiles else CACHE_LINE)
    return [[_part(step, axis, cut) for step in run] for cut in cuts] if len(cuts) > 1 else [run]


def pieces_of(view: View) -> list[View]:
    """A view with one axis, as pieces of the size of a part."""
    return [_piece(view, 0, cut) for cut in _cuts(view.size, view.size // NUMBERS_A_PART)]


def _outermost_long_axis(shape: Sequence[int]) -> int:
    long_enough = min(max(shape), MOST_PARTS)
    return next(axis for axis, length in enumerate(shape) if length >= long_enough)


def _cuts(length: int, count: int, unit: int = CACHE_LINE) -> list[slice]:
    if count < 2:
        return [slice(0, length)]
    size = math.ceil(length / min(count, MOST_PARTS) / unit) * unit
    # No part is a single column, which kernels would take for a dense vector. It joins the last.
    edges = [0, *range(size, length - 1, size), length]
    return list(itertools.starmap(slice, itertools.pairwise(edges)))


def _part(step: Instruction, axis: int, cut: slice) -> Instruction:
    out = _piece(step.out, axis, cut)
    if isinstance(step, Gather):
        return replace(step, out=out, table=step.table[cut])
    if isinstance(step, MatrixProduct):
        left, right = step.operands
        return MatrixProduct(
            out, (left, _piece(right, 1, cut)) if axis else (_piece(left, 0, cut), right)
        )
    assert isinstance(step, Elementwise | Reduction)
    from_the_end = axis - len(out.shape)  # A reduction's terms have one more axis in front.
    operands = tuple(_piece(view, from_the_end, cut) for view in step.operands)
    return replace(step, out=out, operands=operands)


def _piece(view: View, axis: int, cut: slice) -> View:
    shape = list(view.shape)
    shape[axis] = cut.stop - cut.start
    return View(view.offset + cut.start * view.strides[axis], tuple(shape), view.strides)
