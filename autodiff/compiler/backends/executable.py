"""What every back end builds: buffers that it owns, and a way to run passes over them.

Users' arrays are copied into the feed, so no generated code ever sees a size, a type or a stride
that it was not built for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from autodiff.compiler.lowering.plan import Floats, Plan

FEED_SIZE = 2**15  # Floats: small enough to stay in the cache
MOST_PASSES = 1024


class Buffers(NamedTuple):
    """A memory that begins with the state, and a row of the feed and of the results per pass."""

    memory: Floats
    feed: Floats
    results: Floats

    @staticmethod
    def for_plan(plan: Plan) -> "Buffers":
        """The buffers of a plan. The feed starts with the constants that lie among the inputs."""
        memory = plan.new_memory()
        inputs, outputs = memory[plan.inputs], len(memory[plan.outputs])
        passes = max(1, min(MOST_PASSES, FEED_SIZE // (len(inputs) + outputs + 1)))
        feed = np.tile(inputs, (passes, 1)) if passes > 1 else inputs[None]  # Saves a large copy.
        return Buffers(memory, feed, np.zeros((passes, outputs)))


@dataclass
class Executable:
    """`run(n)` makes n passes, and says whether all went well.

    It is false after a NaN input, a domain error, or a result that is not finite. It does not say
    why: the caller then repeats the work through the engine, for the right error or answer.
    """

    buffers: Buffers
    run: Callable[[int], bool]
    source: str
