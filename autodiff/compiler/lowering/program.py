"""A trace and what is wanted of it, taken through the stages that both back ends share."""

import math
from collections.abc import Sequence

import numpy as np

from autodiff.compiler.lowering.backward import differentiate
from autodiff.compiler.lowering.groups import Groups, products_among
from autodiff.compiler.lowering.layout import Layout
from autodiff.compiler.lowering.names import name_groups, name_of_argument
from autodiff.compiler.lowering.plan import Plan, View
from autodiff.compiler.recording.trace import Trace
from autodiff.core import catalogue

WORK_A_STEP = 24  # An array step costs about as much as this many operands in straight-line code.
SMALL = 64  # With no more groups than this, a matrix product is worth showing as one.


class Program:
    """A tape with the nodes to compute, which can be differentiated and then laid out.

    Attributes:
        arguments: The source nodes that change from row to row, by argument.
        leaves: The source nodes that all rows share.
        outputs: The nodes that each row gives.
        wide: Whether it runs as array steps. If not, it is straight-line code on floats.
    """

    def __init__(self, trace: Trace, batch: int | None = 1) -> None:
        """Array steps are chosen if they pay for so many rows, and always if `batch` is None."""
        self.tape = trace.tape.copy()
        self.arguments, self.leaves = list(trace.arguments), list(trace.leaves.values())
        self.outputs = list(trace.outputs)
        self._groups = Groups(self.tape, [self.leaves, *self.arguments])
        self._groups.extend([*self.outputs, *trace.assignments.values()])
        self.wide = batch is None or self._is_wide(batch)
        if self.wide:
            self._groups.find_products()
        self._forward_groups = len(self._groups.members)
        self._adjoints: dict[int, int] = {}

    def _is_wide(self, batch: int) -> bool:
        groups, tape = self._groups.members, self.tape
        work = sum(len(nodes) * len(tape.operands[nodes[0]]) for nodes in groups)
        if work * batch >= WORK_A_STEP * len(groups):
            return True
        dots = [nodes for nodes in groups if tape.ops[nodes[0]] is catalogue.dot and len(nodes) > 1]
        return len(groups) <= SMALL and any(products_among(tape, nodes) for nodes in dots)

    def add_argument(self) -> int:
        """The source node of one more argument, which is a single number."""
        self.arguments.append(self.tape.sources(1, batched=True))
        self._groups.add_sources(self.arguments[-1])
        return self.arguments[-1][0]

    def gradient(self, inputs: Sequence[int], seed: int) -> list[int]:
        """The nodes of the first output's gradient in these inputs, times the node `seed`."""
        self._adjoints = differentiate(
            self.tape, self._groups.members, self.outputs[0], seed, inputs
        )
        return [self._adjoints.get(node, self.tape.zero) for node in inputs]

    def lay_out(
        self, batch: int, totals: Sequence[tuple[str, list[int]]] = ()
    ) -> tuple[Plan, list[slice], list[View]]:
        """The plan; each argument's rows among its inputs; and a block for each list of `totals`.

        The leaves come first in memory. `totals` are nodes that the whole batch shares.
        """
        self._groups.extend([*self.outputs, *(node for _, nodes in totals for node in nodes)])
        layout = Layout(self.tape, self._groups.members, batch)
        plan = layout.plan
        layout.add_block(np.array(self.leaves, int), "leaves", batched=False)
        blocks = [
            layout.add_block(np.array(nodes, int), name_of_argument(i), batched=True)
            for i, nodes in enumerate(self.arguments)
        ]
        start = blocks[0].offset if blocks else plan.size
        plan.inputs = slice(start, plan.size)
        rows = [
            slice(first := (block.offset - start) // batch, first + block.shape[0])
            for block in blocks
        ]
        results = layout.reserve(self.outputs, "result", batched=True)
        plan.outputs = slice(results.offset, plan.size)
        reserved = [layout.reserve(nodes, name, batched=False) for name, nodes in totals]
        plan.kept.append(slice(0, plan.size))

        groups = self._groups.members
        names = name_groups(self.tape, groups, self.arguments, self._adjoints, self._forward_groups)
        for i, (nodes, name) in enumerate(zip(groups, names, strict=True)):
            if i in (0, self._forward_groups):
                plan.headings[len(plan.steps)] = "Backward" if i else "Forward"
            layout.add_group(nodes, name.result)
            if name.weights is not None:
                weights = plan.steps[-1].operands[0]
                plan.name(weights.offset, math.prod(weights.shape), name.weights)
        layout.collect(self.outputs, results)
        for (_, nodes), block in zip(totals, reserved, strict=True):
            layout.collect(nodes, block)
        return plan, rows, reserved
