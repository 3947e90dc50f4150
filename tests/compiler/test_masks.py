"""True and false, and whole numbers, stay what they are to NumPy."""

from collections import Counter

import numpy as np
import pytest

import autodiff as ad

X = np.array([1.5, -2.0, 3.0, 0.0])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x > 0) + (x > 2),
        lambda x: (x > 0) * (x < 2) + (x < 2),
        lambda x: np.maximum(x > 0, x > 2) + (x > 0),
        lambda x: (x > 0) + 1.0 * (x > 2),
        lambda x: ((x > 0) | (x > 2)) & ~(x == 3),
        lambda x: np.greater(x, np.float64(0)) + np.array([True, True, False, False]),
        lambda x: np.float64(2) * np.sign(x) + np.square(x) % 2 + np.clip(x, None, 1) + x @ x,
    ],
)
def test_on_the_leaves_as_one_array(f, compile, no_fallback):
    leaves = ad.Leaves(map(ad.Value, X))
    assert compile(lambda: 1.0 * f(leaves.data))().tolist() == (1.0 * f(X)).tolist()


def stored_whole(x):
    y = np.zeros_like(x)
    y[:] = x > 0
    return (y @ y) * x[0]


def stored_one_by_one(x):
    y = np.zeros_like(x)
    for i, number in enumerate(x):
        y[i] = number > 0
    return np.sum(y + y) / 2 * x[0]


@pytest.mark.parametrize("f", [stored_whole, stored_one_by_one])
def test_a_mask_that_is_stored_among_floats_becomes_floats(f, compile):
    for both in (ad.value_and_grad(f), compile(ad.value_and_grad(f))):
        value, gradient = both(X)
        assert (value, gradient.tolist()) == (f(X), [2, 0, 0, 0])
    assert compile(f)(X) == f(X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.where(x > 0, 1, 0),
        lambda x: np.where(x > 0, 1, 0.5),
        lambda x: np.select([x > 2, x > 0], [2, 1], -1),
        lambda x: ad.scan(lambda seen, t: (seen + (x > t), None), np.zeros(4, bool), x)[0],
        lambda x: ad.scan(lambda count, t: (count + (x > t), None), np.zeros(4, int), x)[0],
    ],
)
def test_a_result_keeps_its_dtype(f, compile, no_fallback):
    result, expected = compile(f)(X), f(X)
    assert (result.dtype.kind, result.tolist()) == (expected.dtype.kind, expected.tolist())


@pytest.mark.parametrize(
    "is_image",
    [
        lambda a: a.dtype == np.uint8,
        lambda a: (kind := a.dtype) and kind == np.uint8,
        lambda a: a.dtype.kind == "u",
        lambda a: a.dtype in (np.uint8, np.uint16),
        lambda a: np.issubdtype(a.dtype, np.integer),
    ],
)
def test_a_test_of_the_dtype_is_refused(is_image):
    with pytest.raises(ad.TraceError, match="dtype"):
        ad.compile(lambda a: a / 255 if is_image(a) else a)(np.array([3, 5], np.uint8))


def test_a_dtype_may_be_passed_on():
    def f(x):
        out = np.zeros(2, dtype=x.dtype)
        out[0] = x[0]
        return out

    assert ad.compile(f)(X).tolist() == [1.5, 0]


def test_a_counter_keeps_its_counts(compile):
    counts = Counter("aab")
    assert compile(lambda counts: (counts["a"] * 1.5, counts))(counts) == (3, counts)
    assert ad.grad(lambda x: (x, counts), has_aux=True)(1.0) == (1, {"a": 2, "b": 1})
