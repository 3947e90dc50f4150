"""Functions for elementwise steps, gathers and straight-line stretches.

Each takes the address of the trouble flag as %p0, and then one address per view. Its text holds
shapes and strides but no places, so steps that differ only in place share one function.
"""

from collections.abc import Callable, Container, Sequence

from autodiff.compiler.backends.native.ir import Function, Module
from autodiff.compiler.backends.native.machine import WIDTH
from autodiff.compiler.backends.native.spellings import apply
from autodiff.compiler.lowering.plan import (
    CACHE_LINE,
    Elementwise,
    Gather,
    LookUp,
    ScalarLoop,
    ScatterAdd,
    Stretch,
    View,
)

LONG_LOOP = 2**12  # Numbers


def width_for(count: int) -> int:
    """The narrowest vector that holds so many floats, up to the machine's widest."""
    width = 1
    while width < min(count, WIDTH):
        width *= 2
    return width


def with_fewest_axes(views: Sequence[View], first: int = 0) -> list[View]:
    """The same views, with their axes from `first` on merged wherever all of them allow it."""
    views = list(views)
    for axis in reversed(range(first, len(views[0].shape) - 1)):
        merged = [view.merged(axis) for view in views]
        if None not in merged:
            views = [view for view in merged if view is not None]
    return views


def nest(code: Function, shape: Sequence[int], body: Callable[..., None], *indices: str) -> None:
    """Call `body` with an index per axis, inside loops. The last axis goes a vector at a time."""

    def outer_axis(index: str) -> None:
        nest(code, shape[1:], body, *indices, index)

    def last_axis(index: str) -> None:
        code.keep_lanes(index, shape[0])
        body(*indices, index)

    if len(shape) > 1:
        code.loop(shape[0], 1, outer_axis)
    else:
        code.loop(shape[0], code.width, last_axis)


def elementwise(
    module: Module,
    steps: Sequence[Elementwise],
    unread: Container[View] = (),
    check: Callable[[Function, str], str] | None = None,
) -> tuple[str, list[View]]:
    """One loop for steps of one shape, and the views to pass it. `unread` are not stored."""
    views = list(dict.fromkeys(view for step in steps for view in (*step.operands, step.out)))
    outs = {step.out for step in steps}
    views = [view for view in views if view not in unread or view not in outs]
    # A single number is walked as a vector of one.
    vectors = [view if view.shape else View.dense(view.offset, 1) for view in views]
    walks = dict(zip(views, with_fewest_axes(vectors), strict=True))
    shape = walks[views[0]].shape
    code = Function(module, width_for(shape[-1]))
    code.is_long = views[0].size >= LONG_LOOP

    def body(*indices: str) -> None:
        def address(view: View) -> str:
            return code.pointer(
                f"%p{views.index(view) + 1}", *zip(indices, walks[view].strides, strict=True)
            )

        values: dict[View, str] = {}
        for step in steps:
            for view in step.operands:
                if view not in values:
                    values[view] = code.load(address(view), walks[view].strides[-1])
            value = values[step.out] = apply(code, step.op, *map(values.__getitem__, step.operands))
            if step.out not in unread:
                code.store(check(code, value) if check else value, address(step.out))

    nest(code, shape, body)
    return code.define(len(views) + 1), views


def all_finite(module: Module, view: View) -> str:
    """Set the trouble flag unless every number of a view with one axis is finite."""
    (count,), (stride,) = view.shape, view.strides
    count = count if stride else 1  # One number, repeated, needs one look.
    code = Function(module, width_for(count))

    def body(index: str, flaws: str) -> list[str]:
        code.keep_lanes(index, count)
        numbers = code.load(code.pointer("%p1", (index, stride)), stride)
        return [code.arithmetic("fadd", flaws, code.arithmetic("fsub", numbers, numbers))]

    (flaws,) = code.loop(count, code.width, body, [code.constant(0)])
    code.mask = None
    code.check(flaws)
    return code.define(2)


def gather(module: Module, step: Gather) -> str:
    """Copy rows, whose numbers are in a table. It takes the result, the rows and the table."""
    (rows,) = step.operands
    width, spacing = rows.shape[1], rows.strides[0]
    code = Function(module, width_for(width))

    def body(row: str, column: str) -> None:
        source = code.pointer("%p2", (entry(code, "%p3", row), spacing), (column, 1))
        code.store(code.load(source), code.pointer("%p1", (row, width), (column, 1)))

    nest(code, step.out.shape, body)
    return code.define(4)


def look_up(module: Module, step: LookUp) -> str:
    """It takes the result, the table and the positions."""
    table, positions = step.operands
    code = Function(module)

    def body(i: str) -> None:
        row = _position(code, code.pointer("%p3", (i, positions.strides[0])), table.shape[0])
        code.store(
            code.load(code.pointer("%p2", (row, table.strides[0]))), code.pointer("%p1", (i, 1))
        )

    code.loop(step.out.shape[0], 1, body)
    return code.define(4)


def scatter_add(module: Module, step: ScatterAdd) -> str:
    """It takes the result, the positions and the numbers."""
    positions, numbers = step.operands
    (size,), code = step.out.shape, Function(module)
    code.call(
        "llvm.memset.p0.i64",
        "void",
        ("ptr", "%p1"),
        ("i8", "0"),
        ("i64", str(8 * size)),
        ("i1", "false"),
    )

    def body(i: str) -> None:
        row = _position(code, code.pointer("%p2", (i, positions.strides[0])), size)
        total, number = code.pointer("%p1", (row, 1)), code.pointer("%p3", (i, numbers.strides[0]))
        code.store(code.arithmetic("fadd", code.load(total), code.load(number)), total)

    code.loop(positions.shape[0], 1, body)
    return code.define(4)


def _position(code: Function, pointer: str, size: int) -> str:
    """A float in memory as an integer below `size`: after trouble it may be anything at all."""
    whole = code.emit(f"freeze i64 {code.emit(f'fptosi double {code.load(pointer)} to i64')}")
    return code.call("llvm.umin.i64", "i64", ("i64", whole), ("i64", str(size - 1)))


def straight_line(module: Module, stretch: Stretch, repeats: int) -> str:
    """A stretch of single numbers. It takes the results, the memory and the table of its inputs."""
    code = Function(module)
    places = {node: place for place, node in enumerate(stretch.results)}

    def body(repeat: str) -> None:
        results = code.pointer("%p1", (repeat, len(places)))
        first = code.emit(f"mul nsw i64 {repeat}, {stretch.inputs}")
        table = code.emit(f"getelementptr i32, ptr %p3, i64 {first}")
        values: dict[int, str] = {}
        for node, (op, operands) in enumerate(stretch.nodes):
            for x in operands:
                if x not in values:
                    place = entry(code, table, -1 - x)  # Inputs count from -1 down.
                    values[x] = code.load(code.pointer("%p2", (place, 1)))
            values[node] = apply(code, op, *map(values.__getitem__, operands))
            if node in places:
                code.store(values[node], code.pointer(results, (places[node], 1)))

    code.loop(repeats, 1, body)
    return code.define(4)


def scalar_loop(module: Module, loop: ScalarLoop) -> str:
    """A loop of single numbers. It takes what is kept, the finals, the memory and the table."""
    code, stretch = Function(module), loop.code
    (count,), turns = loop.finals.shape, loop.out.shape[1]
    places = [code.pointer("%p3", (entry(code, "%p4", i), 1)) for i in range(stretch.inputs)]
    changing = range(count, count + loop.changing)
    firsts = ["" if i in changing else code.load(place) for i, place in enumerate(places)]

    def body(step: str, *carries: str) -> list[str]:
        turn = code.emit(f"sub i64 {turns - 1}, {step}") if loop.is_reversed else step
        inputs = [*carries, *firsts[count:]]
        for i in changing:
            inputs[i] = code.load(code.pointer(places[i], (turn, 1)))
        values = {-1 - i: value for i, value in enumerate(inputs)}
        for node, (op, operands) in enumerate(stretch.nodes):
            values[node] = apply(code, op, *map(values.__getitem__, operands))
        for row, node in enumerate(stretch.results[count:]):
            code.store(values[node], code.pointer("%p1", (row, turns), (turn, 1)))
        return [values[node] for node in stretch.results[:count]]

    for i, final in enumerate(code.loop(turns, 1, body, firsts[:count])):
        code.store(final, code.pointer("%p2", (i, 1)))
    return code.define(5)


def transpose(module: Module, step: Elementwise) -> str:
    """Copy a matrix whose columns lie along memory. It takes the result and the operand.

    It goes a band of rows at a time, so that it uses all of each cache line that it reads.
    """
    (rows, columns), pitch = step.out.shape, step.operands[0].strides[1]
    code = Function(module)

    def band(first: str | int, height: int) -> None:
        def column(j: str) -> None:
            source = code.pointer("%p2", (first, 1), (j, pitch))
            target = code.pointer("%p1", (first, columns), (j, 1))
            for i in range(height):
                code.store(
                    code.load(code.pointer(source, (i, 1))), code.pointer(target, (i, columns))
                )

        code.loop(columns, 1, column)

    whole, left = divmod(rows, CACHE_LINE)
    code.loop(whole * CACHE_LINE, CACHE_LINE, lambda first: band(first, CACHE_LINE))
    if left:
        band(whole * CACHE_LINE, left)
    return code.define(3)


def entry(code: Function, table: str, index: str | int) -> str:
    """One of a table's integers."""
    address = code.emit(f"getelementptr i32, ptr {table}, i64 {index}")
    return code.emit(f"zext i32 {code.emit(f'load i32, ptr {address}')} to i64")
