"""`ad.scan`, compiled, gives what the plain loop gives: its values and its derivatives."""

import functools

import numpy as np
import pytest

import autodiff as ad
import nn
from autodiff import Value

RNG = np.random.default_rng(0)
DATA, SEQUENCES, W = RNG.normal(size=9), RNG.normal(size=(5, 7, 3)), RNG.normal(size=(6, 9)) / 3


@pytest.fixture(params=["numpy", "native"])
def compile(request, monkeypatch):
    monkeypatch.setattr(ad.Compiled, "_call_plainly", lambda *_: pytest.fail("fell back"))
    return functools.partial(ad.compile, backend=request.param)


def pendulum(p):
    def step(state, _):
        angle, speed, time = state
        speed = speed - 0.1 * (p[0] * ad.sin(angle) - ad.sqrt(time))
        return (angle + 0.1 * speed, speed, time + 1), None

    (angle, speed, _), _ = ad.scan(step, (p[1], 0.0, 0), length=12)
    return angle * speed


def filtered(p):
    def step(level, y):
        return p[0] * level + p[1] * y, (level - y) ** 2

    return ad.sum(ad.scan(step, 0, DATA)[1])


def swapped(p):
    (a, b, c), ys = ad.scan(lambda s, x: ((s[1], s[2] * x, p[0]), s[0]), (p[1], p[2], 1.0), p[:5])
    return a + 2 * b + 3 * c + ad.dot(ys, DATA[:5])


def recurrent(p, xs):
    weights = W * p[0]

    def step(h, x):
        h = [ad.tanh(ad.dot(row, [*x, *h]) + p[1]) for row in weights]
        return h, {"first": h[0], "rest": h[1:]}

    h, ys = ad.scan(step, [0.0] * 6, xs)
    return ad.sum(h) + ad.sum([y["first"] * y["rest"][2] for y in ys])


def diffusion(p):
    def step(u, _):
        rates = [u[i - 1] - 2 * u[i] + u[(i + 1) % 60] for i in range(60)]
        return np.array([x + 0.1 * p[0] * ad.tanh(r) for x, r in zip(u, rates, strict=True)]), u[7]

    u, ys = ad.scan(step, np.array([p[i % 9] * i for i in range(60)]), length=11)
    return ad.dot(u, u) + ad.sum(ys)


def mapped_inside(p):
    def step(u, x):
        return ad.map(lambda a, b: ad.sin(a * x + b), u, [u[-1], *u[:-1]]), ad.sum(u)

    u, ys = ad.scan(step, list(p), DATA[:4])
    return ad.sum(u) * ad.sum(ys)


def nested(p):
    def outer(a, x):
        b, ys = ad.scan(lambda b, z: (ad.tanh(b * z + x * p[0]), b), a, p[2:6])
        free, _ = ad.scan(lambda c, z: (ad.sin(c + z * x), None), p[1], DATA[:3])
        return b + free, ad.sum(ys)

    a, ys = ad.scan(outer, p[1], DATA[:5])
    return a + ad.sum(ys)


def descent(p):
    def step(x, _):
        return x - 0.1 * ad.grad(lambda t: ad.cos(t * p[0]) + t * t)(x), None

    return ad.scan(step, p[1], length=6)[0]


def one_after_another(p):
    _, ys = ad.scan(lambda c, x: (c * p[0] + x, ad.tanh(c)), p[1], DATA)
    return ad.scan(lambda c, y: (ad.sin(c) * y + p[2], None), 0.5, ys)[0]


PROGRAMS = {
    "pendulum": pendulum,
    "filtered": filtered,
    "swapped": swapped,
    "recurrent": lambda p: recurrent(p, SEQUENCES[0]),
    "batched": lambda p: ad.mean(ad.map(lambda xs: recurrent(p, xs), SEQUENCES)),
    "batched scalars": lambda p: ad.sum(ad.map(lambda a: pendulum([p[0], a]), p)),
    "diffusion": diffusion,
    "map inside": mapped_inside,
    "nested": nested,
    "a transform inside": descent,
    "one after another": one_after_another,
    "no carry": lambda p: ad.sum(ad.scan(lambda c, x: (None, x * p[0]), None, p)[1]),
    "a look-up": lambda p: ad.scan(
        lambda c, i: (ad.sin(c + ad.pick(p.reshape(3, 3), i)[1]), None), 0, [2, 0, -1, 2]
    )[0],
}
programs = pytest.mark.parametrize("f", PROGRAMS.values(), ids=PROGRAMS)
POINT, OTHER = np.linspace(0.2, 0.9, 9), np.cos(np.arange(9))


@programs
def test_values_and_gradients(compile, f):
    fast = compile(f)
    for point in (POINT, OTHER):
        value, gradient = ad.value_and_grad(f)(point)
        assert fast(point) == pytest.approx(value, rel=1e-12)
        assert fast.value_and_grad(point)[1] == pytest.approx(gradient, rel=1e-9, abs=1e-12)
    rows = np.array([POINT, OTHER, POINT * OTHER])
    assert fast.map(rows) == pytest.approx([f(row) for row in rows], rel=1e-12)


@programs
def test_forward_mode_and_second_derivatives(compile, f):
    def both(p):
        return [ad.jvp(f, (p,), (OTHER,))[1], *ad.jvp(ad.grad(f), (p,), (OTHER,))[1]]

    assert compile(both)(POINT) == pytest.approx(both(POINT), rel=1e-8, abs=1e-11)


@programs
def test_values_from_outside_in_both_sweeps(compile, f):
    outcomes = []
    for decorate in (lambda g: g, compile):
        p = np.array([Value(x) for x in POINT])
        result = decorate(lambda p=p: f(p))()
        result.backward()
        outcomes.append([result.data, result.forward({p[0]: 1.0}).tangent, *(x.grad for x in p)])
    assert outcomes[1] == pytest.approx(outcomes[0], rel=1e-9, abs=1e-12)


def test_the_program_does_not_grow_with_the_steps():
    def lines(steps):
        fast = ad.compile(lambda x: ad.scan(lambda c, _: (ad.sin(c) + x, None), x, length=steps)[0])
        fast(1.0)
        return len(fast.source.splitlines())

    assert lines(10) == lines(100_000) < 60


def test_draws_come_in_the_plain_order_and_a_count_stays_an_int(compile):
    def walk(rng):
        def step(state, _):
            return (state[0] + 1, state[1] * ad.uniform(rng) + ad.normal(rng)), state[1]

        return ad.scan(step, (0, 0), length=5)

    (count, last), ys = compile(walk)(np.random.default_rng(1))
    (_, expected), expected_ys = walk(np.random.default_rng(1))
    assert (count, type(count)) == (5, int) and [last, *ys] == pytest.approx(
        [expected, *expected_ys]
    )


def test_a_training_step_through_time(compile):
    losses = []
    for decorate in (lambda g: g, compile):
        cell = nn.Layer(7, 4, "tanh", rng=0)
        adam = nn.Adam(cell.parameters(), lr=0.1)

        @decorate
        def step(X, cell=cell, adam=adam):
            def last(xs):
                return ad.scan(lambda h, x: (cell([*x, *h]), None), [0.0] * 4, xs)[0][0] ** 2

            loss = ad.mean(ad.map(last, X))
            adam.zero_grad()
            loss.backward()
            adam.step()
            return loss.data

        losses.append([step(SEQUENCES) for _ in range(4)])
    assert losses[1] == pytest.approx(losses[0], rel=1e-9)


def test_a_carry_that_changes_its_shape_is_refused():
    with pytest.raises(
        ad.TraceError, match=r"starts as of shape \(1,\) but becomes of shape \(2,\)"
    ):
        ad.compile(lambda x: ad.scan(lambda c, _: (c + [x], None), [x], length=3))(1.0)


def test_a_body_that_changes_what_is_outside_it_is_refused():
    w = Value(1.0)

    def logging(x):
        log = []
        return ad.scan(lambda c, _: (c, log.append(c)), x, length=3)

    def setting(x):
        return ad.scan(lambda c, _: (c, setattr(w, "data", c)), x, length=3)

    for f, cause in [(logging, "log"), (setting, "body of a loop")]:
        with pytest.raises(ad.TraceError, match=cause):
            ad.compile(f)(2.0)
    assert w.data == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ad.scan(max, 0), "xs to step through, or a length"),
        (lambda: ad.scan(max, 0, [1, 2], length=3), "2 xs, but length=3"),
        (lambda: ad.scan(max, 0, length=-1), "-1 steps"),
        (lambda: ad.scan(max, 0, [1, 2]), "returns a pair"),
        (lambda: ad.map(max, [1, 2], [1]), "one length"),
    ],
)
def test_a_slip_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("count", [257, 1003])
def test_a_long_max_shares_its_slope_among_ties(compile, count):
    x = -1 - np.random.default_rng(count).random(count)  # All below the 0 of an unused lane
    fast = compile(lambda x: ad.max(x) ** 2 + x[1])
    for ties in ([0], [count - 1], [1, 5, count - 2]):
        point, expected = x.copy(), np.zeros(count)
        point[ties], expected[ties] = -0.5, -1 / len(ties)
        expected[1] += 1
        value, gradient = fast.value_and_grad(point)
        assert value == 0.25 + point[1] and gradient == pytest.approx(expected)
    assert fast.map([x, 2 * x]) == pytest.approx([r.max() ** 2 + r[1] for r in (x, 2 * x)])
    assert len(fast.source.splitlines()) < 70


def test_a_long_max_in_loops_and_under_transforms(compile):
    def f(p):
        xs = [ad.sin(p[0] * i) * p[1] for i in range(300)]
        inside = ad.sum(ad.map(lambda x: ad.exp(x - ad.max(xs)), xs))
        return ad.scan(lambda c, x: (c / 2 + x * ad.max(xs), None), inside, xs)[0]

    def both(p):
        return [*ad.grad(f)(p), *ad.jvp(ad.grad(f), (p,), ([1.0, -2.0],))[1]]

    assert compile(both)([0.3, 0.7]) == pytest.approx(both([0.3, 0.7]), rel=1e-9)


def test_a_carry_that_is_changed_in_place_is_refused():
    def body(carry, _):
        carry[0] += 1.0
        return carry, carry  # Uncompiled, every y is this one list.

    with pytest.raises(ad.TraceError, match="changes its carry in place"):
        ad.compile(lambda x: ad.scan(body, [x], length=3))(0.0)
