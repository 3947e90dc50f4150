"""`fit`: checking what was asked for, and setting up minibatch descent."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import autodiff as ad
from nn import checks, frames, modes
from nn.arrays import Floats
from nn.contents import Contents, leaves_in
from nn.initialisation import Rng, generator
from nn.losses import weights_of
from nn.module import Module
from nn.optimisers import Optimizer, norm_limit
from nn.snapshot import on_trial
from nn.training import data, ragged
from nn.training.bad_rows import undoing
from nn.training.compiled import Compile, Compiler
from nn.training.epochs import run_epochs
from nn.training.history import History
from nn.training.metrics import Metric, Metrics, named, scores_of
from nn.training.programs import identity
from nn.training.progress import Progress
from nn.training.ragged_trainer import RaggedTrainer
from nn.training.step import Loss, Task, batch_sizes
from nn.training.stopping import OnEpoch, Patience
from nn.training.trainer import Trainer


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
    metrics: Iterable[Metric] | Metrics = (),
    on_epoch: OnEpoch | None = None,
    patience: int | None = None,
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
        metrics: Functions like a loss, in a list or by name, whose means go in the history.
        on_epoch: Called with the history after each epoch. It stops training by returning True.
        patience: Stop after so many epochs with no better validation loss. The model then gets
            its best weights back, as it does if training ends sooner.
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
    if patience is not None and validation is None:
        raise ValueError("patience goes by the validation loss, so it needs validation=(X, y)")
    if on_epoch is not None and not callable(on_epoch):
        raise TypeError(f"on_epoch must be a function of the history, not {on_epoch!r}")

    # If the model is training already, any part that is not was frozen on purpose.
    with modes.in_mode([] if modes.is_training(model) else model.modules(), training=True):
        sizes = batch_sizes(model, len(X), batch_size)
        if min(sizes) == 1 and modes.needs_whole_batches(model):
            cause = "X has one row" if len(X) == 1 else "batch_size is 1"
            raise ValueError(
                f"{cause}, but a BatchNorm needs two rows or more in a batch, as one has no "
                "variance. Use more rows at a time, a LayerNorm, or the BatchNorm's eval()"
            )
        parameters = ad.Leaves(_parameters(model, loss, optimizer))
        decay = _decay(model, optimizer, weight_decay)
        clip = None if clip is None else float(norm_limit(clip))
        task = Task(model, parameters, loss, optimizer, decay, clip, named(metrics))
        compiler = Compiler(compile)
        waiting = None if patience is None else Patience(task, patience)
        shuffler = generator(rng) if shuffle else None
        kind = RaggedTrainer if ragged.is_ragged(X, y) else Trainer
        trainer = kind(task, X, y, compiler, sizes, epochs)
        with undoing(task, shuffler, unless=lambda: trainer.has_met_every_row):
            with trainer.training():
                # If the trial drew numbers, a resumed run would differ from an unbroken one.
                with on_trial(model):
                    trainer.check()
                    if validation is not None:
                        with modes.in_mode(model.modules(), training=False):
                            data.check_fit(
                                model, loss, *validation, "validation ", metrics=task.metrics
                            )
                frames.keep_columns(model, columns)
                trainer.prepare(epochs)
                validate = validation and _validator(task, compiler, epochs, *validation)
            report = Progress(epochs, len(trainer.sizes), progress)
            try:
                return run_epochs(trainer, shuffler, validate, report, on_epoch, waiting)
            except BaseException:
                parameters.grad = 0.0  # As every whole step leaves them
                raise
            finally:
                report.bar.close()


def _validator(
    task: Task, compiler: Compiler, epochs: int, X: Floats, y: Any
) -> Callable[[], Floats]:
    """A function that gives the mean loss and metrics on this data, in evaluation mode."""
    model, loss, metrics, modules = task.model, task.loss, task.metrics, task.model.modules()

    def scores(x: Any, target: Any) -> list[Any]:
        return scores_of(loss, metrics, model(x), target)

    with modes.in_mode(modules, training=False):
        key = "validate", *map(identity, [loss, *metrics.values()])
        on_every_row = compiler.mapper(
            model, key, scores, X, y, times=epochs, name="validation data"
        )

    def validate() -> Floats:
        with modes.in_mode(modules, training=False):
            return np.asarray(on_every_row().mean(axis=0))

    return validate


def _parameters(model: Module, loss: Loss, optimizer: Optimizer) -> list[ad.Value]:
    """The model's parameters, and then any others of the optimiser's, which the loss must hold."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            "optimizer must be an nn.Optimizer, such as nn.SGD(model.parameters(), lr=0.1)"
        )
    parameters = list(model.parameters())  # A subclass's may yield them, as PyTorch's does.
    own = set(parameters)
    others = [parameter for parameter in optimizer.params if parameter not in own]
    if others and not set(others) <= _held_by(loss, model):
        raise ValueError(
            "the optimiser holds another model's parameters: "
            "make a new one from this model's parameters(), and any that the loss holds"
        )
    return [*parameters, *others]


def _held_by(loss: Loss, model: Module) -> set[ad.Value]:
    """The leaves that a loss holds or reads, less the model's own."""
    holder = Module()
    vars(holder).update(loss=loss, method=type(loss).__call__)
    return set(Contents(holder).parameters()) - set(leaves_in(Contents(model).groups))


def _decay(model: Module, optimizer: Optimizer, lam: float) -> ad.Buffer | None:
    """The weight decay of each of the optimiser's parameters. Those of the loss have none."""
    lam = checks.amount("weight_decay", lam)
    if not lam:
        return None
    weights = set(weights_of(model))
    return ad.Buffer([lam if parameter in weights else 0.0 for parameter in optimizer.params])
