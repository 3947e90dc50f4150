"""Naming a row that the model or the loss refuses, and undoing the training that came before it.

Only the model knows which of a row's numbers are indexes, and only the loss which targets it takes.
Trying every row beforehand would cost an epoch. But the first epoch tries them all anyway.
"""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import autodiff as ad
from nn.snapshot import Snapshot, buffers_and_generators, every_leaf
from nn.training.step import Task


class RowError(ValueError, IndexError):
    """The model or the loss refused a row, with a ValueError or an IndexError."""


def is_refusal(error: Exception) -> bool:
    """Whether an error may be about a row. One of a more special kind must keep its type."""
    return type(error) in (ValueError, IndexError)


@contextlib.contextmanager
def naming(row: int, data: str | None) -> Iterator[None]:
    """Inside, a refusal is about this row, and says so if the data has a name."""
    try:
        yield
    except (ValueError, IndexError) as error:
        if data is None or not is_refusal(error):
            raise
        raise RowError(f"in row {row} of {data}: {error}") from error


@contextlib.contextmanager
def undoing(task: Task, shuffler: Any, unless: Callable[[], bool]) -> Iterator[None]:
    """Inside, a refused row undoes all the training so far."""
    model, optimizer = task.model, task.optimizer
    others = [shuffler, *vars(optimizer).values(), *buffers_and_generators(model)]
    numbers = Snapshot(every_leaf(model, task.parameters.values), others)
    columns, attributes = model.columns, _copies(vars(optimizer), optimizer.params)
    try:
        yield
    except RowError:
        if not unless():
            numbers.restore()
            if model.columns is not columns:
                model.columns = columns
            vars(optimizer).clear()
            vars(optimizer).update(attributes)
        raise


def _copies(attributes: dict[str, Any], params: list[ad.Value]) -> dict[str, Any]:
    """An optimiser's attributes, with copies of the containers that its `step` may fill."""
    containers = {
        name: x
        for name, x in attributes.items()
        if isinstance(x, (list, dict, np.ndarray)) and x is not params
    }
    if not containers:
        return dict(attributes)
    return attributes | copy.deepcopy(containers, {id(leaf): leaf for leaf in params})
