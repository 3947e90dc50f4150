"""Which numbers have been set since a graph was recorded. Nodes do not keep the old ones.

So each operation is applied again, to see whether it still gives what the node recorded.
"""

import math
from collections.abc import Iterable, Sequence

from autodiff.core.backstage.coercion import number_in
from autodiff.core.value import Value
from autodiff.errors import DomainError
from autodiff.functions.composite import Composite

MOST_OPERANDS_TO_TELL_APART = 8


def changes_among(nodes: Iterable[Value]) -> dict[Value, str]:
    """For each Value that makes one of these nodes untrue, "changed"; or "changed?" if it may."""
    # A compiled call shows no arithmetic, and has no function of floats to apply.
    operations = [node for node in nodes if node.op and not isinstance(node.op, Composite)]
    untrue = [node for node in operations if not all(_agreement(node, _floats(node)))]
    cleared = set[Value]()
    for node in operations if untrue else ():
        cleared.update(_vouched_for(node))
    changes: dict[Value, str] = {}
    for node in untrue:
        values = [x for x in node.operands if isinstance(x, Value) and x not in cleared]
        # Updates go to leaves. Only if no leaf can be at fault was an inner node set.
        suspects = {x for x in values if x.op is None} or {node}
        for suspect in suspects:
            if changes.get(suspect) != "changed":
                changes[suspect] = "changed" if len(suspects) == 1 else "changed?"
    return changes


def _vouched_for(node: Value) -> list[Value]:
    """The operands that must be as they were, as some recorded number still follows from them."""
    floats, vouched = _floats(node), []
    agrees = _agreement(node, floats)
    for i, operand in enumerate(node.operands):
        if isinstance(operand, Value) and len(floats) <= MOST_OPERANDS_TO_TELL_APART:
            nudged = [*floats[:i], floats[i] * 1.000001 + 1e-9, *floats[i + 1 :]]
            if any(now and not then for now, then in zip(agrees, _agreement(node, nudged))):  # noqa: B905
                vouched.append(operand)
    return vouched


def _agreement(node: Value, floats: Sequence[float]) -> list[bool]:
    """Whether these operands give the node's value, and each of its partials."""
    assert node.op is not None
    try:
        out = node.op.evaluate(floats, floats)
    except DomainError:
        return [False]
    partials = node.op.partials(floats, out, node.op.flows_to(node.operands, Value))
    pairs = zip([out, *partials], [node.primal, *node.partials], strict=False)
    return [math.isclose(a, b, rel_tol=1e-12) or math.isnan(a) and math.isnan(b) for a, b in pairs]


def _floats(node: Value) -> list[float]:
    return list(map(number_in, node.operands))
