"""Comparisons: as logic, as numbers and as masks."""

import itertools

import numpy as np
import pytest

import autodiff as ad
from autodiff import Dual, Value


@pytest.mark.parametrize(
    "test",
    [
        lambda x, y: ~(x > 0),
        lambda x, y: ~((x > 0) & (y > 0)),
        lambda x, y: ~(x > 0) | ~~(y >= 1),
        lambda x, y: (x > 0) ^ (y > 0),
        lambda x, y: ~((x > 0) == (y > 0)),
        lambda x, y: ~(True & (x > 0)) | np.False_,
        lambda x, y: ~(np.True_ & (x != y)),
    ],
)
def test_logic_is_numpys_in_every_mode(test):
    def f(x, y):
        return ad.where(test(x, y), x, 0) + 2 * x * test(x, y)

    compiled = ad.compile(ad.grad(f), 0.5, 0.5)
    for x, y in itertools.product([-1.0, 1.0], repeat=2):
        expected = 3 * test(np.float64(x), np.float64(y))
        assert ad.grad(f, (0, 1))(x, y)[0] == f(Dual(x, 1), Dual(y)).tangent == expected
        assert compiled(x, y) == expected


@pytest.mark.parametrize(
    "f",
    [
        lambda n: n & 1,
        lambda n: 1 | n,
        lambda n: ~n,
        lambda n: n ^ 2,
        lambda n: (n > 0) & n,
        lambda n: (n > 0) | 2,
        lambda n: 1 & (n > 0),
    ],
)
def test_logic_on_other_numbers_is_refused(f):
    for run in (lambda: f(Value(3)), lambda: f(Dual(3)), lambda: ad.compile(f, 3.0)):
        with pytest.raises(TypeError, match="only on comparisons"):
            run()


@pytest.mark.parametrize("inverted", [~1, ~0])
def test_where_refuses_pythons_inverse_of_a_bool(inverted):
    with pytest.raises(TypeError, match="Python's ~"):
        ad.where(inverted, 1.0, 0.0)


def test_comparisons_are_numbers_and_masks():
    values = [Value(2), Value(-1), Value(3)]
    positive = [v > 0 for v in values]
    assert (sum(positive), positive[1] - positive[0], f"{positive[0]}") == (2, -1, "True")
    assert np.array([10, 20, 30])[positive].tolist() == [10, 30]
    assert (np.array(values) > 0).tolist() == [True, False, True]
    assert [v.data for v in sorted(values)] == [-1, 2, 3]
    assert ["no", "yes"][positive[0]] == "yes"


def test_a_rule_may_use_logic():
    clip = ad.primitive("clip", lambda x: min(max(x, 0), 1), lambda x, out: (x > 0) & (x < 1))
    compiled = ad.compile(ad.grad(clip), 0.5)
    assert [compiled(x) for x in (-1.0, 0.5, 2.0)] == [0, 1, 0]
    assert ad.hessian(lambda x: x * clip(x))(0.5) == 2
    assert ad.count_ops(clip, 0.5).holds
