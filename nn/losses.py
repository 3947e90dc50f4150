"""One example's loss, from a network's raw outputs. Each is stable on any finite outputs."""

import re
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Value
from nn import checks
from nn.arrays import as_list, entry_at, is_nested
from nn.contents import Contents, Part, leaves_in
from nn.module import Module


def squared_error(z: Any, y: Any) -> Any:
    """½‖z − y‖², for a number, a vector or an array.

    >>> squared_error([1.0, 2.0], [1.0, 5.0])
    4.5
    """
    outputs, targets = np.array(as_list(z), object), np.array(as_list(y), object)
    if outputs.squeeze().shape != targets.squeeze().shape:
        raise ValueError(
            f"the output has shape {outputs.shape}, but the target {targets.shape}. "
            "For a class index, use cross_entropy"
        )
    errors = [a - b for a, b in zip(outputs.flat, targets.flat, strict=True)]
    return 0.5 * ad.dot(errors, errors)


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


def cross_entropy(z: Any, y: Any) -> Any:
    """−log softmax(z)[y], for the class index y.

    >>> cross_entropy([0, 900], 0)
    900.0
    """
    shifted = _shifted(z)
    if len(shifted) < 2:
        raise ValueError(
            "cross_entropy(outputs, label) needs an output per class. "
            "For a single output, use binary_cross_entropy"
        )
    classes = range(len(shifted))
    rule = f"cross_entropy takes a class index (a one-hot row's argmax) from 0 to {classes[-1]}"
    y = _label(y, classes, rule)
    return _log_total(shifted) - entry_at(shifted, y)


def binary_cross_entropy(z: Any, y: Any) -> Any:
    """The cross-entropy of the probability sigmoid(z), for the label y = 0 or 1."""
    y = _label(y, (0, 1), "binary_cross_entropy takes the label 0 or 1")
    return ad.softplus(entry_at([1.0, -1.0], y) * _single(z, "binary_cross_entropy"))


def hinge(z: Any, y: Any) -> Any:
    """max(0, 1 − y·z), for the label y = −1 or 1."""
    y = _label(y, (-1, 1), "hinge takes the label -1 or 1 (from 0 and 1, use 2 * y - 1)")
    return ad.relu(1 - entry_at([-1.0, 1.0], (y + 1) / 2) * _single(z, "hinge"))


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
            "For a batch: ad.mean(nn.cross_entropy(model(x), label) for x, label in zip(X, y))"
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


def _label(y: Any, allowed: Any, rule: str) -> Any:
    """One label, which must be among those allowed."""
    labels = [y] if isinstance(y, str) else as_list(y)
    # While compiling there is no label to look at yet. `entry_at` checks it at every call.
    if all(map(ad.is_known, labels)) and (len(labels) != 1 or labels[0] not in allowed):
        raise ValueError(f"{rule}, not {y!r}" if isinstance(y, str) else f"{rule}, not {y}")
    return labels[0]
