"""`Value`: a number that remembers the operation that made it, and that step's local partials."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

from autodiff.core import sweeps
from autodiff.core.backstage import faults, seam, shortcuts
from autodiff.core.backstage.identity import IdentityList
from autodiff.core.dual import Dual
from autodiff.core.operation import Operation


class Value(shortcuts.QuickNode):
    """A node of a computation graph. `Value(data, label)` makes a leaf; arithmetic makes the rest.

    >>> x1, x2 = Value(1.0, label="x1"), Value(1.0, label="x2")
    >>> f = x1 * x2 + (x1 - x2).exp()
    >>> f.backward()
    >>> x1.grad, x2.grad
    (2.0, 0.0)
    >>> f.forward({x1: 1.0})
    Dual(2.0, 2.0)

    Attributes:
        data: The number. Setting it does not change the nodes already made from it.
        grad: The result's derivative in this node, after `backward`.
        primal, adjoint: Where those two are kept. The engine uses these, which check nothing.
        tangent: This node's derivative along the direction given to `forward`; None before.
        label: The node's name in pictures and errors.
        op: The operation that made the node; None on a leaf.
        operands: All that the operation was applied to, constants included.
        parents: The operands that get a derivative.
        partials: The local partial in each parent. `edges()` pairs the two.
        index: Nodes are numbered as they are made, so a parent's index is below its child's.
    """

    __slots__ = ()

    def __init__(self, data: SupportsFloat, label: str = "") -> None:
        self._start_as_leaf(data, label)

    def _apply(self, op: Operation, operands: Sequence[Any]) -> Value:
        """Record a node: compute its number, and its local partial in each parent.

        Operators and one-operand functions usually take a shortcut that makes the same node.
        """
        floats = [x if type(x) is float else x.primal for x in operands]
        out = op.evaluate(floats, operands)
        parents, partials = op.parents_and_partials(operands, floats, out)
        return Value.from_parts(out, op, operands, parents, partials)

    def backward(self) -> None:
        """Run the reverse sweep. Leaves add the result to `.grad`; inner nodes replace theirs."""
        if observer := seam.observer.get():  # The compiler, which does it at every call.
            return observer.backward(self)
        # The shortcut is `sweeps.adjoints_of`, but faster.
        for node, adjoint in shortcuts.adjoints_of(self).items():
            node.adjoint = node.adjoint + adjoint if node.op is None else adjoint

    def propagate(self) -> None:
        """One step of `backward`, by hand: add `.grad` × the local partial to each parent's."""
        seam.look("calls propagate()", "use backward()")
        adjoints = {node: node.grad for node in (self, *self.parents)}
        sweeps.reverse_sweep([self], adjoints)
        faults.check_adjoints([*self.parents, self], adjoints)
        for parent in self.parents:
            parent.grad = adjoints[parent]

    def forward(self, direction: Mapping[Value, SupportsFloat]) -> Dual:
        """Run the forward sweep from `{leaf: tangent}`. It sets `.tangent` on every node."""
        seam.look("calls forward()", "use ad.jvp")
        tangents = sweeps.tangents_of(self, direction)
        for node, tangent in tangents.items():
            node.tangent = float(tangent)
        return Dual.computed(self.primal, tangents[self])

    def nodes(self) -> list[Value]:
        """Every node that this one depends on, in creation order, and itself last."""
        return IdentityList(shortcuts.ancestors([self]))

    def zero_grad(self) -> None:
        """Clear `.grad` on every node that this one depends on, and on itself."""
        for node in self.nodes():
            node.grad = 0.0
