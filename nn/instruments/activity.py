"""Watching neurons while a model runs, to tell which are alive and which are saturated."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import autodiff as ad
from nn.perceptron import Neuron, watcher

# Beyond this |z|, the slope is under a twentieth of its peak.
SATURATION: dict[Any, float] = {
    ad.tanh: math.acosh(math.sqrt(20)),
    ad.sigmoid: 2 * math.acosh(math.sqrt(20)),
}


def activity_of(neurons: Sequence[Neuron], f: Callable[..., Any], *args: Any) -> tuple[Any, Any]:
    """`f(*args)`, and a list of the shares of each neuron's uses: first alive, then saturated."""
    uses: dict[Neuron, list[tuple[Any, Any]]] = defaultdict(list)  # The z and h of each use

    def note(neuron: Neuron, z: Any, h: Any) -> None:
        if isinstance(z, ad.Batch):
            uses[neuron].extend(zip(z.rows, h.rows, strict=True))
        else:
            uses[neuron].append((z, h))

    token = watcher.set(note)
    try:
        result = f(*args)
    finally:
        watcher.reset(token)

    alive, saturated = [], []
    for neuron in neurons:
        pairs = uses[neuron]
        alive.append(ad.mean([_is_alive(neuron, z, h) for z, h in pairs]) if pairs else 1.0)
        saturated.append(ad.mean([_is_saturated(h) for _, h in pairs]) if pairs else 0.0)
    return result, alive + saturated


def _is_alive(neuron: Neuron, z: Any, h: Any) -> Any:
    """Whether the output or the slope is other than 0, however the activation is written."""
    op = getattr(h, "op", None)
    if op in SATURATION:
        return 1.0
    if op is ad.relu:  # The usual case needs no sweep.
        return h > 0
    return abs(h) + abs(ad.grad(neuron.activate)(z)) > 0


def _is_saturated(h: Any) -> Any:
    limit = SATURATION.get(getattr(h, "op", None))
    return 0.0 if limit is None else abs(h.operands[0]) > limit
