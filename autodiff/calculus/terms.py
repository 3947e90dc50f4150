"""A graph as algebra: equal parts are one, and what changes nothing, such as `1 *`, is gone."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any

from autodiff.core import catalogue
from autodiff.core.catalogue import add, div, mul, neg, sub
from autodiff.core.operation import Operation
from autodiff.errors import UNDEFINED


@dataclass(eq=False)
class Term:
    """An operation on other Terms and floats; or, with no operation, a variable."""

    op: Operation | None
    operands: tuple[Any, ...] = ()
    name: str = ""


class Terms:
    """Makes each Term once.

    Attributes:
        made: Every Term, each after its operands.
    """

    def __init__(self) -> None:
        self.made: dict[Any, Term] = {}

    def apply(self, op: Operation, *operands: Any) -> Any:
        """The simplest Term or float for an operation."""
        simpler = self._simplified(op, operands)
        if simpler is not None:
            return simpler
        return self.made.setdefault((op, operands), Term(op, operands))

    def _simplified(self, op: Operation, operands: tuple[Any, ...]) -> Any:
        x, y = operands[0], operands[-1]
        if Term not in map(type, operands):
            with contextlib.suppress(*UNDEFINED):
                return float(op.compute(*operands))
        if op is catalogue.pos:
            return x
        if op is catalogue.slope_of_norm:
            return self.apply(div, x, y)
        if op is neg:
            return _without_sign(x)
        if op is catalogue.pow:
            return x if y == 1 else 1.0 if y == 0 else None
        if op is add or op is sub:
            return self._sum(op, x, y)
        if op is mul or op is div:
            return self._product(op, x, y)
        if op is catalogue.sum or op is catalogue.dot:
            half = len(operands) // 2
            products = (self.apply(mul, *pair) for pair in zip(operands, operands[half:]))  # noqa: B905
            total = 0.0
            for term in operands if op is catalogue.sum else products:
                total = self.apply(add, total, term)
            return total
        if op is catalogue.where and type(x) is float:
            return operands[1] if x else y
        if op is catalogue.pick and type(x) is float:
            return operands[1:][int(x)]
        return None

    def _sum(self, op: Operation, x: Any, y: Any) -> Any:
        if y == 0:
            return x
        if x == 0:
            return y if op is add else self.apply(neg, y)
        if x is y and op is add:
            return self.apply(mul, 2.0, x)
        if (size := _without_sign(y)) is not None:
            return self.apply(sub if op is add else add, x, size)
        return None

    def _product(self, op: Operation, x: Any, y: Any) -> Any:
        if x == 0 or y == 1:
            return x
        if op is mul and (x == 1 or y == 0):
            return y
        if (size := _without_sign(x)) is not None:  # A sign moves out, to where a sum takes it in.
            return self.apply(neg, self.apply(op, size, y))
        if (size := _without_sign(y)) is not None:
            return self.apply(neg, self.apply(op, x, size))
        if x is y and op is div:
            return 1.0
        for one, other in [(x, y), (y, x)] if op is mul else []:
            if type(other) is Term and other.op in (mul, div):
                first, second = other.operands
                if other.op is div and first == 1:
                    return self.apply(div, one, second)
                are_numbers = type(one) is float and type(first) is float
                if other.op is mul and are_numbers and 1e-100 < one * first < 1e100:
                    return self.apply(mul, one * first, second)
        return None


def _without_sign(x: Any) -> Any:
    """y, if x is written as -y; or else None."""
    if type(x) is float:
        return -x if x < 0 else None
    return x.operands[0] if x.op is neg else None
