"""What release 0.1.0 pickled in place of a compiled function's Python function."""

from typing import Any

from autodiff.compiler.replay import apply
from autodiff.core.value import Value
from autodiff.functions.structure import Structure


class Trace:
    """A list of operations. Called, it applies them; so it can be compiled like any function."""

    tape: Any
    arguments: list[list[int]]
    argument_structures: list[Structure]
    leaves: dict[Value, int]
    outputs: list[int]
    output_structure: Structure

    def __call__(self, *args: Any) -> Any:
        """The result of the function that was recorded."""
        numbers: dict[int, Any] = dict(self.tape.constants)
        numbers.update({node: leaf for leaf, node in self.leaves.items()})
        for nodes, shape, arg in zip(self.arguments, self.argument_structures, args, strict=True):
            numbers.update(zip(nodes, shape.match(arg, "an argument"), strict=True))
        needed = set(self.outputs)
        for node in reversed(range(len(self.tape.ops))):
            if node in needed:
                needed.update(self.tape.operands[node])
        for node in sorted(needed - numbers.keys()):
            operands = [numbers[operand] for operand in self.tape.operands[node]]
            numbers[node] = apply(self.tape.ops[node], operands)
        return self.output_structure.rebuild(numbers[node] for node in self.outputs)
