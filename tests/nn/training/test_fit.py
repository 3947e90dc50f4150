import numpy as np
import pandas as pd
import pytest

import autodiff as ad
import nn
from tests.nn.zoo import numbers, specimen

X = np.array([[0, 1], [1, 0], [2, 2], [3, 1], [1, 1]])
Y = np.array([0, 1, 2, 1, 0])
both_ways = pytest.mark.parametrize("compile", [False, True])


def train(model, X=X, y=Y, lr=0.1, **options):
    defaults = {"loss": nn.cross_entropy, "epochs": 2, "batch_size": 2, "rng": 0, "progress": False}
    return nn.fit(
        model, X, y, **{"optimizer": nn.SGD(model.parameters(), lr), **defaults, **options}
    )


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (X.tolist(), Y.tolist()),
        (X.astype(np.float32), Y.astype(float)),
        (np.asfortranarray(X), Y[:, None]),
        (pd.DataFrame(X, index=range(5, 0, -1)), pd.Series(Y, index=range(5, 0, -1))),
        (pd.DataFrame(X).convert_dtypes(), pd.DataFrame(Y.astype(np.uint8))),
    ],
)
def test_data_in_any_form_gives_the_same_result(X, y):
    assert train(nn.MLP(2, [4, 3], rng=0), X, y).loss == train(nn.MLP(2, [4, 3], rng=0)).loss


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": np.ones((5, 3))}, "takes 2 inputs, but got 3"),
        ({"y": Y[:4]}, "5 rows, but y has 4"),
        ({"X": [], "y": []}, "no rows"),
        ({"X": [[0, 1]] * 3 + [[np.nan, 1], [0, 1]]}, "NaN in row 3"),
        ({"X": [[0, 1]] * 4 + [[0]]}, "row 4"),
        ({"X": pd.DataFrame([[0, 1]] * 4 + [[0, None]]).convert_dtypes()}, "row 4"),
        ({"y": [0, 1, 2, 1, 3]}, "row 4.*from 0 to 2"),
        ({"y": [0, 1, 2, -1, 0]}, "row 3.*not -1"),
        ({"y": [0, 1, 2, 1.5, 0]}, "row 3.*not 1.5"),
        ({"y": list("abcab")}, "text"),
        ({"y": np.ones((5, 2)), "loss": nn.squared_error}, "shape"),
        ({"optimizer": nn.SGD(nn.MLP(2, [4, 3]).parameters(), 0.1)}, "another model"),
        ({"validation": (X, Y + 1)}, "validation y"),
        ({"batch_size": 0}, "batch_size"),
        ({"clip": -1}, "clip"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(options, message):
    model = nn.MLP(2, [4, 3], rng=0)
    before = numbers(model)
    with pytest.raises(ValueError, match=message):
        train(model, **options)
    assert np.array_equal(numbers(model), before)


@both_ways
def test_divergence_names_the_step_and_keeps_the_last_finite_parameters(compile):
    model = nn.MLP.from_arrays([[[1.0]]], [[0.0]])
    # The output is multiplied by 1 - 2e10 at each step, so its square overflows at the 16th.
    with pytest.raises(ad.DomainError, match="step 16 .*learning rate"):
        train(model, [1], [0], lr=1e10, loss=nn.squared_error, epochs=50, compile=compile)
    assert model([1]).data == pytest.approx((1 - 2e10) ** 15)


@both_ways
def test_an_interrupt_keeps_what_was_learned(compile, monkeypatch):
    def interrupt(self, batches):
        if self.taken == 9:
            raise KeyboardInterrupt
        return run(self, batches[: 9 - self.taken])

    model, finished = nn.MLP(2, [4, 3], rng=0), nn.MLP(2, [4, 3], rng=0)
    optimizer, run = nn.SGD(model.parameters(), 0.1), nn.training.trainer.Trainer.run
    train(finished, epochs=3, compile=compile)
    monkeypatch.setattr(nn.training.trainer.Trainer, "run", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(model, epochs=10, optimizer=optimizer, compile=compile)
    assert numbers(model) == pytest.approx(numbers(finished)) and optimizer.steps == 9


@both_ways
def test_decay_and_clipping_match_a_loop_by_hand(compile):
    model, loss, X, y = specimen("residual")
    by_hand = specimen("residual")[0]
    history = train(
        model, X, y, batch_size=7, weight_decay=0.3, clip=0.5, validation=(X, y), compile=compile
    )
    for _ in range(2):
        by_hand.zero_grad()
        (ad.mean(map(loss, by_hand.batch(X), y)) + nn.weight_decay(by_hand, 0.3)).backward()
        assert nn.clip_grad_norm(by_hand.parameters(), 0.5) > 0.5
        nn.SGD(by_hand.parameters(), 0.1).step()
    assert numbers(model) == pytest.approx(numbers(by_hand), rel=1e-12)
    assert history.validation_loss[0] == pytest.approx(history.loss[1])


def test_progress_in_a_pipe_is_ten_plain_lines(capsys):
    train(nn.MLP(2, [3]), epochs=35, progress=True)
    out, err = capsys.readouterr()
    assert not out and "\r" not in err and len(err.splitlines()) == 10 and "epoch 35/35" in err


def test_a_model_reads_a_data_frames_values_and_not_its_headings():
    model = nn.MLP(2, [3], rng=0)
    assert model(pd.DataFrame(X))[3] == model(X[3])


def test_a_loss_that_is_undefined_from_the_start_is_not_blamed_on_divergence():
    with pytest.raises(ad.DomainError, match="step 1: log.*loss is defined"):
        train(nn.MLP(2, [1], init=0), loss=lambda z, y: ad.log(z))


def test_fit_needs_no_standard_error_and_its_history_prints_anywhere(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr", None)
    assert repr(train(nn.MLP(2, [3]), progress=True)).isascii() and not capsys.readouterr().out


def test_the_warning_of_slow_training_points_at_the_caller():
    noise = np.random.default_rng(0)
    model = nn.Sequential(nn.Layer(2, 3, rng=0), lambda h: [x * noise.random() for x in h])
    with pytest.warns(UserWarning, match="recorded graph") as caught:
        nn.predict(model, X)
    assert caught[0].filename == __file__


def test_divergence_in_a_batch_of_many_chunks_names_the_step(monkeypatch):
    monkeypatch.setattr(nn.training.trainer, "CHUNK_ROWS", (8, 8))
    model, options = nn.MLP.from_arrays([[[1.0]]], [[0.0]]), {"epochs": 50, "batch_size": 20}
    with pytest.raises(ad.DomainError, match="step 16 "):
        train(model, [1] * 20, [0] * 20, lr=1e10, loss=nn.squared_error, **options)
    assert model([1]).data == pytest.approx((1 - 2e10) ** 15)


def test_it_says_so_if_most_steps_must_run_recorded():
    def loss(z, y):
        return ad.where(y > 5, ad.sqrt(0 * z), z * z)

    with pytest.warns(UserWarning, match="missing slope"):
        train(nn.MLP(2, [1], rng=0), loss=loss, lr=0.01, epochs=30)


def test_a_model_may_yield_its_parameters():
    class Yielding(nn.MLP):
        def parameters(self):
            yield from super().parameters()

    def losses(model):
        sgd = nn.SGD(model.parameters(), lr=0.1)
        return nn.fit(model, [1], [2], loss=nn.squared_error, optimizer=sgd, epochs=3).loss

    assert losses(Yielding(1, [1], rng=0)) == losses(nn.MLP(1, [1], rng=0))
