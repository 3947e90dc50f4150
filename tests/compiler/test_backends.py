"""The back ends on hand-made plans, against plain NumPy; and on operations they do not know."""

import math
import pickle

import numpy as np
import pytest

import autodiff as ad
from autodiff.compiler.backends.choice import build
from autodiff.compiler.lowering.plan import (
    Elementwise,
    Gather,
    MatrixProduct,
    Plan,
    Reduction,
    View,
)
from autodiff.core import catalogue
from autodiff.core.operation import Operation, Variadic
from autodiff.errors import DomainError

pytestmark = pytest.mark.parametrize("backend", ["numpy", "native"])
SHAPES = [
    (),
    (1,),
    (11,),
    (3, 1),
    (5, 9),
    (2, 1, 3),
    (2, 3, 2, 5),
    (2, 3, 2, 3, 9),
    (3, 2, 2, 2, 1),
]


class Bench:
    """A plan on random numbers, with the result that each step should give."""

    def __init__(self):
        self.rng, self.plan, self.expected = np.random.default_rng(0), Plan(), []
        self.numbers = np.concatenate([self.rng.normal(size=2000), self.rng.integers(-1, 1, 2000)])
        self.plan.store(self.numbers)

    def operand(self, shape, offset=1000):
        strides = self.rng.choice([0, 0, 1, 1, 1, 2, 9, -1], len(shape)).tolist()
        return View(offset + int(self.rng.integers(50)), shape, tuple(strides))

    def read(self, view):
        places = view.offset + sum(map(np.multiply, np.indices(view.shape), view.strides))
        return self.numbers[places]

    def out(self, expected):
        view = View.dense(self.plan.allocate(expected.size, "out"), *expected.shape)
        self.plan.kept.append(view.span)
        self.expected.append((view, expected.ravel()))
        return view

    def check(self, backend):
        executable = build(self.plan, native=backend == "native")
        assert executable.run(1)
        for step, (view, expected) in zip(self.plan.steps, self.expected, strict=True):
            assert executable.buffers.memory[view.span] == pytest.approx(expected), step


def test_elementwise_steps_of_any_rank(backend):
    bench = Bench()
    for shape in SHAPES:
        for op, judge in (
            (catalogue.sub, np.subtract),
            (catalogue.less, np.less),
            (catalogue.hypot, np.hypot),
        ):
            views = bench.operand(shape), bench.operand(shape)
            out = bench.out(1.0 * judge(*map(bench.read, views)))
            bench.plan.steps.append(Elementwise(op, out, views))
    bench.check(backend)


@pytest.mark.parametrize("terms", [1, 11])
def test_reductions_of_any_rank(backend, terms):
    bench = Bench()
    smallest = Variadic("min", lambda *xs: min(xs), None)  # No back end knows it.
    for shape in SHAPES:
        a, b = bench.operand((terms, *shape)), bench.operand((terms, *shape))
        index = bench.operand(shape, offset=3000)
        x, y, i = map(bench.read, (a, b, index))
        for op, views, expected in [
            (catalogue.sum, (a,), x.sum(0)),
            (catalogue.max, (b,), y.max(0)),
            (catalogue.dot, (a, b), (x * y).sum(0)),
            (catalogue.pick, (index, a), np.where(i == 0, x[0], x[-1])),
            (smallest, (a,), x.min(0)),
        ]:
            bench.plan.steps.append(Reduction(op, bench.out(expected), views))
    bench.check(backend)


def test_matrix_products_with_any_strides(backend):
    bench = Bench()
    for _ in range(60):
        m, k, n = bench.rng.choice([1, 3, 9], 3).tolist()
        batch = (2,) if bench.rng.random() < 0.25 else ()
        views = bench.operand((m, k, *batch)), bench.operand((k, n, *batch))
        expected = np.einsum("ik...,kj...->ij...", *map(bench.read, views))
        bench.plan.steps.append(MatrixProduct(bench.out(expected), views))
    bench.check(backend)


def test_gathered_rows_may_overlap_or_lie_apart(backend):
    bench, table = Bench(), [4, 0, 6, 4]
    for width, spacing in (1, 1), (1, 3), (5, 0), (5, 1), (5, 5), (11, 2), (11, 20):
        rows = View(3, (7, width), (spacing, 1))
        bench.plan.steps.append(Gather(bench.out(bench.read(rows)[table]), (rows,), table))
    bench.check(backend)


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("name", ["cbrt", "step", "unheard_of"])
def test_a_new_row_needs_no_edit_of_a_back_end(backend, name, size, monkeypatch):
    row = Operation(name, lambda x: 3 * x + 1, lambda x, out: 3.0, symbol="~")
    monkeypatch.setitem(catalogue.OPERATIONS, name, row)
    x = np.linspace(1, 2, size)
    fast = ad.compile(lambda x: [row(v) for v in x], x, backend=backend)
    assert fast(x) == pytest.approx(3 * x + 1)


@pytest.mark.parametrize("size", [1, 100])
def test_squares_and_roots_are_pow_at_the_edges(backend, size):
    def compiled(exponent):
        fast = ad.compile(lambda x: [v**exponent for v in x], np.ones(size), backend=backend)
        fast = pickle.loads(pickle.dumps(fast))
        return lambda number: fast(np.full(size, number))[0]

    square, root = compiled(2), compiled(0.5)
    assert (square(-3.0), root(9.0), root(-math.inf)) == (9, 3, math.inf)
    assert math.copysign(1, root(-0.0)) == 1
    for f, number in (square, 1e200), (root, -1.0):
        with pytest.raises(DomainError, match="pow"):
            f(number)
