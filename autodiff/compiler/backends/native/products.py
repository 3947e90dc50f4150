"""Functions for large matrix products, which are worked out in blocks that fit the caches.

A block of the right factor is first packed: copied to scratch memory, in the order in which the
tiles will read it. Each cell still adds up its terms first to last, whatever the blocks' sizes.
"""

import functools
import itertools
import math

from autodiff.compiler.backends.native.ir import Function, Module
from autodiff.compiler.backends.native.machine import WIDTH
from autodiff.compiler.backends.native.reductions import in_tiles
from autodiff.compiler.lowering.plan import MatrixProduct, View

# A tile's totals take three quarters of the vector registers, and its operands the rest.
TILE_ROWS, TILE_COLUMNS = 6, WIDTH * (4 if WIDTH == 8 else 2)
MOST_TERMS = 256  # In a block, so that a tile's rows of the left factor stay in the first cache
SCRATCH = 2**14  # Floats in a block, which stays in the second cache
LEAST_TO_PACK = 2**17  # Multiplications
ROWS_TO_PACK, ROWS_TO_TRANSPOSE = 6, 32  # With fewer, a packed number is used too seldom to pay.


def is_worth_packing(step: MatrixProduct) -> bool:
    """Whether `product` is faster for this step than a plain reduction."""
    if len(step.out.shape) != 2:
        return False
    (rows, columns), (_, right) = step.out.shape, step.operands
    return (
        rows * right.size >= LEAST_TO_PACK
        and columns >= TILE_COLUMNS
        and rows >= (ROWS_TO_PACK if right.strides[1] == 1 else ROWS_TO_TRANSPOSE)
    )


def product(module: Module, step: MatrixProduct) -> str:
    """The function for a step. It takes the result, the two factors, and the scratch memory."""
    code, out, (left, right) = Function(module), step.out, step.operands
    terms, columns = right.shape
    depth = math.ceil(terms / math.ceil(terms / MOST_TERMS))
    widest = SCRATCH // depth // TILE_COLUMNS * TILE_COLUMNS

    def band(j: tuple[str, int], breadth: int) -> None:
        def block(k: tuple[str, int], count: int, adds: bool) -> None:
            target = _at(code, "%p1", out, ("0", 0), j)
            source = _at(code, "%p3", right, k, j)
            pack = _pack(module, right._replace(shape=(count, breadth)))
            code.run(pack, "%p4", source)
            multiply = _block(
                module, out._replace(shape=(out.shape[0], breadth)), left, count, adds
            )
            code.run(multiply, target, _at(code, "%p2", left, ("0", 0), k), "%p4")

        block(("0", 0), depth, adds=False)
        in_tiles(code, terms - depth, depth, lambda k, n: block((k[0], k[1] + depth), n, True))

    in_tiles(code, columns, widest, band)
    return code.define(5)


def _at(code: Function, base: str, matrix: View, i: tuple[str, int], j: tuple[str, int]) -> str:
    down, across = matrix.strides
    return code.pointer(base, (i[0], down), (i[1], down), (j[0], across), (j[1], across))


def _pack(module: Module, block: View) -> str:
    """Copy a block as dense strips of TILE_COLUMNS. It takes the scratch and the block."""
    (terms, columns), across = block.shape, block.strides[1]
    code = Function(module, WIDTH if across == 1 else 1)

    def copy(k: str, j: tuple[str, int], breadth: int) -> None:
        source = _at(code, "%p1", block, (k, 0), j)
        target = code.pointer("%p0", (j[0], terms), (j[1], terms), (k, TILE_COLUMNS))
        for column in range(0, breadth, code.width):
            code.keep_lanes("0", min(code.width, breadth - column))
            numbers = code.load(code.pointer(source, (column, across)))
            code.mask = None  # A short vector is filled up with zeros.
            code.store(numbers, code.pointer(target, (column, 1)))

    def row(k: str) -> None:
        in_tiles(code, columns, TILE_COLUMNS, functools.partial(copy, k))

    def strip(j: tuple[str, int], breadth: int) -> None:
        code.loop(terms, 1, lambda k: copy(k, j, breadth))

    if across == 1:  # Either way, it reads along memory.
        code.loop(terms, 1, row)
    else:
        in_tiles(code, columns, TILE_COLUMNS, strip)
    return code.define(2)


def _block(module: Module, out: View, left: View, terms: int, adds: bool) -> str:
    """out = left @ packed, or += if it `adds`. It takes those three."""
    code, (rows, columns) = Function(module), out.shape

    def row_of_tiles(i: tuple[str, int], height: int) -> None:
        def tile(j: tuple[str, int], breadth: int) -> None:
            name = _tile(module, out._replace(shape=(height, breadth)), left, terms, adds)
            strip = code.pointer("%p2", (j[0], terms), (j[1], terms))
            code.run(name, _at(code, "%p0", out, i, j), _at(code, "%p1", left, i, ("0", 0)), strip)

        in_tiles(code, columns, TILE_COLUMNS, tile)

    in_tiles(code, rows, TILE_ROWS, row_of_tiles)
    return code.define(3)


def _tile(module: Module, out: View, left: View, terms: int, adds: bool) -> str:
    """The same for one tile and one strip. The totals stay in registers."""
    code, (height, breadth), (down, along) = Function(module, WIDTH), out.shape, left.strides
    columns = range(0, breadth, WIDTH)
    cells = list(itertools.product(range(height), columns))

    def place(row: int, column: int) -> str:
        code.keep_lanes("0", min(WIDTH, breadth - column))
        return code.pointer("%p0", (row, out.strides[0]), (column, 1))

    def advance(k: str, *totals: str) -> list[str]:
        lefts, rights = code.pointer("%p1", (k, along)), code.pointer("%p2", (k, TILE_COLUMNS))
        vectors = [code.load(code.pointer(rights, (column, 1))) for column in columns]
        sums: list[str] = []
        for row in range(height):
            factor = code.load(code.pointer(lefts, (row, down)), 0)
            for vector in vectors:
                sums.append(code.intrinsic("fmuladd", factor, vector, totals[len(sums)]))
        return sums

    starts = [code.load(place(*cell)) if adds else code.constant(0) for cell in cells]
    code.mask = None
    for total, cell in zip(code.loop(terms, 1, advance, starts), cells, strict=True):
        code.store(total, place(*cell))
    return code.define(3)
