"""Embeddings, dropout and recurrent modules. PyTorch's figures are in test_modules.py."""

import copy

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.nn.zoo import numbers

RNG = np.random.default_rng(0)
TOKENS, LABELS = RNG.integers(5, size=(11, 4)), RNG.integers(3, size=11)


class Tagger(nn.Module):
    """Its BatchNorm puts all the others in lockstep."""

    def __init__(self):
        self.embedding, self.lstm = nn.Embedding(5, 2, rng=0), nn.LSTM(2, 3, rng=1)
        self.norm, self.dropout = nn.BatchNorm(3), nn.Dropout(0.3, rng=2)
        self.head = nn.Layer(3, 3, None, rng=3)

    def __call__(self, x):
        return self.head(self.dropout(self.norm(self.lstm(self.embedding(x))[-1])))


MODELS = {
    "sequential": lambda: nn.Sequential(
        nn.Embedding(5, 2, rng=0),
        nn.Dropout(0.2, rng=1),
        nn.RNN(2, 3, rng=2),
        nn.Flatten(),
        nn.Dropout(0.5, rng=3),
        nn.Layer(12, 3, None, rng=4),
    ),
    "lockstep": Tagger,
}


def train(model, compile):
    options = {"epochs": 3, "batch_size": 4, "rng": 0, "progress": False, "compile": compile}
    adam = nn.Adam(model.parameters(), lr=0.05)
    return nn.fit(model, TOKENS, LABELS, loss=nn.cross_entropy, optimizer=adam, **options).loss


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("name", MODELS)
def test_compiled_equals_recorded_with_dropout(name, backend):
    compiled, recorded = MODELS[name](), MODELS[name]()
    assert train(compiled, backend) == pytest.approx(train(recorded, False), rel=1e-9)
    assert numbers(compiled) == pytest.approx(numbers(recorded), rel=1e-6)


def test_an_embeddings_gradient_adds_up_over_its_uses():
    embedding = nn.Embedding(4, 2, rng=0)
    assert [x.data for x in embedding(np.int64(3))] == embedding.weight[3].tolist()
    ad.sum([x * x for vector in embedding([1, 3.0, 1]) for x in vector]).backward()
    assert embedding.weight_grad == pytest.approx(2 * embedding.weight * [[0], [2], [0], [1]])


def test_an_embedding_is_saved_as_its_weight(tmp_path):
    embedding = nn.Embedding(4, 2, rng=0)
    embedding.save(tmp_path / "table.npz")
    assert (np.load(tmp_path / "table.npz")["model.weight"] == embedding.weight).all()
    assert (nn.Embedding(4, 2).load(tmp_path / "table.npz").weight == embedding.weight).all()


@pytest.mark.parametrize("decorate", [lambda f: f, ad.compile])
@pytest.mark.parametrize("index", [4, -1, 0.5])
def test_an_index_that_names_no_vector(index, decorate):
    with pytest.raises(IndexError, match=f"from 0 to 3, not {index}"):
        decorate(nn.Embedding(4, 2))([0, index])


def test_dropout_keeps_the_mean_and_gives_each_row_its_own_mask():
    dropout, expected = nn.Dropout(0.25, rng=0), np.random.default_rng(0).random((3, 2, 5)) >= 0.25
    assert np.array(ad.lockstep(dropout, np.ones((3, 2, 5)))) == pytest.approx(expected / 0.75)


@pytest.mark.parametrize("compile", [False, True])
def test_predict_never_drops_a_unit(compile):
    model, X = nn.Sequential(nn.Dropout(0.9)), RNG.normal(size=(6, 4))
    assert (nn.predict(model, X, compile=compile) == X).all() and model.training


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: nn.Dropout(1), "below 1"),
        (lambda: nn.Dropout(-0.1), "at least 0"),
        (lambda: nn.SelfAttention(6, heads=4), "4 does not divide 6"),
        (lambda: nn.SelfAttention(2)([]), "empty"),
        (lambda: nn.Embedding(3, 2)([]), "empty sequence"),
        (lambda: nn.LSTM(2, 2)([]), "empty sequence"),
        (lambda: nn.RNN(2, 2)([1, 2]), r"\(steps, 2\)"),
        (lambda: nn.RNN(2, 2)([[1, 2, 3]]), "takes 2 inputs"),
    ],
)
def test_bad_input(make, words):
    with pytest.raises(ValueError, match=words):
        make()


@pytest.mark.parametrize("compile", [False, True])
def test_the_gradient_by_step_of_a_linear_rnn_is_a_power_of_its_weight(compile):
    rnn = nn.RNN(1, 1, None)
    rnn.cell.weight = [[1.0, 0.5]]
    X, y = RNG.normal(size=(3, 6)), np.zeros(3)
    flow = nn.gradient_flow(rnn, X, y, lambda hs, _: hs[-1][0], compile=compile)
    assert flow.by_step == pytest.approx(0.5 ** np.arange(5, -1, -1))
    assert flow.plot_by_step().get_xlabel() == "time step" and "state at step 6" in repr(flow)


def test_the_gradient_by_step_in_lockstep():
    model = Tagger()
    model.dropout.eval()
    flows = [
        nn.gradient_flow(copy.deepcopy(model), TOKENS, LABELS, nn.cross_entropy, compile=compile)
        for compile in (False, True)
    ]
    assert flows[1].by_step == pytest.approx(flows[0].by_step) and flows[0].by_step[0] > 0


def test_gradcheck_through_an_embedding_and_dropout():
    model = nn.Sequential(nn.Embedding(3, 2, rng=0), nn.Dropout(0.3), nn.Layer(2, 3, None, rng=0))

    def loss(_):
        model[1].rng = np.random.default_rng(0)  # The same units drop at every call.
        return nn.cross_entropy(model([2, 0, 2, 1]), [0, 1, 1, 2])

    report = ad.gradcheck(loss, model.parameters())
    assert report.ok and all(row.reverse for row in report.rows[4:])
