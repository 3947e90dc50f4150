"""True and false, and whole numbers, stay what they are to NumPy."""

import numpy as np
import pytest

import autodiff as ad

X = np.array([1.5, -2.0, 3.0, 0.0])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x > 0) + (x > 2),
        lambda x: (x > 0) * (x < 2) + (x < 2),
        lambda x: (x > 0) + 1.0 * (x > 2),
        lambda x: ((x > 0) | (x > 2)) & ~(x == 3),
        lambda x: np.greater(x, np.float64(0)) + np.array([True, True, False, False]),
        lambda x: np.float64(2) * np.sign(x) + np.square(x) % 2 + np.clip(x, None, 1) + x @ x,
    ],
)
def test_on_the_leaves_as_one_array(f, compile, no_fallback):
    leaves = ad.Leaves(map(ad.Value, X))
    assert compile(lambda: 1.0 * f(leaves.data))().tolist() == (1.0 * f(X)).tolist()
