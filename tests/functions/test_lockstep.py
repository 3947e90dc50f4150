import math

import numpy as np
import pytest

import autodiff as ad
from autodiff import Batch, Value

ROWS = [[0.0, 2.0], [4.0, 0.0], [1.5, 1.0]]
PROGRAMS = {
    "weight first": lambda w, x: w * x[0] + w ** x[1] - ad.atan2(w, x[0]),
    "many operands": lambda w, x: ad.dot([w, w], x) + ad.logsumexp([w, *x]) + ad.max([w, *x]),
    "where": lambda w, x: ad.where(w < x[0], ad.sqrt(w * x[0]), w * x[1]),
    "where, on a weight": lambda w, x: ad.where(w > 0, w, x[0]) * ad.where(w < 0, w, x[1]),
    "logic": lambda w, x: ad.where((x[0] > 1) & (w >= x[1]) | (x[0] == 0), w, 3 * w),
    "logic, weight first": lambda w, x: ad.where((w > 0) & ~(w < x[0]) ^ (w < x[1]), w, 3 * w),
    "pick a row": lambda w, x: ad.sum(ad.pick([[w, 1], [x[0], w * w], [2, 3]], x[1])),
    "pick": lambda w, x: ad.pick([w, x[0] * w, 5.0], x[1]) + ad.pick([w, *x], -1),
    "numpy": lambda w, x: np.tanh(np.array([w, np.float64(2)]) @ np.array(x)),
    "no row": lambda w, x: 2 * w,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_lockstep_is_a_loop_over_the_rows_recorded_and_compiled(name):
    def f(w, rows):
        return ad.dot(ad.lockstep(lambda x: PROGRAMS[name](w, x), rows), [1, 2, 3])

    def by_loop(w):
        return ad.dot([PROGRAMS[name](w, x) for x in ROWS], [1, 2, 3])

    expected = ad.value_and_grad(by_loop)(0.7)
    assert ad.value_and_grad(f)(0.7, ROWS) == pytest.approx(expected)
    assert ad.compile(f, 0.1, ROWS)(0.7, ROWS) == pytest.approx(expected[0])


def test_the_gradient_flows_through_the_mean():
    xs = [Value(1.0), Value(2.0), Value(6.0)]
    ad.lockstep(lambda x: x - x.mean(), xs)[0].backward()
    assert [x.grad for x in xs] == pytest.approx([2 / 3, -1 / 3, -1 / 3])


def test_rows_may_be_duals_and_comparisons_may_be_negated():
    assert (ad.Dual(2, 1) * Batch([3, ad.Dual(4, 1)])).mean().tangent == (3 + 6) / 2
    assert list(ad.where(~(Batch([1, -1]) > 0), 5, 7).rows) == [7, 5]


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x if x > 0 else 0, "branch.*ad.where"),
        (lambda x: [1, 2][x], "ad.pick"),
        (lambda x: x.data, "stop_gradient"),
        (math.exp, "ad.exp"),
        (lambda x: ad.lockstep(abs, [x, x]), "nest"),
        (lambda x: x + Batch([1, 2, 3]), "3 rows"),
    ],
)
def test_what_needs_one_number_is_refused(f, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ad.lockstep(f, [0, 1])


def test_rows_of_different_shapes_are_refused():
    with pytest.raises(ValueError, match="row 1"):
        ad.lockstep(ad.sum, [[1, 2], [3]])
