"""Writing a graph of Values on the tape, with its running sums as single wide nodes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from autodiff.compiler.recording.inner import InnerGrads
from autodiff.compiler.recording.ledger import Ledger
from autodiff.compiler.tape import Tape
from autodiff.core import catalogue
from autodiff.core.backstage.node import by_index, operands_of
from autodiff.core.catalogue import add, mul
from autodiff.core.value import Value


class Writer:
    """Puts each Value on the tape once.

    Attributes:
        nodes: The tape's node for each Value that is written or given.
    """

    def __init__(self, tape: Tape, ledger: Ledger, inner_grads: InnerGrads) -> None:
        self.tape, self.nodes = tape, dict[Any, int]()
        self._ledger, self._inner_grads = ledger, inner_grads

    def write(self, roots: Iterable[Value]) -> None:
        """Write all that the roots need. Leaves, and Values from outside, are the ledger's."""
        operands, shared = self._unwritten(roots)
        watch = self._inner_grads.to_keep_apart(operands)
        order = sorted(operands, key=by_index)
        sums: dict[Value, _Sum] = {}
        merged: set[Value] = set()
        # A node may become a part of the one that uses it, unless `.data` was set in between.
        free, mergeable = operands.keys() - shared - watch, dict[int, set[Value]]()
        for value in reversed(order):
            if (value.op is add or value.op is catalogue.sum) and value not in merged:
                if value.op is add and _is_short(value, operands, shared):
                    continue
                floor = self._ledger.last_write_before(value.index)

                if floor not in mergeable:
                    mergeable[floor] = free if not floor else {x for x in free if x.index > floor}
                sums[value] = _wide_sum(value, operands, mergeable[floor].__contains__, merged)

        tape, nodes, read = self.tape, self.nodes, self._ledger.read
        for value in order:
            if value in merged:
                continue
            if value in sums:
                factors, terms = (read(xs, value.index, nodes) for xs in sums[value])
                node = self._sum(factors, terms)
            else:
                node = tape.apply(value.op, *read(operands[value], value.index, nodes))  # type: ignore[arg-type]
            nodes[value] = self._inner_grads.keep_apart(value, node) if watch else node

    def _unwritten(self, roots: Iterable[Value]) -> tuple[dict[Value, Sequence[Any]], set[Value]]:
        """The operands of each Value to write, and those of them that are used more than once."""
        nodes, start = self.nodes, self._ledger.start
        stack = [x for x in set(roots) if x.op is not None and x.index > start and x not in nodes]
        found, shared = {x: operands_of(x) for x in stack}, set(stack)
        while stack:
            for x in found[stack.pop()]:
                if type(x) is float or x.op is None:
                    continue
                if x in found:
                    shared.add(x)
                elif x not in nodes and x.index > start:
                    found[x] = operands_of(x)
                    stack.append(x)
        return found, shared

    def _sum(self, factors: list[int], terms: list[int]) -> int:
        tape = self.tape
        if factors:
            return tape.add_up([tape.apply(catalogue.dot, *factors), *terms])
        if terms[0] == tape.zero and len(terms) > 1:  # As Python's `sum` begins
            return tape.apply(catalogue.sum, *terms[1:])
        return tape.add_up(terms)


def _is_short(total: Value, operands: dict[Value, Sequence[Any]], shared: set[Value]) -> bool:
    """Whether an addition is plainly no part of a longer sum. Most are not."""
    for x in operands[total]:
        if x == 0 if type(x) is float else x.op is add and x not in shared:
            return False
    return True


class _Sum(NamedTuple):
    """A sum, as the operands of a `dot`, and the other terms."""

    factors: list[Any]
    terms: list[Any]


def _wide_sum(
    total: Value,
    operands: dict[Value, Sequence[Any]],
    can_merge: Callable[[Any], bool],
    merged: set[Value],
) -> _Sum:
    """A whole sum. One of products, with perhaps a bias, is a `dot`, however it was written."""
    if total.op is add:
        terms = _running_sum(total, operands, can_merge, merged)
    else:
        terms = [0.0, *operands[total]]
    starts_at_zero = type(terms[0]) is float and terms[0] == 0
    if not starts_at_zero and len(terms) == 2:
        return _Sum([], terms)
    products = [x for x in terms if type(x) is not float and x.op is mul and can_merge(x)]
    if not products or len(products) < len(terms) - starts_at_zero - 1:
        return _Sum([], terms)
    merged.update(products)
    pairs = list(map(operands.__getitem__, products))
    others = [x for x in terms[starts_at_zero:] if type(x) is float or x not in merged]
    if others and (type(others[0]) is float or others[0].op is None):
        pairs.append((others.pop(), 1.0))  # A bias is one more weight, but a residual is not.
    xs, ys = zip(*pairs, strict=True)
    return _Sum([*xs, *ys], others)


def _running_sum(
    total: Value,
    operands: dict[Value, Sequence[Any]],
    can_merge: Callable[[Any], bool],
    merged: set[Value],
) -> list[Any]:
    """The terms of `total += term`, first to last.

    The total so far stays on one side, and nothing else reads it. Any other sum is in brackets.
    """

    pair = operands[total]
    left, right = (type(x) is not float and x.op is add and can_merge(x) for x in pair)
    side = 1 if right and not left else 0
    terms, so_far = [pair[1 - side]], pair[side]
    while type(so_far) is not float and so_far.op is add and can_merge(so_far):
        merged.add(so_far)
        pair = operands[so_far]
        terms.append(pair[1 - side])
        so_far = pair[side]
    terms.append(so_far)
    return terms[::-1]
