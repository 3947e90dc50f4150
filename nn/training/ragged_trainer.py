"""Taking `fit`'s steps on rows of different shapes, with a program for each shape."""

from collections import Counter
from typing import Any

import numpy as np

import autodiff as ad
from nn.snapshot import on_trial
from nn.training import data, ragged
from nn.training.compiled import Compiler
from nn.training.step import Task, batch_sizes
from nn.training.trainer import Trainer


class RaggedTrainer(Trainer):
    """Adds up a batch's gradient shape by shape, and then updates once.

    How many rows of a shape a batch has is a matter of chance, so a program takes one row at a
    time. But a model that mixes its examples takes a batch whole, so its batches have one shape.
    """

    def __init__(
        self, task: Task, X: Any, y: Any, compiler: Compiler, sizes: list[int], epochs: int
    ) -> None:
        self._kinds, self._groups = ragged.kinds_of(X, y), ragged.groups_of(X, y)
        self._programs: dict[int, ad.Compiled] = {}
        self._batch_size = sizes[0]
        super().__init__(task, X, y, compiler, sizes, epochs)

    def plan(self) -> None:
        """Choose the batches too."""
        super().plan()
        if self._mixes:
            self._plan = self._batches_of_one_shape(self._batch_size)
            self.sizes = [size for _, size in self._plan]

    def arranged(self, orders: Any) -> Any:
        """Each epoch's rows as they are, or dealt out to batches of one shape."""
        if self._mixes:
            slots = np.repeat([kind for kind, _ in self._plan], self.sizes).argsort(kind="stable")
            for order in orders:
                order[slots] = np.concatenate(ragged.grouped(order, self._kinds))
        return orders

    def check(self) -> None:
        """Try the model and the loss on the first row. Tracing will try the other shapes."""
        self._try(0)

    def prepare(self, epochs: int) -> None:
        """Trace each shape, for as many calls as it will get: a rare one is not worth a build."""
        self.task.optimizer.zero_grad()  # From here on, each update does it.
        if not self.compiler.enabled:
            return
        clock = self._rates.beside(np.zeros(0, int))
        for rows in self._groups:
            kind = self._kinds[rows[0]]
            fast = self._kept.add_gradient_for((self.X[rows[0]].shape, self.y[rows[0]].shape))
            self._programs[kind] = fast
            widths = [s for k, s in self._plan if k == kind] if self._mixes else [1] * len(rows)
            for width, calls in Counter(widths).items():
                columns = [column[:0] for column in self._columns(rows[None, :width], 1)]
                self.compiler.prepare(fast, clock, *columns, calls=epochs * calls)
            if not self.compiler.enabled:  # It may be this shape that the model cannot take.
                if not self.has_met_every_row:
                    with on_trial(self.task.model):
                        self._try(rows[0])
                return
        calls = epochs * len(self.sizes)
        self.compiler.prepare(self._kept.update, clock, calls=calls)

    def run(self, batches: Any) -> Any:
        """Take a step on the first of these batches, and return its scores in a list."""
        rows = batches[0][batches[0] >= 0]
        self._rates.look_ahead(1)
        self.taken += 1
        groups = ragged.grouped(rows, self._kinds)
        scores = sum(self._add_gradient(group, out_of=len(rows)) for group in groups)
        if self.compiler.enabled:
            self._kept.update.map(self._rates.beside(np.array([self.taken])))
        else:
            self.task.update()
            self.compiler.warn()
        self._rates.advance(1)
        return [scores]

    def _add_gradient(self, rows: Any, out_of: int) -> Any:
        """Add the gradient of some rows of one shape. Return their part of the batch's scores."""
        if not self.compiler.enabled:
            self._rates.set_next()
            return np.array(self.task.add_gradient(*self._columns(rows, out_of)))
        calls = rows[None, :] if self._mixes else rows[:, None]
        clock = self._rates.beside(np.full(len(calls), self.taken))
        fast = self._programs[self._kinds[rows[0]]]
        return fast.map(clock, *self._columns(calls, out_of)).sum(axis=0)

    def _try(self, row: int) -> None:
        task = self.task
        data.find_bad_row(task.model, task.loss, self.X, self.y, [row], task.metrics)

    def _columns(self, rows: Any, out_of: int) -> tuple[Any, Any, Any]:
        """These rows, their targets, and their shares of a batch of so many."""
        return self.X[rows], self.y[rows], np.full(rows.shape, 1 / out_of)

    def _batches_of_one_shape(self, size: int) -> list[tuple[int, int]]:
        """The kind and the size of each batch. Each shape's are spread evenly over the epoch."""
        timed = []
        for rows in self._groups:
            sizes, kind = batch_sizes(self.task.model, len(rows), size), self._kinds[rows[0]]
            timed += [((i + 0.5) / len(sizes), kind, size) for i, size in enumerate(sizes)]
        return [(kind, size) for _, kind, size in sorted(timed)]
