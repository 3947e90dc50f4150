import os
from pathlib import Path

import numpy as np
import pytest

import nn
from tests.networks.zoo import ZOO, numbers, specimen

VERSION_1 = Path(__file__).parent.parent / "data" / "model-version-1.npz"


@pytest.mark.parametrize("name", ZOO)
def test_a_saved_model_comes_back_whole(name, tmp_path):
    model, _, X, _ = specimen(name)
    model.batch(X)  # Moves any running statistics.
    model.save(tmp_path / "model")
    twin = ZOO[name][0]().load(tmp_path / "model")
    assert np.array_equal(nn.predict(twin, X), nn.predict(model, X))


def test_a_file_of_format_version_1_opens():
    model = nn.Sequential(
        nn.Conv2d(1, 2, 2),
        nn.Residual(nn.LayerNorm(2)),
        lambda image: image[0],
        nn.SelfAttention(2),
        nn.Flatten(),
        nn.BatchNorm(4),
        nn.MLP(4, [3, 2], "tanh"),
        nn.Neuron(2, None),
    )
    assert model.load(VERSION_1)(np.arange(9).reshape(1, 3, 3) / 9).data == pytest.approx(
        -0.13155312564099791
    )


def rewritten(path, **changes):
    with np.load(path) as file:
        arrays = {**file, **changes}
    np.savez(path, **arrays)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-30]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: nn.MLP(2, [3, 2]).save(path), r"layers.1.weight is \(2, 3\)"),
        (lambda path: nn.MLP(2, [3]).save(path), "lacks layers.1"),
        (lambda path: rewritten(path, format_version=2), "version 2.*upgrade"),
        (lambda path: rewritten(path, **{"model.layers.1.bias": [np.nan]}), "not a number"),
        (lambda path: rewritten(path, **{"model.layers.1.bias": [None]}), "damaged"),
    ],
)
def test_a_bad_file_is_named_and_changes_nothing(damage, message, tmp_path):
    path, model = tmp_path / "model.npz", nn.MLP(2, [3, 1])
    nn.MLP(2, [3, 1]).save(path)
    damage(path)
    before = numbers(model)
    with pytest.raises(ValueError, match=message):
        model.load(path)
    assert np.array_equal(numbers(model), before)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    path = tmp_path / "model.npz"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        nn.Neuron(1).save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
