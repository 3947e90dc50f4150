"""Compiled training gives what training on the recorded graph gives."""

import random
import tracemalloc

import numpy as np
import pytest

import autodiff as ad
import nn
from autodiff import Value
from tests.nn.zoo import OPTIMISERS, ZOO, numbers, specimen

backends = pytest.mark.parametrize("backend", ["numpy", "native"])


def fail(_, cause, *__):
    pytest.fail(f"fell back: {cause}")


def assert_trains_alike(
    make, X, y, loss, backend, optimiser="momentum", falls_back=False, **options
):
    """Two calls of `fit`, so that the second starts from the state that the first wrote back."""
    outcomes = []
    for compile in (False, backend):
        model = make()
        optimizer = OPTIMISERS[optimiser](model.parameters())
        with pytest.MonkeyPatch.context() as patch:
            if compile and not falls_back:
                patch.setattr(nn.training.compiled.Compiler, "give_up", fail)
                patch.setattr(ad.Compiled, "_call_plainly", fail)
            for _ in range(2):
                history = nn.fit(
                    model,
                    X,
                    y,
                    loss=loss,
                    optimizer=optimizer,
                    epochs=2,
                    rng=1,
                    compile=compile,
                    progress=False,
                    **options,
                )
        predictions = nn.predict(model, X, compile=compile).ravel()
        outcomes.append([*history.loss, *numbers(model), *optimizer.state.flat, *predictions])
    assert outcomes[1] == pytest.approx(outcomes[0], rel=1e-9, abs=1e-9)


@backends
@pytest.mark.parametrize("name", ZOO)
def test_every_module_with_a_short_last_batch(name, backend):
    _, loss, X, y = specimen(name, rows=13)
    options = {"batch_size": 4, "weight_decay": 0.01, "clip": 2.0}
    assert_trains_alike(lambda: specimen(name)[0], X, y, loss, backend, "adam", **options)


@backends
@pytest.mark.parametrize("seed", range(8))
def test_random_networks(seed, backend):
    rng = np.random.default_rng(seed)
    nin, *widths = rng.integers(1, 12, size=rng.integers(2, 5)).tolist()
    activation = ["relu", "tanh", "sigmoid", ad.softplus][seed % 4]
    batch_size = [1, 3, 16, 170][seed // 2]
    X, y = (rng.normal(size=(batch_size + 5, size)) for size in (nin, widths[-1]))

    def make():
        return nn.MLP(nin, widths, activation, init=0.3, rng=seed)

    assert_trains_alike(
        make, X, y, nn.squared_error, backend, list(OPTIMISERS)[seed % 3], batch_size=batch_size
    )


class Homemade(nn.Module):
    """Tied weights, an unused parameter, a function of a parameter, and sums written by hand."""

    def __init__(self):
        self.w = np.vectorize(Value, otypes=[object])(
            np.random.default_rng(0).normal(size=(4, 3)) / 2
        )
        self.unused, self.log_scale = Value(1.0), Value(0.1)

    def __call__(self, x):
        hidden = [sum(x_i * w for x_i, w in zip(x, row, strict=True)).tanh() for row in self.w]
        return self.w.T @ hidden * self.log_scale.exp()


def huber(z, y):
    return ad.mean(ad.where(abs(e) < 1, e * e / 2, abs(e) - 0.5) for e in z - y)


@backends
def test_a_users_own_module_and_loss(backend):
    X = np.random.default_rng(1).normal(size=(10, 3))
    assert_trains_alike(Homemade, X, X, huber, backend, batch_size=4)


@backends
def test_a_step_with_a_missing_slope_in_a_branch_not_picked_runs_recorded(backend):
    def loss(z, y):
        return ad.where(y > 0, ad.sqrt(y * z * z), z * z)

    X, y = np.arange(1, 9) / 8, [1, 1, 1, 0, 1, 1, 1, 1]
    assert_trains_alike(
        lambda: nn.MLP(1, [1], rng=0), X, y, loss, backend, falls_back=True, batch_size=2
    )


COIN = np.random.default_rng(0)


def branching(z, y):
    return (z - y) ** 2 if z > y else y - z


def noisy(z, y):
    return (z - y + (random.random() < 1e-9)) ** 2


@pytest.mark.parametrize(
    ("loss", "reason"),
    [
        (branching, f"line {branching.__code__.co_firstlineno + 1} "),
        (noisy, "draws from the random"),
        (lambda z, y, rng=COIN: (z - y + (rng.random() < 1e-9)) ** 2, "draws from"),
        (lambda z, y: {1: 3.0}.get(y, 1.0) * (z - y) ** 2, "in a dict"),
        (lambda z, y: np.array([1.0, 3.0])[y] * (z - y) ** 2, "ad.pick"),
        (lambda z, y: (z - y) ** 2 * y.bit_length(), "test_training.py, line"),
    ],
)
def test_what_cannot_be_traced_runs_recorded_and_says_so_once(loss, reason):
    X, y, histories = [1, 2, 3], [0, 1, 0], []
    with pytest.warns(UserWarning, match=reason) as caught:
        for compile in (True, False):
            model = nn.MLP(1, [2, 1], rng=0)
            sgd = nn.SGD(model.parameters(), 0.01)
            histories.append(
                nn.fit(
                    model,
                    X,
                    y,
                    loss=loss,
                    optimizer=sgd,
                    epochs=3,
                    rng=0,
                    validation=(X, y),
                    compile=compile,
                )
            )
    assert len(caught) == 1 and caught[0].filename == __file__ and histories[0] == histories[1]


@backends
def test_a_mean_and_its_gradient(backend):
    w, X = Value(2.0), np.linspace(0, 1, 500)
    mean = ad.compile_mean(lambda x: ad.where(x > 0, (w * x).sqrt(), 0), [w], 1.0, backend=backend)
    w.data = 4.0
    for rows in (X[1:], X):  # The second has a missing slope that does not matter.
        value, gradient = mean.value_and_grad(rows)
        assert (value, *gradient) == pytest.approx(
            (2 * np.sqrt(rows).mean(), np.sqrt(rows).mean() / 4)
        )


def test_predict_needs_little_more_memory_than_its_result():
    X, model = np.ones((1_000_000, 2)), nn.MLP(2, [32, 1], rng=0)
    tracemalloc.start()
    result = nn.predict(model, X, compile="numpy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * result.nbytes and result[-1, 0] == pytest.approx(model([1, 1]).data)


@backends
def test_a_shared_node_in_both_factors_of_a_product(backend):
    w = [Value(2.0), Value(3.0)]
    mean = ad.compile_mean(lambda x: ad.dot(w, [x, w[0]]), w, 1.0, backend=backend)
    assert mean.value_and_grad(np.ones(4))[1].tolist() == [4, 2]


class SignDescent(nn.Optimizer):
    def rule(self, weight, grad, state, step):
        return weight - ad.where(grad > 0, self.lr, -self.lr) / step, state


class Slowing(SignDescent):
    def rule(self, weight, grad, state, step):
        return weight - self.lr / (1 + self.steps) * grad, state


class OwnStep(nn.Optimizer):
    """Momentum, a parameter at a time, with a rate that falls."""

    def __init__(self, params, lr):
        super().__init__(params, lr, memory=2)

    def step(self):
        self.steps += 1
        self.lr *= 0.99
        for i, p in enumerate(self.params):
            self.state[0][i] = 0.9 * self.state[0][i] + p.grad
            self.state[1, i] += p.grad**2
            p.data -= self.lr * self.state[0, i] / (self.steps + self.state[1][i])


class Normalised(nn.Optimizer):
    def rule(self, weight, grad, state, step):
        return weight - self.lr * grad / np.linalg.norm(grad), state


class OwnState(nn.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, lr)
        self.count = 0

    def step(self):
        self.count += 1
        for p in self.params:
            p.data -= self.lr * p.grad / self.count


@backends
@pytest.mark.parametrize("kind", [SignDescent, Slowing, OwnStep, Normalised])
def test_a_users_optimiser_compiles(kind, backend, monkeypatch):
    _, loss, X, y = specimen("tanh")
    monkeypatch.setitem(OPTIMISERS, "own", lambda params: kind(params, 0.1))
    assert_trains_alike(lambda: specimen("tanh")[0], X, y, loss, backend, "own", batch_size=3)


def test_an_optimiser_that_counts_in_a_plain_attribute_runs_recorded(monkeypatch):
    _, loss, X, y = specimen("tanh")
    monkeypatch.setitem(OPTIMISERS, "own", lambda params: OwnState(params, 0.1))
    with pytest.warns(UserWarning, match="count"):
        assert_trains_alike(lambda: specimen("tanh")[0], X, y, loss, True, "own", True)


@backends
def test_a_large_batch_goes_in_chunks(backend, monkeypatch):
    monkeypatch.setattr(nn.training.trainer, "CHUNK_ROWS", (8, 8))
    _, loss, X, y = specimen("tanh", rows=31)
    options = {"batch_size": 20, "weight_decay": 0.01, "clip": 0.1}
    assert_trains_alike(lambda: specimen("tanh")[0], X, y, loss, backend, "adam", **options)


def test_a_model_that_counts_its_calls_is_not_frozen():
    class Counting(nn.Neuron):
        calls = 0

        def __call__(self, x):
            self.calls += 1
            return super().__call__(x) * (self.calls < 30)

    with pytest.warns(UserWarning, match="changes .*calls"):
        assert nn.predict(Counting(1, None), np.ones(50))[-1] == 0


@pytest.mark.parametrize("batch_size", [3, 200])
def test_a_descent_matches_a_loop_by_hand_and_leaves_the_values_alone(batch_size):
    w, other, x = Value(7.0), Value(2.0), np.linspace(0, 1, 300)
    w.grad, other.grad = 5.0, 6.0
    mean = ad.compile_mean(lambda x: (w * x - other) ** 2, [w], 0.0, backend="numpy")

    def update(weight, grad, remembered, step, total):
        velocity = remembered[0] / 2 + grad
        return weight - velocity / step, [velocity]

    rows = np.arange(2 * batch_size).reshape(2, -1) % 300
    rows[1, 2:] = -1
    state, weight, velocity = np.array([[1.0], [0.5]]), 1.0, 0.5
    descent = mean.descent(update, 1, batch_size)
    assert descent.run(state, 4, [x], rows) is not None
    for step, row in enumerate(rows, start=5):
        batch = x[row[row >= 0]]
        velocity = velocity / 2 + np.mean(2 * (weight * batch - 2) * batch)
        weight -= velocity / step
    assert state.ravel() == pytest.approx([weight, velocity])
    assert descent.run(state, 6, [1e200 * x], rows) is None
    assert state.ravel() == pytest.approx([weight, velocity])
    assert (w.data, w.grad, other.data, other.grad) == (7, 5, 2, 6)


def test_a_descent_assigns_and_a_gradient_does_not():
    w, seen = Value(1.0), Value(0.0)

    def f(x):
        ad.assign(seen, seen + x)
        return w * x

    mean = ad.compile_mean(f, [w], 0.0, backend="numpy")
    assert mean.value_and_grad([1.0, 3.0])[0] == 2 and seen.data == 0
    mean.descent(lambda w, *_: (w, []), 0, 1).run(np.ones((1, 1)), 0, [[1.0, 3.0]], [[0], [1]])
    assert seen.data == 4
    with pytest.raises(ad.TraceError, match="several examples"):
        mean.descent(lambda w, *_: (w, []), 0, 2)
