"""A deep, narrow program as straight-line Python on floats, where arrays would not pay."""

import itertools
import math
from typing import Any

import numpy as np

from autodiff.compiler.backends.executable import Buffers, Executable
from autodiff.compiler.lowering.program import Program
from autodiff.core import catalogue
from autodiff.errors import UNDEFINED

MOST_TERMS_INLINE = 8


def build(program: Program) -> Executable:
    """Write one assignment per node: nested expressions would overflow Python's parser."""
    tape, inputs = program.tape, list(itertools.chain(*program.arguments))
    scope: dict[str, Any] = {"inf": math.inf, "nan": math.nan}
    functions: dict[Any, str] = {}

    def name(node: int) -> str:
        return repr(tape.constants[node]) if node in tape.constants else f"v{node}"

    def expression(op: Any, xs: list[str]) -> str:
        if op is catalogue.pow and xs[1] == "2.0":
            return f"({xs[0]}) ** 2" if xs[0].startswith("-") else f"{xs[0]} ** 2"
        if (
            op.symbol and all(op.rules) and op is not catalogue.pow
        ):  # ** could give a complex number.
            return f" {op.symbol} ".join(xs) if xs[1:] else op.symbol + xs[0]
        if op is catalogue.dot and (half := len(xs) // 2) <= MOST_TERMS_INLINE:
            return " + ".join(f"{x} * {y}" for x, y in zip(xs[:half], xs[half:], strict=True))
        if op not in functions:  # A user's name for an operation never reaches the source.
            functions[op] = op.name if catalogue.has(op) else f"function{len(functions)}"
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
            lines.append(
                f"v{node} = {expression(tape.ops[node], list(map(name, tape.operands[node])))}"
            )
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
