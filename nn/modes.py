"""Training and evaluation modes: setting them for a while, and who needs a batch to train."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np

import autodiff as ad
from nn.arrays import copy_of

_batches_required = ContextVar("batches_required", default=False)
# What takes a batch row by row. An instrument may set its own, to see into the loop's body.
mapper: ContextVar[Callable[..., ad.Rows]] = ContextVar("mapper", default=ad.map)


class HasMode(Protocol):
    """What this file needs of a `Module`."""

    training: bool

    def modules(self) -> Sequence[HasMode]:
        """This module and every module inside it."""


class UsesBatchStatistics:
    """Marks a module that, in training, must see all the rows of a batch at once."""


class MissedBatchError(ValueError):
    """Such a module was given one example alone, where a batch was required."""


def has_mode(module: HasMode) -> bool:
    """Whether `training` is its mode. A user's module may keep data or a method there."""
    return isinstance(module.training, (bool, np.bool_))


def is_training(model: HasMode) -> bool:
    """Whether a model is in training mode. One with no mode of its own goes by its parts."""
    if has_mode(model):
        return model.training
    return any(part.training for part in filter(has_mode, model.modules()))


def needs_whole_batches(model: HasMode) -> bool:
    """Whether a module in this one uses a batch's statistics, and is training."""
    return any(isinstance(part, UsesBatchStatistics) and part.training for part in model.modules())


def on_each_row(f: Callable[..., Any], *columns: Any) -> ad.Rows:
    """`ad.map`, with copies of the rows, which `f` may change."""
    return mapper.get()(lambda *row: f(*map(copy_of, row)), *columns)


def on_whole_batch(model: Callable[[Any], Any], rows: ad.Rows) -> ad.Rows:
    """The model's output for each row, from one call on numbers that each hold the whole batch."""
    try:
        return ad.lockstep(model, rows)
    except TypeError as error:
        error.add_note(
            "A module that holds a training BatchNorm is called once a batch, on ad.Batch numbers. "
            "To go row by row, define its batch(rows), and call the BatchNorm's batch(rows) there."
        )
        raise


@contextlib.contextmanager
def requiring_batches() -> Iterator[None]:
    """Inside, it is an error for a training BatchNorm to be given one example alone."""
    token = _batches_required.set(True)
    try:
        yield
    finally:
        _batches_required.reset(token)


def report_missed_batch(module: HasMode) -> None:
    """Called when a module that is training by batches gets one example alone."""
    if _batches_required.get():
        raise MissedBatchError(
            f"{module} is training, but is given one example at a time, so it never sees a batch. "
            "Keep it in an attribute of the model; in a batch(rows) of your own, call its "
            "batch(rows); or call its eval() to keep its statistics as they are"
        )


@contextlib.contextmanager
def in_mode(modules: Sequence[HasMode], training: bool) -> Iterator[None]:
    """Put the modules in one mode, and afterwards each back in its own."""
    changed = [module for module in filter(has_mode, modules) if module.training != training]
    inheriting = [module for module in changed if "training" not in vars(module)]
    try:
        for module in changed:
            module.training = training
        yield
    finally:
        for module in changed:
            module.training = not training
        for module in inheriting:  # To compiled code, a new attribute would be a change.
            vars(module).pop("training", None)
