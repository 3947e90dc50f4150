"""Checking the data, and that the model and the loss suit it, before anything is changed."""

from __future__ import annotations

from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Value
from nn import checks, frames, modes
from nn.module import Module
from nn.snapshot import undisturbed
from nn.training.bad_rows import naming
from nn.training.metrics import Metrics, scores_of
from nn.training.ragged import Ragged, groups_of, is_ragged
from nn.training.step import Loss, own, rows_of


def inputs(X: Any, columns: frames.Names | None, name: str = "X") -> Any:
    """Examples, one a row, with a frame's `columns` in order. A flat list has a number a row."""
    rows = _checked(name, frames.by_name(X, columns, name))
    return rows[:, None] if not is_ragged(rows) and rows.ndim == 1 else rows


def examples(X: Any, y: Any, columns: frames.Names | None, prefix: str = "") -> tuple[Any, Any]:
    """Examples and their targets. A column of targets becomes flat, and whole numbers integers."""
    rows, targets = inputs(X, columns, f"{prefix}X"), _checked(f"{prefix}y", y)
    if len(rows) != len(targets):
        raise ValueError(f"{prefix}X has {len(rows)} rows, but {prefix}y has {len(targets)}")
    frames.check_same_order(X, y, prefix)
    if is_ragged(targets):
        return rows, targets
    if targets.shape[1:] == (1,):
        targets = targets[:, 0]
    whole = targets.ndim == 1 and np.all((targets % 1 == 0) & (abs(targets) < 2**31))
    return rows, targets.astype(int) if whole else targets


def _checked(name: str, data: Any) -> Any:
    """The rows as an array, or as `Ragged` if they differ in shape."""
    if getattr(data, "dtype", None) == np.dtype(object) and np.ndim(data) == 1:
        data = list(data)  # Such as a frame's column of lists
    try:
        return checks.finite_rows(name, data)
    except checks.UnevenRowsError:
        pass
    return Ragged(name, data)


def validation_examples(
    pair: Any, columns: frames.Names | None, target_columns: frames.Names | None
) -> tuple[Any, Any]:
    """The checked examples and targets, with the columns in the training data's order."""
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise ValueError("validation must be a pair (X, y)")
    X, y = pair
    frames.check_same_order(X, y, "validation ")
    if target_columns is not None and len(target_columns) > 1:
        y = frames.by_name(y, target_columns, "validation y")
    return examples(X, y, columns, "validation ")


def check_model(model: Any) -> None:
    """Refuse a model that is no module."""
    if not isinstance(model, Module):
        raise TypeError("the model must be an nn.Module; wrap a function in nn.Sequential")


def check_fit(
    model: Module,
    loss: Loss,
    X: Any,
    y: Any,
    prefix: str = "",
    output: Any = None,
    metrics: Metrics | None = None,
) -> Any:
    """Try the model on a row and the loss on the oddest targets, before anything is changed.

    It returns the model's output. Given one from before, it tries only the loss.
    """
    loss = _with_metrics(loss, metrics or {})
    if is_ragged(X, y):
        for rows in groups_of(X, y):
            _check_rows(model, loss, X[rows], y[rows], rows, _names(X, y, prefix))
        return None
    return _check_rows(model, loss, X, y, range(len(X)), _names(X, y, prefix), output)


def find_bad_row(
    model: Module, loss: Loss, X: Any, y: Any, rows: Any, metrics: Metrics | None = None
) -> None:
    """Raise an error that names the first of these rows that the model or the loss refuses."""
    loss = _with_metrics(loss, metrics or {})
    for row in rows:
        _check_rows(model, loss, X[[row]], y[[row]], [row], _names(X, y, ""))


def _with_metrics(loss: Loss, metrics: Metrics) -> Loss:
    """The loss, but it tries the metrics too."""
    if not callable(loss):
        raise TypeError(f"loss must be a function such as nn.cross_entropy, not {loss!r}")
    return lambda output, target: scores_of(loss, metrics, output, target)[0]


def _names(X: Any, y: Any, prefix: str) -> list[str]:
    """What an error calls the examples and the targets."""
    uneven = ", whose rows differ in shape"
    return [prefix + name + (uneven if is_ragged(x) else "") for name, x in (("X", X), ("y", y))]


def _check_rows(
    model: Module, loss: Loss, X: Any, y: Any, numbers: Any, names: list[str], output: Any = None
) -> Any:
    """`check_fit` on rows of one shape, which have these numbers in the user's data."""
    try:
        if output is None:
            output = _first_output(model, X, numbers, names[0])
        for row in _oddest_rows(y):
            with naming(numbers[row], names[1]):
                result = loss(output, rows_of(y[row : row + 1])[0])
            if not isinstance(result, Value):
                raise TypeError(
                    f"the loss must be one Value, not a {type(result).__name__}. "
                    "Compute it from the outputs themselves, not from their .data"
                )
    except ad.DomainError:
        pass  # No matter of shapes or labels: the step that meets it will report it.
    return output


def _oddest_rows(y: Any) -> list[int]:
    """The rows whose targets a loss is most likely to refuse."""
    if y.ndim > 1:
        return [0]
    nearest_zero, least_whole = abs(y).argmin(), (y % 1).argmax()
    return sorted({y.argmin(), y.argmax(), nearest_zero, least_whole})


def _first_output(model: Module, X: Any, numbers: Any, name: str) -> Any:
    """The output for the first row. A BatchNorm that would miss the batch says so here."""
    if modes.needs_whole_batches(model):
        with undisturbed(model), modes.requiring_batches(), naming(numbers[0], name):
            return model.batch(rows_of(X[[0, 0]]))[0]  # Twice, so that only it can be at fault
    with naming(numbers[0], name):
        if model._mixes_examples():
            return model(own(X[0]))
        with modes.requiring_batches():
            return model(own(X[0]))
