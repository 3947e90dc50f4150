"""What may end training early: the user's `on_epoch`, and running out of `patience`."""

from collections.abc import Callable

import numpy as np

from nn import checks, modes
from nn.contents import Modules
from nn.snapshot import Snapshot, every_leaf
from nn.training.history import History
from nn.training.step import Task

OnEpoch = Callable[[History], object]


class Patience:
    """Keeps the weights of the epoch with the least validation loss, running statistics too."""

    def __init__(self, task: Task, epochs: int) -> None:
        self.epochs = checks.count("patience", epochs)
        self._leaves = every_leaf(task.model, task.parameters.values)
        self._buffers = [part.thing for part in Modules(task.model).buffers]
        self._best: Snapshot | None = None

    def has_run_out(self, history: History) -> bool:
        """Look at the epoch that has just ended."""
        waited = len(history.validation_loss) - (history.best_epoch or 0)
        if waited == 0:
            self._best = Snapshot(self._leaves, self._buffers)
        return waited >= self.epochs

    def restore(self) -> None:
        """Go back to the best weights."""
        if self._best is not None:
            self._best.restore()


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
