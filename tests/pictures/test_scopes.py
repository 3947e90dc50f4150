"""Scopes, the names of weights, and the pictures that show them."""

import copy
import gc
import itertools
import pickle
import re
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import autodiff as ad
import nn
from autodiff import Value
from autodiff.functions import scopes
from tests.nn.zoo import ZOO, specimen
from tests.pictures.test_draw import LABELS, SVG, boxes, groups


def squares(x, count=40):
    return ad.sum([(x + i) ** 2 for i in range(count)])


def names(node):
    return [scope.name for scope in scopes.path_of(node)]


class Block(nn.Module):
    def __init__(self):
        self.norm, self.attention = nn.LayerNorm(4), nn.SelfAttention(4, rng=0)
        self.gate = [Value(0.5)]

    def __call__(self, x):
        return np.add(x, np.multiply(self.attention(self.norm(x)), self.gate))


def transformer(blocks):
    stack = [Block() for _ in range(blocks)]
    return nn.Sequential(nn.Embedding(5, 4, rng=0), *stack, nn.Layer(4, 5, None, rng=0))


def test_scopes_nest_close_after_an_error_and_open_by_name():
    x = Value(1.0)
    with ad.scope("outer"):
        with pytest.raises(ZeroDivisionError), ad.scope("first"):
            a = squares(x)
            raise ZeroDivisionError
        with ad.scope("second"):
            b = (a * 2).sin()
    assert (names(a), names(b), names(b + 1)) == (["outer", "first"], ["outer", "second"], [])
    _, first, second = boxes(ad.draw(b))
    assert (first, second) == ("outer first nodes 81", "outer second nodes 2")
    assert "sin(" in boxes(ad.draw(b, focus="outer/second"))[2]
    with pytest.raises(ValueError, match="scope"):
        ad.draw(b, focus="third")
    with pytest.raises(TypeError, match="text"):
        ad.scope(3)


@pytest.mark.parametrize("name", [*LABELS, ""], ids=ascii)
def test_a_scopes_name_stays_text(name):
    with ad.scope(name):
        root = squares(Value(1.0))
    assert boxes(ad.draw(root))[1].replace(" ", "") == f"{name}nodes81".replace(" ", "")
    assert boxes(ad.draw(root, focus=name))


def test_what_is_in_no_scope_still_folds_by_its_structure():
    root = nn.squared_error(squares(Value(1.0)), 0)
    titles = [box.split()[0] for box in boxes(ad.draw(root))]
    assert titles == ["inputs", "add", "pow", "sum", "squared_error"]


def test_another_thread_is_not_in_the_scope():
    seen = []
    with ad.scope("main"):
        thread = threading.Thread(target=lambda: seen.append(names(Value(1.0) * 2)))
        thread.start()
        thread.join()
    assert seen == [[]]


def test_old_scopes_are_forgotten_and_an_open_one_is_not(monkeypatch):
    monkeypatch.setattr(scopes, "MOST_NOTES", 100)
    with ad.scope("run"):
        old = Value(1.0) * 2
        tracemalloc.start()
        for step in range(5000):
            with ad.scope(f"step {step}"):
                new = old * 2
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert held < 50_000 and names(old) == [] and names(new) == ["run", "step 4999"]


def test_scopes_change_no_result_in_compiled_code():
    def step(total, x):
        with ad.scope("step"):
            return total * x + 1, None

    def f(xs):
        with ad.scope("all"):
            rows = ad.lockstep(lambda x: step(x, x)[0], ad.map(lambda x: step(2, x)[0], xs))
            return ad.scan(step, 1.0, rows)[0]

    compiled = ad.compile(f)
    for _ in range(2):
        assert compiled([1.0, 2.0]) == f([1.0, 2.0]) == 11 * 26 + 1
    assert names(Value(1.0) * 2) == []


def test_weights_have_the_textbooks_names_and_no_labels():
    model = nn.MLP.from_arrays([[[1, 2, 3], [4, 5, 6]], [[7, 8]]], [[9, 10], [11]])
    model.layers[1].neurons[0].b.label = "mine"
    root = model([1, 1, 1])
    drawn = boxes(ad.draw(root))
    assert {"W1[2,3] value 6", "b1[2] value 10", "W2[1,2] value 8", "mine value 11"} < set(drawn)
    assert "W1[2,3]" in str(ad.table(root)) and "W2[1,2]" in str(list(ad.steps(root)))
    assert [p.label for p in model.parameters() if p.label] == ["mine"]


def test_separate_layers_and_a_users_leaves_get_distinct_names():
    root = nn.Layer(2, 1, rng=0)(nn.Layer(1, 2, rng=0)([1.0]))
    assert re.findall(r"^W\S+", str(ad.table(root)), re.M) == [
        *("W2[1,1]", "W2[1,2]", "W1[1,1]", "W1[2,1]")
    ]
    root = ad.sum(Block()([[1, 2, 3, 4]])[0])
    assert {"gate[0]", "γ1[2]", "β1[4]"} < set(str(ad.table(root, max_rows=999)).split())


def test_a_graph_keeps_its_model_and_nothing_else_does():
    model = nn.MLP(1, [1], rng=0)
    root, alive = model([1.0]) * 2, weakref.ref(model)
    del model
    gc.collect()
    assert "W1[1,1]" in str(ad.table(root)) and b"MLP" not in pickle.dumps(root)
    assert copy.deepcopy(root).parents[0].label == ""
    del root
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("blocks", [1, 3, 8, 30])
def test_a_transformer_fits_a_slide(blocks):
    loss = nn.cross_entropy(transformer(blocks)([1, 2]), [2, 3])
    loss.backward()
    picture = ad.draw(loss)
    width, height = map(int, re.findall(r'"(\d+)pt"', picture.svg)[:2])
    assert height < width < 760
    for name in ("Embedding", "Block", "Layer", "cross_entropy"):
        assert any(name in box for box in boxes(picture))
    assert any(box.startswith("query Layer") for box in boxes(ad.draw(loss, focus="attention")))
    assert boxes(ad.draw(loss, focus=re.search(r"focus=&#x27;(.*?)&", picture.dot)[1]))


@pytest.mark.parametrize("name", ZOO)
def test_every_module_is_shown(name):
    model, loss, X, y = specimen(name)
    root = ad.mean(list(map(loss, model.batch(X), y)))
    folded, drawn = " ".join(boxes(ad.draw(root, max_nodes=1))), " ".join(boxes(nn.draw(model)))
    assert loss.__name__ in folded
    for part in model.layers if isinstance(model, nn.Sequential) else []:
        if isinstance(part, nn.Module):
            assert type(part).__name__ in drawn
            assert type(part).__name__ in folded or isinstance(part, nn.Flatten)


def test_a_users_module_is_drawn_part_by_part():
    drawn = boxes(nn.draw(Block()))
    assert drawn[0] == "Block 1 parameter rms 0.5"
    assert drawn[2].startswith("attention SelfAttention(4) 60 parameters")


@pytest.mark.parametrize("sizes", [(3, 4), (4, 3), (2, 6), (6, 2), (1, 8), (2, 3, 2), (3, 3, 1)])
def test_a_networks_numbers_do_not_overlap(sizes):
    corners = []
    for node in groups(nn.draw(nn.MLP(sizes[0], sizes[1:], init=0.001, rng=0)), "node"):
        for path in node.iter(f"{SVG}path"):
            points = np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", path.get("d")), float)
            corners.append((points.min(0), points.max(0)))
    assert len(corners) > 8
    for (low, high), (other_low, other_high) in itertools.combinations(corners, 2):
        assert (high <= other_low).any() or (other_high <= low).any()


def test_a_layer_made_by_hand_holds_its_neurons():
    class Hand(nn.Module):
        def __init__(self):
            self.neurons = [nn.Neuron(9, rng=i) for i in range(9)]

        def __call__(self, x):
            return ad.sum([neuron(x) for neuron in self.neurons])

    assert boxes(ad.draw(Hand()([1] * 9))) == ["Hand nodes 19 w1 … b9 90"]


def test_a_subclass_of_an_mlp_is_drawn_as_neurons():
    class Doubled(nn.MLP):
        def __call__(self, x):
            return 2 * super().__call__(x)

    assert len(groups(nn.draw(Doubled(2, [3, 1], rng=0)), "edge")) == 9


def test_a_generator_may_leave_its_scope_out_of_turn():
    def paused():
        with ad.scope("paused"):
            yield

    generator = paused()
    next(generator)
    with ad.scope("later"):
        generator.close()
        assert names(Value(1.0) * 2) == ["later"]
    assert names(Value(1.0) * 2) == []


def test_a_compiled_result_does_not_hold_the_model():
    model = nn.MLP(1, [1], rng=0)
    assert type(ad.compile(lambda x: model(x))([1.0]).label) is str
