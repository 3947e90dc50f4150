"""A compiled call inside a larger graph is a node like any other."""

import copy
import pickle

import numpy as np
import pytest

import autodiff as ad
from autodiff import Value


def graph(wrap):
    """The leaves and the root of a graph around a call with two results, one made of the other."""
    w, x = Value(3.0, label="w"), Value(0.5, label="x")

    def neuron(x, rows):
        hidden = ad.sum(ad.map(lambda row: ad.sin(w * x * row), rows))
        return hidden, hidden * w

    hidden, out = wrap(neuron)(2 * x, [1.0, 0.25])
    return w, x, hidden, out * hidden + w * w


@pytest.fixture
def both(compile, no_fallback):
    return graph(compile), graph(lambda f: f)


def test_its_weights_get_their_gradient(compile):
    w = Value(3.0)
    (compile(lambda x: w * x, 0.0)(2.0) + w * w).backward()
    assert w.grad == 8


def test_the_gradient_is_the_recorded_one_though_the_weights_change(both):
    for w, x, _, root in both:
        w.data, x.data = 100.0, -7.0
        root.backward()
    assert [v.grad for v in both[0]] == pytest.approx([v.grad for v in both[1]])


def test_it_is_swept_forward(both):
    fast, slow = (root.forward({w: 1.0, x: 2.0}).tangent for w, x, _, root in both)
    assert fast == pytest.approx(slow)


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_it_is_copied(both, twin_of):
    fast, slow = twin_of(both)
    fast[-1].backward(), slow[-1].backward()
    assert [v.grad for v in fast] == pytest.approx([v.grad for v in slow])


def test_it_is_differentiated_twice(compile):
    w = Value(3.0)

    def f(x):
        return ad.sin(w * x[0]) * x[1] ** 3

    def second_derivatives(f):
        made_before, w.grad = f([0.5, 2.0]), 0.0
        ad.grad(lambda t: t * t * made_before)(1.5).backward()
        hessian = ad.hessian(f)([0.5, 2.0])
        return [w.grad, *(entry.data for row in hessian for entry in row)]

    assert second_derivatives(compile(f)) == pytest.approx(second_derivatives(f))


def test_it_is_counted(compile):
    def root(wrap):
        w = Value(3.0)
        return wrap(lambda x: ad.sin(w * x) * w)(Value(1.0)) + w

    assert str(ad.count_ops(root(compile))) == str(ad.count_ops(root(lambda f: f)))


def test_it_is_one_box_with_the_functions_name(compile):
    w = Value(3.0)

    @compile
    def neuron(x):
        return ad.tanh(w * x + 1)

    root = neuron(Value(0.5)) * 2
    root.backward()
    for text in (ad.draw(root).dot, str(ad.table(root))):
        assert "neuron" in text and "tanh" not in text
    assert ad.draw(root).dot.count("neuron(") == 1


def test_a_missing_slope_is_an_error_only_if_it_matters(compile):
    w = Value(0.0)
    fine, steep = compile(lambda: (2 * w, ad.sqrt(w)))()
    fine.backward()
    assert w.grad == 2
    with pytest.raises(ad.DomainError):
        steep.backward()
    assert w.grad == 2


def test_it_is_swept_forward_though_it_read_a_weight_again_after_setting_it(compile):
    w, memory = Value(3.0), ad.Buffer(5.0)

    def f():
        before = w * w
        w.data = memory.data
        return before, (w * w).data

    assert compile(f)()[0].forward({w: 1.0}).tangent == 6


def test_calls_in_a_chain(compile, no_fallback):
    def gradient(wrap):
        w = [Value(0.3), Value(-0.8)]
        cell, state = wrap(lambda h, x: [ad.tanh(w[0] * h[1] + x), w[1] * h[0]]), [0.1, 0.2]
        for x in np.linspace(0, 1, 5):
            state = cell(state, x)
        state[0].backward()
        return [leaf.grad for leaf in w]

    assert gradient(compile) == pytest.approx(gradient(lambda f: f))


@pytest.mark.parametrize("sweeps_inside", [False, True])
def test_results_that_feed_one_another_through_loops_get_their_own_grads(sweeps_inside):
    def outcome(decorate):
        w = Value(0.5)

        @decorate
        def f(xs):
            scale = w * 1
            hidden = ad.map(lambda x: ad.tanh(scale * x), xs)
            loss = ad.sum(ad.map(lambda h: h * h, hidden)) + ad.grad(lambda t: t * scale)(1.0)
            if sweeps_inside:
                loss.backward()
            return [loss, scale, *hidden]

        results = f([1.0, 2.0, 3.0])
        if not sweeps_inside:
            results[0].backward()
        return [value.grad for value in (w, *results)]

    assert outcome(ad.compile) == pytest.approx(outcome(lambda f: f))
