"""The Values that go into a loop, and come out of it, have the `.grad` that Python's would."""

import numpy as np
import pytest

import autodiff as ad
import nn

RNN = nn.RNN(1, 2, rng=0)


def recurrent(w, xs):
    return [h for hs in RNN([[w * x] for x in xs]) for h in hs]


def used_again_in_the_body(w, xs):
    pairs = ad.map(lambda x: (h := x * w, h * h), xs)
    return [v for pair in pairs for v in pair]


def the_carry_as_it_comes_in(w, xs):
    last, ys = ad.scan(lambda c, x: (ad.sin(c * x) * w, c), 2 * w, xs)
    return [*ys, last]


def carries_that_change_places(w, xs):
    (a, b), ys = ad.scan(lambda c, x: ((c[1], c[0] * x + c[1]), c[0]), (2 * w, 3 * w), xs)
    return [*ys, a, b]


def passed_through(w, xs):
    pairs = ad.map(lambda v: (v, v * v), [w * x for x in xs])
    return [v for pair in pairs for v in pair]


def nested(w, xs):
    rows = ad.map(lambda x: ad.scan(lambda c, t: (h := c * t * w, h), w * x, xs)[1], xs)
    return [h for row in rows for h in row]


def normalised(w, xs):
    rows = ad.lockstep(lambda x: [x * w, x * w - (x * w).mean() ** 2], xs)
    return [v for row in rows for v in row]


def the_same_on_every_turn(w, xs):
    rows = ad.map(lambda x: (w, s := w.exp(), x / s * w), xs)
    return [v for row in rows for v in row]


def from_a_leaf(w, xs):
    return ad.scan(lambda h, x: (h * x * w, h), w, xs)[1]


def a_carry_from_outside(w, xs):
    (a, b), ys = ad.scan(lambda c, x: ((c[0] * c[1] * x, w), c[1]), (2 * w, 3 * w), xs)
    return [*ys, b, a]


LOOPS = [recurrent, used_again_in_the_body, the_carry_as_it_comes_in, carries_that_change_places]
LOOPS += [
    passed_through,
    nested,
    normalised,
    the_same_on_every_turn,
    from_a_leaf,
    a_carry_from_outside,
]
XS = [0.3, -0.7, 1.1, 0.5]


def swept(values):
    (values[-1] * values[-2] + values[1]).backward()
    return [value.grad for value in values]


@pytest.mark.parametrize("loop", LOOPS)
def test_a_result_gets_the_adjoint_from_inside_the_loop_too(loop, compile, no_fallback):
    expected = swept(loop(ad.Value(0.8), XS))
    assert compile(lambda w, xs: swept(loop(w, xs)))(ad.Value(0.8), XS) == pytest.approx(expected)
    assert swept(compile(loop)(ad.Value(0.8), XS)) == pytest.approx(expected)


def test_leaves_that_a_loop_makes_have_their_gradients(compile, no_fallback):
    def f(xs):
        pairs = ad.map(lambda x: (v := ad.Value(x), v**3), xs)
        ad.sum([cube for _, cube in pairs]).backward()
        return [v.grad for v, _ in pairs]

    assert compile(f)(XS) == pytest.approx(3 * np.square(XS))


def test_a_body_reads_the_gradients_of_its_rows(compile, no_fallback):
    leaves = [ad.Value(1.0), ad.Value(2.0)]

    @compile
    def f():
        (leaves[0] * leaves[1]).backward()
        total, _ = ad.scan(lambda total, p: (total + p.grad, None), 0.0, leaves)
        return ad.map(lambda p: p.grad, leaves), total

    assert (f(), f()) == (([2, 1], 3), ([4, 2], 6))


def clear(carry, p):
    p.grad = 0.0
    return carry, None


@pytest.mark.parametrize("body", [clear, lambda carry, p: (carry * p, carry.grad)])
def test_what_a_body_cannot_do_with_a_gradient_is_refused(body):
    leaves = [ad.Value(1.0), ad.Value(2.0)]
    with pytest.raises(ad.TraceError, match="Python's for"):
        ad.compile(lambda: ad.scan(body, leaves[0], leaves))()


def test_a_leaf_that_passes_through_a_loop_is_that_leaf(compile):
    leaves = [ad.Value(1.0), ad.Value(2.0)]
    rows = compile(lambda: ad.map(lambda x: (x, x * x), leaves))()
    assert rows[0][0] is leaves[0] and rows[1][0] is leaves[1]


def test_the_gradient_of_a_turn_that_the_last_sweep_missed_is_refused():
    def f(w):
        rows = ad.map(lambda x: (h := w * x, h * h), XS)
        for _, loss in rows:
            loss.backward()
        return rows[0][0].grad

    with pytest.raises(ad.TraceError, match="second backward"):
        ad.compile(f)(ad.Value(2.0))
