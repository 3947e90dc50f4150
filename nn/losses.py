"""One example's loss, from a network's raw outputs. Each is stable on any finite outputs."""

import re
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Value
from nn import checks, targets
from nn.arrays import as_list, entry_at, is_nested
from nn.contents import Contents, Part, leaves_in
from nn.module import Module
from nn.scopes import scoped


@scoped
def squared_error(z: Any, y: Any) -> Any:
    """½‖z − y‖², for a number, a vector or an array.

    >>> squared_error([1.0, 2.0], [1.0, 5.0])
    4.5
    """
    outputs, wanted = np.array(as_list(z), object), np.array(as_list(y), object)
    if outputs.squeeze().shape != wanted.squeeze().shape:
        raise ValueError(
            f"the output has shape {outputs.shape}, but the target {wanted.shape}. "
            "For a class index, use cross_entropy"
        )
    errors = [a - b for a, b in zip(outputs.flat, wanted.flat, strict=True)]
    return 0.5 * ad.dot(errors, errors)


@scoped
def softmax(z: Any) -> list[Any]:
    """The probabilities exp(z_i) / Σ exp(z)."""
    weights = [ad.exp(x) for x in _shifted(z)]
    total = ad.sum(weights)
    return [weight / total for weight in weights]


def log_softmax(z: Any) -> list[Any]:
    """The logarithms of `softmax(z)`, right even where a probability rounds to 0."""
    shifted = _shifted(z)
    log_total = _log_total(shifted)
    return [x - log_total for x in shifted]


@scoped
def cross_entropy(z: Any, y: Any, *, ignore: float | None = None) -> Any:
    """−log softmax(z)[y] for a class index y, or −Σ y_i log softmax(z)_i for probabilities.

    On a sequence of outputs and of targets it is the mean, less the positions where y is `ignore`.

    >>> cross_entropy([0, 900], 0), cross_entropy([0, 900], [0.5, 0.5])
    (900.0, 450.0)
    >>> cross_entropy([[0, 900], [0, 700], [0, 5]], [0, 0, -1], ignore=-1)
    800.0
    """
    return targets.mean_over_positions(_cross_entropy, z, y, ignore)


def _cross_entropy(z: list[Any], y: list[Any]) -> Any:
    if len(z) < 2:
        raise ValueError(
            "cross_entropy(outputs, label) needs an output per class. "
            "For a single output, use binary_cross_entropy"
        )
    if len(y) == len(z):
        return targets.if_probabilities(-ad.dot(y, log_softmax(z)), y)
    index, shifted = targets.class_index(y, len(z), "cross_entropy"), _shifted(z)
    return _log_total(shifted) - entry_at(shifted, index)


@scoped
def binary_cross_entropy(z: Any, y: Any) -> Any:
    """The cross-entropy of the probability sigmoid(z), for a target y from 0 to 1.

    On a vector it is the sum, and on a sequence of vectors the mean of those sums.
    """
    return targets.mean_over_positions(_binary_cross_entropy, z, y)


def _binary_cross_entropy(z: list[Any], y: list[Any]) -> Any:
    if len(z) != len(y) or is_nested(y):
        raise ValueError(
            f"binary_cross_entropy takes one output for each target, not {len(z)} for {len(y)}. "
            "For a class index, use cross_entropy"
        )

    def term(logit: Any, p: Any) -> Any:
        rule = "binary_cross_entropy takes the label 0 or 1, or a probability"
        loss = p * ad.softplus(-logit) + (1 - p) * ad.softplus(logit)
        return checks.checked(loss, (p >= 0) * (p <= 1) > 0, lambda: f"{rule}, not {p}")

    return ad.sum(list(map(term, z, y)))


@scoped
def hinge(z: Any, y: Any) -> Any:
    """max(0, 1 − y·z), for the label y = −1 or 1."""
    y = targets.label(y, (-1, 1), "hinge takes the label -1 or 1 (from 0 and 1, use 2 * y - 1)")
    return ad.relu(1 - entry_at([-1.0, 1.0], (y + 1) / 2) * _single(z, "hinge"))


@scoped
def weight_decay(model: Module, lam: float) -> Any:
    """(λ/2) Σ w², over the model's weights and not its biases. See `Module.no_decay`."""
    weights = weights_of(model) or [Value(0.0)]
    return checks.amount("lam", lam) / 2 * ad.dot(weights, weights)


def weights_of(model: Module) -> list[Value]:
    """The parameters that decay: all but those in a `no_decay`, and the biases and gains."""
    groups = Contents(model).groups
    decayed = set(leaves_in(group for group in groups if not _is_named_like_a_bias(group)))
    decayed -= set(leaves_in(filter(_is_in_no_decay, groups)))
    return [parameter for parameter in model.parameters() if parameter in decayed]


def _is_in_no_decay(group: Part) -> bool:
    return any(key in (module.no_decay or ()) for module, key in group.route)


def _is_named_like_a_bias(group: Part) -> bool:
    """Go by the whole words of its name in its module: `b_out` and `outBias`, not `unbiased`."""
    module, key = group.route[-1]
    if module.no_decay is not None:
        return False
    name = group.name[f".{group.name}.".rfind(f".{key}.") :]
    words = set(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))
    lowered = {word.lower() for word in words}
    if lowered & {"bias", "biases", "gain", "gains"}:
        return True
    # A capital B is a matrix, and so is w_b.
    return bool(words & {"b", "bs"}) and not lowered & {"w", "weight", "weights"}


def _shifted(z: Any) -> list[Any]:
    """z − max(z): the same softmax, but no exponential can overflow."""
    logits = as_list(z)
    if is_nested(logits):
        raise ValueError(
            "expected one example's outputs as a flat list, not a list of rows. "
            "For a batch or a sequence, call it on each row"
        )
    largest = ad.stop_gradient(ad.max(logits))
    return [x - largest for x in logits]


def _log_total(shifted: list[Any]) -> Any:
    return ad.log(ad.sum([ad.exp(x) for x in shifted]))


def _single(z: Any, loss: str) -> Any:
    outputs = as_list(z)
    if len(outputs) != 1:
        raise ValueError(f"{loss} takes one output, not {len(outputs)}; use cross_entropy")
    return outputs[0]
