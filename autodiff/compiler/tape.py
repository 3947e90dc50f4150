"""The tape: a program as a flat list of numbered nodes, with no numbers in it but constants."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autodiff.compiler.recording.refusal import refusal
from autodiff.core import catalogue
from autodiff.core.backstage.coercion import as_float
from autodiff.core.catalogue import add, div, mul, neg, pos, sub
from autodiff.core.operation import Operation
from autodiff.core.scalar import Scalar
from autodiff.errors import UNDEFINED

Nodes = NDArray[np.intp]

# A node is "batched" if it has a number for each row of a batch. This adds those numbers up.
batch_sum = Operation("batch_sum", pos.compute, None)


class FixedPower(Operation):
    """`pow` with a constant exponent for which the back ends have faster code.

    It is `pow` in all else: the same value, the same rule, and the same errors.
    """

    def __init__(self, name: str, exponent: float) -> None:
        slope_in_base = catalogue.pow.rules[0]
        assert slope_in_base is not None
        super().__init__(
            name,
            lambda x: catalogue.pow.compute(x, exponent),
            lambda x, out: slope_in_base(x, exponent, out),
        )
        self.exponent = exponent

    def apply(self, operands: Sequence[Any]) -> Any:
        """Apply `pow`, so that a replay records what the user wrote."""
        return catalogue.pow.apply([*operands, self.exponent])

    def __reduce__(self) -> str:
        return self.name  # Pickled as the global of that name


square = FixedPower("square", 2.0)
root = FixedPower("root", 0.5)  # Not `sqrt`, which differs from it at -0.0 and at -inf.


@dataclass(eq=False)
class Product:
    """The nodes `out`, computed together as the matrix product of the nodes `left` and `right`."""

    left: Nodes
    right: Nodes
    out: Nodes


class Tape:
    """Node i applies `ops[i]` to the nodes `operands[i]`. A source or a constant has no op."""

    def __init__(self) -> None:
        self.ops: list[Any] = []
        self.operands: list[tuple[int, ...]] = []
        self.batched: list[bool] = []
        self.constants: dict[int, float] = {}
        self._known: dict[Any, int] = {}
        self.zero, self.one, self.minus_one = map(self.constant, (0.0, 1.0, -1.0))

    def sources(self, count: int, batched: bool, product: Product | None = None) -> list[int]:
        """New nodes whose numbers come from outside, or from a matrix product."""
        start = len(self.ops)
        self.ops += [product] * count
        self.operands += [()] * count
        self.batched += [batched] * count
        return list(range(start, start + count))

    def constant(self, number: float) -> int:
        """The node for a constant."""
        key = number if number and number == number else repr(number)  # 0.0 is not -0.0.
        node = self._known.get(key)
        if node is None:
            node = self._known[key] = self.sources(1, batched=False)[0]
            self.constants[node] = number
        return node

    def apply(self, op: Operation, *operands: int) -> int:
        """The node for an operation. What is known already, or does nothing, adds no node."""
        key = op, operands
        node = self._known.get(key)
        if node is None:
            node = self._simplified(op, operands)
            if node is None:
                node = len(self.ops)
                self.ops.append(op)
                self.operands.append(operands)
                self.batched.append(
                    op is not batch_sum and any(map(self.batched.__getitem__, operands))
                )
            self._known[key] = node
        return node

    def _simplified(self, op: Operation, operands: tuple[int, ...]) -> int | None:
        x, y = operands[0], operands[-1]
        if x in self.constants and all(map(self.constants.__contains__, operands)):
            with contextlib.suppress(*UNDEFINED):
                return self.constant(op.compute(*map(self.constants.__getitem__, operands)))
        if op is catalogue.pick and x in self.constants:
            options = operands[1:]
            if self.constants[x] in range(-len(options), len(options)):
                return options[int(self.constants[x])]
        if op is mul:
            if y == self.one or y == self.minus_one:
                x, y = y, x
            if x == self.one or x == self.minus_one:
                return y if x == self.one else self.apply(neg, y)
            if self.ops[x] is neg:  # A sign moves outward, until an addition takes it in.
                return self.apply(neg, self.apply(mul, self.operands[x][0], y))
            return None
        if op is add:
            if y == self.zero or self.ops[y] is neg:
                x, y = y, x
            if self.ops[x] is neg:
                return self.apply(sub, y, self.operands[x][0])
            return y if x == self.zero else None
        if op is catalogue.pow:
            for power in (square, root):
                if self.constants.get(y) == power.exponent:
                    return self.apply(power, x)
        if op is neg and self.ops[x] is neg:
            return self.operands[x][0]
        return x if op is pos or (y == self.one and op in (div, catalogue.pow)) else None

    def add_up(self, terms: Sequence[int]) -> int:
        """The node for a sum: a few additions, or one `sum` of many terms."""
        if len(terms) > 4:
            return self.apply(catalogue.sum, *terms)
        total = terms[0]
        for term in terms[1:]:
            total = self.apply(add, total, term)
        return total

    def live(self, roots: Iterable[int]) -> list[int]:
        """The nodes that the roots need, in order. All others are dead."""
        found, products = set(roots), set()
        stack = list(found)
        while stack:
            node = stack.pop()
            operands: Iterable[int] = self.operands[node]
            product = self.ops[node]
            if type(product) is Product and product not in products:
                products.add(product)
                operands = product.left.ravel().tolist() + product.right.ravel().tolist()
            for operand in operands:
                if operand not in found:
                    found.add(operand)
                    stack.append(operand)
        return sorted(found)

    def copy(self) -> Tape:
        """A tape that can grow without changing this one."""
        twin = copy.copy(self)
        vars(twin).update({name: copy.copy(part) for name, part in vars(self).items()})
        return twin

    def symbol(self, node: int) -> Any:
        """A number to run a rule on: a constant as itself, and any other node as a Symbol."""
        return self.constants[node] if node in self.constants else Symbol(self, node)

    def node_of(self, number: Any) -> int:
        """The node for what a rule returned."""
        if type(number) is Symbol:
            return number.node
        if isinstance(number, Scalar):
            raise refusal("has a rule that uses a Value", "make that Value an operand")
        return self.constant(as_float(number))


class Symbol(Scalar):
    """A number that is only a node's name. Arithmetic on it writes on the tape."""

    __slots__ = ("tape", "node")
    primal = math.nan
    rank = 2

    def __init__(self, tape: Tape, node: int) -> None:
        self.tape = tape
        self.node = node

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Symbol:
        return Symbol(self.tape, self.tape.apply(op, *map(self.tape.node_of, operands)))

    def __bool__(self) -> bool:
        raise refusal("branches in a rule", "use ad.where, or a comparison as 0 or 1")
