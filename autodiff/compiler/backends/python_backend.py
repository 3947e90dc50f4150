"""A stretch as straight-line Python on floats, for the NumPy back end, where arrays do not pay."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from autodiff.compiler.lowering.plan import ScalarLoop, Stretch
from autodiff.compiler.tape_ops import root, square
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
    """The lines of a function from a stretch's inputs to its results. It calls `scope`'s names."""
    inputs, results = _listed(range(-1, -1 - stretch.inputs, -1)), _listed(stretch.results)
    lines = [f"{inputs} = inputs", *_assignments(stretch, scope), f"return {results}"]
    return ["", f"def {name}(inputs):", *_indented(lines)]


def loop_for(loop: ScalarLoop, name: str, scope: dict[str, Any]) -> list[str]:
    """The lines of a function that runs a loop on memory."""
    (count,), turns, code = loop.finals.shape, loop.out.shape[1], loop.code
    inputs = range(-1, -1 - code.inputs, -1)
    carries, changing = inputs[:count], inputs[count : count + loop.changing]
    order = "[::-1]" if loop.is_reversed else ""
    turn = [
        *_assignments(code, scope),
        f"kept.append({_listed(code.results[count:])})",
        f"{_listed(carries)} = {_listed(code.results[:count])}",
    ]
    lines = [
        f"{_listed(inputs)} = memory[places].tolist()",
        f"rows = memory[arange({turns})[:, None] + places[{count}:{count + loop.changing}]]",
        "kept = []",
        f"for {_listed(changing)} in rows{order}.tolist():",
        *_indented(turn),
        f"out.T{order}[...] = kept",
        f"finals[...] = {_listed(carries)}",
    ]
    scope["arange"] = np.arange
    return ["", f"def {name}(memory, places, out, finals):", *_indented(lines)]


def _variable(node: int) -> str:
    return f"v{node}" if node >= 0 else f"x{-1 - node}"


def _listed(nodes: Iterable[int]) -> str:
    return f"[{', '.join(map(_variable, nodes))}]"


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _assignments(stretch: Stretch, scope: dict[str, Any]) -> list[str]:
    """One line per node: nested expressions would overflow Python's parser."""
    scope["scalar_pow"] = math.pow
    functions: dict[Operation, str] = {}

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

    return [
        f"v{node} = {expression(op, list(map(_variable, operands)))}"
        for node, (op, operands) in enumerate(stretch.nodes)
    ]
