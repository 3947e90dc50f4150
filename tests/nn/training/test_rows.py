"""Rows of integers, rows of different lengths, and rows that a model or a loss refuses."""

import functools

import numpy as np
import pandas as pd
import pytest

import autodiff as ad
import nn
from tests.nn.test_sequences import Tagger
from tests.nn.training.test_fit import both_ways
from tests.nn.zoo import numbers

RNG = np.random.default_rng(0)
X = [RNG.integers(5, size=size).tolist() for size in (2, 3, 1, 3, 2, 3, 2, 4, 3, 2)]
Y = [RNG.integers(3, size=len(x)).tolist() for x in X]
LABELS = [y[0] for y in Y]


def writer(p=0.0):
    parts = nn.Embedding(5, 2, rng=0), nn.RNN(2, 3, rng=1), nn.Dropout(p, rng=2)
    return nn.Sequential(*parts, nn.Layer(3, 3, None, rng=3))


def train(model, X=X, y=Y, **options):
    usual = {"loss": nn.cross_entropy, "epochs": 2, "batch_size": 4, "rng": 0, "progress": False}
    usual["optimizer"] = nn.SGD(model.parameters(), lr=0.1)
    return nn.fit(model, X, y, **usual | options)


@both_ways
def test_ragged_rows_train_as_a_plain_loop_does(compile):
    model, twin = writer(), writer()
    history = train(model, epochs=1, shuffle=False, validation=(X, Y), compile=compile)

    def loss(rows):
        return ad.mean(
            [nn.cross_entropy(twin(x), y) for x, y in zip(X[rows], Y[rows], strict=True)]
        )

    for start in (0, 4, 8):
        twin.zero_grad()
        loss(slice(start, start + 4)).backward()
        for p in twin.parameters():
            p.data -= 0.1 * p.grad
    assert numbers(model) == pytest.approx(numbers(twin))
    assert history.validation_loss == pytest.approx([loss(slice(None)).data])
    outputs = nn.predict(model, pd.Series(X), compile=compile)
    for output, x in zip(outputs, X, strict=True):
        assert output == pytest.approx(np.array([[z.data for z in zs] for zs in twin(x)]))
    twin.zero_grad()
    loss(slice(None)).backward()
    flow = nn.gradient_flow(model, X, Y, nn.cross_entropy, compile=compile)
    assert flow.norms[-1] == pytest.approx(np.linalg.norm(twin.layers[-1].weight_grad))


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize(("make", "y"), [(lambda: writer(0.3), Y), (Tagger, LABELS)])
def test_compiled_equals_recorded_with_dropout(make, y, backend):
    model, twin = make(), make()
    assert train(model, y=y, compile=backend).loss == pytest.approx(
        train(twin, y=y, compile=False).loss
    )
    assert numbers(model) == pytest.approx(numbers(twin))


def test_ragged_rows_can_be_steered():
    def run(compile):
        model = writer(0.3)
        sgd = nn.SGD(model.parameters(), lr=lambda step: 0.5 / step)
        options = {"metrics": [nn.accuracy], "on_epoch": lambda _: None, "compile": compile}
        history = train(model, optimizer=sgd, **options)
        return [sgd.lr, *history.loss, *history.metrics["accuracy"]]

    assert run(True) == pytest.approx(run(False)) and run(False)[0] == 0.5 / 6


def test_a_batch_norm_on_ragged_rows_predicts_an_array_and_has_a_flow():
    assert nn.predict(Tagger(), X).shape == (10, 3)
    flows = [
        nn.gradient_flow(Tagger(), X, LABELS, nn.cross_entropy, compile=c) for c in (True, False)
    ]
    assert flows[0].norms == pytest.approx(flows[1].norms)


@both_ways
def test_ignored_padding_changes_nothing(compile):
    padded_X, padded_y = [(x + [0] * 4)[:4] for x in X], [(y + [-1] * 4)[:4] for y in Y]
    loss = functools.partial(nn.cross_entropy, ignore=-1)
    history = train(writer(), padded_X, padded_y, loss=loss, compile=compile)
    assert history.loss == pytest.approx(train(writer(), compile=False).loss)


def test_an_integer_input_is_an_index():
    class Bigram(nn.Module):
        def __init__(self):
            self.table = [[ad.Value(0.0) for _ in range(3)] for _ in range(3)]

        def __call__(self, x):
            return self.table[x[0]]

    model = Bigram()
    with pytest.warns(UserWarning, match="ad.pick"):
        train(model, [0, 1, 2], [1, 2, 0])
    assert nn.predict(model, [0, 1, 2], compile=False).argmax(axis=1).tolist() == [1, 2, 0]


def test_integers_reach_a_model_that_takes_whole_batches():
    def features(x):
        first = [0.5, 2.0, 1.0, 3.0][x[0]]
        x /= 2
        return [first, x[1]]

    model = nn.Sequential(features, nn.BatchNorm(2))
    train(model, [[0, 1], [1, 2], [3, 6]], [0, 1, 0], epochs=1, compile=False)
    assert model.layers[1].running_mean == pytest.approx([0.55 / 3, 0.15])


def halve_the_first(x):
    x[0] = 0.5
    return x


@both_ways
@pytest.mark.parametrize(
    "f",
    [
        halve_the_first,
        lambda x: x**-1,
        lambda x: x**9 - x,
        lambda x: [x[0] ** -1, x[0] * x[1].item(), x.sum(), x.mean()],
        lambda x: np.sqrt(x) @ np.eye(2),
    ],
)
def test_integers_compute_as_floats_do(f, compile):
    pixels, model = np.array([[200, 3], [255, 128]], np.uint8), nn.Sequential(f)
    expected = np.array([f(row) for row in pixels.astype(float)])
    assert nn.predict(model, pixels, compile=compile) == pytest.approx(expected)


def but(rows, row):
    return [*rows[:8], row, *rows[9:]]


EVEN_X, EVEN_Y = [[1, 2, 3]] * 10, [[0, 1, 2]] * 10


@both_ways
@pytest.mark.parametrize("where", ["training", "validation"])
@pytest.mark.parametrize(
    ("bad_X", "bad_y", "words"),
    [
        (but(X, [0, 5, 0]), Y, "from 0 to 4, not 5"),
        (but(EVEN_X, [0, -1, 0]), EVEN_Y, "not -1"),
        (but(EVEN_X, [0, 0.5, 0]), EVEN_Y, "not 0.5"),
        (but(X, []), Y, "empty sequence"),
        (but(X, [0, np.nan, 0]), Y, "NaN"),
        (X, but(Y, [0, 1]), "as many targets"),
        (EVEN_X, but(EVEN_Y, [-1, -1, -1]), "every target is ignored"),
        (EVEN_X, but([np.eye(3)] * 10, np.ones((3, 3))), "add up to 1"),
    ],
)
def test_a_bad_row_is_named_and_changes_nothing(bad_X, bad_y, words, where, compile):
    model, twin = writer(0.3), writer(0.3)
    adam = nn.Adam(model.parameters(), lr=0.1)
    data = {"X": bad_X, "y": bad_y} if where == "training" else {"validation": (bad_X, bad_y)}
    loss = functools.partial(nn.cross_entropy, ignore=-1)
    with pytest.raises(ValueError, match=words) as caught:
        train(model, **data, loss=loss, optimizer=adam, shuffle=False, compile=compile)
    assert "row 8" in str(caught.value)
    assert (
        np.array_equal(numbers(model), numbers(twin)) and adam.steps == 0 and not adam.state.any()
    )
    assert model.layers[2].rng.random() == twin.layers[2].rng.random()


@both_ways
@pytest.mark.parametrize(("make", "y"), [(writer, Y), (Tagger, LABELS)])
def test_every_caller_names_a_bad_index(make, y, compile):
    model, bad = make(), but(X, [0, 7, 0])
    for call in (
        lambda: train(model, bad, y, compile=compile),
        lambda: nn.predict(model, bad, compile=compile),
        lambda: nn.gradient_flow(model, bad, y, nn.cross_entropy, compile=compile),
    ):
        with pytest.raises(IndexError, match="row 8.*not 7"):
            call()
    assert np.array_equal(numbers(model), numbers(make()))


@both_ways
def test_a_ragged_table_is_no_input_for_an_mlp(compile):
    model, table = nn.MLP(3, [3], rng=0), but(EVEN_X, [1, 2])
    with pytest.raises(ValueError, match="row 8 of X, whose rows differ in shape"):
        train(model, table, LABELS, shuffle=False, compile=compile)
    with pytest.raises(ValueError, match="row 8"):
        nn.predict(model, table, compile=compile)
