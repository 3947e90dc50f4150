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
from nn.module import leaves_in, state_of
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
    start = _Start(task, shuffler)
    try:
        yield
    except RowError:
        if not unless():
            start.restore()
        raise


class _Start:
    """All that training changes, as it is now."""

    def __init__(self, task: Task, shuffler: Any) -> None:
        model, optimizer = task.model, task.optimizer
        self._model, self._optimizer, self._columns = model, optimizer, model.columns
        leaves = [*task.parameters.values, *leaves_in(state_of(model).values())]
        self._leaves = ad.Leaves(dict.fromkeys(leaves))
        self._numbers = self._leaves.data, self._leaves.grad
        self._attributes = _copies(vars(optimizer), optimizer.params)
        held = [
            shuffler,
            *(x for part in (optimizer, *model.modules()) for x in vars(part).values()),
        ]
        self._buffers = [(x, x.numbers.copy()) for x in held if isinstance(x, ad.Buffer)]
        generators = [x.bit_generator for x in held if isinstance(x, np.random.Generator)]
        self._generators = [(generator, generator.state) for generator in generators]

    def restore(self) -> None:
        """Put it all back."""
        self._leaves.data, self._leaves.grad = self._numbers
        if self._model.columns is not self._columns:
            self._model.columns = self._columns
        vars(self._optimizer).clear()
        vars(self._optimizer).update(self._attributes)
        for buffer, numbers in self._buffers:
            buffer.data = numbers
        for generator, state in self._generators:
            generator.state = state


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
