"""A whole plan as one native function: for each pass, a call per step or per run of fused steps."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import numpy as np

from autodiff.compiler.backends.executable import Buffers, Executable
from autodiff.compiler.backends.native import folds, kernels, machine, parts, products, reuse, team
from autodiff.compiler.backends.native.ir import Function, Module
from autodiff.compiler.backends.native.reductions import TILED, reduction
from autodiff.compiler.lowering.plan import (
    Elementwise,
    Gather,
    Instruction,
    LookUp,
    Loop,
    MatrixProduct,
    Plan,
    Reduction,
    ScalarLoop,
    ScatterAdd,
    StraightLine,
    TurnCopy,
    View,
    aligned_zeros,
    every_step,
    overlap,
    places_read,
    with_plain_views,
)
from autodiff.core import catalogue

LARGEST_OPTIMISED = 300_000  # Characters of IR. Beyond this, build fast and run slower.
MOST_FUSED = 32
NUMBERS_A_THREAD = 2**17  # What a pass must have to share out, for each thread that works on it
CALLS_A_FUNCTION = 64  # LLVM's time grows faster than a function's length.


def build(plan: Plan) -> Executable:
    """Write the IR, and build it."""
    buffers = Buffers.for_plan(plan)
    writer = _Writer(plan)
    run = writer.run_function(len(buffers.feed))
    arrays = dict(zip(("memory", "feed", "results"), buffers, strict=True))
    arrays |= {"tables": np.array(writer.tables, np.uint32), "trouble": np.zeros(machine.WIDTH)}
    arrays["scratch"] = aligned_zeros(products.SCRATCH)
    module = writer.module
    if writer.threads > 1:
        module.declarations["team"] = team.DEFINITIONS
        module.symbols |= team.SYMBOLS
    source = "\n".join(
        [
            *(f"@{name} = external global double" for name in arrays),
            *module.declarations.values(),
            *(f"\ndefine internal void @{name}{text}" for text, name in module.functions.items()),
            run,
        ]
    )
    # Large steps run several times slower unless they are optimised, so they are worth the wait.
    optimise = len(source) < LARGEST_OPTIMISED * max(1, writer.threads)
    passes, help_address = machine.load(source, module.symbols | arrays, optimise)
    if writer.threads > 1:
        passes = team.Team(passes, team.HELP(help_address), writer.threads).run
    return Executable(buffers, passes, source)


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.module = plan, Module()
        self.tables: list[int] = []
        work = sum(times * parts.work_in(step) for step, times in every_step(plan.steps))
        self.threads = min(parts.MOST_PARTS, work // NUMBERS_A_THREAD)
        self._straight_line = functools.cache(functools.partial(kernels.straight_line, self.module))
        # How often each place is read, so that a fused loop need not store what only it reads.
        self._reads = np.zeros(plan.size, np.int32)
        for step in (_spelled_out(step) for step, _ in every_step(plan.steps)):
            if isinstance(step, StraightLine):
                self._reads[step.table] += 1
            else:
                for span in places_read(step):
                    self._reads[span] += 1
        for block in [*plan.kept, plan.outputs]:
            self._reads[block] += 1
        steps = folds.with_folds(plan.steps, lambda view: self._reads[view.span].max() == 1)
        self._runs = _runs_of(steps)
        self._places = reuse.Places(plan, self._runs)

    def run_function(self, capacity: int) -> str:
        """`run(passes)`, which is true unless a check found trouble."""
        plan, code = self.plan, Function(self.module)
        each_pass = self._functions_for(self._runs)
        flags = f"<{machine.WIDTH} x i64>"
        code.lines.append(f"  store {flags} zeroinitializer, ptr @trouble, align 8")

        def copy(block: slice, outside: str, row: str, outward: bool) -> None:
            if size := block.stop - block.start:
                step = Elementwise(catalogue.pos, View.dense(size, size), (View.dense(0, size),))
                name, _ = kernels.elementwise(
                    self.module, [step], check=Function.check if outward else Function.check_for_nan
                )
                ours = code.pointer("@memory", (block.start, 1))
                theirs = code.pointer(outside, (row, size))
                source, target = (ours, theirs) if outward else (theirs, ours)
                code.run(name, "@trouble", source, target)

        def one_pass(row: str) -> None:
            copy(plan.inputs, "@feed", row, outward=False)
            for name in each_pass:
                code.run(name, "@trouble", "@memory", "@tables")
            copy(plan.outputs, "@results", row, outward=True)

        passes = code.call("llvm.smin.i64", "i64", ("i64", "%passes"), ("i64", str(capacity)))
        code.loop(passes, 1, one_pass)
        for view in plan.checked:
            code.run(self._check(view), "@trouble", "@memory", "@tables")
        lanes = code.emit(f"load {flags}, ptr @trouble, align 8")
        trouble = code.call(f"llvm.vector.reduce.or.v{machine.WIDTH}i64", "i64", (flags, lanes))
        code.lines.append(f"  ret i1 {code.emit(f'icmp eq i64 {trouble}, 0')}")
        return (
            "\ndefine zeroext i1 @run(i64 %passes) nounwind {\n" + "\n".join(code.lines) + "\n}\n"
        )

    def _check(self, view: View) -> str:
        def check(piece: View, code: Function) -> None:
            name = kernels.all_finite(self.module, piece)
            code.run(name, "%p0", code.pointer("%p1", (piece.offset, 1)))

        code = Function(self.module)
        if self.threads > 1:
            self._share(code, [functools.partial(check, piece) for piece in parts.pieces_of(view)])
        else:
            check(view, code)
        return code.define(3)

    def _functions_for(self, runs: list[list[Instruction]]) -> list[str]:
        names = []
        for start in range(0, len(runs), CALLS_A_FUNCTION):
            code = Function(self.module)
            for run in runs[start : start + CALLS_A_FUNCTION]:
                self._add_run(code, run, turn="0")
            names.append(code.define(3))
        return names

    def _add_run(self, code: Function, run: list[Instruction], turn: str) -> None:
        """Do some fused steps, in a function that takes (trouble, memory, tables)."""
        pieces = parts.parts_of(run) if self.threads > 1 else [run]
        if len(pieces) == 1 or self._calls_python(pieces[0]):
            self._add_call(code, run, turn, scratch="@scratch")
        else:
            call = functools.partial(self._add_call, turn=turn, scratch="%p3")
            self._share(code, [functools.partial(call, run=piece) for piece in pieces])

    def _calls_python(self, run: list[Instruction]) -> bool:
        """Whether these steps do, which only the calling thread may. Writing them tells."""
        self._kernel(run)
        return any(isinstance(x, Elementwise) and self.module.calls_python(x.op) for x in run)

    def _share(self, code: Function, calls: Sequence[Callable[[Function], None]]) -> None:
        """Make these calls, in any order and on any thread, and wait for them all."""
        job = Function(self.module)
        job.switch("%part", calls[::-1])  # The parts are taken from the last down.
        name = job.define(4, "i64 %part")
        code.lines.append(f"  call void @share(ptr @{name}, i64 {len(calls)})")

    def _add_call(self, code: Function, run: list[Instruction], turn: str, scratch: str) -> None:
        step = run[0]
        if isinstance(step, Loop):
            code.run(self._loop(step), "%p0", "%p1", "%p2")
            return
        if isinstance(step, TurnCopy):
            ends = step.operands[0], step.out
            source, out = (
                View(i, end.shape[1:], end.strides[1:]).plain() for i, end in enumerate(ends)
            )
            name, _ = kernels.elementwise(self.module, [Elementwise(catalogue.pos, out, (source,))])
            pointers = [
                code.pointer("%p1", (end.offset, 1), (turn, end.strides[0])) for end in ends
            ]
        else:
            name, views = self._kernel(run)
            pointers = [code.pointer("%p1", (self._places[view.offset], 1)) for view in views]
        if isinstance(step, Gather | StraightLine | ScalarLoop):
            pointers.append(code.emit(f"getelementptr i32, ptr %p2, i64 {len(self.tables)}"))
            self.tables.extend(np.ravel(step.table).tolist())
        if isinstance(step, MatrixProduct) and products.is_worth_packing(step):
            pointers.append(scratch)
        code.run(name, "%p0", *pointers)

    def _loop(self, loop: Loop) -> str:
        code = Function(self.module)

        def one_turn(step: str) -> None:
            turn = code.emit(f"sub i64 {loop.turns - 1}, {step}") if loop.is_reversed else step
            for run in _runs_of(loop.steps):
                self._add_run(code, run, turn)

        code.loop(loop.turns, 1, one_turn)
        return code.define(3)

    def _kernel(self, run: list[Instruction]) -> tuple[str, list[View]]:
        step = run[0]
        views = [step.out, *step.operands]
        if isinstance(step, StraightLine):
            return self._straight_line(step.code, step.out.shape[0]), views
        if isinstance(step, ScalarLoop):
            return kernels.scalar_loop(self.module, step), [step.out, step.finals, View.dense(0, 1)]
        if _is_transpose(step):
            return kernels.transpose(self.module, cast(Elementwise, step)), views
        if isinstance(step, folds.Fold):
            return folds.fold(self.module, step), views
        if isinstance(step, Gather):
            return kernels.gather(self.module, step), views
        if isinstance(step, LookUp):
            return kernels.look_up(self.module, step), views
        if isinstance(step, ScatterAdd):
            return kernels.scatter_add(self.module, step), views
        if isinstance(step, Elementwise):
            return self._fused_kernel(cast(list[Elementwise], run))  # Only these are fused.
        if isinstance(step, MatrixProduct) and products.is_worth_packing(step):
            return products.product(self.module, step), views
        assert isinstance(step, Reduction | MatrixProduct)
        return reduction(self.module, step), views

    def _fused_kernel(self, run: list[Elementwise]) -> tuple[str, list[View]]:
        reads_here = Counter(view for step in run for view in step.operands)
        outs = [step.out for step in run[:-1]]
        unread = {view for view in outs if self._reads[view.span].max() == reads_here[view]}
        return kernels.elementwise(self.module, run, unread)


def _runs_of(steps: Sequence[Instruction]) -> list[list[Instruction]]:
    return list(_fused([with_plain_views(_spelled_out(step)) for step in steps]))


def _is_transpose(step: Instruction) -> bool:
    is_copy = isinstance(step, Elementwise) and step.op is catalogue.pos
    if not (is_copy and len(step.out.shape) == 2):
        return False
    down, across = step.operands[0].strides
    return step.out == View.dense(step.out.offset, *step.out.shape) and down == 1 and across > 1


def _spelled_out(step: Instruction) -> Instruction:
    """A reduction that has no tiled code becomes an elementwise step, with an operand per term."""
    if not isinstance(step, Reduction) or step.op in TILED:
        return step
    (terms,) = step.operands
    offsets = [terms.offset + k * terms.strides[0] for k in range(terms.shape[0])]
    operands = [View(offset, terms.shape[1:], terms.strides[1:]) for offset in offsets]
    return Elementwise(step.op, step.out, tuple(operands))


def _fused(steps: Sequence[Instruction]) -> Iterator[list[Instruction]]:
    """Runs of steps that can share a loop, as no element needs any but its own counterparts."""
    run: list[Instruction] = []
    for step in steps:
        fits = len(run) < MOST_FUSED and all(_can_follow(earlier, step) for earlier in run)
        if not fits:
            yield run
            run = []
        run.append(step)
    if run:
        yield run


def _can_follow(earlier: Instruction, later: Instruction) -> bool:
    def clash(written: View, other: View) -> bool:
        return written != other and overlap(written.span, other.span)

    return (
        isinstance(earlier, Elementwise)
        and isinstance(later, Elementwise)
        and earlier.out.shape == later.out.shape
        and not (_is_transpose(earlier) or _is_transpose(later))
        and not any(clash(earlier.out, view) for view in (later.out, *later.operands))
        and not any(clash(later.out, view) for view in earlier.operands)
    )
