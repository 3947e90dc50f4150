"""Where compiled code meets signals, other people's containers, and other machines."""

import functools
import math
import pickle
import signal
import subprocess
import sys
import threading
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

import autodiff as ad
from autodiff import Value
from autodiff.compiler.recording import limit

Pair, Swapped = namedtuple("Pair", "a b"), namedtuple("Swapped", "b a")

# One element makes straight-line code, and many make array steps.
sizes = pytest.mark.parametrize("size", [1, 61])


def one_step(mean, *data, update=lambda w, grad, *_: (w - grad, []), weights=(0.0,)):
    """The weights after a step. A descent never falls back, so this is the back end's own work."""
    state, count = np.array([weights]), len(data[0])
    assert mean.descent(update, 0, count).run(state, 0, data, [range(count)]) is not None
    return state[0].tolist()


# Signals and primitives


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that sends signals")
@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
@pytest.mark.parametrize("deep", [False, True])
def test_a_signal_during_a_primitive_arrives_and_no_number_with_it(compile, deep, error):
    double = ad.primitive("double", lambda x: 2 * x, lambda x, out: 2.0)

    def f(x):
        if deep:
            return functools.reduce(lambda total, v: double(total / 2 + v), x, 0.0)
        return ad.sum(double(x))

    x = np.ones(1001)
    fast, sent = compile(f, x), []
    fast.value_and_grad(x)

    def interrupt(*_):
        sent.append(True)
        raise error

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        for trial in range(30):
            sent.clear()
            with pytest.raises(error):
                signal.setitimer(signal.ITIMER_REAL, 0.001 + trial * 0.0001)
                while not sent:
                    value, gradient = fast.value_and_grad(x)
                    assert value == 2002 and (gradient == 2).all()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@sizes
def test_ctrl_c_inside_a_primitive_stops_the_call_at_once(compile, size):
    calls = []

    def interrupted_once(x):
        if x > 5:
            calls.append(x)
            if len(calls) == 1:
                signal.raise_signal(signal.SIGINT)
        return x

    same = ad.primitive("same", interrupted_once, lambda x, out: 1.0)
    fast = compile(lambda x: ad.sum(same(x)), np.ones(size))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            fast(np.full(size, 7.0))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(calls) == 1
    assert fast(np.full(size, 7.0)) == 7 * size


@sizes
def test_a_primitive_sees_only_numbers_that_f_would_give_it(compile, size):
    def root(x):
        assert x > 0
        return math.sqrt(x - 2)

    op = ad.primitive("root", root, lambda x, out: 0.5 / out)
    fast = compile(lambda x: ad.sum(op(ad.sqrt(x))), np.full(size, 9.0))
    assert fast(np.full(size, 9.0)) == size
    for bad, culprit in [(-1.0, "sqrt"), (1.0, "root")]:
        with pytest.raises(ad.DomainError, match=culprit):
            fast(np.full(size, bad))
    with pytest.raises(AssertionError):
        fast(np.zeros(size))


def test_a_primitive_of_two_operands(compile):
    op = ad.primitive("op", lambda x, y: x - 3 * y, lambda *_: 1.0, lambda *_: -3.0)
    fast = compile(op, 0.0, 0.0)
    assert fast(1.0, 2.0) == -5
    assert fast.map(np.arange(50), np.ones(50)).tolist() == list(range(-3, 47))


# Arguments


def calls(backend, f, example):
    """Every way to run f compiled, each as a function of one argument and of a batch of it."""
    w = Value(1.0)
    fast = ad.compile(f, example, backend=backend)
    mean = ad.compile_mean(lambda x: w * f(x), [w], example, backend=backend)
    return [
        lambda one, batch: fast(one),
        lambda one, batch: fast.value_and_grad(one),
        lambda one, batch: ad.grad(lambda y: y * fast(one))(1.0),
        lambda one, batch: ad.grad(lambda y: ad.compile(lambda x: y * f(x), example)(one))(1.0),
        lambda one, batch: fast.map(batch),
        lambda one, batch: mean.value_and_grad(batch),
        lambda one, batch: mean.descent(lambda w, *_: (w, []), 0, 1).run(
            [[0.0]], 0, [batch], [[0]]
        ),
    ]


@pytest.mark.parametrize("bad", [math.nan, [1.0, math.nan], np.array([math.inf, math.nan, 1.0])])
def test_nan_is_refused_even_where_it_would_be_hidden(backend, bad):
    for call in calls(
        backend, lambda x: ad.where(np.sum(x) > 0, 1, 2), np.zeros_like(bad).tolist()
    ):
        with pytest.raises(ValueError, match="NaN"):
            call(bad, [bad])


def test_infinity_and_empty_arrays_are_arguments(compile):
    assert compile(lambda x, _: ad.max(x), np.ones(2), np.ones(0))([1, -math.inf], np.ones(0)) == 1


def test_a_mask_is_never_lost(backend):
    masked = np.ma.array([2.0, 100.0], mask=[False, True])
    for call in calls(backend, ad.sum, np.ones(2)):
        for one, batch in [(masked, masked[None]), (list(masked), [masked])]:
            with pytest.raises(ValueError, match="mask"):
                call(one, batch)
    fast = ad.compile(ad.sum, np.ones(2), backend=backend)
    assert fast(np.ma.array([1.0, 2.0])) == fast.map(np.ma.array([[1.0, 2.0]]))[0] == 3


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_is_refused(backend):
    matrix = np.matrix([[1.0, 2.0], [3.0, 4.0]])
    with pytest.raises(TypeError, match="np.matrix"):
        ad.compile(lambda m: m * m, matrix)
    for call in calls(backend, lambda m: np.sum(m * m), np.ones((2, 2))):
        with pytest.raises(TypeError, match="np.matrix"):
            call(matrix, [matrix])


def test_a_data_frame_is_a_batch_of_rows_and_no_single_argument(compile, backend):
    frame = pd.DataFrame({7: [1.0, 2.0], 5: [10, 20]}, index=[1, 0])
    with pytest.raises(TypeError, match="labels"):
        compile(ad.sum, np.ones((2, 2)))(frame)
    assert compile(lambda x, y: x[1] * y, [0, 0], 0).map(frame, frame[7]).tolist() == [10, 40]
    w = Value(1.0)
    mean = ad.compile_mean(lambda x: w * x[1], [w], [0, 0], backend=backend)
    assert mean.value_and_grad(frame)[0] == 15
    with pytest.raises((ValueError, TypeError), match="NaN|NA"):
        mean.value_and_grad(frame.astype("Float64").where(frame > 1))


def test_names_in_another_order_are_refused(backend):
    for call in calls(backend, lambda p: next(iter(p.values())), {"a": 0.0, "b": 0.0}):
        with pytest.raises(ValueError, match="order"):
            call({"b": 1.0, "a": 2.0}, {"b": [1.0], "a": [2.0]})
    for call in calls(backend, lambda p: p.a, Pair(0.0, 0.0)):
        for batch in ([Swapped(1.0, 2.0)], Swapped([1.0], [2.0])):
            with pytest.raises(ValueError, match="order"):
                call(Swapped(1.0, 2.0), batch)
    with pytest.raises(ValueError, match="order"):
        ad.compile(lambda p: p["x"][0].a, {"x": [Pair(0, 0)]})({"x": [Swapped(1, 2)]})


def test_a_namedtuple_in_a_batch_may_hold_columns_or_be_a_row(compile):
    fast = compile(lambda p: p.a - p.b, Pair(0.0, 0.0))
    assert fast.map(Pair(a=[10, 20], b=[1, 2])).tolist() == [9, 18]
    assert fast.map([Pair(10, 1), Pair(20, 2)]).tolist() == [9, 18]


# Arithmetic


def test_nan_in_a_late_row_is_refused_and_leaves_nothing_behind(compile):
    total = ad.Buffer(0.0)

    def count_positives(x):
        total.data += ad.where(x > 0, 1.0, 0.0)

    fast = compile(count_positives)
    with pytest.raises(ValueError, match="NaN"):
        fast.map(np.array([1.0, -1.0, 2.0, math.nan]))
    assert total.data == 2
    fast.map(np.array([1.0, 1.0]))
    assert total.data == 4


def picked(xs, indexes):
    return ad.sum([ad.pick(xs * xs, i) for i in indexes])


@sizes
@pytest.mark.parametrize("index", [-3, -1, 0, 2])
def test_pick_counts_from_the_end(compile, size, index):
    xs, indexes = np.array([1.0, 2.0, 3.0]), np.full(size, index)
    gradient = (2 * size * xs * np.eye(3)[index]).tolist()
    fast = pickle.loads(pickle.dumps(compile(picked, xs, indexes)))
    assert fast(xs, indexes) == size * xs[index] ** 2
    assert fast.value_and_grad(xs, indexes)[1].tolist() == gradient
    assert ad.grad(fast)(xs, indexes).tolist() == gradient
    assert compile(ad.grad(picked), xs, indexes)(xs, indexes).tolist() == gradient
    for wrong in (-4, 3, -1.5, np.nextafter(-1, 0)):
        with pytest.raises(IndexError):
            fast(xs, np.full(size, wrong))


def test_a_negative_position_needs_no_fallback(backend):
    w = [Value(0.0) for _ in range(3)]
    mean = ad.compile_mean(lambda i: ad.pick(w, i), w, 0, backend=backend)
    assert one_step(mean, [-1, -3, 2, -1], weights=[0.0] * 3) == [-0.25, 0, -0.75]


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b, c, d: (a + b) + (c + d),
        lambda a, b, c, d: (a + c) + (b + d),
        lambda a, b, c, d: a + (b + c) + d,
        lambda a, b, c, d: a + (b + (c + d)),
        lambda a, b, c, d: (a + b) + (c + d + b),
        lambda a, b, c, d: (a * 3 + b * 3) + (c * 3 + d * 3),
    ],
)
def test_a_sum_keeps_its_brackets(compile, f):
    rows = np.random.default_rng(0).choice([2.0**60, -(2.0**60), 1.0, 2.0], (200, 4))
    fast, expected = compile(f, *rows[0]), [f(*row) for row in rows.tolist()]
    assert [fast(*row) for row in rows] == fast.map(*rows.T).tolist() == expected


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (lambda w, step, total: 1.0, 3),
        (lambda w, step, total: 2 * step, 6),
        (lambda w, step, total: total(w), 18),
        (lambda w, step, total: w + total(1), 15),
    ],
)
def test_a_total_counts_every_leaf(backend, term, expected):
    leaves = [Value(0.0) for _ in range(3)]
    mean = ad.compile_mean(lambda x: x * ad.sum(leaves), leaves, 0.0, backend=backend)

    def update(w, grad, remembered, step, total):
        return total(term(w, step, total)), []

    assert one_step(mean, [1.0], update=update, weights=[1.0, 2.0, 3.0]) == [expected] * 3


def test_floating_point_flags_in_a_matrix_product_are_no_trouble(backend):
    # Apple's BLAS sets them falsely. Here an overflow sets them, which the engine lets pass.
    w, rows = Value(0.0), np.random.default_rng(0).uniform(1e200, 2e200, (4, 5)).tolist()

    def f(x):
        return w * ad.sum([ad.dot(row, x) > 0 for row in rows])

    mean = ad.compile_mean(f, [w], np.ones(5), backend=backend)
    assert one_step(mean, np.full((8, 5), 1e200)) == [-4]


# Limits and machines


@pytest.mark.parametrize("wide", [False, True])
def test_a_graph_past_the_limit_is_refused_while_it_is_recorded(wide, monkeypatch):
    monkeypatch.setattr(limit, "MOST_NODES", 50_000)
    monkeypatch.setattr(limit, "MOST_OPERANDS", 400_000)

    def too_long(x):
        other = threading.Thread(target=ad.compile, args=(ad.sin, 1.0))  # Its end lifts no limit.
        other.start()
        other.join()
        terms = [x] * 1000
        for _ in range(500 if wide else 200_000):
            ad.sum(terms) if wide else -x
        pytest.fail("the recording was not stopped")

    with pytest.raises(ad.TraceError, match="too large.*limit"):
        ad.compile(too_long, 1.0)
    assert ad.compile(ad.sin, 1.0)(0.0) == 0


def test_an_example_past_the_limit_is_refused_before_it_is_read():
    with pytest.raises(ad.TraceError, match="too large.*limit"):
        ad.compile(ad.sum, {"x": np.broadcast_to(0.0, 6_000_000)})


FORBID_EXECUTABLE_MEMORY = """
import ctypes, sys
if sys.platform != "linux" or ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0))):
    sys.exit(77)  # PR_SET_MDWE came with Linux 6.3.
"""


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        (FORBID_EXECUTABLE_MEMORY, "executable memory"),
        ("import llvmlite; llvmlite.__version__ = '0.43.0'", "newer llvmlite than 0.43.0"),
        ("import sys; sys.modules['llvmlite.binding'] = None", "llvmlite.binding"),
    ],
    ids=["forbidden", "old", "broken"],
)
def test_where_native_code_cannot_run_auto_falls_back_and_native_says_why(setup, reason):
    program = """
import autodiff as ad
print(ad.compile(ad.sin, 0.0).value_and_grad(0.0), ad.compile(ad.sum, [0] * 99)([1] * 99))
try:
    ad.compile(ad.sin, 0.0, backend="native")
except ImportError as error:
    print(error)
"""
    run = subprocess.run([sys.executable, "-c", setup + program], capture_output=True, text=True)
    if run.returncode == 77:
        pytest.skip("this system cannot forbid executable memory")
    assert run.stdout.startswith("(0.0, 1.0) 99.0") and reason in run.stdout, run.stderr
