"""The fourth stage: give each group a block of memory, and turn it into a step of a plan.

A block has a row for each node, and a column for each example of the batch (or one column, if the
batch shares the node). A step reads its operands in place where they are evenly spaced, and
gathers them into a new block where they are not.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.compiler.lowering.plan import (
    CACHE_LINE,
    Elementwise,
    Gather,
    MatrixProduct,
    Plan,
    Reduction,
    View,
)
from autodiff.compiler.tape import Nodes, Product, Tape, batch_sum
from autodiff.core import catalogue
from autodiff.core.operation import Variadic

NOWHERE = -1


class Layout:
    """A plan in the making, for batches of `batch` rows."""

    def __init__(self, tape: Tape, groups: Sequence[list[int]], batch: int) -> None:
        self.tape, self.batch, self.plan = tape, batch, Plan()
        self.is_batched = np.array(tape.batched)
        self.is_constant = np.zeros(len(tape.ops), bool)
        self.is_constant[list(tape.constants)] = True
        self.place = np.full(len(tape.ops), NOWHERE)
        self._wanted_at = np.full(len(tape.ops), NOWHERE)
        self._views: dict[Any, View] = {}

        # A product whose last row is all ones (the biases') finds them right after its operand.
        products = [op for op in (tape.ops[nodes[0]] for nodes in groups) if type(op) is Product]
        self._ones_wanted = np.zeros(len(tape.ops), int)
        for right in (product.right for product in products if self._ends_in_ones(product.right)):
            np.maximum.at(self._ones_wanted, right[-2, 0], right.shape[1])
        self._ones_after: dict[int, int] = {}

    def reserve(self, nodes: Sequence[int], name: str, batched: bool) -> View:
        """A block in which these nodes should end up, in this order. `collect` completes it."""
        width = self.batch if batched else 1
        block = View.dense(self.plan.allocate(len(nodes) * width, name, width), len(nodes), width)
        members = np.array(nodes, int)
        fits = self.is_batched[members] == batched
        self._wanted_at[members[fits]] = block.offset + width * np.flatnonzero(fits)
        return block

    def collect(self, nodes: Sequence[int], block: View) -> None:
        """Copy into a reserved block those of its nodes that could not be computed there."""
        members, width = np.array(nodes, int), block.shape[1]
        astray = np.flatnonzero(self.place[members] != block.offset + width * np.arange(len(nodes)))
        if len(astray):
            first, count = int(astray[0]), int(astray[-1] - astray[0]) + 1
            source = self.view(members[first : first + count], width)
            self.plan.name(block.offset + first * width, count * width, "result")
            target = View.dense(block.offset + first * width, count, width)
            self.plan.steps.append(Elementwise(catalogue.pos, target, (source,)))

    def add_block(self, nodes: Nodes, name: str, batched: bool) -> View:
        """New memory for these nodes, in this order: a reserved stretch, if one fits them."""
        width = self.batch if batched else 1
        wanted = self._wanted_at[nodes]
        rows = width * np.arange(len(nodes))
        ones = int(self._ones_wanted[nodes].max(initial=0)) * width
        if len(nodes) and wanted[0] != NOWHERE and np.array_equal(wanted, wanted[0] + rows):
            offset = int(wanted[0])
            self.plan.name(offset, len(nodes) * width, name)
        else:
            offset = self.plan.allocate(len(nodes) * width, name, self._alignment(width))
            if ones:
                start = self.plan.store(np.ones(ones), align=1)
                self._ones_after.update(dict.fromkeys(nodes.tolist(), start))
        self.place[nodes] = offset + rows
        return View.dense(offset, len(nodes), width)

    def add_group(self, members: list[int], name: str) -> None:
        """Add the step that computes a group."""
        op, batched = self.tape.ops[members[0]], self.tape.batched[members[0]]
        if type(op) is Product:
            self._add_product(op, name, batched)
            return
        nodes = np.array(members)
        operands = np.array([self.tape.operands[node] for node in members]).T
        is_alias = op is catalogue.stop_gradient or (op is batch_sum and self.batch == 1)
        if is_alias:
            self.place[nodes] = self.place[operands[0]]
            return

        # In the order of the operand that varies most, which then needs no gathering.
        leader = max(self.place[operands[:3]], key=lambda places: len(set(places.tolist())))
        order = np.argsort(leader, kind="stable")
        nodes, operands = nodes[order], operands[:, order]
        width = self.batch if batched else 1
        if op is batch_sum:
            op, views = catalogue.sum, [self.view(operands, self.batch).axes(2, 1, 0)]
        elif op is catalogue.pick:
            views = [self.view(operands[0], width), self.view(operands[1:], width)]
        elif type(op) is Variadic:
            views = [
                self.view(part, width) for part in np.split(operands, 1 + (op is catalogue.dot))
            ]
        else:
            views = [self.view(column, width) for column in operands]
        kind = Reduction if type(op) is Variadic else Elementwise
        self.plan.steps.append(kind(op, self.add_block(nodes, name, batched), tuple(views)))

    def _add_product(self, product: Product, name: str, batched: bool) -> None:
        left_varies = bool(self.is_batched[product.left].any()) and self.batch > 1
        right_varies = bool(self.is_batched[product.right].any()) and self.batch > 1
        m, n = product.out.shape
        if not batched and (left_varies or right_varies):
            # Summed over the batch, whose axis so joins the one that the product sums along.
            left = self._matrix(product.left, self.batch)
            right = self._matrix(product.right.T, self.batch).axes(1, 0)
        elif left_varies:
            left, right = self.view(product.left, self.batch), self.view(product.right, self.batch)
        else:
            # The same left factor for each example: their columns stand side by side.
            left = self.view(product.left, 1).axes(0, 1)
            right = self._matrix(product.right, self.batch if batched else 1)
        offset = self.add_block(product.out.ravel(), name, batched).offset
        out = View.dense(offset, m, *right.shape[1:])
        self.plan.steps.append(MatrixProduct(out, (left, right)))

    def _matrix(self, nodes: Nodes, width: int) -> View:
        matrix = self.view(nodes, width).merged(1) or self._gathered(nodes, width).merged(1)
        assert matrix is not None
        return matrix

    def view(self, nodes: Nodes, width: int) -> View:
        """These nodes as a view, with a last axis of this width, gathering them if need be."""
        key = nodes.shape, nodes.tobytes(), width
        transposed = self._views.get((nodes.T.shape, nodes.T.tobytes(), width))
        if key not in self._views:
            if transposed and nodes.ndim == 2:
                return transposed.axes(1, 0, 2)
            self._views[key] = self._in_place(nodes, width) or self._gathered(nodes, width)
        return self._views[key]

    def _in_place(self, nodes: Nodes, width: int) -> View | None:
        constant, batched = self.is_constant[nodes], self.is_batched[nodes]
        if constant.all():
            numbers = [self.tape.constants[node] for node in nodes.ravel().tolist()]
            if (nodes == nodes.flat[0]).all():
                return View(
                    self.plan.store(numbers[0], 1), (*nodes.shape, width), (0,) * (nodes.ndim + 1)
                )
            dense = View.dense(self.plan.store(numbers), *nodes.shape)
            return View(dense.offset, (*nodes.shape, width), (*dense.strides, 0))

        places = self.place[nodes]
        if self._ends_in_ones(nodes) and nodes[-2, 0] in self._ones_after:
            host = int(nodes[-2, 0])
            if nodes.shape[1] <= self._ones_wanted[host]:
                spacing = self.batch if self.is_batched[host] else 1
                places[-1] = self._ones_after[host] + spacing * np.arange(nodes.shape[1])
                constant[-1], batched[-1] = False, self.is_batched[host]
        if constant.any() or (width > 1 and batched.any() != batched.all()):
            return None
        strides = _even_spacing(places)
        if strides is None:
            return None
        along_batch = int(width > 1 and batched.flat[0])
        return View(int(places.flat[0]), (*nodes.shape, width), (*strides, along_batch))

    def _gathered(self, nodes: Nodes, width: int) -> View:
        flat = nodes.ravel()
        places = self.place[flat]
        # Constants, and shared nodes among batched ones, first need a row of their own.
        for kind in (
            self.is_constant[flat],
            ~self.is_constant[flat] & ~self.is_batched[flat] & (width > 1),
        ):
            if kind.any():
                distinct, position = np.unique(flat[kind], return_inverse=True)
                places[kind] = self._rows_for(distinct, width) + width * position
        low = int(places.min())
        rows = View.dense(low, (int(places.max()) - low) // width + 1, width)
        offset = self.plan.allocate(
            flat.size * width,
            f"{self.plan.block_at(int(places[0]))[0]}_gathered",
            self._alignment(width),
        )
        out = View.dense(offset, flat.size, width)
        self.plan.steps.append(Gather(out, (rows,), (places - low) // width))
        return View.dense(offset, *nodes.shape, width)

    def _rows_for(self, nodes: Nodes, width: int) -> int:
        if self.is_constant[nodes[0]]:
            numbers = [self.tape.constants[node] for node in nodes.tolist()]
            return self.plan.store(np.repeat(numbers, width), align=width)
        shared = self.view(nodes, 1)
        rows = View.dense(
            self.plan.allocate(len(nodes) * width, "spread", width), len(nodes), width
        )
        self.plan.steps.append(
            Elementwise(
                catalogue.pos, rows, (View(shared.offset, rows.shape, (shared.strides[0], 0)),)
            )
        )
        return rows.offset

    def _ends_in_ones(self, nodes: Nodes) -> bool:
        return nodes.ndim == 2 and len(nodes) > 1 and bool((nodes[-1] == self.tape.one).all())

    @staticmethod
    def _alignment(width: int) -> int:
        return width if width > 1 else CACHE_LINE  # Rows must start at multiples of their width.


def _even_spacing(places: Nodes) -> list[int] | None:
    """The distance between neighbours along each axis, if it is the same everywhere."""
    strides = []
    for axis in range(places.ndim):
        distances = np.diff(places, axis=axis)
        strides.append(int(distances.flat[0]) if distances.size else 0)
        if (distances != strides[-1]).any():
            return None
    return strides
