"""One step of training. `fit` calls it as it stands, or compiles it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import autodiff as ad
from nn import modes
from nn.integers import for_a_model
from nn.module import Module, outputs_of
from nn.optimisers import Optimizer, clip_grad_norm
from nn.training.metrics import Metrics, scores_of

Loss = Callable[[Any, Any], Any]


@dataclass
class Task:
    """What `fit` was asked to do.

    Attributes:
        parameters: All of the model's, and those of the loss that the optimiser holds.
        decay: The weight decay of each of the optimiser's parameters, if any has one.
    """

    model: Module
    parameters: ad.Leaves
    loss: Loss
    optimizer: Optimizer
    decay: ad.Buffer | None
    clip: float | None
    metrics: Metrics = field(default_factory=dict)

    # Were it named `step`, as the optimiser's is, a compiled `update` would watch the whole model.
    def learn(self, X: Any, y: Any, shares: Any) -> Any:
        """Take one step on a batch, and return its loss. For the mean, each share is 1 / rows."""
        self.optimizer.zero_grad()
        loss = self.add_gradient(X, y, shares)
        self.update()
        return loss

    def add_gradient(self, X: Any, y: Any, shares: Any) -> Any:
        """Add the gradient of these rows' part of the loss to each `.grad`. Return that part.

        With metrics, it is the first of a list, and their parts follow.
        """
        if not self.metrics:
            loss = ad.dot(shares.tolist(), losses_of(self.model, self.loss, X, y))
            loss.backward()
            return loss.data
        scores = functools.partial(scores_of, self.loss, self.metrics)
        columns = zip(*losses_of(self.model, scores, X, y), strict=True)
        parts = [ad.dot(shares.tolist(), column) for column in columns]
        parts[0].backward()
        return [part.data if isinstance(part, ad.Value) else part for part in parts]

    def update(self) -> None:
        """Turn the gradients into new parameters, and clear them."""
        if self.decay is not None:
            leaves = ad.Leaves(self.optimizer.params)
            leaves.grad += self.decay.data * leaves.data
        if self.clip is not None:
            clip_grad_norm(self.optimizer.params, self.clip)
        self.optimizer.step()
        self.parameters.grad = 0.0


def losses_of(model: Module, loss: Loss, X: Any, y: Any) -> list[Any]:
    """The loss of each row of a training batch."""
    targets = y.tolist() if y.ndim == 1 else y
    with modes.requiring_batches():
        if model._mixes_examples():
            outputs = outputs_of(model, _rows(X))
            return list(modes.on_each_row(lambda z, target: loss(z, own(target)), outputs, targets))
        return list(ad.map(lambda x, target: loss(model(own(x)), own(target)), X, targets))


def _rows(X: Any) -> ad.Rows:
    """A batch's rows. Given one array, Rows would make plain arrays of `Integers`."""
    return ad.Rows(rows_of(X) if X.dtype.kind == "i" else X)


def batch_sizes(model: Module, count: int, size: int) -> list[int]:
    """How to split so many rows. For a BatchNorm, a lone last row joins the batch before it."""
    sizes = [min(size, count - start) for start in range(0, count, size)]
    if count > size and count % size == 1 and modes.needs_whole_batches(model):
        sizes[-2:] = [size + 1]
    return sizes


def rows_of(column: Any) -> list[Any]:
    """Copies of an array's rows, which a model may change. Single numbers come as Python's own."""
    return column.tolist() if column.ndim == 1 else list(own(column))


def own(row: Any) -> Any:
    """A row that a model may change, as by `x /= 2`."""
    return for_a_model(row).copy() if isinstance(row, np.ndarray) else row
