"""A gather that only a sum or a max reads, done as one step that never stores the gathered rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from autodiff.compiler.backends.native.ir import Function, Module
from autodiff.compiler.backends.native.kernels import entry
from autodiff.compiler.backends.native.machine import WIDTH
from autodiff.compiler.backends.native.reductions import REGISTERS_FOR_TOTALS, TILED, in_tiles
from autodiff.compiler.backends.native.spellings import PAIRWISE, apply
from autodiff.compiler.lowering.plan import Gather, Instruction, Reduction, View
from autodiff.core.operation import Operation


@dataclass(frozen=True, eq=False)
class Fold(Gather):
    """out[i] = op(*rows[table[i]]). The table has a row of so many `terms` for each result."""

    op: Operation
    terms: int


def with_folds(
    steps: Sequence[Instruction], is_read_once: Callable[[View], bool]
) -> list[Instruction]:
    """The same steps, with a Fold for each such pair."""
    new: list[Instruction] = []
    for step in steps:
        last = new[-1] if new else None
        if type(last) is Gather and (fold := _fold(last, step)) and is_read_once(last.out):
            new[-1] = fold
        else:
            new.append(step)
    return new


def _fold(gather: Gather, step: Instruction) -> Fold | None:
    if not (isinstance(step, Reduction) and step.op in PAIRWISE):
        return None
    (terms,), width = step.operands, gather.out.shape[1]
    reads_it_all = terms.is_dense and terms.span == gather.out.span
    if not reads_it_all or step.out.size % width or width % WIDTH:
        return None
    out = View.dense(step.out.offset, step.out.size // width, width)
    table = np.reshape(gather.table, (terms.shape[0], -1)).T
    return Fold(out, gather.operands, table, step.op, terms.shape[0])


def fold(module: Module, step: Fold) -> str:
    """The function for a Fold. It takes the result, the rows and the table."""
    (count, width), spacing = step.out.shape, step.operands[0].strides[0]
    code = Function(module, WIDTH)

    def row(i: str) -> None:
        first = code.emit(f"mul nsw i64 {i}, {step.terms}")
        table = code.emit(f"getelementptr i32, ptr %p3, i64 {first}")

        def tile(j: tuple[str, int], breadth: int) -> None:
            columns = range(j[1], j[1] + breadth, WIDTH)

            def advance(k: str, *totals: str) -> list[str]:
                source = code.pointer("%p2", (entry(code, table, k), spacing), (j[0], 1))
                return [
                    apply(code, PAIRWISE[step.op], total, code.load(code.pointer(source, (at, 1))))
                    for total, at in zip(totals, columns, strict=True)
                ]

            starts = [code.constant(TILED[step.op])] * len(columns)
            for total, at in zip(code.loop(step.terms, 1, advance, starts), columns, strict=True):
                code.store(total, code.pointer("%p1", (i, width), (j[0], 1), (at, 1)))

        in_tiles(code, width, REGISTERS_FOR_TOTALS * WIDTH, tile)

    code.loop(count, 1, row)
    return code.define(4)
