"""Linear algebra, judged by NumPy, finite differences and mpmath."""

import itertools
import math

import mpmath as mp
import numpy as np
import pytest

import autodiff as ad
from autodiff.functions import linalg

WAYS = ["recorded", "numpy", "native"]
INF = math.inf


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def values(array, kind=ad.Value):
    return np.frompyfunc(kind, 1, 1)(array)


def floats(array):
    return np.array([getattr(x, "data", x) for x in np.ravel(array).tolist()]).reshape(
        np.shape(array)
    )


def run(f, way):
    return f if way == "recorded" else ad.compile(f, backend=way)


def differences(f, a, step=1e-6):
    steps = step * np.eye(a.size).reshape(-1, *a.shape)
    return np.reshape([(f(a + h) - f(a - h)) / (2 * step) for h in steps], a.shape)


def leibniz(a):
    """The determinant as a polynomial."""
    total = 0
    for order in itertools.permutations(range(len(a))):
        swaps = sum(i > j for i, j in itertools.combinations(order, 2))
        total += (-1) ** swaps * math.prod(a[i][j] for i, j in enumerate(order))
    return total


def positive(a):
    return a @ a.swapaxes(-1, -2) + np.eye(a.shape[-1])


@pytest.mark.parametrize("kind", [float, ad.Value, ad.Dual])
@pytest.mark.parametrize("shape", [(0, 0), (1, 1), (2, 2), (6, 6), (2, 1, 3, 3), (0, 2, 2)])
def test_results_and_shapes_are_numpys(kind, shape):
    a, n = normal(*shape), shape[-1]
    lopsided = positive(a) + np.triu(a, 1) / 10  # It shows which triangle is read.
    cases = [
        (lambda la, x: la.inv(x), a),
        (lambda la, x: la.det(x), a),
        (lambda la, x: la.slogdet(x).sign, a),
        (lambda la, x: la.slogdet(x).logabsdet, a),
        (lambda la, x: la.solve(x, normal(n)), a),
        (lambda la, x: la.solve(x, normal(n, 2)), a),
        (lambda la, x: la.solve(a, x), normal(3, 1, 1, n, 2)),
        (lambda la, x: la.cholesky(x), lopsided),
        (lambda la, x: la.cholesky(x, upper=True), lopsided),
    ]
    for f, x in cases:
        got, expected = f(linalg, values(x, kind)), f(np.linalg, x)
        assert isinstance(got, np.ndarray) == isinstance(expected, np.ndarray)
        np.testing.assert_allclose(floats(got), expected, rtol=1e-10, strict=True)


WEIGHTS = normal(4, 4, seed=9)
FUNCTIONS = {
    "solve": lambda la, a: la.solve(a, a[0] ** 2) @ WEIGHTS[0],
    "inv": lambda la, a: (la.inv(a) * WEIGHTS).sum(),
    "det": lambda la, a: la.det(a),
    "slogdet": lambda la, a: math.prod(la.slogdet(a)),
    "cholesky": lambda la, a: (la.cholesky(positive(a)) * WEIGHTS).sum(),
    "mixed": lambda la, a: la.solve([[0, a[0, 1], 1], [a[1, 0], 2, 0], [1, 0, 3]], [1, 2, 3])[0],
    "norms": lambda la, a: sum(la.norm(a[0] + 0.1, p) for p in (None, 1, 2.5, 4, INF, -INF)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_trace_serves_points_that_need_other_pivots(name, way, monkeypatch):
    f = FUNCTIONS[name]
    both = run(ad.value_and_grad(lambda a: f(linalg, a)), way)
    if way != "recorded":
        monkeypatch.delattr(type(both), "_call_plainly")  # The compiled code must do it alone.
    mostly_zeros = np.diag([1.0, -2, 3, 4])[[1, 3, 0, 2]] + np.diag([1e-20, 0, 0, 0])
    points = [normal(4, 4, seed=seed) for seed in range(4)]
    for a in points if name == "norms" else [*points, mostly_zeros]:
        value, slopes = both(a)
        assert value == pytest.approx(f(np.linalg, a), rel=1e-10)
        expected = differences(lambda a: f(np.linalg, a), a)
        np.testing.assert_allclose(slopes, expected, rtol=1e-5, atol=1e-6)


def test_a_recorded_graph_has_no_node_for_pivoting():
    x = linalg.solve(values(normal(4, 4)), np.ones(4))[0]
    assert {node.op.name for node in x.nodes() if node.op} == {"sub", "mul", "div", "dot"}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda a: linalg.inv(a)[0, 1], lambda a: (a**-1)[0, 1]),
        (lambda a: linalg.slogdet(a)[1], lambda a: mp.log(abs(mp.det(a)))),
        (lambda a: linalg.cholesky(a)[2, 1], lambda a: mp.cholesky(a)[2, 1]),
    ],
)
def test_second_derivatives_at_entries_that_are_zero(ours, theirs):
    a, v = np.diag([1.0, 2, 3]), positive(normal(3, 3))
    with mp.workdps(30):
        expected = mp.diff(lambda t: theirs(mp.matrix(a) + t * mp.matrix(v)), 0, 2, h=1e-8)
    assert ad.grad(ad.grad(lambda t: ours(a + t * v)))(0.0) == pytest.approx(float(expected))


SINGULAR = {
    "zeros": np.zeros((3, 3)),
    "more zeros": np.zeros((4, 4)),
    "ones": np.ones((4, 4)),
    "a column of zeros": normal(4, 4) * [0, 1, 1, 1],
    "counting": np.arange(16.0).reshape(4, 4),
    "rank 1 but for rounding": normal(4, 1) @ normal(1, 4, seed=1),
    "rank 3 but for rounding": normal(4, 4)[:, [0, 0, 1, 2]] * [1, 0.3, 1, 1],
}


@pytest.mark.parametrize("way", WAYS)
def test_a_singular_determinant_has_the_cofactors_as_its_gradient(way):
    both = run(ad.value_and_grad(linalg.det), way)
    for a in SINGULAR.values():
        value, slopes = both(a)
        assert value == pytest.approx(0, abs=1e-13)
        np.testing.assert_allclose(slopes, differences(leibniz, a, step=1), atol=1e-11)


@pytest.mark.parametrize("name", SINGULAR)
def test_a_singular_determinant_has_higher_derivatives(name):
    a = SINGULAR[name]
    v = normal(*a.shape, seed=5)
    polynomial = leibniz([list(map(np.polynomial.Polynomial, row)) for row in np.dstack([a, v])])

    def f(t):
        return linalg.det(a + t * v)

    for order in range(1, 4 if "rounding" in name else 5):
        f = ad.grad(f)
        assert f(0.0) == pytest.approx(polynomial.deriv(order)(0), abs=1e-10)


def test_large_pivots_do_not_overflow_a_moderate_determinant():
    assert linalg.det(np.diag([1e40, 1e-40] * 10)) == pytest.approx(1)


def test_an_ill_conditioned_determinant_keeps_its_digits():
    hilbert = 1 / (1 + np.add.outer(range(8), range(8)))
    with mp.workdps(50):
        assert linalg.det(hilbert) / float(mp.det(mp.matrix(hilbert))) == pytest.approx(1, rel=1e-6)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda a: linalg.solve(a, [0, 0])[1], "singular"),
        (lambda a: linalg.inv(a)[1, 0], "singular"),
        (lambda a: linalg.slogdet(a).sign, "singular"),
        (lambda a: linalg.slogdet(a).logabsdet, "singular"),
        (lambda a: linalg.cholesky(a)[1, 1], "not positive definite"),
    ],
)
def test_a_bad_matrix_is_both_kinds_of_error(f, words, way):
    f = run(f, way)
    f(np.eye(2))
    for a in ([[1.0, 2], [2, 4]], [[0.0, 0], [0, 1]]):
        with pytest.raises(np.linalg.LinAlgError, match=words) as caught:
            f(np.array(a))
        assert isinstance(caught.value, ad.DomainError)


NORMS = [
    *itertools.product([(), (0,), (3,), (2, 3, 4)], [None], [None]),
    *itertools.product([(2, 3, 4)], [None, 0, 1, 2, 3, 4, 1.5, INF, -INF], [0, -1, (1,)]),
    *itertools.product([(2, 3, 4)], [None, "fro", 1, -1, INF, -INF], [(0, 1), (-1, 0)]),
    ((3,), 1, None),
    ((3, 2), 1, None),
]


@pytest.mark.parametrize("keepdims", [False, True])
def test_norms_are_numpys(keepdims):
    for shape, order, axis in NORMS:
        x = normal(*shape)
        got = linalg.norm(values(x), order, axis, keepdims)
        np.testing.assert_allclose(
            floats(got), np.linalg.norm(x, order, axis, keepdims), strict=True
        )


@pytest.mark.parametrize("way", WAYS)
def test_a_norm_is_flat_at_the_origin_and_does_not_overflow(way):
    def total(x):
        return sum(linalg.norm(x, p) for p in (None, 1, 1.5, 3, 4, INF))

    both = run(ad.value_and_grad(total), way)
    for x, slopes in [([0.0, 0.0], [0, 0]), ([-1e200, 0.0], [-6, 0])]:
        assert both(x) == (pytest.approx(6 * abs(x[0])), pytest.approx(slopes))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: linalg.norm(np.eye(2), 2), ValueError, "singular values"),
        (lambda: linalg.norm(np.eye(2), "nuc"), ValueError, "singular values"),
        (lambda: linalg.norm([1, 2], "fro"), ValueError, "vector's norm"),
        (lambda: linalg.norm([1, 2], 0.5), ValueError, "vector's norm"),
        (lambda: linalg.norm(np.ones((2, 2, 2)), 1), ValueError, "one axis or two"),
        (lambda: linalg.norm(np.eye(2), axis=(0, 0)), ValueError, "repeated axis"),
        (lambda: linalg.det(np.ones((2, 3))), np.linalg.LinAlgError, "square"),
        (lambda: linalg.solve(np.eye(2), [1, 2, 3]), ValueError, "a row of b"),
        (lambda: linalg.det([[1j]]), TypeError, "real number"),
        (lambda: linalg.det(np.ma.masked_equal(np.eye(2), 0)), ValueError, "masked"),
        (lambda: linalg.det(np.eye(101)), ValueError, "limit is 1,000,000"),
        (lambda: linalg.inv(np.eye(80)), ValueError, "limit"),
        (lambda: linalg.cholesky(np.ones((1001, 10, 10))), ValueError, "limit"),
    ],
)
def test_what_cannot_be_done_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("function", [np.linalg.cholesky, np.linalg.inv])
def test_compiled_code_fails_though_it_drops_the_result(function):
    def succeeds(a):
        try:
            function(a)
        except np.linalg.LinAlgError:
            return 0.0
        return 1.0

    good, bad = np.array([[2.0, 1], [1, 2]]), np.ones((2, 2))
    fast, on_each = ad.compile(succeeds), ad.compile(lambda stack: ad.map(succeeds, stack))
    assert (fast(good), fast(bad), on_each(np.stack([good, bad]))) == (1, 0, [1, 0])


def test_a_batch_of_matrices_compiles():
    stack = np.array([[[2.0, 1], [1, 2]], [[0, 1], [3, 4]]])
    fast = ad.compile(lambda stack: ad.lockstep(np.linalg.det, stack))
    assert fast(stack) == pytest.approx(np.linalg.det(stack))
