"""`fit`: minibatch descent, epoch by epoch."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import autodiff as ad
from nn import checks, frames, modes
from nn.arrays import Floats
from nn.initialisation import Rng, generator
from nn.losses import weights_of
from nn.module import Module
from nn.optimisers import Optimizer, norm_limit
from nn.training import data
from nn.training.compiled import Compile, Compiler
from nn.training.history import History
from nn.training.programs import identity
from nn.training.progress import Progress
from nn.training.step import Loss, Task, batch_sizes
from nn.training.trainer import Trainer

ROWS_AT_ONCE = 2**16


def fit(
    model: Module,
    X: Any,
    y: Any,
    *,
    loss: Loss,
    optimizer: Optimizer,
    epochs: int,
    batch_size: int = 32,
    weight_decay: float = 0,
    clip: float | None = None,
    validation: tuple[Any, Any] | None = None,
    shuffle: bool = True,
    rng: Rng = None,
    compile: Compile = True,
    progress: bool = True,
) -> History:
    """Train a model by minibatch descent on the mean of `loss(model(x), y)`.

    Args:
        weight_decay: λ, for the penalty (λ/2) Σ w² over the weights.
        clip: The largest norm allowed to a step's gradient, the penalty's included.
        validation: A pair (X, y), whose mean loss is measured after each epoch.
        rng: A seed or a Generator for the shuffling.
        compile: False runs every step on the recorded graph: the same result, far more slowly.
            "numpy" or "native" names the compiler's back end.

    The model trains, and then goes back to the mode that it was in. A part that was put in `eval()`
    on its own stays so. A data frame's column names are kept in `model.columns`.

    Bad input changes nothing. If training diverges or is interrupted, the model keeps the last
    finite parameters that it reached.

    >>> import nn
    >>> model = nn.MLP(1, [1], rng=0)
    >>> sgd = nn.SGD(model.parameters(), lr=0.1)
    >>> fit(model, [0, 1, 2], [1, 3, 5], loss=nn.squared_error, optimizer=sgd, epochs=300)
    History(300 epochs, loss ...)
    >>> nn.predict(model, [10]).round(2)
    array([[21.]])
    """
    data.check_model(model)
    columns = frames.columns_of(model) or frames.names_of(X)
    if validation is not None:
        validation = data.validation_examples(validation, columns, frames.names_of(y))
    X, y = data.examples(X, y, columns)
    epochs = checks.count("epochs", epochs, least=0)
    batch_size = checks.count("batch_size", batch_size)

    # If the model is training already, any part that is not was frozen on purpose.
    with modes.in_mode([] if modes.is_training(model) else model.modules(), training=True):
        sizes = batch_sizes(model, len(X), batch_size)
        if min(sizes) == 1 and modes.needs_whole_batches(model):
            cause = "X has one row" if len(X) == 1 else "batch_size is 1"
            raise ValueError(
                f"{cause}, but a BatchNorm needs two rows or more in a batch, as one has no "
                "variance. Use more rows at a time, a LayerNorm, or the BatchNorm's eval()"
            )
        parameters = ad.Leaves(model.parameters())
        decay = _decay(model, parameters.values, optimizer, weight_decay)
        clip = None if clip is None else float(norm_limit(clip))
        task, compiler = Task(model, parameters, loss, optimizer, decay, clip), Compiler(compile)
        shuffler = generator(rng) if shuffle else None
        trainer = Trainer(task, X, y, compiler, sizes, epochs)
        with trainer.training():
            trainer.check()
            if validation is not None:
                with modes.in_mode(model.modules(), training=False):
                    data.check_fit(model, loss, *validation, prefix="validation ")
            frames.keep_columns(model, columns)
            trainer.prepare()
            validate = validation and _validator(model, loss, compiler, epochs, *validation)
            report = Progress(epochs, len(sizes), progress)
            try:
                return _train(trainer, shuffler, validate, report)
            except BaseException:
                parameters.grad = 0.0  # As every whole step leaves them
                raise
            finally:
                report.bar.close()


def _train(
    trainer: Trainer,
    shuffler: np.random.Generator | None,
    validate: Callable[[], float] | None,
    report: Progress,
) -> History:
    """Run every epoch."""
    history, sizes = History(), trainer.sizes
    count, steps = sum(sizes), len(sizes)
    shares = np.array(sizes) / count
    while (left := trainer.epochs - len(history.loss)) > 0:
        # Short epochs go to the compiled code many at a time, unless it might use the shuffler.
        at_once = max(1, ROWS_AT_ONCE // count) if trainer.may_pad and not validate else 1
        batches = _batches(sizes, min(left, at_once), shuffler)
        losses, done = np.empty(len(batches)), 0
        while done < len(batches):
            try:
                new = trainer.run(batches[done:])
            except ad.DomainError as error:
                raise _failure(trainer.taken, math.ceil(trainer.taken / steps), error) from None
            losses[done : done + len(new)] = new
            done += len(new)
            report.bar.update(len(new))
        history.loss += (losses.reshape(-1, steps) @ shares).tolist()
        if validate:
            try:
                history.validation_loss.append(validate())
            except ad.DomainError as error:
                cause = f"on the validation data, {error}"
                raise _failure(trainer.taken, len(history.loss), cause) from None
        report.show(history.loss, history.validation_loss)
    return history


def _batches(sizes: list[int], epochs: int, shuffler: np.random.Generator | None) -> Any:
    """The row numbers of each step of some epochs. Batches shorter than the longest end in -1s."""
    orders = np.tile(np.arange(sum(sizes)), (epochs, 1))
    if shuffler is not None:
        shuffler.permuted(orders, axis=1, out=orders)
    if sizes[-1] == sizes[0]:  # Only the last can differ.
        return orders.reshape(-1, sizes[0])
    size_of_each_step = np.tile(sizes, epochs)
    filled = np.arange(max(sizes)) < size_of_each_step[:, None]
    batches = np.full(filled.shape, -1)
    batches[filled] = orders.ravel()
    return batches


def _validator(
    model: Module, loss: Loss, compiler: Compiler, epochs: int, X: Floats, y: Any
) -> Callable[[], float]:
    """A function that gives the mean loss on this data, with the model in evaluation mode."""
    modules = model.modules()
    with modes.in_mode(modules, training=False):
        key = "validate", identity(loss)
        losses = compiler.mapper(model, key, lambda x, y: loss(model(x), y), X, y, times=epochs)

    def validate() -> float:
        with modes.in_mode(modules, training=False):
            return float(losses().mean())

    return validate


def _decay(
    model: Module, parameters: list[ad.Value], optimizer: Optimizer, lam: float
) -> ad.Buffer | None:
    """The weight decay of each of the optimiser's parameters, which must be the model's own."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            "optimizer must be an nn.Optimizer, such as nn.SGD(model.parameters(), lr=0.1)"
        )
    if not set(optimizer.params) <= set(parameters):
        raise ValueError(
            "the optimiser holds another model's parameters: "
            "make a new one from this model's parameters()"
        )
    lam = checks.amount("weight_decay", lam)
    if not lam:
        return None
    weights = set(weights_of(model))
    return ad.Buffer([lam if parameter in weights else 0.0 for parameter in optimizer.params])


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
