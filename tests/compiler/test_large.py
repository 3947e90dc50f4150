"""Large steps in native code: products in blocks, and parts that threads share."""

import itertools
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autodiff as ad
import nn
from autodiff.compiler.backends.choice import build
from autodiff.compiler.backends.native import driver, parts, team
from autodiff.compiler.lowering.plan import (
    Elementwise,
    Gather,
    MatrixProduct,
    Plan,
    Reduction,
    View,
)
from autodiff.core import catalogue
from autodiff.core.operation import Operation


def given(plan, numbers, transposed=False):
    if transposed:
        return given(plan, numbers.T).axes(1, 0)
    return View.dense(plan.store(numbers), *numbers.shape)


def fresh(plan, *shape):
    return View.dense(plan.allocate(int(np.prod(shape)), "out"), *shape)


def wanted(plan, *shape):
    view = fresh(plan, *shape)
    plan.kept.append(view.span)
    return view


def result(executable, view):
    executable.buffers.memory[view.span] = np.nan
    assert executable.run(1)
    return executable.buffers.memory[view.span].reshape(view.shape).copy()


def product(rows, terms, columns, transposed=(False, False)):
    rng, plan = np.random.default_rng(0), Plan()
    left, right = rng.normal(size=(rows, terms)), rng.normal(size=(terms, columns))
    factors = given(plan, left, transposed[0]), given(plan, right, transposed[1])
    out = wanted(plan, rows, columns)
    plan.steps.append(MatrixProduct(out, factors))
    return build(plan, native=True), out, left @ right


@pytest.fixture
def four_threads(monkeypatch):
    monkeypatch.setattr(team, "most_threads", lambda: 4)


@pytest.mark.parametrize("transposed", list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize(
    "shape",
    [(37, 101, 43), (131, 785, 67), (70, 33, 2999), (7, 9001, 77), (2001, 600, 5), (512, 64, 785)],
)
def test_a_large_product_is_numpys(shape, transposed, four_threads):
    executable, out, expected = product(*shape, transposed)
    np.testing.assert_allclose(result(executable, out), expected, atol=1e-10)


def test_the_bits_do_not_depend_on_the_threads(monkeypatch):
    executable, out, _ = product(300, 530, 70)
    results = set()
    for count in [1, 2, 3, 5] * 5:
        monkeypatch.setattr(team, "most_threads", lambda count=count: count)
        results.add(result(executable, out).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("width", [33, 8, 136])  # Whole vectors are gathered and reduced at once.
@pytest.mark.parametrize(("op", "reduce"), [(catalogue.max, np.max), (catalogue.sum, np.sum)])
def test_gathers_reductions_and_fused_steps_in_parts(op, reduce, width, four_threads):
    rng, plan = np.random.default_rng(0), Plan()
    rows, table = rng.normal(size=(500, width)), rng.integers(500, size=3 * 3001)
    source, gathered = given(plan, rows), fresh(plan, len(table), width)
    totals, squares, out = (
        fresh(plan, 3001, width),
        fresh(plan, 3001, width),
        wanted(plan, 3001, width),
    )
    plan.steps += [
        Gather(gathered, (source,), table),
        Reduction(op, totals, (View.dense(gathered.offset, 3, 3001, width),)),
        Elementwise(catalogue.mul, squares, (totals, totals)),
        Elementwise(catalogue.sub, out, (squares, View(source.offset, (3001, width), (0, 1)))),
    ]
    expected = reduce(rows[table].reshape(3, 3001, width), axis=0) ** 2 - rows[0]
    np.testing.assert_array_equal(result(build(plan, native=True), out), expected)


@pytest.mark.parametrize("columns", [16, 17, 18, 25, 121])
def test_rows_in_parts_whatever_is_left_over(columns, four_threads, monkeypatch):
    monkeypatch.setattr(parts, "NUMBERS_A_PART", 1)
    monkeypatch.setattr(driver, "NUMBERS_A_THREAD", 1)
    plan, numbers = Plan(), np.random.default_rng(0).normal(size=(7, columns))
    source, out = given(plan, numbers), wanted(plan, 7, columns)
    plan.steps.append(Elementwise(catalogue.neg, out, (source,)))
    np.testing.assert_array_equal(result(build(plan, native=True), out), -numbers)


def test_reused_memory_spoils_nothing_that_is_still_needed(four_threads):
    rng, plan = np.random.default_rng(0), Plan()
    arrays = [rng.normal(size=(600, 40))]
    views = [given(plan, arrays[0])]
    for n in range(40):
        i, j, table = max(0, n - rng.integers(3)), rng.integers(n + 1), rng.permutation(600)
        views.append((wanted if n % 8 == 7 else fresh)(plan, 600, 40))
        if n % 3:
            plan.steps.append(Elementwise(catalogue.sub, views[-1], (views[i], views[j])))
            arrays.append(arrays[i] - arrays[j])
        else:
            plan.steps.append(Gather(views[-1], (views[i],), table))
            arrays.append(arrays[i][table])
    executable = build(plan, native=True)
    for view, expected in zip(views[8::8], arrays[8::8], strict=True):
        np.testing.assert_array_equal(result(executable, view), expected)


def test_a_convolutional_network_trains_as_it_does_recorded(four_threads):
    def trained(compile, copies):
        model = nn.Sequential(
            nn.Conv2d(1, 3, 3, padding=1, rng=0),
            nn.MaxPool2d(2),
            nn.Conv2d(3, 6, 3, rng=1),
            nn.Flatten(),
            nn.Layer(24, 2, None, rng=2),
        )
        X = np.random.default_rng(0).normal(size=(2, 1, 8, 8)).repeat(copies, axis=0)
        options = {"epochs": 2, "batch_size": len(X), "compile": compile, "progress": False}
        sgd, y = nn.SGD(model.parameters(), 0.1), np.repeat([0, 1], copies)
        nn.fit(model, X, y, loss=nn.cross_entropy, optimizer=sgd, **options)
        return [p.data for p in model.parameters()]

    # Copies make the steps large, and leave the mean loss as it is.
    np.testing.assert_allclose(trained("native", 128), trained(False, 1), atol=1e-12)


@pytest.mark.parametrize("place", [0, 150_000, -1])
@pytest.mark.parametrize("op", [catalogue.sqrt, catalogue.pos])
def test_trouble_in_any_part_is_reported(op, place, four_threads):
    plan = Plan()
    source, out = given(plan, np.ones(300_001)), wanted(plan, 300_001)
    plan.steps.append(Elementwise(op, out, (source,)))
    plan.checked = [out] if op is catalogue.pos else []
    executable = build(plan, native=True)
    for number in [np.inf, 1.0] * 5:
        executable.buffers.memory[source.span][place] = number
        assert executable.run(1) == (number == 1.0)


@pytest.mark.parametrize("place", [0, 2500, -1])
def test_a_long_input_may_hold_an_infinity_but_no_nan(place):
    plan = Plan()
    plan.inputs = fresh(plan, 5001).span
    executable = build(plan, native=True)
    for number in np.nan, np.inf, 1.0:
        executable.buffers.feed[0, place] = number
        assert executable.run(1) == (number == number)


def test_only_the_calling_thread_calls_python_and_ctrl_c_gets_through(four_threads):
    callers, plan = set(), Plan()

    def note(x):
        callers.add(threading.get_ident())
        if x == 299_999:
            raise KeyboardInterrupt
        return x

    source, out = given(plan, np.arange(300_000.0)), wanted(plan, 300_000)
    plan.steps.append(Elementwise(Operation("note", note, lambda x, out: 1.0), out, (source,)))
    with pytest.raises(KeyboardInterrupt):
        build(plan, native=True).run(1)
    assert callers == {threading.get_ident()}
    assert helpers_end()


def helpers_end():
    helpers = [thread for thread in threading.enumerate() if thread.name == "autodiff helper"]
    for helper in helpers:
        helper.join(30)
    return not any(helper.is_alive() for helper in helpers)


@pytest.mark.parametrize("name", team.LIMITS)
@pytest.mark.parametrize(("limit", "helpers"), [("1", 0), ("2,1", 1), ("9", 2), ("0", 2), ("x", 2)])
def test_thread_limits_and_affinity_are_obeyed(name, limit, helpers, monkeypatch):
    for other in team.LIMITS:
        monkeypatch.delenv(other, raising=False)
    monkeypatch.setenv(name, limit)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 5}, raising=False)
    calls = []
    team.Team(bool, lambda *_: calls.append(1), size=8).run(1)
    assert helpers_end()
    assert len(calls) == helpers


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_runs_on(four_threads):
    executable, out, _ = product(300, 530, 70)
    expected = result(executable, out)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(result(executable, out), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_several_threads_map_a_large_function(four_threads, no_fallback):
    rng = np.random.default_rng(0)
    weights, batches = rng.normal(size=(150, 200)), rng.normal(size=(6, 256, 200))
    rows = weights.tolist()
    layer = ad.compile(lambda x: [ad.dot(row, x) for row in rows], batches[0, 0], backend="native")
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(layer.map, batches))
    np.testing.assert_allclose(results, batches @ weights.T, atol=1e-10)
