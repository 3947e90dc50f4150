import copy
import json
import math
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_moons

import autodiff as ad
import nn
from autodiff import Value
from tests.networks.zoo import OPTIMISERS, ZOO, numbers, specimen

PYTORCH = json.loads((Path(__file__).parent.parent / "data" / "pytorch_figures.json").read_text())


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("optimiser", OPTIMISERS)
@pytest.mark.parametrize("name", ZOO)
def test_training_gives_pytorchs_figures(name, optimiser, compile):
    model, loss, X, y = specimen(name)
    optimizer = OPTIMISERS[optimiser](model.parameters())
    history = nn.fit(
        model,
        X,
        y,
        loss=loss,
        optimizer=optimizer,
        epochs=3,
        batch_size=4,
        shuffle=False,
        compile=compile,
    )
    expected = PYTORCH[f"{name} {optimiser}"]
    assert history.loss == pytest.approx(expected["loss"], rel=1e-10)
    output = nn.predict(model, X, compile=compile)[0].ravel()
    assert output == pytest.approx(expected["output"], rel=1e-9)


@pytest.mark.parametrize("name", ZOO)
def test_gradcheck(name):
    model, loss, X, y = specimen(name, rows=3)

    def objective(_, X):
        return ad.mean(map(loss, model.batch(X), y)) + nn.weight_decay(model, 0.1)

    report = ad.gradcheck(objective, model.parameters(), X)
    assert report.ok and report.max_error < 1e-6, report


def test_parameters_are_found_once_and_in_order():
    class Odd(nn.Module):
        def __init__(self):
            self.first = Value(0)
            self.nested = {"a": [[Value(1)], (Value(2), 7.0)], "b": np.array([[Value(3)]])}
            self.again, self.inner, self.itself = [self.first], self.first * 2, self
            self.neuron = nn.Neuron(1, init=0)

    assert [p.data for p in Odd().parameters()] == [0, 1, 2, 3, 0, 0]


def test_shapes_and_seeds():
    assert isinstance(nn.MLP(3, [2, 1])([1, 2, 3]), Value)
    assert len(nn.MLP(3, [1, 2])(np.ones(3))) == 2
    assert nn.Neuron(2, nonlin=False)([1, 2]).op.name == "dot"
    random.seed(5)
    first = numbers(nn.MLP(2, [3, 1]))
    assert not np.array_equal(first, numbers(nn.MLP(2, [3, 1])))
    random.seed(5)
    assert np.array_equal(first, numbers(nn.MLP(2, [3, 1])))


@pytest.mark.parametrize(
    ("options", "std"),
    [({}, 0.1), ({"activation": "tanh"}, 0.0707), ({"init": "xavier"}, 0.0707), ({"init": 2}, 2)],
)
def test_initialisation(options, std):
    layer = nn.Layer(200, 50, rng=0, **options)
    assert layer.weight.std() == pytest.approx(std, rel=0.03) and not layer.bias.any()


def test_losses_are_stable():
    assert nn.cross_entropy([1e17, 1e17], 1) == math.log(2)
    assert ad.value_and_grad(nn.cross_entropy)([0, 900], 0) == (900, [-1, 1])
    assert nn.log_softmax([0, 900]) == [-900, 0] and nn.softmax([1e17, 1e17]) == [0.5, 0.5]
    assert ad.value_and_grad(nn.binary_cross_entropy)(-900, 1) == (900, -1)
    assert nn.binary_cross_entropy(50, 1) == pytest.approx(math.exp(-50), abs=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.MLP(3, [2])([1, 2]), "takes 3 inputs, but got 2"),
        (lambda: nn.Neuron(1)([1, 2]), "takes 1 inputs"),
        (lambda: nn.LayerNorm(3)([1, 2]), "takes 3 inputs"),
        (lambda: nn.Residual(nn.Layer(2, 1))([1, 2]), "keep the shape"),
        (lambda: nn.Conv2d(1, 1, 3)(np.ones(64)), "channels, height, width"),
        (lambda: nn.Conv2d(1, 1, 3)(np.ones((2, 4, 4))), "1 channel"),
        (lambda: nn.SelfAttention(2)([1, 2]), "tokens"),
        (lambda: nn.Layer(2, 2, "rleu"), "activation"),
        (lambda: nn.MLP(2, [0]), "width"),
        (lambda: nn.MLP.from_arrays([np.ones((2, 3))] * 2, [[0, 0]] * 2), "shape"),
        (lambda: nn.hinge(Value(1), 0), "-1 or 1"),
        (lambda: nn.cross_entropy([1, 2], [0, 1]), "class index"),
        (lambda: nn.SGD(nn.Neuron(1), 0.1), "parameters"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_batch_norm_tracks_the_mean_and_the_unbiased_variance():
    norm = nn.BatchNorm(1, momentum=0.5)
    norm.batch([[1], [5]])
    assert (norm.running_mean[0], norm.running_var[0]) == (0 / 2 + 3 / 2, 1 / 2 + 8 / 2)


def test_a_copied_model_is_independent():
    model, _, X, _ = specimen("batchnorm")
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(nn.predict(twin, X), nn.predict(model, X))
        assert not set(twin.parameters()) & set(model.parameters())


def test_a_program_in_micrograds_style_separates_two_moons():
    random.seed(0)
    X, y = make_moons(n_samples=100, noise=0.1, random_state=0)
    y, model = y * 2 - 1, nn.MLP(2, [16, 16, 1])
    for k in range(100):
        scores = [model([Value(x) for x in row]) for row in X]
        if all((score.data > 0) == (label > 0) for score, label in zip(scores, y, strict=True)):
            break
        losses = [(1 + -label * score).relu() for score, label in zip(scores, y, strict=True)]
        total = sum(losses) * (1.0 / len(losses)) + 1e-4 * sum(p * p for p in model.parameters())
        model.zero_grad()
        total.backward()
        for p in model.parameters():
            p.data -= (1.0 - 0.9 * k / 100) * p.grad
    assert np.array_equal(np.sign(nn.predict(model, X)[:, 0]), y)


def test_parameters_are_found_by_identity_though_all_biases_are_equal():
    model = nn.MLP(2, [3, 2], rng=0)
    first, last = (layer.parameters() for layer in model.layers)
    assert list(map(id, last)) == [id(p) for p in model.parameters() if p not in first]
    bias = model.layers[1].neurons[1].b
    for found in (model.parameters(), model.parameters().copy(), first + last, [*first] + last):
        assert (found.index(bias), found.count(bias), bias in found[:-1]) == (16, 1, False)
        found.remove(bias)
        assert len(found) == 16 and bias not in found


def test_train_and_eval_set_every_module_inside():
    model = nn.Sequential(nn.Residual(nn.MLP(2, [2])))
    assert all(module.training for module in model.modules())
    assert not any(module.training for module in model.eval().modules())
    assert all(module.training for module in model.train().modules())
