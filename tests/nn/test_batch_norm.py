import itertools

import numpy as np
import pytest

import autodiff as ad
import nn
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
