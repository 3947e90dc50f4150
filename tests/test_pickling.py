"""What release 0.1.0 pickled still opens. `data/make_pickles.py` wrote the files with it."""

import importlib
import math
import pickle
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import autodiff as ad
import nn

DATA = Path(__file__).parent / "data"
FOLDER = DATA / "pickles-0.1.0"


def stored(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(DATA)
    return importlib.import_module("make_pickles")


def test_a_deep_graph_with_a_primitive_and_a_subclass(script):
    x, y, root, cube = stored("graph")  # xy + 5x + y³ + max(x, y) + 1500, at (3, 2)
    assert (root.data, x.grad, y.grad) == (1532, 8, 15)
    assert (type(y), y.label, y.unit) == (script.Length, "y", "m")
    (root * x).backward()
    assert (x.grad, y.grad) == (8 + 1532 + 3 * 8, 15 + 3 * 15)
    assert root.forward({y: 1.0}).tangent == 15
    assert cube in [node.op for node in root.nodes()]
    if sys.version_info[:2] == (3, 11):  # A pickled lambda is bytecode, for one version of Python.
        assert ad.grad(ad.grad(cube))(2.0) == 12
        assert ad.compile(ad.grad(lambda x: cube(x + 1)), 1.0)(2.0) == 27
    assert pickle.loads(pickle.dumps(root)).data == 1532


def test_duals():
    moving, still = stored("duals")
    assert (moving.data, ad.sin(moving).tangent) == (math.pi, -5)
    assert ad.sqrt(still).tangent == 0


@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("name", ["adam", "sgd"])
def test_training_goes_on_as_it_did_in_the_release(script, name, compile):
    halfway, shape, losses, numbers = stored(name)
    model, optimizer = pickle.loads(halfway)
    history = script.train(model, optimizer, shape, compile)
    assert optimizer.steps == 8
    # The last digits belong to the machine that wrote the file.
    assert history.loss == pytest.approx(losses, rel=1e-10)
    assert script.numbers(model, shape) == pytest.approx(numbers, rel=1e-10, abs=1e-10)


def test_reports(script):
    for old, new in zip(stored("reports"), script.reports(), strict=True):
        assert (type(old), vars(old).keys()) == (type(new), vars(new).keys())
        assert str(old) == str(new)


def test_compiled_functions():
    w, fast, cubes = stored("compiled")
    w.data = 3.0
    assert fast({"a": 1.0}, [1.0, 2.0])["y"].data == pytest.approx(15 + math.sin(1) ** 2)
    assert fast({"a": 0.0}, [1.0, 2.0])["y"].data == 2
    assert cubes.value_and_grad([1.0, 2.0]) == (9, [3, 12])
    assert pickle.loads(pickle.dumps(cubes)).map([[1, 2], [0, 1]]).tolist() == [9, 1]
    with pytest.raises(ValueError, match="shape"):
        cubes([1.0])


def test_a_history():
    assert stored("history") == nn.History([2.0, 1.0], [3.0, 2.5])


@pytest.mark.parametrize("name", stored("names"))
def test_every_public_name(name):
    assert pickle.loads(stored("names")[name]) is pkgutil.resolve_name(name.replace(".", ":"))


@pytest.mark.parametrize("name", ["autodiff.gradcheck", "nn.LayerRecord"])
def test_a_pickle_opens_before_anything_is_imported(name):
    package = name.split(".")[0]
    code = f"import pickle; old = pickle.loads({stored('names')[name]}); "
    code += f"import {package}; assert old is {name}"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=DATA.parents[1])
