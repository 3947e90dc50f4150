"""Each stage of the compiler, alone."""

import numpy as np
import pytest

import autodiff as ad
import nn
from autodiff.compiler.backends.native import kernels, machine, reductions
from autodiff.compiler.lowering.plan import Gather, MatrixProduct
from autodiff.compiler.lowering.program import lower
from tests.nn.zoo import specimen


def trace(f, args):
    return ad.compile(f).trace_for(*args).trace.program


def operations(program):
    tape = program.groups.tape
    return [tape.ops[node].name for node in tape.live(program.outputs)]


def test_the_tape_drops_dead_and_repeated_nodes():
    def f(x):
        x.log()
        return x.sin() * x.sin() * 1

    assert operations(trace(f, [1.0])) == ["sin", "mul"]


def test_a_sum_of_products_is_a_dot_however_it_is_written():
    def neuron(w, x):
        return sum((a * b for a, b in zip(w, x, strict=False)), w[-1])

    assert operations(trace(neuron, [np.ones(4), np.ones(3)])) == ["dot"]


def test_independent_nodes_of_one_operation_make_a_group():
    program = trace(lambda x: [v.sin().sin() for v in x], [np.ones(5)])
    assert list(map(len, program.groups.needed_for(program.outputs))) == [5, 5]


def test_a_perceptron_is_one_product_a_layer_each_way_and_gathers_nothing():
    model = nn.MLP(4, [5, 6, 3])
    fast = ad.compile(lambda x, y: nn.cross_entropy(model(x), y), np.ones(4), 0)
    for line in ("z1 = W1 @ x", "z2 = W2 @ h1", "d_h2 = W3.T @ d_z3", "d_z1 = d_h1_part * slope1"):
        assert line in fast.source
    assert fast.source.count(" @ ") == 6
    program = trace(lambda x: [z.data for z in model(x)], [np.ones(4)])
    plan, _ = lower(program.for_rows(32), for_native=False)
    kinds = [type(step) for step in plan.steps]
    assert kinds.count(MatrixProduct) == 3 and Gather not in kinds


def test_a_deep_narrow_graph_is_straight_line_code_that_is_built_once():
    def f(x):
        for _ in range(5000):
            x = x + 0.1 * x.sin()
        return x

    assert "numpy" not in ad.compile(f, 1.0).source
    plan, _ = lower(trace(f, [1.0]), for_native=True)
    assert len(plan.steps) <= 4


@pytest.mark.parametrize("width", [2, 4])
def test_native_code_for_narrower_machines_with_no_vector_library(width, monkeypatch):
    monkeypatch.setattr(kernels, "WIDTH", min(width, machine.WIDTH))
    monkeypatch.setattr(reductions, "REGISTERS_FOR_TOTALS", 8)
    monkeypatch.setattr(machine, "vector_function", lambda op, width: None)
    model, loss, X, y = specimen("causal")
    gradients = [
        ad.compile_mean(
            lambda x, y: loss(model(x), y), model.parameters(), X[0], y[0], backend=backend
        ).value_and_grad(X, y)[1]
        for backend in ("numpy", "native")
    ]
    assert gradients[1] == pytest.approx(gradients[0], abs=1e-12)
