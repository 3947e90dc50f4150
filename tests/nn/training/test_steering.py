"""Schedules, metrics, on_epoch, patience, the loss's own parameters, and resuming."""

import functools
import math

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.nn.zoo import numbers

pytestmark = pytest.mark.filterwarnings("error")  # Falling back to the recorded graph warns.
both_ways = pytest.mark.parametrize("compile", [False, True])
X = np.random.default_rng(0).normal(size=(10, 2))
Y = X @ [1.0, -2.0] + 0.5


def schedule(step):
    return 0.02 * step if step < 3 else 0.1 * math.cos(step / 20) * 0.5 ** (step // 4)


def line():
    return nn.MLP.from_arrays([[[0.0, 0.0]]], [[0.0]])


def noisy(seed=0, source=np.random.PCG64):
    dropout = nn.Dropout(0.3, rng=np.random.Generator(source(seed)))
    layers = nn.Layer(2, 3, "tanh", rng=seed), nn.Layer(3, 1, None, rng=seed)
    return nn.Sequential(layers[0], nn.BatchNorm(3), dropout, layers[1])


def train(model, optimizer=None, X=X, y=Y, **options):
    optimizer = optimizer or nn.SGD(model.parameters(), 0.1)
    defaults = {"loss": nn.squared_error, "epochs": 3, "batch_size": 4, "shuffle": False}
    return nn.fit(model, X, y, optimizer=optimizer, **defaults | {"progress": False} | options)


def descend(rates, X=X, y=Y, size=4):
    """In plain NumPy: the line's weights after these steps, and each error on the way."""
    w, errors, starts = np.zeros(3), [], range(0, len(X), size)
    for step, rate in enumerate(rates):
        start = starts[step % len(starts)]
        rows = np.c_[X, np.ones(len(X))][start : start + size]
        error = rows @ w - y[start : start + size]
        w = w - rate * error @ rows / len(rows)
        errors.extend(error)
    return w, np.array(errors)


def weights(model):
    return [parameter.data for parameter in model.parameters()]


def distance(z, y):
    return abs(z - y)


@both_ways
def test_any_function_is_a_schedule_and_is_called_once_a_step(compile):
    model, seen = line(), []
    sgd = nn.SGD(model.parameters(), lambda step: seen.append(step) or schedule(step))
    train(model, sgd, epochs=2, compile=compile)
    train(model, sgd, epochs=1, compile=compile)
    assert seen == list(range(1, 10)) and {type(step) for step in seen} == {int}
    assert weights(model) == pytest.approx(descend(map(schedule, seen))[0])
    assert sgd.lr == schedule(9)


def test_a_schedule_and_metrics_on_batches_that_go_in_chunks():
    X = np.random.default_rng(1).normal(size=(5000, 2))
    model, y = line(), X[:, 0]
    history = train(
        model, nn.SGD(model.parameters(), schedule), X, y, batch_size=5000, metrics=[distance]
    )
    w, errors = descend(map(schedule, [1, 2, 3]), X, y, 5000)
    assert weights(model) == pytest.approx(w)
    assert history.metrics["distance"] == pytest.approx(abs(errors).reshape(3, -1).mean(axis=1))


@both_ways
@pytest.mark.parametrize("bad", [-0.1, math.nan, None])
def test_a_bad_rate_names_its_step_which_changes_nothing(bad, compile):
    model = line()
    sgd = nn.SGD(model.parameters(), lambda step: bad if step == 5 else 0.1)
    with pytest.raises(ValueError, match="lr at step 5"):
        train(model, sgd, compile=compile)
    with pytest.raises(ValueError, match="lr at step 5"):
        sgd.step()
    assert sgd.steps == 4 and weights(model) == pytest.approx(descend([0.1] * 4)[0])


def stepper(lr):
    w = ad.Value(0.0)
    sgd = nn.SGD([w], lr)

    def step():
        sgd.zero_grad()
        (-w).backward()
        sgd.step()

    return w, step


@both_ways
def test_a_schedule_in_a_loop_of_ones_own(compile):
    w, step = stepper(lambda step: 1 - step / 4)
    step = ad.compile(step) if compile else step
    for _ in range(4):
        step()
    with pytest.raises(ValueError, match="lr at step 5"):
        step()
    assert w.data == 0.75 + 0.5 + 0.25


@pytest.mark.parametrize("lr", [schedule, math.cos, lambda step: [0.1, 0.2][step]])
def test_a_schedule_that_cannot_be_traced_names_its_line(lr):
    w, step = stepper(lr)
    with pytest.raises(ad.TraceError, match="test_steering.py, line"):
        ad.compile(step)()
    assert w.data == 0


@both_ways
def test_metrics_are_means_over_the_rows(compile):
    model = line()
    metrics = [distance, lambda z, y: z > y, lambda z, y: 2, functools.partial(distance)]
    history = train(model, metrics=metrics, validation=(X[:3], Y[:3]), compile=compile)
    w, errors = descend([0.1] * 9)
    errors = errors.reshape(3, 10)
    assert list(history.metrics) == ["distance", "metric", "metric_2", "distance_2"]
    assert history.metrics["distance"] == pytest.approx(abs(errors).mean(axis=1))
    assert history.metrics["metric"] == pytest.approx((errors > 0).mean(axis=1))
    assert history.validation_metrics["metric_2"] == [2, 2, 2]
    last = abs(X[:3] @ w[:2] + w[2] - Y[:3]).mean()
    assert history.validation_metrics["distance"][-1] == pytest.approx(last)
    assert weights(model) == pytest.approx(w)


def test_metrics_see_the_very_outputs_that_the_loss_does():
    history = train(noisy(), metrics={"again": nn.squared_error})
    assert history.metrics["again"] == pytest.approx(history.loss)
    assert history.loss == pytest.approx(train(noisy(), compile=False).loss)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patience": 2}, "needs validation"),
        ({"patience": 0, "validation": (X, Y)}, "patience must be"),
        ({"metrics": ["accuracy"]}, "must be functions"),
        ({"metrics": {"pair": lambda z, y: [z, y]}}, "pair must give one number"),
        ({"on_epoch": 3}, "on_epoch must be"),
    ],
)
def test_bad_options_change_nothing(options, message):
    model = noisy()
    with pytest.raises((ValueError, TypeError), match=message):
        train(model, **options)
    assert train(model).loss == train(noisy()).loss


@both_ways
def test_on_epoch_sees_the_weights_sets_the_rate_and_stops(compile):
    model, seen = line(), []
    sgd = nn.SGD(model.parameters(), 0.1)

    def on_epoch(history):
        epoch = len(history.loss)
        seen.append(nn.predict(model, [[0, 0], [0, 0]])[0, 0])
        sgd.lr = schedule if epoch == 1 else 0.05
        return epoch == 3 or "only True stops"

    train(model, sgd, epochs=9, on_epoch=on_epoch, compile=compile)
    rates = [0.1] * 3 + [schedule(step) for step in (4, 5, 6)] + [0.05] * 3
    assert seen == pytest.approx([descend(rates[:steps])[0][2] for steps in (3, 6, 9)])


def test_on_epoch_may_change_settings_and_modes():
    def run(compile):
        model = noisy()
        sgd = nn.SGD(model.parameters(), 0.1)
        model[1].eval()

        def on_epoch(history):
            sgd.momentum, model[2].p = 0.5, 0.1
            model.eval()
            model[1].train()

        history = train(model, sgd, on_epoch=on_epoch, compile=compile)
        assert all(part.training for part in model.modules())
        return history.loss

    assert run(True) == pytest.approx(run(False))


@both_ways
def test_an_exception_in_on_epoch_leaves_the_model_as_trained(compile):
    model = line()
    sgd = nn.SGD(model.parameters(), 0.1)
    options = {"validation": (X, -Y), "patience": 5, "compile": compile}
    with pytest.raises(ZeroDivisionError):
        train(model, sgd, on_epoch=lambda history: 1 / (2 - len(history.loss)), **options)
    assert sgd.steps == 6 and weights(model) == pytest.approx(descend([0.1] * 6)[0])


@both_ways
@pytest.mark.parametrize("epochs", [4, 50])
def test_patience_restores_the_best_weights_and_statistics(epochs, compile, capsys):
    model, seen = noisy(), []
    options = {"epochs": epochs, "compile": compile, "progress": True, "metrics": [distance]}
    history = train(
        model,
        validation=(X, -Y),
        patience=4,
        on_epoch=lambda _: seen.append(nn.predict(model, X)),
        **options,
    )
    best = np.argmin(history.validation_loss)
    assert best + 1 == history.best_epoch < len(history.loss) == min(epochs, best + 5)
    assert np.array_equal(nn.predict(model, X), seen[best])
    report = capsys.readouterr().err.splitlines()[-1]
    assert f"best: epoch {best + 1}/" in report
    assert f"distance {history.metrics['distance'][best]:.4g}, validation" in report


def test_each_metric_has_a_panel_that_later_runs_share():
    plt = pytest.importorskip("matplotlib.pyplot")
    first = train(line(), metrics=[distance], validation=(X, Y))
    ax = train(noisy(), metrics=[distance]).plot(first.plot())
    (panel,) = ax.figure.axes[1:]
    assert panel.get_ylabel() == "distance" and len(panel.lines) == 3
    assert list(panel.lines[1].get_ydata()) == first.validation_metrics["distance"]
    plt.close(ax.figure)


def with_own_bias():
    bias = ad.Value(0.0)
    return bias, lambda z, y: nn.squared_error(z + bias, y)


@both_ways
def test_a_parameter_of_the_loss_is_trained(compile):
    model, (bias, loss) = line(), with_own_bias()
    train(model, nn.SGD([*model.parameters()[:2], bias], 0.1), loss=loss, compile=compile)
    assert [*weights(model)[:2], bias.data] == pytest.approx(descend([0.1] * 9)[0])
    with pytest.raises(ValueError, match="another model"):
        train(model, nn.SGD([*line().parameters(), bias], 0.1), loss=loss)


@pytest.mark.parametrize(
    ("compile", "source"),
    [(True, "PCG64"), (False, "MT19937"), (False, "Philox"), (False, "SFC64")],
)
def test_a_resumed_run_equals_one_that_never_stopped(compile, source, tmp_path):
    def start(seed):
        model, (bias, loss) = noisy(seed, getattr(np.random, source)), with_own_bias()
        model.shuffler = np.random.default_rng(seed)
        adam = nn.Adam([*model.parameters(), bias], schedule)
        options = {"loss": loss, "shuffle": True, "rng": model.shuffler, "compile": compile}
        return model, adam, functools.partial(train, model, adam, **options)

    def save_once(history):
        if len(history.loss) == 2:
            model.save(tmp_path / "run", adam)

    model, adam, run = start(0)
    unbroken = run(epochs=4, on_epoch=save_once)
    twin, twins_adam, resume = start(1)
    twin.load(tmp_path / "run", twins_adam)
    assert resume(epochs=2).loss == unbroken.loss[2:]
    assert np.array_equal(numbers(twin), numbers(model))


@pytest.mark.parametrize(
    ("model", "lr", "message"),
    [
        (noisy(1), 0.1, "with a schedule"),
        (noisy(1, np.random.SFC64), schedule, "no state of a SFC64"),
        (nn.Sequential(*noisy(1)[:2], abs, noisy(1)[3]), schedule, "random generators"),
    ],
)
def test_a_run_that_cannot_resume_is_refused(model, lr, message, tmp_path):
    saved, before = noisy(), numbers(model)
    saved.save(tmp_path / "run", nn.SGD(saved.parameters(), schedule))
    with pytest.raises(ValueError, match=message):
        model.load(tmp_path / "run", nn.SGD(model.parameters(), lr))
    assert np.array_equal(numbers(model), before)


def test_looking_at_a_model_or_loading_only_weights_draws_nothing(tmp_path):
    def build(seed):
        return nn.Sequential(nn.Dropout(0.5, rng=seed), nn.Layer(2, 1, None, rng=0))

    model, other = build(0), build(1)
    other.save(tmp_path / "run", nn.Adam(other.parameters()))
    model.load(tmp_path / "run")
    train(model, epochs=0)
    nn.gradient_flow(model, X, Y, nn.squared_error)
    nn.backprop(nn.MLP(2, [2, 1], model[0]), X[0], Y[0], nn.squared_error)
    assert model[0].rng.random() == np.random.default_rng(0).random()


class Counting(nn.Module):
    def __init__(self):
        self.layer, self.seen = nn.Layer(1, 1, None, rng=0), {"rows": ad.Buffer(0)}

    def __call__(self, x):
        self.seen["rows"].data += self.training
        return self.layer(x)


def test_a_models_buffer_is_put_back_with_its_weights():
    model, loss = Counting(), nn.squared_error
    nn.gradient_flow(model, [1, 2], [1, 2], loss, compile=False)
    assert model.seen["rows"].data == 0
    options = {"loss": loss, "epochs": 9, "patience": 2, "compile": False}
    sgd = nn.SGD(model.parameters(), lr=0.01)
    history = nn.fit(model, [1, 2], [9, 9], optimizer=sgd, validation=([1], [-9]), **options)
    assert (history.best_epoch, len(history.loss), model.seen["rows"].data) == (1, 3, 2)
