"""A graph over again, on symbols, so that a page can work out its numbers for any inputs.

A symbol computes nothing: it writes on a tape what is done to it. The catalogue's own rules and
the engine's own sweeps run on symbols as on any number, and so leave their arithmetic on the tape.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from autodiff.core import catalogue
from autodiff.core.backstage.node import history
from autodiff.core.operation import Operation
from autodiff.core.scalar import Scalar
from autodiff.core.value import Value
from autodiff.output.notation import printable
from autodiff.pictures.spellings import JAVASCRIPT

MOST_NODES_FOLLOWED = 2000


class CannotFollow(Exception):
    """The page could not work out this graph's numbers for other inputs. The message says why."""


class Symbol(Scalar):
    """The number that one entry of a tape will give."""

    def __init__(self, tape: Tape, entry: str | list[Any]) -> None:
        self.tape, self.slot = tape, len(tape.entries)
        tape.entries.append(entry)

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Symbol:
        if not (catalogue.has(op) and op.name in JAVASCRIPT):
            raise CannotFollow(f"this page cannot compute {printable(op.name)}")
        return Symbol(self.tape, [op.name, *(self.tape.symbol(x).slot for x in operands)])


class Tape:
    """Each entry is a number as text, or an operation's name and the slots of its operands."""

    def __init__(self) -> None:
        self.entries: list[str | list[Any]] = []

    def symbol(self, x: Any) -> Symbol:
        """A symbol as it is, or a new one for a plain number."""
        if isinstance(x, Symbol):
            return x
        return Symbol(self, repr(float(x)).replace("inf", "Infinity"))


@dataclass(eq=False)
class Twin:
    """A node's value and local partials as symbols. That is all that a sweep asks of a node."""

    value: Symbol
    parents: list[Twin]
    partials: list[Symbol]

    def edges(self) -> list[tuple[Twin, Symbol]]:
        """Each parent, with the local partial in it."""
        return list(zip(self.parents, self.partials, strict=True))


def following_twins(nodes: Sequence[Value], tape: Tape) -> dict[Value, Twin]:
    """Twins whose numbers follow from those of the leaves."""
    twins: dict[Value, Twin] = {}
    # What lies behind a stop_gradient is not in the graph, yet its value follows the inputs.
    nodes = history(nodes)
    if len(nodes) > MOST_NODES_FOLLOWED:
        raise CannotFollow("too large a graph lies behind a stop_gradient")
    for node in nodes:
        if node.op is None:
            twins[node] = Twin(tape.symbol(node.primal), [], [])
            continue
        operands = [twins[x].value if isinstance(x, Value) else x for x in node.operands]
        value = tape.symbol(0)._apply(node.op, operands)
        partials = node.op.partials(operands, value, node.op.flows_to(node.operands, Value))
        # Where there is no value there is no slope, though a rule such as 1 / x may give one.
        partials = [catalogue.where(value, partial, partial) for partial in partials]
        twins[node] = Twin(value, [twins[x] for x in node.parents], partials)
    return twins


def fixed_twins(nodes: Sequence[Value], tape: Tape) -> dict[Value, Twin]:
    """Twins with the numbers that were recorded."""
    twins: dict[Value, Twin] = {}
    for node in nodes:
        partials = [tape.symbol(partial) for _, partial in node.edges()]
        twins[node] = Twin(tape.symbol(node.primal), [twins[x] for x in node.parents], partials)
    return twins
