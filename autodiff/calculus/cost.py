"""The cheap gradient, measured: the real rules and the real sweeps, run on numbers that tick."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from autodiff.calculus.linearisation import leaves_for, rederive, results_of
from autodiff.calculus.transforms import require_one_number
from autodiff.core import catalogue
from autodiff.core.backstage import faults
from autodiff.core.backstage.coercion import number_in
from autodiff.core.backstage.node import history, next_index
from autodiff.core.backstage.printing import for_stdout
from autodiff.core.operation import Operation, Variadic
from autodiff.core.scalar import Scalar
from autodiff.core.sweeps import forward_sweep, reverse_sweep
from autodiff.core.value import Value
from autodiff.errors import UNDEFINED
from autodiff.functions.composite import expanded
from autodiff.output.notation import columns

PHASES = ("value", "partials", "reverse sweep", "forward sweep")


class Ticker(Scalar):
    """A number that adds one to a tally for every operation that it takes part in."""

    __slots__ = ("primal", "tally")

    def __init__(self, data: float, tally: Counter[str]) -> None:
        self.primal = data
        self.tally = tally

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Ticker:
        if op is catalogue.norm:
            return catalogue.sqrt(catalogue.dot.apply([*operands, *operands]))  # type: ignore[no-any-return]
        if isinstance(op, Variadic) and op is not catalogue.pick:
            # It is made of elementary operations, so run those. Constants take part in them too.
            return op.compute(*(Ticker(number_in(x), self.tally) for x in operands))  # type: ignore[return-value]
        self.tally[op.name] += 1
        try:
            return Ticker(op.compute(*map(number_in, operands)), self.tally)
        except UNDEFINED:
            return Ticker(math.nan, self.tally)  # A missing slope costs as much as any other.


@dataclass(frozen=True, repr=False)
class OpCount:
    """What one gradient cost. It prints as a table.

    Attributes:
        n: The number of inputs.
        c: The most operations that one local partial took.
        phases: For the value, the partials and each sweep, the operations run, by name.
    """

    n: int
    c: int
    phases: dict[str, Counter[str]]

    @property
    def n_f(self) -> int:
        """The elementary operations in one evaluation."""
        return self.phases["value"].total()

    @property
    def reverse(self) -> int:
        """The operations for the value and the whole gradient, by reverse mode."""
        return self.n_f + self.phases["partials"].total() + self.phases["reverse sweep"].total()

    @property
    def forward(self) -> int:
        """The operations for the value and one directional derivative, by forward mode."""
        return self.n_f + self.phases["partials"].total() + self.phases["forward sweep"].total()

    @property
    def forward_all(self) -> int:
        """The operations for the whole gradient by forward mode: one run per input."""
        return self.n * self.forward

    @property
    def reverse_bound(self) -> int:
        """(2c + 5) N_f."""
        return (2 * self.c + 5) * self.n_f

    @property
    def forward_bound(self) -> int:
        """(2c + 4) N_f."""
        return (2 * self.c + 4) * self.n_f

    @property
    def holds(self) -> bool:
        """Whether both counts are within their bounds."""
        return self.reverse <= self.reverse_bound and self.forward <= self.forward_bound

    def __repr__(self) -> str:
        kinds = sorted({kind for tally in self.phases.values() for kind in tally})
        rows = [[kind, *(tally[kind] for tally in self.phases.values())] for kind in kinds]
        totals = ["total", *(tally.total() for tally in self.phases.values())]
        report = "\n".join(
            [
                columns([["operation", *self.phases], *rows, totals]),
                "",
                f"n = {self.n} inputs, N_f = {self.n_f} operations, c = {self.c}",
                f"reverse mode, whole gradient: {self.reverse} operations; bound (2c + 5)·N_f = "
                f"{self.reverse_bound}; with the textbook's c = 2, 9·N_f = {9 * self.n_f}",
                f"forward mode, one direction:  {self.forward} operations; bound (2c + 4)·N_f = "
                f"{self.forward_bound}; all {self.n} directions: {self.forward_all}",
                "Both bounds hold." if self.holds else "A bound is exceeded.",
            ]
        )
        return for_stdout(report)


def count_ops(f: Callable[..., Any] | Value, *args: Any) -> OpCount:
    """Count the operations that differentiating `f(*args)`, or a recorded graph, executes.

    >>> cost = count_ops(lambda x1, x2: x1 * x2 + (x1 - x2).exp(), 1.0, 1.0)
    >>> cost.n_f, cost.c, cost.reverse, cost.reverse_bound, cost.holds
    (4, 0, 18, 20, True)
    """
    if isinstance(f, Value) and not args:
        faults.check_result(f)
        nodes = history([expanded(f)])
        return _count(nodes, [node for node in nodes if node.op is None], nodes[-1])
    if not callable(f):
        raise TypeError("count_ops takes a function and its arguments, or one recorded Value")
    leaves, structure = leaves_for(args)
    start = next_index()
    results, result_structure = results_of(f, structure.rebuild(leaves))
    require_one_number(result_structure)
    faults.check_result(results[0])
    made = [node for node in history(results, since=start) if node.index > start]
    return _count(made, leaves, results[0])


def _count(nodes: list[Value], inputs: list[Value], root: Value) -> OpCount:
    phases: dict[str, Counter[str]] = {phase: Counter() for phase in PHASES}
    c = 0

    def ticking_partials(node: Value, positions: list[int]) -> list[Any]:
        nonlocal c
        assert node.op is not None
        tally = phases["partials"]
        operands = [Ticker(x.primal, tally) if isinstance(x, Value) else x for x in node.operands]
        # The partials of a many-operand node come from one rule, and share its cost evenly.
        groups = [positions] if isinstance(node.op, Variadic) else [[i] for i in positions]
        partials = []
        for group in groups:
            before = tally.total()
            partials += node.op.partials(operands, Ticker(node.primal, tally), group)
            c = max(c, math.ceil((tally.total() - before) / len(group)))
        return list(map(number_in, partials))

    for node in nodes:
        if node.op is not None:
            node.op.apply([Ticker(number_in(x), phases["value"]) for x in node.operands])

    twins = rederive(root.nodes(), inputs, ticking_partials)
    graph = list(twins.values())
    adjoints = dict.fromkeys(graph, Ticker(0.0, phases["reverse sweep"]))
    if root in twins:
        adjoints[twins[root]] = Ticker(1.0, phases["reverse sweep"])
    reverse_sweep(graph, adjoints)
    forward_sweep(graph, {twins[node]: Ticker(1.0, phases["forward sweep"]) for node in inputs})
    return OpCount(len(inputs), c, phases)
