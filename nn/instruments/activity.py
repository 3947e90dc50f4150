"""Watching neurons while a model runs, to tell which are alive and which are saturated."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import autodiff as ad
from nn import modes
from nn.perceptron import Neuron, watcher

# Beyond this |z|, the slope is under a twentieth of its peak.
SATURATION: dict[Any, float] = {
    ad.tanh: math.acosh(math.sqrt(20)),
    ad.sigmoid: 2 * math.acosh(math.sqrt(20)),
}


def activity_of(neurons: Sequence[Neuron], f: Callable[..., Any], *args: Any) -> tuple[Any, Any]:
    """`f(*args)`, and a list of the shares of each neuron's uses: first alive, then saturated."""
    result, counts = _counting(neurons, f, *args)
    # A neuron that is never used counts as alive. Compiled code cannot branch on that.
    alive = [(alive + (uses == 0)) / (uses + (uses == 0)) for uses, alive, _ in counts]
    saturated = [saturated / (uses + (uses == 0)) for uses, _, saturated in counts]
    return result, alive + saturated


def _counting(neurons: Sequence[Neuron], f: Callable[..., Any], *args: Any) -> tuple[Any, Any]:
    """`f(*args)`, and how often each neuron was used, was alive, and was saturated."""
    notes: dict[Neuron, list[Any]] = {neuron: [] for neuron in neurons}

    def note(neuron: Neuron, z: Any, h: Any) -> None:
        if neuron not in notes:
            return
        if isinstance(z, ad.Batch):
            rows = ad.map(functools.partial(_count, neuron), z.rows, h.rows)
            notes[neuron].append(_added_up(rows).tolist())
        else:
            notes[neuron].append(_count(neuron, z, h))

    def map_and_note(g: Callable[..., Any], *columns: Any) -> Any:
        """Nothing but its result leaves a compiled loop, so the counts go out with that."""
        pairs = ad.map(functools.partial(_counting, neurons, g), *columns)
        totals = _added_up(ad.map(lambda pair: pair[1], pairs))
        for neuron, counts in zip(neurons, totals.tolist(), strict=True):
            notes[neuron].append(counts)
        return ad.map(lambda pair: pair[0], pairs)

    is_compiling = not ad.is_known(neurons[0].b)
    tokens = watcher.set(note), modes.mapper.set(map_and_note if is_compiling else ad.map)
    try:
        result = f(*args)
    finally:
        watcher.reset(tokens[0])
        modes.mapper.reset(tokens[1])
    return result, [[sum(x[i] for x in notes[n]) for i in range(3)] for n in neurons]


def _count(neuron: Neuron, z: Any, h: Any) -> list[Any]:
    """The counts for one use."""
    return [1.0, 1.0 * _is_alive(neuron, z, h), 1.0 * _is_saturated(h)]


def _added_up(rows: Any) -> Any:
    """The sum of some rows of counts, as an array."""
    batches = np.array(ad.Batch.across(rows), object)
    return np.frompyfunc(lambda batch: batch.mean() * batch.size, 1, 1)(batches)


def _is_alive(neuron: Neuron, z: Any, h: Any) -> Any:
    """Whether the output or the slope is other than 0, however the activation is written."""
    op = getattr(h, "op", None)
    if op in SATURATION:
        return 1.0
    if op is ad.relu:  # The usual case needs no sweep.
        return h > 0
    assert neuron.activation is not None
    return abs(h) + abs(ad.grad(neuron.activation)(z)) > 0


def _is_saturated(h: Any) -> Any:
    limit = SATURATION.get(getattr(h, "op", None))
    return 0.0 if limit is None else abs(h.operands[0]) > limit
