"""Neural networks built from Values. A network is an ordinary graph.

>>> import nn
>>> model = nn.MLP(2, [4, 3], rng=0)
>>> loss = nn.cross_entropy(model([1.0, -1.0]), 2)
>>> loss.backward()
>>> model.layers[0].weight_grad.shape
(4, 2)
"""

from nn import training
from nn.attention import SelfAttention
from nn.containers import Residual, Sequential
from nn.convolution import Conv2d, Flatten, MaxPool2d
from nn.dropout import Dropout
from nn.embedding import Embedding
from nn.instruments.backprop import LayerRecord, backprop
from nn.instruments.drawing import draw
from nn.instruments.gradient_flow import GradientFlow, gradient_flow
from nn.instruments.plots import plot_decision_boundary
from nn.losses import (
    binary_cross_entropy,
    cross_entropy,
    hinge,
    log_softmax,
    softmax,
    squared_error,
    weight_decay,
)
from nn.metrics import accuracy
from nn.module import Module
from nn.normalisation import BatchNorm, LayerNorm
from nn.optimisers import SGD, Adam, Optimizer, clip_grad_norm
from nn.perceptron import MLP, Layer, Neuron, relu_interpolant
from nn.recurrent import LSTM, RNN
from nn.training import History, fit, predict

# A pickle from 0.1.0 looks for it there. The table in autodiff/pickling.py cannot say so, as its
# stand-in for a module would hide the real nn.training.
vars(training)["plot_decision_boundary"] = plot_decision_boundary

__all__ = [
    "LSTM",
    "MLP",
    "RNN",
    "SGD",
    "Adam",
    "BatchNorm",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "GradientFlow",
    "History",
    "Layer",
    "LayerNorm",
    "LayerRecord",
    "MaxPool2d",
    "Module",
    "Neuron",
    "Optimizer",
    "Residual",
    "SelfAttention",
    "Sequential",
    "accuracy",
    "backprop",
    "binary_cross_entropy",
    "clip_grad_norm",
    "cross_entropy",
    "draw",
    "fit",
    "gradient_flow",
    "hinge",
    "log_softmax",
    "plot_decision_boundary",
    "predict",
    "relu_interpolant",
    "softmax",
    "squared_error",
    "weight_decay",
]
