"""Masked arrays, pandas, dicts, sets and matrices: the right numbers, or a clear refusal."""

import numpy as np
import pandas as pd
import pytest

import autodiff as ad
from autodiff import Dual, Value

MASKED = np.ma.array([2.0, -7.0, 5.0], mask=[False, True, False])


@pytest.mark.parametrize("data", [MASKED, np.ma.masked_invalid([2, np.nan, 5])])
@pytest.mark.parametrize(
    "f",
    [
        lambda p, d: np.sum((p - d) ** 2),
        lambda p, d: np.mean(1 / (p * d) + d / (p + d)),
        lambda p, d: ad.sum(ad.log(p * d)),
        lambda p, d: ad.mean(p**d),
        lambda p, d: ad.max(-(p * d)),
        lambda p, d: ad.logsumexp(ad.hypot(d, p)),
        lambda p, d: ad.dot(p * d, d),
    ],
)
def test_masked_entries_are_left_out(f, data):
    value, slope = ad.value_and_grad(f)(1.5, np.array([2.0, 5.0]))
    assert ad.value_and_grad(f)(1.5, data) == pytest.approx((value, slope))
    assert f(Dual(1.5, 1), data).tangent == pytest.approx(slope)
    assert ad.compile(lambda p: f(p, data), 1.0)(1.5) == pytest.approx(value)


@pytest.mark.parametrize("data", [MASKED, np.ma.masked_invalid([2, np.nan, 5])])
def test_a_result_that_numpy_makes_keeps_its_mask(data):
    assert ad.grad(lambda p: np.sum(np.square(data - p)))(1.0) == -10
    assert ad.grad(lambda p: ad.sum(ad.log(data * p)))(1.0) == 2
    gradient = ad.grad(lambda w: np.sum(np.square(w - data)))(np.ones(3))
    assert gradient.tolist() == [-2, 0, -8]


def test_dot_leaves_out_a_pair_with_a_masked_entry():
    assert ad.grad(lambda w: ad.dot(w, MASKED))([1, 1, 1]) == [2, 0, 5]


@pytest.mark.parametrize(
    "use",
    [
        lambda: ad.grad(ad.sum)(MASKED),
        lambda: ad.gradcheck(ad.sum, MASKED),
        lambda: ad.jacobian(lambda p: p * MASKED)(1.0),
        lambda: ad.jvp(ad.sum, ([1, 2, 3],), (MASKED,)),
        lambda: ad.pick(MASKED, 1),
        lambda: ad.where(True, MASKED, 0),
        lambda: ad.sum(list(MASKED)),
        lambda: Value(MASKED[1]),
        lambda: Value(1) * MASKED[1],
        lambda: Dual(1) < MASKED[1],
    ],
)
def test_a_masked_entry_is_never_used(use):
    with pytest.raises(ValueError, match="masked entry"):
        use()


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("kind", [pd.DataFrame, np.matrix, lambda a: pd.Series(a.ravel())])
def test_reductions_take_every_entry_and_transforms_refuse(kind):
    array = np.array([[3.0, 4.0], [5.0, 8.0]])
    xs = kind(array)
    assert (ad.sum(xs), ad.mean(xs), ad.max(xs)) == (20, 5, 8)
    assert ad.logsumexp(xs) == pytest.approx(np.log(np.exp(array).sum()))
    with pytest.raises(TypeError, match="as an array"):
        ad.grad(lambda p: ad.sum(p["w"]))({"w": xs})


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: ad.sum({1: 5.0}), "values"),
        (lambda: ad.dot({1: 5.0}, [1]), "values"),
        (lambda: ad.pick({1: 5.0}, 0), "values"),
        (lambda: ad.dot({1, 2}, [1, 2]), "no order"),
        (lambda: ad.pick({1, 2}, 0), "no order"),
        (lambda: ad.pick(pd.DataFrame([[1, 2]]), 0), "by label"),
        (lambda: ad.pick(pd.Series([1, 2], [1, 0]), 0), "by label"),
        (lambda: ad.dot(pd.Series([1, 2], [1, 0]), pd.Series([1, 2])), "different labels"),
        (lambda: ad.compile(lambda i: ad.pick([[1], [2, 3]], i), 0), "one length"),
    ],
)
def test_a_container_with_no_clear_meaning_is_refused(use, message):
    with pytest.raises((TypeError, ValueError), match=message):
        use()


@pytest.mark.parametrize("kind", [list, np.array])
def test_pick_gives_a_row(kind):
    table = kind([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    assert ad.pick(table, Value(1)) == [3, 4] and ad.pick(table, -1) == [5, 6]
    assert ad.compile(lambda i: ad.pick(table, i), 0)(2) == [5, 6]
    slope = ad.grad(lambda t, i: ad.dot(ad.pick(t, i), [7, 8]))
    for gradient in (slope(table, 1), ad.compile(slope, table, 0)(table, 1)):
        assert np.array_equal(gradient, [[0, 0], [7, 8], [0, 0]])
