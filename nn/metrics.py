"""Measures of a model that are there to be read, and have no slope to train on."""

from typing import Any

import autodiff as ad
from nn import checks, targets
from nn.arrays import entry_at


def accuracy(z: Any, y: Any, *, ignore: float | None = None) -> Any:
    """1 if the largest output is that of the class y, and otherwise 0. A tie goes to the first.

    If y holds probabilities, the class is the likeliest. A single output says yes if it is above
    0, and its label is 1 for yes, and 0 or −1 for no. On a sequence it is the mean, less the
    positions where y is `ignore`.

    >>> accuracy([0.2, 3.0], 1), accuracy(-0.7, -1), accuracy([[1, 0], [1, 0]], [0, 1])
    (1.0, 1.0, 0.5)
    """
    return targets.mean_over_positions(_is_right, z, y, ignore)


def _is_right(z: list[Any], y: list[Any]) -> Any:
    if len(z) == len(y) == 1:
        return _has_right_sign(z[0], y[0])
    if len(z) == 1:
        raise ValueError(f"accuracy takes one label for a single output, not {len(y)}")
    if len(y) == len(z):
        index = targets.if_probabilities(_argmax(y), y)
    else:
        index = entry_at(list(range(len(z))), targets.class_index(y, len(z), "accuracy"))
    return ad.where(_argmax(z) == index, 1.0, 0.0)


def _has_right_sign(z: Any, y: Any) -> Any:
    is_right = ad.where(y > 0.5, ad.where(z > 0, 1.0, 0.0), ad.where(z > 0, 0.0, 1.0))
    is_label = (y >= 0) * (y <= 1) + (y == -1) > 0
    rule = "for a single output, accuracy takes a label from 0 to 1, or -1"
    return checks.checked(is_right, is_label, lambda: f"{rule}, not {y}")


def _argmax(xs: list[Any]) -> Any:
    """The position of the first of the largest numbers, in a form that compiles."""
    largest, count = ad.max(xs), len(xs)
    return count - ad.max([ad.where(x >= largest, count - i, 0) for i, x in enumerate(xs)])
