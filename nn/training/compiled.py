"""Training and evaluating as compiled code, wherever that gives what the recorded graph would."""

import contextlib
import inspect
import math
import os
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import numpy as np

import autodiff as ad
from nn.arrays import Floats, as_list, data_of
from nn.module import Module
from nn.training import step as recorded
from nn.training.hidden_state import hidden_state, undisturbed
from nn.training.step import Task, mean_loss

Compile = bool | Literal["numpy", "native"]
Fast = TypeVar("Fast", "ad.Compiled", "ad.CompiledMean")

SECONDS_A_RUN = 0.05  # Between looks at the progress bar and at Ctrl-C


class Compiler:
    """Compiles for one call of `fit`, `predict` or `gradient_flow`, and warns at most once."""

    def __init__(self, compile: Compile, model: Any, loss: Any = None) -> None:
        if compile not in (True, False, "numpy", "native"):
            raise ValueError(f"compile is True, False, 'numpy' or 'native', not {compile!r}")
        self.model, self.loss, self.enabled = model, loss, bool(compile)
        self.backend: Any = compile if isinstance(compile, str) else "auto"

    def attempt(
        self,
        compile: Callable[..., Fast],
        f: Callable[..., Any],
        examples: Sequence[Any],
        *leaves: Any,
    ) -> Fast | None:
        """`compile(f, *leaves, *examples)`, or None if the model must run on the recorded graph."""
        if not self.enabled:
            return None
        results = []

        def watched(*args: Any) -> Any:
            results.append(f(*args))
            return results[-1]

        reason: object
        try:
            before = hidden_state(self.model, self.loss)
            fast = compile(watched, *leaves, *examples, backend=self.backend)
            if hidden_state(self.model, self.loss) != before or not fast.is_repeatable():
                reason = "it draws random numbers, or otherwise differs from call to call"
            elif not self._same_on_plain_numbers(f, examples, results[0]):
                reason = "it treats Values and plain numbers differently, as isinstance can"
            else:
                return fast
        except ImportError:
            raise
        except Exception as error:  # Code for floats can fail on Values in any way at all.
            reason = error
        self.give_up(reason)
        return None

    def _same_on_plain_numbers(
        self, f: Callable[..., Any], examples: Sequence[Any], result: Any
    ) -> bool:
        # Only a whole batch can move running statistics. A DomainError is reported later.
        mixes = isinstance(self.model, Module) and self.model._mixes_examples()
        with undisturbed(self.model if mixes else None), contextlib.suppress(ad.DomainError):
            plain = f(*(x.copy() if np.ndim(x) else x.item() for x in examples))
            return np.allclose(
                data_of(plain), data_of(result), rtol=1e-6, atol=1e-9, equal_nan=True
            )
        return True

    def give_up(self, reason: object) -> None:
        """Compile nothing more, and say why."""
        self.enabled = False
        if isinstance(reason, Exception) and not isinstance(reason, ad.TraceError):
            frames = traceback.extract_tb(reason.__traceback__)
            frame = next(filter(_is_users, reversed(frames)), frames[-1])
            reason = f"{frame.filename}, line {frame.lineno}: {reason}"
        callers = enumerate(reversed(traceback.extract_stack()), start=1)
        warnings.warn(
            f"this model runs on the recorded graph, which is far slower: {reason}. "
            "With compile=False it does so without this warning",
            stacklevel=next(level for level, frame in callers if _is_users(frame)),
        )

    def mapper(self, f: Callable[..., Any], *columns: Any) -> Callable[[], Floats]:
        """A function that gives `f` on each row of the columns, from the leaves as they are."""
        examples = [column[0] for column in columns]
        fast = self.attempt(ad.compile, lambda *row: as_list(f(*row)), examples)

        def on_every_row() -> Floats:
            return (
                recorded.require_finite(fast.map(*columns))
                if fast
                else recorded.map_rows(f, *columns)
            )

        return on_every_row


class Trainer:
    """Takes `fit`'s steps. While they run compiled, the weights live in one flat array."""

    def __init__(self, task: Task, compiler: Compiler, batch_size: int, epochs: int) -> None:
        self.task, self.compiler, self.batch_size, self.epochs = task, compiler, batch_size, epochs
        self.taken = 0
        self._mixes = task.model._mixes_examples()
        self._descents: dict[int, ad.Descent | None] = {}
        self._state: Floats | None = None
        self._unsaved = 0  # Steps that the model and the optimiser have not been told of
        self._run_length = 1
        self._recorded = 0
        if compiler.enabled and not task.optimizer._can_be_compiled():
            compiler.give_up(
                "its optimiser's class does not say `compiles = True`: see help(nn.Optimizer)"
            )

    def run(self, batches: Any) -> Sequence[float] | Floats:
        """Take a step on the first few of these batches, and return their losses.

        A batch is a row of row numbers, which ends in -1s if it is short.
        """
        started = time.perf_counter()
        losses = self._run_compiled(batches[: self._run_length])
        if losses is None and self._run_length > 1:
            self._run_length = 1  # To find the very step that the compiled code cannot take.
            return []
        if losses is None:
            self.write_back()
            self._state = None
            self.taken, self._recorded = self.taken + 1, self._recorded + 1
            if self.compiler.enabled and self._recorded > 10 + self.taken / 2:
                self.compiler.give_up(
                    "most steps meet a missing slope in a branch that ad.where did not pick. "
                    "Keep every branch inside its domain"
                )
            return [self.task.step(batches[0][batches[0] >= 0])]
        if time.perf_counter() - started < SECONDS_A_RUN:
            self._run_length = max(self._run_length, 4 * len(losses))
        self.taken += len(losses)
        return losses

    def write_back(self) -> None:
        """Give the model its weights and the optimiser its state."""
        if self._state is not None and self._unsaved:
            optimizer = self.task.optimizer
            remembered = self._state[1 : 1 + len(optimizer.state)]
            optimizer.set(self._state[0], remembered, optimizer.steps + self._unsaved)
            self._unsaved = 0

    def _run_compiled(self, batches: Any) -> Floats | None:
        if not self.compiler.enabled:
            return None
        task, size = self.task, self.batch_size
        data = [task.X, task.y]
        if self._mixes:
            # A whole batch is then one example, and a short one needs a program of its own.
            sizes = (batches >= 0).sum(axis=1)
            size = int(sizes[0])
            alike = batches[: np.argmax(np.append(sizes, 0) != size), :size]
            data, batches = [column[alike] for column in data], np.arange(len(alike))[:, None]
        if size not in self._descents:
            self._descents[size] = self._compile(size)
        descent = self._descents[size]
        if descent is None:
            return None
        if self._state is None:
            weights = [parameter.data for parameter in task.optimizer.params]
            self._state = np.vstack(
                [weights, task.optimizer.state, *[task.decay] * any(task.decay)]
            )
        losses = descent.run(self._state, task.optimizer.steps + self._unsaved, data, batches)
        self._unsaved += 0 if losses is None else len(losses)
        return losses

    def _compile(self, size: int) -> "ad.Descent | None":
        task, rows = self.task, slice(0, size) if self._mixes else 0

        def loss(x: Any, y: Any) -> Any:
            return (
                mean_loss(task.model, task.loss, x, y)
                if self._mixes
                else task.loss(task.model(x), y)
            )

        mean = self.compiler.attempt(
            ad.compile_mean, loss, (task.X[rows], task.y[rows]), task.optimizer.params
        )
        if mean is None:
            return None
        memory = len(task.optimizer.state) + any(task.decay)
        steps = self.epochs * (math.ceil(len(task.X) / size) if size == self.batch_size else 1)
        try:
            return mean.descent(self._update, memory, 1 if self._mixes else size, steps)
        except (TypeError, AttributeError) as error:
            self.compiler.give_up(error)
            return None

    def _update(
        self, weight: Any, grad: Any, remembered: Sequence[Any], step: Any, total: Any
    ) -> tuple[Any, list[Any]]:
        """What `Task.step` does after the sweep, for one leaf. Its decay is remembered last."""
        optimizer = self.task.optimizer
        state, decay = remembered[: len(optimizer.state)], remembered[len(optimizer.state) :]
        if decay:
            grad = grad + decay[0] * weight
        if self.task.clip is not None:
            grad = grad * clipping_factor(ad.sqrt(total(grad * grad)), self.task.clip)
        weight, state = optimizer._apply_rule(weight, grad, state, step)
        return weight, [*state, *decay]


def _is_users(frame: traceback.FrameSummary) -> bool:
    ours = os.path.dirname(os.path.dirname(__file__)), os.path.dirname(inspect.getfile(ad))
    folders = (folder + os.sep for folder in ours)
    return not frame.filename.startswith(tuple(folders))
