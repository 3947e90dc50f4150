"""Soft targets, sequences and accuracy, both recorded and compiled."""

import functools
import json

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.data.make_loss_figures import CASES, FIGURES

every_way = pytest.mark.parametrize(
    "decorate", [lambda f: f, ad.compile(backend="numpy"), ad.compile(backend="native")]
)
padded = functools.partial(nn.cross_entropy, ignore=-1)


@every_way
@pytest.mark.parametrize("name", CASES)
def test_losses_against_pytorch(name, decorate):
    loss, z, y, options = CASES[name]
    loss = functools.partial(getattr(nn, loss), **options)
    value, gradient = decorate(ad.value_and_grad(loss))(z, y)
    expected = json.loads(FIGURES.read_text())[name]
    assert value == pytest.approx(expected[0]) and gradient == pytest.approx(np.array(expected[1]))
    assert ad.gradcheck(lambda z: loss(z, y), z)


@every_way
@pytest.mark.parametrize(
    ("z", "y", "expected"),
    [
        ([1, 3, 2], 1, 1),
        ([1, 3, 2], 2, 0),
        ([3, 3, 2], 1, 0),
        ([1, 3, 2], [0, 1, 0], 1),
        ([1, 3, 2], [0.5, 0.4, 0.1], 0),
        (0.2, 1, 1),
        ([0.2], 0, 0),
        (-0.2, -1, 1),
        ([[1, 0], [1, 0], [0, 1]], [0, 9, 0], 0.5),
    ],
)
def test_accuracy(z, y, expected, decorate):
    accuracy = decorate(functools.partial(nn.accuracy, ignore=9))
    assert accuracy(z, y) == expected
    assert accuracy(np.array(np.array(z, object) * ad.Value(1.0)).tolist(), y) == expected


@every_way
@pytest.mark.parametrize(
    ("loss", "z", "y", "words"),
    [
        (nn.cross_entropy, [1, 2], [0.5, 0.6], "add up to 1, not to 1.1"),
        (nn.cross_entropy, [1, 2], [1.5, -0.5], "negative"),
        (nn.cross_entropy, [[1, 2], [3, 4]], [0, -1], "class index"),
        (nn.cross_entropy, [[1, 2], [3, 4]], [0], "as many targets"),
        (padded, [[1, 2], [3, 4]], [-1, -1], "every target is ignored"),
        (padded, [[1, 2], [3, 4]], [-1, 0.5], "class index"),
        (nn.binary_cross_entropy, [1, 2], [0, 1.5], "not 1.5"),
        (nn.binary_cross_entropy, 1, -1, "not -1"),
        (nn.accuracy, [1, 2], 2, "class index"),
        (nn.accuracy, [1, 2], [1, 1], "add up to 1"),
        (nn.accuracy, 1, 2, "not 2"),
    ],
)
def test_bad_targets(loss, z, y, words, decorate):
    with pytest.raises(ValueError, match=words):
        decorate(loss)(z, y)
