"""Fitting a model to data, and what it then predicts."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

import autodiff as ad
from nn import charts, checks, frames, modes
from nn.arrays import Floats
from nn.initialisation import Rng, generator
from nn.losses import weights_of
from nn.module import Module
from nn.optimisers import Optimizer, clipping_factor
from nn.training.compiled import Compile, Compiler, Trainer
from nn.training.progress import Progress
from nn.training.step import Loss, Task, batch_sizes, check_fit, check_model, map_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ROWS_AT_ONCE = 2**16


@dataclass(repr=False)
class History:
    """How training went.

    Attributes:
        loss: Each epoch's mean loss over its batches, without the weight decay.
        validation_loss: The mean loss on the validation data after each epoch, if it was given.
    """

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)

    def plot(self, ax: Axes | None = None, label: str = "") -> Axes:
        """Plot the losses against the epoch, and return the axes."""
        return charts.plot_losses(self.loss, self.validation_loss, ax, label)

    def __repr__(self) -> str:
        change = f", loss {self.loss[0]:.4g} -> {self.loss[-1]:.4g}" if self.loss else ""
        return f"History({len(self.loss)} epochs{change})"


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
    >>> predict(model, [10]).round(2)
    array([[21.]])
    """
    check_model(model)
    columns = model.columns or frames.names_of(X)
    if validation is not None:
        validation = _validation_data(validation, columns, frames.names_of(y))
    X, y = checks.examples(X, y, columns)
    epochs = checks.count("epochs", epochs, least=0)
    batch_size = checks.count("batch_size", batch_size)

    # If the model is training already, any part that is not was frozen on purpose.
    with modes.in_mode([] if model.training else model.modules(), training=True):
        sizes = batch_sizes(model, len(X), batch_size)
        if min(sizes) == 1 and modes.needs_whole_batches(model):
            cause = "X has one row" if len(X) == 1 else "batch_size is 1"
            raise ValueError(
                f"{cause}, but a BatchNorm needs two rows or more in a batch, as one has no "
                "variance. Use more rows at a time, a LayerNorm, or the BatchNorm's eval()"
            )
        check_fit(model, loss, X, y)
        compiler = Compiler(compile, model, loss)
        task = Task(model, X, y, loss, optimizer, _decay(model, optimizer, weight_decay), clip)
        if clip is not None:
            clipping_factor(1.0, clip)
        shuffler = generator(rng) if shuffle else None
        validate = None if validation is None else _validator(model, loss, compiler, *validation)

        trainer = Trainer(task, compiler, sizes[0], epochs)
        report = Progress(epochs, len(sizes), progress)
        model.columns = columns
        try:
            return _train(trainer, sizes, shuffler, validate, report)
        finally:
            trainer.write_back()
            model.zero_grad()
            report.bar.close()


def predict(model: Module, X: Any, *, compile: Compile = True) -> Floats:
    """The model's raw outputs for each row of `X`, as a float array of shape (rows, outputs).

    The model is in evaluation mode meanwhile. A data frame's columns go by name.
    """
    rows = checks.inputs(X, _columns_of(model))
    with modes.in_mode(model.modules() if isinstance(model, Module) else [], training=False):
        try:
            first = map_rows(model, rows[:1])  # A mistake in shapes is no reason to stop compiling.
        except ValueError as error:
            if np.ndim(X) > 1:
                raise
            raise ValueError(f"{error}. X holds many rows: for one example, pass [x]") from None
        return first if len(rows) == 1 else Compiler(compile, model).mapper(model, rows)()


def plot_decision_boundary(model: Module, X: Any, y: Any, ax: Axes | None = None) -> Axes:
    """Plot a two-input classifier's regions under the data, and return the axes.

    A model with one output is split at 0; one with several picks its largest.
    """
    X, y = checks.examples(X, y, _columns_of(model))
    if X.shape[1:] != (2,):
        raise ValueError(
            f"a decision boundary needs rows of two inputs, not of shape {X.shape[1:]}"
        )
    return charts.plot_regions(lambda grid: predict(model, grid), X, y, ax)


def _train(
    trainer: Trainer,
    sizes: list[int],
    shuffler: np.random.Generator | None,
    validate: Callable[[], float] | None,
    report: Progress,
) -> History:
    """Run every epoch, in batches of these sizes."""
    history = History()
    count, steps = sum(sizes), len(sizes)
    shares = np.array(sizes) / count
    while (left := trainer.epochs - len(history.loss)) > 0:
        # Short epochs go to the compiled code many at a time.
        at_once = 1 if validate or not trainer.compiler.enabled else max(1, ROWS_AT_ONCE // count)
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
            trainer.write_back()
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
    filled = np.arange(max(sizes)) < np.array(sizes * epochs)[:, None]
    batches = np.full(filled.shape, -1)
    batches[filled] = orders.ravel()
    return batches


def _columns_of(model: Any) -> frames.Names | None:
    return model.columns if isinstance(model, Module) else None


def _validation_data(
    pair: Any, columns: frames.Names | None, target_columns: frames.Names | None
) -> tuple[Floats, Any]:
    """The checked examples and targets, with the columns in the training data's order."""
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise ValueError("validation must be a pair (X, y)")
    X, y = pair
    frames.check_same_order(X, y, "validation ")
    if target_columns is not None and len(target_columns) > 1:
        y = frames.by_name(y, target_columns, "validation y")
    return checks.examples(X, y, columns, "validation ")


def _validator(
    model: Module, loss: Loss, compiler: Compiler, X: Floats, y: Any
) -> Callable[[], float]:
    """A function that gives the mean loss on this data, with the model in evaluation mode."""
    modules = model.modules()
    with modes.in_mode(modules, training=False):
        check_fit(model, loss, X, y, prefix="validation ")
        losses = compiler.mapper(lambda x, y: loss(model(x), y), X, y)

    def validate() -> float:
        with modes.in_mode(modules, training=False):
            return float(losses().mean())

    return validate


def _decay(model: Module, optimizer: Optimizer, lam: float) -> list[float]:
    """The weight decay of each of the optimiser's parameters, which must be the model's own."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            "optimizer must be an nn.Optimizer, such as nn.SGD(model.parameters(), lr=0.1)"
        )
    if not set(optimizer.params) <= set(model.parameters()):
        raise ValueError(
            "the optimiser holds another model's parameters: "
            "make a new one from this model's parameters()"
        )
    lam = checks.amount("weight_decay", lam)
    weights = set(weights_of(model)) if lam else set()
    return [lam if parameter in weights else 0.0 for parameter in optimizer.params]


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
