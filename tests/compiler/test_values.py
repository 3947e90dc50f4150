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


W, B = ad.Value(2.0, "w"), ad.Value(3.0, "b")
FROZEN = ad.IdentityList([B])
TESTS = [
    lambda p: p is not B,
    lambda p: id(p) != id(B),
]


@pytest.mark.parametrize("is_free", TESTS)
def test_an_argument_or_a_row_is_the_very_value_that_it_is(is_free):
    def term(p):
        return p * p * is_free(p)

    def as_arguments(ps):
        return ad.sum([term(p) for p in ps]).data

    def as_rows():
        total, _ = ad.scan(lambda total, p: (total + term(p), None), 0.0, [W, B])
        return ad.sum(ad.map(term, [W, B])).data, total.data

    fast = ad.compile(as_arguments)
    assert [fast([W, ad.Value(3.0)]), fast([W, B]), *ad.compile(as_rows)()] == [13, 4, 4, 4]


@pytest.mark.parametrize("count", [lambda ps: sum(p in FROZEN for p in ps), lambda ps: ps.count(B)])
def test_a_search_for_a_value_that_changes_is_refused(count):
    parameters = ad.IdentityList([W, B])
    with pytest.raises(ad.TraceError, match="looks for a Value.*static="):
        ad.compile(count)(parameters)
    assert ad.compile(count, static="ps")(parameters) == 1


def test_a_search_for_anything_else_compiles(no_fallback):
    options = {"square": True}
    assert ad.compile(lambda p: p * W if "square" in options else p)(W).data == 4


def test_a_leaf_can_be_told_from_a_result():
    def doubled(p):
        return 2 * p.data if p.op is None else p.data

    values = [W, W + 1]
    assert list(map(ad.compile(doubled), values)) == [4, 3]
    assert ad.compile(lambda: ad.map(doubled, values))() == [4, 3]


def test_one_value_given_twice_is_one_value():
    fast = ad.compile(lambda a, b: a.data if a is b else (a + b).data)
    assert (fast(W, B), fast(W, W)) == (5, 2)


def test_a_label_is_not_frozen():
    def total(ps):
        return ad.sum([p for p in ps if p.label != "b"]).data

    with pytest.raises(ad.TraceError, match="label.*static="):
        ad.compile(total)([W, B])
    with pytest.raises(ad.TraceError, match="label.*Python's for"):
        ad.compile(lambda: ad.map(lambda p: p * (p.label == "w"), [W, B]))()
    fast = ad.compile(total, static="ps")
    assert (fast([W, B]), fast([B, W])) == (2, 2)
    leaves = [ad.Value(1.0), ad.Value(2.0)]
    fast = ad.compile(lambda: total(leaves))
    assert fast() == 3
    leaves[0].label = "b"
    assert fast() == 2
