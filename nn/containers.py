"""Modules made of other modules."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff import Rows
from nn import modes
from nn.arrays import as_list, copy_of
from nn.module import Module, outputs_of

Stage = Callable[[Any], Any]


class Sequential(Module):
    """Modules, or plain functions of a whole example, applied one after another."""

    def __init__(self, *modules: Stage) -> None:
        for module in modules:
            if not callable(module) or isinstance(module, type):
                raise TypeError(f"Sequential(a, b, …) takes modules and functions, not {module!r}")
        self.layers = list(modules)

    def __call__(self, x: Any) -> Any:
        """The last stage's output for one example."""
        x = copy_of(x)
        for layer in self.layers:
            x = layer(x)
        return x

    def _rows_through(self, rows: Rows) -> Rows:
        """The whole batch through each stage in turn."""
        if type(self).__call__ is not Sequential.__call__:  # A subclass's own must not be skipped.
            return super()._rows_through(rows)
        for layer in self.layers:
            rows = _through(layer, rows)
        return rows

    def __getitem__(self, position: int) -> Stage:
        return self.layers[position]

    def _mixes_examples(self) -> bool:
        return super()._mixes_examples() or any(map(_mixes, self.layers))

    def __repr__(self) -> str:
        return f"Sequential({', '.join(map(repr, self.layers))})"


class Residual(Module):
    """x + module(x). The gradient gets a path around the module, on which it cannot vanish."""

    def __init__(self, module: Stage) -> None:
        self.module = module

    def __call__(self, x: Any) -> Any:
        """The sum for one example."""
        return self._add(x, self.module(copy_of(x)))

    def _rows_through(self, rows: Rows) -> Rows:
        """The sums for a training batch."""
        if type(self).__call__ is not Residual.__call__:
            return super()._rows_through(rows)
        return modes.on_each_row(self._add, rows, _through(self.module, rows))

    def _add(self, x: Any, change: Any) -> Any:
        before, changes = np.array(as_list(x), object), np.array(as_list(change), object)
        if before.shape != changes.shape:
            raise ValueError(
                f"{self} must keep the shape {before.shape}, but gives {changes.shape}"
            )
        return (before + changes).reshape(np.shape(change)).tolist()

    def _mixes_examples(self) -> bool:
        return super()._mixes_examples() or _mixes(self.module)

    def __repr__(self) -> str:
        return f"Residual({self.module!r})"


def _through(stage: Stage, rows: Rows) -> Rows:
    """A stage's outputs. A plain function goes row by row, unless it calls a training BatchNorm."""
    if isinstance(stage, Module):
        return outputs_of(stage, rows)
    try:
        with modes.requiring_batches():
            return modes.on_each_row(stage, rows)
    except modes.MissedBatchError:
        pass
    return modes.on_whole_batch(stage, rows)


def _mixes(stage: Stage) -> bool:
    return isinstance(stage, Module) and stage._mixes_examples()
