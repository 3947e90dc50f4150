"""What may end training early: the user's `on_epoch`, and running out of `patience`."""

from collections.abc import Callable
from typing import Any

import numpy as np

import autodiff as ad
from nn import checks, modes
from nn.module import leaves_in, state_of
from nn.training.history import History
from nn.training.step import Task

OnEpoch = Callable[[History], object]


class Patience:
    """Keeps the weights of the epoch with the least validation loss, running statistics too."""

    def __init__(self, task: Task, epochs: int) -> None:
        self.epochs = checks.count("patience", epochs)
        leaves = [*task.parameters.values, *leaves_in(state_of(task.model).values())]
        self._leaves = ad.Leaves(dict.fromkeys(leaves))
        self._best: Any = None

    def has_run_out(self, history: History) -> bool:
        """Look at the epoch that has just ended."""
        waited = len(history.validation_loss) - (history.best_epoch or 0)
        if waited == 0:
            self._best = self._leaves.data
        return waited >= self.epochs

    def restore(self) -> None:
        """Go back to the best weights."""
        if self._best is not None:
            self._leaves.data = self._best


def asks_to_stop(on_epoch: OnEpoch, history: History, model: modes.HasMode) -> bool:
    """Call `on_epoch`. Only True stops, so `lambda history: log.write(...)` does not."""
    training = [part for part in filter(modes.has_mode, model.modules()) if part.training]
    try:
        answer = on_epoch(history)
    finally:
        if not modes.is_training(model):  # It called eval(), as to draw a sample.
            for part in training:
                part.training = True
    return isinstance(answer, (bool, np.bool_)) and bool(answer)
