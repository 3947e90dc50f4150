"""Letting large intermediate results take the memory of those that are no longer needed.

A plan gives every result a place of its own, so a large program would run from main memory. With
reuse, a result is mostly written where the cache has just been.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from autodiff.compiler.lowering.plan import (
    CACHE_LINE,
    Elementwise,
    Gather,
    Instruction,
    MatrixProduct,
    Plan,
    Reduction,
    ScalarLoop,
    every_step,
    places_read,
)

LEAST_TO_MOVE = 2**12  # Floats


@dataclass
class _Region:
    """A stretch of memory that no view reaches out of, and the first and last run to use it."""

    start: int
    stop: int
    first: int
    last: int


class Places:
    """Where each place of a plan really lies, if its steps go in these runs."""

    def __init__(self, plan: Plan, runs: Sequence[Sequence[Instruction]]) -> None:
        self._regions = [
            region
            for region in _regions(plan, runs)
            if region.first >= 0 and region.stop - region.start >= LEAST_TO_MOVE
        ]
        self._starts = [region.start for region in self._regions]
        self._homes = _homes(self._regions)

    def __getitem__(self, place: int) -> int:
        n = bisect.bisect(self._starts, place) - 1
        if n < 0 or place >= self._regions[n].stop:
            return place
        return place - self._starts[n] + self._homes[self._starts[n]]


def _regions(plan: Plan, runs: Sequence[Sequence[Instruction]]) -> list[_Region]:
    regions: list[_Region] = []
    for start, stop, time in sorted((x.start, x.stop, time) for x, time in _uses(plan, runs)):
        if regions and start < (region := regions[-1]).stop:
            region.stop = max(region.stop, stop)
            region.first, region.last = min(region.first, time), max(region.last, time)
        else:
            regions.append(_Region(start, stop, time, time))
    return regions


def _uses(plan: Plan, runs: Sequence[Sequence[Instruction]]) -> Iterator[tuple[slice, int]]:
    """Each stretch that is used, with the number of its run; or with -1, if it must stay put."""
    constants = [slice(offset, offset + len(xs)) for offset, xs in plan.contents.items()]
    checked = [view.span for view in plan.checked]
    for span in [plan.inputs, plan.outputs, *plan.kept, *checked, *constants]:
        yield span, -1
    for time, run in enumerate(runs):
        can_move = isinstance(run[0], Elementwise | Reduction | MatrixProduct | Gather)
        for step, _ in every_step(run):
            finals = [step.finals.span] if isinstance(step, ScalarLoop) else []
            for span in [step.out.span, *finals, *places_read(step)]:
                yield span, time if can_move else -1


def _homes(regions: list[_Region]) -> dict[int, int]:
    """Each region's new start, by its old one: in the smallest free room that fits, if any does."""
    events = defaultdict(list)
    for region in regions:
        events[region.first, "begins"].append(region)
        events[region.last, "ends"].append(region)
    homes, rooms, free = dict[int, int](), dict[int, slice](), list[slice]()
    for (_, event), these in sorted(events.items()):
        for region in these:
            if event == "ends":
                free.insert(0, rooms[region.start])  # The latest is the likeliest to be in a cache.
                continue
            size = region.stop - region.start
            fitting = [room for room in free if _aligned(room.start) + size <= room.stop]
            if fitting:
                room = min(fitting, key=lambda room: room.stop - room.start)
                free.remove(room)
                home = _aligned(room.start)
            else:
                room, home = slice(region.start, region.stop), region.start
            homes[region.start], rooms[region.start] = home, room
    return homes


def _aligned(place: int) -> int:
    return place + -place % CACHE_LINE
