"""A choice whose outcome is already known."""

from typing import Any

from autodiff.core.backstage.coercion import number_in, settle
from autodiff.core.operation import Operation


def choose(op: Operation, selector: float, options: list[Any], chosen: int) -> Any:
    """The chosen option, as the result of `where` or `pick` with a plain selector."""
    # The options not chosen become constants, so no sweep can reach their slopes.
    operands = [selector, *(x if i == chosen else number_in(x) for i, x in enumerate(options))]
    leader, settled = settle(operands)
    if leader is None:  # The result is still of the options' kind, though a plain one was chosen.
        leader, _ = settle(options)
    return op.apply(settled) if leader is None else leader._apply(op, settled)
