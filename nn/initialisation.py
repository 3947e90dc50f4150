"""Activations by name, and first weights that suit them."""

import functools
import math
import random
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import autodiff as ad
from nn import checks
from nn.arrays import Floats

Activation = str | bool | Callable[[Any], Any] | None
Init = str | float | None
Rng = int | np.random.Generator | None

ACTIVATIONS = {"relu": ad.relu, "tanh": ad.tanh, "sigmoid": ad.sigmoid}

MAX_PARAMETERS = 5_000_000  # Each is a Python object, and so many take about 1 GB.


def activation_function(activation: Activation) -> Callable[[Any], Any] | None:
    """The function that `activation=` stands for; None for a linear unit."""
    if activation is None or isinstance(activation, bool):  # A bool is micrograd's `nonlin`.
        return ad.relu if activation else None
    if callable(activation):
        return activation
    if str(activation).lower() not in ACTIVATIONS:
        raise ValueError(
            f"activation is 'relu', 'tanh', 'sigmoid', None or a function, not {activation!r}"
        )
    return ACTIVATIONS[activation.lower()]


def activation_name(activation: Any) -> str:
    """What to call an activation function. The name is the same in every run."""
    if activation is None:
        return "linear"
    if isinstance(activation, functools.partial):
        return activation_name(activation.func)
    if isinstance(activation, ad.Operation):
        return activation.name
    return str(getattr(activation, "__name__", type(activation).__name__))


def is_operation(thing: Any) -> bool:
    """Whether it is an elementary operation, spelt as `ad.relu` or as `Value.relu`."""
    if not callable(thing):
        return False
    return isinstance(thing, ad.Operation) or thing is getattr(
        ad.Value, activation_name(thing), None
    )


def check_size(shapes: Iterable[tuple[int, int]]) -> None:
    """Refuse layers of these (nin, nout) if they are too large, before any of them is built."""
    total = 0
    for nin, nout in shapes:
        nin, nout = checks.count("the number of inputs", nin), checks.count("a layer's width", nout)
        total += (nin + 1) * nout
    check_parameter_count(total)


def check_parameter_count(total: int) -> None:
    """Refuse to build so many parameters if they would not fit in memory."""
    if total > MAX_PARAMETERS:
        raise ValueError(
            f"this model would have {total:,} parameters, and the limit is {MAX_PARAMETERS:,}, "
            "since each is a Python object. Use narrower layers, or a tensor library like PyTorch"
        )


def generator(rng: Rng) -> np.random.Generator:
    """A random generator. With no seed it draws one from `random`, so `random.seed` governs it."""
    return np.random.default_rng(random.getrandbits(128) if rng is None else rng)


def default_init(activation: Activation) -> str:
    """ReLU zeroes half of its inputs, and He's doubled variance makes up for that."""
    return "he" if activation_function(activation) is ad.relu else "xavier"


def draw_weights(nin: int, nout: int, activation: Activation, init: Init, rng: Rng) -> Floats:
    """A normal random matrix of shape (nout, nin)."""
    check_size([(nin, nout)])
    init = default_init(activation) if init is None else init
    if isinstance(init, str):
        if init.lower() not in ("he", "xavier"):
            raise ValueError(f"init is 'he', 'xavier' or a standard deviation, not {init!r}")
        init = math.sqrt((2 if init.lower() == "he" else 1) / nin)
    return generator(rng).normal(0, checks.amount("init", init), (nin, nout)).T
