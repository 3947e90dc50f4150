"""Watching the gradient through time, by adding leaves of 0 to a recurrent module's state."""

import contextlib
import math
from collections import defaultdict
from typing import Any, Self

import numpy as np

from autodiff import Value
from nn import recurrent
from nn.arrays import Floats
from nn.module import Module
from nn.training.step import own


class Shifts(contextlib.AbstractContextManager["Shifts"]):
    """Inside, a sweep leaves in each shift's `.grad` the adjoint of the state that it shifts.

    Attributes:
        key: What programs that use the same shifts have in common.
    """

    def __init__(self, model: Module, X: Any) -> None:
        self._model, self._X = model, X
        self._by_step: dict[int, dict[Module, list[Value]]] = defaultdict(dict)
        is_recurrent = any(isinstance(part, recurrent.Recurrent) for part in model.modules())
        self.key = object() if is_recurrent else None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.callback(recurrent.probe.reset, recurrent.probe.set(self._shifted))
            if self.key:  # The leaves must be there before compiled code is traced.
                self._model(own(max(self._X, key=len)))
            self._undo = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def _shifted(self, module: Module, step: int, state: list[Any]) -> list[Any]:
        if module not in self._by_step[step]:
            self._by_step[step][module] = [Value(0.0) for _ in state]
        return [x + shift for x, shift in zip(state, self._by_step[step][module], strict=True)]

    def norms(self) -> Floats:
        """The norm of the gradient in each step's shifts."""
        steps = [list(modules.values()) for modules in self._by_step.values()]
        return np.array([math.hypot(*(x.grad for xs in step for x in xs)) for step in steps])
