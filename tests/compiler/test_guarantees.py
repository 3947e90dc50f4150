"""A compiled function gives its original's answer or its original's error, on both back ends."""

import gc
import math
import pickle
import random
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autodiff as ad
import nn
from autodiff import Value
from autodiff.core.catalogue import OPERATIONS
from tests.core.test_catalogue import REFERENCE
from tests.programs import random_program

# One element makes straight-line code, and many make array steps.
sizes = pytest.mark.parametrize("size", [1, 61])


def each(f):
    return lambda x: ad.sum([f(element) for element in x])


def assert_same(fast, f, *args):
    value, gradient = ad.value_and_grad(f)(*args)
    fast_value, fast_gradient = fast.value_and_grad(*args)
    assert fast(*args) == pytest.approx(value, rel=1e-11, abs=1e-13)
    assert fast_value == pytest.approx(value, rel=1e-11, abs=1e-13)
    assert fast_gradient == pytest.approx(gradient, rel=1e-9, abs=1e-13)


@pytest.mark.parametrize("name", sorted(REFERENCE))
def test_every_operation_at_ordinary_and_extreme_points(compile, no_fallback, name):
    points = np.array(REFERENCE[name][1])

    def f(x):
        return OPERATIONS[name].apply(list(x))

    fast, slopes = compile(f, points[0]), compile(ad.grad(f), points[0])
    for point in points:
        assert_same(fast, f, point)
    batch = np.tile(points, (30, 1))
    assert fast.map(batch) == pytest.approx(list(map(f, batch)), rel=1e-13, abs=1e-300)
    assert slopes.map(batch) == pytest.approx(
        np.array(list(map(ad.grad(f), batch))), rel=1e-9, abs=1e-13
    )


@sizes
def test_the_gamma_functions(compile, no_fallback, size):
    f, x = each(lambda x: ad.lgamma(x) * ad.digamma(x) + ad.norm([x])), np.linspace(-2.3, 9, size)
    assert_same(compile(f, x), f, x)


def test_whole_numbers_stay_whole(compile, no_fallback):
    def f(n, x):
        return n % 3, n // -2, math.floor(x), x % -2, x // 0.1

    results = compile(f)(7, 1.0)
    assert results == f(7, 1.0) and list(map(type, results)) == [int, int, int, float, float]


@pytest.mark.parametrize("seed", range(24))
def test_random_programs(compile, no_fallback, seed):
    program, point = random_program(
        seed, inputs=[4, 50, 70][seed % 3], steps=[150, 5, 8][seed % 3], width=[1, 33, 70][seed % 3]
    )
    fast = compile(program, np.zeros(len(point)))
    assert_same(fast, program, np.array(point))
    batch = np.random.default_rng(seed).normal(size=(seed + 2, len(point)))
    assert fast.map(batch) == pytest.approx([program(row) for row in batch.tolist()], rel=1e-10)


@pytest.mark.parametrize("seed", range(12))
def test_random_matrix_products(compile, no_fallback, seed):
    rng = np.random.default_rng(seed)
    m, k, n = rng.choice([1, 2, 3, 8, 9, 17, 35], 3)
    fixed, weights = rng.normal(size=(n, k)), rng.normal(size=(m, k))

    def f(x):
        a, b = x[: m * k].reshape(m, k), x[m * k :].reshape(k, n)
        return np.sum((np.tanh(a @ b) @ fixed) * weights) + np.sum(np.sin(b.T @ b[::-1]))

    point = rng.normal(size=k * (m + n))
    assert_same(compile(f, point), f, point)


def test_a_long_recurrence_with_data(compile, no_fallback):
    data = np.random.default_rng(0).normal(size=500).tolist()

    def f(p):
        state, loss = p[0], 0
        for y in data:
            state = ad.tanh(p[1] * state + p[2] * y)
            loss += (state - y) ** 2
        return loss

    assert_same(compile(f, np.ones(3)), f, np.array([0.1, 0.5, -0.3]))


def test_hessians_and_jacobians(compile, no_fallback):
    program, point = random_program(3, inputs=5)

    def vector(x):
        return [program(x), x[0] * x[1], 1.0]

    for derivative in (
        ad.hessian(program),
        ad.jacobian(vector),
        ad.jacobian(vector, mode="forward"),
    ):
        assert compile(derivative, np.zeros(5))(point) == pytest.approx(
            derivative(point), abs=1e-12
        )


@sizes
def test_choices_are_made_anew_at_each_call(compile, no_fallback, size):
    def f(x):
        inside = ad.where((x > -1) & (x <= 1) | (x == 3), x * x, abs(x))
        return inside + ad.pick([x, 2 * x], x > 0) + ad.max([x, 0.5, -x]) * ad.minimum(x, 0).relu()

    fast = compile(each(f), np.zeros(size))
    for x in (-2, -1, 0, 0.5, 3):
        assert_same(fast, each(f), np.full(size, x))


@pytest.mark.parametrize(
    ("f", "way_out"),
    [
        (lambda x, w: x if x > 0 else -x, "ad.where"),
        (lambda x, w: x if w > 0 else -x, "ad.where"),
        (lambda x, w: x - max(v.data for v in [ad.sin(w * x), w]), "ad.max"),
        (lambda x, w: [1, 2][x], "ad.pick"),
        (lambda x, w: math.exp(x), "ad.exp"),
    ],
)
def test_what_would_be_frozen_is_refused_with_its_line(f, way_out):
    w = Value(1.0)
    with pytest.raises(ad.TraceError, match=f"line {f.__code__.co_firstlineno} .*{way_out}"):
        ad.compile(lambda x: f(x, w), 1.0)
    assert w.data == 1 and w > 0


@sizes
def test_closed_over_values_are_read_anew_and_plain_numbers_are_followed(compile, size):
    w, plain = Value(2.0), [3.0]
    f = each(lambda x: ad.where(x > 0, x.sqrt(), x) * w * plain[0])
    fast = compile(f, np.ones(size))
    before = fast.value_and_grad(np.zeros(size))[1], fast(np.ones(size)).data
    w.data, plain[0] = 4.0, 90.0
    assert fast(np.ones(size)).data == pytest.approx(60 * before[1])
    assert fast.value_and_grad(np.zeros(size))[1] == pytest.approx(60 * before[0])


@sizes
def test_a_missing_slope_matters_only_in_the_branch_picked(compile, size):
    f, zeros = each(lambda x: ad.where(x > 0, ad.sqrt(x), 3 * x)), np.zeros(size)
    assert_same(compile(f, zeros), f, zeros)
    assert compile(ad.grad(f), zeros)(zeros).tolist() == [3] * size
    fast = compile(each(ad.sqrt), zeros)
    assert fast(zeros) == 0
    with pytest.raises(ad.DomainError, match="sqrt.*slope"):
        fast.value_and_grad(zeros)


@sizes
@pytest.mark.parametrize(
    ("f", "bad"),
    [
        (lambda x: ad.exp(ad.log(x)), 0),
        (lambda x: ad.where(x > 0, ad.log(x), 0), -1),
        (lambda x: ad.tanh(1 / x), 0),
        (lambda x: 1 / ad.exp(x), 1000),
        (lambda x: 1 / x**2, 1e200),
        (lambda x: (x**1.5 > 0) * x, -1),
        (lambda x: ad.relu(ad.log(ad.sigmoid(x))), -1000),
    ],
)
def test_a_domain_error_is_raised_even_where_it_would_be_hidden(compile, size, f, bad):
    point, batch = np.ones(size), np.ones((300, size))
    fast = compile(each(f), point)
    point[-1] = batch[200, -1] = bad
    with pytest.raises(ad.DomainError) as expected:
        ad.grad(each(f))(point)
    for call in (lambda: fast(point), lambda: fast.value_and_grad(point), lambda: fast.map(batch)):
        with pytest.raises(ad.DomainError) as raised:
            call()
        assert str(raised.value) == str(expected.value)
    assert_same(fast, each(f), np.ones(size))


@pytest.mark.parametrize("label", [-1, 1.5, 3])
def test_a_label_is_checked_at_each_call(compile, label):
    fast = compile(nn.cross_entropy, np.zeros(3), 0)
    with pytest.raises(ValueError, match="class index"):
        fast.map(np.zeros((50, 3)), [0] * 49 + [label])


@sizes
@pytest.mark.parametrize("name", ["cbrt", "exp", "x); import os #\n{0}"])
def test_a_users_primitive_under_any_name(compile, no_fallback, size, name):
    cbrt = ad.primitive(name, math.cbrt, lambda x, out: 1 / (3 * out * out))
    w = Value(2.0, label="import os")
    fast = compile(each(lambda x: w * cbrt(x)), np.ones(size))
    assert fast.value_and_grad(np.full(size, 8.0))[1] == pytest.approx([1 / 6] * size)
    assert "import os" not in fast.source + fast.llvm


def test_arguments_of_any_dtype_stride_and_structure(compile):
    fast = compile(
        lambda p, k: {"y": p["w"] @ p["x"] * k}, {"w": np.ones((1, 2)), "x": np.ones(2)}, 1
    )
    w = np.arange(8, dtype=np.int8).reshape(2, 4)[1:, ::-2]
    assert fast({"w": w, "x": [1, True]}, np.float32(2))["y"].tolist() == [24]
    assert fast.map({"w": [w, w], "x": [[1, 0], [0, 1]]}, [1, 2])["y"].tolist() == [[7], [10]]
    with pytest.raises(ValueError, match=r"shape \(2,\), but is of shape \(3,\)"):
        fast({"w": w, "x": np.ones(3)}, 1)
    fast = compile(ad.sum, np.ones(2))
    for wrong in (np.ones(1), np.ones((2, 1)), 1.0):
        with pytest.raises(ValueError, match="shape"):
            fast(wrong)
    for wrong in (np.array([1j, 1]), np.array(["1", "2"]), [None, 1]):
        with pytest.raises(TypeError, match="real number"):
            fast(wrong)
    assert fast.map(np.ones((0, 2))).shape == (0,)
    assert compile(lambda x: [], 1.0)(2.0) == []


@sizes
def test_a_result_is_the_callers_to_keep_and_threads_do_not_mix(compile, size):
    fast = compile(each(lambda x: x * x), np.ones(size))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: fast.value_and_grad(np.full(size, i)), range(2000)))
    assert all(gradient.tolist() == [2 * i] * size for i, (_, gradient) in enumerate(results))


def test_given_values_it_records_a_graph(compile):
    w = Value(2.0)
    fast = compile(lambda x: w * x**3, 1.0)
    assert ad.grad(ad.grad(fast))(2.0).data == 24
    twice = compile(lambda x: fast(x) + fast(1.0), 1.0)
    w.data = 1.0
    assert twice.value_and_grad(2.0) == (9, 12)


def test_it_pickles_with_its_leaves_and_frees_its_memory(compile):
    w = Value(2.0)
    fast = compile(each(lambda x, w=w: w * x.sin()), np.ones(40))
    fast(np.ones(40))
    twin_w, twin = pickle.loads(pickle.dumps((w, fast)))
    twin_w.data = 3.0
    assert twin.value_and_grad(np.zeros(40))[1].tolist() == [3] * 40
    memory = weakref.ref(fast.trace_for(np.ones(40))._runners[1][0].executable.buffers.memory)
    del fast
    gc.collect()
    assert memory() is None


def test_a_million_nodes_do_not_overflow_the_stack():
    def f(x):
        for _ in range(500_000):
            x = 1 - x * -1.0000001
        return x

    fast = ad.compile(f, 0.0, backend="native")
    assert fast.value_and_grad(1.0) == pytest.approx((f(1.0), 1.0000001**500_000))


def test_auto_works_without_the_extra_and_native_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    assert ad.compile(ad.sin, 0.0).value_and_grad(0.0) == (0, 1)
    with pytest.raises(ImportError, match="pip install llvmlite"):
        ad.compile(ad.sin, 0.0, backend="native")


@sizes
def test_a_rule_may_choose_with_where(compile, no_fallback, size):
    leaky = ad.primitive("leaky", lambda x: max(x, x / 10), lambda x, out: ad.where(x > 0, 1, 0.1))
    assert_same(compile(each(leaky), np.ones(size)), each(leaky), np.linspace(-1, 2, size))


@pytest.mark.parametrize("seed", range(60))
def test_means_of_random_dots_among_shared_and_batched_nodes(seed):
    rng = random.Random(seed)
    w = [Value(rng.uniform(-1, 1)) for _ in range(5)]

    def f(x):
        choose, pool = random.Random(seed).choices, [*w, *x, 1.0, 0.5]
        for _ in range(3):
            rows, columns = ([choose(pool, k=3) for _ in range(2)] for _ in range(2))
            pool = pool + [ad.tanh(ad.dot(row, column)) for row in rows for column in columns]
        return ad.sum([*pool[-6:], w[0]])

    X = np.random.default_rng(seed).normal(size=(5, 2))
    ad.mean(map(f, X)).backward()
    backend = "native" if seed % 6 == 0 else "numpy"
    gradient = ad.compile_mean(f, w, X[0], backend=backend).value_and_grad(X)[1]
    assert gradient == pytest.approx([leaf.grad for leaf in w], abs=1e-12)


def test_a_transform_reaches_the_values_that_a_compiled_function_closes_over(compile):
    assert ad.grad(lambda w: compile(lambda x: w * x, 1.0)(2.0))(3.0) == 2
    assert ad.grad(lambda w: compile(lambda x: w * w * x, 1.0).value_and_grad(2.0)[1])(3.0) == 6
    with pytest.raises(TypeError, match="each row"):
        ad.grad(lambda w: compile(lambda x: w * x, 1.0).map([2.0])[0])(3.0)
