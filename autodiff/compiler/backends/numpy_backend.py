"""A plan as Python source that calls NumPy: one line, or a few, for each step."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.compiler.backends.executable import Buffers, Executable
from autodiff.compiler.lowering.plan import GATHER, PRODUCT, SQUARE, Plan, Step, Stretch, View
from autodiff.core import catalogue
from autodiff.core.operation import Operation, Variadic
from autodiff.errors import UNDEFINED

# The last argument of each call is where its result goes. Other operations go by their own name.
SPELLINGS = {
    "sub": "subtract({0}, {1}, {out})",
    "mul": "multiply({0}, {1}, {out})",
    "div": "divide({0}, {1}, {out})",
    "neg": "negative({0}, {out})",
    "pos": "{out}[...] = {0}",
    "square": "multiply({0}, {0}, {out})",
    "relu": "maximum({0}, {zeros}, out={out})",
    "maximum": "maximum({0}, {1}, out={out})",
    "minimum": "minimum({0}, {1}, out={out})",
    "softplus": "logaddexp({0}, {zeros}, {out})",
    "sigmoid": "divide(exp(minimum({0}, {zeros})), 1 + exp(-abs({0})), {out})",
    "where": "{out}[...] = where({0}, {1}, {2})",
    # NumPy compares into booleans, and then converts them, faster than it does both at once.
    **{
        name: f"{{out}}[...] = {name}({{0}}, {{1}}, {{flags}})"
        for name in ("less", "less_equal", "equal", "not_equal")
    },
    "sum": "add.reduce({0}, 0, None, {out})",
    "sum of rows": "{ones}.dot({0}, {out})",
    "max": "maximum.reduce({0}, 0, None, {out})",
    "dot": "einsum('k...,k...->...', {0}, {1}, out={out})",
    "pick": "pick({0}, {1}, {positions}, {out})",
    PRODUCT: "{0}.dot({1}, {out})",
    "products": "einsum('ikb,kjb->ijb', {0}, {1}, out={out})",
    GATHER: "{0}.take({table}, 0, {out}, 'clip')",
}


def build(plan: Plan) -> Executable:
    """Write the source, and run it once to define its functions."""
    buffers = Buffers.for_plan(plan)
    writer = _Writer(plan)
    source = writer.source()

    def view(offset: int, shape: tuple[int, ...], strides: Sequence[int] | None = None) -> Any:
        in_bytes = strides and [8 * stride for stride in strides]
        return np.ndarray(shape, float, buffers.memory, 8 * offset, in_bytes)

    scope = {"view": view, "pick": _pick, **writer.objects}
    exec(source, scope)
    step, finish, period = scope["step"], scope.get("finish"), plan.period
    inputs, outputs = buffers.memory[plan.inputs], buffers.memory[plan.outputs]
    feed, results = buffers.feed, buffers.results

    @np.errstate(all="log", under="ignore", call=_FloatingPointLog())
    def run(passes: int) -> bool:
        try:
            for i in range(passes):
                inputs[...] = feed[i]
                step()
                results[i] = outputs
                if finish and (i + 1) % period == 0:
                    finish()
            return math.isfinite(results[:passes].sum())
        except UNDEFINED:
            return False

    return Executable(buffers, run, source)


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

    def source(self) -> str:
        functions = self._function("step", self.plan.steps, self.plan.headings)
        if self.plan.final_steps:
            functions += self._function("finish", self.plan.final_steps, {0: "Update"})
        buffers = [f"{name} = {expression}" for expression, name in self._definitions.items()]
        code = "\n".join(line.partition("#")[0] for line in buffers + functions)
        called = set(re.findall(r"(?<![.\w])(\w+)(?:\.reduce)?\(", code)) & set(np.__all__)
        imports = [f"from numpy import {', '.join(sorted(called))}", ""] if called else []
        note = "# Buffers, made once. view(offset, shape, strides) is a window on one flat array."
        return "\n".join([*imports, note, *buffers, *functions]) + "\n"

    def _function(self, name: str, steps: list[Step], headings: dict[int, str]) -> list[str]:
        lines = ["", f"def {name}():"]
        for position, step in enumerate(steps):
            if position in headings:
                lines.append(f"    # {headings[position]}")
            lines.append(f"    {self._line(step)}")
        return lines if steps else [*lines, "    pass"]

    def _line(self, step: Step) -> str:
        kind, out, operands = self._simplified(step)
        names = [self._name(view) for view in operands]
        result = self._name(out)
        template = SPELLINGS.get(kind) or f"{kind}({', '.join(names)}, {{out}})"
        if kind == "custom":
            assert isinstance(step.op, Operation)
            function = np.vectorize(step.op.compute, otypes=[float])
            template = f"{{out}}[...] = {self._object('function', function)}({', '.join(names)})"
        count = operands[-1].shape[:1]
        helpers = {
            "zeros": f"full({out.shape}, 0.0)",
            "flags": f"full({out.shape}, False)",
            "ones": f"full({count}, 1.0)",
            "positions": f"indices({operands[-1].shape})[0] * 1.0",
        }
        extras = {
            name: self._define(name, code)
            for name, code in helpers.items()
            if f"{{{name}}}" in template
        }
        if kind == GATHER:
            extras["table"] = self._object("rows", step.table)
        code = template.format(*names, out=result, **extras)
        numbers = map(self.plan.constant_at, operands)
        terms = [name if x is None else f"{x:g}" for name, x in zip(names, numbers, strict=True)]
        return f"{code:<44} # {result} = {_meaning(step, kind, terms)}"

    def _simplified(self, step: Step) -> tuple[str, View, list[View]]:
        """Which spelling to use, and the views in the shapes for which NumPy is quickest."""
        op, out, operands = step.op, step.out, list(step.operands)
        assert not isinstance(op, Stretch)
        if isinstance(op, str):
            if op == PRODUCT and out.shape[1:] == (1,) and operands[1].shape[0] > 1:
                return op, out.axes(0), [operands[0], operands[1].axes(0)]
            return "products" if len(out.shape) == 3 else op, out, operands
        axes = [axis for axis, size in enumerate(out.shape) if size > 1]
        out = out.axes(*axes)
        operands = [
            view.axes(*axes)
            if len(view.shape) == len(step.out.shape)
            else view.axes(0, *(axis + 1 for axis in axes))
            for view in operands
        ]
        if type(op) is Variadic:
            is_matrix = len(axes) <= 1 and min(operands[-1].strides) > 0
            return "sum of rows" if op is catalogue.sum and is_matrix else op.name, out, operands
        if op is catalogue.erf or (op is not SQUARE and not catalogue.has(op)):
            return "custom", out, operands
        operands = [view if any(view.strides) else view.axes() for view in operands]
        return op.name, out, operands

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


def _expression(view: View) -> str:
    dense = View.dense(view.offset, *view.shape)
    axes = zip(view.shape, view.strides, dense.strides, strict=True)
    is_dense = all(size == 1 or stride == usual for size, stride, usual in axes)
    return f"view({view.offset}, {view.shape}{'' if is_dense else f', {view.strides}'})"


def _meaning(step: Step, kind: str, names: list[str]) -> str:
    """The step in ordinary notation, for the comment beside it."""
    if step.op == PRODUCT:
        return " @ ".join(name.replace("_T", ".T") for name in names)
    if not isinstance(step.op, Operation) or kind == "custom":
        return f"{kind}({', '.join(names)})"
    if step.op is catalogue.pos:
        return names[0]
    if step.op.symbol:
        return f" {step.op.symbol} ".join(names) if names[1:] else step.op.symbol + names[0]
    return f"{step.op.name}({', '.join(names)})"


def _pick(index: Any, options: Any, positions: Any, out: Any) -> None:
    """out = options[index], where `positions` holds each option's own index."""
    matches = positions == index
    if index.min() < 0:
        matches |= positions - len(options) == index
    chosen = options.T[matches.T]
    out.T[...] = chosen.reshape(out.T.shape)  # An index that is no position leaves it too short.
