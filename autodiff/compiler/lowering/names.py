"""Names for the groups, as a textbook would give them: z1 = W1·x, h1 = φ(z1), and d_z1 for δ.

They are for people who read the generated source. Nothing is decided by them.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from autodiff.compiler.lowering.groups import Groups
from autodiff.compiler.tape import Tape
from autodiff.compiler.tape_ops import ALIASES, Nodes, Product


class GroupName(NamedTuple):
    """What to call a group's result, and its left factor if that is a layer's weights."""

    result: str
    weights: str | None = None
    heading: str | None = None


def name_of_argument(position: int) -> str:
    """x, x1, x2, and so on."""
    return f"x{position}" if position else "x"


def name_groups(
    all_groups: Groups, groups: Sequence[Sequence[int]], arguments: Sequence[Nodes]
) -> list[GroupName]:
    """A name for each group, by its role.

    A group is known by its first node. A matrix product of the forward pass is a layer.
    """
    tape, adjoints = all_groups.tape, all_groups.adjoints
    layers, temporaries = itertools.count(1), itertools.count(1)
    layer_of: dict[int, int] = {}
    adjoint_names: dict[int, str] = {}

    def name_adjoint(node: int, name: str) -> None:
        if node in adjoints:
            adjoint_names.setdefault(adjoints[node], f"d_{name}")

    firsts = {xs.item(0): name_of_argument(i) for i, xs in enumerate(arguments) if xs.size}
    for node, name in firsts.items():
        name_adjoint(node, name)

    names, headings = [], {True: "Forward", False: "Backward"}
    for nodes in groups:
        node = nodes[0]
        is_forward = node < all_groups.backward_from
        op, weights = tape.ops[node], None
        if op in ALIASES and tape.operands[node][0] in firsts:
            name = firsts[tape.operands[node][0]]
        elif node in adjoint_names:
            name = adjoint_names[node]
        elif is_forward and type(op) is Product:
            layer = layer_of[node] = next(layers)
            name, first_weight = f"z{layer}", int(op.left[0, 0])
            name_adjoint(first_weight, f"W{layer}")
            if not tape.is_computed(first_weight):
                weights = f"W{layer}"
        elif (source := _only_input(tape, node)) in layer_of:
            name = f"h{layer_of[source]}" if is_forward else f"slope{layer_of[source]}"
        else:
            name = f"t{next(temporaries)}"
        if is_forward:
            name_adjoint(node, name)
        names.append(GroupName(name, weights, headings.pop(is_forward, None)))
    return names


def _only_input(tape: Tape, node: int) -> int | None:
    """The x of a node that is a function of one number, such as `tanh(x)` or `0 < x`."""
    operands = tape.operands[node]
    if len(operands) > 2:
        return None
    inputs = set(operands) - {tape.zero, tape.one}
    return inputs.pop() if len(inputs) == 1 and getattr(tape.ops[node], "rules", None) else None
