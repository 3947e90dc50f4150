"""Taking `fit`'s steps: one at a time on the recorded graph, or many at a time compiled."""

import contextlib
import copy
import dataclasses
import functools
import math
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

import autodiff as ad
from nn.arrays import Floats
from nn.optimisers import BUFFERS, SGD, Adam, Optimizer
from nn.training import data
from nn.training.compiled import Compiler
from nn.training.programs import identity, kept_with
from nn.training.schedule import Rates
from nn.training.step import Task

SECONDS_A_RUN = 0.05  # Between looks at the progress bar, and the most that Ctrl-C undoes
NUMBERS_A_RUN = 2**21  # Of the data, which is copied in the order of the batches
# A large batch goes through in chunks, which stay in the cache. A small model takes larger ones.
CHUNK_ROWS, CHUNK_WORK = (160, 2048), 2**21


class CompiledTask:
    """A task's step, and its two halves, compiled. Each takes a row of `Rates.beside` first.

    Attributes:
        last_recorded: The number of the last step on which compiled code met trouble.
        recorded: How many steps it has met trouble on.
        run_length: How many steps to take in one go.
        outputs: What the model gave for a trial row, by the row's shape and the batch's size.
    """

    def __init__(self, task: Task, backend: Any) -> None:
        if _is_ours(task.optimizer):  # A copy stands in for every later one that is like it.
            task = dataclasses.replace(task, optimizer=copy.copy(task.optimizer))
            task.optimizer.params = list(task.optimizer.params)
            task.optimizer.lr = 0.0  # It gets its rates fed in, and needs no schedule.
        self.task, self.run_length = task, 1
        self.outputs: dict[Hashable, Any] = {}
        self.last_recorded, self.recorded = last, recorded = ad.Buffer(0), ad.Buffer(0)

        def compiled(training: Callable[..., Any]) -> ad.Compiled:
            def training_step(clock: Any, *batch: Any) -> Any:
                number, *rate = clock.tolist()
                if rate:
                    task.optimizer.lr = rate[0]
                if ad.is_known(number) and number != last.data:
                    last.data, recorded.data = number, recorded.data + 1
                return training(*batch)

            return ad.compile(training_step, backend=backend)

        self.step, self.update = compiled(task.learn), compiled(task.update)
        self.add_gradient = compiled(task.add_gradient)
        # For rows that differ in shape. Each shape's own function counts the calls to come.
        self.add_gradient_for = functools.cache(lambda shapes: compiled(task.add_gradient))


class Trainer:
    """Takes the steps of some epochs, each of which has batches of these sizes.

    Attributes:
        taken: How many steps it has taken. After a DomainError, the one that failed is counted.
        may_pad: Whether a row more, with a share of 0, changes nothing.
        has_met_every_row: Whether the first epoch and its validation are over.
    """

    def __init__(
        self, task: Task, X: Floats, y: Any, compiler: Compiler, sizes: list[int], epochs: int
    ) -> None:
        self.task, self.X, self.y, self.compiler = task, X, y, compiler
        self.sizes, self.epochs = sizes, epochs
        self.taken, self.has_met_every_row = 0, False
        self._counted: CompiledTask | None = None  # The task that was told of the calls to come
        self.plan()
        if compiler.enabled:
            self._kept.last_recorded.data = self._kept.recorded.data = 0

    def plan(self) -> None:
        """Choose how to take the steps, for the model and the optimiser as they are now."""
        task, X, compiler, sizes = self.task, self.X, self.compiler, self.sizes
        self.may_pad, self._rates = False, Rates(task.optimizer)
        self._mixes = task.model._mixes_examples()
        most = np.clip(CHUNK_WORK // (len(task.parameters.values) * X[0].size), *CHUNK_ROWS)
        self._chunks = 1 if self._mixes else math.ceil(max(sizes) / most)
        self._width = max(sizes)
        if self._chunks > 1:
            self._width = 8 * math.ceil(self._width / self._chunks / 8)  # Whole vectors
        if compiler.enabled:
            self._kept = kept_with(
                task.model, _key(task, compiler), lambda: CompiledTask(task, compiler.backend)
            )
            self._fast = self._kept.step if self._chunks == 1 else self._kept.add_gradient

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        """Inside, the compiled task works on this task's numbers."""
        if not self.compiler.enabled:
            with self._rates.feeding():
                yield
            return
        ours, kept = self.task, self._kept.task
        if ours.decay is not None and kept.decay is not None:
            kept.decay.data = ours.decay.data
        with self._rates.feeding(), _sharing_buffers(ours.optimizer, kept.optimizer):
            yield

    def arranged(self, orders: Any) -> Any:
        """Each epoch's row numbers, in the order in which they make its batches."""
        return orders

    def find_bad_row(self, batches: Any) -> None:
        """After `run` has failed on these batches, name the row at fault, if there is one."""
        step = self._kept.last_recorded.data if self.compiler.enabled else self.taken
        if step > len(self.sizes):
            return  # Every row has been through once, so the fault is not in the data.
        task, rows = self.task, batches[max(step - self.taken - 1, 0)]
        data.find_bad_row(task.model, task.loss, self.X, self.y, rows[rows >= 0], task.metrics)

    def check(self) -> None:
        """Try the model on a row, and the loss on the oddest targets."""
        task, shapes = self.task, (self.X.shape[1:], self._width)
        outputs = self._kept.outputs if self.compiler.enabled else {}
        # A model that was traced in the body of an ad.map has no effects but draws. If it has none
        # of those either, and is as it was, then nothing can tell whether it was tried again.
        is_mapped = shapes in outputs and self._width > 1 and not self._mixes
        known = outputs[shapes] if is_mapped and self._is_as_traced() else None
        outputs.clear()
        outputs[shapes] = data.check_fit(
            task.model, task.loss, self.X, self.y, output=known, metrics=task.metrics
        )

    def prepare(self, epochs: int) -> None:
        """Trace all that so many more epochs will run, so that every step is compiled or none."""
        if not self.compiler.enabled:
            return
        if self._counted is self._kept:
            epochs = 0
        self._counted = self._kept
        widths = Counter[int]()  # How many calls an epoch takes so many rows
        for size, steps in Counter(self.sizes).items():
            widths[self._width] += steps * (size // self._width)
            widths[size % self._width] += steps
        del widths[0]
        self._prepare(self._width, epochs * widths.total())
        self.may_pad = self.compiler.enabled and not (self._mixes or self._fast.draws())
        for width in () if self.may_pad else widths.keys() - {self._width}:
            self._prepare(width, 0)
        if self._chunks > 1:
            calls, clock = epochs * len(self.sizes), self._rates.beside(np.zeros(0, int))
            self.compiler.prepare(self._kept.update, clock, calls=calls)
            self.task.optimizer.zero_grad()  # From here on, each update does it.

    def run(self, batches: Any) -> Any:
        """Take a step on the first few of these batches, and return their losses.

        A batch is a row of row numbers, which ends in -1s if it is short.
        """
        if not self.compiler.enabled:
            rows = batches[0][batches[0] >= 0]
            self._rates.look_ahead(1)
            self._rates.set_next()
            self._rates.advance(1)
            self.taken += 1
            loss = self.task.learn(self.X[rows], self.y[rows], np.full(len(rows), 1 / len(rows)))
            self.compiler.warn()
            return [loss]
        started = time.perf_counter()
        steps = self._rates.look_ahead(min(len(batches), self._kept.run_length))
        try:
            losses = self._run_compiled(batches[:steps])
        except ad.DomainError:
            self.taken = self._kept.last_recorded.data
            raise
        self.taken += len(losses)
        self._rates.advance(len(losses))
        is_quick = time.perf_counter() - started < SECONDS_A_RUN
        longer = max(self._kept.run_length, 4 * len(losses))
        self._kept.run_length = longer if is_quick else len(losses)
        if self._kept.recorded.data > 10 + self.taken / 2:
            self.compiler.give_up(
                "most steps meet a missing slope in a branch that ad.where did not pick. "
                "Keep every branch inside its domain"
            )
            self.compiler.warn()
        return losses

    def _run_compiled(self, batches: Any) -> Any:
        if self._chunks == 1:
            return self._map(self.taken + 1 + np.arange(len(batches)), batches)
        rows, number = batches[0][batches[0] >= 0], self.taken + 1
        chunks = np.full((math.ceil(len(rows) / self._width), self._width), -1)
        chunks.ravel()[: len(rows)] = rows
        parts: list[float] = []
        while len(left := chunks[len(parts) :]):
            parts.extend(self._map(np.full(len(left), number), left, out_of=len(rows)))
        self._kept.update.map(self._rates.beside(np.array([number])))
        return [sum(parts)]

    def _map(self, numbers: Any, batches: Any, out_of: int | None = None) -> Any:
        """The losses of the first few batches, or of chunks `out_of` a batch of so many rows."""
        batches = batches[: max(1, NUMBERS_A_RUN // (self._width * self.X[0].size))]
        sizes = _sizes_of(batches)
        if not self.may_pad:
            alike = np.argmax(np.append(sizes, 0) != sizes[0])
            batches, sizes = batches[:alike, : sizes[0]], sizes[:alike]
        shares = np.full(batches.shape, 1 / (out_of or sizes[:, None]))
        if sizes.min() < batches.shape[1]:
            # The padding repeats a row of its own batch, so it can bring no new domain error.
            present = batches >= 0
            batches, shares = np.where(present, batches, batches[:, :1]), shares * present
        X, y = self.X.take(batches, axis=0), self.y.take(batches, axis=0)
        return self._fast.map(self._rates.beside(numbers[: len(batches)]), X, y, shares)

    def _is_as_traced(self) -> bool:
        return self._fast.is_repeatable() and not self._fast.draws()

    def _prepare(self, width: int, calls: int) -> None:
        none = np.zeros((0, width), int)
        columns = self._rates.beside(none[:, 0]), self.X[none], self.y[none], none.astype(float)
        self.compiler.prepare(self._fast, *columns, calls=calls)


def _sizes_of(batches: Any) -> Any:
    """How many rows each batch has. Most are full, and need no counting."""
    sizes, are_short = np.full(len(batches), batches.shape[1]), batches[:, -1] < 0
    sizes[are_short] = (batches[are_short] >= 0).sum(axis=1)
    return sizes


def _key(task: Task, compiler: Compiler) -> Hashable:
    """What two tasks have in common if one program serves both."""
    optimizer = task.optimizer
    kind: Any = id(optimizer)
    if _is_ours(optimizer):
        kind = type(optimizer), repr(_settings(optimizer))
    leaves = tuple(map(id, optimizer.params)), tuple(map(id, task.parameters.values))
    scores = tuple(map(identity, [task.loss, *task.metrics.values()]))
    return "fit", scores, kind, leaves, task.decay is None, task.clip, compiler.backend


def _settings(optimizer: Optimizer) -> dict[str, Any]:
    others = *BUFFERS, "params", "_lr_function"
    return {name: x for name, x in vars(optimizer).items() if name not in others}


def _is_ours(optimizer: Optimizer) -> bool:
    """Whether it is an SGD or an Adam to which nothing was added."""
    names = _settings(optimizer).keys()
    return type(optimizer) in (SGD, Adam) and names <= {"momentum", "betas", "eps"}


@contextlib.contextmanager
def _sharing_buffers(optimizer: Optimizer, stand_in: Optimizer) -> Iterator[None]:
    """Keep the optimiser's numbers in its stand-in's Buffers, where a loss can read them too."""
    own = {name: vars(optimizer)[name] for name in BUFFERS if optimizer is not stand_in}
    for name, buffer in own.items():
        vars(stand_in)[name].data = buffer.data
    try:
        vars(optimizer).update({name: vars(stand_in)[name] for name in own})
        yield
    finally:
        for name, buffer in own.items():
            buffer.data = vars(optimizer)[name].data
        vars(optimizer).update(own)
