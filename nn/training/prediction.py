"""What a trained model predicts."""

from __future__ import annotations

from typing import Any

import numpy as np

import autodiff as ad
from nn import frames, modes
from nn.module import Module
from nn.training import data
from nn.training.compiled import Compile, Compiler
from nn.training.ragged import is_ragged


def predict(model: Module, X: Any, *, compile: Compile = True) -> Any:
    """The model's raw outputs for each row of `X`, as a float array of shape (rows, outputs).

    If their shapes differ, as on sequences of different lengths, it is a list of arrays.
    The model is in evaluation mode meanwhile. A data frame's columns go by name.
    """
    rows, compiler = data.inputs(X, frames.columns_of(model)), Compiler(compile)
    compiler.enabled &= len(rows) > 1  # Tracing takes longer than one recorded call.
    with modes.in_mode(model.modules() if isinstance(model, Module) else [], training=False):
        try:
            return compiler.mapper(model, "predict", model, rows, name="X")()
        except ValueError as error:
            if isinstance(error, ad.DomainError) or is_ragged(rows) or np.ndim(X) > 1:
                raise
            raise ValueError(f"{error}. X holds many rows: for one example, pass [x]") from None
