"""A deep, narrow program as straight-line Python on floats, where arrays would not pay."""

import itertools
import math
import re
from typing import Any

import numpy as np

from autodiff.compiler.backends.executable import Buffers, Executable
from autodiff.compiler.lowering.program import Program
from autodiff.compiler.tape import root, square
from autodiff.core import catalogue
from autodiff.core.operation import Operation
from autodiff.errors import UNDEFINED

MOST_TERMS_INLINE = 8
OUR_NAMES = r"step|inputs|leaves|inf|nan|v\d+|function\d+"

# Any other operation is a call of its `compute`. So is `pow`, as ** could give a complex number.
SPELLINGS: dict[Operation, str] = {
    catalogue.add: "{} + {}",
    catalogue.sub: "{} - {}",
    catalogue.mul: "{} * {}",
    catalogue.div: "{} / {}",
    catalogue.neg: "-{}",
    square: "{} ** 2",  # Unlike x * x, it raises an error on overflow.
    root: "pow({}, 0.5)",
}


def build(program: Program) -> Executable:
    """Write one assignment per node: nested expressions would overflow Python's parser."""
    tape, inputs = program.tape, list(itertools.chain(*program.arguments))
    scope: dict[str, Any] = {"inf": math.inf, "nan": math.nan, "pow": math.pow}
    functions: dict[Any, str] = {}

    def name(node: int) -> str:
        return repr(tape.constants[node]) if node in tape.constants else f"v{node}"

    def expression(op: Any, xs: list[str]) -> str:
        if op in SPELLINGS:
            return SPELLINGS[op].format(*xs)
        if op is catalogue.dot and (half := len(xs) // 2) <= MOST_TERMS_INLINE:
            return " + ".join(f"{x} * {y}" for x, y in zip(xs[:half], xs[half:], strict=True))
        if op not in functions:
            # A user's name for an operation never reaches the source, and a row's hides no other.
            is_free = catalogue.has(op) and not re.fullmatch(OUR_NAMES, op.name)
            functions[op] = op.name if is_free else f"function{len(functions)}"
            scope[functions[op]] = op.compute
        return f"{functions[op]}({', '.join(xs)})"

    def listed(nodes: list[int]) -> str:
        return f"[{', '.join(map(name, nodes))}]"

    lines = [
        "def step(inputs, leaves):",
        f"{listed(inputs)} = inputs",
        f"{listed(program.leaves)} = leaves",
    ]
    for node in tape.live(program.outputs):
        if tape.ops[node] is not None:
            operands = [name(x) for x in tape.operands[node]]
            lines.append(f"v{node} = {expression(tape.ops[node], operands)}")
    source = "\n    ".join([*lines, f"return {listed(program.outputs)}"]) + "\n"
    exec(source, scope)
    step = scope["step"]
    buffers = Buffers.around(
        np.zeros(len(program.leaves)), np.zeros(len(inputs)), len(program.outputs)
    )

    def run(passes: int) -> bool:
        leaves = buffers.memory.tolist()
        try:
            for i in range(passes):
                buffers.results[i] = outputs = step(buffers.feed[i].tolist(), leaves)
                if not math.isfinite(sum(outputs)):
                    return False
        except UNDEFINED:
            return False
        return True

    return Executable(buffers, run, source)
