"""Checking both modes against an outside judge: central differences, which use values alone."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from autodiff import catalogue
from autodiff.errors import DomainError
from autodiff.faults import describe
from autodiff.graph import ancestors
from autodiff.notation import columns, printable
from autodiff.operation import UNDEFINED, as_float
from autodiff.recording import results_of
from autodiff.scalar import number_in
from autodiff.structure import flatten
from autodiff.sweeps import checked_adjoints, checked_tangents
from autodiff.value import Value

TOLERANCE = 1e-6  # Relative to the slope
ROUNDING = 1e-15  # A value's relative error; divided by the step, it is a difference's noise.
STEPS = (1e-6, 1e-4, 1e-8, 1e-10)  # The first nearly always does; the rest suit odd scales.
MOST_ROWS = 20


class Row(NamedTuple):
    """One partial derivative, three ways. The verdict is "ok", "kink" or "WRONG"."""

    name: str
    reverse: float
    forward: float
    central: float
    verdict: str

    @property
    def error(self) -> float:
        """The larger of the two modes' distances from the central difference."""
        return max(abs(self.reverse - self.central), abs(self.forward - self.central))


@dataclass(frozen=True, repr=False)
class GradCheck:
    """The report of `gradcheck`. It is true when the check passed, and prints as a table.

    Attributes:
        rows: One per input and output.
        wrong_rules: A sentence for each operation whose rule is wrong.
        kinks: The nodes that sit on a kink, or within a step of one.
    """

    rows: list[Row]
    wrong_rules: list[str]
    kinks: list[str]

    @property
    def ok(self) -> bool:
        """Whether both modes agree with central differences wherever the function is smooth."""
        return not self.wrong_rules and all(row.verdict != "WRONG" for row in self.rows)

    @property
    def max_error(self) -> float:
        """The largest absolute error, kinks aside."""
        return max((row.error for row in self.rows if row.verdict != "kink"), default=0.0)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        worst = sorted(self.rows, key=lambda row: (row.verdict == "ok", -row.error))[:MOST_ROWS]
        shown = self.rows if len(self.rows) <= MOST_ROWS else worst
        cells = [
            [row.name, *(f"{x:.10g}" for x in row[1:4]), f"{row.error:.1e}", row.verdict]
            for row in shown
        ]
        lines = [columns([["input", "reverse", "forward", "central", "error", ""], *cells])]
        if len(shown) < len(self.rows):
            lines.append(f"(the worst {len(shown)} of {len(self.rows)})")
        lines.append(
            f"{'Passed' if self.ok else 'FAILED'}: the largest error is {self.max_error:.1e}."
        )
        lines += self.wrong_rules
        if not (self.ok or self.wrong_rules):
            lines.append(
                "Every rule is right. So the function may cut its graph (with .data or "
                "stop_gradient), jump at this point, or differ from call to call."
            )
        if self.kinks:
            lines.append(
                f"The point sits on a kink, at {', '.join(self.kinks[:3])}. "
                "No derivative exists there, which is no failure."
            )
        return "\n".join(lines)


def gradcheck(f: Callable[..., Any], *args: Any) -> GradCheck:
    """Compare both modes with central differences, in every number of `args`.

    Leaf Values among `args`, such as a model's parameters, are nudged in place and then restored.

    >>> report = gradcheck(lambda x, y: x * y.sin(), 2.0, 0.5)
    >>> report.ok, report.max_error < 1e-8
    (True, True)
    """
    numbers, structure = flatten(args)
    leaves = [x if isinstance(x, Value) and x.op is None else Value(number_in(x)) for x in numbers]
    outputs, output_structure = results_of(f, structure.rebuild(leaves))
    names = [
        printable(leaf.label) or path
        for leaf, path in zip(leaves, _paths(structure.children), strict=True)
    ]
    graphs = [output.nodes() for output in outputs]
    adjoints = [checked_adjoints(output) for output in outputs]
    inner_nodes = [node for node in ancestors(outputs) if node.op is not None]
    kinks = [node for node in inner_nodes if _near_kink(node)]
    upstream_of_kinks = set(ancestors(kinks))

    rows = []
    for leaf, name in zip(leaves, names, strict=True):

        @functools.cache
        def outputs_at(x: float, leaf: Value = leaf) -> list[float]:
            before, leaf.data = leaf.data, x
            try:
                return [node.data for node in results_of(f, structure.rebuild(leaves))[0]]
            finally:
                leaf.data = before

        for i, path in enumerate(output_structure.paths()):
            reverse = adjoints[i].get(leaf, 0.0)
            forward = checked_tangents(graphs[i], {leaf: 1.0})[outputs[i]]
            slopes = _Slopes(lambda x, i=i, at=outputs_at: at(x)[i], leaf.data)  # type: ignore[misc]
            central, agrees = slopes.judge(reverse, forward)
            verdict = "ok" if agrees else "WRONG"
            if (leaf in upstream_of_kinks and not agrees) or slopes.turn_sharply():
                verdict = "kink"
                if leaf not in upstream_of_kinks:
                    kinks.append(leaf)
            rows.append(
                Row(f"f{path} in {name}" if path else name, reverse, forward, central, verdict)
            )

    felt = kinks if any(row.verdict == "kink" for row in rows) else []
    return GradCheck(rows, _wrong_rules(inner_nodes), list(map(describe, felt)))


def _paths(arguments: Sequence[Any]) -> list[str]:
    return [f"arg{i}{path}" for i, argument in enumerate(arguments) for path in argument.paths()]


class _Slopes:
    """Finite differences of a function of one number, around one point."""

    def __init__(self, f: Callable[[float], float], x: float) -> None:
        self.f, self.x = f, x

    def judge(self, *claims: float) -> tuple[float, bool]:
        """The central difference nearest to the claimed slopes, and whether it bears them out."""
        estimates = []
        usual_step = STEPS[0] * max(1.0, abs(self.x))
        for scale in (max(1.0, abs(self.x)), min(1.0, abs(self.x)) or 1e-6):
            for step in (factor * scale for factor in STEPS):
                below, above = self.x - step, self.x + step
                try:
                    low, high = self.f(below), self.f(above)
                    central = (high - low) / (above - below)
                except UNDEFINED:
                    continue  # The step left the domain; a smaller one may not.
                rounding = ROUNDING * max(abs(low), abs(high), 1.0)
                estimates.append(central)
                if step < usual_step and abs(high - low) < 10 * ROUNDING * abs(high):
                    continue  # Lost in rounding, it would bear out a slope of 0.
                allowed = TOLERANCE * abs(central) + rounding / usual_step
                if all(abs(claim - central) <= allowed for claim in claims):
                    return central, True
        if not estimates:
            raise DomainError(f"the function is not defined on both sides of {self.x}")
        return estimates[0], False

    def turn_sharply(self) -> bool:
        """Whether the slopes to the left and to the right differ, however small the step."""
        try:
            middle, step = self.f(self.x), STEPS[0] * max(1.0, abs(self.x))
            if abs(wide := self._turn(middle, step)) < 1e-3 + ROUNDING * 1e3 * abs(middle) / step:
                return False
            return abs(self._turn(middle, step / 10) - wide) < 0.1 * abs(wide)
        except UNDEFINED:
            return False

    def _turn(self, middle: float, step: float) -> float:
        return (self.f(self.x + step) - 2 * middle + self.f(self.x - step)) / step


def _near_kink(node: Value) -> bool:
    floats: list[float] = [number_in(x) for x in node.operands]
    if node.op in (catalogue.relu, catalogue.abs):
        return abs(floats[0]) <= 1e-9
    if node.op in (catalogue.maximum, catalogue.minimum, catalogue.max):
        return sum(abs(x - node.data) <= 1e-9 for x in floats) > 1
    return False


def _wrong_rules(nodes: Sequence[Value]) -> list[str]:
    """Check each recorded partial alone, against the operation's own value."""
    sentences: dict[str, str] = {}
    for node in nodes:
        op = node.op
        assert op is not None
        if op.name in sentences or len(node.operands) > 8 or _near_kink(node):
            continue
        floats = [as_float(number_in(x)) for x in node.operands]
        for position, partial in zip(op.flows_to(node.operands, Value), node.partials, strict=True):

            def alone(
                x: float, op: Any = op, floats: Any = floats, position: int = position
            ) -> Any:
                return op.compute(*floats[:position], x, *floats[position + 1 :])

            if not math.isfinite(floats[position] + partial + node.data):
                continue
            slopes = _Slopes(alone, floats[position])
            try:
                central, agrees = slopes.judge(partial)
            except DomainError:
                continue  # On the edge of the operation's domain, there is nothing to compare with.
            if not (agrees or slopes.turn_sharply()):
                sentences[op.name] = (
                    f"The rule of {op.name} is wrong: at {describe(node)} it gives {partial:.10g} "
                    f"for operand {position + 1}, where the slope is {central:.10g}."
                )
    return list(sentences.values())
