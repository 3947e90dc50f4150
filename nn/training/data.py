"""Checking the data, and that the model and the loss suit it, before anything is changed."""

from __future__ import annotations

from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Value
from nn import checks, frames, modes
from nn.arrays import Floats
from nn.module import Module, undisturbed
from nn.training.metrics import Metrics, measure
from nn.training.step import Loss, rows_of


def inputs(X: Any, columns: frames.Names | None, name: str = "X") -> Floats:
    """Examples, one a row, with a frame's `columns` in order. A flat list has a number a row."""
    rows = checks.finite_array(name, frames.by_name(X, columns, name))
    return rows[:, None] if rows.ndim == 1 else rows


def examples(X: Any, y: Any, columns: frames.Names | None, prefix: str = "") -> tuple[Floats, Any]:
    """Examples and their targets. A column of targets becomes flat, and whole numbers integers."""
    rows, targets = inputs(X, columns, f"{prefix}X"), checks.finite_array(f"{prefix}y", y)
    if len(rows) != len(targets):
        raise ValueError(f"{prefix}X has {len(rows)} rows, but {prefix}y has {len(targets)}")
    frames.check_same_order(X, y, prefix)
    if targets.shape[1:] == (1,):
        targets = targets[:, 0]
    whole = targets.ndim == 1 and np.all((targets % 1 == 0) & (abs(targets) < 2**31))
    return rows, targets.astype(int) if whole else targets


def validation_examples(
    pair: Any, columns: frames.Names | None, target_columns: frames.Names | None
) -> tuple[Floats, Any]:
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
    X: Floats,
    y: Any,
    prefix: str = "",
    output: Any = None,
    metrics: Metrics | None = None,
) -> Any:
    """Try the model on a row and the loss on the oddest targets, before anything is changed.

    It returns the model's output. Given one from before, it tries only the loss.
    """
    if not callable(loss):
        raise TypeError(f"loss must be a function such as nn.cross_entropy, not {loss!r}")
    try:
        output = _first_output(model, X) if output is None else output
        for row in _oddest_rows(y):
            try:
                measure(metrics or {}, output, rows_of(y[row : row + 1])[0])
                result = loss(output, rows_of(y[row : row + 1])[0])
            except (ValueError, IndexError) as error:
                raise ValueError(f"in row {row} of {prefix}y: {error}") from error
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


def _first_output(model: Module, X: Floats) -> Any:
    """The output for the first row. A BatchNorm that would miss the batch says so here."""
    if not model._mixes_examples():
        with modes.requiring_batches():
            return model(X[0].copy())
    if modes.needs_whole_batches(model):
        with undisturbed(model), modes.requiring_batches():
            return model.batch(rows_of(X[:2]))[0]
    return model(X[0].copy())
