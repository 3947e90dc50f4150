"""`Symbol`: the kind of number on which the catalogue's rules write their own arithmetic down."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from autodiff.compiler.refusal import refusal
from autodiff.compiler.tape import Tape
from autodiff.core import catalogue
from autodiff.core.backstage.coercion import as_float
from autodiff.core.operation import Operation
from autodiff.core.scalar import Scalar


class Symbol(Scalar):
    """A number that is only a node's name. Arithmetic on it writes on the tape."""

    __slots__ = ("tape", "node")
    primal = math.nan
    rank = 2

    def __init__(self, tape: Tape, node: int) -> None:
        self.tape = tape
        self.node = node

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Symbol:
        tape = self.tape
        return Symbol(tape, tape.apply(op, *[node_of(tape, x) for x in operands]))

    def _binary(self, op: Operation, x: Any, y: Any) -> Symbol:
        tape = self.tape
        return Symbol(tape, tape.apply(op, node_of(tape, x), node_of(tape, y)))

    def __eq__(self, other: object) -> Any:  # As any number's, but quicker: `max` asks a lot.
        return self._binary(catalogue.equal, self, other)

    __hash__ = Scalar.__hash__

    def __bool__(self) -> bool:
        raise refusal("branches in a rule", "use ad.where, or a comparison as 0 or 1")


def symbol_for(tape: Tape, node: int) -> Any:
    """A number to run a rule on: a constant as itself, and any other node as a Symbol."""
    return tape.constants[node] if node in tape.constants else Symbol(tape, node)


def node_of(tape: Tape, number: Any) -> int:
    """The node for a number in a rule."""
    if type(number) is Symbol:
        return number.node
    if isinstance(number, Scalar):
        raise refusal("has a rule that uses a Value", "make that Value an operand")
    return tape.constant(as_float(number))
