"""Reading a loss's targets: labels, probabilities, and sequences of them.

Each is checked, in a form that holds in compiled code too.
"""

from collections.abc import Callable, Iterator
from typing import Any

import autodiff as ad
from nn.arrays import as_list, is_nested
from nn.checks import checked

TOLERANCE = 1e-4  # In the total of some probabilities, which may have been rounded

Score = Callable[[list[Any], list[Any]], Any]


def numbers_in(y: Any) -> list[Any]:
    """A target as a list."""
    if isinstance(y, str):
        raise ValueError(f"a target is a number, such as a class index, not {y!r}")
    return as_list(y)


def label(y: Any, allowed: Any, rule: str) -> Any:
    """One label, which must be among those allowed."""
    labels = [y] if isinstance(y, str) else as_list(y)
    # While compiling there is no label to look at yet. `entry_at` checks it at every call.
    if len(labels) != 1 or (ad.is_known(labels[0]) and labels[0] not in allowed):
        raise ValueError(f"{rule}, not {y!r}" if isinstance(y, str) else f"{rule}, not {y}")
    return labels[0]


def class_index(y: list[Any], classes: int, owner: str) -> Any:
    """The one number in a target. Give it to `entry_at`, which checks it when compiled."""
    rule = f"{owner} takes a class index from 0 to {classes - 1}, or {classes} probabilities"
    return label(y[0] if len(y) == 1 else y, range(classes), rule)


def if_probabilities(x: Any, y: list[Any]) -> Any:
    """`x`, if the numbers in `y` are probabilities that add up to 1."""
    if is_nested(y):
        raise ValueError("the target is a list of rows, but the output is one vector")
    total, most_negative = ad.sum(y), ad.max([-p for p in y])
    x = checked(x, most_negative <= 0, lambda: f"a probability is negative: {-most_negative}")
    return checked(
        x,
        abs(total - 1) <= TOLERANCE,
        lambda: f"a target is a class index, or probabilities that add up to 1, not to {total}",
    )


def mean_over_positions(score: Score, z: Any, y: Any, ignore: float | None = None) -> Any:
    """The score of one vector of outputs, or its mean on a sequence, less the ignored positions."""

    def score_and_count(outputs: list[Any], target: list[Any]) -> tuple[Any, Any]:
        if ignore is None or len(target) != 1:
            return score(outputs, target), 1.0
        any_class = [ad.where(target[0] == ignore, 0, target[0])]
        return score(outputs, any_class), ad.where(target[0] == ignore, 0.0, 1.0)

    pairs = ad.map(score_and_count, *zip(*_positions(z, y), strict=True))
    scores, counted = zip(*pairs, strict=True)
    if ignore is None:
        return scores[0] if len(scores) == 1 else ad.mean(scores)
    count = ad.sum(counted)
    count = checked(count, count > 0, lambda: f"every target is ignored, as it is {ignore}")
    return ad.dot(counted, scores) / count


def _positions(z: Any, y: Any) -> Iterator[tuple[list[Any], list[Any]]]:
    """Each vector of outputs, with its target."""
    outputs, targets = as_list(z), numbers_in(y)
    if not outputs:
        raise ValueError("the output is an empty sequence")
    if not is_nested(outputs):
        yield outputs, targets
        return
    if len(outputs) != len(targets):
        raise ValueError(
            f"a sequence of {len(outputs)} outputs needs as many targets, not {len(targets)}"
        )
    for output, target in zip(outputs, targets, strict=True):
        yield from _positions(output, target)
