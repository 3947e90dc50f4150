"""`ad.lockstep` and `ad.Rows`, compiled: the same as recorded, from a tape that does not grow."""

import numpy as np
import pytest

import autodiff as ad
from autodiff import Batch, Rows, Value

X = np.random.default_rng(0).normal(size=(5, 2))


def standardised(x):
    deviation = x - x.mean()
    return deviation / ad.sqrt((deviation * deviation).mean() + 0.1)


def twice(w, X):
    return ad.lockstep(lambda x: standardised(ad.tanh(standardised(w * x[0] + x[1])) * w), X)


def through_rows(w, X):
    rows = ad.map(lambda x: [ad.sin(w * x[0]), x[1], w, 2.0], Rows(X))
    rows = ad.lockstep(lambda h: [standardised(z) + z.mean() for z in h], rows)
    return list(ad.map(lambda h, x: ad.sum(h) * x[0], rows, X))


def in_a_map(w, X):
    return ad.map(lambda a: twice(w * a, X)[1], X[:, 0])


def in_a_scan(w, X):
    return ad.scan(lambda a, x: (ad.sin(twice(a, X)[1] + x[0]), a), w, X)[1]


def every_pair(w, X):
    """The loop is as long as the batch, but its turns are not the batch's rows."""

    def f(x):
        h = w * x[0]
        return Batch(ad.map(lambda row: ad.sin(row * h).mean(), h.rows)) * h

    return ad.lockstep(f, X)


def rows_against_themselves(w, X):
    rows = ad.map(lambda x: w * x[0], Rows(X))
    return list(ad.map(lambda a: ad.sum(ad.map(lambda b: ad.sin(a - 2 * b), rows)), rows))


def lockstep_on(f):
    return lambda w, X: ad.lockstep(lambda x: f(w, x), X)


PROGRAMS = [
    twice,
    through_rows,
    in_a_map,
    in_a_scan,
    every_pair,
    rows_against_themselves,
    lockstep_on(lambda w, x: (w * x[0]).mean() ** 2),
    lockstep_on(lambda w, x: standardised(w * x[0] + Batch([1, w, 3, 4, w * w]))),
    lockstep_on(lambda w, x: ad.sin(w * x[0]).rows[3] * x[1] + ad.max((w * x[1]).rows)),
    lockstep_on(lambda w, x: ad.where((x[0] > 0) | (w * x[1] > 0), w, x[1]).mean() * x[0]),
    lockstep_on(lambda w, x: x[1] * ad.grad(lambda v: ad.sin(v * w * x[0]).mean())(w)),
    lockstep_on(lambda w, x: ad.sum(ad.map(lambda a: ad.sin(a * w * x[0]).mean(), [1, 2, 3]))),
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_values_and_derivatives_are_the_recorded_ones(program, compile, no_fallback):
    def f(w, X):
        return ad.dot(program(w, X), [1, -2, 3, 5, 8])

    def with_derivatives(w, X):
        return [*ad.value_and_grad(f)(w, X), ad.grad(ad.grad(f))(w, X)]

    got = compile(with_derivatives)(0.7, X)
    assert got == pytest.approx(with_derivatives(0.7, X))
    assert got[1] == pytest.approx((f(0.7 + 1e-6, X) - f(0.7 - 1e-6, X)) / 2e-6, rel=1e-5)


def test_it_draws_once_for_the_batch_and_may_assign(compile, no_fallback):
    def run(wrap):
        seen, rng = Value(0.0), np.random.default_rng(0)

        def f(x):
            ad.assign(seen, seen + x[0].mean())
            return x[1] * ad.uniform(rng) + seen

        step = wrap(lambda X: [y.data for y in ad.lockstep(f, X)])
        return [*step(X), *step(2 * X), seen.data, rng.random()]

    assert run(compile) == pytest.approx(run(lambda f: f))


def test_a_loop_that_raises_has_drawn_for_one_turn(compile, no_fallback):
    def run(wrap):
        rng = np.random.default_rng(0)

        def body(x):
            ad.uniform(rng)
            raise KeyError

        def f(X):
            try:
                return ad.map(body, X)
            except KeyError:
                return ad.uniform(rng)

        return wrap(f)(X), rng.random()

    assert run(compile) == run(lambda f: f)


def test_rows_can_be_returned(compile, no_fallback):
    rows = compile(lambda X: ad.lockstep(lambda x: x[0] - x[0].mean(), Rows(X)))(X)
    assert type(rows) is Rows and list(rows) == pytest.approx(X[:, 0] - X[:, 0].mean())


def test_batches_of_different_sizes_do_not_meet(compile):
    with pytest.raises(ValueError, match="3 rows"):
        compile(lambda X: ad.lockstep(lambda x: x[0] + Batch([1, 2, 3]), X))(X)


def test_only_the_rows_that_go_in_and_come_out_add_to_the_tape():
    def size(count):
        fast = ad.compile(ad.value_and_grad(lambda w, X: ad.sum(through_rows(w, X))))
        return fast.trace_for(0.7, np.ones((count, 2))).size

    assert size(40) - size(20) == 20 * (2 + 1)
