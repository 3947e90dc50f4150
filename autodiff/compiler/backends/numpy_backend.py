"""A plan as Python source that calls NumPy: one line, or a few, for each step."""

import functools
import math
import re
from typing import Any

import numpy as np

from autodiff.compiler.backends import python_backend
from autodiff.compiler.backends.executable import Buffers, Executable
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
    Stretch,
    TurnCopy,
    View,
    with_plain_views,
)
from autodiff.compiler.tape_ops import position, root, square
from autodiff.core import catalogue
from autodiff.core.operation import Operation
from autodiff.errors import UNDEFINED

FEW_NUMBERS = 8  # Python looks at so many in less time than it takes to call NumPy.

# What NumPy is known to get right. Any other operation calls its `compute`, a number at a time.
# The last argument of each call is where its result goes.
SPELLINGS: dict[Operation, str] = {
    catalogue.add: "add({0}, {1}, {out})",
    catalogue.sub: "subtract({0}, {1}, {out})",
    catalogue.mul: "multiply({0}, {1}, {out})",
    catalogue.div: "divide({0}, {1}, {out})",
    catalogue.neg: "negative({0}, {out})",
    catalogue.pos: "{out}[...] = {0}",
    catalogue.stop_gradient: "{out}[...] = {0}",
    position: "position({0}, {1}, {out})",
    square: "multiply({0}, {0}, {out})",
    root: "abs(sqrt({0}, {out}), {out})",  # The square root of -0.0 is -0.0, but its power is 0.0.
    catalogue.pow: "pow({0}, {1}, {out})",
    catalogue.hypot: "hypot({0}, {1}, {out})",
    catalogue.slope_of_norm: "divide({0}, where({1}, {1}, 1.0), {out})",
    catalogue.atan2: "atan2({0}, {1}, {out})",
    catalogue.mod: "remainder({0}, {1}, {out})",
    catalogue.floordiv: "floor_divide({0}, {1}, {out})",
    catalogue.logaddexp: "logaddexp({0}, {1}, {out})",
    catalogue.relu: "maximum({0}, {zeros}, out={out})",
    catalogue.maximum: "maximum({0}, {1}, out={out})",
    catalogue.minimum: "minimum({0}, {1}, out={out})",
    catalogue.softplus: "logaddexp({0}, {zeros}, {out})",
    catalogue.sigmoid: "divide(exp(minimum({0}, {zeros})), 1 + exp(-abs({0})), {out})",
    catalogue.where: "{out}[...] = where({0}, {1}, {2})",
    # NumPy compares into booleans, and then converts them, faster than it does both at once.
    catalogue.less: "{out}[...] = less({0}, {1}, {flags})",
    catalogue.less_equal: "{out}[...] = less_equal({0}, {1}, {flags})",
    catalogue.equal: "{out}[...] = equal({0}, {1}, {flags})",
    catalogue.not_equal: "{out}[...] = not_equal({0}, {1}, {flags})",
    catalogue.sum: "add.reduce({0}, 0, None, {out})",
    catalogue.max: "maximum.reduce({0}, 0, None, {out})",
    catalogue.norm: "hypot.reduce({0}, 0, None, {out}, initial=0.0)",
    catalogue.dot: "einsum('k...,k...->...', {0}, {1}, out={out})",
    catalogue.pick: "pick({0}, {1}, {positions}, {out})",
}
SAME_NAME = "abs sqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh"
SAME_NAME += " asinh acosh atanh cbrt exp2 floor ceil sign"
SPELLINGS |= {catalogue.OPERATIONS[name]: name + "({0}, {out})" for name in SAME_NAME.split()}


def build(plan: Plan) -> Executable:
    """Write the source, and run it once to define its functions."""
    buffers = Buffers.for_plan(plan)
    writer = _Writer(plan)
    source = writer.source()

    def view(offset: int, shape: tuple[int, ...], strides: tuple[int, ...] = ()) -> Any:
        places = View(offset, shape, strides) if strides else View.dense(offset, *shape)
        return places.on(buffers.memory)

    scope = {
        "view": view,
        "pick": _pick,
        "position": _position,
        "memory": buffers.memory,
        **writer.objects,
    }
    exec(source, scope)
    step, (memory, feed, results) = scope["step"], buffers
    inputs, outputs = memory[plan.inputs], memory[plan.outputs]
    first_feed, first_results = feed[0], results[0]
    checked = [part.on(memory) for part in plan.checked]

    def run(passes: int) -> bool:
        try:
            given = first_feed if passes == 1 else feed[:passes]
            # `argmax` stops at a NaN, and is several times quicker than `isnan(...).any()`.
            if given.size and math.isnan(given.item(given.argmax())):
                return False
            if passes == 1:  # The same as below, but quicker
                inputs[...] = given
                step()
                first_results[...] = outputs
            else:
                for i in range(passes):
                    inputs[...] = feed[i]
                    step()
                    results[i] = outputs
            if not _is_finite(outputs if passes == 1 else results[:passes]):
                return False
            return not checked or all(map(_is_finite, checked))
        except UNDEFINED:
            return False

    if not all(isinstance(step, StraightLine) for step in plan.steps):  # Python raises by itself.
        run = np.errstate(all="log", under="ignore", call=_FloatingPointLog())(run)
    return Executable(buffers, run, source)


def _is_finite(numbers: Any) -> bool:
    """Whether all are. Of many, it is quickest to ask the largest and the smallest."""
    if numbers.size <= FEW_NUMBERS:
        return all(map(math.isfinite, numbers.ravel().tolist()))
    return math.isfinite(numbers.item(numbers.argmax())) and math.isfinite(
        numbers.item(numbers.argmin())
    )


class _FloatingPointLog:
    """Raises what NumPy reports, as in "overflow encountered in exp", unless it comes from `dot`.

    Apple's BLAS sets the flags falsely, and the engine's own `dot` has no domain error to repeat.
    """

    def write(self, message: str) -> None:
        if message.split()[-1] != "dot":
            raise FloatingPointError(message)


class _Writer:
    """Gives every buffer a name of our own making, so no text of a user's reaches the source."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.objects: dict[str, Any] = {}
        self._definitions: dict[str, str] = {}  # The name for each expression
        self._counts: dict[str, int] = {}
        self._stretches: list[str] = []  # The lines of their functions
        self._stretch_names: dict[Stretch, str] = {}

    def source(self) -> str:
        functions = ["", "def step():", *self._block(self.plan.steps, self.plan.headings, 0)]
        buffers = [f"{name} = {expression}" for expression, name in self._definitions.items()]
        called = _numpy_names(buffers + functions)
        imports = [f"from numpy import {', '.join(sorted(called))}", ""] if called else []
        note = "# Buffers, made once. view(offset, shape, strides) is a window on one flat array."
        return "\n".join([*imports, note, *buffers, *self._stretches, *functions]) + "\n"

    def _block(self, steps: list[Instruction], headings: dict[int, str], depth: int) -> list[str]:
        """The lines of the steps inside so many loops, indented once."""
        lines = []
        for i, step in enumerate(steps):
            if i in headings:
                lines.append(f"# {headings[i]}")
            if isinstance(step, Loop):
                turns = (
                    f"reversed(range({step.turns}))" if step.is_reversed else f"range({step.turns})"
                )
                lines += [
                    f"for turn{depth + 1} in {turns}:",
                    *self._block(step.steps, {}, depth + 1),
                ]
            elif isinstance(step, TurnCopy):
                target, source = self._name(step.out), self._name(step.operands[0])
                lines.append(f"{target}[turn{depth}] = {source}[turn{depth}]")
            else:
                lines.append(self._line(step))
        return [f"    {line}" for line in lines or ["pass"]]

    def _line(self, step: Instruction) -> str:
        if isinstance(step, StraightLine):
            return self._straight_line(step)
        if isinstance(step, ScalarLoop):
            name, table = self._fresh("loop"), self._object("places", np.array(step.table))
            self._stretches += python_backend.loop_for(step, name, self.objects)
            return f"{name}(memory, {table}, {self._name(step.out)}, {self._name(step.finals)})"
        step = with_plain_views(step)
        out, operands = _quickest_views(step)
        names = [self._name(view) for view in operands]
        result = self._name(out)
        template = self._template(step, out, operands)
        terms = operands[-1].shape
        helpers = {
            "zeros": f"full({out.shape}, 0.0)",
            "flags": f"full({out.shape}, False)",
            "ones": f"full({terms[:1]}, 1.0)",
            "positions": f"indices({terms})[0] * 1.0",
        }
        extras = {}
        for helper, expression in helpers.items():
            if "{" + helper + "}" in template:
                extras[helper] = self._define(helper, expression)
        code = template.format(*names, out=result, **extras)
        numbers = map(self.plan.constant_at, operands)
        shown = [name if x is None else f"{x:g}" for name, x in zip(names, numbers, strict=True)]
        return f"{code:<44} # {result} = {_meaning(step, shown)}"

    def _template(self, step: Instruction, out: View, operands: list[View]) -> str:
        """The code for a step, with {0}, {1}, … for its operands and {out} for its result."""
        match step:
            case MatrixProduct() if len(out.shape) == 3:
                return "einsum('ikb,kjb->ijb', {0}, {1}, out={out})"
            case MatrixProduct():
                return "{0}.dot({1}, {out})"
            case LookUp():
                return "{0}.take({1}.astype(int), 0, {out}, 'clip')"
            case ScatterAdd():
                return "{out}[...] = bincount({0}.astype(int), {1}, len({out}))"
            case Gather():
                table = self._object("rows", np.asarray(step.table, np.intp))
                # `take` is quicker, but first copies all the rows unless they are dense.
                if operands[0].is_dense or operands[0].shape[0] <= len(step.table):
                    return "{0}.take(" + table + ", 0, {out}, 'clip')"
                return "{out}[...] = {0}[" + table + "]"
            case Reduction(op=catalogue.sum) if (
                len(out.shape) <= 1 and min(operands[0].strides) > 0
            ):
                return "{ones}.dot({0}, {out})"  # BLAS adds up a matrix's rows faster.
            case Elementwise() | Reduction() if step.op in SPELLINGS:
                return SPELLINGS[step.op]
            case Elementwise():
                function = self._object("function", np.vectorize(step.op.compute, otypes=[float]))
                slots = ", ".join("{}" for _ in operands)
                return "{out}[...] = " + f"{function}({slots})"
            case Reduction():
                function = self._object("function", functools.partial(_reduce, step.op))
                return "{out}[...] = " + function + "({0})"
        raise AssertionError(step)

    def _straight_line(self, step: StraightLine) -> str:
        if step.code not in self._stretch_names:
            name = self._stretch_names[step.code] = self._fresh("stretch")
            self._stretches += python_backend.function_for(step.code, name, self.objects)
        function, repeats = self._stretch_names[step.code], step.out.shape[0]
        places = np.reshape(step.table, (repeats, -1))
        if repeats == 1:
            out, table = self._name(step.out.axes(1)), self._object("places", places[0])
            return f"{out}[:] = {function}(memory[{table}].tolist())"
        out, table = self._name(step.out), self._object("places", places)
        return f"for out, row in zip({out}, {table}): out[:] = {function}(memory[row].tolist())"

    def _name(self, view: View) -> str:
        if not view.shape and (number := self.plan.constant_at(view)) is not None:
            digits = re.sub(r"\W", "_", f"{number:.3g}".replace("-", "minus_"))
            return self._define(f"c_{digits}", f"view({view.offset}, ())")
        if len(view.shape) == 2 and _expression(view) not in self._definitions:
            name = self._definitions.get(_expression(view.axes(1, 0)))
            if name:
                return self._define(f"{name}_T", f"{name}.T")
        name, block = self.plan.block_at(view.offset)
        if view.span.stop > block.stop:
            is_ones = view.span.stop - block.stop <= len(self.plan.contents.get(block.stop, ()))
            name += "_and_1" if is_ones else "_onward"  # The biases are the weights of the ones.
        elif view.span != block:
            name += "_part"
        return self._define(name, _expression(view))

    def _define(self, stem: str, expression: str) -> str:
        if expression not in self._definitions:
            self._definitions[expression] = self._fresh(stem)
        return self._definitions[expression]

    def _object(self, stem: str, thing: Any) -> str:
        name = self._fresh(stem)
        self.objects[name] = thing
        return name

    def _fresh(self, stem: str) -> str:
        self._counts[stem] = self._counts.get(stem, 0) + 1
        return stem if self._counts[stem] == 1 else f"{stem}_v{self._counts[stem]}"


def _quickest_views(step: Instruction) -> tuple[View, list[View]]:
    """The result and the operands, in the shapes for which NumPy is quickest."""
    out, operands = step.out, list(step.operands)
    long_axes = [axis for axis, size in enumerate(out.shape) if size > 1]
    match step:
        case MatrixProduct(operands=(left, right)) if out.shape[1:] == (1,) and right.shape[0] > 1:
            return out.axes(0), [left, right.axes(0)]  # A matrix times a vector
        case Elementwise():
            operands = [view.axes(*long_axes) for view in operands]
            # One number, repeated all over, is passed as a single number.
            operands = [view if any(view.strides) else view.axes() for view in operands]
            return out.axes(*long_axes), operands
        case Reduction():
            with_terms = [0] + [axis + 1 for axis in long_axes]
            for i, view in enumerate(operands):
                has_terms = len(view.shape) > len(out.shape)
                operands[i] = view.axes(*with_terms) if has_terms else view.axes(*long_axes)
            return out.axes(*long_axes), operands
    return out, operands


def _numpy_names(lines: list[str]) -> set[str]:
    """The functions of NumPy that these lines call."""
    code = "\n".join(line.partition("#")[0] for line in lines)
    # A whole name that follows no dot, and is called: `exp(` or `add.reduce(`, but not `W.dot(`.
    called = re.findall(r"(?<![.\w])(\w+)(?:\.reduce)?\(", code)
    return set(called) & set(np.__all__)


def _expression(view: View) -> str:
    if view.is_dense:
        return f"view({view.offset}, {view.shape})"
    return f"view({view.offset}, {view.shape}, {view.strides})"


def _meaning(step: Instruction, names: list[str]) -> str:
    """The step in ordinary notation, for the comment beside it."""
    listed = ", ".join(names)
    if isinstance(step, MatrixProduct):
        return " @ ".join(name.replace("_T", ".T") for name in names)
    if not isinstance(step, Elementwise | Reduction):
        verbs = {LookUp: "look_up", ScatterAdd: "scatter_add"}
        return f"{verbs.get(type(step), 'gather')}({listed})"
    op = step.op
    if op not in SPELLINGS and not catalogue.has(op):
        return f"custom({listed})"  # Its name is a user's text.
    if op is catalogue.pos:
        return names[0]
    if not op.symbol:
        return f"{op.name}({listed})"
    return op.symbol + names[0] if len(names) == 1 else f" {op.symbol} ".join(names)


def _reduce(op: Operation, terms: Any) -> Any:
    """An operation on the terms along the first axis, by its `compute`."""
    return np.apply_along_axis(lambda xs: float(op.compute(*xs.tolist())), 0, terms)


def _pick(index: Any, options: Any, positions: Any, out: Any) -> None:
    """out = options[index], where `positions` holds each option's own index."""
    chosen = options.T[(positions == index).T]
    if chosen.size < out.size:  # Some index may count from the end.
        matches = (positions == index) | (positions - len(options) == index)
        chosen = options.T[matches.T]
    out.T[...] = chosen.reshape(out.T.shape)  # An index that is no position leaves it too short.


def _position(index: Any, count: Any, out: Any) -> None:
    """out = index, counted from the start, if each is a whole number within range."""
    np.mod(np.floor(index), count, out)
    if not ((out == index) | (out - count == index)).all():
        raise ValueError("no such position")
