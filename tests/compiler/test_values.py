"""A Value is more than its number: it has an identity, a label and perhaps a user's attributes."""

import pytest

import autodiff as ad
import nn


class Weight(ad.Value):
    rate, velocity = 1.0, 0.0


def with_rates(*rates):
    weights = [Weight(1.0) for _ in rates]
    for weight, rate in zip(weights, rates, strict=True):
        weight.rate = rate
    return weights


@pytest.mark.parametrize("loop", [map, ad.map])
def test_the_attributes_of_a_subclass_are_followed(loop, no_fallback):
    weights = with_rates(2.0, 3.0)

    def total(weights, x):
        return ad.sum(loop(lambda w: w.rate * w * x, weights))

    from_outside, as_arguments = ad.compile(lambda x: total(weights, x)), ad.compile(total)
    assert (from_outside(1.0).data, as_arguments(weights, 1.0).data) == (5, 5)
    weights[1].rate = 10.0
    assert (from_outside(1.0).data, as_arguments(weights, 1.0).data) == (12, 12)
    result = as_arguments(others := with_rates(4.0, 5.0), 2.0)
    result.backward()
    assert [w.grad for w in others] == [8, 10]


class Momentum(nn.Optimizer):
    def step(self):
        for p in self.params:
            p.velocity = 0.9 * p.velocity + p.grad
            p.data -= self.lr * p.velocity


class Scale(nn.Module):
    def __init__(self):
        self.w = Weight(0.0)

    def __call__(self, x):
        return self.w * x[0]


def test_momentum_that_is_kept_on_a_weight_is_not_lost():
    model = Scale()
    optimizer = Momentum(model.parameters(), lr=0.1)
    with pytest.warns(UserWarning, match="velocity"):
        nn.fit(model, [1], [2], loss=nn.squared_error, optimizer=optimizer, epochs=2)
    assert model.w.data == pytest.approx(0.2 + 0.1 * (0.9 * 2 + 1.8))


def test_a_method_that_was_added_to_value_is_followed(monkeypatch):
    slope, w = [0.25], ad.Value(-4.0)
    monkeypatch.setattr(ad.Value, "leaky", lambda v: ad.maximum(v, slope[0] * v), raising=False)
    fast = ad.compile(lambda x: (w * x).leaky().data)
    assert fast(1.0) == -1
    slope[0] = 0.5
    assert fast(1.0) == -2
    monkeypatch.setattr(ad.Value, "leaky", lambda v: v)
    assert fast(1.0) == -4
