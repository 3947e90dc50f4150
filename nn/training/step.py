"""Training and evaluating on the recorded graph: the plain way, which every model can take."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Value
from nn import modes
from nn.arrays import Floats, as_list, data_of
from nn.module import Module
from nn.optimisers import Optimizer, clip_grad_norm

Loss = Callable[[Any, Any], Any]


@dataclass
class Task:
    """What `fit` was asked to do. `decay` has the weight decay of each optimised leaf."""

    model: Module
    X: Floats
    y: Any
    loss: Loss
    optimizer: Optimizer
    decay: list[float]
    clip: float | None

    def step(self, rows: Any) -> float:
        """Take one step on the examples with these row numbers. Return their mean loss."""
        self.optimizer.zero_grad()
        loss = mean_loss(self.model, self.loss, self.X[rows], self.y[rows])
        loss.backward()
        if any(self.decay):
            for parameter, decay in zip(self.optimizer.params, self.decay, strict=True):
                parameter.grad += decay * parameter.data
        if self.clip is not None:
            clip_grad_norm(self.optimizer.params, self.clip)
        self.optimizer.step()
        return loss.data


def mean_loss(model: Module, loss: Loss, X: Any, y: Any) -> Value:
    """The mean loss of a training batch, as a graph."""
    with modes.requiring_batches():
        outputs = model.batch(rows_of(X))
    mean: Value = ad.mean([loss(z, target) for z, target in zip(outputs, rows_of(y), strict=True)])
    return mean


def batch_sizes(model: Module, count: int, size: int) -> list[int]:
    """How to split so many rows. For a BatchNorm, a lone last row joins the batch before it."""
    sizes = [min(size, count - start) for start in range(0, count, size)]
    if count > size and count % size == 1 and modes.needs_whole_batches(model):
        sizes[-2:] = [size + 1]
    return sizes


def map_rows(f: Callable[..., Any], *columns: Any) -> Floats:
    """`f` on each row of the columns in turn, as an array with a row of numbers for each."""
    rows = zip(*map(rows_of, columns), strict=True)
    return require_finite(np.array([data_of(as_list(f(*row))) for row in rows]))


def require_finite(results: Floats) -> Floats:
    """The results, if all are finite."""
    if not (math.isfinite(results.min()) and math.isfinite(results.max())):
        row = np.argwhere(~np.isfinite(results))[0, 0]
        raise ad.DomainError(f"the model's output for row {row} is not finite")
    return results


def rows_of(column: Any) -> list[Any]:
    """Copies of an array's rows, which a model may change. Single numbers come as Python's own."""
    return column.tolist() if column.ndim == 1 else list(column.copy())
