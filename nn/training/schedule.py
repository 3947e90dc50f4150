"""A schedule's rates, found outside the compiled step and fed in, so that any function will do."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from nn.optimisers import Optimizer, rate_at


class Rates:
    """The learning rates of an optimiser's next steps. With no schedule, it does nothing."""

    def __init__(self, optimizer: Optimizer) -> None:
        self._optimizer, self._schedule = optimizer, optimizer._lr_function
        self._next_step = optimizer.steps + 1
        self._due: list[float] = []

    @contextlib.contextmanager
    def feeding(self) -> Iterator[None]:
        """Inside, the optimiser has no schedule, and the compiler has none to trace."""
        self._optimizer._lr_function = None
        try:
            yield
        finally:
            self._optimizer._lr_function = self._schedule

    def look_ahead(self, steps: int) -> int:
        """Find the rates of so many steps, or of those before a bad one. Return how many."""
        if self._schedule is None:
            return steps
        try:
            for ahead in range(len(self._due), steps):
                self._due.append(rate_at(self._schedule, self._next_step + ahead))
        except Exception:
            if not self._due:  # Otherwise the steps before it come first, and it is met again.
                raise
        return min(steps, len(self._due))

    def beside(self, numbers: Any) -> Any:
        """A row for each of these step numbers, which begin with the next: (number[, rate])."""
        if self._schedule is None:
            return numbers[:, None]
        return np.column_stack([numbers, np.array(self._due)[numbers - numbers[:1]]])

    def set_next(self) -> None:
        """Give the optimiser the next step's rate."""
        if self._schedule is not None:
            self._optimizer.lr = self._due[0]

    def advance(self, steps: int) -> None:
        """Note that so many steps were taken."""
        self._next_step += steps
        del self._due[:steps]
