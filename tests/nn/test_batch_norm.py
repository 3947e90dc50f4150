import itertools

import numpy as np
import pytest

import autodiff as ad
import nn
from nn.arrays import data_of
from tests.nn.training.test_fit import both_ways, train
from tests.nn.zoo import numbers

X = np.random.default_rng(0).normal(100, 3, size=(9, 2))
Y = np.array([0, 1, 2] * 3)


class OwnCall(nn.Module):
    def __init__(self, norm, layer):
        self.norm, self.layer = norm, layer

    def __call__(self, x):
        return self.layer(self.norm(x))


class OwnBatch(OwnCall):
    def batch(self, rows):
        return [self.layer(x) for x in self.norm.batch(rows)]


class OwnSequential(nn.Sequential):
    def __call__(self, x):
        return self[1](self[0](x))


def in_mlp(norm, layer):
    model = nn.MLP(2, [3])
    model.layers = [norm, layer]
    return model


HOLDERS = [
    nn.Sequential,
    OwnCall,
    OwnBatch,
    OwnSequential,
    in_mlp,
    lambda norm, layer: nn.Sequential(lambda x: norm(x), layer),
    lambda *parts: nn.Sequential(OwnCall(*parts)),
    lambda *parts: OwnCall(nn.Sequential(parts[0]), parts[1]),
]


def parts():
    return nn.BatchNorm(2), nn.Layer(2, 3, None, rng=0)


def by_numpy(batches):
    """The weights and the running statistics after SGD on these batches."""
    W, b, gain, shift = parts()[1].weight, np.zeros(3), np.ones(2), np.zeros(2)
    mean, var = np.zeros(2), np.ones(2)
    for rows in batches:
        x = X[rows]
        mean, var = 0.9 * mean + 0.1 * x.mean(0), 0.9 * var + 0.1 * x.var(0, ddof=1)
        unit = (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)
        h = unit * gain + shift
        p = np.exp(h @ W.T + b)
        dz = (p / p.sum(1, keepdims=True) - np.eye(3)[Y[rows]]) / len(x)
        gain, shift = gain - 0.1 * (dz @ W * unit).sum(0), shift - 0.1 * (dz @ W).sum(0)
        W, b = W - 0.1 * dz.T @ h, b - 0.1 * dz.sum(0)
    return [*W.flat, *mean, *var]


@both_ways
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("holder", HOLDERS)
def test_it_sees_the_batch_wherever_it_sits_and_a_lone_row_joins_the_last(holder, compile):
    norm, layer = parts()
    train(holder(norm, layer), X, Y, batch_size=4, shuffle=False, compile=compile)
    expected = by_numpy([slice(0, 4), slice(4, 9)] * 2)
    assert [*layer.weight.flat, *norm.running_mean, *norm.running_var] == pytest.approx(expected)


def test_a_branching_function_may_sit_beside_it_in_a_sequential_but_not_in_a_call():
    def rectify(h):
        return [z if z > 0 else 0.0 for z in h]

    branching = nn.Sequential(parts()[0], rectify, parts()[1])
    smooth = nn.Sequential(parts()[0], ad.relu, parts()[1])
    expected = train(smooth, X, Y).loss
    assert train(branching, X, Y, compile=False).loss == pytest.approx(expected)
    with pytest.raises(TypeError, match="ad.where"):
        train(OwnCall(parts()[0], nn.Sequential(rectify, parts()[1])), X, Y)


def test_a_function_that_can_reach_it_but_does_not_call_it_goes_row_by_row():
    def rectify(h):
        return [z if z > norm.eps else 0.0 for z in h]

    norm = nn.BatchNorm(1)
    low, high = nn.Sequential(norm, rectify).batch([[1], [5]])
    assert low == [0] and high[0].data == pytest.approx(1, abs=1e-5)


@both_ways
def test_one_that_would_miss_the_batch_is_an_error(compile):
    class Forgetful(OwnCall):
        def batch(self, rows):
            return [self(x) for x in rows]

    class Borrower(nn.Layer):
        def __call__(self, x):
            return super().__call__(next(elsewhere)(x))

    elsewhere = itertools.repeat(nn.BatchNorm(2))
    for model in (Forgetful(*parts()), Borrower(2, 3)):
        with pytest.raises(ValueError, match="never sees a batch"):
            train(model, X, Y, compile=compile)


@pytest.mark.parametrize(("rows", "size", "cause"), [(9, 1, "batch_size is 1"), (1, 4, "one row")])
def test_batches_of_one_are_refused(rows, size, cause):
    model = OwnCall(*parts()).eval()
    before = numbers(model)
    with pytest.raises(ValueError, match=f"{cause}.*variance"):
        train(model, X[:rows], Y[:rows], batch_size=size)
    assert np.array_equal(numbers(model), before) and not model.training


@both_ways
def test_fit_trains_a_model_in_eval_but_not_a_part_put_in_eval_on_its_own(compile):
    whole, frozen = OwnCall(*parts()).eval(), OwnCall(*parts())
    frozen.norm.eval()
    train(whole, X, Y, compile=compile)
    train(frozen, X / 100, Y, batch_size=1, validation=(X, Y), compile=compile)
    assert whole.norm.running_mean.all() and not any(part.training for part in whole.modules())
    assert not frozen.norm.running_mean.any() and frozen.training and not frozen.norm.training
    assert frozen.norm.batch([[1, 2], [3, 4]]) and not frozen.norm.running_mean.any()


@both_ways
def test_predict_and_validation_evaluate(compile):
    class Moody(nn.Module):
        def __init__(self):
            self.w = ad.Value(1.0)

        def __call__(self, x):
            return self.w * (2 if self.training else 4)

    model, options = Moody(), {"loss": nn.squared_error, "lr": 1e-30, "compile": compile}
    history = train(model, X, 0 * Y, validation=(X, 0 * Y), **options)
    assert history.loss == pytest.approx([2, 2]) and history.validation_loss == [8, 8]
    assert (nn.predict(model, X, compile=compile) == 4).all() and model.training


class Noise(nn.Module):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, x):
        return [number + ad.normal(self.rng) for number in x]


def deep():
    """Two BatchNorms, one of them in a `__call__`, among all kinds of stage."""
    inner = OwnCall(nn.BatchNorm(4), nn.Layer(4, 4, "tanh", rng=1))
    first = OwnBatch(nn.BatchNorm(2), nn.Layer(2, 4, rng=0))
    return nn.Sequential(first, Noise(), nn.Residual(inner), ad.tanh, nn.Layer(4, 3, None, rng=2))


def for_images():
    return nn.Sequential(
        nn.Conv2d(1, 2, 2, "tanh", rng=0),
        nn.BatchNorm(2),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Layer(2, 3, None, rng=1),
    )


IMAGES = np.random.default_rng(1).normal(size=(9, 1, 3, 3))
both_models = pytest.mark.parametrize(("make", "X"), [(deep, X), (for_images, IMAGES)])
both_backends = pytest.mark.parametrize("backend", ["numpy", "native"])


def state(model):
    norms = [part for part in model.modules() if isinstance(part, nn.BatchNorm)]
    return np.hstack([numbers(model), *([*n.running_mean, *n.running_var] for n in norms)])


@both_models
@both_backends
@pytest.mark.filterwarnings("error")
def test_compiled_training_is_the_recorded_training(make, X, backend):
    def run(compile):
        model = make()
        history = train(model, X, Y, batch_size=6, validation=(X, Y), compile=compile)
        return [*history.loss, *history.validation_loss, *state(model)]

    assert run(backend) == pytest.approx(run(False), rel=1e-9, abs=1e-12)


@both_models
@both_backends
def test_a_compiled_function_may_call_batch_in_either_mode(make, X, backend):
    def run(wrap):
        model = make()

        @wrap
        def sweep(X, y):
            loss = ad.mean(ad.map(nn.cross_entropy, model.batch(X), y))
            loss.backward()
            return loss.data

        losses = []
        for training in (True, True, False, True):
            model.train(training)
            losses.append(sweep(X, Y))
        return [*losses, *state(model), *(p.grad for p in model.parameters())]

    assert run(ad.compile(backend=backend)) == pytest.approx(run(lambda f: f), rel=1e-9, abs=1e-12)


@both_models
@both_backends
@pytest.mark.filterwarnings("error")
def test_its_gradient_flow_compiles(make, X, backend, monkeypatch):
    def run(compile):
        model = make()
        flow = nn.gradient_flow(model, 5 * X, Y, nn.cross_entropy, compile=compile)
        assert np.array_equal(state(model), state(make()))
        return [*flow.norms, *flow.dead, *flow.saturated]

    monkeypatch.setitem(nn.gradient_flow.__globals__, "ROWS_AT_ONCE", 4)
    expected = run(False)
    monkeypatch.delattr(ad.Compiled, "_call_plainly")
    assert run(backend) == pytest.approx(expected)


def test_the_model_is_traced_once_however_many_rows_there_are():
    def growth(width):
        model = nn.Sequential(nn.Layer(2, width), nn.BatchNorm(width), nn.Layer(width, 1))
        fast = ad.compile(lambda X: ad.sum(model.batch(X)).backward())
        return fast.trace_for(np.ones((40, 2))).size - fast.trace_for(np.ones((20, 2))).size

    assert growth(8) == growth(16) == 20 * (2 + 1)  # The inputs and the outputs


@pytest.mark.parametrize("count", [1, 4])
def test_images_are_normalised_by_channel(count):
    images = np.random.default_rng(0).normal(5, 2, size=(count, 2, 3, 4))
    norm, axes = nn.BatchNorm(2, momentum=0.5), (0, 2, 3)
    norm.gain[1].data, norm.bias[0].data = 3.0, -1.0

    def expected(mean, variance):
        unit = (images - mean[:, None, None]) / np.sqrt(variance[:, None, None] + 1e-5)
        return pytest.approx(unit * [[[1]], [[3]]] + [[[-1]], [[0]]])

    assert data_of(norm.batch(images)) == expected(images.mean(axes), images.var(axes))
    mean, variance = images.mean(axes) / 2, (1 + images.var(axes, ddof=1)) / 2
    assert [*norm.running_mean, *norm.running_var] == pytest.approx([*mean, *variance])
    assert data_of(norm.eval().batch(images)) == expected(mean, variance)


@pytest.mark.parametrize("shape", [(2, 2), (3, 2, 2), (2, 1, 1, 1), (2, 2, 0)])
def test_what_is_neither_a_vector_nor_an_image_is_refused(shape):
    with pytest.raises(ValueError, match="flat vector of 2 numbers or an image"):
        nn.BatchNorm(2)(np.ones(shape))
