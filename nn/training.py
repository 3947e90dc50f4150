"""Fitting a model to data, and what it then predicts."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

import autodiff as ad
from nn import checks, plots
from nn.arrays import Floats
from nn.compiled import Compile, Compiler, Trainer
from nn.initialisation import Rng, generator
from nn.losses import weights_of
from nn.module import Module
from nn.optimisers import Optimizer, clipping_factor
from nn.progress import Progress
from nn.recorded import Loss, Task, check_fit, map_rows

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
        return plots.plot_losses(self.loss, self.validation_loss, ax, label)

    def __repr__(self) -> str:
        change = f", loss {self.loss[0]:.4g} → {self.loss[-1]:.4g}" if self.loss else ""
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
    X, y = checks.examples(X, y)
    check_fit(model, loss, X, y)
    if validation is not None:
        if not isinstance(validation, (tuple, list)) or len(validation) != 2:
            raise ValueError("validation must be a pair (X, y)")
        validation = checks.examples(*validation, prefix="validation ")
        check_fit(model, loss, *validation, prefix="validation ")
    epochs = checks.count("epochs", epochs, least=0)
    batch_size = min(checks.count("batch_size", batch_size), len(X))
    task = Task(model, X, y, loss, optimizer, _decay(model, optimizer, weight_decay), clip)
    if clip is not None:
        clipping_factor(1.0, clip)
    shuffler = generator(rng) if shuffle else None

    compiler = Compiler(compile, model, loss)
    trainer = Trainer(task, compiler, batch_size, epochs)
    validate = validation and compiler.mapper(lambda x, y: loss(model(x), y), *validation)
    history = History()
    steps = math.ceil(len(X) / batch_size)
    report = Progress(epochs, steps, progress)
    try:
        while (left := epochs - len(history.loss)) > 0:
            # Short epochs go to the compiled code many at a time.
            at_once = 1 if validate or not compiler.enabled else max(1, ROWS_AT_ONCE // len(X))
            batches = _batches(len(X), batch_size, min(left, at_once), shuffler)
            losses, done = np.empty(len(batches)), 0
            while done < len(batches):
                try:
                    new = trainer.run(batches[done:])
                except ad.DomainError as error:
                    raise _failure(trainer.taken, math.ceil(trainer.taken / steps), error) from None
                losses[done : done + len(new)] = new
                done += len(new)
                report.bar.update(len(new))
            shares = (batches[:steps] >= 0).sum(axis=1) / len(X)
            history.loss += (losses.reshape(-1, steps) @ shares).tolist()
            if validate:
                trainer.write_back()
                try:
                    history.validation_loss.append(float(validate().mean()))
                except ad.DomainError as error:
                    cause = f"on the validation data, {error}"
                    raise _failure(trainer.taken, len(history.loss), cause) from None
            report.show(history.loss, history.validation_loss)
    finally:
        trainer.write_back()
        model.zero_grad()
        report.bar.close()
    return history


def predict(model: Module, X: Any, *, compile: Compile = True) -> Floats:
    """The model's raw outputs for each row of `X`, as a float array of shape (rows, outputs)."""
    rows = checks.inputs(X)
    try:
        first = map_rows(model, rows[:1])  # A mistake in the shapes is no reason to stop compiling.
    except ValueError as error:
        if np.ndim(X) > 1:
            raise
        raise ValueError(f"{error}. X holds many rows: for one example, pass [x]") from None
    return first if len(rows) == 1 else Compiler(compile, model).mapper(model, rows)()


def plot_decision_boundary(model: Module, X: Any, y: Any, ax: Axes | None = None) -> Axes:
    """Plot a two-input classifier's regions under the data, and return the axes.

    A model with one output is split at 0; one with several picks its largest.
    """
    X, y = checks.examples(X, y)
    if X.shape[1:] != (2,):
        raise ValueError(
            f"a decision boundary needs rows of two inputs, not of shape {X.shape[1:]}"
        )
    return plots.plot_regions(lambda grid: predict(model, grid), X, y, ax)


def _batches(count: int, size: int, epochs: int, shuffler: np.random.Generator | None) -> Any:
    """The row numbers of each step of some epochs. An epoch's short last batch ends in -1s."""
    orders = np.full((epochs, math.ceil(count / size) * size), -1)
    orders[:, :count] = np.arange(count)
    if shuffler is not None:
        shuffler.permuted(orders[:, :count], axis=1, out=orders[:, :count])
    return orders.reshape(-1, size)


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
