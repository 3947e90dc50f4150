"""The last steps of a pass: the new state takes the place of the old, for the next pass to read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autodiff.compiler.lowering.memory import Memory
from autodiff.compiler.lowering.plan import Elementwise, Instruction, View, overlap, places_read


def add_updates(memory: Memory, changes: Sequence[tuple[View | None, Any, int]]) -> list[View]:
    """Add the steps for each (old block, new nodes, domain). Return where the new numbers end up.

    State that the program does not read has no old block, and stays where it is computed.
    """
    plan, blocks = memory.plan, [block for block, _, _ in changes if block]

    def is_state(view: View) -> bool:
        return any(overlap(view.span, block.span) for block in blocks)

    def safe(source: View) -> View:
        """All the moves happen as one, so a source that one of them overwrites needs a copy."""
        if not is_state(source):
            return source
        spare = View.dense(plan.allocate(source.shape[0] * source.shape[1], "spare"), *source.shape)
        memory.copy(source, spare)
        return spare

    places, moves = [], []
    for block, new, domain in changes:
        if block is None:
            flat = memory.flat(np.array(new), domain)
            places.append(safe(View(flat.offset, (1, *flat.shape), (0, *flat.strides))).axes(1))
        else:
            places.append(block)
            moves += [
                (to, safe(source))
                for to, source in memory.moves(np.array(new), block.offset, domain)
            ]
    for i, (target, source) in enumerate(moves):
        others = [view for _, view in moves[:i] + moves[i + 1 :]] + places
        spans = [plan.outputs, *(view.span for view in others)]
        is_shared = any(overlap(span, source.span) for span in spans)
        if is_shared or not _compute_in_place(plan.steps, source, target):
            memory.copy(source, target)
    return places


def _compute_in_place(steps: list[Instruction], source: View, target: View) -> bool:
    """Let the step that computes `source` write to `target`, unless that is still needed."""
    new, old = source.span, target.span
    if not source.is_dense:
        return False
    position = next((i for i in reversed(range(len(steps))) if steps[i].out.span == new), None)
    if position is None or not isinstance(step := steps[position], Elementwise):
        return False

    def moved(view: View) -> View:
        is_inside = new.start <= view.span.start and view.span.stop <= new.stop
        return view._replace(offset=view.offset + old.start - new.start) if is_inside else view

    # The step itself may read the old numbers, if only each at the place that it then writes.
    if any(overlap(x.span, old) and x.plain() != moved(step.out).plain() for x in step.operands):
        return False
    for later in steps[position + 1 :]:
        for span in places_read(later):
            can_follow = (
                isinstance(later, Elementwise) and new.start <= span.start < span.stop <= new.stop
            )
            if overlap(span, old) or (overlap(span, new) and not can_follow):
                return False
    steps[position] = replace(step, out=moved(step.out))
    for i, later in enumerate(steps[position + 1 :], start=position + 1):
        if isinstance(later, Elementwise):
            steps[i] = replace(later, operands=tuple(map(moved, later.operands)))
    return True
