"""The loop over the epochs: their batches, their record in the history, and when to stop."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import autodiff as ad
from nn.arrays import Floats
from nn.training.history import History
from nn.training.progress import Progress
from nn.training.stopping import OnEpoch, Patience, asks_to_stop
from nn.training.trainer import Trainer

ROWS_AT_ONCE = 2**16


def run_epochs(
    trainer: Trainer,
    shuffler: np.random.Generator | None,
    validate: Callable[[], Floats] | None,
    report: Progress,
    on_epoch: OnEpoch | None,
    patience: Patience | None,
) -> History:
    """Run every epoch, or until `on_epoch` or `patience` says to stop."""
    names, stop = list(trainer.task.metrics), False
    history = History(metrics={name: [] for name in names})
    history.validation_metrics = {name: [] for name in names if validate}
    with contextlib.ExitStack() as training:
        training.enter_context(trainer.training())
        while not stop and (left := trainer.epochs - len(history.loss)) > 0:
            if on_epoch is not None and history.loss:
                training.enter_context(trainer.training())
                trainer.prepare(left)
            # Short epochs go to the compiled code many at a time, unless it might use the shuffler.
            is_unwatched = trainer.may_pad and not validate and on_epoch is None
            at_once = max(1, ROWS_AT_ONCE // sum(trainer.sizes)) if is_unwatched else 1
            means = _train(trainer, min(left, at_once), shuffler, report)
            _extend([history.loss, *map(history.metrics.get, names)], means)
            if validate:
                _validate(validate, history, names, trainer.taken)
            trainer.has_met_every_row = True
            report.show(history)
            stop = patience is not None and patience.has_run_out(history)
            if on_epoch is not None:
                training.close()  # The optimiser is the user's again, and anything may change.
                stop |= asks_to_stop(on_epoch, history, trainer.task.model)
                trainer.plan()
    if patience is not None:
        patience.restore()
    report.finish(history, restored=patience is not None)
    return history


def _train(
    trainer: Trainer, epochs: int, shuffler: np.random.Generator | None, report: Progress
) -> Floats:
    """Run some epochs. Return a row of their mean losses, and then a row for each metric."""
    sizes, steps = trainer.sizes, len(trainer.sizes)
    batches = _batches(trainer, epochs, shuffler)
    scores, done = np.empty((1 + len(trainer.task.metrics), len(batches))), 0
    while done < len(batches):
        try:
            new = trainer.run(batches[done:])
        except ad.DomainError as error:
            raise _failure(trainer.taken, math.ceil(trainer.taken / steps), error) from None
        except (ValueError, IndexError):
            trainer.find_bad_row(batches[done:])
            raise
        scores[:, done : done + len(new)] = np.transpose(new)
        done += len(new)
        report.bar.update(len(new))
    shares = np.array(sizes) / sum(sizes)
    return np.array([row.reshape(epochs, steps) @ shares for row in scores])


def _validate(
    validate: Callable[[], Floats], history: History, names: list[str], step: int
) -> None:
    """Add the validation loss and metrics to the history."""
    try:
        means = validate()
    except ad.DomainError as error:
        raise _failure(step, len(history.loss), f"on the validation data, {error}") from None
    _extend([history.validation_loss, *map(history.validation_metrics.get, names)], means[:, None])


def _extend(curves: list[Any], rows: Floats) -> None:
    for curve, row in zip(curves, rows.tolist(), strict=True):
        curve.extend(row)


def _batches(trainer: Trainer, epochs: int, shuffler: np.random.Generator | None) -> Any:
    """The row numbers of each step of some epochs. Batches shorter than the longest end in -1s."""
    sizes = trainer.sizes
    orders = np.tile(np.arange(sum(sizes)), (epochs, 1))
    if shuffler is not None:
        shuffler.permuted(orders, axis=1, out=orders)
    orders = trainer.arranged(orders)
    if min(sizes) == max(sizes):
        return orders.reshape(-1, sizes[0])
    size_of_each_step = np.tile(sizes, epochs)
    filled = np.arange(max(sizes)) < size_of_each_step[:, None]
    batches = np.full(filled.shape, -1)
    batches[filled] = orders.ravel()
    return batches


def _failure(step: int, epoch: int, cause: object) -> ad.DomainError:
    if step == 1:
        return ad.DomainError(
            f"training failed at step 1: {cause}. Check that the loss is defined for any output "
            "(those of nn take raw outputs), and that the inputs and the learning rate are not huge"
        )
    return ad.DomainError(
        f"training diverged at step {step} (epoch {epoch}): {cause}. The model keeps its last "
        "finite parameters. Start again with a lower learning rate (lr), with clip=1.0, with "
        "smaller first weights (init='he' or 'xavier'), or with the inputs scaled to about 1"
    )
