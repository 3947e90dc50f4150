"""An operation that stands for a whole graph, as a compiled call does."""

from typing import Any, NoReturn

from autodiff.core.backstage.node import fan_of, history, operands_of
from autodiff.core.operation import Variadic
from autodiff.core.value import Value


def _unavailable(*_: Any) -> NoReturn:
    raise TypeError("this node is the result of a compiled call: call that function again")


class Composite(Variadic):
    """The operation of a node whose edges can be `expanded()` into the graph that it stands for."""

    def __init__(self, name: str) -> None:
        super().__init__(name, _unavailable, _unavailable)

    def __reduce__(self) -> tuple[Any, ...]:
        return Composite, (self.name,)


def expanded(root: Value) -> Value:
    """The same graph in elementary operations alone. If that takes a copy, it shares the leaves."""
    nodes = history([root])
    if not any(isinstance(node.op, Composite) for node in nodes):
        return root
    twins: dict[Any, Value] = {}

    def copy(node: Value) -> None:
        if isinstance(node.op, Composite):
            if not hasattr(fan_of(node), "expanded"):
                raise TypeError(
                    f"a copy of a compiled call of {node.op.name} keeps only its partials"
                )
            inner_root, stands_for = fan_of(node).expanded()  # type: ignore[attr-defined]
            twins.update({leaf: twins[parent] for leaf, parent in stands_for.items()})
            for inner in history([inner_root]):
                if inner not in twins:
                    copy(inner)
            twins[node] = twins[inner_root]
        elif node.op is None:
            twins[node] = node
        else:
            operands = [twins.get(x, x) for x in operands_of(node)]
            parents = [twins[parent] for parent in node.parents]
            twins[node] = Value.from_parts(node.primal, node.op, operands, parents, node.partials)

    for node in nodes:
        copy(node)
    return twins[root]
