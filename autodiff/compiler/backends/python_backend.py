"""A stretch as straight-line Python on floats, for the NumPy back end, where arrays would not pay."""

import math
from typing import Any

from autodiff.compiler.lowering.plan import Stretch
from autodiff.compiler.tape import root, square
from autodiff.core import catalogue
from autodiff.core.operation import Operation

MOST_TERMS_INLINE = 8

# Any other operation is a call of its `compute`. So is `pow`, as ** could give a complex number.
SPELLINGS: dict[Operation, str] = {
    catalogue.add: "{} + {}",
    catalogue.sub: "{} - {}",
    catalogue.mul: "{} * {}",
    catalogue.div: "{} / {}",
    catalogue.neg: "-{}",
    catalogue.pos: "{}",
    square: "{} ** 2",  # Unlike x * x, it raises an error on overflow.
    root: "scalar_pow({}, 0.5)",
}


def function_for(stretch: Stretch, name: str, scope: dict[str, Any]) -> list[str]:
    """The lines of a function from a stretch's inputs to its results. What it calls goes in `scope`.

    It has one assignment per node: nested expressions would overflow Python's parser.
    """
    scope["scalar_pow"] = math.pow
    functions: dict[Operation, str] = {}

    def variable(node: int) -> str:
        return f"v{node}" if node >= 0 else f"x{-1 - node}"

    def expression(op: Operation, xs: list[str]) -> str:
        if op in SPELLINGS:
            return SPELLINGS[op].format(*xs)
        if op is catalogue.sum and len(xs) <= MOST_TERMS_INLINE:
            return " + ".join(xs)
        if op is catalogue.dot and (half := len(xs) // 2) <= MOST_TERMS_INLINE:
            return " + ".join(f"{x} * {y}" for x, y in zip(xs[:half], xs[half:], strict=True))
        if op not in functions:  # A user's name for an operation never reaches the source.
            functions[op] = f"scalar_{op.name if catalogue.has(op) else len(scope)}"
            scope[functions[op]] = op.compute
        return f"{functions[op]}({', '.join(xs)})"

    inputs = [variable(-1 - i) for i in range(stretch.inputs)]
    lines = [f"[{', '.join(inputs)}] = inputs"]
    for node, (op, operands) in enumerate(stretch.nodes):
        lines.append(f"v{node} = {expression(op, list(map(variable, operands)))}")
    lines.append(f"return [{', '.join(map(variable, stretch.results))}]")
    return ["", f"def {name}(inputs):", *(f"    {line}" for line in lines)]
