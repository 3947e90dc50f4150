import os
from collections import defaultdict, deque, namedtuple
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import autodiff as ad
import nn
from autodiff import Value
from tests.nn.holders import HOLDERS, Everything
from tests.nn.zoo import OPTIMISERS, ZOO, numbers, specimen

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
        (lambda path: rewritten(path, format_version=3), "version 3.*upgrade"),
        (lambda path: rewritten(path, format_version=0), "damaged"),
        (lambda path: rewritten(path, format_version="two"), "damaged"),
        (lambda path: rewritten(path, columns=[1, 2]), "damaged.*columns"),
        (lambda path: rewritten(path, activations=[["relu"]]), "damaged.*activations"),
        (lambda path: rewritten(path, **{"model.layers.1.bias": [np.inf]}), "infinite"),
        (lambda path: nn.MLP(2, [3, 1], "tanh").save(path), "0.activation is tanh.*relu"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n")), "damaged"),
        (lambda path: path.write_text("<html>Sign in</html>"), "not a file that save"),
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


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_leaf_in_an_activation_is_saved(holder, tmp_path):
    nn.MLP(1, [2, 1], HOLDERS[holder](Value(0.25))).save(tmp_path / "model")
    slope = Value(1.0)
    nn.MLP(1, [2, 1], HOLDERS[holder](slope)).load(tmp_path / "model")
    assert slope.data == 0.25


def test_version_1_loads_into_a_model_that_now_has_more_to_save(tmp_path):
    with pytest.warns(UserWarning, match="did not save .*layer.neurons.0.activation.a"):
        model = Everything().load(VERSION_1.with_name("everything-version-1.npz"))
    hidden = 31 * (11 * (2 + 5) + 13 * (3 + 7) + 17)
    assert model([1.0]).data == 29 * (19 * hidden + 23) + 37

    for i, parameter in enumerate(model.parameters()):
        parameter.data = i
    model.save(tmp_path / "model")
    assert np.array_equal(numbers(Everything().load(tmp_path / "model")), numbers(model))


def test_activations_are_compared_however_they_are_spelt(tmp_path):
    def model(first, second):
        return nn.Sequential(nn.Neuron(1, first), second)

    model("relu", ad.tanh).save(tmp_path / "model")
    model(Value.relu, Value.tanh).load(tmp_path / "model")
    for other in (model(None, ad.tanh), model(lambda z: z, ad.tanh), model("relu", ad.sigmoid)):
        with pytest.raises(ValueError, match="same activation"):
            other.load(tmp_path / "model")


@pytest.mark.parametrize("columns", [None, ("größe", "a, b")])
def test_column_names_come_back(columns, tmp_path):
    model, twin = nn.Neuron(2), nn.Neuron(2)
    model.columns, twin.columns = columns, ("old", "names")
    model.save(tmp_path / "model")
    assert twin.load(tmp_path / "model").columns == columns


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_training_resumes_exactly(optimiser, compile, tmp_path):
    model, loss, X, y = specimen("batchnorm")
    options = {"loss": loss, "epochs": 2, "batch_size": 4, "rng": 0, "compile": compile}
    optimizer = OPTIMISERS[optimiser](model.parameters())
    nn.fit(model, X, y, optimizer=optimizer, **options)
    model.save(tmp_path / "model", optimizer)

    twin = ZOO["batchnorm"][0]()
    resumed = type(optimizer)(twin.parameters(), lr=9.0)
    twin.load(tmp_path / "model", resumed)
    nn.fit(model, X, y, optimizer=optimizer, **options)
    nn.fit(twin, X, y, optimizer=resumed, **options)
    assert np.array_equal(nn.predict(twin, X), nn.predict(model, X))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path, saved: saved.save(path), "no optimiser"),
        (lambda path, saved: saved.save(path, nn.SGD(saved.parameters(), 1)), "SGD, not of Adam"),
        (lambda path, saved: saved.save(path, nn.Adam(saved.parameters()[::-1])), "order"),
        (lambda path, _: rewritten(path, **{"optimizer.state": np.ones(3)}), "damaged.*state"),
        (lambda path, _: rewritten(path, **{"optimizer.lr": -1}), "damaged.*lr"),
        (lambda path, _: rewritten(path, **{"optimizer.step": 1}), "has step"),
    ],
)
def test_a_wrong_optimiser_changes_nothing(damage, message, tmp_path):
    path, saved, model = tmp_path / "model.npz", nn.Neuron(2, rng=0), nn.Neuron(2, rng=1)
    saved.save(path, nn.Adam(saved.parameters(), lr=0.5))
    damage(path, saved)
    before, optimizer = numbers(model), nn.Adam(model.parameters(), lr=0.25)
    with pytest.raises(ValueError, match=message):
        model.load(path, optimizer)
    assert np.array_equal(numbers(model), before) and optimizer.lr == 0.25


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    model = nn.Neuron(1)
    with pytest.raises(ValueError, match="not this model's"):
        model.save(tmp_path / "model", nn.Adam(nn.Neuron(1).parameters()))
    model.b.data = np.inf
    with pytest.raises(ValueError, match="b holds an infinite weight"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_separate_weights_do_not_load_into_tied_ones(tmp_path):
    model = nn.Sequential(nn.Neuron(1, rng=0), nn.Neuron(1, rng=1))
    model.save(tmp_path / "model")
    model[1].w = model[0].w
    with pytest.raises(ValueError, match="shares its weights"):
        model.load(tmp_path / "model")


def test_a_modules_own_attributes_are_not_taken_for_ours(tmp_path):
    class Towers(nn.Module):
        def __init__(self, seed):
            self.columns, self.buffers = [nn.Neuron(1, rng=seed)], [np.zeros(2)]
            self._running, self._weights, self._activations = Value(seed), np.ones(2), []

    Towers(1).save(tmp_path / "model")
    loaded = Towers(2).load(tmp_path / "model")
    assert len(loaded.parameters()) == 3 and np.array_equal(numbers(loaded), numbers(Towers(1)))


def test_a_models_buffers_are_saved(tmp_path):
    def model(count, means):
        module = nn.Neuron(1)
        module.seen = {"count": ad.Buffer(count), "means": ad.Buffer(means)}
        return module

    model(7, [1.5, 2.5]).save(tmp_path / "model")
    seen = model(0, [0.0, 0.0]).load(tmp_path / "model").seen
    assert (seen["count"].data, seen["means"].data.tolist()) == (7, [1.5, 2.5])
    for other in (model(0, [0.0]), nn.Neuron(1)):
        with pytest.raises(ValueError, match="another shape.*seen"):
            other.load(tmp_path / "model")


class Cooling:
    def __init__(self, optimizer):
        self.optimizer, self.rate = optimizer, 1.0


class Forgetful(nn.Optimizer):
    """It keeps its memory in all the ways that people do."""

    def __init__(self, params):
        super().__init__(params, lr=0.05)
        self.state, self.by_id, self.rows = defaultdict(dict), {}, []
        self.recent, self.slots = deque(maxlen=2), [None] * len(self.params)
        self.rng, self.hooks = np.random.default_rng(0), [print]
        self.inner, self.cooling = nn.Adam(self.params), Cooling(self)
        self.options = {"squash": np.tanh, "scale": namedtuple("Scale", "by")(0.5)}
        self.windows = [SimpleNamespace(last=deque(maxlen=2)) for _ in self.params]

    def step(self):
        self.inner.step()
        self.cooling.rate *= 0.9
        for p, window in zip(self.params, self.windows, strict=True):
            window.last.append(self.options["squash"](p.grad) * self.options["scale"].by)
            p.data -= self.cooling.optimizer.lr * self.cooling.rate * sum(window.last)
        self.rows.append(np.array([p.grad for p in self.params]))
        self.recent.append((self.rng.normal(), "noise"))
        for i, p in enumerate(self.params):
            self.state[p]["v"] = 0.9 * self.state[p].get("v", 0) + p.grad
            self.by_id[id(p)] = self.by_id.get(id(p), 1) + p.grad**2
            self.slots[i] = (self.slots[i] or 0) / 2 + self.recent[0][0] + self.rows[0][i]
            p.data -= self.lr * (self.state[p]["v"] + self.slots[i]) / self.by_id[id(p)]


def test_an_optimiser_resumes_wherever_it_keeps_its_numbers(tmp_path):
    def train(model, optimizer):
        options = {"loss": nn.squared_error, "epochs": 3, "rng": 0, "compile": False}
        return nn.fit(model, [1, 2], [2, 4], optimizer=optimizer, **options).loss

    model, twin = nn.MLP(1, [1], rng=0), nn.MLP(1, [1], rng=1)
    optimizer, resumed = Forgetful(model.parameters()), Forgetful(twin.parameters())
    train(model, optimizer)
    model.save(tmp_path / "model.npz", optimizer)
    cooling = resumed.cooling
    twin.load(tmp_path / "model.npz", resumed)
    assert resumed.cooling is cooling and train(twin, resumed) == train(model, optimizer)

    rewritten(tmp_path / "model.npz", **{"resume.memory.by_id": '{"id": 99}'})
    with pytest.raises(ValueError, match="by_id does not fit"):
        twin.load(tmp_path / "model.npz", resumed)
    optimizer.by_id["late"] = print
    model.save(tmp_path / "model.npz", optimizer)
    with pytest.raises(ValueError, match="by_id.*__init__ did not make"):
        twin.load(tmp_path / "model.npz", resumed)
