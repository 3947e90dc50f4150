"""The random numbers that a trace takes at each call."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.compiler.lowering.plan import Floats
from autodiff.compiler.stores import Write

# So many numbers in a row, from a generator's method of this name
Run = tuple[Any, str, int]


def draw(runs: Sequence[Run], calls: int) -> Floats:
    """The numbers for so many calls, one after another: a row for each."""
    if len(runs) == 1:
        rng, method, count = runs[0]
        numbers: Floats = getattr(rng, method)(size=(calls, count))
        return numbers
    if not runs:
        return np.zeros((calls, 0))
    pieces = [getattr(rng, method)(size=n) for _ in range(calls) for rng, method, n in runs]
    return np.concatenate(pieces).reshape(calls, -1)


class Bookmark(contextlib.AbstractContextManager["Bookmark"]):
    """Puts the generators back as they were, unless its `removal` is committed."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.states = {rng.bit_generator: rng.bit_generator.state for rng, _, _ in runs}

    def removal(self) -> Write:
        """The write after which the generators stay where they are."""
        return setattr, self, "states", {}

    def __exit__(self, *_: object) -> None:
        for generator, state in self.states.items():
            generator.state = state
