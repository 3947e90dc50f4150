"""What a trained model predicts."""

from __future__ import annotations

from typing import Any

import numpy as np

from nn import frames, modes
from nn.arrays import Floats
from nn.module import Module
from nn.training import data
from nn.training.compiled import Compile, Compiler
from nn.training.step import map_rows


def predict(model: Module, X: Any, *, compile: Compile = True) -> Floats:
    """The model's raw outputs for each row of `X`, as a float array of shape (rows, outputs).

    The model is in evaluation mode meanwhile. A data frame's columns go by name.
    """
    rows = data.inputs(X, frames.columns_of(model))
    with modes.in_mode(model.modules() if isinstance(model, Module) else [], training=False):
        try:
            first = map_rows(model, rows[:1])  # A mistake in shapes is no reason to stop compiling.
        except ValueError as error:
            if np.ndim(X) > 1:
                raise
            raise ValueError(f"{error}. X holds many rows: for one example, pass [x]") from None
        return first if len(rows) == 1 else Compiler(compile, model).mapper(model, rows)()
