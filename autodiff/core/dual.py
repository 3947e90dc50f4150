"""`Dual`: forward mode with no graph. Each number carries its own tangent along."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, SupportsFloat

from autodiff.core.backstage import faults, shortcuts
from autodiff.core.backstage.coercion import as_float
from autodiff.core.operation import Operation
from autodiff.core.sweeps import chain_rule, seed


class Dual(shortcuts.QuickDual):
    """The dual number data + tangent·ε, where ε² = 0.

    Start with tangent 1, and the result's tangent is the derivative:

    >>> x = Dual(3.0, 1.0)
    >>> x * x + 1
    Dual(10.0, 6.0)
    """

    __slots__ = ("primal", "tangent")

    def __init__(self, data: SupportsFloat, tangent: SupportsFloat = 0.0) -> None:
        self.primal, self.tangent = as_float(data), seed(as_float(tangent))
        if math.isnan(self.primal) or not math.isfinite(self.tangent):
            raise ValueError(f"a Dual needs a number and a finite tangent, not {self!r}")

    @staticmethod
    def computed(primal: float, tangent: float) -> Dual:
        """A result. Unlike an input, it does not stand still just because its tangent is 0."""
        result = object.__new__(Dual)
        result.primal, result.tangent = primal, tangent
        return result

    @property
    def data(self) -> float:
        """The number."""
        return self.primal

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Dual:
        """Compute the number, and at once its tangent, by the chain rule."""
        floats = [x.primal if isinstance(x, Dual) else as_float(x) for x in operands]
        out = op.evaluate(floats, operands)
        duals, partials = op.parents_and_partials(operands, floats, out)
        tangent = chain_rule(zip(duals, partials, strict=True), {x: x.tangent for x in duals})
        faults.check_dual(op.name, floats, operands, out, partials, tangent)
        return Dual.computed(out, tangent)

    def __repr__(self) -> str:
        return f"Dual({self.primal}, {self.tangent})"
