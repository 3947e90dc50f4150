import copy
import json
import logging
import math
import pickle
import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_moons

import autodiff as ad
import nn
from autodiff import Value
from tests.nn.holders import HOLDERS, Scale
from tests.nn.zoo import OPTIMISERS, ZOO, numbers, specimen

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
        (lambda: nn.MLP(784, [4096, 4096, 10]), "20,037,642 parameters.*limit"),
        (lambda: nn.MLP(1000, [1000] * 5), "limit"),
        (lambda: nn.Neuron(10**12), "limit"),
        (lambda: nn.Conv2d(1000, 1000, 3), "limit"),
        (lambda: nn.SelfAttention(2000), "limit"),
        (lambda: nn.relu_interpolant(abs, 0, 1, 10**10), "limit"),
        (lambda: nn.hinge(Value(1), 0), "-1 or 1"),
        (lambda: nn.cross_entropy([1, 2], [0, 1, 0]), "class index"),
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


class Holding(nn.Module):
    def __init__(self, **attributes):
        vars(self).update(attributes)


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_leaf_is_trained_however_it_is_held(holder):
    slope = Value(1.0)
    step = HOLDERS[holder](slope)
    model = nn.Sequential(lambda x: step(x[0]))
    assert list(map(id, model.parameters())) == [id(slope)]
    (model([Value(3.0)]) * 2).backward()
    nn.SGD(model.parameters(), lr=0.5).step()
    assert slope.data == 1 - 0.5 * 6


def test_modules_are_found_through_functions_and_listed_by_identity():
    @dataclass
    class Equal(nn.Module):
        pass

    inner = Equal()
    model = nn.Sequential(lambda x: inner(x)).eval()
    assert inner in model.modules() and Equal() not in model.modules() and not inner.training


def test_libraries_and_compiled_code_bring_no_strange_leaves():
    weight, logger = Value(2.0), logging.Logger("log")
    logger.stranger = Value(0.0)
    model = Holding(logger=logger, np=np, fast=ad.compile(lambda x: weight * x, 1.0))
    assert list(map(id, model.parameters())) == [id(weight)]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        (lambda: {"w": [Value(1.0) * 0.1]}, r"inner\.w\.0 is computed"),
        (lambda: {"w": np.array([[Value(1.0)]]) / 3}, r"inner\.w\.0\.0 is computed"),
        (lambda: {"box": Scale(-Value(1.0))}, r"inner\.box\.a is computed"),
        (lambda: {"f": HOLDERS["global"](Value(1.0) / 2)}, r"inner\.f\.a is computed"),
        (lambda: {"w": {Value(1.0)}}, r"inner\.w is a set"),
        (lambda: {"w": Value(1.0), "no_decay": "w"}, "list of names"),
        (lambda: {"w": Value(1.0), "no_train": ["v"]}, "list of names"),
    ],
)
def test_a_weight_that_would_be_lost_is_named(attributes, message, tmp_path):
    model = Holding(inner=Holding(**attributes()))
    for call in (model.parameters, lambda: model.save(tmp_path / "model")):
        with pytest.raises(ValueError, match=message):
            call()


def test_computed_weights_are_named_in_a_dataclass_a_copy_and_a_neuron():
    @dataclass
    class Line(nn.Module):
        w: Value

    neuron = nn.Neuron(1)
    neuron.w = [w * 0.5 for w in neuron.w]
    for model in (Line(Value(1.0) * 2), copy.deepcopy(Holding(w=Value(1.0) * 2)), neuron):
        with pytest.raises(ValueError, match=r"^w.* is computed"):
            model.parameters()


def test_a_module_may_keep_its_outputs():
    class Probe(nn.Module):
        def __init__(self):
            self.outputs = []

        def __call__(self, x):
            self.last = [number.relu() for number in x]
            self.outputs.append(self.last)
            return self.last

    probe = Probe()
    probe([Value(1.0)])
    assert probe.parameters() == []
    assert len(nn.Sequential(probe, nn.Neuron(1)).parameters()) == 2


def test_buffers_are_saved_and_not_trained(tmp_path):
    def model(seed):
        return Holding(w=Value(1.0), teacher=nn.Neuron(2, rng=seed), no_train=["teacher"])

    assert len(model(0).parameters()) == 1 and len(nn.BatchNorm(3).parameters()) == 6
    model(0).save(tmp_path / "model")
    loaded = model(1).load(tmp_path / "model")
    assert np.array_equal(numbers(loaded.teacher), numbers(model(0).teacher))


def test_weight_decay_goes_by_whole_words():
    for name in ("b", "b1", "bs", "b_out", "out_b", "Bias", "outBias", "BIAS2", "biases", "gain"):
        assert nn.weight_decay(Holding(**{name: [[Value(3.0)]]}), 2).data == 0, name
    for name in ("w", "unbiased_w", "B", "w_b", "embedding", "again"):
        assert nn.weight_decay(Holding(**{name: [[Value(3.0)]]}), 2).data == 9, name
    assert nn.weight_decay(Holding(bias=Holding(v=Value(3.0))), 2).data == 9


def test_a_module_can_say_what_does_not_decay():
    model = Holding(b=Value(3.0), shift=Value(5.0), head=nn.Neuron(2), no_decay=["shift", "head"])
    assert nn.weight_decay(model, 2).data == 9


def test_equal_numbers_share_the_gradient_of_a_pool():
    image = [[[Value(1.0), Value(1.0)], [Value(0.0), Value(0.0)]]]
    nn.MaxPool2d(2)(image)[0][0][0].backward()
    assert [pixel.grad for row in image[0] for pixel in row] == [0.5, 0.5, 0, 0]


def test_a_function_maps_over_the_list_of_parameters():
    parameters = nn.Neuron(2, rng=0).parameters()
    expected = np.tanh([p.data for p in parameters])
    assert [y.data for y in ad.tanh(parameters)] == pytest.approx(expected)


@pytest.mark.parametrize("kind", [nn.LayerNorm, nn.BatchNorm])
def test_a_huge_normalisation_is_refused(kind):
    with pytest.raises(ValueError, match="5,000,002 parameters"):
        kind(2_500_001)


def test_a_neurons_weights_are_found_by_identity():
    neuron = nn.Neuron(3, init=0)
    assert neuron.w.index(neuron.w[2]) == 2 and neuron.b not in neuron.w
