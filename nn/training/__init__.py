"""Fitting a model to data: `fit`, its step, the checks of its data, and its progress."""

from nn.training.fitting import fit
from nn.training.history import History
from nn.training.prediction import predict

__all__ = ["History", "fit", "predict"]
