"""A small model of every kind, with a loss and data to go with it."""

import numpy as np

import nn


def classes(n):
    return lambda rng, rows: rng.integers(n, size=rows)


# name: (model, the shape of an example, loss, targets)
ZOO = {
    "relu": (lambda: nn.MLP(3, [5, 4, 3]), (3,), nn.cross_entropy, classes(3)),
    "tanh": (
        lambda: nn.MLP(3, [4, 2], "tanh"),
        (3,),
        nn.squared_error,
        lambda rng, rows: rng.normal(size=(rows, 2)),
    ),
    "sigmoid": (lambda: nn.MLP(3, [4, 1], "sigmoid"), (3,), nn.binary_cross_entropy, classes(2)),
    "neuron": (
        lambda: nn.Neuron(3, "tanh"),
        (3,),
        nn.hinge,
        lambda rng, rows: rng.choice([-1, 1], rows),
    ),
    "residual": (
        lambda: nn.Sequential(
            nn.Residual(nn.Layer(4, 4, "tanh")), nn.LayerNorm(4), nn.Layer(4, 3, None)
        ),
        (4,),
        nn.cross_entropy,
        classes(3),
    ),
    "batchnorm": (
        lambda: nn.Sequential(nn.Layer(3, 4, "tanh"), nn.BatchNorm(4), nn.Layer(4, 3, None)),
        (3,),
        nn.cross_entropy,
        classes(3),
    ),
    "convolution": (
        lambda: nn.Sequential(
            nn.Conv2d(2, 3, 2, "tanh"),
            nn.MaxPool2d(2),
            nn.Conv2d(3, 2, 2, stride=2, padding=1),
            nn.Flatten(),
            nn.Layer(8, 3, None),
        ),
        (2, 5, 6),
        nn.cross_entropy,
        classes(3),
    ),
    "attention": (
        lambda: nn.Sequential(nn.SelfAttention(3), nn.Flatten(), nn.Layer(12, 3, None)),
        (4, 3),
        nn.cross_entropy,
        classes(3),
    ),
    "causal": (
        lambda: nn.Sequential(
            nn.Residual(nn.SelfAttention(3, causal=True)), nn.LayerNorm(3), nn.Layer(3, 2, "tanh")
        ),
        (4, 3),
        nn.squared_error,
        lambda rng, rows: rng.normal(size=(rows, 4, 2)),
    ),
    "heads": (
        lambda: nn.Sequential(nn.SelfAttention(6, True, heads=3), nn.Layer(6, 2, "tanh")),
        (4, 6),
        nn.squared_error,
        lambda rng, rows: rng.normal(size=(rows, 4, 2)),
    ),
    "rnn": (
        lambda: nn.Sequential(nn.RNN(2, 3), nn.RNN(3, 2, "relu")),
        (5, 2),
        nn.squared_error,
        lambda rng, rows: rng.normal(size=(rows, 5, 2)),
    ),
    "lstm": (
        lambda: nn.Sequential(nn.LSTM(2, 3), nn.Flatten(), nn.Layer(12, 3, None)),
        (4, 2),
        nn.cross_entropy,
        classes(3),
    ),
    "image batchnorm": (
        lambda: nn.Sequential(
            nn.Conv2d(1, 2, 2, "tanh"), nn.BatchNorm(2), nn.Flatten(), nn.Layer(8, 3, None)
        ),
        (1, 3, 3),
        nn.cross_entropy,
        classes(3),
    ),
}
OPTIMISERS = {
    "sgd": lambda params: nn.SGD(params, lr=0.1),
    "momentum": lambda params: nn.SGD(params, lr=0.05, momentum=0.9),
    "adam": lambda params: nn.Adam(params, lr=0.01, eps=1e-4),
}


def specimen(name, rows=7):
    """A model with seeded parameters, its loss, X and y."""
    make, shape, loss, targets = ZOO[name]
    rng, model = np.random.default_rng(0), make()
    for parameter in model.parameters():
        parameter.data = rng.normal(0.1, 0.6)
    return model, loss, rng.normal(size=(rows, *shape)), targets(rng, rows)


def numbers(model):
    return np.array([parameter.data for parameter in model.parameters()])
