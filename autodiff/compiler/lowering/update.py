"""An optimiser's rule as final steps of a plan: recorded on one leaf, and run on all of them."""

from collections.abc import Callable, Sequence
from typing import Any

from autodiff.compiler.lowering.plan import Elementwise, Plan, Reduction, View
from autodiff.compiler.tape import Tape, batch_sum
from autodiff.core import catalogue
from autodiff.core.operation import Variadic
from autodiff.errors import TraceError

Update = Callable[[Any, Any, Sequence[Any], Any, Callable[[Any], Any]], tuple[Any, Sequence[Any]]]


def add_update(
    plan: Plan, update: Update, gradient: View, memory: int
) -> tuple[list[slice], slice]:
    """Add the update. Return where the weights and each remembered vector lie, and the counter.

    The weights are at the start of memory. The counter is followed by the gradient's running
    total over a batch's chunks; both must be set before a run.
    """
    (size,) = gradient.shape
    start, state = plan.size, [View.dense(0, size)]
    state += [View.dense(plan.allocate(size, f"remembered{i}"), size) for i in range(memory)]
    counter = View(plan.allocate(1, "steps"), (1,), (0,))
    if plan.period > 1:
        total = View.dense(plan.allocate(size, "total"), size)
        plan.steps.append(Elementwise(catalogue.add, total, (total, gradient)))
        gradient = total
    counters = slice(counter.offset, plan.size)
    plan.kept.append(slice(start, plan.size))

    # On this little tape, the "batch" is the leaves.
    tape = Tape()
    *old, grad = tape.sources(len(state) + 1, batched=True)
    (count,) = tape.sources(1, batched=False)
    weight, *remembered = map(tape.symbol, old)
    step = tape.symbol(count) + 1

    def over_all_leaves(x: Any) -> Any:
        return batch_sum(x) if tape.batched[tape.node_of(x)] else x * size

    new_weight, new_remembered = update(
        weight, tape.symbol(grad), remembered, step, over_all_leaves
    )
    new = [tape.node_of(x) for x in (new_weight, *new_remembered)]
    new.append(step.node if count in tape.live(new) else count)  # Counting is no use to plain SGD.
    views = dict(zip([*old, grad, count], [*state, gradient, counter], strict=True))
    replaces = dict(zip(new, [*old, count], strict=True))

    def view(node: int, length: int) -> View:
        if node not in views:
            views[node] = View(plan.store(tape.constants[node], 1), (1,), (0,))
        return View(views[node].offset, (length,), (int(tape.batched[node]),))

    # Single numbers go as early as they can, so that the long vectors' steps stand together.
    nodes = [node for node in tape.live(new) if tape.ops[node] is not None]
    if any(isinstance(tape.ops[node], Variadic) for node in nodes):
        raise TraceError("an update may use operations of one, two or three operands, and `total`")
    stage = dict.fromkeys(range(len(tape.ops)), 0)
    for node in nodes:
        stage[node] = max(stage[x] for x in tape.operands[node]) + (tape.ops[node] is batch_sum)
    nodes.sort(key=lambda node: (stage[node], tape.batched[node]))

    for position, node in enumerate(nodes):
        length, target = size if tape.batched[node] else 1, replaces.get(node)
        still_read = {x for later in nodes[position + 1 :] for x in tape.operands[later]}
        is_free = target not in still_read and target not in new
        if target is not None and is_free and tape.batched[target] == tape.batched[node]:
            views[node] = views[target]
        else:
            views[node] = View.dense(plan.allocate(length, f"u{position + 1}"), length)
        out = view(node, length)
        if tape.ops[node] is batch_sum:
            terms = view(tape.operands[node][0], size)
            column = View(terms.offset, (size, 1), (*terms.strides, 0))
            plan.final_steps.append(Reduction(catalogue.sum, out, (column,)))
        else:
            operands = tuple(view(x, length) for x in tape.operands[node])
            plan.final_steps.append(Elementwise(tape.ops[node], out, operands))

    # What could not be written in place goes there by way of a copy, as one may replace another.
    moves = []
    for node, target in zip(new, [*old, count], strict=True):
        (length,) = views[target].shape
        if view(node, length) != view(target, length):
            spare = View.dense(plan.allocate(length, "spare"), length)
            plan.final_steps.append(Elementwise(catalogue.pos, spare, (view(node, length),)))
            moves.append(Elementwise(catalogue.pos, view(target, length), (spare,)))
    plan.final_steps += moves
    if plan.period > 1:
        plan.final_steps.append(Elementwise(catalogue.pos, gradient, (view(tape.zero, size),)))
    return [row.span for row in state], counters
