"""Checking both modes against an outside judge: central differences, which use values alone."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from autodiff.calculus.linearisation import leaves_for, results_of
from autodiff.core import catalogue
from autodiff.core.backstage.coercion import number_in
from autodiff.core.backstage.faults import check_tangents, describe
from autodiff.core.backstage.shortcuts import adjoints_of, ancestors
from autodiff.core.operation import Operation
from autodiff.core.sweeps import forward_sweep, tangents_of
from autodiff.core.value import Value
from autodiff.errors import UNDEFINED, DomainError
from autodiff.functions.composite import Composite
from autodiff.output.notation import columns, printable

TOLERANCE = 1e-6  # Relative to the slope
ROUNDING = 1e-15  # A value's relative error; divided by the step, it is a difference's noise.
STEPS = (1e-6, 1e-4, 1e-8, 1e-10, 1e-12)  # The first nearly always does; the rest suit odd scales.
NEAR = 1e-9  # So close to a kink, even the small steps cross it.
BESIDE = 1e-3  # So far past a kink, the usual steps do not.
MOST_ROWS = 20


class Row(NamedTuple):
    """One partial derivative, three ways. The verdict is "ok", "kink" or "WRONG"."""

    name: str
    reverse: float
    forward: float
    central: float
    verdict: str

    @property
    def derivatives(self) -> tuple[float, float, float]:
        """The three answers."""
        return self.reverse, self.forward, self.central

    @property
    def error(self) -> float:
        """The larger of the two modes' distances from the central difference."""
        return max(abs(self.reverse - self.central), abs(self.forward - self.central))


@dataclass(frozen=True, repr=False)
class GradCheck:
    """The report of `gradcheck`. It is true when the check passed, and prints as a table.

    Attributes:
        rows: One per input and output, and one more for a wrong slope beside a kink.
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
            [row.name, *(f"{x:.10g}" for x in row.derivatives), f"{row.error:.1e}", row.verdict]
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
                "stop_gradient), jump or be very steep here, or differ from call to call."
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
    leaves, structure = leaves_for(args)
    if not leaves:
        raise TypeError(
            "gradcheck needs numbers to check: gradcheck(f, x), or a model's parameters()"
        )
    outputs, output_structure = results_of(f, structure.rebuild(leaves))
    paths = [f"arg{i}{path}" for i, part in enumerate(structure.children) for path in part.paths()]
    graphs = [output.nodes() for output in outputs]
    adjoints = [adjoints_of(output) for output in outputs]
    sizes = list(map(_size_of_terms, adjoints))
    inner_nodes = [node for node in ancestors(outputs) if node.op is not None]
    ties = {node: tied for node in inner_nodes if (tied := _tied_operands(node))}

    def results_with(leaf: Value, x: float) -> list[Value]:
        before, leaf.data = leaf.data, x
        try:  # A result may be the leaf itself, so `+` keeps what it holds now.
            return [+node for node in results_of(f, structure.rebuild(leaves))[0]]
        finally:
            leaf.data = before

    def values_with(leaf: Value, x: float) -> list[float]:
        return [node.data for node in results_with(leaf, x)]

    rows, kinks = [], []
    for leaf, path in zip(leaves, paths, strict=True):
        name = printable(leaf.label) or path
        values_at = functools.cache(functools.partial(values_with, leaf))
        for i, output_path in enumerate(output_structure.paths()):
            tangents = {leaf: 1.0}
            forward_sweep(graphs[i], tangents)
            check_tangents(graphs[i], tangents)
            reverse, forward = adjoints[i].get(leaf, 0.0), float(tangents[outputs[i]])
            slopes = _Slopes(values_at, i, leaf.data, least_size=sizes[i])
            central, agrees = slopes.judge(reverse, forward)
            if math.isnan(central):
                raise DomainError(
                    f"the function is not defined on both sides of {name} = {leaf.data}. "
                    "If that is a label or an index, leave it out of the arguments"
                )
            # A kink matters only if this input moves the operands that tie there apart.
            crossed = [
                describe(node)
                for node, tied in ties.items()
                if node in tangents and len({tangents.get(x, 0.0) for x in tied}) > 1
            ]
            verdict = "ok" if agrees else "WRONG"
            if (crossed and not agrees) or slopes.turn_sharply():
                verdict = "kink"
                kinks += crossed or [f"{name} = {leaf.data}"]
            title = f"f{output_path} in {name}" if output_path else name
            rows.append(Row(title, reverse, forward, central, verdict))
            if verdict == "kink":  # That excuses no error close by.
                rows += _wrong_beside(title, leaf, slopes, functools.partial(results_with, leaf))

    failed = any(row.verdict == "WRONG" for row in rows)
    return GradCheck(rows, _wrong_rules(inner_nodes, strict=failed), list(dict.fromkeys(kinks)))


@dataclass
class _Slopes:
    """Finite differences around `x`, of one of the outputs of a function of one number."""

    f: Callable[[float], Sequence[float]]
    output: int
    x: float
    # Values are taken to be rounded as if this large, as they may come from cancelling terms.
    least_size: float = 1.0

    def judge(self, *claims: float) -> tuple[float, bool]:
        """A central difference (NaN if there is none), and whether it bears the claims out."""
        estimates = []
        large, small = max(1.0, abs(self.x)), min(1.0, abs(self.x))
        for scale in (large, small or 1e-6):  # At x = 0, a scale of |x| would make no step.
            for step in (factor * scale for factor in STEPS):
                below, above = self.x - step, self.x + step
                try:
                    low, high = self._at(below), self._at(above)
                    central = (high - low) / (above - below)
                except (*UNDEFINED, IndexError):
                    continue  # The step left the domain; a smaller one may not.
                estimates.append(central)
                if step < self._usual_step and abs(high - low) < 10 * ROUNDING * abs(high):
                    continue  # Lost in rounding, it would bear out a slope of 0.
                allowed = TOLERANCE * abs(central) + self._noise(max(abs(low), abs(high)))
                if all(abs(claim - central) <= allowed for claim in claims):
                    return central, True
        return estimates[0] if estimates else math.nan, False

    def turn_sharply(self) -> bool:
        """Whether the slopes to the left and to the right differ, however small the step."""
        try:
            middle = self._at(self.x)
            wide = self._turn(middle, self._usual_step)
            if abs(wide) < 1000 * self._noise(abs(middle)):
                return False
            return abs(self._turn(middle, self._usual_step / 10) - wide) < 0.1 * abs(wide)
        except UNDEFINED:
            return False

    @property
    def _usual_step(self) -> float:
        return STEPS[0] * max(1.0, abs(self.x))

    def _noise(self, size: float) -> float:
        return ROUNDING * max(size, self.least_size) / self._usual_step

    def _turn(self, middle: float, step: float) -> float:
        return (self._at(self.x + step) - 2 * middle + self._at(self.x - step)) / step

    def _at(self, x: float) -> float:
        return self.f(x)[self.output]


def _wrong_beside(
    title: str, leaf: Value, slopes: _Slopes, results_at: Callable[[float], list[Value]]
) -> list[Row]:
    """A row for the slope a little past a kink, if that is wrong."""
    beside = replace(slopes, x=slopes.x + BESIDE * max(1.0, abs(slopes.x)))
    try:
        result = results_at(beside.x)[slopes.output]
        reverse = adjoints_of(result).get(leaf, 0.0)
        forward = float(tangents_of(result, {leaf: 1.0})[result])
    except (*UNDEFINED, IndexError):
        return []
    central, agrees = beside.judge(reverse, forward)
    if agrees or math.isnan(central) or beside.turn_sharply():
        return []
    return [Row(f"{title}, just past the kink", reverse, forward, central, "WRONG")]


def _size_of_terms(adjoints: dict[Value, float]) -> float:
    """How large a number the result is rounded like. A node's rounding counts times its adjoint."""
    terms = [node.primal * adjoint for node, adjoint in adjoints.items() if node.op is not None]
    return max(1.0, math.hypot(*filter(math.isfinite, terms)))


def _tied_operands(node: Value) -> list[Any]:
    """If a node sits on a kink, the numbers that meet there. For relu and abs, one of them is 0."""
    if node.op in (catalogue.relu, catalogue.abs):
        return [*node.operands, 0.0] if abs(number_in(node.operands[0])) <= NEAR else []
    if node.op in (catalogue.maximum, catalogue.minimum, catalogue.max, catalogue.min):
        tied = [x for x in node.operands if abs(number_in(x) - node.data) <= NEAR]
        return tied if len(tied) > 1 else []
    return []


def _wrong_rules(nodes: Sequence[Value], strict: bool) -> list[str]:
    """Check each partial that a user's primitive recorded against that operation's value."""
    sentences: dict[Operation, str] = {}
    for node in nodes:
        op = node.op
        if op is None or op in sentences or catalogue.has(op) or isinstance(op, Composite):
            continue
        floats = [number_in(x) for x in node.operands]
        for position, partial in zip(op.flows_to(node.operands, Value), node.partials, strict=True):
            alone = functools.partial(_with_one_changed, op, floats, position)
            slopes = _Slopes(alone, 0, floats[position], least_size=0.0 if strict else 1.0)
            central, agrees = slopes.judge(partial)
            if math.isfinite(central + partial) and not (agrees or slopes.turn_sharply()):
                sentences[op] = (
                    f"The rule of {op.name} is wrong: at {describe(node)} it gives {partial:.10g} "
                    f"for operand {position + 1}, where the slope is {central:.10g}."
                )
    return list(sentences.values())


def _with_one_changed(op: Operation, floats: list[float], position: int, x: float) -> list[float]:
    return [op.compute(*floats[:position], x, *floats[position + 1 :])]
