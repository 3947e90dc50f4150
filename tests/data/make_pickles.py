"""Writes pickles-0.1.0/. In this folder, with release 0.1.0 installed, run

python -c "import make_pickles; make_pickles.write()"
"""

import math
import pickle
from pathlib import Path

import numpy as np

import autodiff as ad
import nn

FOLDER = Path(__file__).parent / "pickles-0.1.0"


class Length(ad.Value):
    """A user's kind of Value, with an attribute of its own."""


def graph():
    cube = ad.primitive("cube", lambda x: x**3, lambda x, out: 3 * ad.dot([x], [x]))
    x, y = ad.Value(3.0, label="x"), Length(2.0, label="y")
    y.unit = "m"
    root = ad.dot([x, 5.0], [y, x]) + cube(y) + ad.where(x > y, ad.max([x, y]), 0.0)
    for _ in range(1500):  # Deeper than Python's recursion goes
        root = root + 1
    root.backward()
    return x, y, root, cube


def model():
    return nn.Sequential(
        nn.Conv2d(1, 2, 2, "tanh", rng=0),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.BatchNorm(2),
        nn.Residual(nn.Layer(2, 2, ad.sin, rng=1)),
        nn.MLP(2, [3, 2], rng=2),
    )


def attention():
    return nn.Sequential(
        nn.SelfAttention(3, causal=True, rng=0), nn.LayerNorm(3), nn.Flatten(), nn.Neuron(6, rng=1)
    )


def train(model, optimizer, shape, compile=False):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6, *shape))
    y = rng.normal(size=(6, *np.shape(model(X[0]))))
    options = {"epochs": 2, "batch_size": 3, "rng": 0, "compile": compile, "progress": False}
    return nn.fit(model, X, y, loss=nn.squared_error, optimizer=optimizer, **options)


def numbers(model, shape):
    """The parameters, and an output, which shows the running statistics too."""
    return [v.data for v in [*model.parameters(), *np.ravel(model(np.ones(shape)))]]


def training(model, optimizer, shape):
    """A pickle taken part of the way, and where the release went from there."""
    train(model, optimizer, shape, compile=True)
    halfway = pickle.dumps((model, optimizer))
    history = train(model, optimizer, shape)
    return halfway, shape, history.loss, numbers(model, shape)


def reports():
    x = ad.Value(2.0, label="x")
    mlp = nn.MLP(2, [2, 1], rng=0)
    return [
        ad.count_ops(lambda x: x * ad.sin(x), 1.0),
        ad.gradcheck(lambda x: x * x, 1.0),
        ad.table(x * x),
        ad.draw(x * x),
        ad.DomainError("no slope"),
        nn.backprop(mlp, [1, 2], 1, nn.squared_error)[0],
        nn.gradient_flow(mlp, [[1, 2]], [1], nn.squared_error),
    ]


def compiled():
    w = ad.Value(2.0)

    def f(p, x):
        return {"y": ad.where(p["a"] > 0, w * ad.dot(x, x), ad.pick(x, 1)) + ad.sin(p["a"]) ** 2}

    cubes = ad.compile(lambda x: ad.sum(x**3), np.zeros(2))
    return w, ad.compile(f, {"a": 0.0}, np.zeros(2)), cubes


def write():
    assert ad.Value.__module__ == "autodiff.value", "this is not release 0.1.0"
    first, second = model(), attention()
    things = {
        "graph": graph(),
        "duals": [ad.Dual(math.pi, 5.0), ad.Dual(0.0)],
        "adam": training(first, nn.Adam(first.parameters(), lr=0.01), (1, 3, 3)),
        "sgd": training(second, nn.SGD(second.parameters(), 0.01, momentum=0.9), (2, 3)),
        "compiled": compiled(),
        "history": nn.History([2.0, 1.0], [3.0, 2.5]),
        "reports": reports(),
        "names": {
            f"{package.__name__}.{name}": pickle.dumps(getattr(package, name))
            for package in (ad, nn)
            for name in package.__all__
        },
    }
    FOLDER.mkdir(exist_ok=True)
    for name, thing in things.items():
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(thing))
