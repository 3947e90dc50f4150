"""`Dual`: forward mode with no graph. Each number carries its own tangent along."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, SupportsFloat

from autodiff.core.backstage import faults
from autodiff.core.operation import UNDEFINED, Operation, as_float
from autodiff.core.scalar import Scalar
from autodiff.core.sweeps import STILL, chain_rule, seed
from autodiff.errors import DomainError


class Dual(Scalar):
    """The dual number data + tangent·ε, where ε² = 0.

    Start with tangent 1, and the result's tangent is the derivative:

    >>> x = Dual(3.0, 1.0)
    >>> x * x + 1
    Dual(10.0, 6.0)
    """

    # _moved tells whether it was computed from a moving input, even if its tangent came to 0.
    __slots__ = ("primal", "tangent", "_moved")

    def __init__(self, data: SupportsFloat, tangent: SupportsFloat = 0.0) -> None:
        self.primal = data if type(data) is float else as_float(data)
        self.tangent = tangent if type(tangent) is float else as_float(tangent)
        self._moved = False
        if math.isnan(self.primal) or not math.isfinite(self.tangent):
            raise ValueError(f"a Dual needs a number and a finite tangent, not {self!r}")

    @staticmethod
    def _computed(primal: float, tangent: float) -> Dual:
        result = object.__new__(Dual)
        result.primal, result.tangent, result._moved = primal, float(tangent), tangent is not STILL
        return result

    @property
    def data(self) -> float:
        """The number."""
        return self.primal

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Dual:
        floats = [x.primal if isinstance(x, Dual) else as_float(x) for x in operands]
        out = op.evaluate(floats, operands)
        # With no later sweep to report an overflow, report it now. A mask's -inf may pass.
        if not math.isfinite(out) and (math.isnan(out) or all(map(math.isfinite, floats))):
            raise DomainError(f"{op.describe(floats, operands)} is {out}")
        tangents = {
            i: operands[i].tangent if operands[i]._moved else seed(operands[i].tangent)
            for i in op.flows_to(operands, Dual)
        }
        partials = op.partials(floats, out, tangents)
        tangent = chain_rule(zip(tangents, partials, strict=True), tangents)
        if not math.isfinite(tangent):
            raise faults.at(op.describe(floats, operands), *partials)
        return Dual._computed(out, tangent)

    def _binary(self, op: Operation, x: Any, y: Any) -> Dual:
        """A shortcut for `_apply`, which takes over when anything is unusual."""
        rules: Any = op.rules
        try:
            a = x.primal if type(x) is Dual else as_float(x)
            b = y.primal if type(y) is Dual else as_float(y)
            result = object.__new__(Dual)
            result.primal = out = op.compute(a, b)
            result.tangent = rules[0](a, b, out) * x.tangent if type(x) is Dual else 0.0
            result.tangent += rules[1](a, b, out) * y.tangent if type(y) is Dual else 0.0
            result._moved = result.tangent != 0 or _moves(x) or _moves(y)
            if math.isfinite(out + result.tangent):
                return result
        except (TypeError, *UNDEFINED):
            pass
        return super()._binary(op, x, y)

    def _may_be_comparison(self) -> bool:
        return False

    def __repr__(self) -> str:
        return f"Dual({self.primal}, {self.tangent})"

    def __setstate__(self, state: tuple[Any, dict[str, Any]]) -> None:
        attributes, slots = state
        self._moved = False
        for name, content in {**(attributes or {}), **slots}.items():
            setattr(self, "primal" if name == "_data" else name, content)  # As 0.1.0 saved it.


def _moves(x: Any) -> bool:
    return type(x) is Dual and (x._moved or x.tangent != 0)
